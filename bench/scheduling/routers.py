"""The routers, each started anew in front of the same engines."""

import argparse
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from .. import rig
from . import engines, hosts, llm_d
from .cluster import KEYS, Cluster, pod_name
from .workloads import MODEL

PORT = 8080
_HELLO = json.dumps({"model": MODEL, "prompt": "hello", "max_tokens": 1})


@dataclass(frozen=True)
class Setting:
    """What a router may be told."""

    cluster: Cluster
    options: argparse.Namespace
    pods: list[str]
    has_adapters: bool = False
    has_sessions: bool = False


# It yields the addresses at which it listens.
Router = Callable[[Setting], AbstractContextManager[list[str]]]


def _await_service(process: hosts.Process, key: str = "") -> None:
    process.await_ok(PORT, "/v1/completions", _HELLO, key)


@contextmanager
def gateways(setting: Setting, count: int = 1, flags: Sequence[str] = ()) -> Iterator[list[hosts.Process]]:
    cluster = setting.cluster
    cluster.list_engines(setting.pods)
    cluster.list_gateways([host.address for host in cluster.gateways[:count]])
    ports = {"listen": PORT, "internal-listen": 8081, "peer-listen": 8082, "metrics-listen": 9090}
    with ExitStack() as stack:
        processes = []
        for number, host in enumerate(cluster.gateways[:count]):
            listen = [f"--{flag}={host.address}:{port}" for flag, port in ports.items()]
            env = {"KUBECONFIG": os.environ["KUBECONFIG"], "HOSTNAME": pod_name(host.address)}
            env |= {name: value for name, value in os.environ.items() if name.startswith("SALVER_LOG")}
            command, log = [setting.options.salver, "gateway", *listen, *flags], f"gateway-{number}.log"
            processes.append(stack.enter_context(hosts.running(command, host, cluster.folder / log, **env)))
        for process in processes:
            process.await_ok(ports["metrics-listen"], "/readyz")
        for process in processes:
            _await_service(process, KEYS[0] if "--require-auth" in flags else "")
        if count > 1:
            # One that started before another finds it at its next try.
            time.sleep(2)
        yield processes


@contextmanager
def salver(setting: Setting, count: int = 1, flags: Sequence[str] = ()) -> Iterator[list[str]]:
    with gateways(setting, count, flags) as processes:
        yield [process.host.address for process in processes]


@contextmanager
def round_robin(setting: Setting) -> Iterator[list[str]]:
    """Like a Service, it neither tries again nor sets a pod aside."""
    servers = " ".join(f"server {pod}:{engines.PORT} max_fails=0;" for pod in setting.pods)
    http = f"""
    proxy_http_version 1.1; proxy_buffering off; proxy_set_header Connection ""; client_body_buffer_size 1m;
    upstream engines {{ {servers} keepalive 1024; keepalive_timeout 4s; }} proxy_next_upstream off;
    server {{ listen 127.0.0.1:{PORT} backlog=4096; location / {{ proxy_pass http://engines; }} }}
    """
    with rig.nginx(setting.cluster.folder, http, PORT):
        yield [hosts.HERE.address]


@contextmanager
def _cache_aware(setting: Setting, command: list[str], is_scaled: bool) -> Iterator[list[str]]:
    """vllm-router began as a copy of SGLang's, and has the same flags."""
    flags = ["--host=127.0.0.1", f"--port={PORT}", "--prometheus-host=127.0.0.1", "--log-level=error"]
    flags += ["--worker-startup-check-interval=1", "--worker-urls"]
    flags += [f"http://{pod}:{engines.PORT}" for pod in setting.pods]
    if is_scaled:
        # By default they leave a prefix's pod only once it has 64 requests more than another, which suits larger pods.
        # Of 4, 8, 12 and 64, this gave SGLang's the best geometric mean over shared system prompts and a hot prefix.
        flags.append("--balance-abs-threshold=12")
    with hosts.running([*command, *flags], hosts.HERE, setting.cluster.folder / "router.log") as process:
        _await_service(process)
        # It may answer before it has added all the pods.
        time.sleep(1)
        yield [hosts.HERE.address]


def vllm_router(setting: Setting, is_scaled: bool) -> AbstractContextManager[list[str]]:
    """Use 0.1.16. The next one has every pod tokenize every prompt, and the simulators share two cores for that."""
    # For chats its manual recommends hashing a header that names the conversation.
    policy = "consistent_hash" if setting.has_sessions else "cache_aware"
    return _cache_aware(setting, [setting.options.vllm_router, f"--policy={policy}"], is_scaled)


def sglang_router(setting: Setting, is_scaled: bool) -> AbstractContextManager[list[str]]:
    return _cache_aware(setting, [setting.options.sglang_router, "launch", "--policy=cache_aware"], is_scaled)


@contextmanager
def llm_d_router(setting: Setting, profile: Callable[[bool], llm_d.Profile]) -> Iterator[list[str]]:
    folder, options = setting.cluster.folder, setting.options

    def file(name: str, content: dict[str, Any]) -> str:
        (folder / name).write_text(json.dumps(content))
        return str(folder / name)

    config = llm_d.picker(profile(setting.has_adapters), file("endpoints.json", llm_d.endpoints(setting.pods)))
    picker = [options.endpoint_picker, f"--config-file={file('picker.json', config)}", "--pool-name=bench"]
    picker += [f"--grpc-port={llm_d.PICKER_PORT}", "--secure-serving=false", "--tracing=false", "-v=0"]
    picker += ["--metrics-endpoint-auth=false"]
    envoy = [options.envoy, "-c", file("envoy.json", llm_d.envoy(PORT)), "--concurrency", "1", "--disable-hot-restart"]
    with hosts.running(picker, hosts.HERE, folder / "picker.log") as picking:
        picking.await_ok(9090, "/metrics")
        with hosts.running(envoy, hosts.HERE, folder / "envoy.log") as process:
            _await_service(process)
            yield [hosts.HERE.address]


@dataclass(frozen=True)
class Peer:
    start: Router
    # The options that name its programs.
    needs: tuple[str, ...] = ()
    is_default: bool = True


_LLM_D = ("endpoint_picker", "envoy")
ROUTERS = {
    "salver": Peer(salver),
    "round-robin": Peer(round_robin),
    "vllm-router": Peer(partial(vllm_router, is_scaled=True), ("vllm_router",)),
    "sglang": Peer(partial(sglang_router, is_scaled=True), ("sglang_router",)),
    "llm-d": Peer(partial(llm_d_router, profile=llm_d.as_its_guide_sets_it), _LLM_D),
    "llm-d-kserve": Peer(partial(llm_d_router, profile=llm_d.as_kserve_sets_it), _LLM_D),
    "vllm-router-stock": Peer(partial(vllm_router, is_scaled=False), ("vllm_router",), is_default=False),
    "sglang-stock": Peer(partial(sglang_router, is_scaled=False), ("sglang_router",), is_default=False),
}
