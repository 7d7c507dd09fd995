"""Estimators over many completed data sets. Coefficients, contrasts, means and figures all go through them."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from lrreport.arrays import Array, pieces
from lrreport.inference.contrasts.targets import Standardised
from lrreport.inference.fitted import Fitted, fit_model
from lrreport.inference.intervals.estimates import Estimator, Wanted, with_limits
from lrreport.inference.intervals.reference import Hypothesis, Variance
from lrreport.inference.missing.fits import ImputedFits
from lrreport.inference.missing.pooling import Joined, jackknife_covariance, rubin, total_covariance
from lrreport.models.assembled import Assembled
from lrreport.results.base import Estimate

_SEPARATED = "separation in some completed data sets"
_VAST = 1e3  # the variance of a standardised coefficient without units, or a ratio of variances, that shows separation
_PROBES = 3  # sets on which a contrast must be the same function of θ, before it counts as the same on all
_KEPT_CELLS = 2_000_000  # of the jackknife's weights at one time


@dataclass(frozen=True, eq=False, kw_only=True)
class Joining(Estimator):
    """`fit` is that of one completed set. It says what can be estimated at all, and with how many df."""

    is_pooled = True

    @abstractmethod
    def joined(self, wanted: Wanted, variance: Variance) -> tuple[Joined, str] | Estimate:
        """With the method in words; or else an estimate that says why there are no limits."""

    @abstractmethod
    def covariance(self, wanted: Sequence[Wanted], variance: Variance) -> Array: ...

    def can_profile(self, count: int, variance: Variance = "model") -> bool:
        return False

    def wald(self, wanted: Wanted, hypothesis: Hypothesis, variance: Variance = "model") -> Estimate:
        with np.errstate(all="ignore"):
            found = self.joined(wanted, variance)
        if isinstance(found, Estimate):
            return found
        (value, se, df, fraction, error), method = found
        estimate = with_limits(wanted, hypothesis, value, se, df, method)
        return Estimate(**dict(estimate) | {"missing_information": fraction, "mc_error": error})

    def correlation(self, wanted: Sequence[Wanted], variance: Variance) -> tuple[Array, float]:
        covariance, each = self.covariance(wanted, variance), (self.joined(one, variance) for one in wanted)
        df = min(one[0].df for one in each if not isinstance(one, Estimate))
        return covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance))), df


@dataclass(frozen=True, eq=False, kw_only=True)
class Rubin(Joining):
    imputed: ImputedFits
    averages_own_rows: bool = True  # else every set's predictions are averaged over the first set's covariates

    @cached_property
    def _single(self) -> dict[int, Estimator]:
        return {0: Estimator(self.imputed.first, self.blocks, self.reference)}

    def single(self, index: int) -> Estimator:
        """Under the fit to one set."""
        return self._single.get(index) or Estimator(self.imputed.member(index), self.blocks, self.reference)

    def for_figure(self) -> Self:
        return replace(self, averages_own_rows=False)

    def refitted(self, model: Assembled) -> Self:
        fit = fit_model(model)
        return replace(self, fit=fit, imputed=ImputedFits(fit, self.imputed.completed, self.imputed.context))

    def within(self, variance: Variance) -> Array:
        """(sets, p, p)."""
        if variance != "robust":
            return self.imputed.variances.covariance
        return self.imputed.sandwiches(self.blocks, self.reference.ways)

    @cached_property
    def separated(self) -> int:
        """In how many sets some rows are predicted perfectly, which leaves a coefficient with a vast variance."""
        if not self.fit.model.family.link.unit_free:
            return 0
        variances = np.diagonal(self.within("model"), axis1=1, axis2=2)[:, self.fit.model.blocks["mean"]]
        return int((variances > _VAST).any(axis=1).sum())

    def _differs(self, wanted: Wanted) -> bool:
        """Whether it is another function of θ in each set, as an average of predictions over imputed covariates is."""
        if wanted.under is None or not self.averages_own_rows:
            return False
        if wanted.further or wanted.variance is not None:
            return True
        if not self.imputed.completed.gaps.keys() & wanted.rests_on:
            return False
        theta, probes = self.imputed.first.theta[None], range(1, min(len(self.imputed), 1 + _PROBES))
        own, others = np.column_stack(wanted.target(theta)), (wanted.under(self.single(k)).target for k in probes)
        return not all(
            np.allclose(np.column_stack(each(theta)), own, 1e-9, 1e-9 * np.abs(own).max()) for each in others
        )

    @cached_property
    def _found(self) -> dict[tuple[int, Variance], tuple[object, Array, Array]]:
        return {}

    def _each(self, wanted: Wanted, variance: Variance) -> tuple[Array, Array]:
        """Each set's value and variance."""
        if (key := (id(wanted.target), variance)) not in self._found:
            if self._differs(wanted):
                values, variances = np.array([self._in_set(wanted, k, variance) for k in range(len(self.imputed))]).T
            else:
                values, gradients = wanted.target(self.imputed.fits.theta)
                variances = np.vecdot(gradients, np.matvec(self.within(variance), gradients))
            self._found[key] = wanted.target, values, variances  # the target is kept so that its id stays its own
        return self._found[key][1:]

    def _in_set(self, wanted: Wanted, index: int, variance: Variance) -> tuple[float, float]:
        assert wanted.under is not None
        own = wanted.under(single := self.single(index))
        value, gradient = (part[0] for part in own.target(single.fit.theta[None]))
        if own.further or own.variance is not None:
            return value, single.spread(own, gradient, variance)[0] ** 2
        return value, gradient @ self.within(variance)[index] @ gradient

    def joined(self, wanted: Wanted, variance: Variance) -> tuple[Joined, str] | Estimate:
        own = (first := self.single(0)).wald(wanted, Hypothesis(0.05), variance)
        if own.estimate is None:
            return Estimate(note=_SEPARATED if own.infinite else own.note)
        if self.separated and (spread := self._each(wanted, "model")[1]).max() > _VAST * spread.min():
            return Estimate(note=_SEPARATED)
        values, variances = self._each(wanted, variance)
        if not np.isfinite(values + variances).all():
            return Estimate(note="not estimable in some completed data sets")
        if own.se is None:
            return Estimate(estimate=wanted.shown(values.mean()), note=own.note)
        _, df, method = first.spread(wanted, wanted.target(first.fit.theta[None])[1][0], variance)
        return rubin(values, variances, df), "Rubin's rules" + "".join(method.partition(",")[1:])

    def covariance(self, wanted: Sequence[Wanted], variance: Variance) -> Array:
        """Within sets, the first set's correlations stand for all."""
        values, variances = map(np.array, zip(*(self._each(each, variance) for each in wanted), strict=True))
        errors = np.sqrt(variances.mean(axis=1))
        return total_covariance(values.T, self.single(0).correlation(wanted, variance)[0] * np.outer(errors, errors))

    def averaged(self) -> Self:
        """With the mean θ and its total covariance as the fit, for the parameters that a part describes by itself."""
        return replace(
            self, fit=_Averaged(self.fit.assembled, self.imputed.fits.theta.mean(axis=0), np.nan, True, of=self)
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class _Averaged(Fitted):
    of: Rubin

    @cached_property
    def covariance(self) -> Array:
        return total_covariance(self.of.imputed.fits.theta, self.of.within("model").mean(axis=0))

    @cached_property
    def pearson_ratio(self) -> float:
        return float(self.of.imputed.variances.scale.mean())


@dataclass(frozen=True, eq=False, kw_only=True)
class Jackknife(Joining):
    without: Array  # (units, p): θ from the whole procedure without each unit

    def _values(self, wanted: Wanted) -> Array:
        """An average of predictions leaves the unit out too."""
        target, units = wanted.target, self.fit.assembled.rows.units
        if not isinstance(target, Standardised):
            return target(self.without)[0]
        parts = pieces(len(self.without), len(units), _KEPT_CELLS)
        return np.concatenate([target(self.without[s], units != np.arange(s.start, s.stop)[:, None])[0] for s in parts])

    def joined(self, wanted: Wanted, variance: Variance) -> tuple[Joined, str] | Estimate:
        value, gradient = (part[0] for part in wanted.target(self.fit.theta[None]))
        if not gradient[self.fit.model.blocks["mean"]].any():
            return Estimate(estimate=wanted.shown(value), note=None if gradient.any() else "fixed by the model")
        se = np.sqrt(jackknife_covariance(self._values(wanted)[:, None])[0, 0])
        if not se > 0:
            return Estimate(estimate=wanted.shown(value), note="too few units for a standard error")
        return Joined(value, se, len(self.without) - 1), "jackknife"

    def covariance(self, wanted: Sequence[Wanted], variance: Variance) -> Array:
        return jackknife_covariance(np.array([self._values(each) for each in wanted]).T)
