"""Each run has a new API server, on whose network it is called."""

import argparse
import os
import pickle
import re
import subprocess
import time
from functools import partial
from pathlib import Path
from typing import Any, cast
from urllib.request import urlopen

import yaml

from tests.parity import profiles
from tests.parity.api import Api, until
from tests.parity.controllers import Controller, KServe, Salver, install_crds, launch
from tests.parity.llm.controllers import KServeLlm
from tests.parity.objects import Object, new, read

from .. import rig
from . import audit, replay
from .fleet import EDITED, NAMESPACES, Fleet, Kind, together

Figures = dict[str, Any]
PATIENCE = 7200
UNRELATED = 20_000
_WAITING = "salver_queue_depth"
_PAUSED = {"spec": {"holderIdentity": "salver-command"}}


class Stage:
    """A controller under an account of its own, with the same configuration, runtimes and presets as its peer."""

    def __init__(self, controller: Controller, kind: Kind, cluster: Path, scratch: Path) -> None:
        self.api, self.scratch, self._controller, self._cluster = Api(), scratch, controller, cluster
        for namespace in "kserve", *NAMESPACES:
            self.api.put(new("v1", "Namespace", namespace))
            self.api.put(new("v1", "ServiceAccount", "default", namespace))
        settings = profiles.settings("ingress", {"ingress": {"disableIstioVirtualHost": True}})
        self.api.create(profiles.config_maps(settings)[0])
        os.environ["KUBECONFIG"] = self._account()
        self.process = controller.start(self.api, cluster)
        for entry in read(Path("catalog/llm-presets.yaml" if "LLM" in kind.name else "catalog/runtimes.yaml")):
            entry["metadata"]["namespace"] = "kserve"
            until("the webhooks", partial(self.api.put, entry))

    def _account(self) -> str:
        def kubectl(line: str) -> str:
            return subprocess.check_output(["kubectl", "-nkserve", *line.split()], text=True).strip()

        kubectl("create serviceaccount controller")
        kubectl("create clusterrolebinding controller --clusterrole=cluster-admin --serviceaccount=kserve:controller")
        [config] = read(self._cluster / "kubeconfig")
        config["users"][0]["user"]["token"] = kubectl("create token controller --duration=24h")
        (self._cluster / "controller.yaml").write_text(yaml.safe_dump(config))
        return str(self._cluster / "controller.yaml")

    def resident_mib(self) -> float:
        return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[0]) / 1024

    def _metrics_port(self) -> int:
        return int(re.findall(r"--metrics-listen=[\d.]+:(\d+)", str(self.process.args))[0])

    def metric(self, name: str) -> float:
        with urlopen(f"http://127.0.0.1:{self._metrics_port()}/metrics") as page:
            return sum(float(line.split()[-1]) for line in page.read().decode().splitlines() if line.startswith(name))

    def settle(self) -> None:
        """Waits until Salver has made a pass, and then none for four seconds, and has none to come."""
        before = 0.0
        while (passes := self.metric("salver_reconciles_total")) != before or not passes or self.metric(_WAITING):
            before = passes
            time.sleep(4)

    def restart(self) -> None:
        self.process.terminate()
        self.process.wait()
        self.process = launch(cast(list[str], self.process.args), self._cluster, self._metrics_port())
        self.settle()

    def burst(self, fleet: Fleet, count: int, limit: float) -> tuple[Figures, audit.Window]:
        """Creates the fleet, while a few older services are edited."""
        if fleet.create("e", EDITED, PATIENCE)["ready"] < EDITED:
            raise SystemExit("the first services did not become ready")
        time.sleep(4)
        calls, window, cpu = audit.admissions(self.api), audit.Window(self.scratch), rig.cpu_seconds(self.process.pid)
        figures: Figures = fleet.create("s", count, limit, edits=True)
        if isinstance(self._controller, Salver):
            self.settle()
        figures["cpu"], figures["mib"] = rig.cpu_seconds(self.process.pid) - cpu, self.resident_mib()
        figures["peak"], figures["edit"] = rig.peak_mib(self.process.pid), fleet.edit_latency()
        figures["admission"] = audit.latency(audit.admissions(self.api) - calls)
        return {**figures, "requests": window.of_controller(without="e0")}, window


