"""Absolute adequacy: whether one fitted model could have produced the data."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from lrreport.arrays import Array, every_nth, tied
from lrreport.data.analysis_set import CHECKED_COPIES
from lrreport.data.copies import central_moment, row_of
from lrreport.engine.families.binomial import Binomial
from lrreport.errors import listing
from lrreport.inference.diagnostics import curves
from lrreport.inference.diagnostics.added import added_test
from lrreport.inference.diagnostics.residual_tests import shapiro_wilk, spearman
from lrreport.inference.fitted import Fitted
from lrreport.inference.tests.conditions import overdispersion_p
from lrreport.plan.syntax import Call, Name, Node, Number, columns_in
from lrreport.results.base import Finding
from lrreport.results.fit import Adequacy, AdequacyCheck

FAMILY_LEVEL = 0.01
"""The chance, shared among a model's checks by Bonferroni's rule, that a correct model fails any of them."""

LINK, SHAPE = "Link", "Shape in "  # the names of checks; a covariate's follows the second

_MOST_COVARIATES = 12
_FEWEST_RESIDUALS, _MOST_RESIDUALS = 20, 2000  # in one test; with more, a departure that does not matter would fail
_MOST_SUBSETS = 10
_MOST_STEPS = 12
_NO_ZEROS = 0.004  # expected ones; fewer than a single zero in all the simulated data sets would give
_SHAPE_BUDGET = 3e9  # nominal nanoseconds

Outcome = tuple[str, str, float]  # the check's name, what was seen, and its p-value


def assess(fit: Fitted, blocks: Array | None, by: str | None) -> Adequacy:
    """`blocks` are the independent units where the model ignores a dependence or an overdispersion, else None.

    `by` is the column that the comparison is about. The random numbers are the same whatever the plan's seed, so that
    a warning depends on the data alone.
    """
    rng = np.random.default_rng(0)
    # Each copy of a censored row has a random residual of its own.
    is_random = fit.assembled.events is not None and "simulation" not in fit.model.lacks
    shown = fit.on(fit.assembled.rows.thinned(CHECKED_COPIES)) if is_random else fit
    residuals, kind = curves.residuals(shown, rng)
    simulated = curves.simulate(fit, rng)
    own = fit.assembled.describe_adequacy(fit.theta) | fit.assembled.describe_groups(fit.theta, by)
    outcomes = [
        *_dispersion(fit),
        *(() if "categories" in own else _zeros(fit, simulated, blocks)),
        *_shapes(fit, blocks),
        *(_beside_curve(fit) if fit.assembled.curve and blocks is None else ()),
        *own.pop("checks", []),
    ]
    if residuals is not None and fit.assembled.objective == "likelihood" and not fit.model.family.discrete:
        outcomes += _distribution(shown, residuals)
    level = FAMILY_LEVEL / max(len(outcomes), 1)
    checks = [AdequacyCheck(name=name, result=seen, p=p, failed=bool(p < level)) for name, seen, p in outcomes]
    drawn = curves.draw(shown, residuals, simulated, rng)
    return Adequacy(checks=checks, threshold=level, residual=kind, **drawn | own)


def lack_of_fit(name: str, adequacy: Adequacy) -> list[Finding]:
    """Overdispersion has a finding of its own."""
    failed = [check for check in adequacy.checks if check.failed and check.name != "Dispersion"]
    if not failed:
        return []
    return [
        Finding(
            code="lack_of_fit",
            severity="warning",
            message=f"{name!r} fails a check of its fit: "
            + listing(f"{check.name[0].lower()}{check.name[1:]} ({check.result})" for check in failed)
            + ". The comparison may only be choosing the less inadequate model.",
            remedy="Try a spline, another link or another family as a sensitivity variant.",
        )
    ]


def _dispersion(fit: Fitted) -> Iterator[Outcome]:
    if (p := overdispersion_p(fit)) is not None:
        yield "Dispersion", f"variance {fit.pearson_ratio:.2f} times the family's", p
    elif fit.assembled.is_plain and isinstance(fit.assembled.spec.dispersion, float) and fit.residual_df > 0:
        p = special.chdtrc(fit.residual_df, fit.pearson_ratio * fit.residual_df)
        yield "Stated dispersion", f"variance {fit.pearson_ratio:.2f} times that stated", p


def _zeros(fit: Fitted, simulated: Array | None, blocks: Array | None) -> Iterator[Outcome]:
    family = fit.assembled.family
    binary = isinstance(family, Binomial) and family.trials is None
    if not curves.states_distribution(fit) or fit.moments is None or not family.discrete or binary:
        return
    copies = fit.assembled.rows.copies
    if simulated is None:
        (expected,), (variance,) = curves.expected_counts(fit, np.arange(2.0))
    else:
        counts = (simulated == 0).sum(axis=1)
        expected, variance = counts.mean(), counts.var()
    if (zeros := int(copies @ (fit.sample.y[0] == 0))) or expected > _NO_ZEROS:
        # Rows of one unit may go to zero together, which at worst multiplies the variance by their number.
        together = 1 if blocks is None else fit.assembled.rows.count / fit.assembled.rows.copies_of(blocks).sum()
        z = (zeros - 0.5 - expected) / np.sqrt(together * (variance + 1))
        yield "Excess zeros", f"{zeros:,} seen, {expected:,.1f} expected", special.ndtr(-z)


def _shapes(fit: Fitted, blocks: Array | None) -> Iterator[Outcome]:
    """Score tests for a natural spline in each numeric covariate, and for the square of the linear predictor."""
    assembled, frame = fit.assembled, fit.assembled.rows.frame
    if fit.separation or assembled.spec.restrict or assembled.spec.estimation != "ml":
        return
    covariates = columns_in(*assembled.spec.formula.variables)
    numeric = [name for name in covariates if frame[name].dtype == float and frame[name].iloc[:5000].nunique() > 2]
    added: dict[str, Node] = {}
    if assembled.is_plain and covariates:
        line = fit.eta[0][0] - assembled.designs["mean"].offset
        frame = frame.assign(**{"(link)": (line - np.average(line, weights=assembled.rows.copies)) ** 2})
        added[LINK] = Name("(link)")
    for name in numeric[:_MOST_COVARIATES]:
        added[SHAPE + name] = spline_in(name)
    affordable = list(added.items())[: int(_SHAPE_BUDGET / (3 * fit.model.cost))]
    ps = map(added_test(fit, frame, blocks), added.values()) if affordable else ()
    for (title, _), p in zip(affordable, ps, strict=False):
        if p is not None and np.isfinite(p):
            yield (
                title,
                "score test of a bend in the linear predictor" if title == LINK else "score test of a spline",
                p,
            )


def spline_in(name: str, df: int = 3) -> Node:
    return Call("ns", (Name(name),), (("df", Number(float(df))),))


def _beside_curve(fit: Fitted) -> Iterator[Outcome]:
    """Score tests of steps in each column of a curve. With few doses this is the test of lack of fit."""
    if not fit.assembled.is_generalised or fit.moments is None or fit.assembled.spec.sampling_weights:
        return
    (mean, variance), frame = fit.moments, fit.assembled.rows.frame
    root = np.sqrt(fit.sample.weigh(1 / np.maximum(variance, 1e-300)[None])[0])
    lines = fit.model.information_roots(fit.theta, fit.sample)[0][:, fit.assembled.mean_places]
    lines, pearson = lines / np.maximum(np.linalg.norm(lines, axis=0), 1e-300), (fit.sample.y[0] - mean) * root
    for name in fit.assembled.spec.formula.covariates[:_MOST_COVARIATES]:
        steps = np.asarray(frame[name].rank(method="dense"), dtype=np.intp) - 1
        if steps.max() >= (most := int(np.clip(len(steps) // 4, lines.shape[1] + 2, _MOST_STEPS))):
            steps = steps * most // (steps.max() + 1)
        wider = np.c_[lines, np.eye(steps.max() + 1)[steps] * (root / np.linalg.norm(root))[:, None]]
        coefficients, _, rank, _ = np.linalg.lstsq(wider, pearson, rcond=1e-8)
        explained, df, spare = ((wider @ coefficients) ** 2).sum(), rank - lines.shape[1], len(steps) - rank
        if df > 0 and not fit.assembled.estimates_scale:
            yield f"Curve in {name}", "score test of steps beside the curve", special.chdtrc(df, explained)
        elif df > 0 and spare > 1:
            ratio = explained / df / max((pearson @ pearson - explained) / spare, 1e-300)
            yield (
                f"Curve in {name}",
                f"lack of fit F = {ratio:.2f} on {df} and {spare} df",
                special.fdtrc(df, spare, ratio),
            )


def _distribution(fit: Fitted, residuals: Array) -> Iterator[Outcome]:
    """Shapiro and Wilk's test, and a trend in spread, on subsets of independent rows, joined by Bonferroni's rule."""
    subsets = [
        rows for rows in _independent_subsets(fit) if len(rows) >= _FEWEST_RESIDUALS and residuals[rows].std() > 0
    ]
    if not subsets or fit.residual_df < fit.assembled.rows.count / 2:
        return
    normality = min((shapiro_wilk(residuals[rows]) for rows in subsets), key=lambda test: test.p)
    second, third, fourth = (central_moment(residuals, fit.assembled.rows.copies, power) for power in (2, 3, 4))
    shape = f"skewness {third / second**1.5:.2f}, excess kurtosis {fourth / second**2 - 3:.2f}"
    seen = f"Shapiro–Wilk W {normality.statistic:.3f}; {shape}"
    yield "Distribution of residuals", seen, min(len(subsets) * normality.p, 1)
    line = np.broadcast_to(fit.model.family.own_eta(fit.eta)[0][0], len(residuals))
    varying = [rows for rows in subsets if line[rows].std() > 1e-9 * np.abs(line).max()]
    if trends := [spearman(tied(line[rows]), tied(np.abs(residuals[rows]))) for rows in varying]:
        trend = min(trends, key=lambda test: test.p)
        seen = f"rank correlation {trend.statistic:.2f} of size with the linear predictor"
        yield "Constant spread", seen, min(len(trends) * trend.p, 1)


def _independent_subsets(fit: Fitted) -> list[Array]:
    """Disjoint sets of rows with one row from each unit. Each set takes different visits from different units."""
    rows, units = fit.assembled.rows, fit.assembled.rows.units
    # With few units, their effects are taken out already.
    if not rows.units_repeat or (rows.unit_count < _FEWEST_RESIDUALS and fit.model.clusters is not None):
        return [row_of(rows.copies, np.arange(0, rows.count, -(-rows.count // _MOST_RESIDUALS)))]
    sizes, order = np.bincount(units, rows.copies).astype(np.int64), np.argsort(units, kind="stable")
    # A life's number of rows depends on how it ends, so only its first row is taken.
    is_life, subsets = fit.assembled.events is not None, []
    for turn in range(1 if is_life else min(sizes.max(), _MOST_SUBSETS)):
        places = np.cumsum(sizes) - sizes + (0 if is_life else (turn - np.arange(len(sizes))) % sizes)
        subsets.append(np.sort(order[row_of(rows.copies[order], places[sizes > turn])]))
    return [every_nth(each, _MOST_RESIDUALS) for each in subsets]
