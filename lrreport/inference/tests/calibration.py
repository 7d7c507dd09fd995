"""The tests of one pair of models, and the choice of the headline among them."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from lrreport.inference.context import Context
from lrreport.inference.fallback import fallen_back
from lrreport.inference.fitted import Fitted, fit_model, fit_pair
from lrreport.inference.pair import Pair, pair_of
from lrreport.inference.tested import Tested
from lrreport.inference.tests import closed_form, conditions, doubts, misspecified, spread
from lrreport.inference.tests.applicability import TESTS, has_deviance_f, objection, refusal
from lrreport.inference.tests.bootstrap import NullDistribution, simulate_null
from lrreport.inference.tests.multiway import groupings
from lrreport.inference.tests.randomisation import rerandomised
from lrreport.inference.tests.robust import robust_test, sandwich
from lrreport.inference.tests.rules import IRREGULAR, Evidence, Rule, first_rule, planned_rule
from lrreport.inference.tests.stratified import STRATIFIED, stratified_test
from lrreport.inference.tests.vuong import vuong_test
from lrreport.plan.schema import Calibration
from lrreport.results.comparison import Test, Tests

_BY_MODEL = ("auto", "chi2", "f", "score", "wald", "bootstrap")  # the tests that rest on the model's variance
_AMPLE = 500  # observations for each parameter
_QUICK_SCORE_TEST = 1e6  # nominal nanoseconds of a refit, below which the score test is given unasked


def calibrate(
    pair: Pair,
    planned: Calibration,
    context: Context,
    fits: tuple[Fitted, Fitted] | None = None,
    pilot: NullDistribution | None = None,
) -> Tested:
    """Fit both models unless `fits` are given, run every test that applies, and choose the headline.

    Where a fit fails and the plan gives a fallback, the result is of another pair.

    A `pilot` is the null distribution of G² in like data, empty if none is affordable. It then serves as the check of
    chi-squared, and these data are simulated only if the headline is the bootstrap.
    """
    tested = Tested(pair, pair.findings)
    if pair.refused:
        return tested
    if refused := refusal(pair, planned, context.settings):
        return tested.adding(refused)
    if planned == "randomisation":
        return rerandomised(calibrate(pair, "auto", context.without_diagnostics(), fits, pilot), context)
    if planned in STRATIFIED:
        return _by_tables(calibrate(pair, "chi2", context.without_diagnostics(), fits, pilot), planned)
    fits = fits or fit_pair(pair)
    tested = tested.adding(fits=fits)
    failures = {fit.name: fit.failure for fit in fits if fit.failure}
    failures = failures or {fit.name: fit.failure for fit in tested.reported if fit.failure}
    if failures and (later := fallen_back(pair.stated, failures)):
        return calibrate(pair_of(*later), planned, context, None, pilot)
    tested = tested.adding(*failures.values())
    if tested.refused:
        return tested
    # Whatever separates the smaller mean separates the larger, and a simulated trial needs to know no more.
    is_implied = pilot is not None and pair.nesting and pair.nesting.in_mean_only and not pair.larger.zeros
    tested = tested.adding(
        *conditions.separation(*fits[bool(is_implied) :]),
        *(f for fit in fits for f in fit.assembled.findings(fit.theta)),
    )
    return (
        _calibrate_nested(tested, planned, context, pilot) if pair.nesting else _calibrate_non_nested(tested, context)
    )


def _by_tables(tested: Tested, planned: str) -> Tested:
    """With the log-rank or the Cochran–Mantel–Haenszel test as its headline. Intervals stay those of the model."""
    if tested.refused:
        return tested
    if (test := stratified_test(tested.pair, planned)) is None:
        return tested.adding(doubts.NO_TABLE)
    tests = tested.tests.model_copy(update={planned: test})
    return tested.adding(tests=tests, calibration=planned, by_model=tested)


def _calibrate_non_nested(tested: Tested, context: Context) -> Tested:
    vuong, findings = vuong_test(tested.pair, tested.fits[0], tested.fits[1], context)
    reason = "Neither model is a special case of the other, so G² has no reference distribution."
    return tested.adding(*findings, tests=Tests(vuong=vuong), calibration="vuong", reason=reason)


def _calibrate_nested(tested: Tested, planned: Calibration, context: Context, pilot: NullDistribution | None) -> Tested:
    pair, settings = tested.pair, context.settings
    assert pair.nesting is not None
    valid = {test for test in TESTS if not objection(pair, test, settings)}
    tested = _with_conditions(tested)
    if planned == "auto" or pilot is None:  # beside a planned test it only warns, which a simulated trial ignores
        tested = _with_spread(tested, planned, valid, settings.alpha)
    if tested.spread:
        valid = valid | {"robust"} if tested.spread.test else valid - {"robust"}
    settled = first_rule(_evidence(tested, valid), "design", "fit")
    rule, irregular = planned_rule(planned) or settled, any(map(tested.suffers, IRREGULAR))
    if not (rule or irregular) and pilot is not None:
        rule = first_rule(_evidence(_checked(tested, pilot, None, settings.alpha), valid), "simulation")
    needed = rule.test == "bootstrap" if rule else irregular
    # Where a rule settles the test without simulation, the fitted null is either known exactly or known to be wrong.
    wanted = not rule or needed or (settings.diagnostics and not (settled and settled.test == rule.test))
    if wanted and "bootstrap" in valid:
        enough = partial(_settles, tested, valid, settings.alpha)
        simulated = simulate_null(
            tested.fits[0],
            pair.nesting,
            context,
            needed=needed,
            planned=planned == "bootstrap" or valid == {"bootstrap"},
            enough=enough,
        )
        tested = _checked(tested, simulated, rule, settings.alpha)
    rule = rule or first_rule(_evidence(tested, valid), "simulation")
    assert rule is not None
    valid = valid if pilot is None else {rule.test}  # a simulated trial needs its headline alone
    tests = _closed_form_tests(tested, valid, rule.test, beside=settings.diagnostics)
    if tested.distribution:
        tests["bootstrap"] = tested.distribution.record(tested.g2 or 0.0, tested.df, settings.alpha)
    if rule.test not in tests:
        return tested.adding(doubts.TOO_FEW_UNITS if rule.test == "robust" else doubts.NO_SCORE_TEST)
    findings = [doubts.in_light_of(each, rule.test, simulated="bootstrap" in tests) for each in tested.findings]
    if planned == "auto" and rule.test == "f" and tested.has("overdispersion") and not tested.has("misspecified"):
        findings.append(misspecified.scaled_by_dispersion(pair, tested.fits[1]))
    return replace(
        tested,
        findings=tuple(findings),
        tests=Tests(**{name: doubts.doubted(name, test, tested) for name, test in tests.items()}),
        calibration=rule.test,
        reason=rule.reason,
    )


def retested(tested: Tested, pair: Pair, context: Context) -> float | None:
    """The p-value of the same test as the headline of `tested`, for the same models on other rows."""
    if not (tested.spread and tested.calibration == "robust"):
        return calibrate(pair, cast(Calibration, tested.calibration), context).p
    fits = () if pair.refused or not spread.can_be_off(pair) else fit_pair(pair)
    if not fits or any(fit.failure for fit in fits):
        return None
    test = _with_robust_test(Tested(pair, (), fits), tested.spread).test
    return test.p if test else None


def check_by_simulation(pair: Pair, context: Context) -> NullDistribution | None:
    """The simulated null against which `auto` checks chi-squared, unless the design settles the test without it."""
    valid = {test for test in TESTS if not objection(pair, test, context.settings)}
    if not pair.nesting or "bootstrap" not in valid or (smaller := fit_model(pair.smaller)).failure:
        return None
    settled = first_rule(Evidence(pair, valid, {finding.code for finding in pair.findings}), "design", "fit")
    return None if settled else simulate_null(smaller, pair.nesting, context, needed=False)


def _evidence(tested: Tested, valid: set[Calibration]) -> Evidence:
    codes = {finding.code for finding in tested.findings if tested.suffers(finding.code)}
    return Evidence(tested.pair, valid, codes, tested.fits[1], tested.distribution)


def _checked(tested: Tested, simulated: NullDistribution | None, rule: Rule | None, alpha: float) -> Tested:
    """With the simulated null, and what it says of chi-squared. `rule` is the headline's, if that is known already."""
    if not simulated:
        return tested
    found, df = doubts.failed_refits(simulated), tested.df
    if df and not tested.pair.has("boundary") and simulated.contradicts_chi2(tested.g2 or 0.0, df, alpha):
        trusted = rule is not None and rule.test not in ("bootstrap", "f")
        found.append(doubts.miscalibrated(simulated.chi2_size(df, alpha), alpha, trusted=trusted))
    return tested.adding(*found, distribution=simulated)


