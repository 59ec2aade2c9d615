"""The three set-ups in which LLM cases run."""

from __future__ import annotations

from typing import NamedTuple

from .. import profiles
from ..objects import Kind, Object, merged, new
from .kinds import ADD_ONS

SYSTEM = "kserve"


class Profile(NamedTuple):
    config: Object
    add_ons: list[Kind]


PROFILES = {
    "llm": Profile({}, list(ADD_ONS.values())),
    "llm-tls": Profile(
        {"ingress": {"enableLLMInferenceServiceTLS": True, "urlScheme": "https"}},
        [kind for name, kind in ADD_ONS.items() if name != "AlphaInferencePool"],
    ),
    "llm-bare": Profile({}, []),
}

_BASE: Object = {
    "ingress": {"enableGatewayApi": True},
    "localModel": {"enabled": True},
    "autoscaling-wva-controller-config": {"prometheus": {"url": "http://prometheus.monitoring:9090"}},
}


def settings(profile: str, overrides: Object) -> Object:
    return profiles.settings("ingress", merged(merged(_BASE, PROFILES[profile].config), overrides))


def gateway() -> list[Object]:
    """The Gateway that the configuration names, with its class and its Service."""
    everyone = {"allowedRoutes": {"namespaces": {"from": "All"}}}
    listeners = [
        {"name": "http", "protocol": "HTTP", "port": 80, **everyone},
        {"name": "https", "protocol": "HTTPS", "port": 443, "tls": {"certificateRefs": [{"name": "edge"}]}, **everyone},
    ]
    service = new("v1", "Service", "edge-proxy", SYSTEM, spec={"ports": [{"port": 80}]})
    service["metadata"]["labels"] = {"gateway.networking.k8s.io/gateway-name": "edge"}
    return [
        new(*ADD_ONS["GatewayClass"], "parity", spec={"controllerName": "salver.dev/parity"}),
        new(*ADD_ONS["Gateway"], "edge", SYSTEM, spec={"gatewayClassName": "parity", "listeners": listeners}),
        service,
    ]
