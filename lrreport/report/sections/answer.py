"""The answer to a comparison's question, in a sentence or two."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from lrreport.errors import counted
from lrreport.report.markup import Markup, joined, literal, markup, named, strong
from lrreport.report.numbers import fixed, has_interval, number, p_equals, with_interval
from lrreport.report.sections import additions, finding, headline, lines, shared
from lrreport.report.sections.columns import Columns
from lrreport.report.sections.lines import Line
from lrreport.report.sections.terms import (
    BASES,
    term_of,
    tested_columns,
    tested_parameters,
    tested_terms,
    whole_effects,
)
from lrreport.results import Results
from lrreport.results.comparison import Comparison
from lrreport.results.hypotheses import Conclusion
from lrreport.results.prediction import Vuong

_MOST_SENTENCES = 3  # for the rows of an answer; more are listed
_MOST_PARAMETERS = 3
_MOST_PLACES = 4
_LONGEST_HYPOTHESIS = 200  # characters
_NOT_SAME = "Nor do they show that it was the same."
_OVERRULED = "An interval here suggests a difference, but it is the test of the whole question that decides."
_NOT_HELD = "That does not show that it holds."
_NOT_ADDED = "That does not show that what it adds is absent."
_GATE = "No α reached this hypothesis, since those before it were not shown."
_NO_LOOK = "This run is none of the planned looks, so it has no α to spend."


@dataclass(frozen=True)
class Verdict:
    outcome: Conclusion
    p: str  # in words, with any adjusted value
    adjusted: bool = False  # whether the adjustment, or a look's level, is what keeps it from being shown

    @property
    def shown(self) -> bool:
        return self.outcome == "shown"


def verdict(results: Results, name: str, comparison: Comparison, line: Line | None = None) -> Verdict:
    """On a row of a contrast, or else on the comparison's own test. In the family, the family's verdict stands."""
    own = line.estimate if line else comparison
    alpha = (line and line.contrast.alpha) or results.settings.alpha
    sided = "one-sided " if line and line.contrast.alternative in ("greater", "less") else ""
    replicates = headline.replicates(comparison)
    hypothesis = results.hypothesis(name, line.name, line.row) if line else results.hypothesis(name)
    if hypothesis is None:
        p = own.p if own.p_adjusted is None else own.p_adjusted
        outcome: Conclusion = "shown" if p is not None and p <= alpha else "not_shown"
        words = shared.p_words(own.p, own.p_adjusted, alpha, replicates)
    else:
        outcome = hypothesis.outcome
        words = shared.p_words(own.p, hypothesis.p_adjusted, hypothesis.alpha, replicates)
        if hypothesis.alpha != results.settings.alpha:
            words += f", against {number(hypothesis.alpha, 2)} at this look"
    return Verdict(outcome, sided + words, outcome != "shown" and own.p is not None and own.p <= alpha)


def answer_lines(results: Results, comparison: Comparison) -> list[Line]:
    """The rows whose estimates the answer gives."""
    columns = Columns(results, comparison)
    if not (comparison.answer or _tests_terms(results, comparison)):
        return []
    found = [line for each in lines.leading_contrasts(results, comparison) for line in lines.lines_of(columns, each)]
    by_visit = not comparison.answer and _is_by_visit(columns, found) and whole_effects(results, comparison)
    return [line for line in found if line.level == found[-1].level] if by_visit else found


def answer(results: Results, name: str, comparison: Comparison) -> Markup:
    group = answer_lines(results, comparison)
    caveats = dict.fromkeys(line.contrast.caveat for line in group)
    return joined([_answer(Columns(results, comparison), name, group), *caveats])


def _answer(columns: Columns, name: str, group: Sequence[Line]) -> Markup:
    results, comparison = columns.results, columns.comparison
    if comparison.answer and group:
        return _by_contrasts(columns, name, group)
    found = verdict(results, name, comparison)
    if comparison.tests.vuong:
        return _non_nested(columns, comparison.tests.vuong, found)
    if comparison.p is None:
        return markup("**No test of {} against {} could be made.**", *map(named, shared.model_order(comparison)))
    if found.outcome == "not_tested":
        return _not_tested(columns, [line for line in group if line.name == group[0].name])
    return _by_terms(columns, group, found) if _tests_terms(results, comparison) else _by_models(columns, found)


def in_brief(results: Results, name: str, comparison: Comparison) -> Markup:
    """For a table of many answers: without the reminders that its note gives once."""
    said: str = answer(results, name, comparison)
    for reminder in (finding.NOT_ABSENT, _NOT_SAME, _NOT_HELD, _NOT_ADDED, _GATE, _NO_LOOK):
        said = said.replace(literal(reminder), "")
    return Markup(" ".join(filter(None, said.split(" "))))


def _not_tested(columns: Columns, group: Sequence[Line]) -> Markup:
    described = group and markup("For description only: {}", finding.listed(columns, group))
    is_no_look = (look := columns.results.look) and look.number is None
    return joined([markup("**Not tested.** {}", _NO_LOOK if is_no_look else _GATE), described])


def _row_not_tested(columns: Columns, line: Line) -> Markup:
    """Among other rows, so that it must say which it is."""
    which = joined([lines.sides(columns, line) or line.contrast.description, lines.place(columns, line)], ", ")
    return markup(
        "**Not tested: {}**, since no α reached it. For description only, {}.", which, finding.size(columns, line)
    )


def _by_contrasts(columns: Columns, name: str, group: Sequence[Line]) -> Markup:
    verdicts = [verdict(columns.results, name, columns.comparison, line) for line in group]
    if all(each.outcome == "not_tested" for each in verdicts):
        return _not_tested(columns, group)
    said = [
        _row_not_tested(columns, line) if each.outcome == "not_tested" else _one_row(columns, line, each)
        for line, each in list(zip(group, verdicts, strict=True))[:_MOST_SENTENCES]
    ]
    if rest := verdicts[_MOST_SENTENCES:]:
        count = sum(each.shown for each in rest)
        said.append(
            markup(
                "Of {}, {} shown.",
                counted(len(rest), "further hypothesis", "further hypotheses"),
                f"{count} {'was' if count == 1 else 'were'}",
            )
        )
    return joined(said)


def _one_row(columns: Columns, line: Line, found: Verdict) -> Markup:
    """Where the interval would suggest another verdict than the test's, the reader is told why."""
    said = finding.tested(columns, line, found.shown, found.p)
    if found.adjusted:
        return joined([said, "The interval makes no allowance for the other hypotheses or looks."])
    two_sided = line.contrast.alternative == "two-sided" and line.contrast.margin is None
    if two_sided and has_interval(line.estimate) and line.is_clear != found.shown:
        return joined(
            [said, "The interval is by another method than the test, and at this borderline the test decides."]
        )
    return said


