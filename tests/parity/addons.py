"""The CRDs of Knative, Istio, KEDA, OpenTelemetry and the Gateway API."""

from __future__ import annotations

from pathlib import Path

from .objects import KINDS, Object, new, plural, read

_ADD_ONS = ["HTTPRoute", "KnativeService", "VirtualService", "ScaledObject", "OpenTelemetryCollector"]
_NAMES = {f"{plural(KINDS[kind][1])}.{KINDS[kind][0].partition('/')[0]}": KINDS[kind] for kind in _ADD_ONS}


def real(folder: Path | None) -> dict[str, Object]:
    """Those found in `folder`, with the one version that the controllers use, so that none needs a converter."""
    found = {}
    for file in sorted(folder.glob("*.yaml")) if folder else []:
        text = file.read_text()
        for crd in read(file) if any(f"name: {name}\n" in text for name in _NAMES) else []:
            name = crd["metadata"]["name"]
            if name in _NAMES:
                [version] = [v for v in crd["spec"]["versions"] if _NAMES[name][0].endswith(f"/{v['name']}")]
                found[name] = _crd(name, version["schema"]["openAPIV3Schema"])
    return found


def missing(crds: dict[str, Object]) -> list[str]:
    return [name for name in _NAMES if name not in crds]


def stand_in(crd: Object) -> Object:
    """A CRD that fills in the same defaults and checks nothing, for machines that lack the real one."""
    return _crd(crd["metadata"]["name"], _defaults(crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]) or _OPEN)


_OPEN: Object = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def _defaults(schema: Object) -> Object | None:
    fields = {name: kept for name, inner in schema.get("properties", {}).items() if (kept := _defaults(inner))}
    items = _defaults(schema["items"]) if "items" in schema else None
    node: Object = {"default": schema["default"]} if "default" in schema else {}
    if fields:
        return {**node, **_OPEN, "properties": fields}
    if items:
        return {**node, "type": "array", "items": items}
    return {**node, "x-kubernetes-preserve-unknown-fields": True} if node else None


def _crd(name: str, schema: Object) -> Object:
    api_version, kind = _NAMES[name]
    group, _, version = api_version.partition("/")
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural(kind)},
        "versions": [{**served, "schema": {"openAPIV3Schema": schema}}],
    }
    crd = new("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)
    crd["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved, for a test"}
    return crd
