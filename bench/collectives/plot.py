"""Draws speed against size: a panel for each layout, and a line for each operator."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
from summary import Layouts, sizes_of
from tables import size_text, speed
from turns import FAMILIES

COLUMNS = 3
# A family shares a dash, and its operators differ in colour.
STYLES = {
    operator: f"C{colour}{dash}"
    for family, dash in zip(FAMILIES, ["-", "--", ":", "-."], strict=True)
    for colour, operator in enumerate(family)
}


def draw(layouts: Layouts, path: Path) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "groupcomm", "font.size": 9})
    plt.rcParams.update(
        {"font.family": "DejaVu Sans", "xtick.major.size": 0, "ytick.major.size": 0}
    )
    columns = min(COLUMNS, len(layouts))
    rows = -(-len(layouts) // columns)
    figure = plt.figure(figsize=(10, 2.4 * rows + 0.9), layout="constrained")
    lines = {}
    axes = None
    for index, (title, times) in enumerate(layouts.items()):
        axes = figure.add_subplot(rows, columns, index + 1, title=title, sharey=axes)
        sizes = sizes_of({title: times})
        for operator, row in times.items():
            # Evenly spaced, or the labels of close sizes would overlap.
            points = sorted((sizes.index(size or sizes[0]), speed(row[size])) for size in row)
            style = STYLES[operator] if len(points) > 1 else STYLES[operator][:2] + "o"
            (lines[operator],) = axes.semilogy(*zip(*points, strict=True), style, base=2)
        axes.axhline(1, color="black", linewidth=0.8)
        axes.set_xticks(range(len(sizes)), [size_text(size) for size in sizes], fontsize=8)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
        axes.grid(axis="y", alpha=0.3)
    figure.supylabel("speed over the fastest peer")
    legend = {"loc": "outside lower center", "ncols": 4, "frameon": False, "handlelength": 3}
    figure.legend(lines.values(), lines.keys(), **legend)
    if path.suffix != ".svg":
        figure.savefig(path)
        return
    figure.savefig(path, metadata={"Date": None})
    # Indentation and millionths of a point only add bulk.
    text = re.sub(r"(\d\.\d\d)\d+", r"\1", path.read_text())
    path.write_text(re.sub(r" *\n +| +\n", " ", text))
