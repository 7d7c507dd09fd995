"""The rows of a comparison's contrasts, each with how it is shown and what it shows."""

from dataclasses import dataclass

from lrreport.report.markup import Markup, joined, markup, plain
from lrreport.report.numbers import has_interval, percent
from lrreport.report.scales import Scale
from lrreport.report.sections import shared
from lrreport.report.sections.columns import Columns
from lrreport.report.sections.terms import tested_terms, whole_effects
from lrreport.results import Results
from lrreport.results.base import Estimate
from lrreport.results.comparison import Comparison, Contrast
from lrreport.results.means import Figure, Means

_MOST_COLUMNS = 3  # whose effects an answer gives


def is_ratio(contrast: Contrast) -> bool:
    return contrast.scale in ("ratio", "odds_ratio")


def is_single(contrast: Contrast) -> bool:
    return not contrast.by and list(contrast.rows) == ["all"]


def row_name(contrast: Contrast, level: str) -> str:
    if contrast.by and not level.startswith(contrast.by):
        return f"{contrast.by} {level}"
    return "All rows" if level == "all" else level


def held_at(record: Contrast | Means | Figure) -> str:
    return ", ".join(f"{key} = {value}" for key, value in record.at.items())


def bounds(contrast: Contrast) -> list[float]:
    """The margin, or both of an equivalence test."""
    if (margin := contrast.margin) is None:
        return []
    if contrast.alternative != "equivalence":
        return [margin]
    return sorted([margin, 1 / margin if is_ratio(contrast) else -margin])


def shown_rows(contrast: Contrast, is_answer: bool = False) -> tuple[dict[str, Estimate], bool]:
    """The rows, and whether they have their simultaneous limits and p-values. Hypotheses keep their own."""
    rows = contrast.rows
    are_hypotheses = is_answer or any(each.p_adjusted is not None for each in rows.values())
    if are_hypotheses or len(rows) == 1 or all(each.p_simultaneous is None for each in rows.values()):
        return rows, False
    keys = ("lower", "upper", "p")
    return {
        row: each.model_copy(update={key: getattr(each, f"{key}_simultaneous") for key in keys})
        for row, each in rows.items()
    }, True


@dataclass(frozen=True)
class Line:
    name: str
    contrast: Contrast
    row: str
    estimate: Estimate
    scale: Scale
    is_simultaneous: bool = False

    @property
    def null(self) -> float:
        return float(is_ratio(self.contrast))

    @property
    def compared(self) -> list[str]:
        return self.contrast.pairs.get(self.row, self.contrast.compared)

    @property
    def level(self) -> str:
        """The row's level of `by` and its category, without its pair. Empty where it has neither."""
        pair = " vs ".join(self.contrast.pairs.get(self.row, ()))
        return "" if self.row == "all" and not self.contrast.by else self.row.removesuffix(pair).removesuffix(", ")

    @property
    def sign(self) -> int:
        """Of the estimate, about no difference."""
        if self.estimate.infinite:
            return int(f"{self.estimate.infinite}1")
        value = self.null if self.estimate.estimate is None else self.estimate.estimate
        return (value > self.null) - (value < self.null)

    @property
    def is_clear(self) -> bool:
        """Whether the interval lies to one side of no difference."""
        lower, upper = self.estimate.lower, self.estimate.upper
        return (lower is not None and lower > self.null) or (upper is not None and upper < self.null)

    @property
    def confidence(self) -> str:
        return f"{'simultaneous ' * self.is_simultaneous}{percent(self.contrast.level)}\u00a0CI"

    def figures(self, per: str = "") -> str:
        """`−2.8 mmHg (95% CI −5.0 to −0.6)`."""
        if not has_interval(self.estimate):
            return self.scale.with_interval(self.estimate)
        size = " ".join(filter(None, [self.scale.with_units(self.scale.point(self.estimate)), per]))
        return f"{size} ({self.confidence} {self.scale.interval(self.estimate)})"


def lines_of(columns: Columns, name: str) -> list[Line]:
    contrast = columns.comparison.contrasts[name]
    rows, are_simultaneous = shown_rows(contrast, name in columns.comparison.answer)
    scale = columns.contrast_scale(contrast).common(rows.values())
    return [Line(name, contrast, row, each, scale, are_simultaneous) for row, each in rows.items()]


def leading_contrasts(results: Results, comparison: Comparison) -> list[str]:
    """Those that answer the question: the plan's `answer`, or else the first measure of each tested column."""
    if comparison.answer:
        return [name for name in comparison.answer if name in comparison.contrasts]
    tested = tested_terms(results, comparison)
    moderators = {column for term in tested for column in term}
    modified = not whole_effects(results, comparison)
    apt = {
        name: each
        for name, each in comparison.contrasts.items()
        if each.variable in moderators and each.rows and (not modified or moderators & {each.by, *each.at})
    }
    # A row for each category of the response says less than one odds ratio over them all.
    ranked = sorted(apt.values(), key=lambda each: (each.quantity or "").startswith("chance of each"))
    firsts = {each.variable: _measure(each) for each in reversed(ranked)}
    kept = list(dict.fromkeys(each.variable for each in ranked))[: 1 if modified else _MOST_COLUMNS]
    return [name for name, each in apt.items() if each.variable in kept and _measure(each) == firsts[each.variable]]


def _measure(contrast: Contrast) -> tuple[object, ...]:
    return contrast.variable, contrast.scale, contrast.quantity, contrast.summary, contrast.kind == "slope", contrast.by


def place(columns: Columns, line: Line) -> Markup:
    """Where a row holds, as `visit 7` or `batch A, age 60`. Nothing for a contrast over all rows."""
    contrast = line.contrast
    row = columns.level(contrast.by, line.level) if contrast.by else line.level
    return joined([row, *(columns.level(column, value) for column, value in contrast.at.items())], ", ")


def sides(columns: Columns, line: Line) -> Markup:
    """`drug against control`."""
    if not (line.compared and line.contrast.variable):
        return Markup()
    return markup(
        "{} against {}", columns.level(line.contrast.variable, line.compared[0]), columns.bare_level(line.compared[1])
    )


def measure(contrast: Contrast) -> str:
    """Within a sentence. The outcome has been named, so a difference of its means is only that."""
    name = contrast.measure or contrast.description
    if contrast.measure is None or contrast.kind in ("linear", "expression"):
        return name
    for short in ("Difference", "Ratio"):
        if name.startswith((f"{short} in mean", f"{short} of mean", f"{short} in survival", f"{short} of median")):
            return "slope" if (contrast.kind, short) == ("slope", "Difference") else short.lower()
    name = name.partition(" per ")[0].partition(" of a higher ")[0]  # which its units or its subject say
    return shared.without_capital(name)


def forest_label(columns: Columns, line: Line, several: bool) -> str:
    """What tells a row from the others of a forest plot, which may hold `several` contrasts."""
    variable = line.contrast.variable
    per = variable and markup("{}, {}", variable, columns.step(variable, line.contrast.step))
    what = line.contrast.label or sides(columns, line) or per or line.name
    return plain(
        joined([(several or line.contrast.pairs or not place(columns, line)) and what, place(columns, line)], ", ")
    )
