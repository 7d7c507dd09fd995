import gzip
import hashlib
import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from lrreport import limits
from lrreport.data.matrix import read_matrix
from lrreport.errors import InputError
from lrreport.plan.schema import FeatureMatrix

CLEAN = "id,site,x,y\n007,Nîmes,1.5,0\n07,Sacré-Cœur,1234.25,-3\n7,Nîmes,,2\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
FORMULA = "y ~ x + site"
FRAME = pd.DataFrame(
    {"id": ["007", "07", "7"], "site": ["Nîmes", "Sacré-Cœur", "Nîmes"], "x": [1.5, 1234.25, None], "y": [0.0, -3, 2]}
)


def assert_clean(dataset):
    expected = FRAME.astype({"id": "category", "site": "category"}).set_axis(pd.RangeIndex(1, 4))
    pd.testing.assert_frame_equal(dataset.frame[list(FRAME)], expected, check_exact=True)


HABITS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "windows-1252": SEMICOLONS.encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "decomposed": CLEAN.replace("î", "i\u0302"),
    "gzip": gzip.compress(CLEAN.encode()),
    "thousands": CLEAN.replace("1234.25", '"1,234.25"'),
    "thousands with points": SEMICOLONS.replace("1234", "1.234"),
    "minus sign": CLEAN.replace("-3", "−3"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",Nîmes", ', "Nîmes"'),
    "titles": "Trial 5, all sites, May\n\n,,,\n" + CLEAN.replace("\n07", "\n,,,\n\n,\n07") + ",,,\n",
    "title with a line break": '"Trial\n5"\n' + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "trailing separators": CLEAN.replace("\n", ",\n").replace("y,", "y"),
    "row names": CLEAN.replace("\n0", "\na,0").replace("\n7", "\nb,7"),
    "write.table": CLEAN.replace(",,", ",NA,").replace(",", " "),
}


@pytest.mark.parametrize("habit", HABITS)
def test_text_files_as_people_save_them(prepare, habit):
    dataset = prepare(HABITS[habit], FORMULA, unit="id")
    assert_clean(dataset)
    assert dataset.digests == {"data.csv": hashlib.sha256(Path("data.csv").read_bytes()).hexdigest()}


def write_json(path, version="1.1", records=3):
    columns = [{"name": name, "dataType": "decimal" if name in "xy" else "string", "label": name * 2} for name in FRAME]
    rows = [[None if pd.isna(cell) else str(cell) for cell in row] for row in FRAME.to_numpy()]
    documents = {
        "1.1": [{"records": records, "columns": columns, "rows": rows}],
        "lines": [{"records": records, "columns": columns}, *rows],
        "1.0": [{"clinicalData": {"itemGroupData": {"IG": {"records": records, "items": columns, "itemData": rows}}}}],
    }
    Path(path).write_text("\n".join(map(json.dumps, documents[version])))


LABELS = [name * 2 for name in FRAME]
WRITERS = {
    "d.xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=1),
    "d.parquet": FRAME.to_parquet,
    "d.dta": lambda path: pyreadstat.write_dta(FRAME, path, column_labels=LABELS),
    "d.sav": lambda path: pyreadstat.write_sav(FRAME, path, column_labels=LABELS),
    "d.xpt": lambda path: pyreadstat.write_xport(FRAME, path, column_labels=LABELS, file_format_version=5),
    "v8.XPT": lambda path: pyreadstat.write_xport(FRAME, path, column_labels=LABELS, file_format_version=8),
    "d.json": write_json,
    "old.json": lambda path: write_json(path, "1.0"),
    "d.ndjson": lambda path: write_json(path, "lines"),
}


