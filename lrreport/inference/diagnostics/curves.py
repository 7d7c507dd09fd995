"""The coordinates of the diagnostic figures, bounded in number whatever the size of the data."""

from typing import Any

import numpy as np
from scipy import special

from lrreport.arrays import Array, pieces, sum_by
from lrreport.data.copies import order_statistics, quantiles, row_of
from lrreport.engine.families.binomial import Binomial
from lrreport.inference.draws import chances_below, drawn_eta
from lrreport.inference.fitted import Fitted
from lrreport.results.base import Curve

_POINTS = 500
_QUANTILES = 150
_Z = 1.96  # every band is of 95%
_BINS = 10
_BARS = 30
_EXTREME = 10  # residuals that are drawn whatever the sample
_DRAWN_CELLS, _FEWEST_DRAWS, _MOST_DRAWS = 4e6, 10, 200  # of all the simulated responses, and their number
_CHANCE_COST = 10  # of a distribution function, in draws
_NORMAL_GRID = np.linspace(-8, 8, 641)


def residuals(fit: Fitted, rng: np.random.Generator) -> tuple[Array | None, str]:
    """Randomised quantile residuals (Dunn and Smyth 1996), which are standard normal if the model holds."""
    if fit.assembled.is_quasi and fit.deviances is not None and fit.moments is not None:
        scaled = np.sign(fit.sample.y[0] - fit.moments[0]) * np.sqrt(
            fit.deviances / fit.assembled.rows.copies / fit.dispersion
        )
        return scaled, "Scaled deviance residual"
    found = _randomised(*_ranges(fit), rng)
    return found if np.isfinite(found).all() else None, "Quantile residual"


def _ranges(fit: Fitted) -> tuple[Array, Array]:
    with np.errstate(all="ignore"):
        below, up_to = fit.model.cumulative(fit.theta, fit.sample)
    return np.broadcast_to(below, fit.model.rows), np.broadcast_to(up_to, fit.model.rows)


def _randomised(below: Array, up_to: Array, rng: np.random.Generator) -> Array:
    return special.ndtri(np.clip(below + (up_to - below) * rng.random(len(below)), 1e-15, 1 - 1e-15))


def _copies_differ(fit: Fitted) -> bool:
    """Whether each copy of a counted row has a random residual of its own."""
    return fit.assembled.rows.is_counted and fit.model.family.discrete and not fit.assembled.is_quasi


def states_distribution(fit: Fitted) -> bool:
    """Of responses that are plain numbers, and not merely yes or no."""
    family = fit.assembled.family
    if not fit.assembled.has_likelihood or "simulation" in fit.model.lacks or fit.sample.y.ndim > 2:
        return False
    return not (isinstance(family, Binomial) and family.trials is None and fit.model.clusters is None)


def simulate(fit: Fitted, rng: np.random.Generator) -> Array | None:
    """Responses from the fit. Counted rows have none: what is expected of them is computed."""
    if not states_distribution(fit) or fit.assembled.rows.is_counted:
        return None
    return fit.model.simulate(fit.theta, rng, _draws(fit.model.rows))


def _draws(cells: int) -> int:
    return int(np.clip(_DRAWN_CELLS / cells, _FEWEST_DRAWS, _MOST_DRAWS))


def expected_counts(fit: Fitted, edges: Array) -> tuple[Array, Array]:
    """The mean and variance of the number of responses from each edge up to the next, over any random effects."""
    model, count = fit.assembled, _draws(_CHANCE_COST * len(edges) * fit.model.rows)
    eta = drawn_eta(model, fit.theta, np.random.default_rng(0), count)
    chances = np.diff(chances_below(model, eta, edges), axis=1).clip(0, 1)
    means, variances = chances @ model.rows.copies, (chances * (1 - chances)) @ model.rows.copies
    return means.mean(axis=0), variances.mean(axis=0) + means.var(axis=0)


