"""Runs `salver compare` in a folder of its own."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path


class Comparing(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write(self, name, content):
        text = content if isinstance(content, str) else "".join(f"{json.dumps(it)}\n" for it in content)
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(text)
        return f"--requests={name}"

    def run_it(self, *words, **env):
        command = [os.environ["SALVER"], "compare", *words]
        return subprocess.run(command, cwd=self.folder, env=os.environ | env, capture_output=True, text=True)

    def report(self, *words, **env):
        done = self.run_it(*words, "-ojson", **env)
        self.assertTrue(done.stdout, done.stderr)
        report = json.loads(done.stdout)
        self.assertEqual(done.returncode, 0 if report["passed"] else 1)
        return report
