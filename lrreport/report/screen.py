"""What Python prints of results, what a notebook shows of them, and their figures.

A `key` such as `comparisons.main` chooses one analysis, and the empty key all.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from html import escape
from textwrap import shorten
from typing import Any

from matplotlib.figure import Figure

from lrreport.report import figures, terminal
from lrreport.report.render import STAMPS
from lrreport.report.sections.shared import KINDS
from lrreport.report.sheet import WIDTH, Sheet, wrapped
from lrreport.results import Results
from lrreport.results.record import RunRecord

_MOST_ANSWERS = 8
_MOST_DRAWN = 2  # analyses; more show their answers alone


@dataclass(frozen=True)
class Shown:
    """Text that prints as it is, and that a notebook shows as HTML."""

    text: str
    html: str

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return self.html


def _chosen(results: Results, key: str) -> Iterator[dict[str, Any]]:
    for section, kind in KINDS.items():
        for name, analysis in getattr(results, section).items():
            if key in ("", f"{section}.{name}"):
                yield {"kind": kind, "name": name, "analysis": analysis}


def _terminal(results: Results, key: str, *, fitted: bool) -> str:
    """The models, for a reader who has no plan at hand, and then the command's lines: in brief, if they are many."""
    chosen = [each["analysis"] for each in _chosen(results, key)]
    fits = {name: fit for each in chosen for name, fit in getattr(each, "fits", {}).items()}
    lines = [f"{name}: {fit.formula} ({fit.family})" for name, fit in fits.items() if len(fits) <= _MOST_ANSWERS]
    if len(wheres := {each.where for each in chosen}) == 1:
        lines += [f"Rows: where {where}" for where in wheres if where]
    for line in terminal.summary(results, fitted=fitted, only=key, effects=len(chosen) == 1):
        if len(chosen) > 1 and line.startswith("  warning"):
            line = "  " + shorten(line, 2 * WIDTH - 20, placeholder=" …")
        lines.append(line)
    return "\n".join(wrapped(line, rest=" " * (len(line) - len(line.lstrip()) + 4)) for line in lines)


def text_of(results: Results, key: str, *, fitted: bool) -> str:
    """The first page's answers, and then the lines that the command prints."""
    chosen = [each for each in _chosen(results, key) if fitted and each["analysis"].verdict == "valid"]
    answers = [
        f"{each['name']}: " * (len(chosen) > 1) + Sheet(results, "screen/answer.qmd", exhibits=False, **each).text()
        for each in (chosen if len(chosen) <= _MOST_ANSWERS else ())
    ]
    stamp = [STAMPS[results.mode]] if answers and results.mode != "real" else []
    return "\n\n".join([*stamp, *answers, _terminal(results, key, fitted=fitted)])


def html_of(results: Results, key: str, *, fitted: bool) -> str:
    chosen = list(_chosen(results, key))
    parts = [f"<p><b>{escape(each)}</b></p>" for each in (STAMPS[results.mode], not key and results.title) if each]
    for each in chosen if fitted and len(chosen) <= _MOST_ANSWERS else ():
        heading = [each["name"] * (len(chosen) > 1), each["analysis"].question]
        parts += [f"<h4>{escape(': '.join(filter(None, heading)))}</h4>"] * any(heading)
        exhibits = len(chosen) <= _MOST_DRAWN or each["kind"] == "candidates"
        parts.append(Sheet(results, "screen/answer.qmd", exhibits=exhibits, **each).html())
    if not fitted or len(chosen) > _MOST_DRAWN or (results.registration and not key):
        parts.append(f"<pre>{escape(_terminal(results, key, fitted=fitted))}</pre>")
    return _framed("".join(parts))


def _framed(html: str) -> str:
    # The classes keep a notebook from reading dollar signs in users' text as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore" style="max-width: 52em">{html}</div>'


def fit_summary(results: Results, key: str, model: str) -> Shown:
    sheet = Sheet(results, "screen/fit.qmd", model=model, warnings=True, **next(_chosen(results, key)))
    stamp = [STAMPS[results.mode]] * (results.mode != "real")
    html = "".join([*(f"<p><b>{each}</b></p>" for each in stamp), sheet.html()])
    return Shown("\n\n".join([*stamp, sheet.text()]), _framed(html))


def figures_of(results: Results, key: str) -> dict[str, Figure]:
    """By title, with a number where one repeats."""
    if key:
        sheet = Sheet(results, "screen/figures.qmd", **next(_chosen(results, key)))
    else:
        record = RunRecord(started=datetime.now(UTC), plan_sha256="", data_sha256={}, results_sha256="", versions={})
        sheet = Sheet(results, "report/report.qmd", record=record)
    found: dict[str, Figure] = {}
    seen = set()
    for caption, panel in sheet.panels():
        with figures.house_style():
            panel.draw_without_rendering()  # ticks take their style when they are first made
        lines = tuple(line.get_xydata().tobytes() for axes in panel.axes for line in axes.lines)  # type: ignore[union-attr]
        if (mark := (caption, panel.get_label(), lines)) not in seen:
            seen.add(mark)
            name = title = str(panel.get_label() or "Figure")
            number = 1
            while name in found:
                name = f"{title} ({(number := number + 1)})"
            if results.mode != "real":
                panel.text(1, 1, results.mode.upper(), ha="right", va="top", color=figures.ORANGE, fontsize=7)
            found[name] = panel
    return found