@pytest.mark.parametrize("file", WRITERS)
def test_typed_files_are_read_whole_or_not_at_all(prepare, refusal, file):
    WRITERS[file](file)
    dataset = prepare(None, FORMULA, file=file, unit="id")
    assert_clean(dataset)
    assert dataset.columns["x"].label == (None if file in ("d.xlsx", "d.parquet") else "xx")
    whole = Path(file).read_bytes()
    for kept in (len(whole) - 80, len(whole) - 25, len(whole) // 2, 10):
        assert file in refusal(whole[:kept], FORMULA, file=file)


def test_a_transport_file_in_windows_1252(prepare):
    pyreadstat.write_xport(pd.DataFrame({"x": ["N_mes", "Pau"], "y": [0.0, 1]}), "d.xpt")
    content = Path("d.xpt").read_bytes().replace(b"N_mes", "Nîmes".encode("cp1252"))
    assert list(prepare(content, file="d.xpt").frame["x"]) == ["Nîmes", "Pau"]


def test_dataset_json_must_hold_the_records_that_it_states(refusal):
    write_json("d.json", records=4)
    assert "cut off" in refusal(None, file="d.json")


def test_a_dataframe_replaces_the_file_and_is_left_alone(prepare):
    frame = FRAME.set_index("id").assign(other=[[1], {}, None])
    dataset = prepare(None, FORMULA, unit="id", frame=frame)
    assert_clean(dataset)
    assert dataset.digests == {}
    pd.testing.assert_frame_equal(frame.drop(columns="other"), FRAME.set_index("id"))


def test_value_labels_are_levels_and_user_missing_values_are_missing(prepare, refusal):
    frame = pd.DataFrame({"x": [2.0, 1, 9, 2], "y": [1.0, 0, 1, 0], "z": [30.0, 99, 40, 50]})
    labels = {"x": {1: "placebo", 2: "active", 9: "refused"}, "y": {0: "well", 1: "ill"}, "z": {99: "unknown"}}
    pyreadstat.write_sav(frame, "d.sav", variable_value_labels=labels, missing_ranges={"x": [9]})
    dataset = prepare(None, family="binomial", file="d.sav")
    assert (dataset.columns["x"].levels, dataset.columns["y"].event) == (("placebo", "active"), "ill")
    assert list(dataset.frame["x"].cat.codes) == [1, 0, -1, 1]
    assert "Only some values have labels" in refusal(None, "z ~ x", file="d.sav")
    declared = {"z": {"type": "number", "missing": ["unknown"]}, "x": {"type": "factor", "levels": [2, 1]}}
    by_code = prepare(None, "z ~ x", file="d.sav", columns=declared).frame
    assert (by_code["z"].sum(), list(by_code["x"].cat.codes)) == (120, [0, 1, -1, 0])


def test_sheets_and_merged_cells(prepare, refusal):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Results")
    for row in [["Title"], ["x", "y"], ["a", 1], [None, "2"], ["b", 1.234]]:
        sheet.append(row)
    sheet.merge_cells("A3:A4")
    book.save("d.xlsx")
    frame = prepare(None, file="d.xlsx", sheet="Results").frame
    assert (list(frame["x"]), list(frame["y"])) == (["a", "a", "b"], [1, 2, 1.234])
    assert "Did you mean 'Results'?" in refusal(None, file="d.xlsx", sheet="Result")
    assert "is empty" in refusal(None, file="d.xlsx")
    sheet.append(["b", "#DIV/0!"])
    book.save("d.xlsx")
    assert "'#DIV/0!' in row 4" in refusal(None, file="d.xlsx", sheet="Results")


@pytest.mark.parametrize(
    ("content", "decimal", "value"),
    [
        ('x,y\n1,"1,234"\n', None, None),
        ("x;y\n1;1,234\n", None, None),
        ("x;y\n1;1.234\n", None, None),
        ("x\ty\n1\t1.234\n2\t870\n", None, None),
        ("x,y\n1,1.234\n", None, 1.234),
        ("x\ty\n1\t1.234\n", None, 1.234),
        ("x;y\n0,5;1,234\n", None, 1.234),
        ("x;y\n0,5;1.234\n", None, 1234),
        ('x,y\n0.5,"1,234"\n', None, 1234),
        ("x;y\n1;1,234\n", "comma", 1.234),
        ("x;y\n1;1,234\n", "point", 1234),
    ],
)
def test_a_number_with_two_readings_must_be_settled(prepare, refusal, content, decimal, value):
    if value is None:
        assert "`decimal: point` or `decimal: comma`" in refusal(content)
    else:
        assert prepare(content, decimal=decimal).frame["y"].iloc[0] == value


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("", "empty"),
        ("x,y\n", "no rows"),
        ("x,y,z\n1,2,3\n4,5,6\n7,8", "line 4 has 2"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "line 3 has 3"),
        ('y,x\n1,"a\n2,b\n', "quotation mark on line 2"),
        ("x,y,y\n1,2,3\n", "2 columns are named 'y'"),
        ("x,y\na,1\nb,2\nTotal,3\n", "sum up"),
        ("x;y\n1;2,5\n1;3,5\n1;4.5\n", "'4.5' in row 3"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not a table"),
        (gzip.compress(CLEAN.encode())[:-10], "cut off"),
    ],
    ids=range(10),
)
def test_faulty_files(refusal, content, says):
    assert says in refusal(content)


def test_a_misspelt_file_gets_a_suggestion(prepare, refusal):
    prepare(CLEAN)
    assert "Did you mean 'data.csv'?" in refusal(None, file="date.csv")


def test_the_size_limit_holds_for_what_is_unpacked(prepare, refusal, monkeypatch):
    monkeypatch.setattr(limits, "DATA_BYTES", 1000)
    assert "limit" in refusal(gzip.compress(b"x,y\n" + b"1,2\n" * 1000))
    assert len(prepare(gzip.compress(b"x,y\n" + b"1,2\n" * 249)).frame) == 249


def test_a_first_sheet_of_notes_is_named_as_the_cause(refusal):
    with pd.ExcelWriter("data.xlsx") as book:
        pd.DataFrame({"Read me": ["Coded by hand"]}).to_excel(book, sheet_name="Notes", index=False)
        FRAME.to_excel(book, sheet_name="Patients", index=False)
    assert "The others are 'Patients'" in refusal(None, file="data.xlsx")


@pytest.mark.parametrize("corner", ["gene\t", "\t", ""])
def test_a_matrix_is_matched_to_its_samples_by_name(tmp_path, corner):
    text = f"# counts\n{corner}length\t1\t2\n007\t9\t1\t2\nNA\t9\t3\t4\nNA\t9\t5\t6\n"
    (tmp_path / "m.tsv.gz").write_bytes(gzip.compress(text.encode()))
    spec = FeatureMatrix(file="m.tsv.gz", sample="library")
    matrix = read_matrix(spec, tmp_path, ["2", "1"])
    assert matrix.features == ["007", "NA", "NA"]
    np.testing.assert_array_equal(matrix.values, [[2, 1], [4, 3], [6, 5]])
    with pytest.raises(InputError, match="no column for '3'"):
        read_matrix(spec, tmp_path, ["1", "2", "3"])
