"""Stand-ins for language models, which hold their streams open, and a caller of them."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from .proxies import CHAT, ENGINE, ENGINES


@asynccontextmanager
async def started(go_on: asyncio.Event) -> AsyncIterator[None]:
    """Each stream stops after its first event until `go_on`."""

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                # The gateway asks for metrics, and these engines have none.
                if head.startswith(b"GET"):
                    writer.write(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n")
                    continue
                [length] = re.findall(rb"(?i)content-length: (\d+)", head)
                await reader.readexactly(int(length))
                writer.write(
                    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
                )
                writer.write(b"d\r\ndata: first\n\n\r\n")
                await go_on.wait()
                writer.write(b"e\r\ndata: [DONE]\n\n\r\n0\r\n\r\n")
        writer.close()

    servers = [await asyncio.start_server(serve, host, ENGINE, backlog=4096) for host in ENGINES]
    yield
    for server in servers:
        server.close()


@asynccontextmanager
async def stream(port: int, prompt: str) -> AsyncIterator[None]:
    """The block runs between a stream's first event and its last."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    body = json.dumps({"model": "chat", "stream": True, "messages": [{"role": "user", "content": prompt}]})
    writer.write(f"POST {CHAT} HTTP/1.1\r\nhost: bench\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())
    if not (status := await reader.readline()).startswith(b"HTTP/1.1 200"):
        raise SystemExit(f"a request failed: {status!r}")
    await reader.readuntil(b"data: first")
    yield
    await reader.readuntil(b"\r\n0\r\n\r\n")
    writer.close()
