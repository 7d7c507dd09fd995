"""Ordinal and multinomial responses."""

from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from lrreport.arrays import Array
from lrreport.design.matrix import Design
from lrreport.engine.categories import MultinomialRegression, OrdinalRegression, numbered
from lrreport.engine.families import categories
from lrreport.engine.families.scaled import ScaledCumulative
from lrreport.engine.links import link_named
from lrreport.engine.predictor import Predictor
from lrreport.errors import listing, suggestion, wrong
from lrreport.models.assembled import Assembled
from lrreport.models.coefficients import Coefficients, name_coefficients
from lrreport.models.extension import NO, SAME, Extension
from lrreport.models.families.distribution import Distribution, density_named
from lrreport.models.part import Likelihood, Predicted
from lrreport.models.response import Response
from lrreport.plan import schema
from lrreport.plan.fields import number_in
from lrreport.plan.syntax import Call, Node, columns_in
from lrreport.results.base import Finding

MOST_CATEGORIES = 100
_RARE = 5  # rows, with fewer than which a category draws a note
_ROWS_A_PARAMETER = 5  # in the rarest category, for the score test of parallel effects to be near its distribution


class Categories(Distribution):
    """Only the categories that occur take part, in their declared order."""

    @property
    def _node(self) -> Node:
        assert self.spec.formula.response is not None
        return self.spec.formula.response

    @cached_property
    def _values(self) -> tuple[Array, list[str]]:
        """Each row's number or level code, and the levels if there are any."""
        values = self.evaluator.values(self._node, self.rows.frame)
        if isinstance(values, pd.Categorical):
            return values.codes.astype(float), [str(level) for level in values.categories]
        return values[0], []

    @cached_property
    def _used(self) -> Array:
        return self.origin._used if self.origin else np.unique(self._values[0])

    @property
    def labels(self) -> list[str]:
        levels = self._values[1]
        return [levels[int(value)] if levels else f"{value:.12g}" for value in self._used]

    @property
    def _counts(self) -> Array:
        return np.bincount(self.response.y.astype(np.intp), self.rows.copies).astype(int)

    def values_of(self, y: Array) -> Array:
        """From the engine's categories to the response's numbers, or the positions of its levels."""
        return self._used[y.astype(np.intp)]

    @cached_property
    def response(self) -> Response:
        observed, count = self._values[0], len(self._used)
        if count < 2:
            raise wrong(f"{self._node} is {self.labels[0]!r} in every row.", "It needs two categories or more.")
        if count > MOST_CATEGORIES:
            cause = f"{self._node} has {count:,} categories, and the limit is {MOST_CATEGORIES}."
            raise wrong(cause, "Merge them with cut(), or use a family for numbers.")
        if new := [f"row {row}" for row in self.rows.frame.index[~np.isin(observed, self._used)][:50]]:
            cause = f"{self._node} has a category that the model was not fitted to, in {listing(new, most=5)}."
            raise wrong(cause, "Merge the rare categories.")
        return Response(self._node, np.searchsorted(self._used, observed).astype(float), observed, "mass")

    @cached_property
    def family(self) -> categories.Categorical:
        return density_named(self.spec.traits.density)(link_named(self.spec.link_name))

    def contains(self, smaller: Assembled, larger: Assembled) -> Extension:
        return SAME if smaller.spec.family == self.spec.family else NO

    def predicted(self, whole: Assembled, contrast: schema.Contrast, inner: list[Predicted]) -> list[Predicted]:
        return [
            Predicted(f"chance of {self._node} {self.labels[k]}", partial(self.family.chance, k), True, self.labels[k])
            for k in self._chosen(contrast)
        ]

    def _chosen(self, contrast: schema.Contrast) -> list[int]:
        if contrast.quantity is not None or contrast.time is not None:
            raise wrong("This model predicts the chance of each category.", "Remove `quantity` and `time`.")
        if (wanted := contrast.category) is None:
            return list(range(len(self.labels)))
        keys = [_key(label) for label in self.labels]
        if _key(wanted) not in keys:
            raise wrong(f"No row has the category {wanted!r} of {self._node}.", suggestion(wanted, self.labels))
        return [self.labels.index(wanted) if wanted in self.labels else keys.index(_key(wanted))]

    def describe_adequacy(self, whole: Assembled, theta: Array) -> dict[str, Any]:
        return {"categories": self.labels}

    def findings(self, whole: Assembled, theta: Array) -> list[Finding]:
        found, counts = [], self._counts
        if unused := [level for level in self._values[1] if level not in self.labels]:
            message = f"No row has {self._node} {listing(unused)}, so the models leave out what would describe it."
            found.append(Finding(code="aliased", severity="note", message=message))
        if rare := [f"{label} ({count})" for label, count in zip(self.labels, counts, strict=True) if count < _RARE]:
            message = (
                f"Fewer than {_RARE} rows have {self._node} {listing(rare)}, so what is said of these is uncertain."
            )
            found.append(Finding(code="sparse", severity="note", message=message, remedy="Consider merging them."))
        return found


