import pytest

from lrreport.data.load import load_datasets
from lrreport.errors import InputError
from lrreport.plan.load import load_plan


@pytest.fixture
def prepare(tmp_path, monkeypatch):
    """The data set of a one-model plan. `content` is the file's text or bytes, or None for a file already written."""
    monkeypatch.chdir(tmp_path)

    def prepared(content, formula="y ~ x", family="gaussian", *, model=(), table=(), frame=None, **data):
        data = {"file": "data.csv"} | data
        if content is not None:
            (tmp_path / data["file"]).write_bytes(content.encode() if isinstance(content, str) else content)
        models = {"m": {"family": family, "formula": formula, **dict(model)}}
        plan = {"lrreport": 1, "data": data, "models": models, "tables": {"t": {"model": "m", **dict(table)}}}
        return load_datasets(load_plan(plan), frame)["data"]

    return prepared


@pytest.fixture
def refusal(prepare):
    def refused(*arguments, **keywords):
        with pytest.raises(InputError) as caught:
            prepare(*arguments, **keywords)
        return str(caught.value)

    return refused
