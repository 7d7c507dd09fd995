"""Whether the tested effect varies as much as the model says, and the test that serves where it does not.

The measure is the ratio of the effect's sandwich variance to the model's own. It sees unequal variances, heavy tails,
over- and underdispersion and omitted random slopes alike, and only as far as they bear on the test. Under the model it
is about χ²(df)/df. The check is lopsided: a ratio above one needs little evidence, since to miss it raises the error
rate and to act on it needlessly costs little power. A ratio below one needs more.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, TypeGuard

import numpy as np
from scipy import special

from lrreport.arrays import Array, sum_by
from lrreport.data.copies import central_moment
from lrreport.inference.fitted import Fitted
from lrreport.inference.pair import Pair
from lrreport.inference.tests.closed_form import f_test
from lrreport.inference.tests.multiway import ROWS, Multiway, Ways, WorkingRegression, groupings, robust_variance
from lrreport.inference.tests.robust import Sandwich, robust_test, sandwich
from lrreport.models.assembled import Assembled
from lrreport.results.comparison import Test

# One-sided levels of the check.
ABOVE = 0.2
ABOVE_BY_UNITS = 0.25  # units are fewer than rows, so the check has less power, and slopes seldom fail to vary
ABOVE_WITH_FEW = 0.1  # under `_FEWER_DF`, where the robust test costs much power
BELOW = 0.05
WITHIN = 0.05  # for rows and inner factors, which are checked where the outer units are few
_SAME_RESIDUALS = 0.05
CLEAR = 0.01  # at which a test that ignores the spread draws a warning

LEAST_EXCESS, LEAST_SHORTFALL, CLEAR_EXCESS = 1.05, 0.87, 1.2  # ratios nearer one leave a 5% test within 3.5% to 5.6%
_FEWER_DF, FEW_DF, _MANY_DF = 7, 10, 20
_LEAST_ROW_DF = 5  # fewer residuals, as of a contingency table, show a lack of fit rather than a spread
_MOST_SKEWED = 2  # the error of the ratio for exponential rows, over that for Gaussian ones
_WALD_DF = 1000  # from which Wald's form is as good as the score form, even with heavy tails
_NO_SHARE = 1e-9  # of the model's variance, below which a block does not bear on the effect
_LEAST_SHARE, _NO_SPREAD = 1e-6, 1e-14  # of the model's variance: that a sandwich must cover, and must show
_LEAST_UNIT_DF = 0.9
_MOST_HOTELLING = 8  # restrictions; with more, a covariance matrix is too noisy to invert


class Measure(NamedTuple):
    """One sandwich in the tested directions."""

    ratio: float  # to its expectation under the model, on average over the directions
    share: float  # of the model's variance, that the sandwich covers
    df: float
    directions: float  # Box's (1954) effective number of them, which is lower the more their ratios differ
    unevenness: float  # the factor by which that raises the 5% point of the model's statistic
    error: float  # of log ratio, from the blocks' own spread
    tails: float  # the variance of the blocks' squared scores, over that of Gaussian ones

    @property
    def upper_tail(self) -> float:
        return float(special.chdtrc(self.df, self.df * self.ratio * self.unevenness))

    @property
    def whole_ratio(self) -> float:
        return 1 + self.share * (self.ratio * self.unevenness - 1)


@dataclass(frozen=True)
class Spread:
    """A departure from the model's variance."""

    measure: Measure
    way: str | None  # the grouping factor that shows it, or `ROWS`; None for the independent blocks
    ways: Ways  # of the sandwich that allows for it
    by_score: bool
    dispersion: float = 1.0  # that the test in question allows for already, beyond the model
    test: Test | None = None  # None where too few units carry the effect

    @property
    def is_excess(self) -> bool:
        return self.measure.whole_ratio > 1

    @property
    def p(self) -> float:
        return self.measure.upper_tail if self.is_excess else 1 - self.measure.upper_tail

    def is_clear(self, model: Assembled) -> bool:
        """Whether it is large and beyond doubt. In a skewed family the ratio varies more than chi-squared would."""
        found = self.measure
        error = min(found.error, _MOST_SKEWED * np.sqrt(2 / found.df))
        beyond = model.is_linear or special.ndtr(-abs(np.log(found.ratio * found.unevenness)) / error) < 2 * CLEAR
        large = not 1 / CLEAR_EXCESS < found.whole_ratio < CLEAR_EXCESS
        return bool(large and beyond and self.p < CLEAR / (1 if self.is_excess else 10))


