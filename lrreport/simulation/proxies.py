"""Columns that follow the allocation, as a dose does, and through which a blinded run would show the effect."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from lrreport.arrays import Array, first_rows, ranks_within
from lrreport.plan import schema
from lrreport.plan.syntax import columns_in
from lrreport.plan.usage import column_uses, columns_behind, fitted_models, stack_column

_LEVEL = 1e-3  # the chance that a column measured before randomisation is taken to follow it
_ALL_BUT_REPEATS = 0.75  # an R² that counts without a test, since among a dozen units no test has power
_FEWEST_SPARE = 4  # units beyond one an arm; with fewer, every column has such an R²
_COMMONEST = 10  # values that are tried singly, such as a dose of 0, a code for missing, or "none"


def suspects(plan: schema.Plan, source: str) -> tuple[set[str], set[str]]:
    """The columns whose link to an outcome a run would show, and those of them that are outcomes too.

    Left out are outcomes that nothing else reads, and what lays out the rows: the unit, the key and the time.
    """
    data, models = plan.sources[source], [each.model for each in fitted_models(plan, source)]
    outcomes = columns_behind(data, columns_in(*filter(None, (model.formula.response for model in models))))
    explaining = {name for model in models for name in model.covariates}
    uses = column_uses(plan, source)
    explaining |= {use.column for use in uses if use.place.endswith(".where")}
    read = {use.column for use in uses if ".derive." not in use.place} - outcomes
    layout = {plan.allocation, data.unit, *data.key, data.features and data.features.sample}
    layout |= {stack_column(plan, source)}
    layout |= {model.correlation.time for model in models if model.correlation}
    found = {name for name in columns_behind(data, read | explaining) if name not in layout}
    return found, found & outcomes


def follows(values: pd.Series, arms: Array, units: Array, *, is_outcome: bool = False) -> bool:
    """Whether a column differs between the arms, in its values or in where it is missing. An arm of −1 is unknown.

    Each of several scores is averaged within units and compared by (n − 1) R² ~ χ²(arms − 1), the permutation test's
    limit, with Bonferroni's correction. An outcome must all but repeat the allocation: a test would be of the effect.
    """
    known = arms >= 0
    codes, units = pd.factorize(values, sort=True)[0][known] + 1, pd.factorize(units[known])[0]
    first = first_rows(units)
    arms = pd.factorize(arms[known][first])[0]
    sizes, rows = np.bincount(arms), np.bincount(units)
    if len(sizes) < 2 or len(arms) < len(sizes) + _FEWEST_SPARE:
        return False
    visits = ranks_within(units)
    shares = []
    for score in _scores(codes):
        # Centred at each visit, so that a column is not blamed for one arm's having more visits.
        means = np.bincount(units, score - (np.bincount(visits, score) / np.bincount(visits))[visits]) / rows
        if not np.allclose(means := means - means.mean(), 0):
            shares.append((np.bincount(arms, means) ** 2 / sizes).sum() / (means @ means))
    if (share := max(shares, default=0)) >= _ALL_BUT_REPEATS or is_outcome:
        return bool(share >= _ALL_BUT_REPEATS)
    p = min(special.chdtrc(len(sizes) - 1, (len(arms) - 1) * share), _independence(codes[first], arms))
    return bool(p * (len(shares) + 1) < _LEVEL)


def _scores(codes: Array) -> Iterator[Array]:
    """The rank, its distance from the middle, the quartiles, being missing, and having each of the commonest values."""
    counts = np.bincount(codes)
    ranks = ((np.cumsum(counts) - counts / 2) / len(codes))[codes]
    yield from (ranks, np.abs(ranks - 0.5), *(ranks > cut for cut in (0.25, 0.5, 0.75)), codes == 0)
    yield from (codes == code for code in np.argsort(-counts, kind="stable")[:_COMMONEST] if counts[code] > 1)


def _independence(codes: Array, arms: Array) -> float:
    """The p-value of Pearson's test, which finds a column of many levels that each lie in one arm, as sites may."""
    levels = pd.factorize(codes)[0]
    table = np.zeros((levels.max() + 1, arms.max() + 1))
    np.add.at(table, (levels, arms), 1)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / len(arms)
    df = (table.shape[0] - 1) * (table.shape[1] - 1)
    return float(special.chdtrc(df, ((table - expected) ** 2 / expected).sum())) if df else 1.0


def donor_rows(units: Array, rng: np.random.Generator) -> Array:
    """For each row, the same visit of another unit drawn at random, or that unit's last."""
    units = pd.factorize(units)[0]
    counts, visits = np.bincount(units), ranks_within(units)
    donors = rng.permutation(len(counts))[units]
    return np.argsort(units, kind="stable")[
        (np.cumsum(counts) - counts)[donors] + np.minimum(visits, counts[donors] - 1)
    ]


def hides_a_test(plan: schema.Plan) -> bool:
    """False where the plan only has comparisons of other things than its allocation, whose real results would show."""

    def tests_allocation(comparison: schema.Comparison) -> bool:
        data = plan.sources[comparison.data]
        if any(plan.allocation in join.on for join in data.join):
            return True

        def hidden(names: tuple[str, ...]) -> bool:
            return plan.allocation in columns_behind(data, names)

        one, other = (plan.models[name] for name in comparison.models)
        terms = set(one.formula.terms) ^ set(other.formula.terms)
        compared = tuple(each.variable for each in comparison.contrasts.values() if each.variable)
        if not terms:  # the models differ in a restriction, a variance or a family
            return hidden((*one.columns, *other.columns))
        return hidden((*columns_in(*(node for term in terms for node in term)), *compared))

    return len(plan.comparisons) < len(plan.analyses) or any(map(tests_allocation, plan.comparisons.values()))
