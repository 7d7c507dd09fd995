import pytest

from lrreport.data.load import load_datasets
from lrreport.errors import InputError
from lrreport.plan.load import load_plan


@pytest.fixture
def prepare(tmp_path, monkeypatch):
    """The data set of a plan for one model. `content` is the text or bytes of the file, or None to leave it."""
    monkeypatch.chdir(tmp_path)

    def prepared(content, formula="y ~ x", family="gaussian", *, model=(), analysis=(), frame=None, **data):
        data = {"file": "data.csv"} | data
        if content is not None:
            (tmp_path / data["file"]).write_bytes(content.encode() if isinstance(content, str) else content)
        models = {name: {"family": family, "formula": formula, **dict(model)} for name in "mn"}
        plan = {
            "lrreport": 1,
            "data": data,
            "models": models,
            "comparisons": {"c": {"models": ["m", "n"], **dict(analysis)}},
        }
        return load_datasets(load_plan(plan), frame)["data"]

    return prepared


@pytest.fixture
def refusal(prepare):
    def refused(*arguments, **keywords):
        with pytest.raises(InputError) as caught:
            prepare(*arguments, **keywords)
        return str(caught.value)

    return refused
