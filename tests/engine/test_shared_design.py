"""A model whose columns are the first of a wider one's shares its basis, and is the model that it would be alone."""

import numpy as np
import pytest

from tests.assembling import assembled, paired
from tests.mixed.clustered import DATA, model

ROWS = DATA.drop(columns="patient")


@pytest.mark.parametrize(
    ("smaller", "larger", "is_shared"),
    [
        ("y ~ x + stage + offset(w)", "y ~ x * stage + offset(w)", True),
        ("y ~ ns(x, df=3)", "y ~ ns(x, df=3) + arm", True),
        ("y ~ 0 + stage", "y ~ 0 + stage + x", True),
        ("y ~ x", "y ~ arm + x", False),
        ("y ~ x", "y ~ x + arm + I(2 * x)", False),
        ("y ~ 0 + stage", "y ~ stage + x", False),
    ],
)
def test_a_design_is_the_same_whether_or_not_it_is_shared(smaller, larger, is_shared):
    pair, alone = paired(model(smaller), model(larger), ROWS), assembled(model(smaller), ROWS).designs["mean"]

    design, wider = pair.smaller.designs["mean"], pair.larger.designs["mean"]

    assert np.shares_memory(design.basis, wider.basis) == is_shared
    assert design.names == alone.names
    for part in ("basis", "offset", "transform", "coordinates", "sizes", "free"):
        assert getattr(design, part) == pytest.approx(getattr(alone, part), abs=1e-10)
    assert pair.nesting.embedding.matrix[: wider.rank, : design.rank].T @ wider.basis == pytest.approx(design.basis)
