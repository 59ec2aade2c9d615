"""What choosing costs: the gateway's CPU and memory for very long prompts, with 100 pods and with one."""

import json
import time
from random import Random
from typing import Any

from .. import rig
from . import engines, hosts, routers
from .cells import Bench
from .workloads import MODEL, text

TOKENS, CONNECTIONS, SECONDS = 100_000, 16, 10
_SUBNET = "10.200.1"
_ANSWER = {
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "word"}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": TOKENS, "completion_tokens": 1, "total_tokens": TOKENS + 1},
}

# One nginx is all the pods. The mirror makes it read a request before it answers.
_PODS = f"""
server {{
  listen {engines.PORT} backlog=4096; root .; client_body_buffer_size 1m;
  location / {{ mirror /nothing; error_page 404 405 =200 /answer; log_not_found off; }}
  location = /nothing {{ return 204; }}
  location = /answer {{ return 200 '{json.dumps(_ANSWER)}'; }}
  location = /metrics {{ default_type text/plain; }}
}}
"""

# Half of the prompts are new, which keeps the gateway's memory of prefixes full. The others repeat a recent one.
_PROMPTS = """
local before, after = wrk.body:match("^(.-)NUMBER(.*)$")
local newest = 0
function request()
  local number = newest - math.random(0, 99)
  if math.random(2) == 1 then newest = newest + 1; number = newest end
  return wrk.format(nil, nil, nil, before .. number .. after)
end
"""


def _metrics() -> str:
    """An idle vLLM with a cache of 480,000 tokens. Most of its page is histograms."""
    labels = f'engine="0",model_name="{MODEL}"'
    lines = [f'vllm:other_{n // 25}_bucket{{{labels},le="{n % 25}.0"}} 12345.0' for n in range(600)]
    lines += [f"vllm:{it}{{{labels}}} 0.0" for it in ("num_requests_running", "num_requests_waiting")]
    lines += [f"vllm:kv_cache_usage_perc{{{labels}}} 0.0"]
    lines += ['vllm:cache_config_info{block_size="16",enable_prefix_caching="True",num_gpu_blocks="30000"} 1.0']
    return "\n".join([*lines, ""])


def cost(bench: Bench, pods: int, seed: int) -> dict[str, Any]:
    folder = bench.cluster.folder
    hosts.ip(f"route replace local {_SUBNET}.0/24 dev lo")
    (folder / "metrics").write_text(_metrics())
    body = json.dumps(
        {"model": MODEL, "messages": [{"role": "user", "content": "NUMBER " + text(Random(seed), TOKENS)}]}
    )
    setting = routers.Setting(bench.cluster, bench.options, [f"{_SUBNET}.{1 + number}" for number in range(pods)])
    with rig.nginx(folder, _PODS, engines.PORT), routers.gateways(setting) as [gateway]:
        pid, url = gateway.popen.pid, f"http://{gateway.host.address}:{routers.PORT}/v1/chat/completions"
        began = rig.cpu_seconds(pid)
        load = rig.wrk(url, body, CONNECTIONS, SECONDS, folder, lua=_PROMPTS)
        loaded = rig.cpu_seconds(pid)
        time.sleep(3)
        return {
            "requests": load.requests,
            "cpu_per_request": (loaded - began) / load.requests,
            "idle_cores": (rig.cpu_seconds(pid) - loaded) / 3,
            "peak_mib": rig.peak_mib(pid),
        }
