"""An effect in one sentence: its direction, size, limits and p-value, in the outcome's words and units."""

from collections.abc import Sequence
from dataclasses import dataclass

from lrreport.report.markup import Markup, joined, markup, strong
from lrreport.report.numbers import exact
from lrreport.report.sections import lines, shared
from lrreport.report.sections.columns import Columns
from lrreport.report.sections.lines import Line
from lrreport.results.comparison import Contrast

MOST_LISTED = 6
NOT_ABSENT = "That does not show that there is no effect."
_DIRECTED = {"greater": 1, "less": -1}


def opened(words: Markup) -> Markup:
    """With a capital, for words that begin with our own."""
    return Markup(shared.capital(words))


def claimed(claim: Markup, shown: bool) -> Markup:
    return opened(claim) if shown else markup("The data do not show that {}", claim)


@dataclass(frozen=True)
class Subject:
    """What a contrast compares, with the words that agree with it."""

    words: Markup
    was: str = "was"
    more: str = "higher"
    less: str = "lower"

    def direction(self, sign: int) -> str:
        return self.more if sign > 0 else self.less


def subject_of(columns: Columns, contrast: Contrast) -> Subject:
    outcome, quantity = columns.outcome, contrast.quantity or ""
    fit = columns.comparison.fits.get(contrast.model)
    link = fit.link if fit and contrast.scale == "link" else None
    if (contrast.scale == "odds_ratio" or link) and outcome.kind == "grade" and not quantity.startswith("chance of"):
        return Subject(markup("the odds of a higher grade of {}", outcome.words), "were")
    if (contrast.scale == "odds_ratio" or link == "logit") and outcome.kind == "event":
        return Subject(markup("the odds of {}", outcome.words), "were")
    if link == "inverse":
        return Subject(markup("the reciprocal of {}", columns.quantity(quantity)))
    if quantity.startswith("chance of each"):
        return Subject(markup("the distribution of {}", outcome.words))
    if outcome.kind == "time" and "time" in quantity:
        return Subject(columns.quantity(quantity), more="longer", less="shorter")
    return Subject(columns.quantity(quantity))


def _preposition(columns: Columns, variable: str) -> str:
    return "on" if variable == columns.results.allocation else "at" if columns.is_number(variable) else "for"


def at_word(columns: Columns, line: Line) -> str:
    by = line.contrast.by
    return "at" if line.contrast.at or by == visit_column(columns) or columns.is_number(by) else "for"


def _at(columns: Columns, line: Line) -> Markup:
    return (where := lines.place(columns, line)) and markup(" {} {}", at_word(columns, line), where)


def visit_column(columns: Columns) -> str | None:
    figure = columns.comparison.figure
    return figure.x if figure and figure.kind == "visits" else None


def than(columns: Columns, group: Sequence[Line], sign: int) -> Markup:
    """`lower on drug than on control`, for rows that share the value which they are set against."""
    variable, subject = group[0].contrast.variable or "", subject_of(columns, group[0].contrast)
    first, *rest = dict.fromkeys(line.compared[0] for line in group)
    firsts = joined([columns.level(variable, first), *map(columns.bare_level, rest)], ", ", " and ")
    second, word = columns.bare_level(group[0].compared[1]), _preposition(columns, variable)
    return markup("{} {} {} than {} {}", subject.direction(sign), word, firsts, word, second)


def statement(columns: Columns, line: Line, sign: int) -> Markup:
    """That a row lies to one side of no difference, or with a `sign` of 0 to either."""
    contrast, subject = line.contrast, subject_of(columns, line.contrast)
    variable = contrast.variable or ""
    if contrast.kind == "slope" and variable:
        verb = {1: "rose", -1: "fell", 0: "changed"}[sign]
        return markup("{} {} with {}{}", subject.words, verb, columns.words(variable), _at(columns, line))
    if not (variable and line.compared):
        side = {1: "above", -1: "below", 0: "other than"}[sign]
        return markup("the contrast “{}” was {} {}{}", contrast.description, side, exact(line.null), _at(columns, line))
    if sign:
        return markup("{} {} {}{}", subject.words, subject.was, than(columns, [line], sign), _at(columns, line))
    first, second = columns.level(variable, line.compared[0]), columns.bare_level(line.compared[1])
    return markup("{} differed between {} and {}{}", subject.words, first, second, _at(columns, line))


