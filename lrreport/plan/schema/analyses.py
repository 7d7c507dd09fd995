"""The keys of each kind of analysis."""

from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_serializer,
)

from lrreport import limits
from lrreport.plan.families import FAMILIES, FamilyName
from lrreport.plan.fields import (
    Expression,
    FileName,
    Folds,
    Label,
    Names,
    OneOrMore,
    OneSided,
    SurvivalTime,
    SwitchOrName,
    Value,
)
from lrreport.plan.formula import Formula
from lrreport.plan.schema.base import Calibration, Deltas, Section, Status
from lrreport.plan.schema.estimates import Contrast, Means
from lrreport.plan.schema.models import Model, ModelKeys

Assumption = Literal["at_random", "jump_to_reference", "copy_reference", "copy_increments"]


class Missing(Section):
    """What takes the place of missing values. With no key at all, chained equations impute them."""

    imputations: int | None = Field(default=None, ge=2, le=limits.IMPUTATIONS)  # default: by the missing information
    using: Names = ()  # auxiliary columns
    imputed: Label | None = None  # the column that numbers the imputations of a stacked file
    value: Value | None = None
    assume: Assumption | None = None
    reference: dict[Label, Value] = {}
    method: Literal["multiple", "conditional_mean"] = "multiple"
    delta: dict[Label, dict[Label, Deltas]] = {}

    @property
    def assumption(self) -> Assumption:
        return self.assume or "at_random"

    @property
    def needs_visits(self) -> bool:
        return self.assumption != "at_random" or self.method == "conditional_mean"

    @property
    def shifted(self) -> tuple[str, str, tuple[float, ...]]:
        """The column and the level that `delta` names, and its values."""
        ((name, levels),) = self.delta.items()
        ((level, deltas),) = levels.items()
        return name, level, deltas

    def __str__(self) -> str:
        if self.value is not None:
            return f"counted as {self.value if isinstance(self.value, str) else format(self.value, 'g')}"
        words = "imputed elsewhere" if self.imputed else self.assumption.replace("_", " ")
        parts = [words, "by conditional means" * (self.method != "multiple"), "with a tipping point" * bool(self.delta)]
        return ", ".join(filter(None, [*parts, f"using {', '.join(self.using)}" * bool(self.using)]))


