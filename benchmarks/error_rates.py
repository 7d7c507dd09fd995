"""Whether the defaults keep their promises, by simulation.

    python benchmarks/error_rates.py size [TRIALS] [SCENARIO ...]   how often a true null is rejected at 0.05
    python benchmarks/error_rates.py findings [TRIALS]              how often clean data draw a warning
    python benchmarks/error_rates.py coverage [TRIALS]              how often a 95% interval holds the truth

Every trial draws new covariates and responses and goes through `lrreport.compare`.
"""

import sys
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

import lrreport


def frame_of(rng, rows, covariates=1, units=None):
    """Alternate units are treated."""
    unit = np.arange(rows) * (units or rows) // rows
    frame = pd.DataFrame(rng.normal(size=(rows, covariates)), columns=[f"x{k}" for k in range(covariates)])
    return frame.assign(unit=unit, t=unit % 2)


def sums(first, last):
    return " + ".join(f"x{k}" for k in range(first, last))


def small_logistic(rng):
    d = frame_of(rng, 50, 8)
    return d.assign(y=rng.binomial(1, expit(0.5 * d.x0))), "binomial", sums(0, 4), sums(0, 8)


def small_negative_binomial(rng):
    d = frame_of(rng, 20, 3)
    return d.assign(y=rng.negative_binomial(3, 3 / 23, 20)), "negative_binomial", "x0", f"t + {sums(0, 3)}"


def small_gamma(rng):
    d = frame_of(rng, 24, 6)
    return d.assign(y=np.exp(0.3 * d.x0) * rng.gamma(3, 1, 24)), "gamma", sums(0, 3), sums(0, 6)


def ignored_clusters(rng):
    d = frame_of(rng, 160, units=16)
    return d.assign(y=rng.binomial(1, expit(rng.normal(size=16)[d.unit]))), "binomial", "x0", "x0 + t"


def ignored_clusters_of_counts(rng):
    d = frame_of(rng, 96, units=8)
    return d.assign(y=rng.poisson(np.exp(1 + 0.5 * rng.normal(size=8)[d.unit]))), "poisson", "x0", "x0 + t"


def overdispersed_counts(rng):
    d = frame_of(rng, 80)
    return d.assign(y=rng.negative_binomial(2, 0.2, 80)), "poisson", "x0", "x0 + t"


def few_clusters(rng):
    d = frame_of(rng, 48, units=8)
    return d.assign(y=rng.normal(rng.normal(size=8)[d.unit])), "gaussian", "x0 + (1 | unit)", "x0 + t + (1 | unit)"


def ignored_slopes(rng):
    d = frame_of(rng, 600, units=30)
    level, slope = rng.normal(size=(2, 30))[:, d.unit]
    return d.assign(y=rng.normal(level + 0.3 * slope * d.x0)), "gaussian", "t + (1 | unit)", "t + x0 + (1 | unit)"


def change_point(rng):
    d = frame_of(rng, 60)
    return d.assign(y=rng.normal(d.x0)), "gaussian", "x0", "x0 + changepoint(x0)"


NULLS = [
    small_logistic, small_negative_binomial, small_gamma, ignored_clusters, ignored_clusters_of_counts,
    overdispersed_counts, few_clusters, ignored_slopes, change_point,
]  # fmt: skip


def compare(frame, family, small, large, **keys):
    return lrreport.compare(f"y ~ {small}", f"y ~ {large}", frame, family, unit="unit", jobs=1, **keys)


def size(trials=2000, *names):
    from scipy.special import chdtrc

    print("scenario: chi-squared, default (Monte Carlo error); the default's choices")
    for scenario in (each for each in NULLS if not names or each.__name__ in names):
        rng = np.random.default_rng(2)
        results = [compare(*scenario(rng), replicates=399, diagnostics=False, seed=k) for k in range(trials)]
        # A change point has no degrees of freedom; the textbook test counts its two parameters.
        textbook = np.mean([chdtrc(each.df or 2, each.g2) <= 0.05 for each in results if each.g2 is not None])
        rate = np.mean([each.p is not None and each.p <= 0.05 for each in results])
        chosen = dict(Counter(each.calibration for each in results))
        error = np.sqrt(rate * (1 - rate) / trials)
        print(f"{scenario.__name__}: {textbook:.1%}, {rate:.1%} ({error:.1%}); {chosen}", flush=True)


CLEAN = {
    "gaussian": lambda rng, eta: rng.normal(eta),
    "binomial": lambda rng, eta: rng.binomial(1, expit(eta - 1)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "negative_binomial": lambda rng, eta: rng.negative_binomial(3, 3 / (3 + np.exp(eta))),
    "gamma": lambda rng, eta: np.exp(eta) * rng.gamma(4, 0.25, len(eta)),
}


def findings(trials=300):
    print("family, rows: the share of correct analyses with any warning, and with each")
    for family, draw in CLEAN.items():
        for rows in (80, 400):
            rng, seen, warned = np.random.default_rng(rows), Counter(), 0
            for k in range(trials):
                d = frame_of(rng, rows, 2)
                d["y"] = draw(rng, 1 + 0.4 * d.x0 + 2 * d.t / np.sqrt(rows))  # so that p is often near 0.05
                result = compare(d, family, "x0 + x1", "x0 + x1 + t", replicates=199, cross_validation=False, seed=k)
                codes = {finding.code for finding in result.findings if finding.severity == "warning"}
                seen.update(codes)
                warned += bool(codes)
            each = ", ".join(f"{code} {count / trials:.1%}" for code, count in seen.most_common())
            print(f"{family}, {rows}: {warned / trials:.1%}; {each}", flush=True)


def wrong_logistic(x, t):
    return expit(-1 + t * (0.8 + 1.5 * x) + 0.8 * x**2)


def wrong_linear(x, t):
    return t * (1 + 2 * x + x**2)


def coverage(trials=2000):
    print("a marginal effect under a wrong working model, a third treated: coverage by variance")
    x, weights = np.polynomial.hermite_e.hermegauss(80)
    contrasts = {kind: {"compare": {"t": [1, 0]}, "variance": kind} for kind in ("population", "model")}
    for (family, mean), rows in product((("binomial", wrong_logistic), ("gaussian", wrong_linear)), (300, 1200)):
        rng, covered = np.random.default_rng(3), Counter()
        truth = np.average(mean(x, 1) - mean(x, 0), weights=weights)
        for _ in range(trials):
            d = frame_of(rng, rows).assign(t=rng.binomial(1, 1 / 3, rows))
            d["y"] = rng.binomial(1, mean(d.x0, d.t)) if family == "binomial" else rng.normal(mean(d.x0, d.t))
            result = compare(d, family, "x0", "x0 + t", replicates=0, diagnostics=False, contrasts=contrasts)
            covered.update(k for k, c in result.contrasts.items() if c.rows["all"].lower < truth < c.rows["all"].upper)
        print(
            f"{family}, {rows}: " + ", ".join(f"{kind} {covered[kind] / trials:.1%}" for kind in contrasts), flush=True
        )


if __name__ == "__main__":
    task = {"size": size, "findings": findings, "coverage": coverage}[sys.argv[1]]
    task(*map(int, sys.argv[2:3]), *sys.argv[3:])
