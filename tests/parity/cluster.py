"""Gives a job an API server of its own."""

from __future__ import annotations

import json
import os
import pickle
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .driver import Job
from .objects import Object

_TESTCLUSTER = Path(__file__).parent.parent / "testcluster"
_GATES = (
    "--feature-gates=ImageVolume=true,MutatingAdmissionPolicy=true"
    " --runtime-config=admissionregistration.k8s.io/v1beta1"
)


def run(job: Job, logs: Path | None) -> Object:
    """The results of `job`, by case."""
    with tempfile.TemporaryDirectory(prefix="parity-") as scratch:
        cluster = Path(scratch, "cluster")
        up = [str(_TESTCLUSTER), "up", str(cluster), "--bare", "--owner", str(os.getpid())]
        subprocess.run(up, check=True, env={**os.environ, "PATH": _with_gates(Path(scratch))})
        log = cluster / "log/controller"
        try:
            driver = [str(_TESTCLUSTER), "exec", str(cluster), sys.executable, "-m", job.suite.driver, str(cluster)]
            done = subprocess.run(driver, input=pickle.dumps(vars(job)), stdout=subprocess.PIPE)
            name = f"{type(job.controller).__name__}-{job.profile}"
            if logs and log.exists():
                shutil.copy(log, logs / f"{name}.log")
            if done.returncode:
                raise SystemExit(f"{name} failed. Its log ends:\n{log.read_text()[-2000:] if log.exists() else ''}")
            results: Object = json.loads(done.stdout)
            return results
        finally:
            subprocess.run([_TESTCLUSTER, "down", cluster], check=True)


def _with_gates(folder: Path) -> str:
    """A PATH whose API server has image volumes and admission policies, which Kubernetes 1.34 leaves off."""
    server = shutil.which("kube-apiserver")
    if not server:
        raise SystemExit('kube-apiserver is not on PATH; run eval "$(tests/tools)"')
    wrapper = folder / "kube-apiserver"
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.quote(server)} {_GATES} "$@"\n')
    wrapper.chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"
