"""The memory and the time of `salver compare`, on CSV files of two sizes. See docs/reference/performance.md."""

import argparse
import json
import os
import subprocess
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from . import rig


class Model(BaseHTTPRequestHandler):
    """It predicts each row's second cell."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self) -> None:
        rows = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["instances"]
        body = json.dumps({"predictions": [row[1] for row in rows]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


def measure(salver: str, url: str, file: Path, rows: int) -> None:
    with file.open("w") as text:
        text.write("a,b,c,d\n")
        text.writelines(f"{row},{row / 4},{row % 7},{row % 11 / 2}\n" for row in range(rows))
    began = time.monotonic()
    process = subprocess.Popen([salver, "compare", url, url, "--requests", file], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("the comparison failed")
    seconds = f"{time.monotonic() - began:.1f} s", f"{usage.ru_utime + usage.ru_stime:.1f} s"
    rig.row(f"{rows:,}", f"{usage.ru_maxrss / 1024:.0f} MiB", *seconds)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.compare", description=__doc__)
    parser.add_argument("--salver", default="target/release/salver")
    salver = parser.parse_args().salver
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    rig.heading("Rows", "Peak memory", "Time", "Its own CPU")
    with tempfile.TemporaryDirectory() as folder:
        for rows in 100_000, 1_000_000:
            measure(
                salver, f"http://127.0.0.1:{server.server_port}/v1/models/m:predict", Path(folder, "rows.csv"), rows
            )


if __name__ == "__main__":
    main()