def can_be_off(pair: Pair) -> bool:
    """The mean of an independent binary or categorical row fixes its variance, and so does a hazard.

    A test of a family's shape alone is left as it is: there the smaller model's distribution is the hypothesis.
    """
    larger = pair.larger
    if not pair.nesting or pair.nesting.directions is None:
        return False
    if not pair.nesting.in_mean_only and not any(equation.column.term for equation in pair.equations):
        return False
    return (
        not _has_no_spread(larger)
        or bool(larger.effects)
        or (larger.rows.units_repeat and not larger.accounts_for_units)
    )


def _has_no_spread(model: Assembled) -> bool:
    traits, trials = model.spec.traits, model.response.trials
    binary = traits.has_trials and not model.is_quasi and (trials is None or bool((trials <= 1).all()))
    return binary or traits.support == "categories" or traits.has_risk_sets


def measure(parts: Sandwich, directions: Array, scale: float = 1.0) -> Measure | None:
    """The traces are those of Box's approximation, less each block's own term, which would bias them."""
    scores, lines = parts.along(directions)
    copies, expected, own = parts.copies, parts.expected_of(lines), parts.own_squares(lines)
    total = np.trace(expected)
    size = (scores**2).sum(axis=1)
    sizes = sum_by(parts.owner, (lines**2).sum(axis=1), len(scores))
    if total < _LEAST_SHARE or not (seen := copies @ size) > _NO_SPREAD:
        return None
    effective = even = total**2 / (expected**2).sum()
    if len(directions) > 1 and (spare := (expected**2).sum() - own) > 1e-9:
        squared_trace = (seen**2 - copies @ size**2) / (total**2 - copies @ sizes**2)
        trace_of_square = ((((scores.T * copies) @ scores) ** 2).sum() - copies @ size**2) / spare
        effective = np.clip(even * squared_trace / max(trace_of_square, 1e-300), 1, even)
    points = [special.chdtri(count, 0.05) / count for count in (effective, even)]
    # What the fit leaves of the residuals.
    left = max(1 - (parts.line_copies * parts.leverage) @ (lines**2).sum(axis=1) / total, 0)
    error = np.sqrt(copies @ (size / seen - sizes / total) ** 2) + 1e-12
    bears = sizes > _NO_SHARE * total / copies.max()
    each = size[bears] / sizes[bears]
    tails = float(central_moment(each, copies[bears], 2) / np.average(each, weights=copies[bears]) ** 2 / 2)
    ratio, df = seen / total / scale, left * total**2 / own
    return Measure(ratio, total / len(directions), df, effective, points[0] / points[1], float(error), tails)


def check(
    pair: Pair, larger: Fitted, parts: Sandwich | Multiway, *, by_pearson: bool, downwards: bool
) -> Spread | None:
    """`by_pearson` says that the test in question is scaled by the Pearson dispersion."""
    assert pair.nesting is not None and pair.nesting.directions is not None
    model, directions, blocks = pair.larger, pair.nesting.directions, pair.blocks
    groups = groupings(model)

    def measured(way: str | None, each: Sandwich) -> Measure | None:
        units = blocks if way is None else groups.get(way)
        found = measure(each, directions, larger.pearson_ratio if by_pearson else _bias_of_scale(pair, units))
        by_row = each.copies.sum() == model.rows.count
        return found if found and found.df >= (_LEAST_ROW_DF if by_row else _LEAST_UNIT_DF) else None

    names = parts.names if isinstance(parts, Multiway) else (None,)
    every = dict(zip(names, map(measured, names, parts.ways if isinstance(parts, Multiway) else [parts]), strict=True))
    outer = {way: found for way, found in every.items() if found}
    score, inside = (model.is_generalised and not model.is_linear) or model.criterion.is_penalised, None
    if groups and None in every and (not outer or outer[None].df < _MANY_DF * len(directions)):
        lines = WorkingRegression(larger)
        inner = sorted((way for way in groups if groups[way].max() > blocks.max()), key=lambda way: groups[way].max())
        each = ((way, measured(way, lines.by(way))) for way in [*inner, *[ROWS] * (not _has_no_spread(model))])
        inside = next((Spread(found, way, (way,), False) for way, found in each if _exceeds(found, WITHIN)), None)
    # An excess that the many inner units explain is better estimated from them.
    explained = inside.measure.whole_ratio if inside else 1.0
    for way, found in sorted(outer.items(), key=lambda each: each[1].upper_tail):
        usual = ABOVE + _allowance(model) if model.model.clusters is None else ABOVE_BY_UNITS
        level = (usual if found.df >= _FEWER_DF else ABOVE_WITH_FEW) / len(outer) ** 0.5
        if _exceeds(found._replace(ratio=found.ratio / explained), level):
            return Spread(found, way, (), (larger.is_separated and way is None) or (score and found.df < _WALD_DF))
    if downwards and outer and not inside and all(_falls_short(found, model) for found in outer.values()):
        way, found = max(outer.items(), key=lambda each: each[1].ratio)
        return Spread(found, way, (), score and found.df < _WALD_DF)
    return inside


