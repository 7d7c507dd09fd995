"""What each part of a model may supply. A part overrides only what it has something to say about."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from lrreport.arrays import Array
from lrreport.data.analysis_set import AnalysisSet
from lrreport.design.coding import Evaluator
from lrreport.design.matrix import Design, build_design
from lrreport.engine.family import Family, Quantity, linear_predictor
from lrreport.engine.model import Model
from lrreport.models.coefficients import Auxiliary, Coefficients
from lrreport.models.extension import Extension, unknown
from lrreport.models.response import Response
from lrreport.plan import schema
from lrreport.plan.formula import Formula
from lrreport.results.base import Finding

if TYPE_CHECKING:
    from lrreport.models.assembled import Assembled


class Likelihood(NamedTuple):
    """A model as far as its parts have built it."""

    response: Response
    family: Family
    designs: dict[str, Design]  # of the predictors that have columns of data
    model: Model


@dataclass(frozen=True)
class Predicted:
    """One thing that a contrast averages and compares."""

    noun: str  # "risk", "mean weight", "survival at 12"
    quantity: Quantity
    is_probability: bool = False
    label: str = ""  # tells it from the others of its contrast, such as the categories of a response
    linear: Quantity = linear_predictor  # what `scale: link` compares
    geometric: bool = False  # `linear` is its log, and a ratio compares geometric means, as a hazard ratio does
    # Where more than θ is estimated (a baseline hazard): takes the model on the averaged rows, θ and the shares, and
    # gives the average's slopes in independent standard errors beyond θ, and each fitted row's influence through them.
    further: Callable[["Assembled", Array, Array], tuple[Array, Array]] | None = None

    def average(self, other: "Assembled", theta: Array, shares: Array, averaged: bool = False) -> tuple[Array, Array]:
        """Σ shares · quantity over the rows of `other`, for a batch of θ, and its gradient."""
        return other.model.average(theta, shares, self.quantity, averaged)


@dataclass(frozen=True, eq=False)
class Part:
    """Methods take the `whole` model. Those that take `inner` revise what the parts before this one gave."""

    spec: schema.Model
    rows: AnalysisSet
    evaluator: Evaluator
    origin: Any = None  # the part, of the same class, whose coding, knots and parameters this one carries to other rows

    def on(self, rows: AnalysisSet) -> Self:
        return replace(self, rows=rows, origin=self.origin or self)

    def design(self, whole: "Assembled", name: str, formula: Formula, **keys: Any) -> Design:
        if whole.template and name in whole.template.designs:
            return whole.template.designs[name]
        if whole.origin:
            return whole.origin.designs[name].on(self.rows.frame)
        if formula.curve:  # its restrictions are those of its parameters
            return build_design(formula, self.rows.frame)
        is_plain = name == "mean" and not keys.get("restrictions") and keys.get("absorbed") is None
        shared = whole.wider.leading(formula, self.rows.frame) if whole.wider and is_plain else None
        return shared or build_design(formula, self.rows.frame, **keys)

    def build(self, whole: "Assembled", inner: Likelihood) -> Likelihood:
        return inner

    # Nesting. Identities across parts are in `inference.nesting.identities`.

    def contains(self, smaller: "Assembled", larger: "Assembled") -> Extension:
        """Whether this part of `larger` contains the same part of `smaller`, which may lack it."""
        return unknown(f"{larger.name!r} has a part for which there is no rule")

    # The record of a fit.

    def coefficients(self, whole: "Assembled", inner: Coefficients) -> Coefficients:
        return inner

    def auxiliaries(self, whole: "Assembled", inner: list[Auxiliary]) -> list[Auxiliary]:
        """The parameters that are reported on scales of their own."""
        return inner

    def predicted(self, whole: "Assembled", contrast: schema.Contrast, inner: list[Predicted]) -> list[Predicted]:
        return inner

    def describe(self, whole: "Assembled", theta: Array, covariance: Array, alpha: float) -> Mapping[str, Any]:
        """Further fields of the fit's record."""
        return {}

    def findings(self, whole: "Assembled", theta: Array) -> list[Finding]:
        return []

    def withheld(self, whole: "Assembled", theta: Array, variable: str | None) -> tuple[Array, str] | None:
        """Orthonormal directions of θ, (p, k), along which this fit supports no interval or test, and why.

        `variable` is the one that a contrast of predictions compares.
        """
        return None

    def small_sample_df(self, whole: "Assembled", theta: Array, directions: Array) -> float | None:
        """Denominator degrees of freedom for a Wald F test of `directions @ θ`, where there is a rule for them."""
        return None
