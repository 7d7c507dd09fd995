"""Gaussian residuals that are correlated within units (Jennrich and Schluchter, 1986)."""

from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from lrreport.arrays import Array, determines, first_rows, ranks_within
from lrreport.engine.mixed.correlated import CorrelatedResiduals
from lrreport.engine.mixed.correlations import Autoregressive, ByGroup, Exchangeable, Structure, Toeplitz, Unstructured
from lrreport.errors import counted, listing, wrong
from lrreport.limits import CORRELATED_ROWS, DISTINCT_TIMES, UNSTRUCTURED_VISITS
from lrreport.models.assembled import Assembled
from lrreport.models.coefficients import Auxiliary, linear_target
from lrreport.models.extension import NO, Extension
from lrreport.models.part import Likelihood, Part
from lrreport.plan.formula import Formula
from lrreport.plan.syntax import Call, Name, columns_in
from lrreport.results.base import Estimate
from lrreport.results.comparison import Restriction

_FORMS = {
    None: Restriction(words="The residuals of a unit are uncorrelated.", symbols="ρ = 0"),
    "exchangeable": Restriction(words="Every two visits have the same correlation.", symbols="ρ(s, t) = ρ"),
    "ar1": Restriction(words="The correlation falls by one factor with each step.", symbols="ρ(s, t) = ρ^|s − t|"),
    "toeplitz": Restriction(words="The correlation depends on the lag alone.", symbols="ρ(s, t) = ρ(|s − t|)"),
}
_STRIDE = 2**40  # between the numbers of two groups' visits, beyond any count of steps
_ONE_FOR_ALL = Restriction(words="The groups share their correlations.", symbols="R₁ = R₂ = …")


