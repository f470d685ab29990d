"""The short tables of report.py: speeds, with no contender's time."""

from collections.abc import Iterable
from statistics import geometric_mean

from tables import print_head, print_row, size_text, speed
from turns import FAMILIES, Cell, Times

Layouts = dict[str, Times]  # By title.

LOSING = 0.95  # From here to 1, a cell is a tie.


def loses(cell: Cell) -> bool:
    return round(speed(cell), 2) < LOSING


def cells_text(operator: str, sizes: Iterable[int]) -> str:
    return f"{operator} {', '.join(size_text(size) for size in sizes if size)}".strip()


def losses(times: Times) -> str:
    lost = {name: [size for size in row if loses(row[size])] for name, row in times.items()}
    return "; ".join(cells_text(name, sizes) for name, sizes in lost.items() if sizes) or "none"


def print_summary(layouts: Layouts) -> None:
    columns = ["layout", "operators", "geometric mean", "worst cell", "losing cells"]
    print_head("Speed over the fastest peer", *columns, left=(0, 1, 3, 4))
    for layout, times in layouts.items():
        for family in FAMILIES:
            timed = {name: times[name] for name in family if name in times}
            cells = [(speed(row[size]), name, size) for name, row in timed.items() for size in row]
            if not cells:
                continue
            mean = geometric_mean(cell[0] for cell in cells)
            least, name, size = min(cells)
            worst = f"{least:.2f}, {cells_text(name, [size])}"
            print_row(layout, ", ".join(timed), f"**{mean:.2f}**", worst, losses(timed))
            layout = ""


def sizes_of(layouts: Layouts) -> list[int]:
    sizes = {size for times in layouts.values() for row in times.values() for size in row}
    return sorted(sizes - {0}) or [0]


def speed_texts(row: dict[int, Cell], sizes: list[int]) -> list[str]:
    """A barrier, which has no size, takes the first column."""
    texts = {
        size or sizes[0]: f"**{speed(cell):.2f}**" if loses(cell) else f"{speed(cell):.2f}"
        for size, cell in row.items()
    }
    return [texts.get(size, "") for size in sizes]


def print_side_by_side(layouts: Layouts) -> None:
    """For layouts with much the same operators, which then share their rows."""
    sizes = sizes_of(layouts)
    print_head(" / ".join(layouts), "operator", *map(size_text, sizes), left=(0,))
    for name in dict.fromkeys(name for times in layouts.values() for name in times):
        rows = [speed_texts(times.get(name, {}), sizes) for times in layouts.values()]
        cells = zip(*rows, strict=True)
        print_row(
            name, *(" / ".join(x or "-" for x in cell) if any(cell) else "" for cell in cells)
        )


def print_stacked(title: str, layouts: Layouts) -> None:
    sizes = sizes_of(layouts)
    print_head(title, "layout", "operator", *map(size_text, sizes), left=(0, 1))
    for layout, times in layouts.items():
        for name, row in times.items():
            print_row(layout, name, *speed_texts(row, sizes))
            layout = ""
