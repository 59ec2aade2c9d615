"""A proxy on loopback that behaves as a distant store does: each connection is slow, and each answer is late."""

import fcntl
import os
import socket
import threading
import time
from contextlib import suppress

BYTES_PER_SECOND = 50e6
DELAY = 0.030
# A connection that has been idle may catch up by this many seconds, and no more.
BURST = 0.010


def start(upstream: int) -> int:
    """Returns its port. It ends with the process."""
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)

    def accept() -> None:
        while True:
            threading.Thread(target=serve, args=(listener.accept()[0], upstream), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return int(listener.getsockname()[1])


def serve(client: socket.socket, upstream: int) -> None:
    # The handshake's round trip.
    time.sleep(DELAY)
    with client, socket.create_connection(("127.0.0.1", upstream)) as server:
        for side in client, server:
            side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        answers = threading.Thread(target=pace, args=(server, client), daemon=True)
        answers.start()
        with suppress(OSError):
            while request := client.recv(1 << 16):
                time.sleep(DELAY)
                server.sendall(request)
        with suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)
        answers.join()


def pace(server: socket.socket, client: socket.socket) -> None:
    """The bytes stay in the kernel, so that Python is not what is measured."""
    out_of, into = os.pipe()
    due = 0.0
    with suppress(OSError):
        fcntl.fcntl(into, fcntl.F_SETPIPE_SZ, 1 << 19)
    with suppress(OSError):
        while length := os.splice(server.fileno(), into, 1 << 19):
            now = time.monotonic()
            due = max(due, now - BURST) + length / BYTES_PER_SECOND
            time.sleep(max(0, due - now))
            while length:
                length -= os.splice(out_of, client.fileno(), length)
    os.close(out_of)
    os.close(into)