def _tests_terms(results: Results, comparison: Comparison) -> bool:
    """Whether the simpler model only leaves out terms of the mean: a column's whole effect, or interactions."""
    terms, larger = tested_terms(results, comparison), comparison.fits.get(comparison.full or "")
    if not (terms and larger) or len(comparison.restrictions) > len(larger.tested):
        return False
    of_mean = all(term_of(larger, name) for name in larger.tested)
    whole = set(whole_effects(results, comparison))
    return (
        additions.are_dropped(comparison)
        and of_mean
        and all(whole.intersection(term) if whole else len(term) > 1 for term in terms)
    )


def _by_terms(columns: Columns, group: Sequence[Line], found: Verdict) -> Markup:
    results, comparison = columns.results, columns.comparison
    whole = whole_effects(results, comparison)
    if len(group) == 1 and comparison.df == 1 and whole:
        return _one_row(columns, group[0], found)
    claim = _effect(columns, whole, group, found.shown) if whole else _interaction(columns, group)
    said = finding.claimed(claim, found.shown)
    at_last_visit = len(group) == 1 and _is_by_visit(columns, group)
    if at_last_visit:
        sizes = _at_visit(columns, group[0], found.shown)
    else:
        where = found.shown and not whole and _where_clear(columns, group)
        by_column = (list(rows) for _, rows in groupby(group, lambda line: line.contrast.variable))
        sizes = joined(
            [where, *(finding.listed(columns, rows) for rows in by_column), not group and _parameters(columns)]
        )
    overruled = not found.shown and bool(whole) and any(line.is_clear for line in group)
    reminder = _OVERRULED if overruled else finding.NOT_ABSENT if whole else _NOT_SAME
    over = "over all visits, " * at_last_visit
    return joined([markup("{} ({}{}).", strong(said), over, found.p), sizes, not found.shown and reminder])