class Correlation(Part):
    @property
    def form(self) -> str:
        assert self.spec.correlation
        return self.spec.correlation.structure

    @property
    def by(self) -> str | None:
        return self.spec.correlation.by if self.spec.correlation else None

    @property
    def time(self) -> str | None:
        """The column of visits, where their order or identity matters."""
        return self.spec.correlation.time if self.spec.correlation and self.form != "exchangeable" else None

    def variances(self, stated: Formula) -> Formula:
        """The formula of the log variance: one for each visit if unstructured, and all of them for each group."""
        if self.form == "unstructured" and self.time and len(self.times) > 1:
            stated = stated.plus(Formula(None, ((Call("factor", (Name(self.time),)),),)))
        if self.by and len(self.group_names) > 1:
            group = Call("factor", (Name(self.by),))
            others = (term for term in ((), *stated.terms) if self.by not in columns_in(*term))
            stated = stated.plus(Formula(None, tuple((*term, group) for term in others)))
        return stated

    @cached_property
    def group_names(self) -> list[str]:
        return self.origin.group_names if self.origin else list(self.rows.groups(self.by))

    @cached_property
    def groups(self) -> Array:
        """Each row's place among the covariance matrices."""
        groups = np.zeros(len(self.rows), dtype=int)
        for level, rows in self.rows.groups(self.by).items():
            groups[rows] = self.group_names.index(level) if level in self.group_names else 0
        return groups

    def _clock(self) -> Array:
        """Each row's time: a number as it is, and for a factor the position of its level."""
        values = self.rows.frame[self.time].array
        return np.asarray(values.codes if isinstance(values, pd.Categorical) else values, dtype=float)

    @cached_property
    def times(self) -> Array:
        return self.origin.times if self.origin else np.unique(self._clock())

    @cached_property
    def step(self) -> int:
        """The longest step of time by which all the visits can be reached."""
        return max(int(np.gcd.reduce(np.diff(self.times).astype(int))), 1)

    @cached_property
    def visits(self) -> Array:
        if self.form == "exchangeable":
            return ranks_within(self.rows.units)
        if self.form == "ar1":
            return ((self._clock() - self.times[0]) // self.step).astype(int)
        return np.minimum(np.searchsorted(self.times, self._clock()), len(self.times) - 1)

    @cached_property
    def structure(self) -> Structure:
        if self.origin:
            return self.origin.structure
        if obstacle := self.obstacle():
            raise wrong(*obstacle)
        if self.form == "exchangeable":
            each: Structure = Exchangeable(int(self.visits.max()) + 1)
        elif self.form == "ar1":
            each = Autoregressive()
        else:
            each = (Toeplitz if self.form == "toeplitz" else Unstructured)(len(self.times))
        return ByGroup(each, len(self.group_names), _STRIDE) if self.by else each

    def build(self, whole: Assembled, inner: Likelihood) -> Likelihood:
        structure, predictors, restricted = self.structure, inner.model.predictors, whole.criterion.is_restricted
        marks = self.groups * _STRIDE + self.visits
        model = CorrelatedResiduals(inner.family, predictors, structure, self.rows.units, marks, restricted)
        return inner._replace(model=model)

    def obstacle(self) -> tuple[str, str] | None:
        """Why these rows cannot identify this structure, with the remedy. Faults of the rows themselves are raised."""
        self._check_units()
        if self.time:
            self._check_times()
        for group, name in enumerate(self.group_names):
            if found := self._obstacle_in(self.groups == group):
                return (f"Where {self.by} is {name}: " if self.by else "") + found[0], found[1]
        return None

    def _check_units(self) -> None:
        rows = self.rows
        if rows.unit is None:
            raise wrong("Residuals are correlated within a unit, and the data name none.", "Set `unit` in the data.")
        if not rows.units_repeat:
            raise wrong(f"Each {rows.unit} has one row, so there is nothing to correlate.", "Remove `correlation`.")
        if (largest := np.bincount(rows.units).max()) > CORRELATED_ROWS:
            raise wrong(
                f"One {rows.unit} has {largest:,} rows, and the limit for correlated residuals is {CORRELATED_ROWS:,}.",
                f"Use the random effect (1 | {rows.unit}) instead.",
            )
        if not determines(rows.units, self.groups):
            raise wrong(
                f"{self.by} changes within a {rows.unit}.", "Give `by` a column that does not, such as the arm."
            )

    def _check_times(self) -> None:
        rows, limit = self.rows, DISTINCT_TIMES if self.form == "ar1" else UNSTRUCTURED_VISITS
        if len(self.times) > limit:
            cause = f"{self.time} has {len(self.times):,} values; the limit for {self.form} is {limit:,}."
            raise wrong(cause, "Name the planned visit as `time`, or use random slopes.")
        if (twice := rows.frame.duplicated([rows.unit, self.time])).any():
            cases = (
                f"{unit} at {time}" for unit, time in rows.frame.loc[twice, [rows.unit, self.time]][:50].to_numpy()
            )
            raise wrong(
                f"A {rows.unit} may have one row for each {self.time}. There are more for {listing(cases, 4)}.",
                "Keep one row for each visit, with `where`.",
            )
        if self.form == "ar1" and (np.diff(self.times) % 1).any():
            cause = f"An ar1 correlation counts whole steps, and the values of {self.time} are not whole steps apart."
            raise wrong(cause, "Derive a whole number of steps, or declare the column `ordered` to count its levels.")
        if self.form == "unstructured" and isinstance(self.spec.dispersion, float):
            raise wrong("An unstructured covariance estimates each visit's variance.", "Remove `dispersion`.")

    def _obstacle_in(self, chosen: Array) -> tuple[str, str] | None:
        unit, simpler = self.rows.unit, "an ar1 or exchangeable correlation"
        units = np.unique(self.rows.units[chosen], return_inverse=True)[1]
        if (count := units.max() + 1) == len(units):
            return f"Each {unit} has one row, so there is nothing to correlate.", "Remove `by`."
        if self.form not in ("unstructured", "toeplitz"):
            return None
        seen = np.zeros((count, len(self.times)))
        seen[units, self.visits[chosen]] = 1
        together, remedy = seen.T @ seen, f"Merge or leave out rare visits, or use {simpler}."
        if self.form == "toeplitz":
            lag = next((lag for lag in range(len(together)) if not np.trace(together, lag)), None)
            return (f"No {unit} has two visits {lag} apart, so that lag has no estimate.", remedy) if lag else None
        if (apart := np.argwhere(together == 0)).size:
            one, other = (self.visit_names[visit] for visit in apart[0])
            return f"No {unit} has both {one} and {other}, so their correlation cannot be estimated.", remedy
        if count <= len(self.times):
            cause = f"{counted(count, 'unit')} cannot give a covariance among {len(self.times)} visits."
            return cause, f"Use {simpler}."
        return None

    @cached_property
    def visit_names(self) -> list[str]:
        values = self.rows.frame[self.time].iloc[first_rows(self.visits)]
        return [value if isinstance(value, str) else f"{value:g}" for value in values]

    def contains(self, smaller: Assembled, larger: Assembled) -> Extension:
        if (other := smaller.correlation) is None:
            return Extension((_FORMS[None],))
        if not determines(self.groups, other.groups):
            return NO
        fewer = (_ONE_FOR_ALL,) * (len(other.group_names) < len(self.group_names))
        if other.form == self.form and np.array_equal(other.visits, self.visits):
            alike = np.array_equal(other.groups, self.groups)
            return Extension(shared=frozenset({"correlation"})) if alike else Extension(fewer)
        if self.form == "unstructured" or np.unique(self.visits).size == 2:
            holds = determines(self.visits, other.visits)
        else:  # an ar1 matrix is Toeplitz where the visits are evenly spaced
            holds = (self.form, other.form) == ("toeplitz", "ar1") and np.array_equal(other.visits, self.visits)
        if holds or (other.form == "exchangeable" and (self.form != "ar1" or np.unique(self.visits).size == 2)):
            return Extension(fewer + ((_FORMS[other.form],) if other.form in _FORMS else ()))
        return NO

    def _in_group(self, group: int) -> str:
        return f" in {self.by} {self.group_names[group]}" if self.by else ""

    def auxiliaries(self, whole: Assembled, inner: list[Auxiliary]) -> list[Auxiliary]:
        if not (self.by or self.form == "unstructured") or "dispersion" in self.spec.formulas:
            return inner
        visits, found = self.visits * (self.form == "unstructured"), []
        for row in first_rows(self.groups * _STRIDE + visits):
            weights = np.zeros(whole.model.size)
            weights[whole.model.blocks["dispersion"]] = whole.designs["dispersion"].basis[:, row]
            at = f" at {self.time} {self.visit_names[visits[row]]}" if self.form == "unstructured" else ""
            found.append(
                Auxiliary(f"Residual variance{at}{self._in_group(self.groups[row])}", linear_target(weights), np.exp)
            )
        return found

    def _cells(self) -> dict[str, tuple[int, int]]:
        """A cell of the matrix for each of one group's correlations."""
        if self.form == "unstructured":
            pairs = combinations(enumerate(self.visit_names), 2)
            return {f"Correlation of {self.time} {one} and {other}": (i, j) for (i, one), (j, other) in pairs}
        if self.form == "toeplitz":
            return {f"Correlation at lag {lag} in {self.time}": (0, lag) for lag in range(1, len(self.times))}
        if self.form == "ar1":
            return {f"Correlation at a distance of {self.step} in {self.time}": (0, 1)}
        return {f"Correlation within {self.rows.unit}": (0, 1)}

    def describe(self, whole: Assembled, theta: Array, covariance: Array, alpha: float) -> dict[str, Any]:
        """Each correlation, with Wald limits on the scale of Fisher's z."""
        block, estimates = whole.model.blocks["correlation"], {}
        visits = np.arange(len(self.times) if self.form in ("unstructured", "toeplitz") else 2)
        for group in range(len(self.group_names)):
            matrix, slopes = self.structure.matrix(theta[None, block], group * _STRIDE + visits)
            for name, cell in self._cells().items():
                rho, slope = np.clip(matrix[0, *cell], -1 + 1e-12, 1 - 1e-12), slopes[:, 0, *cell]
                half = -special.ndtri(alpha / 2) * np.sqrt(slope @ covariance[block, block] @ slope) / (1 - rho**2)
                lower, upper = np.tanh(np.arctanh(rho) + np.array([-half, half]))
                estimates[name + self._in_group(group)] = Estimate(
                    estimate=rho, lower=lower, upper=upper, interval="Wald, on Fisher's z"
                )
        return {"auxiliary": estimates}
