"""The script for R, run by R."""

import json
import os
import re
import subprocess
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import lrreport
from lrreport.crosscheck.r_script import CrossCheck
from lrreport.plan.load import load_plan
from lrreport.runs.inputs import Inputs, data_files
from lrreport.runs.output import write_files
from lrreport.verification import qualify

AWKWARD = 'größe "); quit(status = 3) #'
PAIRS = {
    "linear": ("gaussian", "y ~ batch + poly(x, 2)", {}),
    "logged": ("gaussian", "log(cost) ~ ns(x, df=3)", {}),
    "logistic": ("binomial", f"event ~ `{AWKWARD}` * batch + high", {"link": "cloglog"}),
    "grouped": ("binomial", "cbind(count, spread) ~ scale(x)", {}),
    "rate": ("poisson", "count ~ band + offset(log(exposure))", {}),
    "spread": ("negative_binomial", "spread ~ x", {}),
    "gamma": ("gamma", "cost ~ x", {}),
    "ordinal": ("ordinal", "grade ~ x", {}),
    "weibull": ("weibull", "Surv(time, died) ~ x", {}),
    "uncensored": ("lognormal", "cost ~ x", {}),
    "cox": ("cox", "Surv(time, died == 1) ~ x + strata(batch)", {}),
    "mixed": ("gaussian", "clustered ~ x + (1 | site)", {"estimation": "reml"}),
    "mixed counts": ("poisson", "spread ~ x + (1 | site)", {}),
    "trial": ("binomial", "event ~ x", {}),
    "zeros": ("poisson", "count ~ x", {"zero_inflation": "~ 1"}),
}
VISITS = {
    "correlated": ("gaussian", "clustered ~ x", {"correlation": {"type": "ar1", "time": "visit"}}),
    "sandwich": ("poisson", "spread ~ x", {}),
}


@pytest.fixture
def rscript(program):
    packages = 'find.package(c("MASS", "survival", "nlme", "lme4")) -> found; stopifnot(length(found) == 4)'
    if subprocess.run([found := program("Rscript"), "-e", packages], capture_output=True).returncode:
        pytest.skip("R lacks MASS, survival, nlme or lme4")
    return found


def many_models(folder):
    """On a file as a spreadsheet might save it, with a join, derived columns and a population."""
    frame = pd.DataFrame(qualify.reference_cases()["data"]).assign(**{AWKWARD: lambda rows: rows["exposure"]})
    frame = frame.assign(visit=np.arange(160) % 10, x=frame["x"].mask(frame.index % 31 == 0))
    frame.assign(arm=frame["arm"].str.upper()).to_csv(
        folder / "a.csv", sep=";", decimal=",", encoding="cp1252", index=False
    )
    pd.DataFrame({"site": frame["site"].unique(), "flag": ["Y"] * 14 + ["N", ""]}).to_csv(folder / "b.csv", index=False)
    data = {
        "file": str(folder / "a.csv"),
        "columns": {"arm": {"type": "factor", "levels": ["control", "drug"]}},
        "join": [{"file": str(folder / "b.csv"), "on": "site"}],
        "derive": {"high": "ifelse(x > 0.5, 'high', 'low')", "band": "cut(x, [-Inf, 0, 1, Inf])"},
        "where": "flag != 'N' and not (x < -2)",
    }
    plan = {
        "lrreport": 1,
        "data": data,
        "datasets": {"sites": data | {"unit": "site"}},
        "models": {},
        "comparisons": {},
    }
    for name, (family, formula, keys) in (PAIRS | VISITS).items():
        models = {f"{name} 0": formula, f"{name} 1": f"{formula} + arm"}
        plan["models"] |= {model: {"family": family, "formula": text, **keys} for model, text in models.items()}
        contrast = {
            "compare": {"arm": ["drug", "control"]},
            **({"by": "batch", "scale": "odds_ratio"} if name == "logistic" else {}),
            **(
                {"variance": "population", "scale": "ratio", "alternative": "greater", "margin": 0.8}
                if name == "trial"
                else {}
            ),
        }
        plan["comparisons"][name] = {
            "models": list(models),
            "contrasts": {"effect": contrast},
            "data": "sites" if name in VISITS else "data",
        }
    plan["comparisons"]["sandwich"]["calibration"] = "robust"
    plan["comparisons"]["rate"]["calibration"] = "chi2"
    return plan | {"settings": {"replicates": 0, "diagnostics": False}}


