"""The parametric bootstrap: the distribution of G² in data simulated from the fitted smaller model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import special

from lrreport.arrays import Array, distinct_rows, tied
from lrreport.engine.model import Model
from lrreport.engine.nested import Embedding, fit_nested
from lrreport.engine.newton import ROUGH
from lrreport.inference.context import Context
from lrreport.inference.draws import Draw, draws_from, plain_draws
from lrreport.inference.fitted import Fitted
from lrreport.inference.nesting.verdict import Nesting
from lrreport.inference.replicates import Batching, replicate
from lrreport.results.base import Curve
from lrreport.results.comparison import Bootstrap

_TIE = ROUGH  # keeps the optimiser's rounding from breaking ties, such as those at a boundary or in a small table
_EVIDENCE = 0.003  # the one-sided level at which each sign of miscalibration counts
_MEAN_OFF, _TAIL_OFF = 0.02, 1.1  # the least departures that matter: of the mean G² / df, and of a tail's ratio
_LOOKS = (99, 199, 499, 999)  # the counts at which a check of chi-squared may stop
_FIRST_LOOK_BUDGET = 5e8  # nominal nanoseconds, which are spent before any look
_HINT = 0.15  # the one-sided level of a sign of miscalibration that calls for more replicates
_NEAR = (0.04, 2.5)  # times alpha: the p-values whose verdict a simulation might change
_FEWEST_DECIDING, _FEWEST_BEYOND, _WRONG_SIDE = 499, 5, 0.001  # for a headline to stop
MANY_FAILURES = 0.01  # the share of failed refits above which they may move a conclusion


@dataclass(frozen=True, eq=False)
class NullDistribution:
    values: Array  # one statistic a replicate; NaN where a refit failed

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def sound(self) -> Array:
        return np.sort(self.values[~np.isnan(self.values)])

    @property
    def failed(self) -> int:
        return len(self.values) - len(self.sound)

    @property
    def fails_often(self) -> bool:
        return self.failed > MANY_FAILURES * len(self)

    def exceeding(self, statistic: float) -> int:
        return len(self.sound) - int(np.searchsorted(self.sound, statistic - _TIE))

    def p(self, statistic: float) -> float:
        """(1 + exceedances) / (1 + replicates). Failed refits count as exceedances, so they can only raise it."""
        return (1 + self.exceeding(statistic) + self.failed) / (1 + len(self.values))

    def critical(self, alpha: float) -> float:
        """The value above which `p` is at most alpha; infinite if it never is."""
        allowed = int(alpha * (1 + len(self.values)) + 1e-9) - 1 - self.failed
        return round(float(self.sound[-1 - allowed]) + _TIE, 6) if 0 <= allowed < len(self.sound) else np.inf

    def chi2_size(self, df: int, alpha: float) -> float:
        return float(np.mean(self.sound > special.chdtri(df, alpha))) if len(self.sound) else np.nan

    def contradicts_chi2(self, g2: float, df: int, alpha: float) -> bool:
        """Whether the mean of G², its tail at alpha or its tail at the observed value is beyond Monte Carlo error.

        A departure must also be large enough to matter, or else a vast simulation would always find one.
        """
        if not (count := len(self.sound)):
            return False
        mean_tail = special.chdtrc(count * df, self.sound.sum())
        if abs(self.sound.mean() / df - 1) > _MEAN_OFF and not _EVIDENCE < mean_tail < 1 - _EVIDENCE / 3:
            return True
        for tail, value in ((alpha, special.chdtri(df, alpha)), (special.chdtrc(df, g2), g2)):
            beyond = self.exceeding(value + 2 * _TIE)
            if beyond > max(_TAIL_OFF * tail * count, 2) and special.bdtrc(beyond - 1, count, tail) < _EVIDENCE:
                return True
        return False

    def leaves_doubt(self, g2: float, df: int, alpha: float) -> bool:
        """Whether more replicates might matter: chi-squared's p is near alpha, or G² looks too large on average."""
        near = _NEAR[0] < special.chdtrc(df, g2) / alpha < _NEAR[1]
        return bool(near or special.chdtrc(len(self.sound) * df, self.sound.sum()) < _HINT)

    def decides(self, statistic: float, alpha: float) -> bool:
        """Whether its own p-value is of a known size, and plainly on one side of alpha (Gandy 2009)."""
        count, beyond = len(self), self.exceeding(statistic) + self.failed
        if count < _FEWEST_DECIDING or beyond < _FEWEST_BEYOND:
            return False
        return bool(min(special.bdtr(beyond, count, alpha), special.bdtrc(beyond - 1, count, alpha)) < _WRONG_SIDE)

    def record(self, statistic: float, df: int | None, alpha: float) -> Bootstrap:
        p, count, critical = self.p(statistic), len(self.values), self.critical(alpha)
        grid = np.linspace(0, self.sound[-1] if len(self.sound) else 0, 80)
        tail = 1 - np.searchsorted(self.sound, grid) / max(len(self.sound), 1)
        return Bootstrap(
            p=p,
            replicates=count,
            failed=self.failed,
            mc_se=np.sqrt(p * (1 - p) / count),
            chi2_size=self.chi2_size(df, alpha) if df else None,
            critical=critical,
            simulated_tail=Curve(x=grid.tolist(), y=tail.tolist()),
            chi2_tail=Curve(x=grid.tolist(), y=special.chdtrc(df, grid).tolist()) if df else None,
        )


