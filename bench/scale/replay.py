"""The floor: the writes of a run, sent again with no controller to decide on them."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tests.parity.api import APPLY, Api
from tests.parity.objects import Object

from .audit import WRITES
from .fleet import together

# As many as the operator has workers, and the fleet has clients.
CLIENTS = 20
_OWNER, _VERSION = "@owner@", "@version@"
_JSON_PATCH = {"Content-Type": "application/json-patch+json"}


class Write(NamedTuple):
    method: str
    uri: str
    body: bytes
    headers: dict[str, str] | None = None


def record(events: Iterable[Object]) -> list[list[Write]]:
    """The writes that succeeded, in their order for each service."""
    stories = defaultdict(list)
    for event in events:
        if event["verb"] in WRITES and event["responseStatus"]["code"] < 300:
            body, uri = event["requestObject"], event["requestURI"]
            headers, metadata = APPLY if "force=true" in uri else None, {}
            if isinstance(body, list):
                headers, body[0]["value"] = _JSON_PATCH, _VERSION
            else:
                metadata = body.get("metadata", {})
            metadata.pop("uid", None)
            for owner in metadata.get("ownerReferences", []):
                owner["uid"] = _OWNER
            if metadata.get("resourceVersion") != "1":
                metadata.pop("resourceVersion", None)
            method = "POST" if event["verb"] == "create" else event["verb"].upper()
            name = event["objectRef"].get("name") or metadata["name"]
            stories[re.split(r"(?<=\d{5})", name)[0]].append(Write(method, uri, json.dumps(body).encode(), headers))
    return list(stories.values())


def replay(api: Api, stories: list[list[Write]]) -> None:
    def tell(story: list[Write]) -> None:
        owner = version = b""
        for method, uri, body, headers in story:
            body = body.replace(_OWNER.encode(), owner).replace(_VERSION.encode(), version)
            response = api.send(method, uri, body, headers)
            stored = response.read()
            if response.status >= 300:
                raise RuntimeError(f"{method} {uri}: {stored.decode()}")
            if "/serving.kserve.io/" in uri:
                owner, version = (
                    re.findall(rb'"%s":"(.*?)"' % field, stored)[0] for field in (b"uid", b"resourceVersion")
                )

    def primed(story: list[Write]) -> list[Write]:
        """The story of an object that was there before starts by reading it."""
        path = next(write.uri for write in story if "/serving.kserve.io/" in write.uri).partition("?")[0]
        return story if story[0].method == "POST" else [Write("GET", path.removesuffix("/status"), b""), *story]

    together(tell, map(primed, stories), CLIENTS)
