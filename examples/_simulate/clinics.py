"""A trial in twelve clinics, with blood pressure at four visits. Patients whose pressure rises tend to leave."""

from pathlib import Path

import numpy as np
import pandas as pd

WEEKS = np.array([4, 8, 12, 16])


def write(folder: Path) -> None:
    rng, count = np.random.default_rng(14), 144
    clinic = np.sort(rng.integers(12, size=count))
    drug = np.arange(count) % 2
    baseline = rng.normal(155, 11, count).round()
    level = -0.3 * (baseline - 155) + rng.normal(0, 2.5, 12)[clinic] + rng.normal(0, 4.5, count)
    slope = -0.15 - 0.4 * drug + rng.normal(0, 0.35, count)
    change = rng.normal(level[:, None] + slope[:, None] * WEEKS, 4).round()
    leaves = rng.random(change.shape) < 0.05 + 0.1 * (change > 3)
    patient, visit = np.nonzero(leaves.cumsum(axis=1) - leaves == 0)
    columns = {
        "patient": [f"P{number + 1:03}" for number in patient],
        "clinic": [f"C{number + 1:02}" for number in clinic[patient]],
        "arm": np.where(drug[patient], "drug", "placebo"),
        "baseline": baseline[patient].astype(int),
        "week": WEEKS[visit],
        "visit": [f"week {week}" for week in WEEKS[visit]],
        "change": change[patient, visit].astype(int),
    }
    pd.DataFrame(columns).to_csv(folder / "visits.csv", index=False, lineterminator="\n")
