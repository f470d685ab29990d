#!/usr/bin/env python3
"""Races every collective, and every layout: the tables and the plot of docs/performance.md."""

import argparse
import json
import sys
from pathlib import Path

from contenders import Case, build_contenders
from options import effort_of, make_peer_parser
from plot import draw
from summary import Layouts, print_side_by_side, print_stacked, print_summary
from tables import print_tables
from turns import COLLECTIVES, MAIN_FOUR, Times, measure
from unraced import print_start, print_types, time_start, time_types

RACES = {
    "shm": (Case(2), COLLECTIVES),
    "tcp": (Case(2, tcp=True), COLLECTIVES),
    "mapped": (Case(2, mapped=True), ["allreduce"]),
    "crowded": (Case(8), ["allreduce"]),
    "hosts": (Case(8, hosts=2), [*MAIN_FOUR, "allgather", "alltoall"]),
    "busy": (Case(2, busy=10), ["allreduce", "allgather"]),
}
UNRACED = {"16-bit": (time_types, print_types), "start-up": (time_start, print_start)}
CASES = [*RACES, *UNRACED]
SIDE_BY_SIDE = ["shm", "tcp"]
# Added to the default sizes of the main four, in the cases that have the time for it.
LARGEST, WITH_LARGEST = 64 << 20, ["shm", "mapped"]

Results = dict[str, Times]  # By case.


def load(path: Path) -> Results:
    try:
        return {
            case: {name: {int(size): row[size] for size in row} for name, row in times.items()}
            for case, times in json.loads(path.read_text()).items()
        }
    except (OSError, ValueError, AttributeError, TypeError) as error:
        sys.exit(f"cannot load {path}, which must come from report.py --json: {error}")


def race(name: str, options: argparse.Namespace, default_sizes: bool) -> Times:
    case, operators = RACES[name]
    largest = [LARGEST] if default_sizes and name in WITH_LARGEST else []
    cells = {
        operator: options.sizes + (largest if operator in MAIN_FOUR else [])
        for operator in operators
        if operator in (options.operator or operators)
    }
    if not cells:
        return {}
    contenders = build_contenders(options.build, options.mpi, case)
    return measure(contenders, case, cells, effort_of(options))


def layouts_of(results: Results, names: list[str]) -> Layouts:
    return {
        case.title: {each: results[name][each] for each in operators if each in results[name]}
        for name, (case, operators) in RACES.items()
        if name in names and name in results
    }


def present(results: Results, full: bool, plot: Path) -> None:
    if layouts := layouts_of(results, CASES):
        print_summary(layouts)
    if paired := layouts_of(results, SIDE_BY_SIDE):
        print_side_by_side(paired)
    if others := {title: times for title, times in layouts.items() if title not in paired}:
        print_stacked("Other layouts", others)
    for name, (_, show) in UNRACED.items():
        if name in results:
            show(results[name])
    if full:
        for title, times in layouts.items():
            print_tables(times, title)
    if layouts:
        draw(layouts, plot)


def main() -> None:
    parser = make_peer_parser(__doc__, "32 1K 32K 1M 16M")
    parser.set_defaults(rounds=3, seconds=0.75)
    add = parser.add_argument
    add("-c", "--cases", nargs="+", choices=CASES, help="default: all")
    add("-o", "--operator", nargs="+", choices=COLLECTIVES, help="default: all that a case has")
    add("--json", type=Path, metavar="FILE", help="also save every turn's time")
    add("--load", type=Path, metavar="FILE", help="take saved times; run only what -c or -o names")
    add("--full", action="store_true", help="also print every contender's times")
    add("--plot", type=Path, default=Path("collectives.svg"), metavar="FILE")
    options = parser.parse_args()
    for path in options.json, options.plot:
        if path and not path.parent.is_dir():
            parser.error(f"there is no folder for {path}")

    results = load(options.load) if options.load else {}
    implied = list(RACES) if options.operator else [] if options.load else CASES
    for name in options.cases or implied:
        if name in UNRACED:
            results[name] = UNRACED[name][0](options.build, options.rounds)
        elif times := race(name, options, options.sizes is parser.get_default("sizes")):
            results[name] = results.get(name, {}) | times
        if options.json and results:  # After each case, since a later one may fail.
            options.json.write_text(json.dumps(results) + "\n")
    if not results:
        parser.error("none of these cases has any of these operators")
    present(results, options.full, options.plot)


if __name__ == "__main__":
    main()
