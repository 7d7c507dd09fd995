"""The log-rank test (Mantel 1966) and Cochran, Mantel and Haenszel's test of general association.

Each is a score test of the added factor, conditional on the number of events in each table: in a stratum for a binary
response, and in a risk set for a time. Given its margins, a table's events are hypergeometric.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from lrreport.arrays import Array
from lrreport.data.levels import as_factor
from lrreport.design.coding import Evaluator
from lrreport.engine.survival.censoring import at_risk
from lrreport.engine.survival.risk_sets import time_keys
from lrreport.errors import listing, wrong
from lrreport.inference.pair import Pair
from lrreport.models.assembled import Assembled
from lrreport.models.families.cox import Cox
from lrreport.plan.syntax import Node, columns_in
from lrreport.results.comparison import Stratified

STRATIFIED = ("logrank", "cmh")

_NO_VARIANCE = 1e-9  # of the largest, along a direction in which no table compares the groups
_AUTO = "Use calibration: auto."


class Tables(NamedTuple):
    """Each is (tables, groups)."""

    sizes: Array
    events: Array


def factor_of(model: Assembled, node: Node) -> pd.Categorical:
    """A variable of the formula as groups. A number must have two values, since the model has one slope for it."""
    values = Evaluator().values(node, model.rows.frame)
    if not isinstance(values, pd.Categorical):
        if len(values) > 1 or len(np.unique(values)) > 2:
            raise wrong(f"{node} is a number, and not a factor.", "Group it with cut() or factor(), or leave it out.")
        values = as_factor(pd.Series(values[0]))
    return values.remove_unused_categories()


def strata_of(model: Assembled, variable: str) -> tuple[list[str], Array]:
    """The variables of a binomial model's terms that do not read `variable`, and each row's combination of them."""
    if not (model.spec.family == "binomial" and model.is_plain):
        raise wrong("It needs a binomial model with no further part.", "Use such a model, or leave this out.")
    _check_plain(model)
    nodes = model.spec.formula.variables
    factors = {str(node): factor_of(model, node).codes for node in nodes if variable not in columns_in(node)}
    codes = np.column_stack([np.zeros(len(model.rows), dtype=int), *factors.values()])
    return list(factors), np.unique(codes, axis=0, return_inverse=True)[1]


def _check_plain(model: Assembled) -> None:
    spec = model.spec
    if spec.random or spec.formula.offsets or spec.restrict or spec.sampling_weights:
        raise wrong("It allows for no random effect, offset, restriction or sampling weight.", "Remove them.")
    if model.rows.units_repeat and not (isinstance(cox := model.distribution, Cox) and cox.accounts_for_units):
        cause = f"It takes rows as independent, and each {model.rows.unit} has several."
        if spec.family == "cox" or not _are_strata(model):
            raise wrong(cause, "Keep one row a unit, with `where`.")


def _are_strata(model: Assembled) -> bool:
    """Matched sets and the patients of a cross-over trial may be the strata."""
    return any(columns_in(*term) == (model.rows.unit,) for term in model.spec.formula.terms)


def binomial_tables(model: Assembled, strata: Array, groups: Array, rows: Array | slice = np.s_[:]) -> Tables:
    """Rows whose group is negative are left out."""
    trials = model.rows.copies * (1.0 if model.response.trials is None else model.response.trials)
    events = model.rows.copies * model.response.y
    kept = np.arange(len(strata))[rows]
    kept, shape = kept[groups[kept] >= 0], (strata.max() + 1, max(groups.max() + 1, 2))
    cells = np.ravel_multi_index((strata[kept], groups[kept]), shape)
    return Tables(*(np.bincount(cells, each[kept], np.prod(shape)).reshape(shape) for each in (trials, events)))


def _risk_tables(cox: Cox, groups: Array) -> Tables:
    entry, exit = time_keys(cox.strata, cox.times.entry, cox.times.lower)
    times, places = np.unique(exit[cox.times.exact], return_inverse=True)
    members = [groups == group for group in range(groups.max() + 1)]
    sizes = [at_risk(times, entry[own], exit[own], cox.times.copies[own]) for own in members]
    events = [np.bincount(places, (own * cox.times.copies)[cox.times.exact], len(times)) for own in members]
    return Tables(np.column_stack(sizes), np.column_stack(events))


def tables_of(pair: Pair, test: str) -> tuple[list[str], list[str], Tables]:
    """The compared levels, the stratifying variables and the tables. Raises why the test does not fit the pair."""
    smaller, larger = pair.smaller, pair.larger
    added = larger.spec.formula.minus(smaller.spec.formula).terms
    lost = smaller.spec.formula.minus(larger.spec.formula).terms
    if not pair.nesting or lost or len(added) != 1 or len(added[0]) != 1 or smaller.spec.family != larger.spec.family:
        raise wrong("The two models must differ by one factor.", _AUTO)
    _check_plain(smaller)
    node, factor = added[0][0], factor_of(larger, added[0][0])
    levels, groups = list(map(str, factor.categories)), factor.codes.astype(int)
    if test == "cmh":
        if any(set(columns_in(*term)) & set(columns_in(node)) for term in smaller.spec.formula.terms):
            raise wrong(f"The smaller model must have no term in {listing(columns_in(node))}.", _AUTO)
        names, strata = strata_of(larger, columns_in(node)[0])
        return levels, names, binomial_tables(larger, strata, groups)
    if not isinstance(larger.distribution, Cox):
        raise wrong("It needs Cox models.", _AUTO)
    _check_plain(larger)
    if smaller.spec.formula.terms:
        raise wrong("It adjusts for no other term.", "Put the other factors in strata(), or use calibration: score.")
    return levels, list(map(str, larger.spec.formula.strata)), _risk_tables(larger.distribution, groups)


def stratified_test(pair: Pair, test: str) -> Stratified | None:
    """(O − E)ᵀV⁻(O − E), with V = Σ d (n − d) / (n − 1) · (diag s − ssᵀ) over tables of d events among n rows.

    s holds the groups' shares of a table's rows. None where no table compares the groups.
    """
    levels, strata, (sizes, events) = tables_of(pair, test)
    n, d = sizes.sum(axis=1, keepdims=True), events.sum(axis=1, keepdims=True)
    shares = sizes / np.maximum(n, 1)
    weighted = shares * d * (n - d) / np.maximum(n - 1, 1)
    values, vectors = np.linalg.eigh(np.diag(weighted.sum(axis=0)) - weighted.T @ shares)
    if not (kept := values > _NO_VARIANCE * max(values[-1], 1)).any():
        return None
    observed, expected = events.sum(axis=0), (shares * d).sum(axis=0)
    statistic, df = float((((observed - expected) @ vectors[:, kept]) ** 2 / values[kept]).sum()), int(kept.sum())
    return Stratified(
        statistic=statistic,
        df=df,
        p=special.chdtrc(df, statistic),
        method=f"stratified by {listing(strata, len(strata))}" if strata else "unstratified",
        strata=strata,
        observed=dict(zip(levels, observed, strict=True)),
        expected=dict(zip(levels, expected, strict=True)),
    )