def _salver(options: argparse.Namespace, kind: Kind, cluster: Path, scratch: Path) -> Stage:
    controller = Salver(options.salver, ("--no-catalog", "--gateway"))
    controller.install(Api())
    return Stage(controller, kind, cluster, scratch)


def salver(options: argparse.Namespace, kind: Kind, cluster: Path, scratch: Path) -> Figures:
    stage = _salver(options, kind, cluster, scratch)
    figures, window = stage.burst(Fleet(stage.api, kind, options.rate), options.count, PATIENCE)
    (scratch / "writes").write_bytes(pickle.dumps(replay.record(window.events())))
    if {"restart", "unrelated"} & set(options.only):
        window = audit.Window(scratch)
        stage.restart()
        figures["restart"] = {"requests": window.of_controller(), "mib": stage.resident_mib()}
    if "unrelated" in options.only:
        before = stage.resident_mib()
        together(stage.api.create, map(_unrelated, range(UNRELATED)))
        running = stage.resident_mib() / before
        stage.restart()
        figures["unrelated"] = {"running": running, "restarted": stage.resident_mib() / before}
    if "idle" in options.only:
        window = audit.Window(scratch)
        time.sleep(options.idle)
        figures["idle"] = {"requests": window.of_controller(), "seconds": options.idle}
    return figures


def _unrelated(number: int) -> Object:
    place, labels = (f"other-{number}", NAMESPACES[number % len(NAMESPACES)]), {"app": f"other-{number}"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web"}]}}
    return [
        new("v1", "Secret", *place, stringData={"key": "x" * 1024}),
        new("v1", "Service", *place, spec={"selector": labels, "clusterIP": "None"}),
        new("apps/v1", "Deployment", *place, spec={"selector": {"matchLabels": labels}, "template": template}),
    ][number % 3]


def large(options: argparse.Namespace, kind: Kind, cluster: Path, scratch: Path) -> Figures:
    stage = _salver(options, kind, cluster, scratch)
    return stage.burst(Fleet(stage.api, kind, options.rate), 10 * options.count, PATIENCE)[0]


def floor(options: argparse.Namespace, kind: Kind, cluster: Path, scratch: Path) -> Figures:
    """The operator serves the webhooks and keeps its watches, but does not lead."""
    stage = _salver(options, kind, cluster, scratch)
    fleet = Fleet(stage.api, kind)
    fleet.create("e", EDITED, PATIENCE)
    stage.settle()
    fleet.plays = False
    stage.api.patch(new("coordination.k8s.io/v1", "Lease", "salver-operator", "kserve"), _PAUSED)
    until("the operator to pause", lambda: not stage.metric("salver_leader"))
    stories, start = pickle.loads((scratch / "writes").read_bytes()), time.monotonic()
    replay.replay(stage.api, stories)
    return {"seconds": time.monotonic() - start}


def kserve(options: argparse.Namespace, kind: Kind, cluster: Path, scratch: Path) -> Figures:
    controller: Controller = KServe(options.kserve, options.kserve_crds)
    if "LLM" in kind.name:
        controller = KServeLlm(options.kserve_llm, options.kserve_crds)
        controller.install(Api())
    else:
        files = [file for file in sorted(options.kserve_crds.glob("*.yaml")) if "llm" not in file.name]
        install_crds(Api(), [crd for file in files for crd in read(file)])
    stage = Stage(controller, kind, cluster, scratch)
    return stage.burst(Fleet(stage.api, kind, options.rate), options.count, options.limit)[0]
