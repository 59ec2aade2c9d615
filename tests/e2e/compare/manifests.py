"""Real models, which the command serves for the run."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from command import Comparing

CACHE = Path(os.environ["SALVER_TEST_CACHE"])
TRAIN = """
import joblib, pathlib
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
rows, labels = load_iris(return_X_y=True, as_frame=True)
swapped = rows.iloc[:, [0, 1, 3, 2]].set_axis(rows.columns, axis=1)
for name, table in {"old": rows, "reordered": rows.iloc[:, ::-1], "swapped": swapped}.items():
    pathlib.Path(name).mkdir()
    joblib.dump(LogisticRegression(max_iter=1000).fit(table, labels), f"{name}/model.joblib")
rows.assign(label=labels).to_csv("iris.csv")
"""


def manifest(kind, version, name, spec):
    return {"apiVersion": f"serving.kserve.io/{version}", "kind": kind, "metadata": {"name": name}, "spec": spec}


class Tabular(Comparing):
    def test_a_retrained_model_passes_and_one_with_swapped_columns_fails(self):
        subprocess.run([os.environ["SALVER_TEST_MLSERVER_PYTHON"], "-c", TRAIN], cwd=self.folder, check=True)
        for name in "old", "reordered", "swapped":
            predictor = {"model": {"modelFormat": {"name": "sklearn"}, "storageUri": f"./{name}"}}
            self.write(f"{name}.json", [manifest("InferenceService", "v1beta1", "iris", {"predictor": predictor})])
        words, cache = ["--requests=iris.csv", "old.json"], str(CACHE / "serve")
        same, other = (self.report(*words, it, SALVER_CACHE_DIR=cache) for it in ["reordered.json", "swapped.json"])
        self.assertEqual((same["passed"], same["compared"], other["passed"]), (True, 150, False))
        self.assertEqual(same["old"]["columns"], same["new"]["columns"][::-1])
        self.assertEqual(set(other["differences"]), {"another label"})
        left = subprocess.run(["pgrep", "-f", "serve --listen=0 --filename (old|swapped).json"], capture_output=True)
        self.assertEqual(left.stdout, b"")

        shutil.rmtree(self.folder / "old")
        done = self.run_it(*words, "swapped.json", SALVER_CACHE_DIR=cache)
        self.assertIn("old.json could not be served", done.stderr)


class Chat(Comparing):
    def test_it_passes_against_itself_and_not_with_a_broken_template(self):
        uri = "hf://HuggingFaceTB/SmolLM2-135M-Instruct"
        subprocess.run([os.environ["SALVER"], "pull", uri, self.folder / "broken"], check=True, capture_output=True)
        file = self.folder / "broken/tokenizer_config.json"
        settings = json.loads(file.read_text())
        # It has lost the marks between turns.
        settings["chat_template"] = "{% for message in messages %}{{ message['content'] }} {% endfor %}"
        file.write_text(json.dumps(settings))
        for name, source in ("good", uri), ("broken", "./broken"):
            spec = {"model": {"uri": source, "name": name}}
            self.write(f"{name}.json", [manifest("LLMInferenceService", "v1alpha2", "chat", spec)])
        countries = "France Spain Italy Japan Peru Egypt Kenya Canada India China Norway Greece Cuba Chile Poland Iran"
        questions = [f"What is the capital of {it}?" for it in countries.split()]
        requests = self.write(
            "chats.jsonl", [{"messages": [{"role": "user", "content": it}], "max_tokens": 30} for it in questions]
        )
        env = {"SALVER_CACHE_DIR": str(CACHE / "chat"), "SALVER_PYTHON": sys.executable}
        same, other = (
            self.report("good.json", it, requests, "--concurrency=1", **env) for it in ["good.json", "broken.json"]
        )
        self.assertEqual((same["passed"], same["compared"], other["passed"]), (True, 16, False), other)
        self.assertEqual(other["new"]["errors"], 0)
