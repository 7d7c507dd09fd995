import numpy as np
import pandas as pd
import pytest
from scipy import special


@pytest.fixture(scope="session")
def table():
    """The counts follow the covariates, so that an unweighted statistic is far from the weighted one."""
    rng, size = np.random.default_rng(4), 48
    x, z = rng.normal(size=size).round(2), rng.uniform(1, 60, size).round()
    arm, site = rng.choice(["a", "b"], size), rng.choice(["p", "q", "r"], size)
    line, b = 0.4 * x + 0.3 * (arm == "b"), arm == "b"
    trials = rng.integers(3, 9, size)
    return pd.DataFrame(
        {
            "x": x, "z": z, "arm": arm, "site": site, "trials": trials, "years": rng.uniform(50, 200, size).round(),
            "n": 1 + rng.poisson(np.exp(1.2 + 0.8 * x + 0.5 * b)),
            "binary": rng.binomial(1, special.expit(line)),
            "successes": rng.binomial(trials, special.expit(line + rng.normal(size=size))),
            "count": rng.poisson(np.exp(0.8 + line + 0.7 * rng.normal(size=size))) * (rng.random(size) < 0.8),
            "normal": line + rng.normal(size=size) * (1 + b),
            "heavy": line + rng.standard_t(2, size),
            "positive": np.exp(line) * rng.gamma(3, size=size),
            "share": special.expit(line + rng.normal(size=size)),
            "grade": np.digitize(line + rng.logistic(size=size), [-1, 0.3, 1.5]),
            "time": np.ceil(10 * np.exp(line) * rng.weibull(1.5, size)), "died": 1 * (rng.random(size) < 0.7),
            "ward": np.char.add(arm, site),
            "apart": 1.0 * (b & (x > 0)),
            "twin": x + 0.3 * (x < -1) * rng.normal(size=size) + 0.01 * rng.normal(size=size),
            "region": [f"r{k % 8}" for k in range(size)], "year": [f"y{k % 5}" for k in range(size)],
            "late": np.arange(size) % 7 * 1.0, "line": np.arange(size),
        }
    )  # fmt: skip
