"""Results in Python: their text, figures and plans, and what they can be made from."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import lrreport
from lrreport.interactive import keywords, typed

MODELS = "response ~ batch", "response ~ batch + treatment"
QUICK = {"diagnostics": False, "replicates": 0, "jobs": 1}


@pytest.fixture(scope="module")
def found(example):
    data = example("specimens/specimens.csv").replace({"drug": "<b>*[x](y)* $1$ &amp;"})
    return lrreport.compare(*MODELS, data, "binomial", replicates=99, jobs=1)


def test_a_result_prints_its_answer_and_shows_its_table_and_figure(found):
    text, page = str(found), found._repr_html_()
    assert len(text) < 1500 and repr(found) == text and f"G² {found.g2:.1f}" in text
    assert "<b>*[x](y)* $1$ &amp;" in " ".join(text.split()) and "odds ratio" in text
    assert "<table" in page and "data:image/png" in page and "<b>*" not in page and "{." not in page + text
    assert "batch[B]" in str(found.fits["full"].summary())
    again = pickle.loads(pickle.dumps(found))
    assert again == found and str(again) == text
    with pytest.raises(lrreport.LrreportError, match="needs the data"):
        again.fits["full"].predict()


def test_every_figure_of_the_report_is_a_matplotlib_figure(tmp_path, monkeypatch):
    from lrreport.report import render

    monkeypatch.setattr("lrreport.report.document.run_quarto", lambda *_: [])
    monkeypatch.setattr("lrreport.report.document.find_quarto", lambda *_: None)
    results = lrreport.run(Path(__file__).parents[2] / "examples" / "cells" / "plan.yaml", jobs=1)
    record = render.RunRecord(started="2027-01-01", plan_sha256="", data_sha256={}, results_sha256="", versions={})
    render.render_report(results, record, tmp_path, ["html"])
    figures = lrreport.Results.model_validate_json(results.model_dump_json()).figures()
    assert len(figures) == len(list(tmp_path.rglob("*.svg"))) and figures["Volcano plot (2)"].axes[0].lines
    table = results.to_frame("features")
    assert (table.q <= 0.05).sum() == results.comparisons["main"].features.discoveries


def test_the_table_of_features_keeps_names_that_a_spreadsheet_would_run():
    sheet = pd.DataFrame({"g": list("ab") * 8, "cd4": ["+"] * 8 + ["-"] * 8}, [f"s{k}" for k in range(16)])
    names = ["-x", "=y", "'z", "007", "NA"]
    counts = pd.DataFrame(np.random.default_rng(1).poisson(50, (5, 16)), names, sheet.index)
    found = lrreport.compare("count ~ 1", "count ~ g", sheet, "poisson", matrix=counts, features={"by": "cd4"}, jobs=1)
    table = found.to_frame("features")
    assert ({*table.level}, {*table.feature}) == ({"+", "-"}, {*names})


def test_three_models_share_their_rows(example):
    data = example("clinics/visits.csv").query("week == 4")
    data = data.assign(baseline=data.baseline.mask(data.baseline > 165))
    formulas = "change ~ 1", "change ~ arm", "change ~ arm + baseline"
    results = lrreport.compare(*formulas, data, calibration="f", **QUICK)
    fits = [smf.ols(formula, data.dropna()).fit() for formula in formulas]
    assert results.to_frame().p.tolist() == pytest.approx([fits[k + 1].compare_f_test(fits[k])[1] for k in (0, 1)])
    assert np.diff(results.candidates["all"].to_frame().aic) == pytest.approx(np.diff([fit.aic for fit in fits]))
    assert len(str(results)) < 2500 and "<table" in results._repr_html_()
    assert sm.stats.anova_lm(*fits).df_diff[1:].tolist() == results.to_frame().df.tolist()


def test_a_written_plan_gives_the_results_and_remembers_that_they_were_seen(found, tmp_path):
    plan = found.write_plan(tmp_path / "plan.yaml", "seen.parquet", save_data=True)
    lrreport.lock(plan)
    again = lrreport.run(plan, jobs=1).comparisons["main"]
    assert (again.p, again.g2, again.provenance) == (found.p, found.g2, "declared")
    lrreport.lock(later := found.write_plan(tmp_path / "later.yaml", "to-come.csv"))
    assert lrreport.check(later).comparisons["main"].provenance == "locked"
    with pytest.raises(lrreport.InputError, match="overwrite"):
        found.write_plan(plan, "other.csv")


def test_polars_and_arrow_tables_give_what_pandas_gives(example):
    data = example("specimens/specimens.csv")[::-1].reset_index(drop=True).astype({"age": "Int64"})
    data.loc[3, "age"] = pd.NA
    arrow = pa.Table.from_pandas(data)
    tables = data, arrow, polars.from_arrow(arrow).cast({"batch": polars.Categorical})
    first, *others = (lrreport.fit("response ~ batch + age", table, "binomial", **QUICK) for table in tables)
    assert others == [first, first]


def test_keywords_are_checked_here_and_by_editors(example):
    assert Path(keywords.__file__).read_text() == typed.source(), "Run `python -m lrreport.interactive.typed`."
    with pytest.raises(lrreport.InputError, match=r"(?s)'family'.*`frequency`, `precision`"):
        lrreport.compare(*MODELS, example("specimens/specimens.csv"), famly="binomial", weights="age")
    by_name = lrreport.compare(
        reduced=MODELS[0], full=MODELS[1], data=example("specimens/specimens.csv"), family="binomial", **QUICK
    )
    assert by_name.models == ["reduced", "full"]
