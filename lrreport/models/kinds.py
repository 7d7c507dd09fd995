"""From a model of the plan to its parts. Each part is imported only when a plan uses it."""

from importlib import import_module
from typing import Any

from lrreport.data.analysis_set import AnalysisSet
from lrreport.design.coding import Evaluator
from lrreport.design.matrix import Design
from lrreport.errors import placed, wrong
from lrreport.models.assembled import Assembled
from lrreport.plan import schema
from lrreport.plan.combinations import parts_of
from lrreport.plan.families import FAMILIES

_PARTS = {
    "zeros": "families.zeros.Zeros",
    "changepoint": "predictors.changepoint.ChangePoint",
    "curve": "predictors.curve.Curve",
    "mixture": "families.mixture.Mixture",
    "correlation": "dependence.correlation.Correlation",
    "effects": "dependence.effects.RandomEffects",
}


def assemble(name: str, spec: schema.Model, rows: AnalysisSet, wider: Design | None = None) -> Assembled:
    """Build the model, so that anything wrong with it is raised here, before any fit."""
    with placed(f"models.{name}"):
        outcome = spec.formula.response_columns
        if len(outcome) == 1 and outcome[0] in spec.covariates:
            raise wrong(
                f"{outcome[0]} is the response, so it cannot also explain it.", "Remove it from the right side."
            )
        # Censored Gaussian values are the logs of log-normal times, as far as the code is concerned.
        traits = FAMILIES["lognormal"] if spec.is_censored and not spec.traits.is_timed else spec.traits
        family = "matched.Matched" if spec.is_matched else traits.part
        paths = {"distribution": f"families.{family}", "criterion": "objective.Objective"}
        paths |= {part: _PARTS[part] for part in parts_of(spec) if part in _PARTS}
        evaluator = Evaluator()
        parts: dict[str, Any] = {part: _imported(path)(spec, rows, evaluator) for part, path in paths.items()}
        model = Assembled(name=name, spec=spec, rows=rows, wider=wider, **parts)
        model.sample  # noqa: B018
    return model


def revised(model: Assembled, **keys: object) -> Assembled:
    """The model on the same rows, with these keys of the plan changed."""
    return assemble(model.name, model.spec.model_copy(update=keys), model.rows) if keys else model


def _imported(path: str) -> type:
    module, attribute = path.rsplit(".", 1)
    return getattr(import_module(f"lrreport.models.{module}"), attribute)
