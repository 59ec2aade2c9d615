"""The mirror, for a controller of LLMInferenceServices."""

from __future__ import annotations

from ..api import Api, until
from ..mirror import BARRIERS, Mirror
from ..objects import Kind, Object, dig, key, new
from .kinds import ALWAYS_WATCHED, CONFIG, KINDS, SERVICE
from .observe import certified
from .profiles import SYSTEM


class LlmMirror(Mirror):
    def __init__(self, api: Api, add_ons: list[Kind]) -> None:
        # The namespaces in which a certificate was replaced by one for the same names.
        self.rekeyed: set[str] = set()
        super().__init__(api, [*ALWAYS_WATCHED.values(), *add_ons])
        for side in range(2):
            api.create(new(*KINDS[CONFIG], f"side-{side}", BARRIERS, spec={}))

    def _home(self, obj: Object) -> str:
        subjects = obj.get("subjects") or [{}]
        namespace: str = obj["metadata"].get("namespace") or subjects[0].get("namespace", SYSTEM)
        # A case's further namespaces start with its first.
        return namespace.partition("-")[0]

    def _is_news(self, event: Object, before: Object | None) -> bool:
        obj = event["object"]
        # KServe does this without end while a pod is pending.
        if event["type"] == "MODIFIED" and obj["kind"] == "Secret" and before and before.get("data") != obj.get("data"):
            if certified(obj) and certified(obj) == certified(before):
                self.rekeyed.add(self._home(obj))
                return False
        return True

    def _barrier(self) -> None:
        """An edit sends a service to the back of the queue, and the config that it now names to the back of its own.

        The service is always the same one, since a new one changes every preset's status, which in KServe wakes all
        services. It names a config that is missing, so that its pass ends before a key is made.
        """
        config = f"side-{next(self._serial) % 2}"
        spec = {"model": {"uri": "hf://none/none"}, "baseRefs": [{"name": config}, {"name": "missing"}]}
        service = self._api.put(new(*KINDS[SERVICE], "barrier", BARRIERS, spec=spec))

        def has_passed() -> bool:
            objects = self.objects(BARRIERS)
            seen = dig(objects, key(service), "status", "observedGeneration") or 0
            is_used = dig(objects, f"{CONFIG}/{config}", "status", "referencedBy")
            return bool(seen >= service["metadata"]["generation"] and is_used)

        until("the statuses of a service and of its config", has_passed)
