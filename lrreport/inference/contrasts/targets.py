"""A contrast of the plan as functions of a model's parameters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from lrreport import limits
from lrreport.arrays import Array, pieces
from lrreport.data.analysis_set import value_in
from lrreport.errors import counted, wrong
from lrreport.inference.contrasts.coefficients import Combination, Expression, combination, expression
from lrreport.inference.contrasts.groups import values_of
from lrreport.inference.contrasts.quantities import noun_of, quantities, working_scale
from lrreport.inference.contrasts.standard import Standard, Value, standards
from lrreport.models.assembled import Assembled
from lrreport.models.families.cox import Cox
from lrreport.models.part import Predicted
from lrreport.plan import schema

Further = tuple[Array, Array]

# Each scale compares a function of the two averages; the function's slope follows it.
SCALES: dict[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "difference": (np.positive, np.ones_like),
    "link": (np.positive, np.ones_like),
    "ratio": (np.log, np.reciprocal),
    "odds_ratio": (special.logit, lambda mean: 1 / (mean * (1 - mean))),
}
_SLOPE_STEP = 1e-4  # of a central difference, as a share of the variable's SD, or of its least size if that is less
_LEAST_SIZE = 1e-3  # as a share of the SD, below which rounding error would show


@dataclass(frozen=True, eq=False)
class Standardised:
    """Some rows' average prediction under one value of a variable: alone, or against that under another."""

    standards: tuple[Standard, ...]
    values: tuple[Value, ...]  # of the variable, one for each; none for a slope
    rows: Array  # the positions in the analysis set of the rows that it is about
    predicted: Predicted
    scale: str
    averaged: bool  # over random effects
    multiplier: float = 1.0

    @property
    def arms(self) -> list[Assembled]:
        return [standard.model for standard in self.standards]

    @property
    def linear(self) -> bool:
        return self.scale == "link"

    @property
    def _signs(self) -> Array:
        return self.multiplier * np.array([1, -1])[: len(self.standards)]

    def __call__(self, theta: Array, weights: Array | None = None) -> tuple[Array, Array]:
        """`weights`, (members, all rows), say how much of each row a member keeps."""
        values, gradients = np.zeros(len(theta)), np.zeros(theta.shape)
        compared, slope = SCALES[self.scale]
        predicted = replace(self.predicted, quantity=self.predicted.linear) if self.linear else self.predicted
        for sign, standard in zip(self._signs, self.standards, strict=True):
            for piece in pieces(len(theta), len(standard.weights), cells=500_000):
                kept = None if weights is None else weights[piece]
                mean, gradient = standard.average(predicted, theta[piece], kept, self.averaged)
                values[piece] += sign * compared(mean)
                gradients[piece] += sign * slope(mean)[:, None] * gradient
        return values, gradients

    def under(self, model: Assembled) -> "Standardised":
        """The same contrast of the same model on another completed data set."""
        standards = tuple(each.under(model) for each in self.standards)
        origins = standards[0].origins
        return replace(self, standards=standards, rows=self.rows if origins is None else np.unique(origins))

    def means(self, theta: Array) -> Array:
        """The average predictions."""
        each = (one.average(self.predicted, theta[None], None, self.averaged) for one in self.standards)
        return np.concatenate([mean for mean, _ in each])

    @np.errstate(divide="ignore")
    def slopes(self, theta: Array) -> Array:
        """Of the contrast, in the average predictions."""
        return self._signs * SCALES[self.scale][1](self.means(theta))

    @np.errstate(invalid="ignore")
    def further(self, theta: Array) -> Further | None:
        """The part of the contrast's error that comes from beyond θ, as `Predicted.further` gives it for an average."""
        if self.predicted.further is None:
            return None
        each = (self.predicted.further(one.model, theta, one.shares()[0]) for one in self.standards)
        errors, influence = (self.slopes(theta) @ np.array(part) for part in zip(*each, strict=True))
        return errors, influence

    def check(self) -> None:
        """Raise if the formula cannot be evaluated at the stated values."""
        for arm in self.arms:
            arm.designs  # noqa: B018

    @cached_property
    def estimable(self) -> bool:
        """False where it needs a prediction for a cell that has no rows."""
        first = self.arms[0].origin
        assert first is not None
        for name, design in first.designs.items():
            if any(design.coding.unseen(arm.rows.frame) for arm in self.arms):
                return False
            if design.aliased.any():
                matrices = [design.coding.matrix(arm.rows.frame) for arm in self.arms]
                additive = self.linear or (first.spec.link_name, self.scale, name) == ("identity", "difference", "mean")
                if additive:
                    each = zip(self._signs, matrices, self.standards, strict=True)
                    needed = np.sum([sign * matrix @ standard.shares().T for sign, matrix, standard in each], axis=0)
                elif isinstance(first.distribution, Cox):  # a baseline takes up what its stratum shares
                    needed = np.hstack(matrices) - design.coding.matrix(pd.concat(map(_stratum_mates, self.arms)))
                else:
                    needed = np.hstack(matrices)
                if not design.estimable(needed).all():
                    return False
        return True


def _stratum_mates(arm: Assembled) -> pd.DataFrame:
    """For each row, the fitted row of its stratum that was followed longest."""
    cox = arm.distribution
    assert isinstance(cox, Cox) and cox.origin is not None
    longest = pd.Series(cox.origin.times.lower).groupby(cox.origin.strata).idxmax().to_numpy()
    return cox.origin.rows.frame.iloc[longest[cox.strata]]


