"""The CRDs of add-ons, such as Knative, KEDA and the Gateway API."""

from __future__ import annotations

from pathlib import Path

from .objects import Kind, Object, new, plural, read


def _name(kind: Kind) -> str:
    return f"{plural(kind[1])}.{kind[0].partition('/')[0]}"


def real(folder: Path | None, kinds: list[Kind]) -> dict[str, Object]:
    """Those found in `folder`, with the one version that the controllers use, so that none needs a converter."""
    found, wanted = {}, {_name(kind): kind for kind in kinds}
    for file in sorted(folder.glob("*.yaml")) if folder else []:
        text = file.read_text()
        for crd in read(file) if any(f"name: {name}\n" in text for name in wanted) else []:
            name = crd["metadata"]["name"]
            if name in wanted:
                [version] = [v for v in crd["spec"]["versions"] if wanted[name][0].endswith(f"/{v['name']}")]
                found[name] = _crd(wanted[name], crd["spec"]["scope"], version["schema"]["openAPIV3Schema"])
    return found


def missing(crds: dict[str, Object], kinds: list[Kind]) -> list[str]:
    return [_name(kind) for kind in kinds if _name(kind) not in crds]


def kind_of(crd: Object) -> Kind:
    spec = crd["spec"]
    return f"{spec['group']}/{spec['versions'][0]['name']}", spec["names"]["kind"]


def stand_in(crd: Object) -> Object:
    """A CRD that fills in the same defaults and checks nothing, for machines that lack the real one."""
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    return _crd(kind_of(crd), crd["spec"]["scope"], _defaults(schema) or _OPEN)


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


def _crd(of: Kind, scope: str, schema: Object) -> Object:
    api_version, kind = of
    group, _, version = api_version.partition("/")
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    spec = {
        "group": group,
        "scope": scope,
        "names": {"kind": kind, "plural": plural(kind)},
        "versions": [{**served, "schema": {"openAPIV3Schema": schema}}],
    }
    crd = new("apiextensions.k8s.io/v1", "CustomResourceDefinition", _name(of), spec=spec)
    crd["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved, for a test"}
    return crd
