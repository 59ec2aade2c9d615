"""Random edits, while the leader is killed, the API server restarts, watches expire and requests fail.

Run it from the repository's root, on a new bare cluster:

    tests/testcluster exec DIR "$SALVER_TEST_KSERVE_PYTHON" -m tests.e2e.faults SALVER DIR FIRST_SEED LAST_SEED

It tests the default install, whose gateway's pods are replaced too. `--no-gateway` at the end leaves the gateway out.

A seed decides the edits, their order among the faults, and the rate of errors. Timing is the machine's.
"""

import os
import random
import sys
import time
import traceback
from pathlib import Path

from .cluster import Cluster, insist
from .judge import differences
from .world import World

STEPS = 24
PATIENCE = 240


def settle(cluster, world, complaint):
    """Nothing nudges the operator meanwhile. A failed pass waits for up to two minutes."""
    start = time.monotonic()
    while found := insist(lambda: differences(cluster, world)):
        waited = time.monotonic() - start
        assert waited < PATIENCE, "\n".join([complaint, *found, "After:", *world.history])
        time.sleep(0.3 + waited / 10)


def run(seed, cluster):
    dice, world = random.Random(seed), World(cluster.api, f"seed-{seed}", cluster.has_gateway)
    cluster.proxy.disturb(random.Random(seed), dice.choice([0.05, 0.15, 0.3]))
    faults = [
        lambda: cluster.kill_leader(waits_out_lease=seed % 5 == 4),
        cluster.restart_api_server,
        cluster.proxy.expire_watches,
        *([cluster.replace_gateways] * 2 if cluster.has_gateway else []),
    ]
    steps = faults + [lambda: world.edit(dice)] * STEPS
    dice.shuffle(steps)
    for step in steps:
        step()
        time.sleep(dice.random() * 0.3)
    injected = cluster.proxy.calm()

    settle(cluster, world, f"seed {seed} did not settle:")
    print(f"seed {seed}: {len(world.services)} services settled, after {dict(injected)}", flush=True)
    world.clear()
    settle(cluster, world, f"seed {seed} left something behind:")
    return injected


def main():
    salver, folder, first, last, *options = sys.argv[1:]
    cluster = Cluster(salver, Path(folder), has_gateway="--no-gateway" not in options)
    injected = [run(seed, cluster) for seed in range(int(first), int(last) + 1)]
    assert {409, 410, 429, 500} <= set().union(*injected), injected
    assert bool(cluster.slices_checked) == cluster.has_gateway, "no seed left a service behind the gateway"
    assert not any("panicked" in log.read_text() for log in Path(folder).glob("log/operator-*"))


try:
    main()
except BaseException:
    traceback.print_exc()
    os._exit(1)
# The proxy's threads have no end. The cluster's own end takes the operators.
os._exit(0)