def test_the_r_script_reproduces_the_numbers_and_notices_a_wrong_one(tmp_path, rscript):
    loaded = load_plan(plan := many_models(tmp_path))
    names = {name: Path(name).name for name in data_files(loaded.plan)}
    results = lrreport.run(plan, jobs=1)
    results.comparisons["gamma"] = (gamma := results.comparisons["gamma"]).model_copy(update={"g2": gamma.g2 + 0.01})
    for name, key, factor in [("cox", "se", 1.01), ("rate", "p", 1.1)]:
        row = (rows := results.comparisons[name].contrasts["effect"].rows)["all"]
        rows["all"] = row.model_copy(update={key: getattr(row, key) * factor})
    check = CrossCheck(loaded, results, Inputs(), names)
    write_files(tmp_path, {"cross-check.txt": check.script()} | check.extracts)
    done = subprocess.run([rscript, tmp_path / "cross-check.txt", tmp_path], capture_output=True, encoding="utf-8")
    assert re.search(r"3 of \d{3} numbers differ", done.stderr), done.stdout + done.stderr
    for wrong in ("gamma +G2", "cox +effect: all, SE", "rate +effect: all, p"):
        assert re.search(rf"{wrong} .* FALSE", done.stdout)
    for right in (r"mixed +p \(f\)", r"sandwich +p \(robust\)", "sandwich +effect: all, SE", "trial +effect: all, SE"):
        assert re.search(rf"{right} .* TRUE", done.stdout), right
    assert check.left_out["comparisons.zeros"] == "The script does not fit a zero part."
    for name in (PAIRS | VISITS).keys() - {"zeros", "gamma"}:
        assert re.search(rf"{name} +G2 .* TRUE\n +{name} +df .* TRUE", done.stdout), name
    assert re.search(r"cox +effect: all .* TRUE", done.stdout) and re.search(
        r"logistic +effect: c .* TRUE", done.stdout
    )


def test_the_r_script_weights_a_large_table_by_its_counts(tmp_path, rscript):
    frame = pd.DataFrame(qualify.reference_cases()["data"])
    frame.assign(n=50_000 + 300 * np.arange(160)).to_csv(tmp_path / "a.csv", index=False)
    plan = {"lrreport": 1, "data": {"file": str(tmp_path / "a.csv")}, "models": {}, "comparisons": {}}
    pairs = {name: PAIRS[name][:2] for name in ("spread", "ordinal", "trial", "gamma")}
    pairs |= {
        "rate": ("poisson", "spread ~ offset(log(exposure))"),
        "grouped": ("binomial", "cbind(count, spread) ~ x"),
        "mixed": ("binomial", "event ~ x + (1 | site)"),
        "mixed counts": ("poisson", "spread ~ x + (1 | site)"),
        "clustered": ("poisson", "spread ~ x"),
        "breslow": ("cox", "Surv(time, died) ~ x"),
    }
    for name, (family, formula) in pairs.items():
        models = {f"{name} 0": formula, f"{name} 1": f"{formula} + arm"}
        plan["models"] |= {key: {"family": family, "formula": text, "frequency": "n"} for key, text in models.items()}
        contrasts = {"effect": {"compare": {"arm": ["drug", "control"]}}}
        plan["comparisons"][name] = {"models": list(models), "contrasts": contrasts}
    plan["comparisons"]["rate"]["calibration"] = "robust"
    plan["datasets"], plan["comparisons"]["clustered"]["data"] = {"sites": plan["data"] | {"unit": "site"}}, "sites"
    for key in ("breslow 0", "breslow 1"):
        plan["models"][key]["ties"] = "breslow"
    plan["settings"] = {"replicates": 0, "diagnostics": False}
    check = CrossCheck(load_plan(plan), lrreport.run(plan, jobs=1), Inputs(), {plan["data"]["file"]: "a.csv"})
    write_files(tmp_path, {"cross-check.txt": check.script()} | check.extracts)
    done = subprocess.run([rscript, tmp_path / "cross-check.txt", tmp_path], capture_output=True, encoding="utf-8")
    assert "numbers agree" in done.stdout, done.stdout + done.stderr
    for right in (
        "ordinal +G2",
        "spread +G2",
        "rate +effect: all, SE",
        "grouped +effect: all, SE",
        "trial +effect: all",
        "mixed +G2",
        "mixed counts +G2",
        "clustered +effect: all, SE",
        "breslow +G2",
    ):
        assert re.search(rf"{right} .* TRUE", done.stdout), right
    assert "too many" in check.left_out["comparisons.gamma"]


