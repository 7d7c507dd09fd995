from pathlib import Path

import pandas as pd
import pytest

from lrreport.data.describe import describe


def table(**columns):
    return pd.DataFrame({name: text.split(" ") for name, text in columns.items()}).replace("_", "").to_csv(index=False)


@pytest.mark.parametrize(
    ("cells", "declared", "levels", "values"),
    [
        ("b None NA A", None, ("A", "b", "None"), [1, 2, -1, 0]),
        ("10 2 2 _", {"type": "factor"}, ("2", "10"), [1, 0, 0, -1]),
        ("eu NA EU ?", {"type": "factor", "levels": ["NA", "EU", "US"], "missing": "?"}, None, [1, 0, 1, -1]),
        ("AA Aa aa aa", {"type": "ordered", "levels": ["aa", "Aa", "AA"]}, None, [2, 1, 0, 0]),
        ("Yes NO yes NO", {"type": "binary", "event": "yes"}, ("NO", "yes"), [1, 0, 1, 0]),
        ("1 2 2 1", {"type": "binary", "event": 1}, ("2", "1"), [1, 0, 0, 1]),
        ("1 2 2 1", {"type": "binary", "levels": [1, 2]}, ("1", "2"), [0, 1, 1, 0]),
        ("1 0 0 1", {"type": "binary", "event": 0}, ("1", "0"), [0, 1, 1, 0]),
        ("1.0 0 0 1", {"type": "binary"}, ("0", "1"), [1, 0, 0, 1]),
        ("TRUE false True FALSE", None, ("false", "true"), [1, 0, 1, 0]),
        ("3 -99.0 . 1e2", {"type": "number", "min": 0, "missing": [-99, "."]}, None, [3, -1, -1, 100]),
    ],
)
def test_types(prepare, cells, declared, levels, values):
    dataset = prepare(table(y="1 2 3 4", x=cells), columns={"x": declared} if declared else {})
    column = dataset.frame["x"]
    assert list(column.cat.codes if column.dtype == "category" else column.fillna(-1)) == values
    assert levels is None or dataset.columns["x"].levels == levels


@pytest.mark.parametrize(
    ("cells", "says"),
    [
        ("1 2 3 n/a", "'n/a' in row 4"),
        ("1 2 3 inf", "'inf' in row 4"),
        ("01 02 01 10", "may be codes or numbers"),
        ("Male male F F", "differ only in letter case"),
    ],
)
def test_an_undeclared_column_in_doubt_is_an_error(refusal, cells, says):
    assert says in refusal(table(y="1 2 3 4", x=cells))


def test_the_event_among_one_and_two_is_never_guessed(refusal):
    assert "is the event" in refusal(table(y="1 2 3", x="1 2 1"), columns={"x": {"type": "binary"}})


def test_measurements_stored_as_text_are_no_factor(refusal):
    frame = pd.DataFrame({"y": range(30), "x": [*map(str, range(29)), "<5"]})
    assert "such as '<5'" in refusal(None, frame=frame)


@pytest.mark.parametrize("content", ["y,x\n1,0.5\n2,1.0\n3,10\n", "y;x\n1;0,5\n2;1\n3;10\n"])
def test_a_factor_of_numbers_is_named_alike_in_any_notation(prepare, content):
    frame = prepare(content, derive={"dose": "factor(x)"}, formula="y ~ dose").frame
    assert list(frame["dose"].cat.categories) == ["0.5", "1", "10"]


def test_groups_are_text_however_many(prepare):
    for count in (3, 21_000):
        groups = " ".join(["007", "7", "NA", *map(str, range(100, 100 + count))])
        column = prepare(table(g=groups, y=" ".join("1" * (count + 3))), "y ~ (1 | g)").frame["g"]
        assert (list(column[:2]), column.isna().sum(), column.nunique()) == (["007", "7"], 1, count + 2)


def test_groups_stay_apart_when_a_condition_reads_them(prepare):
    assert list(prepare(table(g="007 7 8", y="1 2 3"), "y ~ (1 | g)", where="g != 8").frame["g"]) == ["007", "7"]


