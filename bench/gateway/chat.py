"""Streams of tokens: what many open ones cost."""

import argparse
import asyncio
import random

from .. import rig
from . import engines
from .proxies import PORT, Proxies

STREAMS = 5000


async def hold_streams(pid: int) -> float:
    go_on, opened = asyncio.Event(), asyncio.Semaphore(0)

    async def listen(number: int) -> None:
        await asyncio.sleep(number / 2000)
        async with engines.stream(PORT, random.Random(number).randbytes(512).hex()):
            opened.release()

    async with engines.started(go_on):
        listeners = asyncio.gather(*map(listen, range(STREAMS)))
        for _ in range(STREAMS):
            await asyncio.wait_for(opened.acquire(), 60)
        go_on.set()
        await listeners
    return rig.peak_mib(pid)


def streams(proxies: Proxies, options: argparse.Namespace) -> None:
    peaks = []
    for name in options.names:
        with proxies.start(name) as pid:
            peaks.append(f"{asyncio.run(hold_streams(pid)):.0f} MiB")
    rig.row(f"{STREAMS:,} open streams, peak memory", *peaks)
