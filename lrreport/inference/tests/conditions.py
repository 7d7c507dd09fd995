"""What the fits say about the conditions on which chi-squared rests."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from lrreport.arrays import Array, sum_by
from lrreport.engine.families.binomial import Binomial
from lrreport.engine.families.counts import Count, Poisson
from lrreport.engine.newton import inverse_root
from lrreport.errors import counted, listing
from lrreport.inference.fitted import Fitted
from lrreport.inference.pair import Pair
from lrreport.models.assembled import Assembled
from lrreport.plan import schema
from lrreport.plan.combinations import clashes
from lrreport.plan.formula import RandomTerm, term_name
from lrreport.plan.syntax import columns_in
from lrreport.results.base import Finding

OVERDISPERSION_LEVEL = 0.05  # at which the test allows for it
_CLEAR_OVERDISPERSION = 0.01  # the level at which a test that ignores it draws a warning
FEW_EVENTS = 5  # for each coefficient, or expected in a cell
_THIN_CELLS = 0.2  # Cochran's rule: the share of cells that may expect fewer, while none expects less than one
_SINGULAR, _NEARLY_FLAT = 1e-8, 2e-3  # eigenvalues of the scaled information: on a boundary, and weakly identified


def separation(*fits: Fitted) -> list[Finding]:
    """One finding, for the last of the fits that is separated."""
    if not (fit := next((fit for fit in reversed(fits) if fit.is_separated), None)):
        return []
    coefficients = fit.assembled.coefficients
    names = [n for n, line in zip(coefficients.names, coefficients.matrix, strict=True) if _is_infinite(fit, line)]
    if "dispersion" in fit.separation:
        names.append("the log of the scale")
    effect = f"there is no finite estimate of {listing(names)}" if names else "its maximum lies on an edge"
    places = np.unique(np.concatenate([found.rows for found in fit.separation.values()]))
    rows = int(fit.assembled.rows.copies[places].sum())
    return [
        Finding(
            code="separation",
            severity="warning",
            message=f"{fit.name!r} predicts {counted(rows, 'row')} perfectly, so {effect}. The log-likelihood is the "
            "supremum, and G² is still defined.",
            remedy="Rely on the bootstrap p-value and the one-sided profile limits, not on Wald statistics."
            + " For finite estimates, give both models `estimation: firth`." * _takes_firth(fit.assembled.spec),
        )
    ]


def _takes_firth(spec: schema.Model) -> bool:
    return "firth" in spec.traits.keys and not any(clashes(spec.model_copy(update={"estimation": "firth"})))


def _is_infinite(fit: Fitted, gradient: Array) -> bool:
    return any(found.affects(gradient) for found in fit.separation.values())


def sparseness(pair: Pair, smaller: Fitted) -> list[Finding]:
    """Fewer than five events a coefficient, or Cochran's rule broken in the cells of a tested term."""
    larger, family = pair.larger, pair.larger.family
    events, causes = larger.observations if larger.spec.is_matched else larger.events, []
    if isinstance(family, Binomial | Count) and smaller.moments is not None:
        observed, expected, copies = [larger.response.y], [smaller.moments[0]], larger.rows.copies
        if isinstance(family, Binomial):  # successes and failures are both events
            trials = 1 if family.trials is None else family.trials
            observed, expected = [*observed, trials - observed[0]], [*expected, trials - expected[0]]
        events = int(min(np.einsum("i,i", copies, each) for each in observed))
        causes = list(_thin_cells(pair, [each * copies for each in expected]))
    if events is not None and events < FEW_EVENTS * (rank := larger.mean_rank):
        causes.append(f"The data hold {counted(events, 'event')} for {counted(rank, 'coefficient')}")
    if not causes:
        return []
    message = f"{causes[0]}, which is too few for large-sample theory to be taken on trust."
    return [Finding(code="sparse", severity="warning", message=message, remedy="Rely on the bootstrap p-value.")]


def _thin_cells(pair: Pair, expected: list[Array]) -> Iterator[str]:
    coding, frame = pair.larger.designs["mean"].coding, pair.larger.rows.frame
    for term in dict.fromkeys(e.column.term for e in pair.equations if e.predictor == "mean" and e.column.term):
        values = [coding.evaluator.values(node, frame) for node in term]
        if all(not isinstance(value, np.ndarray) or _two_valued(value[0]) for value in values):
            cells = np.zeros(len(frame), dtype=np.intp)
            for value in values:
                codes = value[0] == value[0].max() if isinstance(value, np.ndarray) else value.codes
                cells *= int(codes.max()) + 1
                cells += codes
            counts = np.column_stack([np.bincount(cells, each) for each in expected])[np.bincount(cells) > 0]
            if np.mean(counts < FEW_EVENTS) > _THIN_CELLS or counts.min() < 1:
                few = f"{np.count_nonzero(counts.min(axis=1) < FEW_EVENTS)} of the {len(counts)} cells"
                yield f"Fewer than {FEW_EVENTS} events are expected in {few} of {term_name(term)}"


def _two_valued(values: Array) -> bool:
    return bool(((values == values.min()) | (values == values.max())).all())


