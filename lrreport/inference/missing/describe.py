"""The record of what was missing: who, in which patterns, and how the imputed values compare with the observed."""

from typing import Any

import numpy as np
import pandas as pd

from lrreport.arrays import Array, first_rows
from lrreport.data.analysis_set import AnalysisSet
from lrreport.data.levels import text_of
from lrreport.errors import listing
from lrreport.inference.missing.chained import Chained
from lrreport.inference.missing.completed import Completed, numbers_of
from lrreport.inference.missing.grid import visit_column
from lrreport.inference.missing.incomplete import Incomplete
from lrreport.plan.syntax import columns_in
from lrreport.results.missing import ImputedColumn, Missing, Pattern, Values, VisitMeans

_MOST_PATTERNS = 10
_MOST_GROUPS = 6
_LEAST_IN_MEAN = 3  # so that no figure is one unit's own value
_LEAST_IN_QUANTILES = 10
_MOST_VALUES = 20_000  # behind the quantiles of imputed values
_QUANTILES = [0.05, 0.25, 0.5, 0.75, 0.95]


def describe_missing(incomplete: Incomplete, completed: Completed | None = None) -> Missing:
    """Without `completed`, it is what can be said before anything is drawn."""
    spec, rows, gaps = incomplete.spec, incomplete.rows, incomplete.filled.gaps
    imputer, method = incomplete.imputer, incomplete.method
    completed = completed or (incomplete.filled if method in ("value", "supplied") else None)
    by = _grouping(incomplete)
    visit = (
        visit_column(list(incomplete.specs.values())) if method in ("value", "multiple", "conditional_mean") else None
    )
    used = {name for model in incomplete.specs.values() for name in model.columns}
    names = [name for name in rows.frame.columns if name in gaps and (method != "supplied" or name in used)]
    absent = rows.frame[names].isna().to_numpy()
    many = completed is not None and incomplete.is_pooled and method != "conditional_mean"
    return Missing(
        method=method,
        assume=None if method in ("value", "supplied") else spec.assumption,
        reference={name: rows.written(name, rows.value_of(name, level)) for name, level in spec.reference.items()},
        value=None if spec.value is None else _value(incomplete),
        using=list(spec.using),
        imputations=len(completed) if completed and many else spec.imputations if gaps else None,
        imputations_planned=spec.imputations is not None or method == "supplied",
        rounds=sum(imputer.rounds) if isinstance(imputer, Chained) else None,
        incomplete=int(absent.any(axis=1).sum()),
        columns={name: _column(incomplete, name, completed) for name in names},
        by=by,
        visit=visit,
        **(
            _by_visit(rows, by, visit, names[0], completed)
            if visit and names
            else _counts(names, absent, rows.groups(by))
        ),
    )


def _value(incomplete: Incomplete) -> str:
    for name, values in incomplete.filled.values.items():
        if isinstance(column := incomplete.rows.frame[name].array, pd.Categorical):
            return str(column.categories[int(values[0, 0])])
    return text_of(incomplete.spec.value)


def _grouping(incomplete: Incomplete) -> str | None:
    """The reference's column, the allocation, or else a complete factor that is tested."""
    rows, spec = incomplete.rows, incomplete.spec
    tested = columns_in(*(node for each in incomplete.pair.equations for node in each.column.term))
    time = visit_column(list(incomplete.specs.values()))
    for name in filter(None, (*spec.reference, *spec.delta, rows.dataset.grouped_by, *tested)):
        if name in rows.frame and name != time and rows.frame[name].notna().all():
            is_own = not (time and rows.varies_within_units(name))
            if is_own and 1 < rows.frame[name].nunique() <= _MOST_GROUPS:
                return name
    return None


