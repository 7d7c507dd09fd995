"""The tests of one pair of models, and the rule that picks the headline among them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from lrreport.inference import closed_form, conditions
from lrreport.inference.applicability import TESTS, has_deviance_f, obstacle, refusal
from lrreport.inference.bootstrap import NullLaw, simulate_null
from lrreport.inference.context import Context
from lrreport.inference.fitted import Fitted, fit_model, fit_pair
from lrreport.inference.pair import Pair
from lrreport.inference.robust import Sandwich, robust_test, sandwich
from lrreport.plan.schema import Calibration
from lrreport.results.base import Finding
from lrreport.results.comparison import Test, Tests

_MANY_UNITS = 30  # degrees of freedom of the sandwich

IRREGULAR = {
    "unidentified": "a parameter has no meaning under the smaller model",
    "boundary": "the smaller model lies on a boundary",
    "separation": "some rows are predicted perfectly",
    "sparse": "the outcomes are sparse",
    "weakly_identified": "some parameters are weakly identified",
}
_DOUBTS = {
    "dependence": "The test treats the rows of a unit as independent.",
    "slope_varies": "The test ignores that the effect varies between units.",
    "overdispersion": "The test ignores overdispersion.",
    "boundary": "The test ignores the boundary.",
    "separation": "Large-sample theory fails under separation.",
    "miscalibrated": "Simulation contradicts the large-sample law.",
    "sparse": "The outcomes are too sparse for large-sample theory.",
}


@dataclass(frozen=True, eq=False)
class Tested:
    """A pair with its fits and tests. Where a finding refuses it, whatever came after is left out."""

    pair: Pair
    findings: tuple[Finding, ...]
    fits: tuple[Fitted, ...] = ()  # the smaller and the larger
    tests: Tests = Tests()  # noqa: RUF009 (frozen)
    calibration: str | None = None
    reason: str | None = None
    law: NullLaw | None = None

    @property
    def refused(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    def has(self, code: str) -> bool:
        return any(finding.code == code for finding in self.findings)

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
        return (
            None
            if self.calibration is None or self.has("indistinguishable")
            else getattr(self.tests, self.calibration).p
        )

    @cached_property
    def reported(self) -> tuple[Fitted, ...]:
        """The smaller and the larger fit as the plan states them: by REML, where only the test needed ML."""
        stated = {model.name: model for model in self.pair.stated}
        return tuple(fit if fit.assembled is stated[fit.name] else fit_model(stated[fit.name]) for fit in self.fits)

    @cached_property
    def sandwich(self) -> Sandwich:
        return sandwich(self.fits[1].assembled, self.fits[1].theta, self.pair.blocks)

    @property
    def needs_robust_score(self) -> bool:
        """With few units or under separation, the robust score test holds its size better than Wald's.

        For a linear model the two are the same.
        """
        larger, nesting = self.fits[1], self.pair.nesting
        if nesting is None or nesting.directions is None or larger.assembled.is_linear:
            return False
        return larger.is_separated or self.sandwich.df(nesting.directions) < _MANY_UNITS

    def adding(self, *findings: Finding, **changes: Any) -> "Tested":
        """A copy that keeps what has been computed already."""
        changed = replace(self, findings=(*self.findings, *findings), **changes)
        vars(changed).update({name: vars(self)[name] for name in ("reported", "sandwich") if name in vars(self)})
        return changed


def calibrate(pair: Pair, planned: Calibration, context: Context, fits: tuple[Fitted, Fitted] | None = None) -> Tested:
    """Fit both models unless `fits` are given, run every test that applies, and choose the headline."""
    tested = Tested(pair, pair.findings)
    if pair.refused:
        return tested
    if refused := refusal(pair, planned, context.settings):
        return tested.adding(refused)
    fits = fits or fit_pair(pair)
    tested = tested.adding(*filter(None, (fit.failure for fit in fits)), fits=fits)
    if tested.refused:
        return tested
    tested = tested.adding(
        *conditions.separation(*fits), *(f for fit in fits for f in fit.assembled.findings(fit.theta))
    )
    return _calibrate_nested(tested, planned, context) if pair.nesting else _calibrate_non_nested(tested, context)


def _calibrate_non_nested(tested: Tested, context: Context) -> Tested:
    from lrreport.inference.vuong import vuong_test

    vuong, findings = vuong_test(tested.pair, tested.fits[0], tested.fits[1], context)
    reason = "Neither model is a special case of the other, so G² has no reference law."
    return tested.adding(*findings, tests=Tests(vuong=vuong), calibration="vuong", reason=reason)


def _calibrate_nested(tested: Tested, planned: Calibration, context: Context) -> Tested:
    pair, (smaller, larger), settings = tested.pair, tested.fits, context.settings
    assert pair.nesting is not None
    valid = {test for test in TESTS if not obstacle(pair, test, settings)}
    weak = conditions.weak_identification(larger)
    tested = tested.adding(*conditions.sparseness(pair, smaller), *weak)
    if pair.smaller.spec.family == pair.larger.spec.family:
        tested = tested.adding(*conditions.overdispersion(larger))
    if "robust" in valid and conditions.could_have_random_slope(pair):
        slope = conditions.slope_variation(pair, larger, tested.sandwich)
        tested = tested.adding(*slope)

    settled = _settled_without_simulation(tested, valid)
    headline, reason = (planned, "The plan names this calibration.") if planned != "auto" else settled or ("", "")
    irregular = [code for code in IRREGULAR if (pair.has(code) if code == "boundary" else tested.has(code))]
    irregular = [code for code in irregular if code != "weakly_identified" or weak]
    tests = _closed_form_tests(tested, valid, headline, beside=settings.diagnostics)

    # Where the rule needs no simulation, the fitted null is either known exactly or known to be wrong.
    needed = headline == "bootstrap" or (not headline and bool(irregular))
    wanted = not headline or needed or (settings.diagnostics and not (settled and settled[0] == headline))
    law = simulate_null(smaller, pair.nesting, context, needed=needed) if wanted and "bootstrap" in valid else None
    if law:
        assert tested.g2 is not None
        tests["bootstrap"] = law.record(tested.g2, tested.df, settings.alpha)
        asymptotic = headline != "bootstrap" and not (headline == "f" and has_deviance_f(pair))
        contradicted = (
            tested.df and not pair.has("boundary") and law.contradicts_chi2(tested.g2, tested.df, settings.alpha)
        )
        tested = tested.adding(*_failed_refits(law))
        if contradicted:
            trusted = planned != "auto" and asymptotic
            tested = tested.adding(_miscalibrated(tests["bootstrap"].chi2_size, settings.alpha, trusted=trusted))
    if not headline:
        headline, reason = _after_simulation(tested, valid, irregular, law)
    if headline not in tests:
        return tested.adding(_TOO_FEW_UNITS)
    findings = tuple(_in_light_of(finding, headline) for finding in tested.findings)
    marked = Tests(**{name: _doubted(name, test, tested) for name, test in tests.items()})
    return replace(tested, findings=()).adding(*findings, tests=marked, calibration=headline, reason=reason, law=law)


def _settled_without_simulation(tested: Tested, valid: set[Calibration]) -> tuple[str, str] | None:
    larger = tested.pair.larger
    if larger.spec.sampling_weights:
        return "robust", "Sampling weights give no likelihood, so the variance comes from the spread between units."
    if tested.has("dependence"):
        return "robust", "Units repeat and neither model allows for it, so the variance comes from their spread."
    if tested.has("slope_varies"):
        return "robust", "The tested effect varies between units, and the models have no random slope for it."
    if "f" not in valid or not has_deviance_f(tested.pair):
        return ("wald", "A quasi-likelihood has no G².") if larger.is_quasi else None
    if larger.is_quasi:
        return "f", "A quasi-likelihood has no G², so the fall in deviance is scaled by the dispersion."
    if tested.has("overdispersion"):
        return "f", "The larger model is overdispersed, so the fall in deviance is scaled by the dispersion."
    if larger.is_linear:
        return "f", "For Gaussian linear models the F test is exact."
    return None


def _after_simulation(
    tested: Tested, valid: set[Calibration], irregular: list[str], law: NullLaw | None
) -> tuple[str, str]:
    why = IRREGULAR[irregular[0]] if irregular else "simulation under the smaller model contradicts it"
    if law and (irregular or tested.has("miscalibrated")):
        return "bootstrap", f"Chi-squared cannot be trusted, because {why}."
    if law:
        return "chi2", "The comparison is regular, and simulation under the smaller model agrees with chi-squared."
    if "mixture" in valid:
        return "mixture", "The smaller model lies on a boundary, and nothing was simulated."
    if "f" in valid and tested.pair.larger.spec.family not in ("poisson", "binomial"):
        return "f", "Nothing was simulated, and F allows for the estimated variance where chi-squared does not."
    if irregular:
        return "chi2", f"Nothing was simulated, so chi-squared is used although {why}."
    return "chi2", "The comparison is regular. Chi-squared was not checked by simulation."


def _closed_form_tests(tested: Tested, valid: set[Calibration], headline: str, *, beside: bool) -> dict[str, Any]:
    """The headline and those that cost nothing; with `beside`, every other one that is informative."""
    pair, (smaller, larger), g2, df = tested.pair, tested.fits, tested.g2, tested.df
    nesting, tests = pair.nesting, {}
    if nesting is None or df is None:
        return {}
    if "chi2" in valid and g2 is not None:
        tests["chi2"] = closed_form.chi2_test(g2, df)
    if "mixture" in valid and g2 is not None:
        tests["mixture"] = closed_form.mixture_test(g2, df, nesting.extension.boundaries)
    fixed_scale = larger.assembled.spec.family in ("poisson", "binomial")
    if "f" in valid and (headline == "f" or not fixed_scale or tested.has("overdispersion")):
        tests["f"] = closed_form.deviance_f_test(smaller, larger, df) if has_deviance_f(pair) else _wald_f(tested, df)
    if "score" in valid and (beside or headline == "score" or larger.model.cost < 1e6):
        tests["score"] = closed_form.chi2_test(closed_form.score_statistic(smaller, nesting), df)
    if "wald" in valid:
        tests["wald"] = closed_form.chi2_test(closed_form.wald_statistic(larger, nesting), df)
    if "robust" in valid and (headline == "robust" or tested.has("dependence") or tested.has("slope_varies")):
        if tested.needs_robust_score:
            theta = nesting.embedding.matrix @ smaller.theta + nesting.embedding.shift
            robust = robust_test(nesting, theta, sandwich(nesting.larger, theta, pair.blocks), "Score")
        else:
            robust = robust_test(nesting, larger.theta, tested.sandwich, "Wald")
        tests |= {"robust": robust} if robust else {}
    return tests


def _wald_f(tested: Tested, df: int) -> Test:
    """On the reported fit, since REML's variances are the ones for which Satterthwaite's rule is made."""
    fit, nesting = tested.reported[1], tested.pair.nesting
    assert nesting is not None and nesting.directions is not None
    df2 = fit.assembled.small_sample_df(fit.theta, nesting.directions)
    method = f"Wald F with Satterthwaite's df, by {fit.assembled.spec.estimation.upper()}"
    return closed_form.f_test(closed_form.wald_statistic(fit, nesting) / df, df, df2 or fit.residual_df, method)


def _doubted(name: str, test: Any, tested: Tested) -> Any:
    allows_for = {
        "robust": set(_DOUBTS) - {"sparse"},
        "f": {"overdispersion", "miscalibrated"},
        "mixture": {"boundary"},
        "bootstrap": {"boundary", "separation", "miscalibrated", "sparse"},
    }.get(name, set())
    present = (code for code in _DOUBTS if (tested.pair.has(code) if code == "boundary" else tested.has(code)))
    return test.model_copy(update={"doubt": next((_DOUBTS[c] for c in present if c not in allows_for), None)})


def _in_light_of(finding: Finding, headline: str) -> Finding:
    """A doubt that the headline allows for is a note; one that it ignores is a warning."""
    allowed = {
        "dependence": ("robust",),
        "slope_varies": ("robust",),
        "overdispersion": ("f", "robust"),
        "sparse": ("bootstrap",),
    }
    if headline in allowed.get(finding.code, ()):
        return finding.model_copy(update={"severity": "note", "remedy": "The headline test allows for this."})
    return finding


def _miscalibrated(size: float, alpha: float, *, trusted: bool) -> Finding:
    return Finding(
        code="miscalibrated",
        severity="warning" if trusted else "note",
        message=f"In data simulated from the smaller model G² does not follow chi-squared, which at the "
        f"{alpha * 100:g}% level rejects {size:.1%} of the time.",
        remedy="Rely on the bootstrap p-value." if trusted else None,
    )


def _failed_refits(law: NullLaw) -> list[Finding]:
    if not law.failed:
        return []
    return [
        Finding(
            code="failed_refits",
            severity="warning" if law.failed > 0.01 * len(law.values) else "note",
            message=f"{law.failed:,} of {len(law.values):,} simulated data sets could not be refitted from any start. "
            "They count as exceeding the observed G², so the bootstrap p-value can only be too large.",
        )
    ]


_TOO_FEW_UNITS = Finding(
    code="invalid_calibration",
    severity="error",
    message="Too few independent units carry the tested effect for a cluster-robust test to exist.",
    remedy="Test fewer terms at once, or model the units with a random effect.",
)


def critical_value(tested: Tested, alpha: float) -> float | None:
    """The value of twice the log-likelihood ratio at which the headline's conclusion changes, where it rests on it."""
    df, larger = tested.df, tested.fits[1]
    if tested.calibration == "bootstrap" and tested.law:
        return tested.law.critical(alpha)
    if df and tested.calibration == "chi2":
        return float(special.chdtri(df, alpha))
    if df and tested.calibration == "mixture":
        from scipy.optimize import brentq

        return float(brentq(lambda g2: closed_form.mixture_tail(g2, df) - alpha, 0, special.chdtri(df, alpha)))
    if df and tested.calibration == "f" and has_deviance_f(tested.pair):
        return ratio_for_f(larger, df * float(special.fdtri(df, larger.residual_df, 1 - alpha)))
    return None


def ratio_for_f(fit: Fitted, scaled_deviance: float) -> float:
    """Twice the log-likelihood ratio that goes with a fall in scaled deviance: exactly, for Gaussian responses."""
    if "dispersion" not in fit.assembled.designs:
        return scaled_deviance * fit.dispersion
    assert fit.deviance is not None
    return fit.model.rows * float(np.log1p(scaled_deviance * fit.dispersion / fit.deviance))
