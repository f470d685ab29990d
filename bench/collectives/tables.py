"""Sizes and times as text, and the Markdown tables of a comparison."""

import re
from statistics import geometric_mean, median

from turns import Cell, Times

UNITS = {"G": 1 << 30, "M": 1 << 20, "K": 1 << 10, "": 1}


def byte_count(text: str) -> int:
    match = re.fullmatch(r"(\d+)([KMG]?)", text.upper())
    if not match:
        raise ValueError(text)
    return int(match[1]) * UNITS[match[2]]


def size_text(size: int) -> str:
    if not size:
        return "no size"
    unit = next(unit for unit, scale in UNITS.items() if size % scale == 0)
    return f"{size // UNITS[unit]} {unit}{'iB' if unit else 'B'}"


def time_text(seconds: float) -> str:
    micros = seconds * 1e6
    return f"{micros:,.0f}" if micros >= 99.95 else f"{micros:#.3g}"


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_head(title: str, *columns: str, left: tuple[int, ...] = ()) -> None:
    print(f"\n### {title}\n")
    print_row(*columns)
    print_row(*("---" if index in left else "---:" for index in range(len(columns))))


def speed(cell: Cell) -> float:
    """The least time of any other contender, over the first one's."""
    own, *others = map(median, cell.values())
    return min(others) / own


def print_tables(times: Times, case: str) -> None:
    for operator, sizes in times.items():
        names = list(next(iter(sizes.values())))
        print_head(f"{operator.capitalize()}, {case}", "size", *names, "speed")
        for size, cell in sizes.items():
            medians = [time_text(median(turns)) for turns in cell.values()]
            print_row(size_text(size), *medians, f"{speed(cell):.2f}")
        mean = geometric_mean(map(speed, sizes.values()))
        print_row("geometric mean", *[""] * len(names), f"**{mean:.2f}**")
    if len(times) > 1:
        mean = geometric_mean(speed(cell) for sizes in times.values() for cell in sizes.values())
        print(f"\nThe geometric mean over these operators is **{mean:.2f}**.")