def simulation_models(nesting: Nesting) -> tuple[Model, Model]:
    """The two models, with identical rows pooled where that leaves G² as it is and saves work."""
    smaller, larger = nesting.smaller.model, nesting.larger.model
    if larger.family.pooled(np.zeros(larger.rows, dtype=int)) is None:
        return smaller, larger
    if len(np.unique(tied(larger.predictors[0].at(np.ones((1, larger.predictors[0].size)))))) > larger.rows / 2:
        return smaller, larger  # as a numeric covariate shows at once
    offsets = (np.broadcast_to(model.predictors[0].offset, larger.rows) for model in (smaller, larger))
    first, groups = distinct_rows(np.vstack([larger.predictors[0].basis, *offsets]).T)
    if len(first) > larger.rows / 4:
        return smaller, larger
    one, other = smaller.pooled(groups, first), larger.pooled(groups, first)
    return (one, other) if one and other else (smaller, larger)


def simulate_null(
    smaller: Fitted,
    nesting: Nesting,
    context: Context,
    *,
    needed: bool,
    planned: bool = False,
    enough: Callable[[NullDistribution], bool] | None = None,
) -> NullDistribution | None:
    """None where simulation is turned off, or is too costly for a check that is not `needed`.

    Unless the plan sets their number, a check stops at the first of a few fixed counts of replicates that is `enough`.
    """
    if context.settings.replicates == 0:
        return None
    if nesting.larger.rows.is_counted:
        draws = draws_from((nesting.smaller, nesting.larger), smaller.theta)
    else:
        draws = plain_draws(simulation_models(nesting), smaller.theta)
    if not (replicates := draws.replicates(context, cost := draws.cost, needed=needed, planned=planned)):
        return None
    (one, other), draw = draws.build()
    batch, size = partial(_statistics, (one, other), draw, nesting.embedding, smaller.theta), Batching().size(other)
    may_stop = enough and not needed and context.settings.replicates is None
    looks = [count for count in _LOOKS if may_stop and count < replicates and 2 * count * cost > _FIRST_LOOK_BUDGET]
    found = NullDistribution(np.empty(0))
    for count in (*looks, replicates):
        stream = f"bootstrap from {len(found)}" if found else "bootstrap"
        more = replicate(
            batch, count - len(found), size, context, stream=stream, label="Simulating the null", cost=cost
        )
        found = NullDistribution(np.r_[found.values, more])
        if count < replicates and enough and enough(found):
            break
    return found


def _statistics(
    models: tuple[Model, Model], draw: Draw, embedding: Embedding, theta: Array, rng: np.random.Generator, count: int
) -> Array:
    sample = draw(rng, count)
    # The larger fit foretells the smaller so well that one step finishes it. A shared start can be cheaper still.
    is_shared = models[1].shares_first_step or not embedding.is_interior
    starts = theta[None] if is_shared else None, embedding.start(theta[None], models[1], sample)
    return fit_nested(models, embedding, (sample, sample), starts, ROUGH).g2
