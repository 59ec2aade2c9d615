"""vLLM on a CPU responds from the built-in preset's own command line, in a pod and under `salver serve`.

Programs: vllm, as a link into its Python environment. Sources: model, a folder with SmolLM2-135M-Instruct.
"""

import json
import os
import re
from pathlib import Path
from urllib.request import urlopen

import openai

from tests.parity.objects import new

from ..pods.traffic import rig as traffic
from ..pods.traffic.rig import address, ask, get, kubectl, until
from . import rig

ENVIRONMENT, MODEL = (rig.PROGRAMS / "vllm").resolve().parents[1], (rig.SOURCES / "model").resolve()
GATEWAYS = "app.kubernetes.io/name=salver-gateway"
ENGINE = {
    "args": ["--enforce-eager", "--max-model-len=512", "--dtype=float32"],
    "env": [
        {"name": name, "value": value}
        for name, value in {"VLLM_CPU_KVCACHE_SPACE": "1", "VLLM_NO_USAGE_STATS": "1", "HF_HUB_OFFLINE": "1"}.items()
    ],
}


def check(url):
    client = openai.OpenAI(base_url=url, api_key="none", timeout=300)
    question = [{"role": "user", "content": "What is the capital of France?"}]
    chunks = client.chat.completions.create(model="smol", messages=question, temperature=0, max_tokens=12, stream=True)
    text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert "Paris" in text, text
    assert {it.max_model_len for it in client.models.list() if it.id == "smol"} == {512}


def the_counts_agree():
    def total(labels, port, series):
        hosts = [pod["status"]["podIP"] for pod in rig.items("pods", "-A", f"-l{labels}")]
        pages = "".join(urlopen(f"http://{host}:{port}/metrics").read().decode() for host in hosts)
        return sum(map(float, re.findall(rf"^{series}.* (\S+)$", pages, re.MULTILINE)))

    for ours, theirs in ("input", "prompt"), ("output", "generation"):
        metered = total(GATEWAYS, 9090, f'gen_ai_client_token_usage_sum.*type="{ours}"')
        assert metered == total("app.kubernetes.io/name=chat", 8000, f"vllm:{theirs}_tokens_total") > 0


def it_responds_in_a_pod():
    size = {"accessModes": ["ReadOnlyMany"], "storageClassName": ""}
    volume = {**size, "capacity": {"storage": "1Gi"}, "hostPath": {"path": str(MODEL)}}
    claim = {**size, "resources": {"requests": {"storage": "1Gi"}}}
    rig.apply(
        new("v1", "PersistentVolume", "model", spec=volume), new("v1", "PersistentVolumeClaim", "model", spec=claim)
    )
    python = Path(ENVIRONMENT, "bin/python").resolve().parents[1]
    pod = rig.engine(ENVIRONMENT / "bin", ENVIRONMENT, python, **ENGINE)
    traffic.apply(
        "chat", {"model": {"uri": "pvc://model", "name": "smol"}, "template": pod}, kind="LLMInferenceService"
    )
    kubectl("wait", "llmisvc/chat", "--for=condition=Ready", "--timeout=600s")
    check(address("salver-gateway-internal", "kserve") + "/v1")
    until("vLLM's own count of tokens", rig.succeeds(the_counts_agree))
    assert not any(it["restartCount"] for pod in rig.items("pods") for it in pod["status"]["containerStatuses"])
    assert get("llmisvc", "chat")["status"]["url"]
    kubectl("delete", "llmisvc/chat")


def it_responds_under_serve():
    spec = {
        "model": {"uri": f"file://{MODEL}", "name": "smol"},
        "template": {"containers": [{"name": "main", **ENGINE}]},
    }
    manifest = rig.FOLDER / "chat.json"
    manifest.write_text(json.dumps(new("serving.kserve.io/v1alpha2", "LLMInferenceService", "chat", spec=spec)))
    options = ["--listen=127.0.0.1:8089", f"--cache-dir={rig.FOLDER}/cache"]
    rig.start("serve", rig.SALVER, "serve", manifest, *options, PATH=f"{ENVIRONMENT}/bin:{os.environ['PATH']}")
    until("the engine", lambda: "chat is ready at" in (rig.FOLDER / "log/serve").read_text())
    check("http://127.0.0.1:8089/v1")
    # Only vLLM has this path.
    assert ask("http://127.0.0.1:8089/default/chat/version")[1]["version"]


if __name__ == "__main__":
    rig.main(rig.install_salver, it_responds_in_a_pod, it_responds_under_serve)