def _simulated_means(fit: Fitted, rng: np.random.Generator) -> Array | None:
    """Of each counted row's copies under new random effects, by the normal approximation."""
    count, copies = _draws(fit.model.rows), fit.assembled.rows.copies
    with np.errstate(all="ignore"):
        moments = fit.model.family.moments(drawn_eta(fit.assembled, fit.theta, rng, count))
    return moments and moments[0] + np.sqrt(moments[1] / copies) * rng.standard_normal((count, len(copies)))


def draw(fit: Fitted, residuals: Array | None, simulated: Array | None, rng: np.random.Generator) -> dict[str, Any]:
    family, drawn = fit.assembled.family, dict[str, Any](discrete=fit.model.family.discrete)
    trials = family.trials if isinstance(family, Binomial) and family.trials is not None else np.ones(fit.model.rows)
    if residuals is not None:
        fitted = fit.moments[0] / trials if fit.moments else fit.model.family.expectation(fit.eta)[0][0]
        fitted = np.broadcast_to(fitted, len(residuals))
        drawn |= {"residuals": _scatter(fit, fitted, residuals, rng), "quantiles": _quantiles(fit, residuals)}
    is_drawn = fit.assembled.rows.is_counted and fit.model.clusters is not None and states_distribution(fit)
    means = _simulated_means(fit, rng) if is_drawn else simulated
    if fit.moments is not None and (fit.model.clusters is None or means is not None):
        drawn["calibration"] = _calibration(fit, trials, means)
    if states_distribution(fit) and not (isinstance(family, Binomial) and family.trials is None):
        drawn["observed"], drawn["simulated"] = _frequencies(fit, simulated)
    return drawn


def _scatter(fit: Fitted, fitted: Array, residuals: Array, rng: np.random.Generator) -> Curve:
    """Every row, or a random share of them along with the most extreme."""
    table = fit.assembled.rows
    places = np.arange(min(table.count, _POINTS))
    if table.count > _POINTS:
        last = min(_EXTREME, len(residuals) - 1)
        extreme = np.cumsum(table.copies)[np.argpartition(-np.abs(residuals), last)[:last]] - 1
        places = np.union1d(rng.choice(table.count, _POINTS - _EXTREME, replace=False), extreme)
    rows = row_of(table.copies, places)
    rows = rows[np.argsort(fitted[rows], kind="stable")]
    shown = residuals[rows]
    if _copies_differ(fit):
        below, up_to = _ranges(fit)
        shown = _randomised(below[rows], up_to[rows], rng)
    return Curve(x=fitted[rows].tolist(), y=shown.tolist())


def _quantiles(fit: Fitted, residuals: Array) -> Curve:
    """The band is from the beta distribution of each order statistic. Thinning keeps the tails."""
    count, copies = fit.assembled.rows.count, fit.assembled.rows.copies
    ranks = np.arange(1, min(count, _QUANTILES) + 1)
    if count > _QUANTILES:
        edge = -special.ndtri(0.5 / count)
        shares = special.ndtr(np.linspace(-edge, edge, _QUANTILES))
        ranks = np.unique(np.clip(np.rint(shares * count + 0.5), 1, count)).astype(int)
    lower, upper = (special.ndtri(special.betaincinv(ranks, count + 1 - ranks, tail)) for tail in (0.025, 0.975))
    expected = special.ndtri((ranks - 0.5) / count)
    if _copies_differ(fit):
        seen = _mean_quantiles(*_ranges(fit), copies, (ranks - 0.5) / count)
    else:
        seen = order_statistics(residuals, copies, ranks - 1)
    return Curve(x=expected.tolist(), y=seen.tolist(), lower=lower.tolist(), upper=upper.tolist())


