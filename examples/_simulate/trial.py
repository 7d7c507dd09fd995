"""A made-up trial of 306 people, of whom 300 were randomised within regions."""

from pathlib import Path

import numpy as np
import pandas as pd


def write(folder: Path) -> None:
    rng, count = np.random.default_rng(12), 306
    active = np.tile([0, 1], count // 2)
    baseline = rng.normal(40, 9, count).clip(12, 68).round()
    week12 = (8 + 0.7 * baseline - 3.5 * active + rng.normal(0, 8, count)).clip(0, 100).round()
    responder = rng.logistic(0.4 + 0.8 * active - 0.03 * baseline) > 0
    frame = pd.DataFrame(
        {
            "itt": np.where(np.arange(count) < 300, "Y", "N"),
            "arm": np.where(active, "active", "placebo"),
            "region": np.resize(np.repeat(["north", "south", "west"], 2), count),
            "age": rng.normal(54, 12, count).clip(19, 88).round().astype(int),
            "baseline": baseline.astype(int),
            "week12": pd.array(week12, dtype="Int64"),
            "responder": np.where(responder, "yes", "no"),
        }
    )
    frame.loc[rng.random(count) < 0.03, ["week12", "responder"]] = None
    frame = frame.iloc[rng.permutation(count)]
    frame.insert(0, "participant", [f"P{number:03}" for number in range(1, count + 1)])
    frame.to_csv(folder / "trial.csv", index=False, lineterminator="\n")
