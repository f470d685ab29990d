"""The options that the scripts in this folder share."""

import argparse
from pathlib import Path

from contenders import ROOT
from tables import byte_count
from turns import Effort


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def folder(text: str) -> Path:
    return Path(text).resolve()


def make_parser(description: str, sizes: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add(
        "-s",
        "--sizes",
        nargs="+",
        type=byte_count,
        default=[byte_count(text) for text in sizes.split()],
        metavar="BYTES",
        help=f"default: {sizes}",
    )
    add(
        "-r",
        "--rounds",
        type=positive,
        default=5,
        help="least turns at a cell (default: %(default)s)",
    )
    add("--seconds", type=float, default=2, help="least time at a cell (default: %(default)s)")
    add("--timeout", type=float, default=600, help="seconds for one turn (default: 600)")
    add("--build", type=folder, default=ROOT / "build", metavar="DIR", help="CMake's folder")
    return parser


def make_peer_parser(
    description: str, sizes: str = "32 1K 32K 1M 16M 64M"
) -> argparse.ArgumentParser:
    parser = make_parser(description, sizes)
    parser.add_argument(
        "--mpi",
        nargs="+",
        type=folder,
        default=[Path("/usr")],
        metavar="PREFIX",
        help="installations that hold bin/mpicc and bin/mpirun (default: /usr)",
    )
    return parser


def effort_of(options: argparse.Namespace) -> Effort:
    return Effort(options.rounds, options.seconds, options.timeout)
