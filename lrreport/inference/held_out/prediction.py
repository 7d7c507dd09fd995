"""Held-out prediction for a comparison: cross-validation by unit, and validation on outside data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lrreport.data.analysis_set import AnalysisSet
from lrreport.errors import InputError, Problems, wrong
from lrreport.inference.context import Context
from lrreport.inference.fitted import Fitted, fit_model
from lrreport.inference.held_out.fitting import (
    by_likelihood,
    cross_predict,
    fold_cost,
    objection,
    predict_others,
    predictable,
)
from lrreport.inference.held_out.folds import Folds, random_folds, shared_folds, stated_folds
from lrreport.inference.held_out.outside import outside_rows
from lrreport.inference.held_out.scores import is_binary, score
from lrreport.inference.nesting.structure import independent_blocks
from lrreport.inference.pair import Pair
from lrreport.inference.tested import Tested
from lrreport.models.kinds import assemble
from lrreport.plan import schema
from lrreport.plan.load import LoadedPlan
from lrreport.results.base import Finding
from lrreport.results.prediction import Prediction

REPEATS = 5
_REPEATED_BUDGET, _UNPLANNED_BUDGET = 1e8, 1e9  # nominal nanoseconds
FEWEST_UNITS = 10  # for cross-validation that the plan does not ask for

Scored = tuple[Prediction | None, list[Finding]]


@dataclass(frozen=True, eq=False)
class PreparedPrediction:
    spec: schema.Comparison
    stated: Folds | None = None  # by a column of the data
    outside: AnalysisSet | None = None

    @property
    def digests(self) -> Mapping[str, str]:
        return self.outside.dataset.digests if self.outside else {}

    def run(self, tested: Tested, context: Context) -> tuple[dict[str, Any], list[Finding]]:
        """The comparison's `cross_validation` and `validation` fields."""
        wanted, rows = self.spec.cross_validation, tested.pair.larger.rows
        is_shared = tested.pair.block_count > len(rows)  # the copies of a counted row go their own ways
        folds: Folds | None
        if is_shared and wanted and not self.stated:
            rows, folds = shared_folds(rows, int(wanted.folds), context)
        else:
            folds = self.stated or (None if is_shared else self._folds(tested.pair, context))
        if not (folds or self.outside):
            return {}, []
        by_name = {fit.name: fit for fit in tested.fits}
        fits = [_by_likelihood(by_name[name], rows) for name in self.spec.models]
        inside, findings = self._cross_validate(fits, folds, context) if folds else (None, [])
        outside, found = self._validate(fits, self.outside, context) if self.outside else (None, [])
        return {"cross_validation": inside, "validation": outside}, findings + found

    def _folds(self, pair: Pair, context: Context) -> Folds | None:
        if self.spec.cross_validation is False:
            return None
        wanted, units = self.spec.cross_validation or schema.CrossValidation(), int(pair.blocks.max()) + 1
        cost = min(int(wanted.folds), units) * sum(map(fold_cost, pair.models))
        cheap = context.settings.diagnostics and cost <= _UNPLANNED_BUDGET and units >= FEWEST_UNITS
        if not (self.spec.cross_validation or cheap):
            return None
        repeats = wanted.repeats or (REPEATS if REPEATS * cost <= _REPEATED_BUDGET else 1)
        return random_folds(pair.larger, pair.blocks, int(wanted.folds), repeats, wanted.stratify, context)

    def _cross_validate(self, fits: list[Fitted], folds: Folds, context: Context) -> Scored:
        return score(
            {fit.name: cross_predict(fit, folds) for fit in fits},
            folds.blocks,
            fits[0].assembled,
            context.settings.alpha,
            binary=is_binary(*(fit.assembled for fit in fits)),
            severity="warning" if self.spec.cross_validation else "note",
            method=folds.method,
            folds=folds.count,
            repeats=folds.repeats,
        )

    def _validate(self, fits: list[Fitted], rows: AnalysisSet, context: Context) -> Scored:
        assert self.spec.validation is not None
        file, there = self.spec.validation.file, [fit.assembled.on(rows) for fit in fits]
        blocks = independent_blocks(*there)
        prediction, findings = score(
            {fit.name: predict_others(fit.assembled, rows, blocks, fit.theta[None]) for fit in fits},
            blocks,
            there[0],
            context.settings.alpha,
            binary=is_binary(*there),
            severity="warning",
            method=f"validation on {file}",
            file=file,
        )
        dropped = (*rows.dataset.findings, *rows.findings)
        return prediction, findings + [
            each.model_copy(update={"message": f"In {file}: {each.message}"}) for each in dropped
        ]


def _by_likelihood(fit: Fitted, rows: AnalysisSet) -> Fitted:
    model = by_likelihood(fit.assembled if rows is fit.assembled.rows else assemble(fit.name, fit.assembled.spec, rows))
    return fit if model is fit.assembled else fit_model(model)


def prepare_prediction(loaded: LoadedPlan, name: str, pair: Pair) -> PreparedPrediction | None:
    """None where the models cannot be scored, and the plan does not ask that they be."""
    spec, place = loaded.plan.comparisons[name], f"comparisons.{name}"
    cause = next(filter(None, map(objection, pair.models)), None)
    if not cause and pair.block_count < 2:
        cause = "all the rows belong to one independent unit"
    if cause:
        if key := next((key for key in ("cross_validation", "validation") if getattr(spec, key)), None):
            raise wrong(f"Predictions cannot be scored, because {cause}.", f"Remove `{key}`.", f"{place}.{key}")
        return None
    problems, prepared, wanted = Problems(), PreparedPrediction(spec), spec.cross_validation
    if wanted and isinstance(wanted.folds, str):
        if (wanted.repeats or 1) > 1:
            problems.add(f"{place}.cross_validation.repeats", "A column gives the same folds each time.", "Remove it.")
        with problems.at(f"{place}.cross_validation.folds"):
            prepared = replace(prepared, stated=stated_folds(pair.larger.rows, pair.blocks, wanted.folds))
    if spec.validation:
        try:
            prepared = replace(prepared, outside=_checked_outside(loaded, spec, pair))
        except InputError as error:
            for problem in error.problems:
                # A place in the file says which file is meant, as a key of the data's plan does not.
                within = f"{problem.place}: " if problem.place.startswith(spec.validation.file) else ""
                problems.add(f"{place}.validation", within + problem.cause, problem.remedy)
    problems.raise_any()
    return prepared


def _checked_outside(loaded: LoadedPlan, spec: schema.Comparison, pair: Pair) -> AnalysisSet:
    rows = outside_rows(loaded, spec, pair.larger.rows.dataset)
    blocks = independent_blocks(*(model.on(rows) for model in pair.models))
    known = np.logical_and.reduce([predictable(model, rows, blocks) for model in pair.models])
    if len(np.unique(blocks[known])) < 2:
        raise wrong(
            "Fewer than two independent units of the outside data can be predicted.",
            "Check that its levels are written as in the data. A factor with new levels needs a random effect.",
        )
    return rows
