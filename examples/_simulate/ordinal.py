"""A two-arm migraine trial with a graded outcome and a count that has excess zeros."""

from pathlib import Path

import numpy as np
import pandas as pd


def write(folder: Path) -> None:
    rng, count = np.random.default_rng(22), 260
    treated, age = rng.permutation(count) % 2, rng.integers(18, 66, count)
    latent = 0.02 * (age - 40) - 0.8 * treated + rng.logistic(size=count)
    attacks = rng.poisson(4.5 * 0.7**treated) * (rng.random(count) > 0.2)
    columns = {
        "arm": np.array(["placebo", "drug"])[treated],
        "age": age,
        "pain": np.array(["none", "mild", "moderate", "severe"])[np.digitize(latent, [-1.4, -0.2, 1.1])],
        "attacks": attacks,
    }
    pd.DataFrame(columns).to_csv(folder / "migraine.csv", index=False, lineterminator="\n")
