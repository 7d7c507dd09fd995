import pandas as pd
import pyreadstat

from lrreport.data.load import load_datasets
from lrreport.data.starter import starter_plan
from lrreport.plan.load import load_plan


def started(file):
    folder = file.parent / "plans é"
    folder.mkdir()
    (folder / "plan.yaml").write_text(text := starter_plan(file, folder), encoding="utf-8")
    loaded = load_plan(folder / "plan.yaml")
    return loaded.plan, load_datasets(loaded)["data"], text


def test_a_time_to_event_file_gets_its_labels_and_a_cox_model(tmp_path):
    frame = pd.DataFrame({"USUBJID": list("abcd"), "TRTP": ["Drug", "Placebo"] * 2, "AVAL": [1.0, 2, 3, 4]})
    label = 'Time: "days" #1\\ {x}'
    pyreadstat.write_xport(frame.assign(CNSR=[0, 0, 1, 0]), tmp_path / "adtte.xpt", column_labels={"AVAL": label})
    plan, dataset, _ = started(tmp_path / "adtte.xpt")
    assert (plan.data.unit, str(plan.models["full"].formula)) == ("USUBJID", "Surv(AVAL, CNSR == 0) ~ TRTP")
    assert (plan.data.columns["AVAL"].label, dataset.columns["TRTP"].levels) == (label, ("Placebo", "Drug"))


def test_a_hand_made_sheet_gets_a_plan_that_loads(tmp_path):
    columns = {
        "Patient No": ["01", "1", "2", "3"],
        "name": ["Aa", "Bb", "Cc", "Dd"],
        "study: group": ["null", "a, b", "null", "a, b"],
        "weight": ["60", "70", "n/a", "80"],
        "outcome (day 7)": ["Yes", "no", "no", "yes"],
    }
    pd.DataFrame(columns).to_excel(tmp_path / "my data.xlsx", index=False)
    plan, dataset, text = started(tmp_path / "my data.xlsx")
    assert (plan.models["full"].family, plan.data.unit) == ("binomial", "Patient No")
    assert str(plan.models["full"].formula) == "`outcome (day 7)` ~ `study: group`"
    assert list(dataset.frame["outcome (day 7)"].cat.codes) == [1, 0, 0, 1]
    assert "# weight:" in text and "Bb" not in text


def test_levels_follow_their_numeric_codes(tmp_path):
    visits = pd.DataFrame({"AVISIT": ["Week 16", "Week 8"] * 2, "AVISITN": [16, 8] * 2, "AVAL": [1, 2, 3, 5]})
    visits.to_csv(tmp_path / "visits.csv", index=False)
    assert started(tmp_path / "visits.csv")[1].columns["AVISIT"].levels == ("Week 8", "Week 16")


def test_a_count_matrix_gets_a_plan_for_features(tmp_path):
    (tmp_path / "counts.tsv").write_text("gene_id\ta\tb\tc\td\nG1\t5\t0\t2\t9\nG2\t7\t3\t4\t8\n")
    (tmp_path / "plan.yaml").write_text(starter_plan(tmp_path / "counts.tsv", tmp_path), encoding="utf-8")
    plan = load_plan(tmp_path / "plan.yaml").plan
    assert (plan.data.features.file, plan.models["full"].family) == ("counts.tsv", "negative_binomial")