def test_the_r_script_leaves_out_a_contrast_that_moves_a_derived_column(tmp_path):
    plan = many_models(tmp_path)
    plan["comparisons"] = {"rate": plan["comparisons"]["rate"]}
    plan["models"] = {name: plan["models"][name] for name in ("rate 0", "rate 1")}
    plan["models"]["rate 1"]["formula"] += " + x"
    plan["comparisons"]["rate"]["contrasts"]["slope"] = {"compare": {"x": [1.5, 0.5]}}
    del plan["datasets"]
    loaded = load_plan(plan)
    names = {name: Path(name).name for name in data_files(loaded.plan)}
    script = CrossCheck(loaded, lrreport.run(plan), Inputs(), names).script()
    assert b"effect: all" in script and b"slope: all" not in script


def dataset_json(frame):
    columns = [{"name": name, "dataType": "float" if frame[name].dtype == float else "string"} for name in frame]
    return {"records": len(frame), "columns": columns}


def old_dataset_json(frame, path):
    group = {"records": len(frame), "items": dataset_json(frame)["columns"], "itemData": frame.to_numpy().tolist()}
    path.write_text(json.dumps({"clinicalData": {"itemGroupData": {"IG": group}}}))


WRITERS = {
    "plain.csv": lambda frame, path: frame.to_csv(path, index=False, encoding="utf-8-sig"),
    "five.xpt": lambda frame, path: pyreadstat.write_xport(
        frame.replace("é", "e", regex=True), path, file_format_version=5
    ),
    "eight.xpt": lambda frame, path: pyreadstat.write_xport(frame, path, file_format_version=8),
    "packed.csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "wide.txt": lambda frame, path: frame.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "thousands.csv": lambda frame, path: frame.assign(y=frame["y"].map("{:,.1f}".format)).to_csv(path, index=False),
    "titled.csv": lambda frame, path: path.write_text("Listing 1\n\n" + frame.to_csv(index=False), "cp1252"),
    "old.json": old_dataset_json,
    "lines.ndjson": lambda frame, path: path.write_text(
        "\n".join(map(json.dumps, [dataset_json(frame), *frame.to_numpy().tolist()]))
    ),
    "book.xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2),
    "table.parquet": lambda frame, path: frame.to_parquet(path),
    "stata.dta": lambda frame, path: pyreadstat.write_dta(frame, path),
}


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_the_r_script_runs_on_whatever_the_run_read(tmp_path, rscript, locale):
    rng = np.random.default_rng(1)
    arms = ['+drug, "é" 5%', "-placebo", "screened"]
    frame = pd.DataFrame({"y": rng.normal(2000, 300, 60).round(1), "x": rng.normal(size=60), "arm": arms * 20})
    plan = {"lrreport": 1, "data": {"file": str(tmp_path / "plain.csv")}, "datasets": {}, "comparisons": {}}
    plan["models"] = {
        name: {"family": "gaussian", "formula": text} for name, text in (("a", "y ~ z"), ("b", "y ~ z + arm"))
    }
    for name, write in WRITERS.items():
        write(frame, tmp_path / name)
        plan["datasets"][name] = {
            "file": str(tmp_path / name),
            "derive": {"z": "scale(x)"},
            "where": "arm != 'screened'",
        }
        plan["comparisons"][name] = {"models": ["a", "b"], "data": name}
    plan["settings"] = {"replicates": 0, "diagnostics": False}
    names = {str(tmp_path / name): name for name in WRITERS}
    check = CrossCheck(load_plan(plan), lrreport.run(plan, jobs=1), Inputs(), names)
    write_files(tmp_path, {"cross-check.txt": check.script()} | check.extracts)

    command, environment = [rscript, tmp_path / "cross-check.txt", tmp_path], os.environ | {"LC_ALL": locale}
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=environment)

    assert check.left_out == {}
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(re.findall(r"rows +40 +40 +TRUE", done.stdout)) == len(WRITERS)
    assert done.stdout.startswith("R read the original files") and "R did not get" in done.stdout
    assert all(each.isascii() and not re.search(rb"(^|,)[=+@]", each, re.MULTILINE) for each in check.extracts.values())


def test_an_analysis_that_r_cannot_finish_is_a_failure_and_the_rest_are_checked(tmp_path, rscript):
    steps = 'cross_check("a", stop("no fit")); cross_check("b", check("rows", 1, 1)); conclude()'
    (tmp_path / "script.R").write_text(files("lrreport.templates").joinpath("audit/cross-check.R").read_text() + steps)
    done = subprocess.run([rscript, tmp_path / "script.R"], capture_output=True, encoding="utf-8")
    assert done.returncode and "R could not finish a: no fit" in done.stderr and "TRUE" in done.stdout