def _exceeds(found: Measure | None, level: float) -> TypeGuard[Measure]:
    return found is not None and found.upper_tail < level and found.whole_ratio > LEAST_EXCESS


def _falls_short(found: Measure, model: Assembled) -> bool:
    """Heavy tails call for more evidence: a small group that lacks its share of outliers looks both quiet and low."""
    df = found.df / np.sqrt(max(found.tails, 1))
    tail = special.chdtr(df, df * found.ratio * found.unevenness)
    return found.df >= FEW_DF and found.whole_ratio < LEAST_SHORTFALL and tail < BELOW + _allowance(model)


def _allowance(model: Assembled) -> float:
    """A variance that is estimated from the same residuals moves with the sandwich, so their ratio varies less than
    chi-squared would, and the levels are raised to match."""
    return _SAME_RESIDUALS if model.is_linear and model.model.clusters is None else 0.0


def _bias_of_scale(pair: Pair, units: Array | None) -> float:
    """n / (n − p): how far maximum likelihood understates a variance. For an effect between units, they are the n."""
    larger = pair.larger
    if larger.model.clusters is not None and units is not None:
        smaller, between = (_rank_between(model, units) for model in (pair.smaller, larger))
        if between > smaller:
            return float(units.max() + 1) / max(units.max() + 1 - between, 1)
    estimated = any(predictor.size for predictor in larger.model.predictors[1:])
    return larger.rows.count / max(larger.rows.count - larger.mean_rank, 1) if estimated else 1.0


def _rank_between(model: Assembled, units: Array) -> int:
    """The dimension of the part of the mean's space that is constant within units."""
    basis = model.model.predictors[0].basis
    totals = sum_by(units, basis.T) / np.sqrt(np.bincount(units) * len(units))[:, None]
    return int(np.count_nonzero(np.linalg.eigvalsh(totals.T @ totals) > 1 - 1e-8))


def with_test(spread: Spread, pair: Pair, smaller: Fitted, larger: Fitted, own_p: float) -> Spread:
    """With the robust test. For one restriction and an excess it is no smaller than `own_p`, as its interval is no
    narrower than the model's own."""
    nesting = pair.nesting
    assert nesting is not None and nesting.directions is not None
    form, count = "Score" if spread.by_score else "Wald", len(nesting.directions)
    theta = nesting.embedding.point(smaller.theta) if spread.by_score else larger.theta
    parts = (
        sandwich(nesting.larger, theta, pair.blocks)
        if spread.by_score
        else robust_variance(larger, pair.blocks, spread.ways)
    )
    test = robust_test(nesting, theta, parts, form) if count <= _MOST_HOTELLING else None
    if count > 1 and (test is None or (test.df2 or 0) < count):
        distance = nesting.directions @ (theta + parts.step - nesting.embedding.shift)
        test = _box_test(distance, nesting.directions, parts, spread.measure, form)
    if test and count == 1 and spread.is_excess and (test.p or 0) < own_p:
        test = test.model_copy(update={"p": own_p, "method": f"The model's own p, which exceeds that of {test.method}"})
    return replace(spread, test=test)


def _box_test(distance: Array, directions: Array, parts: Sandwich | Multiway, found: Measure, form: str) -> Test | None:
    """The model's statistic over the trace of its sandwich, by Box's F (Brunner, Dette and Munk 1997)."""
    precision = np.linalg.inv((along := directions @ parts.root) @ along.T)
    spread, df2 = (precision * parts.covariance(directions)).sum(), found.df * found.directions / len(directions)
    if isinstance(parts, Sandwich):  # a direction that rests on one block shows no spread, and is given the average
        spread /= found.share
    if df2 < 1 or not spread > 1e-12:
        return None
    method = f"{form} F scaled by the trace of the CR2 sandwich over {parts.over}"
    return f_test(distance @ precision @ distance / spread, found.directions, df2, method)
