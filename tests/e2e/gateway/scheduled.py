"""A language model that asks for a scheduler, on a cluster with no InferencePool and two gateways."""

import json
import subprocess
import threading
import unittest
from contextlib import contextmanager, suppress

import httpx
from published import chat, language_model
from targets import Cluster, each, kubectl, until

PODS = ["pods", "-lapp.kubernetes.io/name=scheduled"]


def pods():
    return {it["metadata"]["name"]: it for it in json.loads(kubectl("get", *PODS, "-ojson"))["items"]}


class Scheduled(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        model = language_model("scheduled", {"salver.dev/explain-picks": "true"}, SLOTS="8")
        model["spec"] |= {"replicas": 3, "router": {"scheduler": {}}}
        cls.cluster = Cluster([model])
        cls.addClassCleanup(cls.cluster.close)
        cls.cluster.await_ready(model)
        kubectl("rollout", "status", "deployment/scheduled-kserve", "--timeout=240s")
        service = cls.cluster.service("scheduled-kserve-workload-svc").removesuffix(":80")
        cls.url = f"http://{service}:8000/v1/chat/completions"

    def stream(self, topic, count, **more):
        """On a connection of its own, so that it may reach either gateway."""
        messages = [{"role": "user", "content": f"topic {topic} " * 500}]
        body = chat(count, model="scheduled", messages=messages, stream=True, **more)
        return httpx.stream("POST", self.url, json=body, trust_env=False, timeout=200)

    @staticmethod
    def pod_of(response):
        return response.headers.get("x-salver-pick", '""').split('"')[1]

    @staticmethod
    def count(lines):
        """The tokens that come before the stream ends or breaks."""
        tokens = []
        with suppress(httpx.TransportError):
            tokens.extend(filter(None, lines))
        return len(tokens)

    def ask(self, topic):
        with self.stream(topic, 1) as response:
            response.read()
            return self.pod_of(response)

    def test_1_its_service_leads_to_the_gateways_which_agree_on_each_conversation(self):
        self.assertNotIn("scheduler", kubectl("get", "deployments", "-oname"))
        until("the gateways", lambda: set(each(self.ask, range(100, 130))) == set(pods()))
        self.assertEqual([len({self.ask(topic) for _ in range(8)}) for topic in range(6)], [1] * 6)

    @contextmanager
    def load(self):
        """More clients than the pods have slots. Gives each request's pod, status and count of tokens."""
        outcomes, is_over = [], threading.Event()

        def client(index):
            while not is_over.is_set():
                with self.stream(f"{index} {len(outcomes)}", 3, pause=0.3) as response:
                    outcomes.append((self.pod_of(response), response.status_code, self.count(response.iter_lines())))

        load = threading.Thread(target=each, args=(client, range(30)))
        load.start()
        try:
            until("load", lambda: len(outcomes) > 45)
            yield outcomes
        finally:
            is_over.set()
            load.join()

    def test_2_a_pod_that_is_killed_fails_only_the_streams_that_had_begun_there(self):
        # The clients go in waves, so at some moments none of theirs has begun. The long stream always has.
        with self.stream("long", 500, pause=0.3) as long, self.load() as outcomes:
            victim, lines = self.pod_of(long), long.iter_lines()
            self.assertIn("choices", next(lines))
            container = pods()[victim]["status"]["containerStatuses"][0]["containerID"].split("/")[-1]
            subprocess.run(["ctr", "-n", "k8s.io", "tasks", "kill", "-s", "KILL", container], check=True)
            count = len(outcomes)
            until("more load", lambda: len(outcomes) > count + 90)
            self.assertLess(1 + self.count(lines), 500)
        self.assertIn(victim, {pod for pod, _, _ in outcomes[:count]})
        failed = {outcome for outcome in outcomes if outcome[1:] != (200, 3)}
        self.assertLessEqual(failed, {(victim, 200, 1), (victim, 200, 2)})

    def test_3_it_gets_another_pod_for_full_engines_and_not_for_a_count_of_requests(self):
        kubectl("annotate", "llmisvc/scheduled", "salver.dev/max-replicas=4")
        before = set(pods())
        with self.load() as outcomes:
            until("a fourth pod to serve", lambda: {pod for pod, _, _ in outcomes} - before)
        self.assertEqual({outcome[1:] for outcome in outcomes}, {(200, 3)})
