"""The part that every model has: its response, its family, and a linear predictor for each of the family's parameters.

This class serves any family of plain numbers. Categories and censored times have subclasses.
"""

from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from lrreport.arrays import Array
from lrreport.design.matrix import Design
from lrreport.engine.family import Family
from lrreport.engine.links import link_named
from lrreport.engine.predictor import Predictor
from lrreport.engine.regression import Regression
from lrreport.errors import wrong
from lrreport.models.coefficients import Auxiliary, linear_target
from lrreport.models.extension import NO, SAME, Extension
from lrreport.models.part import Likelihood, Part, Predicted
from lrreport.models.response import Response, read_response
from lrreport.plan import schema
from lrreport.plan.formula import Formula
from lrreport.results.base import Finding
from lrreport.results.comparison import Restriction

if TYPE_CHECKING:
    from lrreport.models.assembled import Assembled

_AT_LIMIT = 1e-6  # a fit is at its family's limit if going further changes no row's log density by this much


def density_named(path: str) -> Any:
    module, name = path.split(".")
    return getattr(import_module(f"lrreport.engine.families.{module}"), name)


class Distribution(Part):
    @cached_property
    def response(self) -> Response:
        return read_response(self.spec, self.rows.frame, self.evaluator)

    @cached_property
    def family(self) -> Family:
        traits = self.spec.traits
        if traits.has_trials and traits.dispersion and self.response.trials is None and not self.origin:
            raise wrong(
                "With one trial a row, the data cannot show whether chances vary between rows.",
                "Use the binomial family, or give the trials with cbind(successes, failures).",
            )
        trials = {"trials": self.response.trials} if traits.has_trials else {}
        return density_named(traits.density)(link_named(self.spec.link_name), **trials)

    def base(self, whole: "Assembled") -> Likelihood:
        designs = self.designs(whole)
        return Likelihood(self.response, self.family, designs, Regression(self.family, self.predictors(designs)))

    def designs(self, whole: "Assembled") -> dict[str, Design]:
        designs = {"mean": self.design(whole, "mean", self.spec.formula, restrictions=self.spec.restrict)}
        if self.spec.traits.dispersion or self.spec.traits.is_timed:
            free = bool(self.spec.traits.dispersion) and not isinstance(self.spec.dispersion, float)
            formula = self.spec.formulas.get("dispersion", Formula(None, (), intercept=free))
            formula = whole.correlation.variances(formula) if whole.correlation else formula
            designs["dispersion"] = self.design(whole, "dispersion", formula)
        return designs

    def predictors(self, designs: dict[str, Design]) -> list[Predictor]:
        spec, offsets = self.spec, {name: design.offset for name, design in designs.items()}
        if "dispersion" in offsets:
            known = spec.dispersion if isinstance(spec.dispersion, float) else 1.0
            weighted = spec.precision and not spec.traits.has_trials
            precision = self.rows.frame[spec.precision].to_numpy() if weighted else 1.0
            offsets["dispersion"] = offsets["dispersion"] + np.log(known / precision)
        shape = [Predictor.intercept("shape", len(self.rows))] if spec.traits.shape else []
        return [Predictor(name, design.lines, offsets[name]) for name, design in designs.items()] + shape

    # What kind of statement it makes.

    @property
    def is_generalised_linear(self) -> bool:
        return self.spec.traits.glm is not None and not self.spec.is_censored

    @property
    def objective_basis(self) -> Array | None:
        """Whatever else two objectives of one kind must share, row by row, such as a partial likelihood's strata."""
        return None

    @property
    def observations(self) -> int:
        """The sample size of information criteria."""
        return self.rows.count

    @property
    def events(self) -> int | None:
        """How many times to event were seen, where the response is such a time."""
        return None

    @property
    def accounts_for_units(self) -> bool:
        """Whether the likelihood itself is right for the repeated rows of a unit, with no term for the unit."""
        return False

    @property
    def means(self) -> dict[str, str]:
        """The predictors that the model's main formula gives, each with what goes before the names of its terms."""
        return {"mean": ""}

    @property
    def neutral_at_zero(self) -> tuple[str, ...]:
        """The predictors that a model of this family may lack, which is to hold them at zero."""
        return ()

    def contains(self, smaller: "Assembled", larger: "Assembled") -> Extension:
        if type(smaller.distribution.family) is type(self.family):
            return SAME
        limit = self.spec.traits.limit
        if limit is None or limit.family != smaller.spec.family or not larger.predictors[limit.predictor].size:
            return NO
        design = larger.designs.get(limit.predictor)
        if design and design.express(np.ones((1, 1))) is None:
            return NO
        # Each component of a mixture that has its own such parameter has it on the edge.
        edges = sum(name.startswith(limit.predictor) for name in larger.predictors)
        restriction = Restriction(words=limit.words, symbols=limit.symbols)
        return Extension((restriction,), boundaries=edges, unidentified=not larger.is_constant(limit.predictor))

    # What its parameters and predictions are called.

    def auxiliaries(self, whole: "Assembled", inner: list[Auxiliary]) -> list[Auxiliary]:
        traits, blocks, unit = self.spec.traits, whole.model.blocks, np.eye(whole.model.size)
        named = [(traits.shape, -unit[blocks["shape"]])] if traits.shape else []
        if traits.dispersion and "dispersion" not in self.spec.formulas and "dispersion" in blocks:
            named.insert(0, (traits.dispersion, unit[blocks["dispersion"]]))
        return [Auxiliary(name, linear_target(weights), np.exp) for name, lines in named for weights in lines]

    def completed(self, contrast: schema.Contrast) -> schema.Contrast:
        """The contrast, with whatever it leaves open set as suits this family."""
        return contrast

    def predicted(self, whole: "Assembled", contrast: schema.Contrast, inner: list[Predicted]) -> list[Predicted]:
        if contrast.quantity not in (None, "mean") or contrast.time is not None or contrast.category is not None:
            raise wrong(
                f"A {self.spec.family} model predicts only a mean.", "Remove `quantity`, `time` and `category`."
            )
        is_risk = self.spec.traits.has_trials
        return [Predicted("risk" if is_risk else f"mean {self.response.node}", whole.family.expectation, is_risk)]

    def describe_adequacy(self, whole: "Assembled", theta: Array) -> dict[str, Any]:
        """Further fields of its adequacy record. Any `checks`, as (name, result, p), join the common ones."""
        return {}

    def describe_groups(self, whole: "Assembled", theta: Array, by: str | None) -> dict[str, Any]:
        """Further fields of its adequacy record, drawn for each value of the column that the comparison is about."""
        return {}

    def held_at(self, predictor: str, value: float) -> Restriction:
        """The restriction that a log-linear predictor with no formula has this value, on its natural scale."""
        return Restriction(words=f"The {predictor} is {value:.6g}.", symbols=f"{predictor} = {value:.6g}")

    def findings(self, whole: "Assembled", theta: Array) -> list[Finding]:
        limit = self.spec.traits.limit
        if not limit or whole.mixture or whole.predictors[limit.predictor].size != 1:
            return []
        y, place = whole.sample.y, list(whole.predictors).index(limit.predictor)
        eta = whole.model.family.own_eta(whole.model.eta(theta[None]))
        both = [*eta[:place], eta[place] - np.array([[0], [5]]), *eta[place + 1 :]]
        with np.errstate(all="ignore"):
            if not np.abs(np.subtract(*whole.family.log_density(y, both))).max() < _AT_LIMIT:
                return []
        return [Finding(code="boundary", severity="note", message=f"In {whole.name!r} {limit.reached}.")]