def overdispersion_p(fit: Fitted) -> float | None:
    """Farrington's (1996) form of Pearson's test, which holds for small counts, by a three-moment chi-squared.

    None unless the response is Poisson or grouped binomial with residual degrees of freedom.
    """
    family = fit.assembled.family
    if not fit.assembled.has_likelihood or not isinstance(family, Poisson | Binomial):
        return None
    trials = family.trials if isinstance(family, Binomial) else np.full(fit.model.rows, np.inf)
    if trials is None or fit.moments is None:
        return None
    mean, variance = fit.moments
    if fit.residual_df < 1 or not (usable := (variance > 1e-6) & (trials > 1)).any():
        return None
    if min(fit.sample.y[0].max(), (trials - fit.sample.y[0]).max()) <= 1:
        return 1.0  # events that never cluster put the statistic at its least, where the approximation can be far off
    residual, variance, share = (fit.sample.y[0] - mean)[usable], variance[usable], 1 / trials[usable]
    skew, left = 1 - 2 * mean[usable] * share, fit.residual_df / fit.assembled.rows.count
    copies = fit.assembled.rows.copies[usable]
    excess = copies @ ((residual**2 - skew * residual) / variance - left)
    second = left * copies @ (2 * (1 - share))
    third = left * copies @ ((1 - share) * (8 * (1 - 2 * share) + 4 * skew**2 / variance))
    df = 8 * second**3 / max(third, 1e-6 * second) ** 2
    return float(special.chdtrc(df, max(df + excess * np.sqrt(2 * df / second), 0)))


def overdispersion(larger: Fitted) -> list[Finding]:
    p = overdispersion_p(larger)
    if p is None or p >= OVERDISPERSION_LEVEL or larger.pearson_ratio <= 1:
        return []
    instead = "negative_binomial or quasipoisson" if isinstance(larger.assembled.family, Poisson) else "quasibinomial"
    return [
        Finding(
            code="overdispersion",
            severity="warning" if p < _CLEAR_OVERDISPERSION else "note",
            message=f"Under {larger.name!r} the response varies {larger.pearson_ratio:.2f} times as much as the "
            f"{larger.assembled.spec.family} family allows, so a test that trusts the family overstates the evidence.",
            remedy=f"Use a test scaled by the dispersion, as calibration: auto does, or the {instead} family.",
        )
    ]


def _in_mean(model: Assembled) -> list[RandomTerm]:
    return [part for formula in (model.spec.formula, *model.spec.parameters.values()) for part in formula.random]


def could_have_random_slope(pair: Pair) -> bool:
    """Whether the tested effect varies within units, with replication, and the models give it no random slope."""
    larger, rows = pair.larger, pair.larger.rows
    if not rows.units_repeat or pair.has("dependence") or not (pair.nesting and pair.nesting.in_mean_only):
        return False
    if not (tested := [equation.column for equation in pair.equations]):
        return False
    sloped = {name for part in _in_mean(larger) for name in part.effects.covariates}
    if (
        larger.spec.correlation
        or larger.accounts_for_units
        or sloped & set(columns_in(*(node for column in tested for node in column.term)))
    ):
        return False
    designs = {equation.predictor: larger.designs[equation.predictor] for equation in pair.equations}
    matrices = {name: design.coding.matrix(rows.frame) for name, design in designs.items()}
    columns = np.array([matrices[e.predictor][designs[e.predictor].columns.index(e.column)] for e in pair.equations]).T
    sizes = np.bincount(rows.units, rows.copies)
    departures = columns - (sum_by(rows.units, columns * rows.copies[:, None]) / sizes[:, None])[rows.units]
    varying = (sum_by(rows.units, np.abs(departures)) > 1e-9 * np.abs(columns).max(axis=0)).sum(axis=1)
    return bool(np.count_nonzero((varying > 0) & (sizes > varying + 1)) >= max(2, (varying > 0).sum() / 2))


def weak_identification(larger: Fitted) -> list[Finding]:
    """Whether one part of the model, such as its zero part, can almost stand in for another.

    The measure is the least eigenvalue of the information once each part's own block is scaled to the identity, which
    for two parts is one less their largest canonical correlation. Variances and correlations of residuals are one part.
    """
    part = np.empty(larger.model.size, dtype=object)
    for name, block in larger.model.blocks.items():
        part[block] = "dispersion" if name == "correlation" else name
    part[larger.assembled.mean_places] = "mean"
    if len(set(part)) < 2 or larger.separation or larger.assembled.is_generalised:
        return []
    whiten = np.zeros_like(larger.information)
    for name in set(part):
        own = np.ix_(part == name, part == name)
        whiten[own] = inverse_root(larger.information[own], [slice(0, own[0].size)])
    values = np.linalg.eigvalsh(whiten.T @ larger.information @ whiten)
    if not ((values > _SINGULAR) & (values < _NEARLY_FLAT)).any():
        return []
    message = f"In {larger.name!r} the data can hardly tell the model's parts apart, so the likelihood is nearly flat."
    remedy = "Rely on the bootstrap and on profile limits, or simplify the model."
    return [Finding(code="weakly_identified", severity="warning", message=message, remedy=remedy)]
