"""What `salver serve` keeps of its keys in its cache folder."""

import subprocess
import tempfile
import unittest
from pathlib import Path

from published import chat, language_model, salver
from targets import Serve, call


class OneMachine(unittest.TestCase):
    def test_a_budget_outlasts_a_restart(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        printed, model = salver("key", "create", "k", "--budget=10/day", "--print"), language_model("chat")
        (folder / "key.yaml").write_text(printed.stdout)
        headers = {"x-api-key": printed.stderr.split()[-1]}
        # A key from a pipe is the same key.
        with subprocess.Popen(["cat", folder / "key.yaml"], stdout=subprocess.PIPE) as cat:
            for wanted, source, stdin in (200, folder / "key.yaml", None), (429, "-", cat.stdout):
                serve = Serve([model], source, cache=folder / "cache", stdin=stdin)
                try:
                    serve.await_ready(model)
                    status, _ = call(serve.address, "/v1/chat/completions", chat(5, stream=True), headers=headers)
                finally:
                    serve.close()
                self.assertEqual(status, wanted)
        table = salver("usage", folder / "key.yaml", f"--cache-dir={folder}/cache").stdout
        self.assertEqual(table.splitlines()[1].split()[1:], ["default", "k", "chat", "chat", "1", "7", "0", "5"])
