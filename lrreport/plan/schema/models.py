"""The keys of a model."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_serializer, field_validator, model_validator

from lrreport import limits
from lrreport.plan.families import FAMILIES, Family, FamilyName, LinkName
from lrreport.plan.fields import (
    CurveText,
    Dispersion,
    Expression,
    FormulaText,
    Label,
    OneOrMore,
    OneSided,
    RestrictionText,
    listed,
)
from lrreport.plan.formula import Formula, RandomTerm
from lrreport.plan.schema.base import Section, Structure
from lrreport.plan.syntax import Call, columns_in


class Correlation(Section):
    type: Annotated[tuple[Structure, ...], OneOrMore, Field(min_length=1)]  # the first that can be fitted is used
    time: Label | None = None
    by: Label | None = None  # a covariance matrix for each of its levels

    @property
    def structure(self) -> Structure:
        return self.type[0]

    @property
    def fallbacks(self) -> tuple[Structure, ...]:
        return self.type[1:]

    @field_serializer("type")
    def _as_written(self, structures: tuple[str, ...]) -> str | list[str]:
        return list(structures) if self.fallbacks else structures[0]

    def __str__(self) -> str:
        parts = {" over {}": self.time, ", by {}": self.by, " (planned fallback: {})": ", then ".join(self.fallbacks)}
        return self.structure + "".join(words.format(value) for words, value in parts.items() if value)


class ModelKeys(Section):
    """What a model and a sensitivity variant may both state."""

    link: LinkName | None = None
    frequency: Label | None = None
    precision: Label | None = None
    sampling_weights: Label | None = None
    dispersion: Dispersion | None = None
    zero_inflation: OneSided | None = None
    hurdle: OneSided | None = None
    truncated: Literal["zero"] | None = None
    components: int = Field(default=1, ge=1, le=limits.COMPONENTS)
    shared_dispersion: bool = False
    correlation: Correlation | None = None
    estimation: Literal["ml", "reml", "firth"] = "ml"
    df: Literal["satterthwaite", "kenward_roger"] = "satterthwaite"
    quadrature: int | None = Field(default=None, ge=1, le=limits.QUADRATURE_POINTS)
    ties: Literal["efron", "breslow"] = "efron"
    competing: Expression | None = None  # the condition for an event that rules out the one that is modelled


class Model(ModelKeys):
    """In a loaded plan `from` is resolved: the keys of that model are filled in, and its restrictions come first."""

    family: FamilyName
    formula: FormulaText
    parent: Label | None = Field(default=None, alias="from")
    restrict: Annotated[tuple[RestrictionText, ...], OneOrMore] = ()
    parameters: dict[Label, OneSided] = {}  # of a nonlinear mean, each with its formula
    start: dict[Label, float] = {}

    @model_validator(mode="before")
    @classmethod
    def _as_curve(cls, raw: Any) -> Any:
        """With `parameters`, the formula's right side is an expression."""
        if isinstance(raw, dict) and raw.get("parameters") and not isinstance(raw.get("formula"), Formula | None):
            return raw | {"formula": CurveText(raw["formula"], cls._constant_if_listed(raw["parameters"]))}
        return raw

    @field_validator("parameters", mode="before")
    @classmethod
    def _constant_if_listed(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else dict.fromkeys(map(str, listed(value)), "~ 1")

    @property
    def traits(self) -> Family:
        return FAMILIES[self.family]

    @property
    def is_censored(self) -> bool:
        return isinstance(response := self.formula.response, Call) and response.function in ("Surv", "Interval")

    @property
    def is_matched(self) -> bool:
        """Whether this is conditional logistic regression."""
        return self.family == "binomial" and bool(self.formula.strata)

    @property
    def random(self) -> tuple[RandomTerm, ...]:
        """The random terms of every predictor."""
        return tuple(term for formula in self.formulas.values() for term in formula.random)

    @property
    def link_name(self) -> LinkName:
        return self.link or self.traits.links[0]

    @property
    def weights(self) -> dict[str, str]:
        """Each kind of weight that is given, with its column."""
        kinds = {"frequency": self.frequency, "precision": self.precision, "sampling_weights": self.sampling_weights}
        return {kind: column for kind, column in kinds.items() if column}

    @property
    def formulas(self) -> dict[str, Formula]:
        """The formula of each linear predictor that has one."""
        parts = {"mean": self.formula, "dispersion": self.dispersion, "zero": self.zero_inflation or self.hurdle}
        parts |= {name: self.parameters[name] for name in self.formula.parameters}
        return {part: formula for part, formula in parts.items() if isinstance(formula, Formula)}

    @property
    def covariates(self) -> set[str]:
        """The columns on the right of any of its formulas."""
        return {name for formula in self.formulas.values() for name in formula.covariates}

    @property
    def group_columns(self) -> tuple[str, ...]:
        """Those that give the levels of its random effects."""
        return columns_in(*(node for term in self.random for node in term.group))

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that the model reads."""
        named = [name for formula in self.formulas.values() for name in formula.columns]
        named += columns_in(self.competing) if self.competing else ()
        layout = filter(None, [self.correlation.time, self.correlation.by]) if self.correlation else ()
        return tuple(dict.fromkeys([*named, *self.weights.values(), *layout]))

    def with_structures(self, *structures: str) -> "Model":
        assert self.correlation is not None
        return self.model_copy(update={"correlation": self.correlation.model_copy(update={"type": structures})})
