"""LeaderWorkerSet starts an LLM's pods, which find each other by the flags that the presets give vLLM.

Programs: lws. Sources: lws.
"""

import tempfile
from functools import partial
from pathlib import Path

from ..pods.traffic import rig as traffic
from ..pods.traffic.rig import address, ask, get, settle, until
from . import rig

# Each worker calls its leader, which is healthy only once one has, and then responds with the flags of all.
VLLM = """#!/usr/bin/python3
import http.server, json, sys, time, urllib.request
if "serve" not in sys.argv:
    sys.exit()
flags = dict(word[2:].partition("=")[::2] for word in sys.argv if word.startswith("--"))
leader, joined = flags.get("master-addr") or flags["data-parallel-address"], {}
while "headless" in flags:
    try:
        request = urllib.request.Request(f"http://{leader}:8000", json.dumps(flags).encode(), method="PUT")
        urllib.request.urlopen(request)
    except OSError:
        pass
    time.sleep(1)
class Leader(http.server.BaseHTTPRequestHandler):
    def do_PUT(self):
        joined[self.client_address[0]] = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.do_GET()
    def do_GET(self):
        self.send_response(200 if joined else 503)
        self.end_headers()
        self.wfile.write(json.dumps({"leader": flags, "workers": list(joined.values())}).encode())
http.server.HTTPServer(("", 8000), Leader).serve_forever()
"""


def install_lws():
    rig.pack("localhost/lws:test", {"/manager": "lws"})
    image = {"manager": {"repository": "localhost/lws", "tag": "test"}}
    rig.install(rig.chart("lws/charts/lws", "lws", "kube-system", image=image))


def group(**parallelism):
    programs = Path(tempfile.mkdtemp(dir=rig.FOLDER))
    (programs / "vllm").write_text(VLLM)
    for path in programs, programs / "vllm":
        path.chmod(0o755)
    pod = {**rig.engine(programs, programs), "terminationGracePeriodSeconds": 1}
    return {"parallelism": parallelism, "template": pod, "worker": pod}


def deploy(name, **spec):
    spec = {"model": {"uri": "hf://not/downloaded"}, "storageInitializer": {"enabled": False}, **spec}
    traffic.apply(name, spec, kind="LLMInferenceService")


def members(name):
    """What the leader knows, through the URL that Salver gives callers."""
    settle(name, kind="llmisvc")
    status, body = ask(f"{address('salver-gateway-internal', 'kserve')}/default/{name}/health")
    assert status == 200, (status, body)
    return body["leader"], body["workers"]


def a_pipeline_finds_its_stages():
    deploy("stages", **group(pipeline=2))
    leader, [worker] = members("stages")
    assert (leader["node-rank"], worker["node-rank"], worker["nnodes"]) == ("0", "1", "2"), (leader, worker)


def a_group_recovers_from_the_loss_of_a_worker():
    before = {it["metadata"]["uid"] for it in rig.items("pods")}
    traffic.kubectl("delete", "pod", "stages-kserve-mn-0-1")
    until("a new group", lambda: len({it["metadata"]["uid"] for it in rig.items("pods")} - before) == 2)
    until("its response", rig.succeeds(lambda: members("stages")))


def data_parallel_ranks_are_numbered():
    deploy("ranks", **group(data=4, dataLocal=2))
    leader, [worker] = members("ranks")
    assert (leader["data-parallel-size"], worker["data-parallel-start-rank"]) == ("4", "2"), (leader, worker)


def a_prefill_group_loses_its_subgroups():
    """LeaderWorkerSet's webhook rejects that as an edit."""

    def await_group(sub_groups):
        group = get("lws", "split-kserve-mn-prefill")
        assert group["spec"]["leaderWorkerTemplate"].get("subGroupPolicy", {}).get("subGroupSize") == sub_groups
        assert group["status"].get("readyReplicas") == 1

    for parallelism, sub_groups in ({"data": 2, "dataLocal": 1}, 2), ({"pipeline": 2}, None):
        deploy("split", replicas=0, prefill=group(**parallelism))
        until(f"a group with {parallelism}", rig.succeeds(partial(await_group, sub_groups)))


if __name__ == "__main__":
    rig.main(
        install_lws,
        rig.install_salver,
        a_pipeline_finds_its_stages,
        a_group_recovers_from_the_loss_of_a_worker,
        data_parallel_ranks_are_numbered,
        a_prefill_group_loses_its_subgroups,
    )