def _settles(tested: Tested, valid: set[Calibration], alpha: float, simulated: NullDistribution) -> bool:
    """Whether these replicates bear chi-squared out or decide the test, so that more would change nothing.

    Chi-squared's error is of the order of parameters over observations, so with ample data only a contradiction counts.
    """
    rule = first_rule(_evidence(_checked(tested, simulated, None, alpha), valid), "simulation")
    larger = tested.pair.larger
    if not rule or rule.test != "chi2" or not tested.df:
        return bool(rule and rule.test == "bootstrap" and simulated.decides(tested.g2 or 0.0, alpha))
    ample = larger.model.clusters is None and larger.observations >= _AMPLE * larger.parameters
    return ample or not simulated.leaves_doubt(tested.g2 or 0.0, tested.df, alpha)


def _with_conditions(tested: Tested) -> Tested:
    pair, (smaller, larger) = tested.pair, tested.fits
    found = [*conditions.sparseness(pair, smaller), *conditions.weak_identification(larger)]
    if pair.smaller.spec.family == pair.larger.spec.family:
        found += conditions.overdispersion(larger)
    return tested.adding(*found)


def _with_spread(tested: Tested, planned: Calibration, valid: set[Calibration], alpha: float) -> Tested:
    """With any departure from the variance that the headline would assume.

    Under `auto` it is a note that makes the robust test the headline. A planned test stays, with a warning if the
    departure is clear or changes the conclusion.
    """
    pair, larger = tested.pair, tested.fits[1]
    if planned not in _BY_MODEL or first_rule(_evidence(tested, valid), "design") or not spread.can_be_off(pair):
        return tested
    if "scores by unit" in larger.model.lacks and not groupings(pair.larger):
        return tested
    own = planned_rule(planned) or first_rule(_evidence(tested, valid), "fit")
    by_f = own is not None and own.test == "f" and has_deviance_f(pair)
    by_pearson = by_f or pair.larger.is_quasi
    regular = not (any(map(tested.suffers, IRREGULAR)) or tested.has("overdispersion"))
    regular &= not pair.larger.criterion.is_penalised  # whose rows may be separated, and so show no spread
    if not (found := spread.check(pair, larger, tested.sandwich, by_pearson=by_pearson, downwards=regular)):
        return tested
    if by_f and not pair.larger.estimates_scale:
        found = replace(found, dispersion=larger.pearson_ratio)
    found = _with_robust_test(tested, found)
    slopes = misspecified.slope_varies(pair, found)
    if planned == "auto" and found.test:
        return tested.adding(*slopes, misspecified.left_the_model(pair, found), spread=found)
    flips = found.test and found.p < spread.BELOW and _own_p(tested, by_f=by_f) <= alpha < (found.test.p or 0)
    if not (found.is_clear(pair.larger) or flips):
        return tested
    said = slopes or any(each.code == "overdispersion" and each.severity == "warning" for each in tested.findings)
    warning = misspecified.contradicted(pair, found, planned=planned != "auto" and found.test is not None)
    return tested.adding(*(slopes if said and not by_f else [warning]), spread=found)