@dataclass(frozen=True, eq=False)
class Between:
    row: Standardised
    first: Standardised
    against: str  # the key of `first`

    @property
    def estimable(self) -> bool:
        return self.row.estimable and self.first.estimable

    @property
    def linear(self) -> bool:
        return self.row.linear

    def further(self, theta: Array) -> Further | None:
        one, other = self.row.further(theta), self.first.further(theta)
        return (one[0] - other[0], one[1] - other[1]) if one and other and self._differ(one[0], other[0]) else None

    def __call__(self, theta: Array) -> tuple[Array, Array]:
        one, other = np.column_stack(self.row(theta)), np.column_stack(self.first(theta))
        # What is the same in both cancels exactly, so that a model without the interaction shows none.
        apart = (one - other) * self._differ(one, other)[..., None]
        return apart[:, 0], apart[:, 1:]

    def under(self, model: Assembled) -> "Between":
        return Between(self.row.under(model), self.first.under(model), self.against)

    def _differ(self, one: Array, other: Array) -> Array:
        """Along the last axis, by more than rounding error, which is larger in a slope's central difference."""
        tolerance = 1e-10 if self.row.values else 1e-7
        return np.asarray(np.abs(one - other).max(axis=-1) > tolerance * np.abs(one).max())


Row = Standardised | Combination | Expression


@dataclass(frozen=True)
class Targets:
    rows: dict[str, Row]
    between: dict[str, Between] = field(default_factory=dict)
    noun: str = ""
    is_probability: bool = False
    families: list[list[str]] = field(default_factory=list)  # the keys of pairs whose limits hold together


def settings_of(contrast: schema.Contrast, frame: pd.DataFrame) -> tuple[str, list[Value], dict[str, Value]]:
    """The variable, its compared values (all, for pairs; none, for a slope) and the fixed ones, as in the data."""

    def resolved(name: str, value: Value) -> Value:
        return value_in(frame[name], value)

    variable, at = contrast.variable, {name: resolved(name, value) for name, value in contrast.at.items()}
    assert variable is not None
    stated = contrast.compare[variable] if contrast.compare else ()
    values = values_of(frame[variable]) if isinstance(stated, str) else [resolved(variable, each) for each in stated]
    return variable, values, at


def contrast_targets(model: Assembled, contrast: schema.Contrast, *, trial: bool = False) -> Targets:
    """A `trial` averages over one row of each level, which is enough to meet any fault of the contrast."""
    if contrast.linear is not None:
        return Targets({"all": combination(model, contrast.linear)})
    if contrast.expression is not None:
        return Targets({"all": expression(model, contrast.expression)})
    variable, values, at = settings_of(contrast, model.rows.frame)
    scale, multiplier = working_scale(model, contrast.scale)
    groups = {level: rows[: 1 if trial else None] for level, rows in model.rows.groups(contrast.by).items()}
    if contrast.slope:
        step = _slope_step(model.rows.frame[variable])
        multiplier *= (contrast.step or 1) / (2 * step)
        averages = {level: standards(model, contrast, rows, [step, -step], at) for level, rows in groups.items()}
    else:
        averages = {level: standards(model, contrast, rows, values, at) for level, rows in groups.items()}
    pairs, averaged = dict(_pairs(model, contrast, values)), contrast.random_effects == "averaged"
    found, between, families = dict[str, Row](), dict[str, Between](), []
    for predicted in (every := quantities(model, contrast)):
        own, made = "link" if predicted.geometric else scale, {}
        for level, rows in groups.items():
            keys = [", ".join(filter(None, [level * bool(contrast.by), predicted.label, k])) or level for k in pairs]
            for key, pair in zip(keys, pairs.values(), strict=True):
                compared, chosen = tuple(averages[level][k] for k in pair), tuple(values[k] for k in pair if values)
                made[key] = Standardised(compared, chosen, rows, predicted, own, averaged, multiplier)
            families += [keys] * contrast.is_pairwise
        first, *rest = made
        between |= {key: Between(made[key], made[first], first) for key in rest if not contrast.is_pairwise}
        found |= made
    return Targets(found, between, noun_of(model, contrast), every[0].is_probability, families)


def _pairs(model: Assembled, contrast: schema.Contrast, values: list[Value]) -> Iterator[tuple[str, tuple[int, int]]]:
    """The name of each pair, and its places among the values."""
    if not contrast.is_pairwise:
        yield "", (0, 1)
        return
    variable, most = str(contrast.variable), limits.PAIRED_LEVELS if contrast.kind == "pairs" else limits.GROUPS
    if not 2 <= len(values) <= most:
        cause = f"{variable} has {counted(len(values), 'value')}, and `{contrast.kind}` takes from 2 to {most}."
        raise wrong(cause, "Name two values to compare, or use `slope` for a number.")
    for earlier, later in combinations(range(len(values)), 2):
        if contrast.kind == "pairs" or not earlier:
            yield " vs ".join(model.rows.written(variable, values[k]) for k in (later, earlier)), (later, earlier)


def _slope_step(column: pd.Series) -> float:
    """Small enough that no value of a logarithm's argument is taken past zero."""
    sizes, sd = column.abs(), float(column.std()) or 1.0
    return _SLOPE_STEP * max(min(sd, sizes[sizes > 0].min()), _LEAST_SIZE * sd)
