"""The requests of each workload and their times. They depend on the seed alone, so every router gets the same ones.

Arrivals are open-loop: a slow router is not given less to do. Each rate is 64 to 69% of what the pods could do if every
prefix that has been seen were in a cache. Changing anything here makes earlier results incomparable.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from random import Random

MODEL = "chat"
ADAPTERS = [f"adapter-{number}" for number in range(12)]

# Each is one token, both to the simulator and to a real tokenizer. With its blank it has 4.2 bytes, as in English.
WORDS = """
the of and to in is you that it he was for on are as with his they at be this have from or one had by word but not
what all were we when your can said use an each she do how if will up about out many then them so some her make like
him into time has look two more go see no way my than first been call who oil its now find long down day did get come
""".split()


@dataclass(frozen=True)
class Request:
    at: float
    # The system prompt, and then the user's and the assistant's turns.
    parts: tuple[str, ...]
    max_tokens: int
    model: str = MODEL
    # With one it is a chat. Otherwise it is a completion, since vllm-router 0.1.16 does not read a chat's text.
    session: str = ""
    key: str = ""


@dataclass(frozen=True)
class Fleet:
    pods: int = 8
    blocks: int = 1024
    block_tokens: int = 64
    # How many times slower the first pod is.
    slowdown: int = 1
    adapters: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Workload:
    title: str
    make: Callable[[Random, float], Iterator[Request]]
    fleet: Fleet = Fleet()
    # The requests of the first seconds fill the caches, and are not counted.
    warm_up: float = 6
    seconds: float = 14
    timeout: float = 10

    def requests(self, seed: int) -> list[Request]:
        return sorted(self.make(Random(seed), self.warm_up + self.seconds), key=lambda it: it.at)


def text(dice: Random, tokens: int) -> str:
    return " ".join(dice.choices(WORDS, k=tokens)) + " "


def arrivals(dice: Random, rate: float, end: float) -> Iterator[float]:
    """A Poisson process given its count, so that the load is the same with every seed."""
    return iter(sorted(dice.uniform(0, end) for _ in range(round(rate * end))))


def question(dice: Random, at: float, prefix: str) -> Request:
    # Short answers keep the cost of streaming within two cores.
    return Request(at, (prefix, text(dice, dice.randint(50, 350))), dice.randint(8, 40))


def shared(dice: Random, end: float, rate: float = 44) -> Iterator[Request]:
    """80 system prompts of 4,000 tokens: five times one pod's cache, and 60% of all."""
    prompts = [text(dice, 4000) for _ in range(80)]
    return (question(dice, at, dice.choice(prompts)) for at in arrivals(dice, rate, end))


def chats(dice: Random, end: float) -> Iterator[Request]:
    """96 users, each with a turn about every 2.3 s, who start anew at 7,000 tokens. Four system prompts of 500."""
    prompts = [text(dice, 500) for _ in range(4)]

    def turn() -> tuple[str, str]:
        return text(dice, dice.randint(100, 400)), text(dice, dice.randint(30, 270))

    for user in range(96):
        # The run begins in the middle of their conversations.
        at, number, earlier_turns = dice.uniform(0, 2.3), 0, dice.randrange(15)
        while at < end:
            parts = [dice.choice(prompts), text(dice, dice.randint(100, 600))]
            for _ in range(earlier_turns):
                parts += turn()
            while at < end and sum(part.count(" ") for part in parts) < 7000:
                yield Request(at, tuple(parts), dice.randint(8, 40), session=f"{user}-{number}")
                parts += turn()
                at += 1.3 + dice.expovariate(1)
            number, earlier_turns = number + 1, 0


def mixed(dice: Random, end: float) -> Iterator[Request]:
    """Every fifth prompt has 30,000 tokens, and a third of those ask again about one of the last 20 documents."""
    documents: list[str] = []
    for number, at in enumerate(arrivals(dice, 30, end)):
        if number % 5:
            yield Request(at, ("", text(dice, 200)), dice.randint(8, 40))
        elif number % 15 == 10:
            yield question(dice, at, dice.choice(documents[-20:]))
        else:
            documents.append(text(dice, 29_800))
            yield question(dice, at, documents[-1])


def hot(dice: Random, end: float) -> Iterator[Request]:
    """One system prompt of 4,000 tokens has 60% of the requests, which needs four pods. 40 others share the rest."""
    prompts = [text(dice, 4000) for _ in range(41)]
    return (question(dice, at, dice.choices(prompts, [60] + [1] * 40)[0]) for at in arrivals(dice, 44, end))


def slow(dice: Random, end: float) -> Iterator[Request]:
    return shared(dice, end, rate=40)


def adapters(dice: Random, end: float) -> Iterator[Request]:
    """The nth adapter has 1/n of the first's requests. Each has four system prompts of 2,000 tokens."""
    prompts = {name: [text(dice, 2000) for _ in range(4)] for name in ADAPTERS}
    for at in arrivals(dice, 42, end):
        [name] = dice.choices(ADAPTERS, [1 / (1 + rank) for rank in range(len(ADAPTERS))])
        yield replace(question(dice, at, dice.choice(prompts[name])), model=name)


WORKLOADS = {
    "shared": Workload("Shared system prompts", shared),
    "chats": Workload("Long chats", chats),
    # The simulator fails a request that its cache has no room for, so this one holds a long prompt in every slot.
    "mixed": Workload("200 and 30,000 tokens", mixed, Fleet(blocks=2048, block_tokens=128)),
    "hot": Workload("One hot prefix", hot),
    "slow": Workload("A slow pod", slow, Fleet(slowdown=4)),
    "adapters": Workload("Adapters", adapters, Fleet(adapters=ADAPTERS)),
}
