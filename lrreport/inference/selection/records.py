"""What the records of tables, searches and candidates share."""

from collections.abc import Iterable
from dataclasses import replace

from lrreport.data.dataset import Dataset
from lrreport.errors import placed, wrong
from lrreport.inference.counted import obstacle_in_analysis
from lrreport.inference.fitted import settled
from lrreport.inference.pair import assemble_together
from lrreport.models.assembled import Assembled
from lrreport.plan import schema
from lrreport.plan.formula import Term
from lrreport.plan.load import LoadedPlan
from lrreport.results.base import Finding


def on_common_rows(loaded: LoadedPlan, dataset: Dataset, key: str) -> list[Assembled]:
    """Every model of the analysis with this dotted key, on one analysis set."""
    analysis = loaded.plan.analyses[key]
    if dataset.spec.features:
        raise wrong("Data with `features` can be analysed only by comparisons.", "Use `comparisons`.", key)
    specs = {name: loaded.plan.models[name] for _, name in schema.models_named(analysis)}
    with placed(f"{key}.where" if analysis.where else key):
        return settled(assemble_together(dataset, specs, [analysis.where], obstacle_in_analysis(analysis)))


def with_terms(spec: schema.Model, terms: Iterable[Term]) -> schema.Model:
    return spec.model_copy(update={"formula": replace(spec.formula, terms=tuple(sorted(terms, key=len)))})


def is_margin(inner: Term, outer: Term) -> bool:
    return set(inner) < set(outer)


def check_unrestricted(model: Assembled) -> None:
    if model.curve:
        raise wrong(f"{model.name!r} has a nonlinear mean, with no terms to drop.", "Write each test as a comparison.")
    if model.spec.restrict:
        raise wrong(
            f"{model.name!r} has restrictions on its coefficients, which lose their meaning when terms are dropped.",
            "Name a model without `restrict`.",
        )


def no_criterion(model: Assembled) -> list[Finding]:
    """The refusal of a model that has no information criterion."""
    if model.has_likelihood and not model.criterion.is_penalised:
        return []
    return [
        Finding(
            code="invalid_calibration",
            severity="error",
            message=f"{model.name!r} maximises a {model.objective}, which has no AIC or BIC.",
            remedy="Use a family with a likelihood and no sampling weights, or test the terms under `tables`.",
        )
    ]
