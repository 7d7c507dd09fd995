"""The keys of a plan, with their types and defaults."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from lrreport.plan.fields import Expression, FormulaText, Label, Names, OneSided, RestrictionText, Value
from lrreport.plan.formula import Formula

FamilyName = Literal[
    "gaussian", "binomial", "poisson", "negative_binomial", "gamma", "inverse_gaussian", "beta", "quasipoisson",
    "quasibinomial", "ordinal", "multinomial", "exponential", "weibull", "lognormal", "loglogistic", "cox",
]  # fmt: skip
LinkName = Literal["identity", "log", "logit", "probit", "cloglog", "inverse", "sqrt"]
Calibration = Literal["auto", "chi2", "f", "score", "wald", "robust", "mixture", "bootstrap", "vuong"]
Status = Literal["prespecified", "exploratory"]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", populate_by_name=True, defer_build=True)


class Column(Section):
    type: Literal["number", "count", "binary", "factor", "ordered", "id"]
    min: float | None = None
    max: float | None = None
    levels: tuple[Label, ...] | None = None
    event: Label | None = None
    label: Label | None = None
    required: bool = False
    missing: tuple[Label, ...] = ()


class Join(Section):
    file: str
    sheet: Label | None = None
    on: Names
    columns: Names | None = None


class FeatureMatrix(Section):
    file: str
    sample: str
    name: str = "count"
    size_factors: str = "median_ratio"  # or tmm, total, a column
    filter: Literal["auto", "none"] = "auto"


class Data(Section):
    file: str | None = None  # needed unless the Python API is given a DataFrame
    sheet: Label | None = None
    unit: str | None = None
    columns: dict[str, Column] = {}
    join: tuple[Join, ...] = ()
    derive: dict[str, Expression] = {}
    where: Expression | None = None
    key: Names = ()
    features: FeatureMatrix | None = None


class Correlation(Section):
    type: Literal["unstructured", "ar1", "exchangeable"]
    time: str | None = None


class ModelKeys(Section):
    """What a model and a sensitivity variant may both state."""

    link: LinkName | None = None
    frequency: str | None = None
    precision: str | None = None
    sampling_weights: str | None = None
    dispersion: Annotated[float, Field(gt=0)] | Literal["moderated", "free"] | OneSided | None = None
    zero_inflation: OneSided | None = None
    hurdle: OneSided | None = None
    truncated: Literal["zero"] | None = None
    components: int = 1
    shared_dispersion: bool = False
    correlation: Correlation | None = None
    estimation: Literal["ml", "reml"] = "ml"
    quadrature: int | None = None
    ties: Literal["efron", "breslow"] = "efron"


class Model(ModelKeys):
    """In a loaded plan `from` is resolved: the keys of that model are filled in, and its restrictions come first."""

    family: FamilyName
    formula: FormulaText
    parent: str | None = Field(None, alias="from")
    restrict: tuple[RestrictionText, ...] = ()

    @property
    def link_name(self) -> LinkName:
        logit = self.family in ("binomial", "quasibinomial", "beta", "ordinal", "multinomial")
        return self.link or ("identity" if self.family == "gaussian" else "logit" if logit else "log")

    @property
    def weights(self) -> dict[str, str]:
        """Each kind of weight that is given, with its column."""
        kinds = {"frequency": self.frequency, "precision": self.precision, "sampling_weights": self.sampling_weights}
        return {kind: column for kind, column in kinds.items() if column}

    @property
    def formulas(self) -> dict[str, Formula]:
        """The formula of each linear predictor that has one."""
        parts = {"mean": self.formula, "dispersion": self.dispersion, "zero": self.zero_inflation or self.hurdle}
        return {part: formula for part, formula in parts.items() if isinstance(formula, Formula)}

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that the model reads."""
        named = [name for formula in self.formulas.values() for name in formula.columns]
        time = [self.correlation.time] if self.correlation and self.correlation.time else []
        return tuple(dict.fromkeys([*named, *self.weights.values(), *time]))


class Contrast(Section):
    label: Label | None = None
    compare: dict[str, tuple[Value, Value]] | None = None  # one variable
    linear: Expression | None = None
    by: str | None = None
    at: dict[str, Value] = {}
    scale: Literal["difference", "ratio", "odds_ratio", "link"] = "difference"
    quantity: Literal["mean", "hazard", "survival", "restricted_mean"] | None = None
    time: float | None = None  # at which a survival or restricted mean is read
    category: Label | None = None  # of an ordinal or multinomial response; left out, each in turn
    random_effects: Literal["conditional", "averaged"] = "conditional"
    variance: Literal["model", "robust", "population"] | None = None
    alternative: Literal["two-sided", "greater", "less", "equivalence"] = "two-sided"
    margin: float | None = None
    status: Status = "exploratory"


class Variant(ModelKeys):
    """A sensitivity analysis: what it changes in both models."""

    family: FamilyName | None = None
    add: OneSided | None = None
    drop: OneSided | None = None
    where: Expression | None = None

    def applied_to(self, model: Model) -> Model:
        raise NotImplementedError


class CrossValidation(Section):
    folds: int | str = 10  # a number, or a column
    repeats: int | None = None
    stratify: bool | str = True  # by the response, by a column, or not at all


class Validation(Section):
    """Outside data to score the fitted models on: a file in the form of the comparison's data."""

    file: str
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
    data: str = "data"  # or a name from `datasets`
    where: Expression | None = None
    status: Status | None = None  # default: prespecified if it is in a lock, else exploratory


class Comparison(Analysis):
    models: tuple[str, str]
    calibration: Calibration = "auto"
    contrasts: dict[str, Contrast] = {}
    sensitivity: dict[str, Variant] = {}
    cross_validation: CrossValidation | Literal[False] | None = None  # default: where it is cheap
    validation: Validation | None = None
    estimand: Estimand | None = None
    selected_by: Label | None = None  # declares a search that was made elsewhere


class TermTable(Analysis):
    model: str
    type: Literal["marginal", "sequential"] = "marginal"
    calibration: Calibration = "auto"


class Search(Analysis):
    lower: str
    upper: str
    direction: Literal["backward", "forward", "both", "all"] = "backward"
    criterion: Literal["aic", "bic"] = "aic"


class Candidates(Analysis):
    models: tuple[str, ...]
    criterion: Literal["aic", "aicc", "bic"] = "aic"
    contrasts: dict[str, Contrast] = {}


class Truth(Section):
    model: str
    coefficients: dict[str, float] = {}
    dispersion: float | None = None
    variances: dict[str, float] = {}


class Simulate(Section):
    units: tuple[int, ...]
    between: Names = ()
    within: Names = ()
    truth: Truth
    dropout: float = 0.0
    trials: int = 1000


class Settings(Section):
    seed: int = 1
    alpha: float = 0.05
    replicates: int | None = None  # default: by the size of the problem
    diagnostics: bool = True
    multiplicity: Literal["holm", "fixed_sequence", "bonferroni", "bh", "none"] = "holm"


class Plan(Section):
    lrreport: Literal[1]
    title: Label | None = None
    authors: Names = ()
    data: Data
    datasets: dict[str, Data] = {}
    models: dict[str, Model]
    comparisons: dict[str, Comparison] = {}
    tables: dict[str, TermTable] = {}
    searches: dict[str, Search] = {}
    candidates: dict[str, Candidates] = {}
    allocation: str | None = None
    simulate: Simulate | None = None
    settings: Settings = Settings()

    @property
    def sources(self) -> dict[str, Data]:
        return {"data": self.data, **self.datasets}
