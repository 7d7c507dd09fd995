"""The speed of generalised linear models, and of whole commands.

    python benchmarks/speed.py bootstrap   one replicate (simulate, fit both models) beside R and statsmodels
    python benchmarks/speed.py commands    CPU time and peak memory of whole runs, small and large

Everything runs on one core where the system allows that to be asked for. `bootstrap` needs Rscript.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import lrreport

R_LOOP = """
a <- commandArgs(TRUE); d <- read.csv(a[1]); count <- as.integer(a[5])
small <- as.formula(a[3]); large <- as.formula(a[4])
if (a[2] == "negative_binomial") {
  null <- MASS::glm.nb(small, d)
  refit <- function(y) { d$y <- y; for (f in c(small, large)) MASS::glm.nb(f, d, init.theta = null$theta) }
} else {
  family <- switch(a[2], binomial = binomial(), poisson = poisson(), gamma = Gamma("log"))
  null <- glm(small, family, d); designs <- lapply(c(small, large), model.matrix, d)
  refit <- function(y) for (x in designs) glm.fit(x, y, family = family, mustart = fitted(null))
}
cat(sum(system.time(suppressWarnings(for (y in suppressMessages(simulate(null, count))) refit(y)))[1:2]) / count)
"""
CASES = [  # family, rows, numeric covariates, replicates
    ("binomial", 200, 1, 49_999),
    ("binomial", 5000, 8, 1999),
    ("binomial", 2000, 40, 999),
    ("poisson", 500, 3, 19_999),
    ("negative_binomial", 120, 2, 19_999),
    ("gamma", 60, 3, 49_999),
]


def study(family, rows, covariates):
    """Data, and the formulas of a test of an arm-by-site interaction that is absent."""
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, covariates)).round(3)
    frame = pd.DataFrame(x, columns=[f"x{k}" for k in range(covariates)])
    frame = frame.assign(arm=rng.choice(["control", "drug"], rows), site=rng.choice(["east", "north", "west"], rows))
    mean = np.exp(0.4 * (frame.arm == "drug") + 0.5 * x.sum(axis=1) / np.sqrt(covariates))
    frame["y"] = {
        "binomial": lambda: rng.binomial(1, mean / (1 + mean)),
        "poisson": lambda: rng.poisson(3 * mean),
        "negative_binomial": lambda: rng.poisson(6 * mean * rng.gamma(3, 1 / 3, rows)),
        "gamma": lambda: (mean * rng.gamma(4, 0.25, rows)).round(5),
    }[family]()
    adjusted = " + ".join(frame.columns[:covariates])
    return frame, f"y ~ {adjusted} + arm + site", f"y ~ {adjusted} + arm * site"


def ours(frame, small, large, family, replicates, **model):
    def seconds(count):
        start = time.process_time()
        keys = {"calibration": "bootstrap", "replicates": count, "diagnostics": False, "jobs": 1, **model}
        assert lrreport.compare(small, large, frame, family, **keys).tests.bootstrap.failed == 0
        return time.process_time() - start

    seconds(1)
    return (seconds(replicates) - seconds(1)) / replicates


def in_r(frame, small, large, family, count):
    with tempfile.TemporaryDirectory() as scratch:
        frame.to_csv(data := Path(scratch) / "data.csv", index=False)
        call = ["Rscript", "-e", R_LOOP, data, family, small, large, str(count)]
        return float(subprocess.run(call, capture_output=True, text=True, check=True).stdout)


def in_statsmodels(frame, small, large, family, count):
    import statsmodels.api as sm
    import statsmodels.formula.api as smf

    kinds = {"binomial": sm.Logit, "poisson": sm.Poisson, "negative_binomial": sm.NegativeBinomial}
    gamma = sm.families.Gamma(sm.families.links.Log())
    designs, rng = [smf.ols(formula, frame).exog for formula in (small, large)], np.random.default_rng(0)
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        for _ in range(count):
            y = rng.permutation(frame.y.to_numpy())
            for x in designs:
                (kinds[family](y, x) if family in kinds else sm.GLM(y, x, gamma)).fit(disp=0)
    return (time.process_time() - start) / count


def bootstrap():
    print("family, rows, columns: ms a replicate for lrreport, R, statsmodels; the lead over the faster")
    for family, rows, covariates, replicates in CASES:
        problem = *study(family, rows, covariates), family
        own, peers = ours(*problem, replicates), [peer(*problem, 100) for peer in (in_r, in_statsmodels)]
        times = ", ".join(f"{1e3 * each:.3g}" for each in (own, *peers))
        print(f"{family}, {rows}, {covariates + 6}: {times}; {min(peers) / own:.0f}x", flush=True)


def timed(label, call, runs=3, **options):
    """The least CPU time, with Quarto's, and the peak memory of the largest process, never below this script's own."""
    times = []
    for _ in range(runs):
        process = subprocess.Popen(call, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, call
        times.append(usage.ru_utime + usage.ru_stime)
    print(f"{label}: {min(times):.2f} s, {usage.ru_maxrss / 1024:.0f} MB", flush=True)


def commands():
    from lrreport.report.toolchain import find_quarto

    program = shutil.which("lrreport", path=Path(sys.executable).parent)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        subprocess.run([program, "example", "specimens"], check=True, stdout=subprocess.DEVNULL)
        timed("--help", [program, "--help"])
        timed("specimens, check", [program, "check", "specimens/plan.yaml"])
        timed("specimens, results only", [program, "run", "specimens/plan.yaml", "--format", "none"])
        timed("specimens, HTML and PDF", [program, "run", "specimens/plan.yaml", "--out", "out"])
        quarto = find_quarto(None, print)
        call = [quarto.program, "render", "report.qmd", "--to", "html,typst"]
        timed("Quarto alone on that report", call, cwd="out", env=os.environ | quarto.environment)
        for rows in (5_000, 50_000, 1_000_000):
            frame, small, large = study("binomial", rows, 6)
            frame.to_csv("large.csv", index=False)
            models = {name: {"family": "binomial", "formula": f} for name, f in (("small", small), ("large", large))}
            plan = {"lrreport": 1, "data": {"file": "large.csv"}, "models": models}
            plan["comparisons"] = {"main": {"models": list(models)}}
            for label, settings, formats in (
                ("the test alone", {"replicates": 0, "diagnostics": False}, "none"),
                ("the default results", {}, "none"),
                ("the default report", {}, "html,pdf"),
            ):
                Path("large.yaml").write_text(json.dumps(plan | {"settings": settings}))
                timed(f"{rows:,} rows, {label}", [program, "run", "large.yaml", "--format", formats], runs=2)
        frame, small, large = study("binomial", 100, 1)
        frame.assign(n=90_000).to_csv("large.csv", index=False)
        for name, formula in (("small", small), ("large", large)):
            models[name] |= {"formula": formula, "frequency": "n"}
        Path("large.yaml").write_text(json.dumps(plan))
        timed("100 rows for nine million, the default results", [program, "run", "large.yaml", "--format", "none"])


if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    {"bootstrap": bootstrap, "commands": commands}[sys.argv[1]]()
