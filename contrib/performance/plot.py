#!/usr/bin/env python3
"""Draws the JSON of `faro_bench shuffle` as bars in an SVG file: one panel for each input."""

from __future__ import annotations

import argparse
import json
import sys
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Sequence

from measure import size_text

# Told apart with any colour vision; Faro has the blues.
METHODS = {
    "faro": ("Faro", "#0072b2"),
    "stream": ("Faro, streaming", "#56b4e9"),
    "alltoallv": ("one MPI_Alltoallv", "#e69f00"),
    "steps": ("in steps", "#d55e00"),
    "packed": ("malloc and pack first", "#f0cf85"),
    "pairs": ("two sends for each", "#cc9fb9"),
    "local": ("moving nothing", "#bbbbbb"),
}
COLUMNS = 2
PANEL_WIDTH, PANEL_HEIGHT, LEGEND_HEIGHT = 460, 240, 60
MARGIN, TITLE_HEIGHT, LABEL_HEIGHT, WIDEST_BAR = 20, 55, 45, 44


@dataclass(frozen=True)
class Panel:
    title: str
    groups: dict[str, dict[str, float]]  # label -> method -> GiB/s
    ratios: dict[str, float]  # label -> Faro over the better way to use MPI_Alltoallv


def read_panel(path: Path) -> Panel:
    report = json.loads(path.read_text(encoding="utf-8"))
    if report["benchmark"] != "shuffle" or not report["results"]:
        raise ValueError("it has no results of faro_bench shuffle")
    several = len({row["partitions"] for row in report["results"]}) > 1
    groups: dict[str, dict[str, float]] = {}
    ratios: dict[str, float] = {}
    for row in report["results"]:
        label = size_text(row["message_size"])
        label += f", {row['partitions']:,} partitions" if several else ""
        groups.setdefault(label, {})[row["method"]] = float(row["gib_per_s"])
        if row["method"] in ("alltoallv", "steps"):
            # The median of several passes' ratios is not the ratio of their medians.
            ratio = row.get("faro_ratio") or groups[label]["faro"] / row["gib_per_s"]
            ratios[label] = min(ratio, ratios.get(label, ratio))
    return Panel(report.get("title", report["settings"]["components"]), groups, ratios)


def text(x: float, y: float, words: str, style: str = 'text-anchor="middle"') -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return (f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" '
            f'fill="{colour}"/>')


def draw_group(panel: Panel, label: str, centre: float, width: float, highest: float) -> list[str]:
    rates = panel.groups[label]
    floor = PANEL_HEIGHT - LABEL_HEIGHT
    methods = [method for method in METHODS if method in rates]
    step = min(WIDEST_BAR, width / (len(methods) + 0.7))
    shapes = [text(centre, floor + 16, label)]
    if label in panel.ratios:
        ratio = f"{panel.ratios[label]:.2f}x"
        shapes.append(text(centre, floor + 31, ratio, 'text-anchor="middle" font-weight="bold"'))
    for index, method in enumerate(methods):
        left = centre + (index - len(methods) / 2) * step
        height = rates[method] / highest * (floor - TITLE_HEIGHT)
        shapes.append(box(left + 1, floor - height, step - 2, height, METHODS[method][1]))
        shapes.append(text(left + step / 2, floor - height - 4, f"{rates[method]:.1f}",
                           'text-anchor="middle" font-size="10"'))
    return shapes


def draw_panel(panel: Panel, highest: float) -> list[str]:
    width = PANEL_WIDTH - 2 * MARGIN
    shapes = [text(MARGIN, 25, panel.title, 'font-weight="bold" font-size="14"'),
              box(MARGIN, PANEL_HEIGHT - LABEL_HEIGHT, width, 1, "#444444")]
    share = width / len(panel.groups)
    for index, label in enumerate(panel.groups):
        shapes += draw_group(panel, label, MARGIN + (index + 0.5) * share, share, highest)
    return shapes


def draw_legend(shown: set[str]) -> list[str]:
    shapes = [text(MARGIN, 22, "GiB/s over all ranks, by message size. In bold: Faro over "
                               "MPI_Alltoallv, at once or in steps, whichever is faster.", "")]
    left = float(MARGIN)
    for method, (name, colour) in METHODS.items():
        if method in shown:
            shapes += [box(left, 34, 12, 12, colour), text(left + 17, 44, name, "")]
            left += 35 + 6.5 * len(name)
    return shapes


def draw(panels: Sequence[Panel]) -> str:
    """All panels have one scale, so that bars can be compared across them."""
    groups = [rates for panel in panels for rates in panel.groups.values()]
    highest = max(rate for rates in groups for rate in rates.values())
    width = COLUMNS * PANEL_WIDTH
    height = LEGEND_HEIGHT + (len(panels) + COLUMNS - 1) // COLUMNS * PANEL_HEIGHT
    shapes = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
              f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">',
              box(0, 0, width, height, "#ffffff"),
              *draw_legend({method for rates in groups for method in rates})]
    for index, panel in enumerate(panels):
        row, column = divmod(index, COLUMNS)
        place = f"translate({column * PANEL_WIDTH} {LEGEND_HEIGHT + row * PANEL_HEIGHT})"
        shapes += [f'<g transform="{place}">', *draw_panel(panel, highest), "</g>"]
    return "\n".join([*shapes, "</svg>", ""])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="+", type=Path, metavar="JSON")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="SVG")
    options = parser.parse_args()
    panels = []
    for path in options.inputs:
        try:
            panels.append(read_panel(path))
        except (OSError, ValueError, KeyError, TypeError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            print(f"cannot plot {path}: {reason}", file=sys.stderr)
            return 1
    options.output.write_text(draw(panels), encoding="utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
