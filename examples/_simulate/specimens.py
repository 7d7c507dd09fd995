"""180 made-up specimens, whose counts give the log-likelihoods of a worked example.

The example is in Jiahong Sun, "Likelihood-based Model Comparison" (2026), which states no data.
"""

from pathlib import Path

import numpy as np
import pandas as pd

RESPONDERS = {"A": (7, 20), "B": (11, 18), "C": (11, 8)}  # of 30 under control, and of 30 under the drug


def write(folder: Path) -> None:
    rng = np.random.default_rng(180)
    rows = [
        {"treatment": treatment, "batch": batch, "response": "yes" if place < count else "no"}
        for batch, counts in RESPONDERS.items()
        for treatment, count in zip(("control", "drug"), counts, strict=True)
        for place in range(30)
    ]
    frame = pd.DataFrame(rows).iloc[rng.permutation(180)].sort_values("batch", kind="stable")
    frame.insert(0, "specimen", [f"S{number:03}" for number in range(1, 181)])
    frame.insert(3, "age", rng.normal(56, 11, 180).clip(21, 88).round().astype(int))
    frame.to_csv(folder / "specimens.csv", index=False, lineterminator="\n")
