"""One fitted model."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from lrreport.errors import LrreportError, suggestion, wrong
from lrreport.interactive.linked import Linked
from lrreport.interactive.tables import Table, as_frame
from lrreport.results import fit as record
from lrreport.results.base import errors_in
from lrreport.results.frames import comparison_frame

if TYPE_CHECKING:
    from lrreport.arrays import Array
    from lrreport.data.analysis_set import AnalysisSet
    from lrreport.inference.fitted import Fitted
    from lrreport.inference.intervals.estimates import Estimator
    from lrreport.inference.intervals.reference import Variance
    from lrreport.report.screen import Shown

_MOST_SIMULATED = 100_000_000  # values


class Fit(Linked, record.Fit):
    """One fitted model: what `lrreport.fit` returns, and each of a comparison's `fits`."""

    def summary(self) -> "Shown":
        """The model, its coefficients and variances with their limits, any tests of its terms, and the warnings."""
        from lrreport.report.screen import fit_summary

        return fit_summary(self._results, self._link.key, self._link.model)

    def to_frame(
        self, part: Literal["coefficients", "terms", "contrasts", "means", "findings"] = "coefficients"
    ) -> pd.DataFrame:
        """A table of the coefficients, or of another part of the analysis that the model belongs to."""
        if part == "coefficients":
            rows = {name: dict(each) for name, each in (self.coefficients | self.auxiliary).items()}
            return pd.DataFrame.from_dict(rows, "index")[["estimate", "se", "lower", "upper", "interval", "note"]]
        if part == "terms" and not self._link.key.startswith("tables."):
            raise wrong("Only `lrreport.fit` tests each term.", "Use the comparison's own test.", "part")
        return self._analysis.to_frame() if part == "terms" else comparison_frame(self._analysis, part)

    def predict(
        self,
        new_data: Table | None = None,
        *,
        level: float | None = None,
        scale: Literal["response", "link"] = "response",
        interval: Literal["confidence", "prediction"] = "confidence",
        random_effects: Literal["zero", "averaged", "predicted"] = "zero",
        quantity: Literal["mean", "median", "survival", "restricted_mean", "hazard", "incidence"] | None = None,
        time: float | None = None,
    ) -> pd.DataFrame:
        """Each row's `estimate`, `se`, `lower` and `upper`, for new data or for the fitted rows.

        The estimate is a mean or a risk; for categories, the chance of each, in long form; for times, the median, or
        the survival at `time`. The limits are robust where the analysis is. `level` is by default 1 − alpha.
        Random effects are at `zero`, `averaged` over, or at each level's `predicted` value, which gives no limits.
        A row that has a missing value, or that the fitted rows cannot determine, gets NaN.
        """
        from lrreport.inference import predictions

        _choose("scale", scale, "response", "link")
        _choose("interval", interval, "confidence", "prediction")
        _choose("random_effects", random_effects, "zero", "averaged", "predicted")
        _choose("quantity", quantity or "mean", "mean", "median", "survival", "restricted_mean", "hazard", "incidence")
        if level is not None and not 0 < level < 1:
            raise wrong(f"A level cannot be {level!r}.", "Give a fraction, such as 0.95.", "level")
        if time is not None and not time > 0:
            raise wrong(f"A time cannot be {time!r}.", "Give one above zero.", "time")
        estimator, variance = self._estimator()
        by_level = random_effects == "predicted" and bool(estimator.fit.assembled.effects)
        rows, places, index = self._rows(new_data, with_groups=by_level)
        alpha = self._results.settings.alpha if level is None else 1 - level
        asked = predictions.Prediction(
            alpha, scale, quantity, time, random_effects == "averaged", interval == "prediction"
        )
        if by_level:
            found = predictions.given_effects(estimator, rows, asked)
        else:
            found = predictions.predict(estimator, variance, rows, asked)
        frames = {
            label: pd.DataFrame(_spread(table, places), index, predictions.COLUMNS[: table.shape[1]])
            for label, table in found.items()
        }
        return frames[""] if "" in frames else pd.concat(frames, names=["category"]).reset_index("category")

    def fitted(self) -> pd.Series:
        """Each analysed row's fitted mean, or expected number of successes, with its predicted random effects."""
        fit = self._row_by_row()
        return self._by_row(fit, self._moments(fit)[0], "fitted")

    def residuals(
        self, kind: Literal["quantile", "response", "pearson", "deviance"] = "quantile", *, seed: int = 1
    ) -> pd.Series:
        """One for each analysed row, given its predicted random effects.

        Quantile residuals (Dunn and Smyth 1996) are standard normal in every family if the model holds. For a discrete
        or censored response they are randomised, by `seed`. Pearson's are over the fitted standard deviation, with
        the dispersion. A quasi family has no quantiles, and gives scaled deviance residuals.
        """
        from lrreport.inference.diagnostics.curves import residuals

        _choose("kind", kind, "quantile", "response", "pearson", "deviance")
        fit, values = self._row_by_row(), None
        if kind == "quantile":
            values = residuals(fit, np.random.default_rng(seed))[0]
        else:
            mean, variance = self._moments(fit)
            values = fit.sample.y[0] - mean
            if kind == "pearson":
                values = values * np.sqrt(fit.sample.weigh(1 / (variance * fit.scale)[None])[0])
            elif kind == "deviance":
                values = None if fit.deviances is None else np.sign(values) * np.sqrt(fit.deviances)
        if values is None:
            raise wrong(f"This model has no {kind} residuals.", "Choose another kind.", "kind")
        return self._by_row(fit, values, kind)

    def simulate(self, n: int = 1, new_data: Table | None = None, *, seed: int = 1) -> pd.DataFrame:
        """A column for each of `n` new responses at the fitted parameters, with any random effects drawn afresh.

        A binomial response is the number of successes. Times come with the study's censoring, as `time` and `event`.
        """
        from lrreport.inference.predictions import simulated

        fit = self._row_by_row() if new_data is None else self._fitted
        if new_data is None:
            rows, places, index = fit.assembled.rows, None, self._session.index_of(fit.assembled.rows)
        else:
            rows, places, index = self._rows(new_data, with_groups=True, with_weights=True)
            rows, places = rows.take(places[places >= 0]), np.where(places < 0, -1, np.cumsum(places >= 0) - 1)
        if not isinstance(n, int) or not 1 <= n <= _MOST_SIMULATED / len(index):
            raise wrong(f"There cannot be {n!r} responses.", f"Ask for 1 to {_MOST_SIMULATED // len(index):,}.", "n")
        frame = simulated(fit, None if new_data is None else rows, np.random.default_rng(seed), n)
        return (frame if places is None else frame.reindex(places)).set_axis(index)

    def ranef(self) -> dict[str, pd.DataFrame]:
        """For each grouping factor, its levels' predicted effects (conditional modes) and their standard deviations."""
        from lrreport.inference.predictions import predicted_effects

        return predicted_effects(self._fitted)

    def __str__(self) -> str:
        return super().__str__() if self._link.results is None else str(self.summary())

    def _repr_html_(self) -> str | None:
        if self._link.key.startswith("tables."):
            return super()._repr_html_()
        return None if self._link.results is None else self.summary()._repr_html_()

    @property
    def _analysis(self) -> Any:
        section, _, name = self._link.key.partition(".")
        return getattr(self._results, section)[name]

    def _estimator(self) -> "tuple[Estimator, Variance]":
        session, analysis = self._session, self._analysis
        if refusals := errors_in(analysis.findings):
            raise LrreportError(f"The analysis was refused, so this model was not fitted. {refusals[0].message}")
        if getattr(analysis, "features", None) or getattr(analysis, "missing", None):
            kind = "feature" if getattr(analysis, "features", None) else "imputed data set"
            raise LrreportError(f"This model was fitted to each {kind} in turn. Fit it to one with `lrreport.fit`.")
        return session.estimator(self._results, self._link.key, self._link.model)

    @property
    def _fitted(self) -> "Fitted":
        return self._estimator()[0].fit

    def _row_by_row(self) -> "Fitted":
        """With a row for each copy by a frequency, however many they are."""
        fit = self._fitted
        if "simulation" in fit.model.lacks:  # it has no value for a row, and on other rows would be a plain Cox model
            return fit
        return fit.on(fit.assembled.rows.repeated("a value for each of them"))

    def _rows(
        self, new_data: Table | None, *, with_groups: bool, with_weights: bool = False
    ) -> "tuple[AnalysisSet, Array, pd.Index]":
        """The distinct rows, each given row's place among them, and the given rows' labels."""
        from lrreport.data.new_rows import new_rows, without_repeats
        from lrreport.inference.predictions import columns_to_predict

        model = self._fitted.assembled
        rows, (names, groups) = model.rows, columns_to_predict(model, simulating=with_weights)
        names = list(dict.fromkeys([*names, *(groups if with_groups else ())]))
        if new_data is None:
            rows = rows.repeated("a prediction for each of them")
            return *without_repeats(rows, rows.frame[names]), self._session.index_of(rows)
        given = as_frame(new_data, "new_data")
        return *new_rows(rows, given, names, groups), given.index

    def _moments(self, fit: "Fitted") -> "tuple[Array, Array]":
        if fit.moments is None:
            raise LrreportError("This response is no plain number. Use `predict`, or quantile residuals.")
        return fit.moments

    def _by_row(self, fit: "Fitted", values: "Array", name: str) -> pd.Series:
        return pd.Series(values, self._session.index_of(fit.assembled.rows), name=name, copy=True)


def _choose(keyword: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise wrong(f"There is no {value!r}.", suggestion(str(value), choices), keyword)


def _spread(table: "Array", places: "Array") -> "Array":
    return np.where(places[:, None] < 0, np.nan, table[places])