class Ordinal(Categories):
    """P(Y ≤ k) = F((threshold k − η)/σ), so a positive coefficient favours the higher categories (McCullagh, 1980).

    σ is one unless log σ has a formula, and that has no intercept, since the thresholds would absorb it.
    """

    @cached_property
    def response(self) -> Response:
        declared, frame = self.rows.dataset.spec.columns, self.rows.frame
        is_cut = isinstance(self._node, Call) and self._node.function == "cut"
        stated = all(
            frame[name].dtype == float
            or getattr(frame[name].dtype, "ordered", False)
            or (name in declared and declared[name].levels)
            for name in columns_in(self._node)
        )
        numbers = [number_in(label) for label in self.labels]
        rising = all(a is not None and b is not None and a < b for a, b in pairwise(numbers))
        if len(numbers) > 2 and not (is_cut or rising or (stated and not isinstance(self._node, Call))):
            raise wrong(
                f"The order of the categories of {self._node} ({listing(self.labels)}) is not stated.",
                "Declare the column with `type: ordered` and its `levels` from lowest to highest.",
            )
        if not self.spec.formula.intercept:
            raise wrong("The thresholds of an ordinal model are its intercepts.", "Remove the 0 or -1.")
        return super().response

    @cached_property
    def family(self) -> categories.Categorical:
        scaled = "dispersion" in self.spec.formulas
        return (ScaledCumulative if scaled else categories.Cumulative)(link_named(self.spec.link_name))

    def base(self, whole: Assembled) -> Likelihood:
        response, rows = self.response, len(self.rows)
        designs = {"mean": self.design(whole, "mean", self.spec.formula, restrictions=self.spec.restrict)}
        predictors = [Predictor("mean", designs["mean"].basis, designs["mean"].offset)]
        predictors += [Predictor.intercept(numbered("threshold", k), rows) for k in range(1, len(self._used) - 1)]
        if formula := self.spec.formulas.get("dispersion"):
            if len(self._used) < 3:
                cause = f"With two categories of {self._node}, a change of scale can hardly be told from one of odds."
                raise wrong(cause, "Remove `dispersion`, and add its terms, or their interactions, to the formula.")
            designs["dispersion"] = self.design(whole, "dispersion", formula, absorbed=np.zeros(rows, dtype=int))
            uncentred = designs["dispersion"].on(self.rows.frame)
            predictors.append(Predictor("dispersion", uncentred.basis, uncentred.offset))
        return Likelihood(response, self.family, designs, OrdinalRegression(self.family, predictors))

    @property
    def neutral_at_zero(self) -> tuple[str, ...]:
        return ("dispersion",)

    def coefficients(self, whole: Assembled, inner: Coefficients) -> Coefficients:
        count, first = len(self.labels) - 1, whole.predictors["mean"].size
        lines = np.r_[1 : len(inner.names), [0] * count].astype(np.intp)
        signs = np.where(lines, 1, -1)
        matrix = inner.matrix[lines] * signs[:, None]
        matrix[len(lines) - count + 1 :, first : first + count - 1] = np.eye(count - 1)
        return Coefficients(
            [*inner.names[1:], *(f"threshold:{low}|{high}" for low, high in pairwise(self.labels))],
            [*inner.predictors[1:], *["threshold"] * count],
            [inner.columns[line] for line in lines],
            matrix,
            inner.shift[lines] * signs,
            inner.aliased[lines],
        )

    def predicted(self, whole: Assembled, contrast: schema.Contrast, inner: list[Predicted]) -> list[Predicted]:
        each = super().predicted(whole, contrast, inner)
        return [replace(each[0], noun=f"a higher {self._node}", label="")] if contrast.scale == "link" else each

    def describe_adequacy(self, whole: Assembled, theta: Array) -> dict[str, Any]:
        """With a score test of the model in which every threshold has its own coefficients."""
        fields, rank, model = super().describe_adequacy(whole, theta), whole.designs["mean"].rank, whole.model
        rarest, df = self._counts.min(), (rank - 1) * (len(self.labels) - 2)
        independent = whole.has_likelihood and not self.rows.units_repeat and "dispersion" not in whole.designs
        if df and rarest >= _ROWS_A_PARAMETER * rank and independent and isinstance(model, OrdinalRegression):
            statistic = model.departure_from_parallel(theta, whole.sample)
            name = "Proportional odds" if self.spec.link_name == "logit" else "Parallel effects"
            result = f"Score statistic {statistic:.1f} on {df} df for effects that differ between thresholds"
            fields["checks"] = [(name, result, special.chdtrc(df, statistic))]
        return fields


class Multinomial(Categories):
    """Each category after the first has its own coefficients, for its log odds against the first."""

    def designs(self, whole: Assembled) -> dict[str, Design]:
        if self.spec.formula.offsets:
            raise wrong("An offset has no meaning for several unordered categories.", "Enter it as a term.")
        self.response  # noqa: B018  (its limit on the categories comes before anything is built for each)
        return dict.fromkeys(self.means, super().designs(whole)["mean"])

    def base(self, whole: Assembled) -> Likelihood:
        plain = super().base(whole)
        return plain._replace(model=MultinomialRegression(self.family, plain.model.predictors))

    @property
    def means(self) -> dict[str, str]:
        return {numbered("mean", k): f"{label}:" for k, label in enumerate(self.labels[1:])}

    def coefficients(self, whole: Assembled, inner: Coefficients) -> Coefficients:
        own = name_coefficients(whole.designs, whole.model.blocks, whole.model.size)
        return replace(
            own, names=[label + name for label in self.means.values() for name in whole.designs["mean"].names]
        )

    def predicted(self, whole: Assembled, contrast: schema.Contrast, inner: list[Predicted]) -> list[Predicted]:
        if contrast.scale != "link":
            return super().predicted(whole, contrast, inner)
        assert isinstance(self.family, categories.Multinomial)
        if not (chosen := [category for category in self._chosen(contrast) if category]):
            raise wrong(f"{self.labels[0]!r} is the reference category, with no log odds.", "Name another category.")
        noun, family = f"log odds of {self._node} against {self.labels[0]}", self.family
        return [
            Predicted(noun, partial(family.chance, k), True, self.labels[k], partial(family.log_odds, k))
            for k in chosen
        ]


def _key(label: str) -> float | str:
    return label.casefold() if (number := number_in(label)) is None else number
