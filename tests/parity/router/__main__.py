"""Sends the same requests to Salver's graph router and KServe's, and compares the answers and the calls of steps.

With no arguments, the reference is the recording of cases.yaml, which also gives the format.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import quote
from urllib.request import urlopen

from ..api import until
from ..compare import differences
from ..objects import Object, merged, read
from ..recording import Recording
from .steps import Steps, parsed

_HERE = Path(__file__).parent
_RECORDING = _HERE / "reference.json.xz"
_KSERVE_PORT = 8080


def _cases() -> Object:
    """The conditions become one Ensemble of Switches, whose answer says which of them hold."""
    [file] = read(_HERE / "cases.yaml")

    def switch(condition: str) -> Object:
        ways = [(condition, '{"holds":true}'), ("@this", '{"holds":false}')]
        steps = [{"condition": path, "serviceUrl": f"/say?body={quote(said)}"} for path, said in ways]
        return {"routerType": "Switch", "steps": steps}

    root = {"routerType": "Ensemble", "steps": [{"name": path, "nodeName": path} for path in file["conditions"]]}
    nodes = {"root": root, **{path: switch(path) for path in file["conditions"]}}
    requests = [{"body": document} for document in file["documents"]]
    return {**file["cases"], "conditions": {"nodes": nodes, "requests": requests, "calls": "ignored"}}


@contextmanager
def _router(binary: Path, is_kserve: bool, case: Object, steps: Steps) -> Iterator[int]:
    """Both are called as a pod calls them. Gives the port."""
    here = f"127.0.0.1:{steps.server_port}"
    spec = json.dumps({"nodes": case["nodes"], "routerTimeouts": case.get("timeouts")})
    spec = spec.replace('"serviceUrl": "/', '"serviceUrl": "http://STEPS/').replace("STEPS", here)
    command = [str(binary), "--graph-json", spec, *([] if is_kserve else ["--listen=127.0.0.1:0"])]
    variables = {"PROPAGATE_HEADERS": case["propagate"]} if "propagate" in case else {}
    log = subprocess.DEVNULL if is_kserve else subprocess.PIPE
    with subprocess.Popen(command, env=variables, stderr=log, text=True) as process:
        try:
            port = _KSERVE_PORT
            if process.stderr:
                port = next(int(found[1]) for line in process.stderr if (found := re.search(r'1:(\d+)"', line)))
            until("the router", lambda: urlopen(f"http://127.0.0.1:{port}/readyz"))
            yield port
        finally:
            process.kill()


def _ask(port: int, request: Object) -> Object:
    body = request.get("body", {"instances": [1]})
    payload = body.encode() if isinstance(body, str) else json.dumps(body).encode()
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.putrequest(request.get("method", "POST"), request.get("path", "/"))
        for name, value in [*request.get("headers", []), ("Content-Length", len(payload))]:
            connection.putheader(name, value)
        connection.endheaders(payload)
        try:
            response = connection.getresponse()
        except (HTTPException, OSError):
            return {"status": "none"}
        headers = {name.lower(): value for name, value in response.getheaders()}
        headers = {name: value for name, value in headers.items() if name not in ("date", "content-length")}
        headers.pop("transfer-encoding", None)
        answer: Object = {"status": response.status, "headers": headers, **parsed(response.read())}
    # Each words the cause of a 500 in its own way.
    if response.status >= 500 and "cause" in (answer.get("json") or {}):
        answer["json"]["cause"] = "given"
    return answer


def _run(binary: Path, is_kserve: bool, case: Object) -> list[Object]:
    results = []
    with Steps() as steps, _router(binary, is_kserve, case, steps) as port:
        for request in case.get("requests", [{}]):
            answer, calls = _ask(port, request), steps.take_calls()
            if case.get("calls") == "unordered":
                calls.sort(key=lambda call: json.dumps(call, sort_keys=True))
            results.append({"answer": answer, **({} if case.get("calls") == "ignored" else {"calls": calls})})
    return results


def _digest(case: Object) -> str:
    requests = [{**request, "differs": None, "salver": None} for request in case.get("requests", [{}])]
    return hashlib.sha256(json.dumps({**case, "requests": requests}, sort_keys=True).encode()).hexdigest()[:16]


def _leave_the_network() -> None:
    """KServe's router listens on every interface, so all of this moves to a network that has only loopback."""
    if not os.environ.get("SALVER_OWN_NETWORK"):
        inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "-", sys.executable, "-m", "parity.router"]
        command = ["unshare", "--map-root-user", "--net", *inside, *sys.argv[1:]]
        os.execvpe(command[0], command, {**os.environ, "SALVER_OWN_NETWORK": "yes"})


def main() -> int:
    parser = argparse.ArgumentParser("tests/parity/router/run", description=__doc__)
    add = parser.add_argument
    add("--salver", type=Path, default=_HERE.parents[2] / "target/debug/salver", metavar="BINARY")
    add("--kserve", type=Path, metavar="BINARY", help="KServe's router; it needs Linux, with unshare and ip")
    add("--record", action="store_true", help="run KServe's alone, and write the recording")
    arguments, cases = parser.parse_args(), _cases()
    if arguments.kserve:
        _leave_the_network()
        recording = Recording(
            {_digest(case): {"results": _run(arguments.kserve, True, case)} for case in cases.values()}
        )
    elif arguments.record:
        parser.error("--record needs --kserve")
    else:
        recording = Recording.load(_RECORDING)
    if arguments.record:
        recording.save(_RECORDING)
        return 0

    unexplained, requests, explained = [], 0, Counter[str]()
    for name, case in cases.items():
        if _digest(case) not in recording.results:
            raise SystemExit(f"{name} is not recorded as it now stands; run with --record")
        results = zip(recording.results[_digest(case)]["results"], _run(arguments.salver, False, case))
        for number, (request, (theirs, ours)) in enumerate(zip(case.get("requests", [{}]), results), 1):
            wanted = merged(theirs, request["salver"]) if "differs" in request else theirs
            explained.update([request["differs"]] if wanted != theirs else [])
            unexplained += [f"{name} {number}: {d.describe('KServe', 'Salver')}" for d in differences(wanted, ours)]
            requests += 1
    print(*unexplained, *(f"{count:5} {name}" for name, count in explained.items()), sep="\n")
    print(f"graphs: {len(cases)}, requests: {requests}, conditions: {len(cases['conditions']['nodes']) - 1}")
    print(f"unexplained differences: {len(unexplained)}")
    return 1 if unexplained else 0


if __name__ == "__main__":
    sys.exit(main())
