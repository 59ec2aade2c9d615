"""Servers that this process runs, each of which applies a function to its rows."""

import base64
import json
import os
import subprocess
import threading
from html.parser import HTMLParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from command import Comparing

TABLE = "a,b\n" + "".join(f"{row},{row / 4}\n" for row in range(200))


def label(row):
    return int(row[0] > 100)


class AtUrls(Comparing):
    def serve(self, predict, protocol="v1", key=None):
        class Handler(BaseHTTPRequestHandler):
            def log_message(self, *_):
                pass

            def respond(self, status, value):
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(value).encode())

            def do_GET(self):
                pages = {f"/{protocol}/models": {"models": ["m"]}, f"/{protocol}/models/m": {"name": "m"}}
                self.respond(200 if self.path in pages else 404, pages.get(self.path))

            def do_POST(self):
                asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if key and self.headers["Authorization"] != f"Bearer {key}":
                    return self.respond(401, "no key")
                try:
                    if self.path == "/v1/models/m:predict":
                        return self.respond(200, {"predictions": [predict(it) for it in asked["instances"]]})
                    assert self.path == "/v2/models/m/infer"
                    [tensor] = asked["inputs"]
                    outputs = [predict(it) for it in zip(tensor["data"][::2], tensor["data"][1::2], strict=True)]
                    tensor = {"name": "y", "datatype": "INT64", "shape": [len(outputs), 1], "data": outputs}
                    self.respond(200, {"id": os.urandom(4).hex(), "outputs": [tensor]})
                except ZeroDivisionError:
                    self.respond(500, "division by zero")

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(lambda: (server.shutdown(), server.server_close()))
        return f"http://127.0.0.1:{server.server_port}"

    def test_each_kind_of_file_gives_the_same_report_over_v1_and_v2(self):
        old, new = self.serve(label), self.serve(lambda row: int(row[0] > 104), "v2")
        clean = self.write("rows.csv", TABLE)
        convert = "import pyarrow.csv as c, pyarrow.parquet as p; p.write_table(c.read_csv('rows.csv'), 'rows.parquet')"
        subprocess.run([os.environ["SALVER_TEST_PARQUET_PYTHON"], "-c", convert], cwd=self.folder, check=True)
        saved = "Export\n\n" + TABLE.replace(",", ";").replace(".", ",").replace("\n", "\r\n")
        (self.folder / "saved.CSV").write_text(saved, encoding="utf-16")
        bodies = self.write("bodies.jsonl", [{"instances": [[row, row / 4]]} for row in range(200)])
        for requests in clean, "--requests=rows.parquet", "--requests=saved.CSV", bodies:
            report = self.report(old, new, requests)
            self.assertEqual((report["compared"], report["agreement"]["value"]), (200, 0.98), requests)
            self.assertEqual([it["new"] for it in report["examples"]], ["0"] * 4)
            self.assertAlmostEqual(report["distributions"][0]["shift"], 0.02)
            self.assertFalse(report["passed"])
        done = self.run_it(f"{old}/v1/models/m:predict", f"{new}/v2/models/m/infer", clean, "--min-agreement=98%")
        self.assertEqual(done.returncode, 0, done.stderr)
        for text in "Agreement: 98% (95% interval 94.97% to 99.22%)", "rows.csv:103: another label", "not accuracy":
            self.assertIn(text, done.stdout)

    def test_a_failure_of_the_new_version_disagrees_and_a_row_that_both_refuse_is_left_out(self):
        old, requests = self.serve(lambda row: 1 / (row[0] - 7)), self.write("rows.csv", TABLE)
        report = self.report(old, old, requests)
        self.assertEqual((report["passed"], report["compared"], report["skipped"]), (True, 199, 1))
        self.assertIn("rows.csv:9: 500", report["old"]["firstError"])
        report = self.report(self.serve(label), self.serve(lambda row: label(row) // (row[0] != 7)), requests)
        self.assertEqual(report["differences"], {"only the new version fails": 64})

    def test_logged_responses_stand_for_the_old_version(self):
        def record(kind, row, body):
            encoded = base64.b64encode(json.dumps(body).encode()).decode()
            return {"id": str(row), "reqType": f"org.kubeflow.serving.inference.{kind}", "bytes": encoded}

        self.write("logs/a.json", [[record("response", row, {"predictions": [0]}) for row in range(150)]])
        self.write("logs/b.json", [record("request", row, {"instances": [[row]]}) for row in range(200)])
        new = self.serve(label)
        report = self.report("logged", new, "--requests=logs")
        self.assertEqual((report["compared"], report["differences"]), (150, {"another label": 49}))
        self.assertEqual(self.report(new, new, "--requests=logs", "--limit=170")["compared"], 170)

    def test_a_models_output_stays_text_in_the_page(self):
        markup = "</td></text><script>alert(1)</script>\x1b[2J"
        sides = [self.serve(lambda _, it=it: {markup: it}) for it in ["a", markup]]
        requests, tags, texts = self.write("rows.csv", TABLE), set(), []
        parser = HTMLParser()
        parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
        parser.feed(self.run_it(*sides, requests, "-ohtml").stdout)
        self.assertTrue("svg" in tags and "script" not in tags and any("<script>" in it for it in texts))
        self.assertNotIn("\x1b", self.run_it(*sides, requests).stdout)

    def test_errors_name_their_cause_and_no_secret(self):
        good, guarded, rows = self.serve(label), self.serve(label, key="s3cret"), self.write("rows.csv", TABLE)
        for words, wanted in [
            ([good, good, self.write("bad.csv", TABLE + "1,x\n")], 'bad.csv:202: in column "b", "x" is not a plain'),
            ([good, good, self.write("bad.jsonl", '{"instances": [[1]]}\n\n{"inst')], "bad.jsonl:3: it is no JSON"),
            ([good, good, self.write("bad.parquet", "PAR1")], "bad.parquet: "),
            ([good, good, self.write("empty.csv", "a,b\n")], "empty.csv: it has no request"),
            ([good, good, rows, "--columns=c"], 'it has no column "c", only a, b'),
            (["logged", good, rows], "rows.csv:2: this is no record of the logger"),
            ([good, "absent.yaml", rows], "cannot read absent.yaml"),
            ([good, guarded.replace("//", "//me:s3cret@"), rows, "--batch-size=1"], "it fails every request"),
        ]:
            done = self.run_it(*words)
            self.assertEqual((done.returncode, done.stdout), (1, ""))
            self.assertIn(wanted, done.stderr)
            self.assertNotIn("s3cret", done.stderr)
        self.assertTrue(self.report(good, guarded, rows, SALVER_API_KEY="s3cret")["passed"])
