"""A model of the plan on an analysis set: the record of its parts, and what follows from them together."""

from dataclasses import dataclass, fields, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from lrreport.arrays import Array
from lrreport.data.analysis_set import AnalysisSet
from lrreport.design.matrix import Design
from lrreport.engine.family import Family
from lrreport.engine.model import Model, Sample
from lrreport.engine.predictor import Predictor
from lrreport.models.coefficients import Auxiliary, Coefficients, name_coefficients
from lrreport.models.families.distribution import Distribution
from lrreport.models.objective import Objective
from lrreport.models.part import Likelihood, Part, Predicted
from lrreport.models.response import Response
from lrreport.plan import schema
from lrreport.results.base import Finding

if TYPE_CHECKING:
    from lrreport.engine.firth import Penalised
    from lrreport.models.dependence.correlation import Correlation
    from lrreport.models.dependence.effects import RandomEffects
    from lrreport.models.families.mixture import Mixture
    from lrreport.models.families.zeros import Zeros
    from lrreport.models.predictors.changepoint import ChangePoint
    from lrreport.models.predictors.curve import Curve


@dataclass(frozen=True, eq=False, kw_only=True)
class Assembled:
    """Each part builds on what those before it have built."""

    name: str
    spec: schema.Model
    rows: AnalysisSet
    distribution: Distribution
    zeros: "Zeros | None" = None
    changepoint: "ChangePoint | None" = None
    curve: "Curve | None" = None
    mixture: "Mixture | None" = None
    correlation: "Correlation | None" = None
    effects: "RandomEffects | None" = None
    criterion: Objective
    origin: Self | None = None  # the model whose coding, knots and parameters this one carries to other rows
    template: Self | None = None  # the model, on the same covariates, whose designs this one shares
    wider: Design | None = None  # of another model's mean on these rows, whose first columns this one's may be
    given: Sample | None = None  # the response, where it is not read from the rows

    @cached_property
    def parts(self) -> dict[str, Part]:
        return {each.name: part for each in fields(self) if isinstance(part := getattr(self, each.name), Part)}

    def on(self, rows: AnalysisSet) -> Self:
        moved: dict[str, Any] = {name: part.on(rows) for name, part in self.parts.items()}
        return replace(self, rows=rows, origin=self.origin or self, template=None, wider=None, given=None, **moved)

    def with_response(self, sample: Sample) -> Self:
        """The same engine's model of another response, such as a simulated one or a feature's."""
        return replace(self, template=self, given=sample)

    def with_response_in(self, rows: AnalysisSet) -> Self:
        """The model on rows that differ only in the response's columns. The designs are not built again."""
        parts: dict[str, Any] = {name: replace(part, rows=rows) for name, part in self.parts.items()}
        return replace(self, rows=rows, template=self, **parts)

    def under_penalty_of(self, larger: "Assembled", matrix: Array, shift: Array) -> Self:
        """The model as Firth's fit of `larger`, whose θ is held to `matrix @ θ + shift`."""
        penalty = cast("Penalised", larger.model).penalty._replace(matrix=matrix, shift=shift)
        return replace(self, criterion=replace(self.criterion, penalty=penalty), template=self)

    # The engine's model.

    @cached_property
    def likelihood(self) -> Likelihood:
        if self.template and self.given is not None:
            return self.template.likelihood._replace(response=replace(self.template.response, y=self.given.y[0]))
        built = self._with_copies(self.distribution.base(self))
        return reduce(lambda inner, part: self._with_copies(part.build(self, inner)), self.parts.values(), built)

    def _with_copies(self, built: Likelihood) -> Likelihood:
        if self.rows.is_counted:
            built.model.copies = self.rows.copies
        return built

    @property
    def response(self) -> Response:
        return self.likelihood.response

    @property
    def family(self) -> Family:
        return self.likelihood.family

    @property
    def designs(self) -> dict[str, Design]:
        return self.likelihood.designs

    @property
    def model(self) -> Model:
        return self.likelihood.model

    @cached_property
    def predictors(self) -> dict[str, Predictor]:
        return {predictor.name: predictor for predictor in self.model.predictors}

    @cached_property
    def sample(self) -> Sample:
        if self.given is not None:
            return self.given
        frame, weights = self.rows.frame, self.rows.copies if self.rows.is_counted else np.ones(1)
        if self.spec.sampling_weights:
            weights = self.population_weights / self.population_weights.mean()
        if self.spec.precision and self.spec.traits.is_count:
            weights = weights * frame[self.spec.precision].to_numpy()
        return Sample(self.response.y[None], weights[None] if weights.size > 1 or self.rows.is_counted else None)

    @property
    def population_weights(self) -> Array:
        """How much each row counts in an average over the population."""
        column = self.spec.sampling_weights
        return self.rows.frame[column].to_numpy() if column else self.rows.copies

    # What kind of statement the model makes.

    @property
    def is_quasi(self) -> bool:
        return self.spec.traits.is_quasi

    @property
    def objective(self) -> str:
        return self.criterion.name

    @property
    def has_likelihood(self) -> bool:
        return self.criterion.is_likelihood

    @cached_property
    def parameters(self) -> int:
        """Those that are free and identified."""
        if self.curve:
            return self.model.size - self.curve.undetermined(self)
        return self.model.size - (self.zeros.unseen(self).shape[1] if self.zeros else 0)

    @cached_property
    def mean_places(self) -> Array:
        """Where in θ the mean's coefficients stand, or those of the parameters of its curve."""
        places = np.arange(self.model.size)
        return np.concatenate([places[self.model.blocks[name]] for name in ("mean", *self.spec.formula.parameters)])

    @property
    def mean_rank(self) -> int:
        if self.curve:
            return len(self.mean_places) - self.curve.undetermined(self)
        return self.designs["mean"].rank

    @property
    def events(self) -> int | None:
        return self.distribution.events

    @property
    def observations(self) -> int:
        return self.distribution.observations

    @property
    def accounts_for_units(self) -> bool:
        return self.distribution.accounts_for_units

    @property
    def is_plain(self) -> bool:
        """Whether this is a generalised linear model with at most a constant dispersion."""
        return self.is_generalised and not self.curve

    @property
    def is_generalised(self) -> bool:
        """As `is_plain`, but the mean may be a curve."""
        alone = self.parts.keys() <= {"distribution", "curve", "criterion"} and self.spec.estimation == "ml"
        return alone and self.distribution.is_generalised_linear and "dispersion" not in self.spec.formulas

    @property
    def effects_in_mean_only(self) -> bool:
        return not self.effects or self.effects.predictors == {"mean"}

    @property
    def is_plain_mixed(self) -> bool:
        """Whether this is a generalised linear model with random effects in its mean, and nothing else."""
        alone = self.parts.keys() == {"distribution", "effects", "criterion"}
        return alone and self.distribution.is_generalised_linear and self.effects_in_mean_only

    @property
    def is_linear(self) -> bool:
        return (self.spec.family, self.spec.link_name) == ("gaussian", "identity") and not self.curve

    @property
    def is_concave(self) -> bool:
        """Whether the log-likelihood is concave in the mean's parameters, and so has one maximum in them."""
        return self.spec.link_name in self.spec.traits.concave

    @property
    def estimates_scale(self) -> bool:
        """Whether the variance is a free multiple of a function of the mean, so that t and F apply."""
        traits = self.spec.traits
        return self.is_generalised and traits.has_free_scale and (self.spec.dispersion is None or traits.is_quasi)

    def is_constant(self, predictor: str) -> bool:
        """Whether the predictor has at most one parameter, and no random effect."""
        return self.predictors[predictor].size <= 1 and not (self.effects and predictor in self.effects.predictors)

    # What the parts say of it together. `Part` describes each method.

    @cached_property
    def coefficients(self) -> Coefficients:
        named = {name: design for name, design in self.designs.items() if name in self.spec.formulas}
        plain = name_coefficients(named, self.model.blocks, self.model.size)
        return reduce(lambda inner, part: part.coefficients(self, inner), self.parts.values(), plain)

    def auxiliaries(self) -> list[Auxiliary]:
        return reduce(lambda inner, part: part.auxiliaries(self, inner), self.parts.values(), list[Auxiliary]())

    def completed(self, contrast: schema.Contrast) -> schema.Contrast:
        return self.distribution.completed(contrast)

    def predicted(self, contrast: schema.Contrast) -> list[Predicted]:
        return reduce(lambda inner, part: part.predicted(self, contrast, inner), self.parts.values(), list[Predicted]())

    def describe(self, theta: Array, covariance: Array, alpha: float) -> dict[str, Any]:
        each = (part.describe(self, theta, covariance, alpha) for part in self.parts.values())
        return {key: value for fields in each for key, value in fields.items()}

    def describe_adequacy(self, theta: Array) -> dict[str, Any]:
        return self.distribution.describe_adequacy(self, theta)

    def describe_groups(self, theta: Array, by: str | None) -> dict[str, Any]:
        return self.distribution.describe_groups(self, theta, by)

    def findings(self, theta: Array) -> list[Finding]:
        return [finding for part in self.parts.values() for finding in part.findings(self, theta)]

    def unbounded(self) -> tuple[str, str] | None:
        """Why these responses leave the model no maximum, with what to use instead, where that shows without a fit."""
        return self.effects.unbounded(self) if self.effects else None

    def withheld(self, theta: Array, variable: str | None = None) -> tuple[Array, str] | None:
        return next(filter(None, (part.withheld(self, theta, variable) for part in self.parts.values())), None)

    def small_sample_df(self, theta: Array, directions: Array) -> float | None:
        return next(filter(None, (part.small_sample_df(self, theta, directions) for part in self.parts.values())), None)