def test_every_problem_is_reported_at_once(refusal):
    content = table(id="a _ c d", y="1 -1 2.5 0", x="a b z a", age="20 <5 470 _")
    columns = {"x": {"type": "factor", "levels": ["a", "b"]}, "age": {"type": "number", "max": 100, "required": True}}
    message = refusal(content, "y ~ x + wieght", "poisson", unit="id", columns=columns)
    for part in (
        "id: It must be filled in",
        "-1 in row 2; 2.5 in row 3",
        "'z' in row 3",
        "'<5' in row 2",
        "470 in row",
    ):
        assert part in message
    assert "models.m.formula: There is no column 'wieght'" in message


def test_a_message_stays_short_however_many_cells_are_wrong(refusal):
    message = refusal(None, family="poisson", frame=pd.DataFrame({"x": 1, "y": range(-5000, 0)}))
    assert "4,994 more values" in message and len(message) < 500


@pytest.mark.parametrize(
    ("formula", "family", "model", "says"),
    [
        ("two ~ 1", "binomial", {}, "0 or 1"),
        ("share ~ 1", "binomial", {}, "0 or 1"),
        ("two ~ 1", "quasibinomial", {}, "a proportion"),
        ("status ~ 1", "binomial", {}, "which of 'case' and 'control' is the event"),
        ("cbind(two, one - two) ~ 1", "binomial", {}, "one - two: It must be a count"),
        ("one ~ 1", "gamma", {}, "above 0"),
        ("one ~ 1", "poisson", {"truncated": "zero"}, "above 0"),
        ("one ~ 1", "beta", {}, "below 1"),
        ("status ~ 1", "poisson", {}, "is text"),
        ("one ~ 1", "gaussian", {"frequency": "share"}, "column share: It must be a count"),
        ("Surv(share, two) ~ 1", "cox", {}, "status == 2"),
        ("Surv(two, share, one) ~ 1", "weibull", {}, "ends after it starts"),
        ("Interval(two, share) ~ 1", "weibull", {}, "lower bound"),
    ],
)
def test_what_a_model_implies(refusal, formula, family, model, says):
    content = table(one="0 1 1", two="1 2 2", share="0.5 0.2 1", status="case control case")
    assert says in refusal(content, formula, family, model=model)


def test_a_proportion_with_its_trials_is_binomial(prepare):
    assert len(prepare(table(y="0.5 0.2", n="2 5"), "y ~ 1", "binomial", model={"precision": "n"}).frame) == 2


def test_rows_outside_the_population_are_not_judged(prepare, refusal):
    content = table(flag="Y Y N Y", y="yes no unknown no", x="1 2 lost 3", dose="1 2 0 4")
    dataset = prepare(content, "y ~ x + z", "binomial", where="flag == 'Y'", derive={"z": "log2(dose)"})
    assert (list(dataset.frame.index), list(dataset.frame["z"])) == ([1, 2, 4], [0, 1, 2])
    assert (dataset.columns["y"].levels, [step.rows for step in dataset.account]) == (("no", "yes"), [4, 3])
    assert "'lost' in row 3" in refusal(content, "dose ~ 1", where="x > 1")
    assert len(prepare(content, "dose ~ 1", "gamma", analysis={"where": "flag == 'Y'"}).frame) == 4


def test_join_derive_where_and_key(prepare, refusal):
    Path("people.csv").write_text(table(id="7 07 9", bmi="31 22 -1", y="0 0 0"))
    content = table(id="07 7 7 8", visit="1 1 2 1", y="1 2 3 4")
    data = {"unit": "id", "join": [{"file": "people.csv", "on": "id"}], "derive": {"x": "bmi >= 30"}}
    dataset = prepare(content, **data, key=["id", "visit"], columns={"bmi": {"type": "number", "min": 10}})
    assert (list(dataset.frame["x"].fillna(-1)), list(dataset.frame["y"])) == ([0, 1, 1, -1], [1, 2, 3, 4])
    assert "no match for 1 row" in dataset.findings[0].message
    assert list(dataset.digests) == ["data.csv", "people.csv"]
    assert [(step.rows, step.units) for step in prepare(content, **data, where="x").account] == [(4, 3), (3, 2), (2, 1)]
    assert "The key id 7 is repeated, in rows 2 and 3" in refusal(content, **data, key="id")
    too_high = refusal(content, **data, columns={"bmi": {"type": "number", "max": 30}})
    assert "people.csv, column bmi" in too_high and "31 in row 1." in too_high
    Path("people.csv").write_text(table(id="7 7", bmi="31 22"))
    assert "one row for each key" in refusal(content, **data)
    Path("people.csv").write_text(table(id="a b", bmi="31 22"))
    assert "No row has a match" in refusal(content, **data)


