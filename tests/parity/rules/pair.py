"""What a rule works on."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..objects import Object, dig
from ..snapshot import Snapshot


@dataclass
class Pair:
    """Both results of one step, each by `Kind/name`."""

    kserve: Object
    salver: Object
    config: Object
    namespace: str
    # KServe's results of the steps before.
    earlier: list[Object]
    # What the step applied.
    inputs: list[Object]
    # Of each of Salver's services.
    generations: dict[str, int]
    snapshot: Snapshot | None = None

    def expect_snapshot(self) -> None:
        """Compares Salver with the step's snapshot, in place of KServe."""
        assert self.snapshot, "this suite has no snapshots"
        self.kserve = self.snapshot.expected(self.salver)

    def each(self, *kinds: str) -> Iterator[tuple[Object, Object]]:
        """The objects of these kinds that both have, KServe's first."""
        for name, theirs in list(self.kserve.items()):
            if name.partition("/")[0] in kinds and name in self.salver:
                yield theirs, self.salver[name]

    def service_of(self, child: Object) -> Object:
        [owner] = child["metadata"]["ownerReferences"]
        service: Object = self.kserve[f"InferenceService/{owner['name']}"]
        return service

    def host(self, service: Object, name: str) -> str:
        """The public host of a component or of the service itself, under the configured template."""
        metadata = service["metadata"]
        values = {"Name": name, "Namespace": self.namespace, "IngressDomain": self.config["ingress"]["ingressDomain"]}
        values.update({f"Labels.{label}": value for label, value in metadata.get("labels", {}).items()})
        host: str = self.config["ingress"].get("domainTemplate", "{{ .Name }}-{{ .Namespace }}.{{ .IngressDomain }}")
        for field, value in values.items():
            host = host.replace(f"{{{{ .{field} }}}}", value)
        return host


class Rules(dict[str, Callable[[Pair], None]]):
    def add(self, edit: Callable[[Pair], None]) -> Callable[[Pair], None]:
        self[edit.__name__.replace("_", "-")] = edit
        return edit


RULES = Rules()
rule = RULES.add


def name_of(obj: Object) -> str:
    name: str = obj["metadata"]["name"]
    return name


def annotation(obj: Object, key: str) -> str | None:
    value: str | None = dig(obj, "metadata", "annotations", f"serving.kserve.io/{key}")
    return value


def conditions(service: Object) -> Object:
    found: Object = dig(service, "status", "conditions") or {}
    return found


def holds(service: Object, condition: str) -> bool:
    return bool(dig(conditions(service), condition, "status") == "True")


def adopt(theirs: Object, ours: Object, *fields: str) -> None:
    """Accepts Salver's value, or its absence, for these fields."""
    for field in fields:
        theirs.pop(field, None)
        if field in ours:
            theirs[field] = ours[field]