def _at_visit(columns: Columns, line: Line, shown: bool) -> Markup:
    if not (shown and line.is_clear and line.compared):
        return finding.listed(columns, [line])
    place, than = lines.place(columns, line), finding.than(columns, [line], line.sign)
    return markup("At {} it was {}: {}.", place, than, finding.size(columns, line))


def _is_by_visit(columns: Columns, group: Sequence[Line]) -> bool:
    return bool(group) and group[0].contrast.by == finding.visit_column(columns) is not None


def _where_clear(columns: Columns, group: Sequence[Line]) -> Markup:
    """The direction of one effect, in the places where its interval is clear of no difference."""
    if len({tuple(line.compared) for line in group}) != 1 or _is_by_category(group[0]):
        return Markup()
    said = []
    for sign in (1, -1):
        if places := [lines.place(columns, line) for line in group if line.is_clear and line.sign == sign]:
            where = joined([*places[:_MOST_PLACES], len(places) > _MOST_PLACES and "others"], ", ", " and ")
            claim = finding.statement(columns, _anywhere(group[0]), sign)
            said.append(markup("{} {}, {}.", finding.at_word(columns, group[0]).capitalize(), where, claim))
    return joined(said)


def _is_by_category(line: Line) -> bool:
    return (line.contrast.quantity or "").startswith("chance of each")


def _effect(columns: Columns, whole: Sequence[str], group: Sequence[Line], shown: bool) -> Markup:
    """That the outcome depends on these columns, and which way wherever an interval is clear of no difference."""
    if not group or whole[1:]:
        together = ", taken together" if whole[1:] else ""
        names = joined(map(columns.brief, whole[:6]), ", ", " and ")
        return markup("the outcome, {}, was associated with {}{}", columns.outcome.words, names, together)
    first, clear = group[0], [line for line in group if line.is_clear and shown]
    subject, signs = finding.subject_of(columns, first.contrast), sorted({line.sign for line in clear}, reverse=True)
    by_category = _is_by_category(first)
    is_pair = len({tuple(line.compared) for line in group}) == 1 and not columns.is_number(whole[0])
    levels = (variable := columns.get(whole[0])) and variable.summary.levels
    if len(group) == 1 and _is_by_visit(columns, group):
        return finding.statement(columns, _anywhere(first), 0)
    if len(group) == 1 and clear and not by_category:
        return finding.statement(columns, first, first.sign)
    if len(clear) == len(group) and len(signs) == 1 and (is_pair or first.contrast.kind == "slope") and not by_category:
        return markup("{} throughout", finding.statement(columns, _anywhere(first), signs[0]))
    if is_pair and levels == 2:
        return finding.statement(columns, _anywhere(first), 0)
    differed = markup(
        "{} {} {}",
        subject.words,
        "changed with" if columns.is_number(whole[0]) else "differed by",
        columns.brief(whole[0]),
    )
    one_reference = len({(*line.compared[1:], lines.place(columns, line)) for line in group}) == 1
    if not (clear and first.compared and one_reference) or by_category:
        return differed
    ways = (finding.than(columns, [line for line in clear if line.sign == sign], sign) for sign in signs)
    return markup("{}, and {} {}", differed, subject.was, joined(ways, " and "))


def _anywhere(line: Line) -> Line:
    """The row without its place, for a statement about all the rows."""
    contrast = line.contrast.model_copy(update={"by": None, "at": {}, "compared": line.compared})
    return Line(line.name, contrast, "all", line.estimate, line.scale)


def _interacting(columns: Columns, group: Sequence[Line]) -> tuple[Markup, Markup]:
    """The column whose effect may be modified, and those that may modify it."""
    tested = tested_columns(columns.results, columns.comparison)
    variable = (group[0].contrast.variable if group else None) or tested[0]
    return columns.brief(variable), joined(
        (columns.brief(each) for each in tested[:6] if each != variable), ", ", " or "
    )