def _mean_quantiles(below: Array, up_to: Array, copies: Array, shares: Array) -> Array:
    """Those of residuals that are spread evenly over each row's range, as very many randomised ones would be."""
    grid, reached = special.ndtr(_NORMAL_GRID)[:, None], np.zeros(len(_NORMAL_GRID))
    for rows in pieces(len(copies), len(grid)):
        reached += np.clip((grid - below[rows]) / np.maximum(up_to[rows] - below[rows], 1e-300), 0, 1) @ copies[rows]
    return np.interp(
        special.ndtri(shares), special.ndtri(np.clip(reached / copies.sum(), 1e-16, 1 - 1e-16)), _NORMAL_GRID
    )


def _calibration(fit: Fitted, trials: Array, simulated: Array | None) -> Curve:
    """Observed against predicted means in tenths of the predictions, with the range that the model expects."""
    assert fit.moments is not None
    (mean, variance), weights, rows = fit.moments, fit.assembled.population_weights, fit.assembled.rows
    if fit.model.clusters is not None:
        # Predicted random effects have seen the responses, so the rows are binned on their covariates alone.
        mean = trials * fit.model.family.expectation(fit.model.eta(fit.theta[None]))[0][0]
    predicted = np.round(mean / trials / (np.abs(mean / trials).max() or 1), 9)
    edges = np.unique(predicted)
    if len(edges) > 2 * _BINS:
        shares = np.linspace(0, 1, np.clip(rows.count // 8, 3, _BINS) + 1)[1:]
        edges = quantiles(predicted, rows.copies, shares, "higher")
    bins = np.unique(np.searchsorted(edges, predicted), return_inverse=True)[1]
    sizes = np.bincount(bins, weights * trials)
    observed, expected = (np.bincount(bins, weights * values) / sizes for values in (fit.sample.y[0], mean))
    if fit.model.clusters is not None and simulated is not None:
        means = sum_by(bins, (weights * simulated).T) / sizes[:, None]
        expected, spread = means.mean(axis=1), means.std(axis=1)
    else:
        given = variance / trials if fit.assembled.spec.sampling_weights and fit.assembled.spec.precision else variance
        spread = np.sqrt(fit.scale * np.bincount(bins, weights**2 / rows.copies * given)) / sizes
    lower, upper = expected - _Z * spread, expected + _Z * spread
    if fit.model.family.discrete:
        lower = np.maximum(lower, 0)
        upper = np.minimum(upper, 1 if isinstance(fit.assembled.family, Binomial) else np.inf)
    return Curve(x=expected.tolist(), y=observed.tolist(), lower=lower.tolist(), upper=upper.tolist())


def _frequencies(fit: Fitted, simulated: Array | None) -> tuple[Curve, Curve]:
    y, rows, discrete = fit.sample.y[0], fit.assembled.rows, fit.assembled.family.discrete
    low, high = quantiles(y, rows.copies, [0.002, 0.998], "nearest")
    if discrete:
        low = 0 if low < 0.2 * high else low
        width = max(np.ceil((high - low + 1) / _BARS), 1)
        edges = np.arange(low - 0.5, high + width, width)
    else:
        edges = np.linspace(low, high, int(np.clip(np.sqrt(rows.count), 6, _BARS)) + 1)
    centres = ((edges[:-1] + edges[1:]) / 2).tolist()
    if simulated is None:
        mean, variance = expected_counts(fit, np.ceil(edges) if discrete else edges)
        half = _Z * np.sqrt(variance)
        mean, lower, upper = np.maximum([mean, mean - half, mean + half], 0) / rows.count
    else:
        shares = np.array([np.histogram(each, edges)[0] for each in simulated]) / rows.count
        mean, (lower, upper) = shares.mean(axis=0), np.quantile(shares, [0.025, 0.975], axis=0)
    seen = Curve(x=centres, y=(np.histogram(y, edges, weights=rows.copies)[0] / rows.count).tolist())
    return seen, Curve(x=centres, y=mean.tolist(), lower=lower.tolist(), upper=upper.tolist())
