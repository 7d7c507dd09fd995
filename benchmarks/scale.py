"""Every kind of analysis with its defaults, on made data of a usual size and of ten times that.

    python benchmarks/scale.py [NAME ...]          CPU time and peak memory of `lrreport run --format none --jobs 1`
    python benchmarks/scale.py --api [NAME ...]    the same through `lrreport.run`, from a DataFrame, less start-up
    python benchmarks/scale.py --cores NAME ...    wall time with one job and with two, whose results must be the same
    python benchmarks/scale.py --write FOLDER NAME the plan and its data, to profile

`--times 1 10 100` sets the multiples of the usual size; `--format html,pdf` renders too. It prints a Markdown table.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

VISITS = 5
LONGEST = 120  # seconds of CPU, after which a case is stopped
MEASURED = """
import resource, runpy, sys, time
resource.setrlimit(resource.RLIMIT_CPU, ({longest}, {longest}))
start = 0
try:
    if {api}:
        import lrreport, pandas
        run, frame, start = lrreport.run, pandas.read_csv("data.csv"), time.process_time()
        lrreport.power("plan.yaml", jobs=1) if sys.argv[1] == "power" else run("plan.yaml", frame, jobs=1)
    else:
        runpy.run_module("lrreport", run_name="__main__")
finally:
    print(time.process_time() - start, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def cohort(rows, rng):
    """People in sites of 25 and in families of 3, with an outcome of every kind."""
    row, age, bmi = np.arange(rows), rng.normal(size=rows), rng.normal(size=rows)
    arm, site, family = rng.integers(2, size=rows), row // 25, row // 3
    eta = 0.3 * age + 0.2 * bmi + 5 / np.sqrt(rows) * arm
    shared = eta + 0.5 * rng.normal(size=rows)[site]
    nested = shared + 0.5 * rng.normal(size=rows)[family]
    life, censor = rng.weibull(1.3, rows), rng.uniform(0.2, 3, rows)
    dose = rng.choice(2.0 ** np.arange(-3, 6), rows)

    def factor(name, levels):
        return np.char.add(name, rng.integers(levels, size=rows).astype(str))

    def gaps(values):
        return pd.Series(values).mask(rng.random(rows) < 0.15)

    def cut(latent):
        return np.digitize(latent + rng.logistic(size=rows), [-1, 0, 1.2])

    def survival(eta):
        return np.minimum(life * np.exp(-eta / 1.3), censor) + 0.001, (life * np.exp(-eta / 1.3) < censor).astype(int)

    columns = {"age": age, "bmi": bmi, "arm": np.array(["control", "drug"])[arm], "site": site, "family": family}
    columns |= {"sex": factor("s", 2), "region": factor("r", 4), "stage": factor("g", 3), "product": factor("p", 8)}
    columns |= {"gappy": gaps(bmi), "smoking": gaps(factor("k", 3)), "dose": dose, "stratum": site // 2}
    columns |= {"weight": rng.uniform(1, 9, rows), "cause": rng.integers(1, 3, rows), "set": row // 4}
    columns["case"] = (eta + rng.gumbel(size=rows)).reshape(-1, 4).argsort().argsort().ravel() // 3
    columns["score"], columns["site_score"] = eta + rng.normal(size=rows), shared + rng.normal(size=rows)
    columns["cost"], columns["heavy"] = np.exp(eta + rng.normal(size=rows)), eta + rng.standard_t(4, rows)
    columns["cured"], columns["site_cured"] = (cut(eta) > 1).astype(int), (cut(shared) > 1).astype(int)
    columns["rare"], columns["grade"] = (eta + rng.logistic(size=rows) > 3).astype(int), cut(shared)
    columns["choice"], columns["share"] = np.array(list("abbc"))[cut(shared)], rng.beta(3 * np.exp(shared), 3) * 0.99
    columns["hits"] = rng.binomial(12, rng.beta(3 * np.exp(eta), 3))
    for name, mean in (("counts", shared), ("nested_counts", nested)):
        columns[name] = rng.poisson(rng.gamma(2 * np.exp(mean), 2)) * (rng.random(rows) > 0.25)
    (columns["time"], columns["died"]), (columns["site_time"], columns["site_died"]) = survival(eta), survival(shared)
    for name, top in (("signal", 2), ("site_signal", 2 + 0.3 * rng.normal(size=rows)[site])):
        columns[name] = top * dose / (2 + 0.3 * arm + dose) + 0.2 * rng.normal(size=rows)
    return pd.DataFrame(columns)


def trial(rows, rng):
    """Patients at five visits, of whom a quarter drop out."""
    patients = rows // VISITS
    patient, visit = np.divmod(np.arange(rows), VISITS)
    arm, base, own = rng.integers(2, size=patients)[patient], *rng.normal(size=(2, patients))[:, patient]
    change = 0.4 * base + own + 2 / np.sqrt(patients) * arm * visit + rng.normal(size=rows) * (1 + 0.1 * visit)
    change[visit > rng.geometric(0.07, patients)[patient] - 1] = np.nan
    columns = {"patient": patient, "visit": np.char.add("v", visit.astype(str)), "base": base, "change": change}
    return pd.DataFrame(columns | {"arm": np.array(["control", "drug"])[arm], "sex": np.array(["f", "m"])[patient % 2]})


def compared(family, formula, term="arm", model=None, data=None, top=None, **comparison):
    """The plan that adds `term` to `formula`."""
    small = {"family": family, "formula": formula, **(model or {})}
    large = small | (term if isinstance(term, dict) else {"formula": f"{formula} + {term}"})
    plan = {"data": data or {}, "models": {"small": small, "large": large}}
    return plan | {"comparisons": {"main": {"models": ["small", "large"], **comparison}}, **(top or {})}


def repeated(correlation=None, **keys):
    model = {"correlation": {"type": "unstructured", "time": "visit", **(correlation or {})}, "estimation": "reml"}
    model["df"] = "kenward_roger"
    contrasts = {"last": {"compare": ARMS, "at": {"visit": "v4"}}}
    formula, data = "change ~ base * visit", {"unit": "patient"}
    return compared("gaussian", formula, "arm * visit", model, data, contrasts=contrasts, **keys)


def curve(response, top):
    parameters = {"top": top, "half": "~ 1"}
    formula, term = f"{response} ~ top * dose / (half + dose)", {"parameters": parameters | {"half": "~ arm"}}
    return compared("gaussian", formula, term, {"parameters": parameters})


def powered(family, formula, **columns):
    declared = {"arm": {"type": "factor", "levels": ["control", "drug"]}, "age": {"type": "number"}} | columns
    simulate = {"between": "arm", "truth": {"model": "large", "coefficients": {"arm[drug]": 0.4, "age": 0.3}}}
    return compared(family, formula, data={"columns": declared}, top={"simulate": simulate})


ARMS, BOTH, ZEROS = {"arm": ["drug", "control"]}, "age + bmi", {"zero_inflation": "~ 1"}
COX, LOGISTIC = f"Surv(time, died) ~ {BOTH}", f"cured ~ {BOTH}"
GRADES = {"columns": {"grade": {"type": "ordered", "levels": [0, 1, 2, 3]}}}
JUMP = {"assume": "jump_to_reference", "reference": {"arm": "control"}}
SURVEY = {"unit": "site", "sampling_strata": "stratum"}
MEAN_TIME = {"mean": {"compare": ARMS, "quantity": "restricted_mean", "time": 1.5}}
PAIRS = {"pairs": {"compare": {"product": "pairs"}}, "slope": {"slope": "age"}}
SUMMARY = {"by": "arm", "columns": ["age", "sex", "region", "cost"], "time_to_event": "Surv(time, died)", "times": [1]}
CASES = {  # the usual number of rows, and the plan
    "logistic": (5000, compared("binomial", f"{LOGISTIC} + region + stage")),
    "wrong-variance": (2000, compared("gamma", f"cost ~ {BOTH}")),
    "randomisation": (200, compared("binomial", LOGISTIC, top={"allocation": "arm"}, calibration="randomisation")),
    "non-nested": (1000, compared("gaussian", "cost ~ age", {"formula": "log(cost) ~ age"})),
    "student-t": (1000, compared("student_t", f"heavy ~ {BOTH}")),
    "beta-binomial": (1000, compared("beta_binomial", f"cbind(hits, 12 - hits) ~ {BOTH}")),
    "logistic-mixed": (1000, compared("binomial", f"site_cured ~ {BOTH} + (1 | site)")),
    "zeros-mixed": (1000, compared("negative_binomial", f"counts ~ {BOTH} + (1 | site)", model=ZEROS)),
    "zeros-nested": (500, compared("negative_binomial_1", "nested_counts ~ age + (1 | site/family)", model=ZEROS)),
    "ordinal-mixed": (1000, compared("ordinal", f"grade ~ {BOTH} + (1 | site)", data=GRADES)),
    "multinomial-mixed": (1000, compared("multinomial", "choice ~ age + (1 | site)")),
    "beta-mixed": (1000, compared("beta", f"share ~ {BOTH} + (1 | site)")),
    "weibull-mixed": (1000, compared("weibull", "Surv(site_time, site_died) ~ age + (1 | site)")),
    "frailty": (1000, compared("cox", "Surv(site_time, site_died) ~ age + (1 | site)")),
    "pairs": (2000, compared("binomial", LOGISTIC, "product", contrasts=PAIRS)),
    "one-model": (2000, {"data": {}, "models": {"all": {"family": "binomial", "formula": f"{LOGISTIC} + region * arm"}},
                         "tables": {"main": {"model": "all"}}}),
    "summaries": (5000, {"data": {}, "summaries": {"main": SUMMARY}}),
    "restricted-mean": (1000, compared("cox", COX, contrasts=MEAN_TIME)),
    "responders": (1000, compared("binomial", "cured ~ region", calibration="cmh",
                                  contrasts={"risk": {"compare": ARMS, "interval": "score"}})),
    "subgroups": (1000, compared("cox", COX, subgroups=["sex", "region", "stage", "product"])),
    "mmrm": (1500, repeated()),
    "mmrm-by-arm": (1500, repeated({"type": "toeplitz", "by": "arm"}, subgroups=["sex"])),
    "jump": (1500, repeated(missing=JUMP)),
    "jump-jackknife": (1500, repeated(missing=JUMP | {"method": "conditional_mean"})),
    "tipping-point": (1500, repeated(missing={"delta": {"arm": {"drug": [-k / 4 for k in range(9)]}}})),
    "imputed-linear": (1000, compared("gaussian", "score ~ age + gappy + smoking", missing={})),
    "imputed-logistic": (1000, compared("binomial", "cured ~ age + gappy + smoking", missing={})),
    "imputed-cox": (1000, compared("cox", "Surv(time, died) ~ age + gappy + smoking", missing={})),
    "imputed-mixed": (1000, compared("gaussian", "site_score ~ age + gappy + smoking + (1 | site)", missing={})),
    "imputed-logistic-mixed": (1000, compared("binomial", "site_cured ~ age + gappy + (1 | site)", missing={})),
    "curve": (200, curve("signal", "~ 1")),
    "curve-mixed": (500, curve("site_signal", "~ 1 + (1 | site)")),
    "matched": (1000, compared("binomial", f"case ~ {BOTH} + strata(set)")),
    "firth": (500, compared("binomial", f"rare ~ {BOTH} + region", model={"estimation": "firth"})),
    "changing-hazard": (1000, compared("cox", f"{COX} + arm", "arm:log(elapsed())")),
    "fine-gray": (1000, compared("fine_gray", f"Surv(time, died == 1 and cause == 1) ~ {BOTH}",
                                 model={"competing": "died == 1 and cause == 2"})),
    "survey": (5000, compared("binomial", LOGISTIC, model={"sampling_weights": "weight"}, data=SURVEY)),
    "power-logistic": (200, powered("binomial", "cured ~ age", cured={"type": "binary"})),
    "power-cox": (200, powered("cox", "Surv(time, died) ~ age", time={"type": "number", "min": 0, "max": 2},
                               died={"type": "binary"})),
}  # fmt: skip


def write(name, times, folder):
    """The plan and its data, and the command that runs them."""
    rows, plan = CASES[name][0] * times, CASES[name][1]
    plan = plan | {"lrreport": 1, "data": plan["data"] | {"file": "data.csv"}}
    frame = (trial if plan["data"].get("unit") == "patient" else cohort)(rows, np.random.default_rng(rows))
    words = set(re.findall(r"\w+", json.dumps(plan).replace('"family":', "")))
    frame[[column for column in frame if column in words]].round(4).to_csv(folder / "data.csv", index=False)
    if "simulate" in plan:
        plan["simulate"] = plan["simulate"] | {"units": [rows]}
    (folder / "plan.yaml").write_text(json.dumps(plan))
    return ["power" if "simulate" in plan else "run", "plan.yaml"]


def cpu_and_memory(command, folder, api):
    call = [sys.executable, "-c", MEASURED.format(longest=LONGEST, api=api), *command, "--jobs", "1"]
    done = subprocess.run(call, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        return f"over {LONGEST} s" if done.returncode < 0 else f"failed: {' '.join(done.stderr.split())[-300:]}"
    seconds, kilobytes = done.stdout.split()[-2:]
    return f"{float(seconds):.1f} s, {round(int(kilobytes) / 1024, -1):,.0f} MB"


def one_and_two_jobs(command, folder):
    def wall(jobs):
        call, start = [sys.executable, "-m", "lrreport", *command, "--jobs", jobs, "--out", jobs], time.perf_counter()
        subprocess.run(call, cwd=folder, capture_output=True, check=True)
        return time.perf_counter() - start

    one, two, name = wall("1"), wall("2"), "power.json" if command[0] == "power" else "results.json"
    assert (folder / "1" / name).read_bytes() == (folder / "2" / name).read_bytes()
    return f"{one:.1f} s, {two:.1f} s: {one / two:.2f} times"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--times", nargs="+", type=int, default=[1, 10])
    parser.add_argument("--api", action="store_true")
    parser.add_argument("--cores", action="store_true")
    parser.add_argument("--format", default="none")
    parser.add_argument("--write", type=Path)
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    if options.write:
        options.write.mkdir(exist_ok=True)
        sys.exit(print("lrreport", *write(options.names[0], options.times[0], options.write)))
    for name in options.names:
        cells = [name, f"{CASES[name][0]:,}"]
        for times in options.times:
            with tempfile.TemporaryDirectory() as scratch:
                command = [*write(name, times, Path(scratch)), "--format", options.format]
                cells.append(
                    one_and_two_jobs(command, Path(scratch))
                    if options.cores
                    else cpu_and_memory(command, scratch, options.api)
                )
        print("|", " | ".join(cells), "|", flush=True)
