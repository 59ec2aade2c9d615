"""Streams of tokens: what many open ones cost, and how often a prompt's beginning is found in an engine's cache."""

import argparse
import asyncio
import random
import statistics

from .. import rig
from . import engines
from .proxies import PORT, Proxies

STREAMS = 5000
USERS, CONVERSATIONS, SYSTEM_PROMPTS = 256, 3, 6


def text(dice: random.Random, shortest: int, longest: int) -> str:
    return dice.randbytes(dice.randint(shortest, longest) // 2).hex()


async def hold_streams(pid: int) -> float:
    go_on, opened = asyncio.Event(), asyncio.Semaphore(0)

    async def listen(number: int) -> None:
        await asyncio.sleep(number / 2000)
        messages = [{"role": "user", "content": text(random.Random(number), 1024, 1024)}]
        async with engines.stream(PORT, messages, reply="", seconds=0):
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


async def converse(ports: list[int]) -> str:
    """The same conversations each time. Each turn goes to one of `ports` by chance, as behind a Service."""
    go_on = asyncio.Event()
    go_on.set()
    prompts = [text(random.Random(-1 - index), 500, 3000) for index in range(SYSTEM_PROMPTS)]

    async def user(number: int) -> None:
        dice, door = random.Random(number), random.Random(f"door {number}")
        for _ in range(CONVERSATIONS):
            # Half of all conversations have the first system prompt.
            [system] = dice.choices(prompts, [SYSTEM_PROMPTS - 1] + [1] * (SYSTEM_PROMPTS - 1))
            messages = [{"role": "system", "content": system}]
            for _ in range(dice.randint(2, 12)):
                await asyncio.sleep(dice.uniform(0, 0.6))
                messages.append({"role": "user", "content": text(dice, 50, 800)})
                reply = text(dice, 200, 2000)
                async with engines.stream(door.choice(ports), messages, reply=reply, seconds=len(reply) / 2000):
                    messages.append({"role": "assistant", "content": reply})

    async with engines.started(go_on) as pods:
        await asyncio.gather(*map(user, range(USERS)))
    share = sum(pod.cache.found for pod in pods) / pods[0].ideal.found
    loads = [pod.busy for pod in pods]
    return f"{share:.1%}, {max(loads) / statistics.mean(loads):.2f}"


def prefix(proxies: Proxies, options: argparse.Namespace) -> None:
    results = []
    for name in options.names:
        with proxies.start(name):
            results.append("" if "tuned" in name else asyncio.run(converse([PORT])))
    rig.row("Simulated chat: share of the best hit rate, and the busiest pod's load over the mean", *results)
    with proxies.start("Salver"), proxies.start("Salver", PORT + 1):
        rig.row("The same through two gateways", asyncio.run(converse([PORT, PORT + 1])), *[""] * len(options.peers))