def _counts(labels: list[str], absent: Array, groups: dict[str, Array]) -> dict[str, Any]:
    """`absent` has a line for each unit or row, and a column for each label."""

    def tally(chosen: Array) -> dict[str, int]:
        return {level: int(chosen[members].sum()) for level, members in groups.items()}

    kinds = np.zeros(len(absent), dtype=np.intp)
    for column in absent.T:
        kinds = pd.factorize(2 * kinds + column)[0]
    first = first_rows(kinds)
    sizes = np.bincount(kinds)
    order = sorted(range(len(first)), key=lambda kind: (-sizes[kind], *absent[first[kind]]))
    patterns = [
        Pattern(missing=[labels[k] for k in np.flatnonzero(absent[first[kind]])], groups=tally(kinds == kind))
        for kind in order[:_MOST_PATTERNS]
    ]
    return {
        "sizes": tally(np.ones(len(absent), dtype=bool)),
        "counts": {label: tally(column) for label, column in zip(labels, absent.T, strict=True)},
        "patterns": patterns,
        "other_patterns": tally(np.isin(kinds, order[_MOST_PATTERNS:])) if len(order) > _MOST_PATTERNS else {},
    }


def _by_visit(rows: AnalysisSet, by: str | None, visit: str, name: str, completed: Completed | None) -> dict[str, Any]:
    y = numbers_of(rows.frame[name]).reshape(rows.unit_count, -1)
    absent, groups = np.isnan(y), rows.take(np.arange(0, y.size, y.shape[1])).groups(by)
    fields = _counts([rows.written(visit, value) for value in rows.frame[visit].iloc[: y.shape[1]]], absent, groups)
    if completed:
        y = y.copy()
        y[absent] = completed.values[name].mean(axis=0)

        def means(chosen: Array, units: Array) -> list[float | None]:
            each = zip(y[units].T, chosen[units].T, strict=True)
            return [values[own].mean() if own.sum() >= _LEAST_IN_MEAN else None for values, own in each]

        fields["visit_means"] = {
            level: VisitMeans(observed=means(~absent, units), imputed=means(absent, units))
            for level, units in groups.items()
        }
    return fields


def _column(incomplete: Incomplete, name: str, completed: Completed | None) -> ImputedColumn:
    column = incomplete.rows.frame[name]
    known = (values := numbers_of(column))[~np.isnan(values)]
    labels: dict[float, str] = dict(enumerate(column.cat.categories)) if column.dtype != float else {}
    drawn = completed.values[name] if completed else np.empty((0, 1))
    drawn = drawn[: max(_MOST_VALUES // drawn.shape[1], 1)].ravel()
    if not labels and len(distinct := np.unique(np.r_[known, drawn])) <= min(_MOST_GROUPS, len(known) / _LEAST_IN_MEAN):
        labels = {value: text_of(value) for value in distinct.tolist()}
    imputed = _values(drawn, labels) if completed else None
    method = _method(incomplete, name)
    return ImputedColumn(
        missing=len(values) - len(known), method=method, observed=_values(known, labels), imputed=imputed
    )


def _values(values: Array, labels: dict[float, str]) -> Values:
    if len(values) < _LEAST_IN_MEAN:
        return Values()
    if labels:
        return Values(shares={label: (values == code).mean() for code, label in labels.items()})
    quantiles = np.quantile(values, _QUANTILES).tolist() if len(values) >= _LEAST_IN_QUANTILES else []
    return Values(mean=values.mean(), quantiles=quantiles)


def _method(incomplete: Incomplete, name: str) -> str:
    imputer, larger = incomplete.imputer, incomplete.pair.larger.name
    if incomplete.method in ("value", "supplied"):
        return "one value" if incomplete.method == "value" else "imputed elsewhere"
    if not isinstance(imputer, Chained):
        return f"the model {larger!r}"
    for each in imputer.equations:
        if each.name == name:
            clustered = ", with random intercepts" * (each.clusters is not None)
            return each.kind.words + clustered + (f", once for each {each.constant_in}" if each.constant_in else "")
    if name == imputer.outcome.roles.response:
        return f"the model {larger!r}" + ", with a freer variance" * imputer.is_widened
    return f"derived from {listing(columns_in(incomplete.rows.dataset.spec.derive[name]))}"
