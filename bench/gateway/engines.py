"""Simulated language models. Each has a prefix cache, and takes time for the part of a prompt that is not in it."""

import asyncio
import json
import re
import time
from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from .proxies import CHAT, ENGINE, ENGINES

# In characters: about vLLM's 16 tokens, and room for about twice an engine's share of the conversations under way.
BLOCK, CAPACITY = 64, 1 << 20
SECONDS_A_BLOCK = 0.001


class Cache:
    def __init__(self, capacity: float) -> None:
        self.blocks: OrderedDict[int, None] = OrderedDict()
        self.capacity, self.asked, self.found = capacity / BLOCK, 0, 0

    def store(self, text: str) -> int:
        """Returns how many blocks from its start were there already."""
        key = found = 0
        for index in range(len(text) // BLOCK):
            key = hash((key, text[index * BLOCK : (index + 1) * BLOCK]))
            found += found == index and key in self.blocks
            self.blocks[key] = None
            self.blocks.move_to_end(key)
        while len(self.blocks) > self.capacity:
            self.blocks.popitem(last=False)
        return found

    def answer(self, prompt: str, reply: str) -> int:
        """Returns how many blocks of the prompt had to be computed."""
        asked, found = len(prompt) // BLOCK, self.store(prompt + reply)
        self.asked, self.found = self.asked + asked, self.found + min(found, asked)
        return asked - min(found, asked)


class Engine:
    def __init__(self, ideal: Cache, go_on: asyncio.Event) -> None:
        self.cache, self.ideal, self.go_on, self.busy = Cache(CAPACITY), ideal, go_on, 0.0

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while True:
                [length] = re.findall(rb"(?i)content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))
                request, began = json.loads(await reader.readexactly(int(length))), time.monotonic()
                prompt = "".join(message["content"] for message in request["messages"])
                self.ideal.answer(prompt, request["reply"])
                await asyncio.sleep(SECONDS_A_BLOCK * self.cache.answer(prompt, request["reply"]))
                writer.write(
                    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
                )
                writer.write(b"d\r\ndata: first\n\n\r\n")
                await self.go_on.wait()
                await asyncio.sleep(request["seconds"])
                writer.write(b"e\r\ndata: [DONE]\n\n\r\n0\r\n\r\n")
                self.busy += time.monotonic() - began
        writer.close()


@asynccontextmanager
async def started(go_on: asyncio.Event) -> AsyncIterator[list[Engine]]:
    """Each stream stops after its first event until `go_on`. `ideal` is one cache for all that forgets nothing."""
    ideal = Cache(float("inf"))
    engines = [Engine(ideal, go_on) for _ in ENGINES]
    servers = [await asyncio.start_server(it.serve, host, ENGINE, backlog=4096) for it, host in zip(engines, ENGINES)]
    yield engines
    for server in servers:
        server.close()


@asynccontextmanager
async def stream(port: int, messages: list[dict[str, str]], **script: Any) -> AsyncIterator[None]:
    """The block runs between a stream's first event and its last. `script` tells the engine what to answer."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    body = json.dumps({"model": "chat", "stream": True, "messages": messages, **script})
    writer.write(f"POST {CHAT} HTTP/1.1\r\nhost: bench\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())
    if not (status := await reader.readline()).startswith(b"HTTP/1.1 200"):
        raise SystemExit(f"a request failed: {status!r}")
    await reader.readuntil(b"data: first")
    yield
    await reader.readuntil(b"\r\n0\r\n\r\n")
    writer.close()
