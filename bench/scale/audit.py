"""What the API server itself says of the requests that it got."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tests.parity.api import Api
from tests.parity.objects import Object

CONTROLLER = "system:serviceaccount:kserve:controller"
WRITES = ["create", "update", "patch", "delete"]


def flags(scratch: Path) -> str:
    """For an API server that logs each request of the controller, and everyone's writes with their bodies."""
    rules = [
        {"level": "None", "resources": [{"group": "coordination.k8s.io"}]},
        {"level": "Request", "users": [CONTROLLER, "admin"], "verbs": WRITES},
        {"level": "Metadata", "users": [CONTROLLER], "verbs": ["get", "list"]},
    ]
    policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules}
    (scratch / "policy.json").write_text(json.dumps(policy))
    (scratch / "audit.log").unlink(missing_ok=True)
    return f"--audit-policy-file={scratch}/policy.json --audit-log-path={scratch}/audit.log --audit-log-maxsize=100000"


class Window:
    """The requests from now until it is read."""

    def __init__(self, scratch: Path) -> None:
        self._log = scratch / "audit.log"
        self._start = self._log.stat().st_size

    def events(self) -> Iterator[Object]:
        with self._log.open("rb") as log:
            log.seek(self._start)
            yield from (json.loads(line) for line in log if line.startswith(b"{") and line.endswith(b"\n"))

    def of_controller(self, without: str = "/") -> dict[str, int]:
        """By verb and resource, `without` the names that start so. A dry run costs the server what a write does."""

        def counts(event: Object) -> bool:
            is_left_out = event.get("objectRef", {}).get("name", "").startswith(without)
            return event["user"]["username"] == CONTROLLER and not is_left_out

        def name(event: Object) -> str:
            about = event.get("objectRef", {})
            verb = "write" if event["verb"] in WRITES else event["verb"]
            return f"{verb} {'/'.join(filter(None, [about.get('resource', 'other'), about.get('subresource')]))}"

        return dict(Counter(name(event) for event in self.events() if counts(event)))


def admissions(api: Api) -> "Counter[str]":
    """The buckets of the server's histogram of webhook calls, their `sum`, and the calls that `failed`."""
    counts: Counter[str] = Counter()
    for line in api.send("GET", "/metrics").read().decode().splitlines():
        if line.startswith("apiserver_admission_webhook_admission_duration_seconds_bucket"):
            counts[re.findall(r'le="(.*?)"', line)[0]] += int(float(line.split()[-1]))
        elif line.startswith("apiserver_admission_webhook_admission_duration_seconds_sum"):
            counts["sum"] += int(float(line.split()[-1]) * 1e6)
        elif line.startswith("apiserver_admission_webhook_rejection_count") and "calling_webhook_error" in line:
            counts["failed"] += int(float(line.split()[-1]))
    return counts


def latency(counts: "Counter[str]") -> dict[str, float]:
    """The p99 is interpolated within its bucket, as Prometheus does it."""
    total, bound, below = counts["+Inf"], 0.0, 0
    for upper, count in sorted((float(key), count) for key, count in counts.items() if key[0].isdigit()):
        if count >= 0.99 * total:
            bound += (upper - bound) * (0.99 * total - below) / (count - below)
            break
        bound, below = upper, count
    return {"p99": bound, "mean": counts["sum"] / 1e6 / total, "calls": total, "failed": counts["failed"]}
