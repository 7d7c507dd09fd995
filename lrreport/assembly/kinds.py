"""Which kind of assembly a model of the plan needs."""

from lrreport.assembly.assembled import Assembled
from lrreport.data.analysis_set import AnalysisSet
from lrreport.errors import listing, placed, wrong
from lrreport.plan import schema

_LINEAR_FAMILIES = (
    "gaussian", "gamma", "inverse_gaussian", "binomial", "quasibinomial", "poisson", "quasipoisson", "negative_binomial"
)  # fmt: skip


def assemble(name: str, spec: schema.Model, rows: AnalysisSet) -> Assembled:
    """Build the model, so that anything wrong with it is raised here, before any fit."""
    with placed(f"models.{name}"):
        formula = spec.formula
        wanted = {
            f"the {spec.family} family": spec.family not in _LINEAR_FAMILIES,
            "random effects": formula.random,
            "change points": formula.changepoints,
            "strata": formula.strata,
            "zero parts": spec.zero_inflation or spec.hurdle or spec.truncated,
            "mixtures": spec.components > 1,
            "residual correlation": spec.correlation,
            "REML": spec.estimation == "reml",
        }
        if unsupported := [feature for feature, used in wanted.items() if used]:
            raise wrong(f"This release cannot fit {listing(unsupported)}.", "Choose another model.")
        assembled = Assembled(name, spec, rows)
        assembled.model, assembled.sample  # noqa: B018
    return assembled