def _with_robust_test(tested: Tested, found: spread.Spread) -> spread.Spread:
    """A linear model is tested as it is reported, by REML or not, so that its intervals agree."""
    pair = tested.pair
    smaller, larger = tested.reported if pair.larger.is_linear else tested.fits
    by_f = has_deviance_f(pair) and (pair.larger.is_linear or pair.larger.is_quasi or found.dispersion > 1)
    return spread.with_test(found, pair, smaller, larger, _own_p(tested, by_f=by_f))


def _own_p(tested: Tested, *, by_f: bool) -> float:
    """The model's own p-value in closed form; zero where there is none."""
    if by_f and tested.df:
        return closed_form.deviance_f_test(tested.fits[0], tested.fits[1], tested.df).p or 0.0
    return 0.0 if tested.g2 is None or not tested.df else closed_form.chi2_test(tested.g2, tested.df).p or 0.0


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
    if "score" in valid and (beside or headline == "score" or larger.model.cost < _QUICK_SCORE_TEST):
        statistic = closed_form.score_statistic(smaller, nesting)
        tests |= {} if np.isnan(statistic) else {"score": closed_form.chi2_test(statistic, df)}
    if "wald" in valid:
        tests["wald"] = closed_form.chi2_test(closed_form.wald_statistic(larger, nesting), df)
    if tested.spread:
        tests |= {"robust": tested.spread.test} if tested.spread.test else {}
    elif "robust" in valid and (headline == "robust" or tested.has("dependence")):
        if tested.needs_robust_score:
            theta = nesting.embedding.point(smaller.theta)
            robust = robust_test(nesting, theta, sandwich(nesting.larger, theta, pair.blocks), "Score")
        else:
            robust = robust_test(nesting, larger.theta, tested.sandwich, "Wald")
        tests |= {"robust": robust} if robust else {}
    return tests


def _wald_f(tested: Tested, df: int) -> Test:
    """On the reported fit, since REML's variances are the ones for which the small-sample rules are made."""
    fit, nesting = tested.reported[1], tested.pair.nesting
    assert nesting is not None and nesting.directions is not None
    model, statistic = fit.assembled, closed_form.wald_statistic(fit, nesting) / df
    factor, df2 = model.criterion.wald_reference(model, fit.theta, nesting.directions) or (1.0, fit.residual_df)
    rule = "Kenward–Roger F" if model.criterion.is_kenward_roger else "Wald F with Satterthwaite's df"
    return closed_form.f_test(factor * statistic, df, df2, f"{rule}, by {model.spec.estimation.upper()}")