def _interaction(columns: Columns, group: Sequence[Line]) -> Markup:
    variable, others = _interacting(columns, group)
    return markup("the effect of {} on {} differed by {}", variable, columns.outcome.words, others)


def _by_models(columns: Columns, found: Verdict) -> Markup:
    """Where the models differ in a variance, a family or a restriction, the null hypothesis says what was found."""
    comparison = columns.comparison
    simpler, larger = map(named, shared.model_order(comparison))
    if claim := additions.claim(columns):
        said = finding.claimed(claim, found.shown)
        return joined([markup("{} ({}).", strong(said), found.p), _parameters(columns), not found.shown and _NOT_ADDED])
    if null := _null_hypothesis(comparison):
        said = markup(
            "The data {} the hypothesis that {}", "reject" if found.shown else "give no clear evidence against", null
        )
    else:
        verb = "favour" if found.shown else "give no clear evidence for"
        said = markup("The data {} the larger model, {}, over {}", verb, larger, simpler)
    unproven = not found.shown and (_NOT_HELD if null else _NOT_ADDED)
    return joined([markup("{} ({}).", strong(said), found.p), _parameters(columns), unproven])


def question(results: Results, comparison: Comparison) -> Markup:
    """The plan's, or else the one that the tested terms ask."""
    columns = Columns(results, comparison)
    if comparison.question or not _tests_terms(results, comparison):
        return joined([comparison.question]) or joined(map(named, shared.model_order(comparison)), " against ")
    if whole := whole_effects(results, comparison):
        return markup(
            "Is {} associated with {}?", columns.outcome.words, joined(map(columns.brief, whole[:6]), ", ", " or ")
        )
    variable, others = _interacting(columns, answer_lines(results, comparison))
    return markup("Does the effect of {} differ by {}?", variable, others)


def _parameters(columns: Columns) -> Markup:
    every = tested_parameters(columns.comparison)
    tested = {name: each for name, each in every.items() if not any(basis in name for basis in BASES)}
    limited = f" ({shared.confidence(columns.results)}\u00a0CI)" * any(map(has_interval, tested.values()))
    shown = [markup("{}, {}", named(key), with_interval(each)) for key, each in tested.items()]
    rest = len(shown) - _MOST_PARAMETERS
    listed = joined([*shown[:_MOST_PARAMETERS], rest > 0 and f"and {rest} more"], "; ")
    return listed and markup("{}{}: {}.", "Estimates" if shown[1:] else "Estimate", limited, listed)


def _null_hypothesis(comparison: Comparison) -> str | None:
    """The null hypothesis in words, where that takes a line or two."""
    claims = [each.words.rstrip(".") for each in comparison.restrictions]
    short = 0 < len(claims) <= 2 and sum(map(len, claims)) <= _LONGEST_HYPOTHESIS
    if not short or not all(each.startswith(("The ", "There ")) for each in claims):
        return None
    first, *rest = ("t" + each[1:] for each in claims)
    # "... is the same for B as for A, and for C as for A": what both say is said once.
    repeated = first.partition(" for ")[0] if " for " in first else ""
    return " and ".join([first, *(each.removeprefix(repeated).strip() for each in rest)])


def _non_nested(columns: Columns, vuong: Vuong, found: Verdict) -> Markup:
    comparison = columns.comparison
    first, second = map(named, comparison.models)
    if comparison.p is None:
        said = "**These data cannot tell {} from {}** (Vuong’s variance test, {}), so no p-value says which is better."
        return markup(said, first, second, p_equals(vuong.variance_p, columns.results.settings.alpha))
    if found.outcome == "not_tested":
        return _not_tested(columns, [])
    name, statistic = ("Shi’s form of Vuong’s", vuong.shi.statistic) if vuong.shi else ("Vuong’s", vuong.z_aic)
    numbers = f"{name} |z|\u00a0=\u00a0{fixed(abs(statistic or 0))}, {found.p}"
    if not found.shown:
        said = "**The data do not clearly favour either {} or {}** ({}). That does not show that they are equally good."
        return markup(said, first, second, numbers)
    better, worse = (second, first) if vuong.favours_second else (first, second)
    said = "**The data favour {} over {}** ({}). It is the nearer of the two, and may yet be wrong."
    return markup(said, better, worse, numbers)
