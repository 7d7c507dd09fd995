"""Whether the groups of a contrast are alike enough for the data, and not only the model, to compare them."""

from itertools import combinations
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from lrreport.arrays import Array
from lrreport.data.copies import COPIES, copies_in, level_counts, sample_variance
from lrreport.data.describe import summarise
from lrreport.data.levels import text_of
from lrreport.design.matrix import build_design
from lrreport.engine.families.binomial import Binomial
from lrreport.engine.links import link_named
from lrreport.engine.model import Sample
from lrreport.engine.predictor import Predictor
from lrreport.engine.regression import Regression
from lrreport.inference.contrasts.groups import trials_of
from lrreport.models.assembled import Assembled
from lrreport.plan.formula import Formula
from lrreport.plan.syntax import Name, columns_in
from lrreport.results.base import Finding
from lrreport.results.data import Balance, BalanceRow

_MOST_ROWS = 50_000  # for the propensity model; more would not change its verdict
_LOPSIDED = np.log(40)  # the distance from the overall log odds beyond which a row lies outside the overlap
_POOR_OVERLAP, _BEYOND_CHANCE = 0.1, 0.001  # the share outside, and the propensity model's p-value, for a warning
_ROWS_A_COEFFICIENT = 5


def balance(model: Assembled, variable: str, levels: list[float | str]) -> tuple[Balance, list[Finding]] | None:
    """None where the compared values are not groups of the data, or there is no other covariate."""
    covariates = columns_in(*model.spec.formula.variables)
    covariates = tuple(name for name in covariates if name not in (variable, model.rows.unit))
    frame = model.rows.frame[[variable, *covariates]].reset_index(drop=True)
    if not covariates or not all((frame[variable] == level).any() for level in levels):
        return None
    if frame[variable].dtype == float and frame[variable].nunique() > len(levels):
        return None
    counted, copies = _counted(model)
    frame = frame.assign(**{COPIES: copies}).set_axis(model.rows.units)
    members = {text_of(level): (frame[variable] == level).to_numpy() for level in levels}
    table = {}
    for name in covariates:
        groups = {level: _once_a_unit(model, frame[name][member], copies[member]) for level, member in members.items()}
        table[name] = BalanceRow(
            by_group={level: summarise(*group) for level, group in groups.items()},
            standardised_difference=_standardised_difference(list(groups.values())),
        )
    reference, *others = members.values()
    each = [_outside_overlap(model, frame, covariates, one, reference) for one in others]
    outside, p = max(each, key=lambda found: np.nan_to_num(found[0]))
    sizes = {
        level: model.rows.units_in(member) if model.rows.unit else int(copies[member].sum())
        for level, member in members.items()
    }
    record = Balance(groups=sizes, counted=counted, covariates=table, outside_overlap=outside)
    if not (outside >= _POOR_OVERLAP and p <= _BEYOND_CHANCE):
        return record, []
    return record, [
        Finding(
            code="poor_overlap",
            severity="warning",
            message=f"For {outside:.0%} of the {counted} the covariates all but rule out one group of {variable}, so "
            "the contrast rests there on the model's form and not on like being compared with like.",
            remedy="Restrict the population to where the groups overlap, in a sensitivity variant.",
        )
    ]


def _counted(model: Assembled) -> tuple[Literal["rows", "units", "trials"], Array]:
    """What the table counts, and how many of those each row stands for."""
    copies, trials = model.rows.copies, trials_of(model)
    if model.rows.unit:
        return "units", copies
    return ("rows", copies) if (trials == 1).all() or (trials % 1).any() else ("trials", copies * trials)


def _size(column: pd.Series, copies: Array) -> int:
    """Of a group, from a column indexed by unit."""
    return int(copies[~column.index.duplicated()].sum())


def _once_a_unit(model: Assembled, column: pd.Series, copies: Array) -> tuple[pd.Series, Array]:
    """Of a column indexed by unit: each unit's mean of a number, or each level of a factor that the unit has."""
    if not model.rows.units_repeat:
        return column, copies
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column[~pd.MultiIndex.from_arrays([column.index, column]).duplicated()]
    else:
        column = _unit_means(column, copies)
    return column, np.ones(len(column))


def _unit_means(column: pd.Series, copies: Array) -> pd.Series:
    return (column * copies).groupby(level=0).sum() / pd.Series(copies, column.index).groupby(level=0).sum()


def _standardised_difference(groups: list[tuple[pd.Series, Array]]) -> float:
    moments: list[tuple[Any, Any]]
    if isinstance(groups[0][0].dtype, pd.CategoricalDtype):
        means = [level_counts(*group).to_numpy() / _size(*group) for group in groups]
        moments = [(mean, mean * (1 - mean)) for mean in means]
    else:
        numbers = [(column.to_numpy(), copies) for column, copies in groups]
        moments = [(np.average(x, weights=copies), sample_variance(x, copies)) for x, copies in numbers]
    with np.errstate(all="ignore"):
        each = [np.abs(one - other) / np.sqrt((v + w) / 2) for (one, v), (other, w) in combinations(moments, 2)]
    return float(np.nan_to_num(each, posinf=np.inf).max())


def _outside_overlap(
    model: Assembled, frame: pd.DataFrame, covariates: tuple[str, ...], one: Array, other: Array
) -> tuple[float, float]:
    """The share of those counted whose odds of being in `one` are 40 times from the overall odds, and the p-value of
    the logistic model behind them. Few rows separate by chance, so the test is discounted for repeated units."""
    rows = np.flatnonzero(one | other)
    if len(rows) > _MOST_ROWS and not model.rows.is_counted:
        rows = np.sort(np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False))
    y, copies = one[rows].astype(float), copies_in(frame)[rows]
    if not 0 < (mean := np.average(y, weights=copies)) < 1:
        return np.nan, 1.0
    design = build_design(Formula(None, tuple((Name(name),) for name in covariates)), frame.iloc[rows])
    if (count := copies.sum()) < _ROWS_A_COEFFICIENT * design.rank:  # so few rows would be told apart by chance
        return np.nan, 1.0
    propensity = Regression(Binomial(link_named("logit")), [Predictor("mean", design.basis, design.offset)])
    fits = propensity.fit(Sample(y[None], copies[None]), tolerance=1e-4)
    outside = np.abs(propensity.eta(fits.theta)[0] - special.logit(mean)) > _LOPSIDED
    g2 = 2 * (fits.loglik[0] + count * (special.entr(mean) + special.entr(1 - mean)))
    shares = pd.Series(outside[0], frame.index[rows])
    share = _unit_means(shares, copies).mean() if model.rows.unit else np.average(shares, weights=copies)
    return float(share), float(special.chdtrc(max(design.rank - 1, 1), g2 * model.rows.units_in(rows) / count))
