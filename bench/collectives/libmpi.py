#!/usr/bin/env python3
"""Times one program, compiled against MPICH, on MPICH and on groupcomm's libmpi."""

import sys
from statistics import geometric_mean, median

from contenders import Case, Contender, build_contenders, build_targets
from options import effort_of, folder, make_parser
from tables import print_head, print_row, size_text
from turns import COLLECTIVES, MAIN_FOUR, MESSAGES, Times, measure

LAYER = "libmpi"


def print_speeds(times: Times, sizes: list[int], other: str) -> None:
    print_head(f"Speed over {other}", "operator", *map(size_text, sizes), left=(0,))
    every = []
    for operator, cells in times.items():
        speeds = [median(cell[other]) / median(cell[LAYER]) for cell in cells.values()]
        print_row(operator, *(f"{speed:.2f}" for speed in speeds))
        every += speeds
    print(f"\nThe geometric mean is **{geometric_mean(every):.2f}**.")


def main() -> None:
    parser = make_parser(__doc__, "32 1K 32K 1M 16M 64M")
    parser.add_argument("mpich", type=folder, help="an installation with bin/mpicc and bin/mpirun")
    parser.add_argument(
        "-o", "--operator", nargs="+", choices=COLLECTIVES + MESSAGES, default=MAIN_FOUR
    )
    options = parser.parse_args()

    case = Case(2)
    build_targets(options.build, "groupcomm-mpi")
    native, mpich = build_contenders(options.build, [options.mpich], case, with_oneccl=False)
    if not mpich.name.startswith("MPICH"):
        sys.exit(f"{options.mpich} holds {mpich.name}, not MPICH")
    layer = Contender(LAYER, [*native.command[:-1], "--mpi", mpich.command[-1]], native.settings)
    cells = dict.fromkeys(options.operator, options.sizes)
    times = measure([layer, native, mpich], case, cells, effort_of(options))
    for other in mpich, native:
        print_speeds(times, options.sizes, other.name)


if __name__ == "__main__":
    main()