def size(columns: Columns, line: Line) -> str:
    """`hazard ratio 0.52 (95% CI 0.39 to 0.68)`."""
    contrast = line.contrast
    per = columns.step(contrast.variable, contrast.step) if contrast.kind == "slope" else ""
    return f"{lines.measure(contrast) if contrast.variable else 'estimate'} {line.figures(per)}"


def _named_measure(columns: Columns, contrast: Contrast) -> str:
    """For a list, which no sentence introduces: a time to an event can be compared in many ways."""
    if not contrast.variable:
        return contrast.description
    is_plain = columns.outcome.kind != "time" or not contrast.measure
    return shared.capital(lines.measure(contrast)) if is_plain else str(contrast.measure)


def _first_side(columns: Columns, line: Line) -> object:
    """A level that reads as a number keeps its column, since an estimate follows it."""
    level = line.compared[0]
    return level if level[:1].isalpha() else columns.level(line.contrast.variable or "", level)


def listed(columns: Columns, group: Sequence[Line]) -> Markup:
    """Rows of one measure: `Risk difference, drug against control (95% CI): batch A, 0.4 (0.2 to 0.7); ...`."""
    first, contrast = group[0], group[0].contrast
    alike = len({tuple(line.compared) for line in group}) == 1
    against = not alike and len({tuple(line.compared[1:]) for line in group}) == 1 and first.compared[1]
    per = contrast.kind == "slope" and contrast.variable
    what = joined(
        [
            _named_measure(columns, contrast),
            against and markup("against {}", columns.level(contrast.variable or "", against)),
            per and markup("{} of {}", columns.step(per, contrast.step), columns.brief(per)),
        ]
    )
    units = first.scale.units and ("" if first.scale.units.startswith("per ") else "in ") + first.scale.units
    head = joined([what, alike and lines.sides(columns, first), units], ", ")
    parts = [
        joined(
            [
                not alike and (_first_side(columns, line) if against else lines.sides(columns, line)),
                lines.place(columns, line),
                line.scale.with_interval(line.estimate),
            ],
            ", ",
        )
        for line in group[:MOST_LISTED]
    ]
    rest = len(group) - len(parts)
    return markup("{} ({}): {}.", head, first.confidence, joined([*parts, rest > 0 and f"and {rest} more"], "; "))


def tested(columns: Columns, line: Line, shown: bool, p: str) -> Markup:
    """One row and the verdict on it."""
    contrast, directed = line.contrast, _DIRECTED.get(line.contrast.alternative, 0)
    if margins := [line.scale.value(each) for each in lines.bounds(contrast)]:
        limit = f"margins {' and '.join(margins)}" if margins[1:] else f"margin {margins[0]}"
        return markup("{}: {}, {}, {}.", strong(_at_margin(columns, line, shown)), size(columns, line), limit, p)
    said = strong(claimed(statement(columns, line, line.sign if shown else directed), shown))
    found = markup("{}: {}, {}.", said, size(columns, line), p)
    if not shown and directed and line.is_clear and line.sign == -directed:
        side = subject_of(columns, contrast).direction(line.sign)
        return markup("{} **The whole interval lies on the other side: {}.**", found, side)
    return joined([found, not (shown or line.is_clear) and NOT_ABSENT])


def _at_margin(columns: Columns, line: Line, shown: bool) -> Markup:
    contrast, directed = line.contrast, _DIRECTED.get(line.contrast.alternative, 0)
    if directed * ((contrast.margin or 0) - line.null) > 0:
        return claimed(markup("{} by more than the margin", statement(columns, line, directed)), shown)
    aim, joiner = ("Non-inferiority", "to") if directed else ("Equivalence", "and")
    verdict = "was shown" if shown else "was not shown"
    if not (line.compared and contrast.variable):
        return markup("{} {} for “{}”{}", aim, verdict, contrast.description, _at(columns, line))
    first, second = (columns.level(contrast.variable, value) for value in line.compared)
    subject = subject_of(columns, contrast).words
    return markup("{} of {} {} {} {} for {}{}", aim, first, joiner, second, verdict, subject, _at(columns, line))
