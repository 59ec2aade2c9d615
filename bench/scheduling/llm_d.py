"""The settings of llm-d's endpoint picker, and of the Envoy that asks it."""

from dataclasses import dataclass, field
from typing import Any, Optional

from . import engines

PICKER_PORT = 9002
_ENVOY = "type.googleapis.com/envoy.extensions."


@dataclass(frozen=True)
class Profile:
    """The filters and scorers in order, each with its weight if it is a scorer, and the parameters of plugins."""

    steps: dict[str, Optional[int]]
    plugins: dict[str, dict[str, Any]] = field(default_factory=dict)


def as_kserve_sets_it(has_adapters: bool) -> Profile:
    """That of an LLMInferenceService whose `router.scheduler` is empty."""
    weights = {"queue": 2, "kv-cache-utilization": 2, "prefix-cache": 3, "no-hit-lru": 2}
    weights |= {"lora-affinity": 4} if has_adapters else {}
    return Profile({f"{name}-scorer": weight for name, weight in weights.items()})


def as_its_guide_sets_it(has_adapters: bool) -> Profile:
    """Its "optimized baseline", which asks for the engines' rate of prefill, and takes no notice of adapters."""
    affinity, rate = "prefix-cache-affinity-filter", 1_000_000 // engines.PREFILL_MICROSECONDS
    return Profile(
        {affinity: None, "token-load-scorer": 1},
        {"approx-prefix-cache-producer": {}, "inflight-load-producer": {}, affinity: {"peakPrefillThroughput": rate}},
    )


def picker(profile: Profile, endpoints_file: str) -> dict[str, Any]:
    """It adds the remaining plugins itself, such as the one that picks the highest score."""
    plugins = dict.fromkeys(profile.steps) | profile.plugins | {"file-discovery": {"path": endpoints_file}}
    steps = [{"pluginRef": name, "weight": weight} for name, weight in profile.steps.items()]
    return {
        "apiVersion": "llm-d.ai/v1alpha1",
        "kind": "EndpointPickerConfig",
        "plugins": [{"type": name, "parameters": parameters or {}} for name, parameters in plugins.items()],
        "schedulingProfiles": [{"name": "default", "plugins": steps}],
        "dataLayer": {"discovery": {"pluginRef": "file-discovery"}},
    }


def endpoints(addresses: list[str]) -> dict[str, Any]:
    port = str(engines.PORT)
    return {"endpoints": [{"name": f"pod-{n}", "address": it, "port": port} for n, it in enumerate(addresses)]}


def _filter(name: str, kind: str, **fields: Any) -> dict[str, Any]:
    return {"name": name, "typed_config": {"@type": f"{_ENVOY}filters.{kind}", **fields}}


def _loopback(port: int) -> dict[str, Any]:
    return {"address": {"socket_address": {"address": "127.0.0.1", "port_value": port}}}


def envoy(port: int) -> dict[str, Any]:
    """The picker sees all of each request and answer, and names the pod in a header."""
    modes = {"header": "SEND", "body": "FULL_DUPLEX_STREAMED", "trailer": "SEND"}
    ask = _filter(
        "ask",
        "http.ext_proc.v3.ExternalProcessor",
        grpc_service={"envoy_grpc": {"cluster_name": "picker"}},
        processing_mode={f"{way}_{part}_mode": it for way in ("request", "response") for part, it in modes.items()},
        message_timeout="60s",
    )
    route = {"match": {"prefix": "/"}, "route": {"cluster": "picked", "timeout": "0s"}}
    manager = _filter(
        "http",
        "network.http_connection_manager.v3.HttpConnectionManager",
        stat_prefix="bench",
        route_config={"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": [route]}]},
        http_filters=[ask, _filter("route", "http.router.v3.Router")],
    )
    asked = {"cluster_name": "picker", "endpoints": [{"lb_endpoints": [{"endpoint": _loopback(PICKER_PORT)}]}]}
    by_header = {"use_http_header": True, "http_header_name": "x-gateway-destination-endpoint"}
    clusters = [
        {"name": "picker", "http2_protocol_options": {}, "load_assignment": asked},
        {
            "name": "picked",
            "type": "ORIGINAL_DST",
            "lb_policy": "CLUSTER_PROVIDED",
            "original_dst_lb_config": by_header,
        },
    ]
    listener = {**_loopback(port), "filter_chains": [{"filters": [manager]}]}
    return {"static_resources": {"listeners": [listener], "clusters": clusters}}
