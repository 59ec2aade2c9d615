"""What a key, its limits and metering cost: beside nginx, which has none of them, and beside LiteLLM."""

import argparse
import hashlib
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from http.client import HTTPConnection

from .. import rig
from . import posts
from .kube import kubectl
from .proxies import CHAT, ENGINE, PORT, Proxies

MANY = 10_000
PROMPT = json.dumps({"model": "chat", "messages": [{"role": "user", "content": "word " * 190}]})
COMPLETION = {
    "id": "1",
    "object": "chat.completion",
    "created": 1,
    "model": "chat",
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "word " * 50}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 190, "completion_tokens": 50, "total_tokens": 240},
}
ENGINES = f"""
server {{
  listen {ENGINE} backlog=4096; root .; default_type application/json;
  location = {CHAT} {{ mirror /nothing; error_page 404 405 =200 /answer; log_not_found off; }}
  location = /nothing {{ return 204; }}
  location = /answer {{ return 200 '{json.dumps(COMPLETION)}'; }}
}}
"""


def create_keys(numbers: range) -> None:
    limits = {"requestsPerMinute": 10**9, "tokensPerMinute": 10**12, "budget": {"tokens": 10**15, "period": "Month"}}

    def create(part: range) -> None:
        keys = [
            {
                "apiVersion": "salver.dev/v1alpha1",
                "kind": "ApiKey",
                "metadata": {"name": f"team-{number}"},
                "spec": {"sha256": hashlib.sha256(f"sk-{number}".encode()).hexdigest(), **limits},
            }
            for number in part
        ]
        kubectl("create", "-f-", text=json.dumps({"apiVersion": "v1", "kind": "List", "items": keys}))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(create, filter(None, (numbers[first::4] for first in range(4)))))


def as_keys(count: int) -> str:
    """Lua by which wrk's requests take turns among that many keys."""
    return f"""
    local all, turn = {{}}, 0
    function init()
      for n = 1, {count} do wrk.headers["Authorization"] = "Bearer sk-" .. (n - 1); all[n] = wrk.format() end
    end
    function request() turn = turn % #all + 1; return all[turn] end
    """


def start(proxies: Proxies, name: str, litellm: str) -> AbstractContextManager[int]:
    if name != "LiteLLM":
        return proxies.start(name, options=["--require-auth"])
    engine = {"model": "openai/chat", "api_base": f"http://127.0.1.1:{ENGINE}/v1", "api_key": "none"}
    config = {"model_list": [{"model_name": "chat", "litellm_params": engine}]}
    (proxies.folder / "litellm.yaml").write_text(json.dumps(config | {"general_settings": {"master_key": "sk-0"}}))
    command = [litellm, f"--config={proxies.folder}/litellm.yaml", "--host=127.0.0.1", f"--port={PORT}"]
    # It would fetch a list of prices from the internet.
    return rig.running(command, PORT, rig.OWN_CORE, LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_LOG="ERROR")


def revocation(proxies: Proxies) -> float:
    """The seconds from the start of `kubectl delete` until the key is denied."""
    with proxies.start("Salver", options=["--require-auth"]), closing(HTTPConnection("127.0.0.1", PORT)) as connection:

        def status() -> int:
            connection.request("POST", CHAT, PROMPT, {"x-api-key": "sk-1"})
            response = connection.getresponse()
            response.read()
            return response.status

        if status() != 200:
            raise SystemExit("the key never worked")
        began = time.monotonic()
        kubectl("delete", "apikey/team-1", "--wait=false")
        while status() == 200 and time.monotonic() < began + 60:
            time.sleep(0.005)
        return time.monotonic() - began


def cost(proxies: Proxies, options: argparse.Namespace) -> None:
    def once(name: str, url: str, body: str, keys: int = 1) -> tuple[float, float, float]:
        """Requests for each CPU second, the p99 in ms of one connection, and the MiB before any load."""
        with start(proxies, name, options.litellm) as pid:
            mib = rig.peak_mib(pid)
            rig.wrk(url, body, posts.CONNECTIONS, 1 if name != "LiteLLM" else 5, proxies.folder, lua=as_keys(keys))
            before = rig.cpu_seconds(pid)
            load = rig.wrk(url, body, posts.CONNECTIONS, options.seconds, proxies.folder, lua=as_keys(keys))
            rate = load.requests / (rig.cpu_seconds(pid) - before)
            alone = rig.wrk(url, body, 1, 1, proxies.folder, lua=as_keys(keys))
            return rate, alone.p99_microseconds / 1000, mib

    def medians(names: list[str], url: str, body: str, keys: int = 1) -> list[str]:
        runs = [[once(name, url, body, keys) for name in names] for _ in range(options.runs)]
        cells = ([statistics.median(it) for it in zip(*results)] for results in zip(*runs))
        return [f"{rate:,.0f}; {p99:.2f} ms; {mib:.1f} MiB" for rate, p99, mib in cells]

    chat, names = f"http://127.0.0.1:{PORT}{CHAT}", ["Salver", "nginx"]
    print()
    rig.heading("With keys: requests per CPU second; p99 of one connection; memory at start", *names, "LiteLLM")
    # No operator runs, so its webhooks must go.
    kubectl("delete", "mutatingwebhookconfigurations,validatingwebhookconfigurations", "--all")
    create_keys(range(1))
    with posts.backend(proxies), rig.nginx(proxies.folder, ENGINES, ENGINE):
        rig.row("1 KiB predictions", *medians(names, posts.URL, posts.body(1024)), "")
        rig.row("1 KiB chats", *medians(names + ["LiteLLM"] * bool(options.litellm), chat, PROMPT))
        create_keys(range(1, MANY))
        rig.row(f"The same, with one of {MANY:,} keys", *medians(names, chat, PROMPT), "")
        rig.row("The same, with all of them in turn", *medians(names, chat, PROMPT, MANY), "")
        rig.row("A revoked key stops after", f"{revocation(proxies):.2f} s", "", "")
