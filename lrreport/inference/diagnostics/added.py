"""Score tests of a term that a fitted model's mean lacks."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from lrreport.arrays import Array
from lrreport.design.coding import Evaluator
from lrreport.engine.predictor import CrossProduct
from lrreport.engine.regression import Regression
from lrreport.errors import InputError
from lrreport.inference.fitted import Fitted
from lrreport.inference.nesting.verdict import find_nesting
from lrreport.inference.tests.closed_form import score_form, score_statistic
from lrreport.inference.tests.robust import robust_test, sandwich
from lrreport.models.kinds import assemble
from lrreport.plan.syntax import Node

_SPARE_DF = 5  # the residual degrees of freedom that a test must leave
_ALIASED = 1e-13  # the share of a column's sum of squares that the model leaves, below which it adds nothing

AddedTest = Callable[[Node], float | None]
"""The p-value of a numeric term; None where it adds nothing, or cannot be tested."""


def added_test(fit: Fitted, frame: pd.DataFrame, blocks: Array | None) -> AddedTest:
    """Terms are evaluated in `frame`. With `blocks` the test is cluster-robust."""
    if blocks is None and fit.assembled.is_plain and isinstance(fit.model, Regression) and fit.model.predictors[0].size:
        return _by_columns(fit, fit.model, frame)
    return partial(_by_wider_model, fit, frame, blocks)


def _by_wider_model(fit: Fitted, frame: pd.DataFrame, blocks: Array | None, node: Node) -> float | None:
    model = fit.assembled
    formula = replace(model.spec.formula, terms=(*model.spec.formula.terms, (node,)))
    try:
        wider = assemble("wider", model.spec.model_copy(update={"formula": formula}), replace(model.rows, frame=frame))
    except InputError:  # it is past a limit, or has more columns than its kind allows
        return None
    nesting = find_nesting(model, wider)
    if not nesting or not nesting.df or nesting.directions is None or fit.residual_df < nesting.df + _SPARE_DF:
        return None
    if blocks is None:
        return float(special.chdtrc(nesting.df, score_statistic(fit, nesting)))
    theta = nesting.embedding.point(fit.theta)
    test = robust_test(nesting, theta, sandwich(wider, theta, blocks), "Score")
    return test.p if test else None


def _by_columns(fit: Fitted, model: Regression, frame: pd.DataFrame) -> AddedTest:
    """The same test of a generalised linear model, with no work on the columns that it has already."""
    mean = model.predictors[0]
    inverse = np.linalg.pinv(CrossProduct(mean.lines, mean.lines)(np.ones((1, model.rows)))[0], hermitian=True)
    with np.errstate(all="ignore"):
        widened = model.further_scores(fit.theta, fit.sample)

    def test(node: Node) -> float | None:
        try:
            columns = np.array(Evaluator().values(node, frame))
        except InputError:
            return None
        columns /= np.maximum(np.sqrt(np.vecdot(columns, columns)), 1e-300)[:, None]
        columns -= replace(mean, offset=np.zeros(1)).at(mean.total(columns) @ inverse)
        squares, directions = np.linalg.eigh(columns @ columns.T)
        new = squares > _ALIASED
        if not (df := int(new.sum())) or fit.residual_df < df + _SPARE_DF:
            return None
        gradient, information = widened((directions[:, new] * np.sqrt(model.rows / squares[new])).T @ columns)
        blocks = [*model.blocks.values(), slice(model.size, model.size + df)]
        return float(special.chdtrc(df, score_form(fit, gradient, information, blocks)))

    return test
