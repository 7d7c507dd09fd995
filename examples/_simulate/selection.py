"""Made-up hospital stays. Readmission depends on age, frailty and a follow-up call, and on none of eight markers."""

from pathlib import Path

import numpy as np
import pandas as pd


def _cohort(rng: np.random.Generator, size: int, prefix: str) -> pd.DataFrame:
    age = rng.normal(70, 10, size).clip(40, 97).round()
    frailty = (4 + 0.11 * (age - 70) + rng.normal(0, 1.4, size)).clip(1, 9).round()
    called = rng.random(size) < 0.5
    log_odds = -0.5 + 0.015 * (age - 70) + 0.45 * (frailty - 4) - 0.8 * called
    return pd.DataFrame(
        {
            "patient": [f"{prefix}{number:03}" for number in range(1, size + 1)],
            "age": age.astype(int),
            "frailty": frailty.astype(int),
            "call": np.where(called, "yes", "no"),
            **{f"marker{number}": rng.normal(size=size).round(2) for number in range(1, 9)},
            "readmitted": np.where(log_odds + rng.logistic(size=size) > 0, "yes", "no"),
        }
    )


def write(folder: Path) -> None:
    rng = np.random.default_rng(1)
    _cohort(rng, 300, "A").to_csv(folder / "patients.csv", index=False, lineterminator="\n")
    _cohort(rng, 200, "B").to_csv(folder / "second-hospital.csv", index=False, lineterminator="\n")
