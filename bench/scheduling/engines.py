"""The engines, started anew for each cell: llm-d-inference-sim, or vLLM on a CPU."""

import argparse
import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from . import hosts
from .cluster import Cluster
from .workloads import MODEL, Fleet

PORT = 8000
# A thirty-second of vLLM's 256, so that a load which two cores can make fills them.
SLOTS = 8
# About 16,000 tokens a second, which llm-d gives for Qwen3-32B on two H100s. A full pod takes twice as long.
PREFILL_MICROSECONDS = 60

# The command and the environment of the engine with a number.
Engine = Callable[[argparse.Namespace, Fleet, int], tuple[list[str], dict[str, str]]]


def simulator(options: argparse.Namespace, fleet: Fleet, number: int) -> tuple[list[str], dict[str, str]]:
    slowdown = fleet.slowdown if number == 0 else 1
    flags = {
        "model": MODEL,
        "port": PORT,
        "seed": number,
        "max-model-len": 32768,
        "max-num-seqs": SLOTS,
        "latency-calculator": "per-token",
        "prefill-overhead": f"{20 * slowdown}ms",
        "prefill-time-per-token": f"{PREFILL_MICROSECONDS * slowdown}us",
        "inter-token-latency": f"{20 * slowdown}ms",
        "time-factor-under-load": 2,
        "enable-kvcache": "true",
        "kv-cache-size": fleet.blocks,
        "block-size": fleet.block_tokens,
        "max-loras": 2,
        "max-cpu-loras": max(2, len(fleet.adapters)),
        # Otherwise it dials a listener for cache events, and asks a model hub whether the model exists.
        "zmq-endpoint": "",
        "force-dummy-tokenizer": "true",
    }
    command = [options.simulator, *(f"--{name}={value}" for name, value in flags.items())]
    if fleet.adapters:
        command += ["--lora-modules", *(json.dumps({"name": name}) for name in fleet.adapters)]
    # Its threads would otherwise spin on both cores for each token.
    return command, {"GOMAXPROCS": "1"}


def vllm(options: argparse.Namespace, fleet: Fleet, number: int) -> tuple[list[str], dict[str, str]]:
    flags = [f"--served-model-name={MODEL}", f"--port={PORT}", "--max-model-len=1536", f"--max-num-seqs={SLOTS}"]
    flags += [f"--block-size={fleet.block_tokens}", f"--num-gpu-blocks-override={fleet.blocks}"]
    flags += ["--enforce-eager", "--dtype=float32", "--enable-prefix-caching", "--enable-prompt-tokens-details"]
    cores = sorted(os.sched_getaffinity(0))
    env = {"VLLM_CPU_KVCACHE_SPACE": "1", "VLLM_CPU_OMP_THREADS_BIND": str(cores[number]), "OMP_NUM_THREADS": "1"}
    env |= {"VLLM_NO_USAGE_STATS": "1", "HF_HUB_OFFLINE": "1", "VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    # Compiling takes minutes.
    env |= {"TORCHDYNAMO_DISABLE": "1", "PATH": f"{Path(options.vllm).resolve().parent}:{os.environ['PATH']}"}
    return [options.vllm, "serve", options.model, *flags], env


@contextmanager
def started(
    cluster: Cluster, options: argparse.Namespace, fleet: Fleet, engine: Engine
) -> Iterator[list[hosts.Process]]:
    with ExitStack() as stack:
        pods = []
        for number, host in enumerate(cluster.engines[: fleet.pods]):
            command, env = engine(options, fleet, number)
            log = cluster.folder / f"engine-{number}.log"
            pods.append(stack.enter_context(hosts.running(command, host, log, POD_IP=host.address, **env)))
        for pod in pods:
            pod.await_ok(PORT, "/health", seconds=900)
        yield pods
