#!/usr/bin/env python3
"""Plots the report of `halotile bench --report study.json`, one panel a study."""

import argparse
import json
import math
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

Row = dict[str, Any]

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLORS = ("#999999", "#e69f00", "#56b4e9", "#0072b2")


def group_by_variant(study: dict[str, Any]) -> dict[str, list[Row]]:
    variants: dict[str, list[Row]] = {}
    for values in study["rows"]:
        row = dict(zip(study["columns"], values, strict=True))
        variants.setdefault(row["variant"], []).append(row)
    return variants


def draw_bars(panel: Axes, variants: dict[str, list[Row]], figure: str) -> None:
    width = 0.85 / len(variants)
    for index, (name, rows) in enumerate(variants.items()):
        shift = (index - (len(variants) - 1) / 2) * width
        places = [selection + shift for selection in range(len(rows))]
        heights = [row[figure] for row in rows]
        bars = panel.bar(places, heights, width, label=name, color=COLORS[index - len(variants)])
        panel.bar_label(bars, [f"{h:.{0 if h >= 100 else 1}f}" for h in heights], fontsize=7)
        panel.set_xticks(range(len(rows)), [row["size"] for row in rows])
    panel.set_ylabel(figure)
    panel.margins(x=0.05 if len(rows) > 1 else 0.4, y=0.3)


def draw_blocks(panel: Axes, variants: dict[str, list[Row]]) -> None:
    panel.set_xscale("log", base=2)
    for (name, rows), color in zip(variants.items(), COLORS[1:], strict=False):
        threads = [row["threads"] for row in rows]
        panel.plot(threads, [row["ms"] for row in rows], "o-", label=name, color=color)
        panel.set_xticks(threads, map(str, threads))
    panel.set(xlabel="threads in a block", ylabel="ms", ylim=0)


def draw_study(panel: Axes, study: dict[str, Any]) -> None:
    if "threads" in study["columns"]:
        draw_blocks(panel, group_by_variant(study))
    else:
        figure = "speed-up" if study["name"] == "convolution" else "GB/s"
        draw_bars(panel, group_by_variant(study), figure)
    panel.set_title(study["title"], fontsize=10)
    panel.spines[["top", "right"]].set_visible(False)
    panel.legend(fontsize=8, frameon=False, ncols=2, loc="upper center")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("image", type=Path, help="a PNG file")
    arguments = parser.parse_args()
    studies = [s for s in json.loads(arguments.report.read_text())["studies"] if s["rows"]]
    if not studies:
        parser.error("the report has no rows")

    panel_rows = math.ceil(len(studies) / 2)
    figure = Figure((10, 3.3 * panel_rows), layout="constrained")
    for index, study in enumerate(studies, 1):
        draw_study(figure.add_subplot(panel_rows, 2, index), study)
    figure.savefig(arguments.image, dpi=100)
    # A palette keeps the file small.
    Image.open(arguments.image).convert("RGB").quantize(128).save(arguments.image, optimize=True)


if __name__ == "__main__":
    main()
