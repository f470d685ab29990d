#!/usr/bin/env python3
"""Times groupcomm against MPI on this host, and prints Markdown tables."""

import json
from dataclasses import asdict
from pathlib import Path

from contenders import Case, build_contenders
from options import effort_of, make_peer_parser, positive
from tables import print_tables
from turns import COLLECTIVES, MESSAGES, measure


def main() -> None:
    parser = make_peer_parser(__doc__)
    add = parser.add_argument
    add("-n", "--ranks", type=positive, default=2, help="default: 2")
    add(
        "-o",
        "--operator",
        nargs="+",
        choices=[*COLLECTIVES, *MESSAGES, "all"],
        default=["allreduce"],
    )
    add("-t", "--transport", choices=["shm", "tcp"], default="shm")
    add("--hosts", type=positive, default=1, help="network namespaces that share the ranks")
    add("--mapped", action="store_true", help="take groupcomm's buffers from gc_alloc")
    add("--busy", type=positive, default=0, metavar="PERCENT", help="run light work alongside")
    add("--json", type=Path, metavar="FILE", help="also save every turn's time")
    options = parser.parse_args()

    tcp = options.transport == "tcp"
    case = Case(options.ranks, tcp, options.hosts, options.mapped, options.busy)
    if case.hosts > 16 or case.ranks % case.hosts:
        parser.error("--hosts must divide the ranks, and be at most 16")
    if case.hosts > 1 and tcp:
        parser.error("--hosts uses shared memory within a host and TCP between them: leave out -t")
    if case.busy > 100:
        parser.error("--busy is at most 100")
    messages = [name for name in MESSAGES if name in options.operator]
    if messages and case.ranks != 2:
        parser.error(f"{messages[0]} needs 2 ranks")
    operators = COLLECTIVES + messages if "all" in options.operator else options.operator
    contenders = build_contenders(
        options.build, options.mpi, case, with_oneccl=operators != messages
    )
    times = measure(contenders, case, dict.fromkeys(operators, options.sizes), effort_of(options))
    print_tables(times, case.title)
    if options.json:
        report = asdict(case) | {"seconds": times}
        options.json.write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    main()
