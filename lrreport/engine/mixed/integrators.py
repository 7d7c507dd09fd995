"""The one choice of how random effects are integrated out."""

from collections.abc import Sequence

from lrreport.engine.families.continuous import Gaussian
from lrreport.engine.mixed.adaptive_order import AdaptiveOrder
from lrreport.engine.mixed.correlated import CorrelatedResiduals
from lrreport.engine.mixed.factor import Factor
from lrreport.engine.mixed.frailty import Frailty
from lrreport.engine.mixed.laplace import Laplace
from lrreport.engine.mixed.linear import LinearMixed
from lrreport.engine.mixed.model import MixedModel
from lrreport.engine.mixed.quadrature import Quadrature
from lrreport.engine.mixed.serial import CorrelatedMixed
from lrreport.engine.mixed.slopes import WIDEST, RandomSlopes
from lrreport.engine.model import Model
from lrreport.engine.regression import Regression


def integrator(fixed: Model, factors: Sequence[Factor], points: int | None, restricted: bool) -> MixedModel:
    """Exactly for a linear Gaussian model, by quadrature for one scalar effect, and otherwise by Laplace."""
    if isinstance(fixed, CorrelatedResiduals):
        return CorrelatedMixed(fixed, factors)
    if not isinstance(fixed, Regression):
        return Frailty(fixed, factors)
    in_mean = all(set(factor.predictors) == {"mean"} for factor in factors)
    if in_mean and isinstance(fixed.family, Gaussian) and fixed.family.link.name == "identity":
        return LinearMixed(fixed, factors, restricted)
    if (width := sum(factor.width for factor in factors)) > 1:
        is_one_block = len(factors) == len(set(factors[0].predictors)) == 1 and width <= WIDEST
        return RandomSlopes(fixed, factors) if is_one_block else Laplace(fixed, factors)
    return Quadrature(fixed, factors[0], points) if points else AdaptiveOrder(fixed, factors[0])
