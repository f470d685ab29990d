#!/usr/bin/env python3
"""Times each algorithm beside the library's own choice, to check the table that makes it."""

import argparse
import os
import sys
from statistics import median

from contenders import HERE, WITH_HOSTS, Case, Contender, build_groupcomm, entering_hosts
from options import effort_of, make_parser, positive
from tables import print_head, print_row, size_text, speed, time_text
from turns import measure

ON_ONE_HOST = {"allreduce": ["shared", "sliced"], "reduce": ["shared", "sliced"]}
BETWEEN_HOSTS = {
    "allreduce": ["doubling", "direct", "halving"],
    "broadcast": ["binomial", "pipeline"],
    "reduce": ["binomial", "halving"],
    "reduce-scatter": ["direct", "halving"],
    "allgather": ["direct", "bruck"],
}
STAGED = {operator: ["leader", "multileader"] for operator in BETWEEN_HOSTS} | {
    "alltoall": ["multileader", "direct"]
}


def restart_among_hosts(options: argparse.Namespace, hosts: int) -> None:
    command = [WITH_HOSTS, str(hosts)]
    if options.delay:
        command += [str(HERE / "delay-links"), str(options.delay)]
    os.execv(command[0], [*command, sys.executable, *sys.argv])


def main() -> None:
    parser = make_parser(__doc__, "1K 4K 16K 64K 256K 1M")
    add = parser.add_argument
    add("-n", "--ranks", type=positive, default=2, help="default: 2")
    add("-o", "--operator", nargs="+", choices=[*STAGED])
    add("--hosts", action="store_true", help="put the ranks in up to 16 network namespaces")
    add("--per-host", type=positive, default=1, help="with --hosts, the ranks in each; default: 1")
    add("--delay", type=positive, metavar="MS", help="with --hosts, delay each host's link")
    options = parser.parse_args()
    each = options.per_host
    hosts, left_over = divmod(options.ranks, each)
    algorithms = STAGED if each > 1 else BETWEEN_HOSTS if options.hosts else ON_ONE_HOST
    if (options.delay or each > 1) and not options.hosts:
        parser.error("--delay and --per-host need --hosts")
    if options.hosts and (hosts > 16 or left_over):
        parser.error("the ranks must fill at most 16 hosts evenly")
    if set(options.operator or []) - set(algorithms):
        parser.error(f"there is a choice only for {', '.join(algorithms)}")
    if options.hosts and "TEST_SWITCH_ADDRESS" not in os.environ:
        restart_among_hosts(options, hosts)

    *launcher, program = build_groupcomm(options.build, Case(options.ranks)).command
    case = Case(options.ranks, hosts=hosts if options.hosts else 1)
    place = "shared memory"
    if options.hosts:
        launcher += entering_hosts(each)
        place = f"{each} on each host, {options.delay or 0} ms added to each link"
    for operator in options.operator or algorithms:
        names = ["auto", *algorithms[operator]]
        forced = [Contender(name, [*launcher, program], {"GC_ALGORITHM": name}) for name in names]
        times = measure(forced, case, {operator: options.sizes}, effort_of(options))
        title = f"{operator.capitalize()}, {options.ranks} ranks, {place}"
        print_head(title, "size", *names, "auto's speed")
        for size, cell in times[operator].items():
            medians = [time_text(median(turns)) for turns in cell.values()]
            print_row(size_text(size), *medians, f"{speed(cell):.2f}")


if __name__ == "__main__":
    main()
