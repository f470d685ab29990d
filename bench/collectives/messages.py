#!/usr/bin/env python3
"""Times point-to-point messages against MPI's, over shared memory and TCP, on 2 ranks."""

from statistics import geometric_mean, median

from contenders import Case, build_contenders
from options import effort_of, make_peer_parser
from tables import print_head, print_row, size_text, speed, time_text
from turns import MESSAGES, Times, measure


def print_table(times: Times, case: str) -> None:
    cells = {(name, size_text(size)): cell for name in times for size, cell in times[name].items()}
    print_head(f"Messages, {case}", "operator", "size", *next(iter(cells.values())), "speed")
    for labels, cell in cells.items():
        medians = [time_text(median(turns)) for turns in cell.values()]
        print_row(*labels, *medians, f"{speed(cell):.2f}")
    mean = geometric_mean(map(speed, cells.values()))
    least, (operator, size) = min((speed(cell), labels) for labels, cell in cells.items())
    print(
        f"\nThe geometric mean is **{mean:.2f}**, and the worst cell **{least:.2f}**",
        f"({operator}, {size}).",
    )


def main() -> None:
    parser = make_peer_parser(__doc__, "32 1K 32K 1M 16M")
    transports = ["shm", "tcp"]
    parser.add_argument(
        "-t", "--transport", nargs="+", choices=transports, default=transports, help="default: both"
    )
    options = parser.parse_args()
    for transport in options.transport:
        case = Case(2, transport == "tcp")
        contenders = build_contenders(options.build, options.mpi, case, with_oneccl=False)
        times = measure(
            contenders, case, dict.fromkeys(MESSAGES, options.sizes), effort_of(options)
        )
        print_table(times, case.title)


if __name__ == "__main__":
    main()
