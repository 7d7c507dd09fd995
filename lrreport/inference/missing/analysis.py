"""From incomplete data to the pooled test and the pooled estimators."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lrreport import limits
from lrreport.arrays import Array
from lrreport.errors import InputError, wrong
from lrreport.inference.context import Context
from lrreport.inference.fitted import Fitted
from lrreport.inference.intervals.reference import Reference, default_variance
from lrreport.inference.missing import pooling
from lrreport.inference.missing.completed import Completed
from lrreport.inference.missing.estimators import Jackknife, Joining, Rubin
from lrreport.inference.missing.fits import ImputedFits, kept_cells
from lrreport.inference.missing.headline import pooled_test, recorded
from lrreport.inference.missing.incomplete import Incomplete
from lrreport.inference.missing.roles import solved
from lrreport.inference.missing.visits import Visits
from lrreport.inference.tested import Tested
from lrreport.inference.tests.calibration import calibrate
from lrreport.inference.tests.rules import IRREGULAR
from lrreport.plan.missing import POOLED_TESTS
from lrreport.plan.schema import Calibration
from lrreport.results.base import Finding, errors_in
from lrreport.results.comparison import PooledTest, Tests

_FIRST_IMPUTATIONS, _FEWEST_IMPUTATIONS = 100, 20
_NEGLIGIBLE = 0.05  # a Monte Carlo error, as a share of the standard error. It is about √(missing information / m).
_BUDGET = 60e9  # nominal nanoseconds, for a number of imputations that the plan leaves open
_OF_ONE_SET = ("misspecified", "slope_varies", "overdispersion")  # findings that imputed values would dilute


@dataclass(frozen=True, eq=False)
class Pooled:
    """Where `tested` is refused, there is nothing else."""

    tested: Tested  # with the pooled headline; its fits are those of one completed set
    observed: Tested | None = None  # the complete cases, if they can be compared
    incomplete: Incomplete | None = None
    completed: Completed | None = None
    estimators: tuple[Joining, ...] = ()  # of the smaller model and the larger
    shifted: Sequence[Callable[[], Joining]] = ()  # each makes the larger model's under one delta

    @property
    def cells(self) -> int:
        """About how many numbers the fits of both models hold."""
        return 2 * kept_cells(self.tested.pair.larger, len(self.completed or ()))


def pool(incomplete: Incomplete, planned: Calibration, context: Context) -> Pooled:
    """A variant whose comparison plans a test that has no pooled form takes that of `auto`."""
    if incomplete.pair.refused:
        return Pooled(Tested(incomplete.pair, incomplete.pair.findings))
    observed = calibrate(incomplete.observed, planned, context.without_diagnostics()) if incomplete.observed else None
    planned = planned if planned in POOLED_TESTS else "auto"
    try:
        if observed and not observed.refused:
            incomplete = incomplete.settled(observed.pair)
        elif isinstance(incomplete.imputer, Visits) and observed:  # it is the imputation model that has failed
            return Pooled(Tested(incomplete.pair, (*incomplete.pair.findings, *errors_in(observed.findings))))
        observed = None if observed is None or observed.refused else observed
        if incomplete.method == "conditional_mean":
            return _by_jackknife(incomplete, observed, context)
        if observed and any(map(observed.has, _OF_ONE_SET)):
            incomplete = incomplete.doubting([each.column.term for each in observed.pair.equations if each.column.term])
        return _by_enough(incomplete, observed, planned, context)
    except InputError as error:
        cause, remedy = error.problems[0].cause, error.problems[0].remedy
        finding = Finding(code="not_imputed", severity="error", message=cause, remedy=remedy)
        return Pooled(Tested(incomplete.pair, (*incomplete.pair.findings, finding)))


def _by_enough(incomplete: Incomplete, observed: Tested | None, planned: Calibration, context: Context) -> Pooled:
    """A first round shows how much information is missing, and so how many imputations leave a negligible error."""
    imputer, stated = incomplete.imputer, incomplete.spec.imputations
    if imputer is None:
        return _by_rubin(incomplete, [incomplete.filled], observed, planned, context)
    cost = imputer.cost + 8 * incomplete.pair.larger.model.cost
    most = max(min(int(_BUDGET / cost), limits.IMPUTED_ROWS // len(incomplete.rows)), _FEWEST_IMPUTATIONS)
    count = stated or min(_FIRST_IMPUTATIONS, most)
    pooled = _by_rubin(incomplete, imputer(count, incomplete.shifts, context), observed, planned, context)
    if stated or not (test := pooled.tested.tests.pooled):
        return pooled
    needed = min(int(np.ceil((test.missing_information or 0) / _NEGLIGIBLE**2 / 50)) * 50, most)
    if needed <= count:
        return pooled
    return _by_rubin(incomplete, imputer(needed, incomplete.shifts, context), observed, planned, context)


def _by_rubin(
    incomplete: Incomplete, sets: list[Completed], observed: Tested | None, planned: Calibration, context: Context
) -> Pooled:
    plain = context.without_simulation()
    first = calibrate(incomplete.pair_on(sets[0].one(0)), "robust" if planned == "robust" else "auto", plain)
    if first.refused:
        return Pooled(first)
    judge = _judge(incomplete, first, observed)
    robust = planned == "robust" or (planned == "auto" and default_variance(judge) == "robust")
    findings = [each for each in first.findings if each.code not in _OF_ONE_SET]
    findings += [each for each in judge.findings if each.code in _OF_ONE_SET and (robust or each.severity != "note")]
    reference = Reference(ways=judge.spread.ways if robust and judge.spread else ())
    imputed = {fit: ImputedFits(fit, sets[0], context) for fit in dict.fromkeys([*first.fits, *first.reported])}
    estimators = tuple(Rubin(fit, first.pair.blocks, reference, imputed=imputed[fit]) for fit in first.reported)
    assert first.pair.nesting is not None
    compared = [imputed[fit] for fit in first.fits]
    alpha = context.settings.alpha
    supplied = incomplete.method == "supplied"
    test, reason = pooled_test(
        first.pair.nesting, compared, estimators[1], planned, alpha, robust=robust, supplied=supplied
    )
    if any(map(first.suffers, IRREGULAR.keys() - {"boundary"})) or estimators[1].separated:
        test = test.model_copy(
            update={"doubt": "the completed data are sparse, and the pooled test is for large samples"}
        )
    findings += _separation(estimators[1], first) + _simulation_error(test, len(sets[0]), alpha)
    basis = replace(first, calibration="robust" if robust else "wald", spread=None)
    tested = replace(
        basis, findings=tuple(findings), tests=Tests(pooled=test), calibration="pooled", reason=reason, by_model=basis
    )

    def shifted(completed: Completed) -> Joining:
        return replace(estimators[1], imputed=ImputedFits(first.reported[1], completed, context))

    return Pooled(tested, observed, incomplete, sets[0], estimators, [partial(shifted, each) for each in sets[1:]])


def _judge(incomplete: Incomplete, first: Tested, observed: Tested | None) -> Tested:
    """The analysis that says whether the model's variance can be trusted.

    Imputed values dilute an excess, so the complete cases count too. But choosing rows by their response makes a sound
    model look underdispersed, so their deficit counts only for visits, where the likelihood allows for that choice.
    """
    own = observed and observed.for_estimates
    if own is None or (default_variance(first) == "robust" and not first.spread):
        return first
    is_excess = default_variance(own) == "robust" and (not own.spread or own.spread.is_excess)
    return own if is_excess or isinstance(incomplete.imputer, Visits) else first


def _separation(larger: Rubin, first: Tested) -> list[Finding]:
    if first.has("separation") or not larger.separated:
        return []
    message = f"In {larger.separated:,} of the completed data sets, {larger.fit.name!r} predicts some rows perfectly."
    return [Finding(code="separation", severity="warning", message=message, remedy="Merge rare levels.")]


def _simulation_error(test: PooledTest, count: int, alpha: float) -> list[Finding]:
    if test.p is None or abs(test.p - alpha) >= 2 * (test.mc_error or 0):
        return []
    message = (
        f"With {count:,} imputations the pooled p-value, {test.p:.2g}, has a Monte Carlo error of {test.mc_error:.1g}, "
        f"so other random numbers could put it on the other side of {alpha:g}."
    )
    remedy = "Read the result as borderline. Four times the imputations halve the error."
    return [Finding(code="few_imputations", severity="warning", message=message, remedy=remedy)]


def _by_jackknife(incomplete: Incomplete, observed: Tested | None, context: Context) -> Pooled:
    """The means are those of the completed data. The covariance parameters stay those of what was observed."""
    visits, pair = incomplete.imputer, incomplete.pair
    assert isinstance(visits, Visits) and pair.nesting and pair.nesting.directions is not None
    models, size = pair.reported, visits.model.predictors["mean"].size
    smaller, larger = visits.jackknife(models, incomplete.shifts, context)

    def estimator(index: int, beta: Array) -> Jackknife:
        rest = visits.theta[0, size:] if index else np.zeros(models[0].model.size - beta.shape[1])
        theta = np.c_[beta, np.tile(rest, (len(beta), 1))]
        return Jackknife(Fitted(models[index], theta[0], np.nan, True), pair.blocks, without=theta[1:])

    mean = pair.larger.model.blocks["mean"]
    distances = (larger[0] - pair.nesting.embedding.shift[mean]) @ pair.nesting.directions[:, mean].T
    if len(distances) <= distances.shape[1] + 1:
        raise wrong("The jackknife needs more units than there are restrictions.", "Test fewer terms.")
    test = recorded(
        pooling.jackknife_test(distances[0], distances[1:]), f"Wald F, without each of {len(visits.seen):,} units"
    )
    estimators = estimator(0, smaller[0]), estimator(1, larger[0])
    findings = tuple(each for each in pair.findings if each.code != "reml_refit")
    basis = Tested(pair, findings, tuple(each.fit for each in estimators), calibration="wald")
    reason = "Conditional means hide the uncertainty of what is missing, so all is repeated without each unit."
    tested = replace(basis, tests=Tests(jackknife=test), calibration="jackknife", reason=reason, by_model=basis)
    gaps, equation = incomplete.filled.gaps[visits.column], models[1].spec.formula.response
    assert equation is not None
    y = visits.completed(visits.theta, None).reshape(1, -1)[:, gaps]
    completed = replace(
        incomplete.filled, values={visits.column: solved(equation, visits.column, y, incomplete.rows.frame.iloc[gaps])}
    )
    return Pooled(
        tested, observed, incomplete, completed, estimators, [partial(estimator, 1, each) for each in larger[1:]]
    )
