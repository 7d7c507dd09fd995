"""Bone density that is level in early adult life and falls after an age that is to be found."""

from pathlib import Path

import numpy as np
import pandas as pd


def write(folder: Path) -> None:
    rng, count = np.random.default_rng(21), 180
    age, weight = rng.integers(25, 81, count), rng.normal(68, 11, count).round(1)
    density = 0.85 + 0.003 * weight - 0.008 * np.maximum(age - 50, 0) + rng.normal(0, 0.07, count)
    table = pd.DataFrame({"age": age, "weight": weight, "density": density.round(3)})
    table.to_csv(folder / "bones.csv", index=False, lineterminator="\n")
