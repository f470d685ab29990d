"""What report.py times with no peer: 16-bit floats beside float32, and the start of a job."""

import json
import time
from pathlib import Path
from statistics import median

from contenders import build_targets, execute
from tables import print_head, print_row, size_text, time_text
from turns import Cell, Times

TYPES = ["float32", "bfloat16", "float16"]


def time_types(build: Path, rounds: int) -> Times:
    build_targets(build, "gcrun", "gc-bench")
    cells: dict[int, Cell] = {}
    sweep = [f"{build}/bin/gcrun", "-n", "2", f"{build}/bin/gc-bench", "--json", "-f", "32"]
    for _ in range(3 * rounds):
        for name in TYPES:
            for row in json.loads(execute([*sweep, "-d", name]))["results"]:
                cells.setdefault(row["bytes"], {}).setdefault(name, []).append(row["time_us"] / 1e6)
    return {"allreduce": cells}


def print_types(times: Times) -> None:
    cells = times["allreduce"]
    print_head("Allreduce of 16-bit floats", "type", *map(size_text, cells), left=(0,))
    bases = [median(cell[TYPES[0]]) for cell in cells.values()]
    print_row(f"{TYPES[0]}, µs", *map(time_text, bases))
    for name in TYPES[1:]:
        pairs = zip(cells.values(), bases, strict=True)
        print_row(f"{name}, ratio", *(f"{median(cell[name]) / base:.2f}" for cell, base in pairs))


def time_start(build: Path, rounds: int) -> Times:
    build_targets(build, "gcrun", "gc-allreduce")
    seconds = []
    for _ in range(6 * rounds):
        start = time.monotonic()
        execute([f"{build}/bin/gcrun", "-n", "8", f"{build}/bin/gc-allreduce"])
        seconds.append(time.monotonic() - start)
    return {"job": {0: {"groupcomm": seconds}}}


def print_start(times: Times) -> None:
    seconds = median(times["job"][0]["groupcomm"])
    print(f"\nEight tasks start, reduce and end in {seconds * 1e3:.0f} ms.")
