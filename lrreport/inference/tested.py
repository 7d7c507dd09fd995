"""A pair of models with its fits and tests."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from scipy import special

from lrreport.inference.fitted import Fitted, fit_model
from lrreport.inference.pair import Pair
from lrreport.inference.tests import closed_form
from lrreport.inference.tests.applicability import has_deviance_f
from lrreport.inference.tests.bootstrap import NullDistribution
from lrreport.inference.tests.multiway import Multiway, robust_variance
from lrreport.inference.tests.robust import Sandwich, has_few_units
from lrreport.inference.tests.spread import Spread
from lrreport.results.base import Finding, errors_in
from lrreport.results.comparison import Tests

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Tested:
    """A pair with its fits and tests. Where a finding refuses it, whatever came after is left out."""

    pair: Pair
    findings: tuple[Finding, ...]
    fits: tuple[Fitted, ...] = ()  # the smaller and the larger
    tests: Tests = Tests()  # noqa: RUF009 (frozen)
    calibration: str | None = None
    reason: str | None = None
    distribution: NullDistribution | None = None
    spread: Spread | None = None  # a departure from the model's variance, with the test that allows for it
    by_model: "Tested | None" = None  # under a headline that gives no intervals, the test that they follow
    # What is costly and follows from the fits alone, by name and fits. Copies of this record share it.
    _kept: dict[tuple[str, tuple[Fitted, ...]], Any] = field(default_factory=dict, repr=False)

    @property
    def for_estimates(self) -> "Tested":
        return self.by_model or self

    @property
    def refused(self) -> bool:
        return bool(errors_in(self.findings))

    def has(self, code: str) -> bool:
        return any(finding.code == code for finding in self.findings)

    def suffers(self, code: str) -> bool:
        """As `has`, but of a boundary only if it is the tested one: a nuisance variance at zero harms no test."""
        return self.pair.has(code) if code == "boundary" else self.has(code)

    @property
    def g2(self) -> float | None:
        if self.refused or self.pair.nesting is None or not self.pair.larger.has_likelihood:
            return None
        return max(2 * (self.fits[1].maximum - self.fits[0].maximum), 0.0)

    @property
    def df(self) -> int | None:
        return self.pair.nesting.df if self.pair.nesting and not self.refused else None

    @property
    def p(self) -> float | None:
        if self.calibration is None:
            return None
        if self.tests.vuong:
            return self.tests.vuong.headline_p
        return getattr(self.tests, self.calibration).p

    def _once(self, name: str, compute: Callable[[], Value]) -> Value:
        if (key := (name, self.fits)) not in self._kept:
            self._kept[key] = compute()
        return self._kept[key]

    @property
    def reported(self) -> tuple[Fitted, ...]:
        """The smaller and the larger fit as the plan states them: by REML, where only the test needed ML."""
        pairs = zip(self.fits, self.pair.reported, strict=False)
        fits = (fit if fit.assembled is stated else fit.stated or fit_model(stated) for fit, stated in pairs)
        return self._once("reported", lambda: tuple(fits))

    @property
    def sandwich(self) -> Sandwich | Multiway:
        return self._once("sandwich", lambda: robust_variance(self.fits[1], self.pair.blocks))

    @property
    def needs_robust_score(self) -> bool:
        """With few units or under separation, the robust score test holds its size better than Wald's."""
        larger, nesting = self.fits[1], self.pair.nesting
        if self.spread:
            return self.spread.by_score
        if nesting is None or nesting.directions is None or larger.assembled.is_linear:
            return False
        if isinstance(self.sandwich, Multiway):
            return False
        return larger.is_separated or larger.assembled.criterion.is_penalised or has_few_units(nesting, self.sandwich)

    def adding(self, *added: Finding, **changes: Any) -> "Tested":
        return replace(self, findings=(*self.findings, *added), **changes)


def critical_value(tested: Tested, alpha: float) -> float | None:
    """The value of twice the log-likelihood ratio at which the headline's conclusion changes, where it rests on it."""
    df, larger = tested.df, tested.fits[1]
    if tested.calibration in ("bootstrap", "randomisation") and tested.distribution:
        return tested.distribution.critical(alpha)
    if df and tested.calibration == "chi2":
        return float(special.chdtri(df, alpha))
    if df and tested.calibration == "mixture":
        from scipy.optimize import brentq

        return float(brentq(lambda g2: closed_form.mixture_tail(g2, df) - alpha, 0, special.chdtri(df, alpha)))
    if df and tested.calibration == "f" and has_deviance_f(tested.pair) and larger.assembled.is_linear:
        return ratio_for_f(larger, df * float(special.fdtri(df, larger.residual_df, 1 - alpha)))
    return None


def ratio_for_f(fit: Fitted, scaled_deviance: float) -> float:
    """Twice the log-likelihood ratio that goes with a fall in scaled deviance: exactly, for Gaussian responses."""
    if "dispersion" not in fit.assembled.designs:
        return scaled_deviance * fit.dispersion
    assert fit.deviance is not None
    return fit.assembled.rows.count * float(np.log1p(scaled_deviance * fit.dispersion / fit.deviance))
