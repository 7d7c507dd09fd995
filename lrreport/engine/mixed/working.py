"""A cheap stand-in for the Hessian of Laplace's approximation: that of the working linear mixed model at the modes.

In the parameters of the predictors it is the Hessian of the penalised fit, with the effects profiled out. In the
entries of Λ it is the average information (Gilmour, Thompson and Cullis 1995), for which the slopes of the rows'
covariance matrix, multiplied into the scores, act as further columns.
"""

import numpy as np

from lrreport.arrays import Array
from lrreport.engine.family import Terms, entry
from lrreport.engine.mixed.matrices import outer_sum
from lrreport.engine.mixed.model import MixedModel
from lrreport.engine.mixed.system import System
from lrreport.engine.model import Sample
from lrreport.engine.newton import ridged
from lrreport.engine.regression import Regression


def working_neg_hessian(model: MixedModel, system: System, terms: Terms, copies: Array | None) -> Array:
    """(members, p, p), without the curve of ΛΛᵀ. `copies` are those of each row's cluster."""
    assert isinstance(model.fixed, Regression)
    stacking, size, count = model.stacking, model.fixed.size, len(terms.score)
    scores, pairs = stacking.stack(terms.score), zip(stacking.factors, system.loadings, strict=True)
    moves = np.concatenate([factor.slopes(loadings, scores) for factor, loadings in pairs])
    pulls = [  # how each column changes the scores of the stacked rows
        stacking.stack([entry(terms.neg_hessian, i, k) for i in range(count)]) * stacking.repeated(part.basis)[:, None]
        for k, part in enumerate(model.predictors[:count])
    ]
    pulled = np.concatenate([*(np.broadcast_to(p, (len(p), *scores.shape)) for p in pulls), system.weights * moves])
    gathered = system.gather(pulled)
    solved = system.solve(gathered)
    if copies is not None:
        moves = moves * stacking.repeated(copies)
        solved = [part * copies[:, factor.first_rows] for factor, part in zip(model.factors, solved, strict=True)]
    total = np.empty((system.members, model.size, model.size))
    total[:, :size, :size] = model.fixed.summed_neg_hessian(terms.neg_hessian, Sample(scores, copies), system.members)
    total[:, size:] = outer_sum(moves, pulled)
    total[:, :size, size:] = total[:, size:, :size].mT
    total -= sum(
        outer_sum(one.swapaxes(0, 1), other.swapaxes(0, 1)) for one, other in zip(gathered, solved, strict=True)
    )
    return with_average_information(total, size)


def with_average_information(total: Array, size: int) -> Array:
    """From the penalised fit's Hessian in `size` parameters of the predictors, and in the further columns."""
    cross = total[:, size:, :size]
    total[:, size:, size:] = (
        total[:, size:, size:] + cross @ np.linalg.solve(ridged(total[:, :size, :size]), cross.mT)
    ) / 2
    return total
