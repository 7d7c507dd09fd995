"""Whether the rows can tell each variance and covariance of the random effects from the rest of the model."""

from collections.abc import Sequence

import numpy as np

from lrreport.arrays import Array, determines
from lrreport.design.random import Grouping
from lrreport.engine.mixed.correlated import CorrelatedResiduals
from lrreport.engine.model import Sample
from lrreport.errors import wrong
from lrreport.models.assembled import Assembled
from lrreport.models.dependence import random_structure
from lrreport.models.part import Likelihood

_SOME_CORRELATION = 0.4  # a value of each of its parameters at which no correlation structure is special


def check_identified(whole: Assembled, inner: Likelihood, groupings: Sequence[Grouping]) -> None:
    """Each must change the covariance of its predictor's rows in a way that the others cannot."""
    for name in dict.fromkeys(grouping.predictor for grouping in groupings):
        own = [grouping for grouping in groupings[::-1] if grouping.predictor == name]
        if (grouping := _first_redundant(whole, inner, name, own)) is None:
            continue
        if grouping.levels == whole.rows.count:
            cause = f"Each level of {grouping.name} has one row, so its variance cannot be told from the rows' own."
            raise wrong(cause, f"Remove {grouping.written}.")
        if whole.correlation and determines(grouping.groups, whole.rows.units):
            cause = f"The {whole.correlation.form} correlation already allows for what {grouping.written} would add."
            raise wrong(cause, "Keep one of the two, or use an ar1 correlation beside the random effects.")
        raise wrong(
            f"These rows cannot tell the variances in {grouping.written} from each other or the rest of the model.",
            "A random slope needs a variable that varies within levels, on more rows than there are effects, and "
            "no effect may stand in two terms.",
        )
    if (absorbed := inner.designs["mean"].absorbed) is not None:
        for grouping in groupings:
            if "Intercept" in grouping.effects and determines(absorbed, grouping.groups):
                cause = f"No risk set holds two levels of {grouping.name}, so the baseline hazards absorb its frailty."
                raise wrong(cause, f"Keep either the strata or {grouping.written}.")


def _first_redundant(whole: Assembled, inner: Likelihood, name: str, groupings: Sequence[Grouping]) -> Grouping | None:
    factors = list(map(random_structure.factor_of, groupings))
    rows, vectors = len(whole.rows), random_structure.probes(factors)
    known = inner.model.predictors[0].basis if whole.criterion.is_restricted else np.zeros((0, rows))

    def projected(values: Array) -> Array:
        return values - values @ known.T @ known / rows if len(known) else values

    vectors = projected(vectors)
    residual = _residual_products(whole, inner, name, vectors)
    lines = np.concatenate([residual, random_structure.products(factors, vectors)])
    sizes = np.sqrt(np.maximum((lines**2).sum(axis=(1, 2)), vectors.size * (np.arange(len(lines)) >= len(residual))))
    if (place := random_structure.first_redundant(projected(lines), sizes)) is None:
        return None
    owners = [grouping for grouping, factor in zip(groupings, factors, strict=True) for _ in range(factor.size)]
    return owners[max(place - len(residual), 0)]


def _residual_products(whole: Assembled, inner: Likelihood, name: str, vectors: Array) -> Array:
    """As `random_structure.products`, for what the family itself adds to the variance of a latent predictor."""
    model, traits = inner.model, whole.spec.traits
    if whole.rows.is_counted:  # copies share their effects, so no effect can stand in for what sets them apart
        return vectors[None][:0]
    if isinstance(model, CorrelatedResiduals):
        theta = np.zeros((len(vectors), model.size))
        theta[:, model.blocks["correlation"]] = _SOME_CORRELATION
        return model.covariance(theta, Sample(vectors)).slopes(vectors)
    if name == "mean" and (whole.is_linear or whole.spec.family == "lognormal"):
        return (model.predictors[1].basis * np.exp(model.predictors[1].offset))[:, None] * vectors
    one_draw = name == "zero" or traits.support == "categories" or (traits.has_trials and inner.response.trials is None)
    return vectors[None][: int(one_draw)]
