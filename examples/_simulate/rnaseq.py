"""Made-up RNA-seq counts: 48 donors, on a drug or not, each giving blood and liver, sequenced in four batches."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd

GENES, DONORS = 2000, 48


def write(folder: Path) -> None:
    rng = np.random.default_rng(48)
    donor, liver = np.divmod(np.arange(2 * DONORS), 2)
    treated, batch = donor % 2, donor // 12
    age = rng.normal(52, 10, DONORS).round().astype(int)[donor]
    libraries = [f"L{number:02}" for number in range(1, 2 * DONORS + 1)]
    sheet = {
        "library": libraries,
        "donor": [f"D{number + 1:02}" for number in donor],
        "treatment": np.where(treated, "drug", "control"),
        "tissue": np.where(liver, "liver", "blood"),
        "batch": np.array(list("ABCD"))[batch],
        "age": age,
    }
    pd.DataFrame(sheet).to_csv(folder / "samples.csv", index=False, lineterminator="\n")

    def effects(share: float, sd: float) -> np.ndarray:
        return (rng.random((GENES, 1)) < share) * rng.normal(0, sd, (GENES, 1))

    level = rng.normal(3, 2, (GENES, 1))
    eta = level + effects(0.6, 0.8) * liver + effects(0.1, 0.6) * treated + effects(0.1, 0.8) * treated * liver
    eta += rng.normal(0, 0.1, (GENES, 4))[:, batch] + effects(0.2, 0.01) * (age - 52)
    eta += (rng.normal(size=(GENES, DONORS)) * rng.uniform(0.1, 0.5, (GENES, 1)))[:, donor]
    alpha = (0.04 + 0.3 * np.exp(-level / 2)) * rng.lognormal(0, 0.5, (GENES, 1))
    counts = rng.poisson(np.exp(eta + rng.normal(0, 0.25, 2 * DONORS)) * rng.gamma(1 / alpha, alpha, eta.shape))
    genes = pd.Index([f"G{number:04}" for number in range(1, GENES + 1)], name="gene")
    text = pd.DataFrame(counts, genes, libraries).to_csv(sep="\t", lineterminator="\n")
    (folder / "counts.tsv.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
