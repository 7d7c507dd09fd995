"""The data: rows from file to analysis set, the variables, and balance."""

from collections.abc import Iterator, Sequence

from lrreport.errors import counted
from lrreport.plan.dates import iso_date
from lrreport.report.document import Document
from lrreport.report.markup import Markup, blocks, code, joined, markup, named
from lrreport.report.numbers import fixed, number, percent, whole
from lrreport.report.sections import shared
from lrreport.results import Results
from lrreport.results.comparison import Comparison
from lrreport.results.data import RowStep, Summary, Variable

_MOST_LEVELS = 8
_MOST_GROUPS = 8


def account_table(doc: Document, results: Results, key: str) -> Markup:
    """The data's own steps, then what each analysis adds. Those with the same steps share their lines."""
    data = results.data[key]
    further: dict[str, tuple[list[RowStep], list[str]]] = {}
    for name, analysis in results.analyses:
        if analysis.data == key and (steps := [each for each in analysis.account if each not in data.account]):
            further.setdefault(repr(steps), (steps, []))[1].append(name)
    last = data.account[-1] if data.account else None
    groups = list(last.groups) if last else []
    rows = list(_steps("All" if further else None, data.account, None, bool(data.unit), groups))
    for steps, comparisons in further.values():
        rows += _steps(shared.names(comparisons), steps, last, bool(data.unit), groups)
    if len(rows) < 2:
        return Markup()
    header = ["Analyses", "Step", "Rows removed", "Rows left", "Units left", *groups]
    note = groups and markup("The last columns give the units left in each level of {}.", named(data.grouped_by))
    return doc.table("From the file to the analysis sets.", header, rows, note, align="ll", keys=2 if further else 1)


def _steps(
    whose: object, steps: Sequence[RowStep], before: RowStep | None, units: bool, groups: list[str]
) -> Iterator[list[object]]:
    for step in steps:
        is_sum = step.step.startswith("Cells summed")
        removed = whole(before.rows - step.rows) if before and before.rows >= step.rows and not is_sum else None
        left = [whole(step.groups.get(level, 0)) if step.groups else None for level in groups]
        yield [whose, step.step, removed, whole(step.rows), whole(step.units) if units else None, *left]
        before = step


def variables_table(doc: Document, results: Results, key: str) -> Markup:
    data = results.data[key]
    rows = [
        [_variable_name(name, each), each.type + "†" * (not each.declared), whole(each.missing), _described(each)]
        for name, each in data.variables.items()
    ]
    inferred = not all(each.declared for each in data.variables.values())
    notes = [
        bool(data.frequencies) and "Each row of the file counts once here, whatever its frequency.",
        inferred and "† The plan does not declare this type; it was inferred from the data.",
    ]
    note = joined(notes) or None
    source = joined([data.file or "the data supplied", data.where and code(data.where)], " where ")
    return doc.table(
        markup("The variables of {}.", source), ["Variable", "Type", "Missing", "Summary"], rows, note, align="llrl"
    )


def _variable_name(name: str, variable: Variable) -> Markup:
    label = name if (variable.label or name).casefold() == name.casefold() else f"{name}: {variable.label}"
    return joined(
        [label, variable.units and f"({variable.units})", variable.derived and markup("= {}", code(variable.derived))]
    )


def _described(variable: Variable) -> str:
    summary = variable.summary
    if variable.type == "date" and summary.mean is not None:
        days = (summary.median, summary.min, summary.max)
        return "Median {}, range {} to {}".format(*(iso_date((day or 0) // 1) for day in days))
    if summary.mean is None and summary.max is not None:
        return f"Follow-up, in part censored; range {_tidy(summary.min)} to {_tidy(summary.max)}"
    if summary.mean is not None and not summary.counts:
        spread = f"median {_tidy(summary.median)}, range {_tidy(summary.min)} to {_tidy(summary.max)}"
        return f"Mean {number(summary.mean)} (SD {number(summary.sd)}); {spread}"
    roles = {variable.reference: " (reference)", variable.event: " (event)"}
    return _counts(summary, roles) or (counted(summary.levels, "distinct value") if summary.levels else "")


def _tidy(value: float | None) -> str:
    return whole(value) if value is not None and value == round(value) else number(value)


def _counts(summary: Summary, roles: dict[str | None, str]) -> str:
    counts = list((summary.counts or {}).items())[:_MOST_LEVELS]
    parts = [f"{shared.shortened(level, 80)}{roles.get(level, '')}:\u00a0{count:,}" for level, count in counts]
    if counts and (rest := max(summary.levels or 0, len(summary.counts or {})) - len(counts)):
        parts.append(counted(rest, "other level"))
    return "; ".join(parts)


def balance_tables(doc: Document, results: Results, key: str) -> Markup:
    """One table for each compared variable, shown once however many comparisons share it."""
    distinct: dict[tuple[str, str], tuple[Comparison, list[str]]] = {}
    for name, comparison in results.comparisons.items():
        for variable, balance in comparison.balance.items():
            if comparison.data == key and balance.covariates:
                distinct.setdefault((variable, balance.model_dump_json()), (comparison, []))[1].append(name)
    return blocks(
        _balance_table(doc, variable, whose, results, comparison)
        for (variable, _), (comparison, whose) in distinct.items()
    )


def _balance_table(doc: Document, variable: str, whose: list[str], results: Results, comparison: Comparison) -> Markup:
    balance, repeated = comparison.balance[variable], comparison.units != comparison.rows
    groups = list(balance.groups)[:_MOST_GROUPS]
    rows = [
        [name, *(_in_group(row.by_group.get(group)) for group in groups), fixed(row.standardised_difference)]
        for name, row in balance.covariates.items()
    ]
    header = ["Covariate", *(f"{group} (n\u00a0=\u00a0{balance.groups[group]:,})" for group in groups)]
    note = [
        shared.source_line(results, comparison),
        f"Cells give mean (SD), or {balance.counted} by level.",
        repeated
        and balance.counted == "units"
        and "Each unit counts once: with its mean of a number, and at each level it has.",
        "The standardised difference is the largest over levels and groups.",
        bool(balance.outside_overlap)
        and f"Covariates all but rule out a group for {percent(balance.outside_overlap, 1)} of {balance.counted}.",
        len(groups) < len(balance.groups) and f"The first {len(groups)} of {len(balance.groups)} groups are shown.",
    ]
    caption = markup("Balance of covariates across {}, in {}.", named(variable), shared.names(whose))
    align = "l" * len(header)
    return doc.table(caption, [*header, "Standardised difference"], rows, joined(note), align)


def _in_group(summary: Summary | None) -> str | None:
    if summary is None:
        return None
    return _counts(summary, {}) or f"{number(summary.mean)} ({number(summary.sd)})"
