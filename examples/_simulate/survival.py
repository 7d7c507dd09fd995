"""A two-arm trial with staggered entry, losses to follow-up, and a hazard that rises with time."""

from pathlib import Path

import numpy as np
import pandas as pd


def write(folder: Path) -> None:
    rng, count = np.random.default_rng(11), 320
    stage = rng.choice(["II", "III"], count, p=[0.55, 0.45])
    arm = rng.permutation(np.repeat(["control", "drug"], count // 2))
    age = rng.normal(62, 9, count).round()
    log_hazard = np.log(0.65) * (arm == "drug") + 0.7 * (stage == "III") + 0.025 * (age - 62)
    life = 30 * (rng.exponential(size=count) / np.exp(log_hazard)) ** (1 / 1.35)
    watched = np.minimum(rng.uniform(24, 48, count), rng.exponential(200, count))
    columns = {
        "patient": [f"P{number:03}" for number in range(1, count + 1)],
        "arm": arm,
        "stage": stage,
        "age": age.astype(int),
        "months": np.ceil(10 * np.minimum(life, watched)) / 10,
        "status": np.where(life <= watched, "relapsed", "censored"),
    }
    pd.DataFrame(columns).to_csv(folder / "trial.csv", index=False, lineterminator="\n")
