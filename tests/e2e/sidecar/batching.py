"""The batcher."""

import gzip
import json
import random
import socket
from concurrent.futures import ThreadPoolExecutor

from rig import NEVER, PREDICT, Case, Message, call, echo, eventually, free_port


def together(agent, requests):
    """Sends each path its instances at once, and returns the statuses and bodies."""
    with ThreadPoolExecutor(32) as pool:
        responses = pool.map(lambda request: call(agent.port, request[0], {"instances": request[1]}), requests)
        return [(response.status, json.loads(response.body)) for response in responses]


class Batching(Case):
    def batcher(self, port, size, latency=NEVER, *flags):
        return self.agent(port, "--enable-batcher", "--max-batchsize", size, "--max-latency", latency, *flags)

    def test_each_caller_gets_its_own_rows_from_its_own_model(self):
        model = self.serve(lambda m: (200, {"predictions": [[m.path, row] for row in echo(m)[1]["predictions"]]}))
        agent, chance = self.batcher(model.port, 16, 20), random.Random(1)
        requests = [
            (
                f"/v1/models/{chance.choice('ab')}:predict",
                [[n, row, '"],['] for row in range(chance.choice([1, 2, 20]))],
            )
            for n in range(400)
        ]
        responses = together(agent, requests)
        for (path, rows), (status, body) in zip(requests, responses):
            self.assertEqual((status, body["predictions"]), (200, [[path, row] for row in rows]))
        self.assertEqual(len({body["batchId"] for _, body in responses}), len(model.seen))
        self.assertLess(len(model.seen), len(requests))
        self.assertEqual(agent.count("batch_instances_total"), sum(len(rows) for _, rows in requests))

    def test_bad_rows_fail_their_caller_alone_and_show_no_others(self):
        def picky(message):
            rows = json.loads(message.body)["instances"]
            if "bad" in rows:
                return 400, {"error": f"cannot read {rows}"}
            return 200, {"predictions": [row for row in rows if row != "skipped"]}

        agent = self.batcher(self.serve(picky).port, 3)
        for odd, status, message in [
            ("bad", 400, '{"error": "cannot read [\'bad\']"}'),
            ("skipped", 502, "the model gave 0 predictions for 1 instances"),
        ]:
            first, failed, last = together(agent, [(PREDICT, [row]) for row in ("one", odd, "two")])
            self.assertEqual([first[1]["predictions"], last[1]["predictions"]], [["one"], ["two"]])
            self.assertEqual(failed, (status, {"message": message, "batchId": "", "predictions": None}))
        self.assertEqual(agent.count("batches_split_total"), 2)

    def test_an_overloaded_or_dead_server_is_not_asked_again(self):
        busy = self.serve(lambda message: (503, message.body))
        for port, status, cause in (busy.port, 503, "responded with 503"), (free_port(), 502, "Connection refused"):
            for got, body in together(self.batcher(port, 2), [(PREDICT, ["private"])] * 2):
                self.assertEqual(got, status)
                self.assertIn(cause, body["message"])
                self.assertNotIn("private", body["message"])
        self.assertEqual(len(busy.seen), 1)

    def test_what_is_not_a_prediction_goes_straight_through_and_a_bad_one_nowhere(self):
        model = self.serve(echo)
        agent = self.batcher(model.port, 100)
        for body, cause in (b"{", "EOF"), (b'{"instances": []}', "no `instances`"), (b"", "not a JSON object"):
            response = call(agent.port, body=body)
            self.assertEqual(response.status, 400)
            self.assertIn(cause, json.loads(response.body)["error"])
        self.assertEqual(call(agent.port, "/v2/models/m/infer", b"rows").status, 200)
        self.assertEqual([(seen.path, seen.body) for seen in model.seen], [("/v2/models/m/infer", b"rows")])

    def test_a_full_queue_refuses_at_once_and_a_caller_who_leaves_frees_it(self):
        gate = self.gate()
        model = self.serve(lambda message: (message.path == PREDICT or gate.wait()) and echo(message))
        agent = self.batcher(model.port, 1, NEVER, "--batch-queue-size=1")
        self.assertEqual(call(agent.port, body={"instances": ["x" * 600_000]}).status, 413)
        body = json.dumps({"instances": ["x" * 450_000]}).encode()
        stalled = [socket.create_connection(("127.0.0.1", agent.port)) for _ in range(2)]
        for caller in stalled:
            caller.sendall(b"POST /slow:predict HTTP/1.1\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
        model.wait(2)
        refused = call(agent.port, body=body)
        self.assertEqual((refused.status, refused.body), (503, b'{"error":"the batcher\'s queue of 1 MiB is full"}'))
        self.assertEqual(agent.count("batch_refusals_total"), 1)
        for caller in stalled:
            caller.close()
        eventually("room", lambda: call(agent.port, body=body).status == 200)

    def test_a_waiting_batch_goes_on_shutdown_and_is_logged(self):
        sink = self.serve()
        agent = self.batcher(self.serve(echo).port, 100, NEVER, "--log-url", sink.url)
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(call, agent.port, body={"instances": [7]})
            sink.wait(1)
            self.assertEqual(agent.stop(), 0)
        self.assertEqual(json.loads(waiting.result().body)["predictions"], [7])
        self.assertEqual([event.body for event in sink.seen], [b'{"instances": [7]}', waiting.result().body])

    def test_only_requests_that_agree_are_joined_and_the_model_sees_what_they_agree_on(self) -> None:
        def scale(message: Message) -> tuple:
            body = json.loads(message.body)
            factor = body.get("parameters", {}).get("scale", 1) * int(message.headers.get("X-Scale", 1))
            factor *= int(message.path.partition("?scale=")[2] or 1)
            return 200, {"predictions": [row * factor for row in body["instances"]]}

        model = self.serve(scale)
        agent = self.batcher(model.port, 2)
        kinds = [
            (1, "", {}, {}),
            (10, "", {"parameters": {"scale": 10}}, {}),
            (20, "", {"parameters": {"scale": 20}}, {}),
            (30, "?scale=30", {}, {}),
            (40, "", {}, {"X-Scale": "40"}),
        ]
        with ThreadPoolExecutor(10) as pool:
            waiting = []
            for row in 2, 3:
                for factor, query, fields, headers in kinds:
                    tracing = {"traceparent": f"{row}", "X-Request-Id": f"{row}", "X-B3-TraceId": f"{row}"}
                    request = PREDICT + query, {"instances": [row], **fields}, headers | tracing
                    waiting.append((row * factor, pool.submit(call, agent.port, *request)))
            for expected, response in waiting:
                self.assertEqual(json.loads(response.result().body)["predictions"], [expected])
        self.assertEqual([message.headers["traceparent"] for message in model.seen], [None] * len(kinds))
        call(agent.port, body={"instances": [1, 2]}, headers={"traceparent": "alone"})
        self.assertEqual(model.seen[-1].headers["traceparent"], "alone")

    def test_a_prediction_that_cannot_be_joined_goes_straight_through(self) -> None:
        agent = self.batcher(self.serve(lambda message: (200, message.body)).port, 1)
        for body, headers in [
            (b'{"inputs": [1]}', {}),
            (b"\x89PNG", {"Content-Type": "image/png"}),
            (gzip.compress(b'{"instances": [1]}'), {"Content-Encoding": "gzip"}),
            (b'{"instances": [1]}', {"Ce-Specversion": "1.0"}),
        ]:
            self.assertEqual(call(agent.port, body=body, headers=headers)[::2], (200, body))