class Variant(ModelKeys):
    """A sensitivity analysis: what it changes in both models."""

    family: FamilyName | None = None
    add: OneSided | None = None
    drop: OneSided | None = None
    missing: Missing | None = None  # stated as null, it leaves incomplete rows out
    where: Expression | None = None

    def applied_to(self, model: Model) -> Model:
        stated = self.model_fields_set & ModelKeys.model_fields.keys()
        changes = {key: getattr(self, key) for key in stated}
        formula = model.formula.minus(self.drop) if self.drop else model.formula
        changes["formula"] = formula.plus(self.add) if self.add else formula
        if self.family:
            changes["family"] = self.family
            if "link" not in stated and model.link not in FAMILIES[self.family].links:
                changes["link"] = None
        return model.model_copy(update=changes)

    @model_serializer(mode="wrap")
    def _stated_keys(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A key that is left out changes nothing, and so differs from one that is set to its default."""
        return {key: value for key, value in dump(self).items() if key in self.model_fields_set}


class CrossValidation(Section):
    folds: Folds = 10  # a number, or a column
    repeats: int | None = Field(default=None, ge=1, le=limits.FOLD_REPEATS)
    stratify: SwitchOrName = True  # by the response, by a column, or not at all


class Validation(Section):
    """Outside data to score the fitted models on: a file in the form of the comparison's data."""

    file: FileName
    sheet: Label | None = None


class IntercurrentEvent(Section):
    event: Label
    strategy: Literal["treatment_policy", "hypothetical", "composite", "while_on_treatment", "principal_stratum"]


class Estimand(Section):
    treatment: Label
    population: Label
    variable: Label
    intercurrent_events: tuple[IntercurrentEvent, ...] = ()
    summary: Literal["marginal", "conditional"]
    measure: Label | None = None


class Analysis(Section):
    """What every analysis may state."""

    question: Label | None = None
    data: Label = "data"  # or a name from `datasets`
    where: Expression | None = None
    population: Label | None = None  # its name, for the report
    status: Status | None = None  # default: prespecified if it is in a lock, else exploratory


class Subgroups(Section):
    columns: Annotated[Names, Field(min_length=1, max_length=limits.SUBGROUPS)]
    contrast: Label | None = None  # default: the answer, or else the first
    status: Status = "exploratory"


def _columns_alone(value: Any) -> Any:
    return value if isinstance(value, dict | Subgroups) else {"columns": value}


class Comparison(Analysis):
    models: tuple[Label, Label]
    calibration: Calibration = "auto"
    contrasts: dict[Label, Contrast] = {}
    means: dict[Label, Means] = {}
    missing: Missing | None = None
    sensitivity: dict[Label, Variant] = {}
    subgroups: Annotated[Subgroups, BeforeValidator(_columns_alone)] | None = None
    cross_validation: CrossValidation | Literal[False] | None = None  # default: where it is cheap
    validation: Validation | None = None
    estimand: Estimand | None = None
    selected_by: Label | None = None  # declares a search that was made elsewhere
    answer: Names | None = None  # none at all leaves the question to the test of the two models
    confirmatory: bool = True

    def missing_in(self, variant: Variant) -> Missing | None:
        return variant.missing if "missing" in variant.model_fields_set else self.missing

    @property
    def missings(self) -> dict[str, Missing]:
        """Each `missing` that is stated, by its dotted key within the comparison."""
        stated = {f"sensitivity.{name}.missing": each.missing for name, each in self.sensitivity.items()}
        return {key: each for key, each in {"missing": self.missing, **stated}.items() if each is not None}

    @property
    def answers(self) -> tuple[str, ...]:
        """The contrasts that answer the question: by default, those with a direction."""
        if self.answer is not None:
            return self.answer
        claims = {name: each for name, each in self.contrasts.items() if each.status != "exploratory"}
        return tuple(name for name, each in claims.items() if each.alternative != "two-sided")

    @field_validator("cross_validation", mode="wrap")
    @classmethod
    def _switched(cls, value: Any, _: ValidatorFunctionWrapHandler) -> CrossValidation | Literal[False] | None:
        if (switch := str(value).lower()) in ("true", "false"):
            return switch == "true" and CrossValidation()
        return None if value is None else CrossValidation.model_validate(value)


class TermTable(Analysis):
    model: Label
    type: Literal["marginal", "sequential"] = "marginal"
    calibration: Calibration = "auto"
    contrasts: dict[Label, Contrast] = {}
    means: dict[Label, Means] = {}


class Search(Analysis):
    lower: Label
    upper: Label
    direction: Literal["backward", "forward", "both", "all"] = "backward"
    criterion: Literal["aic", "bic"] = "aic"


class Candidates(Analysis):
    models: tuple[Label, ...] = Field(min_length=2)
    criterion: Literal["aic", "aicc", "bic"] = "aic"
    contrasts: dict[Label, Contrast] = {}


class Summary(Analysis):
    by: Label | None = None
    columns: Names = ()
    each: Label | None = None  # a column, such as the visit, at each of whose levels `columns` are described
    frequency: Label | None = None  # default: that of the models of the same data
    time_to_event: SurvivalTime | None = None
    competing: Expression | None = None
    times: Annotated[tuple[Annotated[float, Field(gt=0)], ...], OneOrMore, Field(max_length=limits.GROUPS)] = ()
    restricted_mean: float | None = Field(default=None, gt=0)  # the time up to which it is taken

    @property
    def as_model(self) -> Model | None:
        """The model with no term, whose response is read, checked and simulated as `time_to_event` must be."""
        return Model(family="cox", formula=Formula(self.time_to_event, ())) if self.time_to_event else None
