#!/usr/bin/env python3
"""Prints the collectives' tables of docs/performance.md, and draws their plot."""

import json
import time
from pathlib import Path
from statistics import median

from contenders import Case, build_contenders, execute
from options import effort_of, make_peer_parser
from plot import draw
from tables import print_head, print_row, print_tables, size_text, time_text
from turns import Cell, measure

CASES = [
    (Case(2, tcp=False), ["allreduce", "broadcast", "reduce", "reduce-scatter"]),
    (Case(8, tcp=False), ["allreduce"]),
    (Case(2, tcp=True), ["allreduce"]),
]
TYPES = ["float32", "bfloat16", "float16"]


def compare_types(programs: Path, rounds: int) -> None:
    times: dict[int, dict[str, list[float]]] = {}
    sweep = [f"{programs}/gcrun", "-n", "2", f"{programs}/gc-bench", "--json", "-f", "32"]
    for _ in range(rounds):
        for name in TYPES:
            for row in json.loads(execute([*sweep, "-d", name]))["results"]:
                times.setdefault(row["bytes"], {}).setdefault(name, []).append(row["time_us"] / 1e6)
    print_head("Allreduce of 16-bit floats", "size", TYPES[0], *(f"{x}, ratio" for x in TYPES[1:]))
    for size, cell in times.items():
        base, *others = map(median, cell.values())
        print_row(size_text(size), time_text(base), *(f"{each / base:.2f}" for each in others))


def time_start(programs: Path, rounds: int) -> None:
    seconds = []
    for _ in range(rounds):
        start = time.monotonic()
        execute([f"{programs}/gcrun", "-n", "8", f"{programs}/gc-allreduce"])
        seconds.append(time.monotonic() - start)
    print(f"\nEight tasks start, reduce and end in {median(seconds) * 1e3:.0f} ms.")


def main() -> None:
    parser = make_peer_parser(__doc__)
    parser.add_argument("--plot", type=Path, default=Path("collectives.svg"), metavar="FILE")
    options = parser.parse_args()
    panels: dict[str, dict[int, Cell]] = {}
    for case, operators in CASES:
        contenders = build_contenders(options.build, options.mpi, case)
        times = measure(
            contenders, case, dict.fromkeys(operators, options.sizes), effort_of(options)
        )
        print_tables(times, case.title)
        panels |= {f"{name.capitalize()}, {case.title}": times[name] for name in operators}
    draw(panels, options.plot)

    execute(["cmake", "--build", str(options.build), "--target", "gc-bench", "gc-allreduce"])
    compare_types(options.build / "bin", 3 * options.rounds)
    time_start(options.build / "bin", 6 * options.rounds)


if __name__ == "__main__":
    main()