def test_a_joined_column_that_the_data_have_already_must_agree(prepare, refusal):
    Path("people.csv").write_text(table(id="a b c", flag="y N _", x="1 2 3.0"))
    join = {"file": "people.csv", "on": "id", "columns": ["flag", "x"]}
    dataset = prepare(table(id="a b c d", flag="Y N _ Y", x="1 2 3 4", y="1 2 3 4"), join=join, where="flag == 'Y'")
    assert list(dataset.frame["x"]) == [1, 4]
    assert "other values in rows 2 and 3" in refusal(table(id="a b c", flag="Y Y N", y="1 2 3"), join=join)


def test_a_flag_may_lack_one_of_its_values(prepare, refusal):
    content = table(flag="Y _ Y", x="1 2 3", y="1 2 3")
    assert len(prepare(content, where="flag != 'N'").frame) == 3
    assert "no level 'Yes'" in refusal(content, where="flag != 'Yes'")


@pytest.mark.parametrize(("cells", "event", "where"), [("a a a b c", "c", "y != 'a'"), ("2 2 2 0 1", 1, "y < 2")])
def test_an_outcome_takes_its_other_value_from_the_population(prepare, refusal, cells, event, where):
    content, columns = table(y=cells, x="1 2 3 4 5"), {"y": {"type": "binary", "event": event}}
    dataset = prepare(content, family="binomial", columns=columns, where=where)
    assert dataset.columns["y"].levels == tuple(cells.split()[3:])
    assert "must be one of" in refusal(content, family="binomial", columns=columns, where="x > 0")


@pytest.mark.parametrize(
    ("kind", "levels", "event"),
    [("factor", "1 0", "0"), ("factor", "y n", "n"), ("binary", "1 0", "1"), ("binary", "y n", "y")],
)
def test_a_factor_models_its_second_level_and_a_binary_column_its_yes(prepare, kind, levels, event):
    columns = {"y": {"type": kind, "levels": levels.split()}}
    assert prepare(table(y=levels, x="1 2"), family="binomial", columns=columns).columns["y"].event == event


def test_a_join_on_two_columns_matches_no_missing_key(prepare):
    Path("other.csv").write_text(table(a="1 1 2", b="u v _", x="10 20 30"))
    dataset = prepare(table(a="1 2 1", b="v _ u", y="1 2 3"), join={"file": "other.csv", "on": ["a", "b"]})
    assert list(dataset.frame["x"].fillna(-1)) == [20, -1, 10]


def test_the_response_of_features_is_no_column(prepare):
    dataset = prepare(
        table(library="01 1", x="a b"), "count ~ x", "poisson", features={"file": "m", "sample": "library"}
    )
    assert dataset.frame.to_dict("list") == {"library": ["01", "1"], "x": ["a", "b"]}
    narrowed = prepare(None, "count ~ x", "poisson", features=dataset.spec.features, where="x == 'a'")
    assert (len(narrowed.frame), narrowed.listed_samples) == (1, ("01", "1"))


def test_a_term_has_a_limited_number_of_levels(refusal):
    assert "limit" in refusal(None, frame=pd.DataFrame({"y": 1.0, "x": [f"g{index}" for index in range(2001)]}))


def test_the_description_counts_levels_but_names_no_unit(prepare):
    variables = describe(prepare(table(id="p q r s", y="1 3 5 _", x="b a b b"), unit="id")).variables
    assert (variables["id"].summary.levels, variables["id"].summary.counts) == (4, None)
    assert (variables["x"].reference, variables["x"].summary.counts) == ("a", {"a": 1, "b": 3})
    assert (variables["y"].missing, variables["y"].summary.mean, variables["y"].summary.sd) == (1, 3, 2)
