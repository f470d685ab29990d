#!/usr/bin/env python3
"""Times a kvstore's steps from C and from Python in turn, under gcrun. It prints a table."""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np

from groupcomm.ml import KVStore, Update

# Keys, the float32 elements of each, and steps.
SHAPES = (1, 16, 4000), (100, 1000, 200), (25, 1_000_000, 8)
# Servers, and whether an updater runs.
JOBS = (0, False), (1, False), (0, True)


def descend(update: Update) -> None:
    update.stored -= update.sum


def run_node(keys: int, elements: int, steps: int, updater: bool) -> None:
    """As steps.c."""
    with KVStore("dist_sync") as store:
        if updater:
            store.set_updater(descend)
        if store.role != "worker":
            store.serve()
            return
        values, outs = ([np.ones(elements, np.float32) for _ in range(keys)] for _ in range(2))
        store.init(range(keys), values)
        for step in range(-steps // 4, steps):
            if step == 0:
                start = time.perf_counter()
            store.push_pull(range(keys), values, outs)
            store.wait()
        if store.rank == 0:
            print(1e6 * (time.perf_counter() - start) / steps)


def race(programs: Path, servers: int, words: list[object], rounds: int) -> list[float]:
    """The median microseconds of a step from C, and from Python."""
    launcher = [programs / "gcrun", "-n", 2, *(["--servers", servers] if servers else [])]
    nodes = [programs / "bench-kvstore-steps"], [sys.executable, __file__, "--node"]
    commands = [[str(word) for word in (*launcher, *node, *words)] for node in nodes]
    turns = [[float(subprocess.check_output(each)) for each in commands] for _ in range(rounds)]
    return [median(times) for times in zip(*turns, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-r", "--rounds", type=int, default=5, help="turns of each (default: 5)")
    parser.add_argument("--programs", type=Path, default="build/bin", help="(default: build/bin)")
    parser.add_argument("--node", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.node:
        keys, elements, steps = map(int, options.node[:3])
        return run_node(keys, elements, steps, "updater" in options.node)
    if options.rounds < 1:
        parser.error("--rounds takes 1 or more")
    print("| Keys | Elements | Servers | Updater | C, µs | Python, µs | Ratio |")
    print("|---:|---:|---:|---|---:|---:|---:|")
    for shape in SHAPES:
        for servers, updater in JOBS:
            words: list[object] = [*shape, *["updater"] * updater]
            c, python = race(options.programs, servers, words, options.rounds)
            job = f"{shape[0]} | {shape[1]:,} | {servers} | {'yes' if updater else 'no'}"
            print(f"| {job} | {c:,.0f} | {python:,.0f} | {python / c:.2f} |", flush=True)


if __name__ == "__main__":
    main()
