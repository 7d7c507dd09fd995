"""A graph of hypotheses: those that start with alpha on top, and each other one a row below the first that feeds it."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch

from lrreport.report.figures import BLUE, GREY, HALF, INK, LETTER, LINE, PALE, label, panel
from lrreport.results.hypotheses import Family

MOST_NODES, _MOST_ABREAST = 14, 5
_ROW, _COLUMN, _MARGIN = 1.05, 2.3, 0.45  # inches
_BENDS = (0.0, 0.14, 0.3, 0.45, 0.6, -0.14, -0.3, -0.45)  # of an arrow, in the order of preference


def share(weight: float) -> str:
    """`1/3`, where a small fraction gives the weight."""
    fraction = Fraction(weight).limit_denominator(12)
    return str(fraction) if abs(fraction - weight) < 1e-9 else f"{weight:.4g}"


def _rows(family: Family) -> list[list[str]]:
    rows = [[node for node, weight in family.weights.items() if weight]]
    placed = set(rows[0])
    while fed := [
        to for node in rows[-1] for to, w in family.transitions.get(node, {}).items() if w and to not in placed
    ]:
        rows.append(list(dict.fromkeys(fed)))
        placed.update(fed)
    rows.append([node for node in family.nodes if node not in placed])
    return [row[first : first + _MOST_ABREAST] for row in rows for first in range(0, len(row), _MOST_ABREAST)]


def _arc(start: np.ndarray, end: np.ndarray, bend: float) -> np.ndarray:
    """Points along the quadratic Bézier curve that matplotlib's `arc3` draws."""
    control = (start + end) / 2 + bend * np.array([end[1] - start[1], start[0] - end[0]])
    t = np.linspace(0, 1, 61)[:, None]
    return (1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end


def graph_panel(family: Family, outcomes: Mapping[str, str]) -> Axes | None:
    """A hypothesis that is shown is filled, and one that is not tested has a dashed edge. None if they are too many."""
    if not 0 < len(family.nodes) <= MOST_NODES:
        return None
    rows = _rows(family)
    column = min(_COLUMN, (2 * HALF - _MARGIN) / max(map(len, rows)))
    row_height = min(_ROW, 6.5 / len(rows))
    width, height = max(column * max(map(len, rows)) + _MARGIN, HALF), row_height * (len(rows) - 1) + 2.4 * _MARGIN
    axes = panel("", "", "", width, max(height, 1.2))
    height = cast(Figure, axes.figure).get_figheight()
    axes.set(position=(0, 0, 1, 1), xlim=(0, width), ylim=(0, height))
    axes.set_axis_off()
    centres = {
        node: np.array([width / 2 + (place - (len(row) - 1) / 2) * column, height - 1.2 * _MARGIN - depth * row_height])
        for depth, row in enumerate(rows)
        for place, node in enumerate(row)
    }
    boxes, halves = {}, {}
    for node, centre in centres.items():
        outcome = outcomes.get(node, "")
        state = ", ".join(filter(None, [share(family.weights.get(node, 0)), outcome.replace("_", " ")]))
        lines = [*label(node, column - 0.55, 2).split("\n"), state]
        halves[node] = half = np.array([LETTER * max(map(len, lines)) + 0.2, LINE * len(lines) + 0.1]) / 2
        look: dict[str, Any] = {
            "fc": PALE if outcome == "shown" else "white",
            "ls": "--" if outcome == "not_tested" else "-",
        }
        box = FancyBboxPatch(
            tuple(centre - half), 2 * half[0], 2 * half[1], boxstyle="round,pad=0,rounding_size=0.07", ec=BLUE, **look
        )
        boxes[node] = axes.add_patch(box)
        for place, line in enumerate(lines):  # one by one, since SVG centres no text of several lines
            axes.text(centre[0], centre[1] + LINE * ((len(lines) - 1) / 2 - place), line, ha="center", va="center")

    def inside(points: np.ndarray, node: str) -> np.ndarray:
        return (np.abs(points - centres[node]) < halves[node] + 0.06).all(axis=1)

    for one, edges in family.transitions.items():
        for other, weight in ((to, weight) for to, weight in edges.items() if weight):
            bends = [bend for bend in _BENDS if bend > 0 or not family.transitions.get(other, {}).get(one)]
            arcs = {bend: _arc(centres[one], centres[other], bend) for bend in bends}
            in_the_way = {
                bend: sum(inside(points, node).sum() for node in centres if node not in (one, other))
                + ((points < 0.08) | (points > np.array([width, height]) - 0.08)).sum()
                for bend, points in arcs.items()
            }
            bend = min(bends, key=in_the_way.__getitem__)
            ends: dict[str, Any] = {"patchA": boxes[one], "patchB": boxes[other], "connectionstyle": f"arc3,rad={bend}"}
            style: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 9, "color": GREY, "linewidth": 0.8}
            axes.add_patch(FancyArrowPatch(tuple(centres[one]), tuple(centres[other]), **ends, **style))
            free = arcs[bend][~inside(arcs[bend], one) & ~inside(arcs[bend], other)]
            at = free[len(free) // 4] if len(free) else arcs[bend][30]
            backing = {"fc": "white", "ec": "none", "pad": 0.8}
            axes.text(at[0], at[1], share(weight), ha="center", va="center", color=INK, bbox=backing, zorder=4)
    return axes
