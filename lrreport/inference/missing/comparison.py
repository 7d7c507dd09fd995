"""A comparison in which the plan says what to do about missing values, in the main analysis or in a variant."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from lrreport.data.dataset import Dataset
from lrreport.inference.comparison import PreparedComparison, adequacy_of, outline, prepare_comparison
from lrreport.inference.context import Context
from lrreport.inference.contrasts import effects
from lrreport.inference.fallback import Specs
from lrreport.inference.missing import records
from lrreport.inference.missing.analysis import Pooled, pool
from lrreport.inference.missing.describe import describe_missing
from lrreport.inference.missing.incomplete import Incomplete, prepare_incomplete
from lrreport.inference.pair import Pair, prepare_pair
from lrreport.inference.prepared import Done
from lrreport.inference.sensitivity import change_of, stability, variant_of
from lrreport.inference.tested import Tested
from lrreport.inference.tests.calibration import calibrate
from lrreport.plan import schema
from lrreport.plan.load import LoadedPlan
from lrreport.plan.syntax import Node
from lrreport.results.base import Finding
from lrreport.results.comparison import Comparison, Contrast, Variant
from lrreport.results.fit import Adequacy, Fit

_COMPLETE_CASES = "complete cases"
_BY_VISIT = ("multiple", "conditional_mean")


@dataclass(frozen=True, eq=False)
class IncompleteComparison(PreparedComparison):
    incomplete: Mapping[str | None, Incomplete]  # by the name of the variant; None for the main analysis

    def outline(self, context: Context) -> Comparison:
        if (main := self.incomplete.get(None)) is None:
            return super().outline(context)
        record = outline(self.spec, self.pair, list(self.pair.findings)) if main.is_pooled else super().outline(context)
        return record.model_copy(update={"missing": describe_missing(main)})

    def run(self, context: Context) -> Done:
        if (main := self.incomplete.get(None)) is None:
            return super().run(context)
        if main.is_pooled:
            return Done(self._pooled(pool(main, self.spec.calibration, context), context))
        headline = calibrate(self.pair, self.spec.calibration, context)
        done = replace(self, pair=headline.pair)._recorded(headline, context)
        found = {"missing": describe_missing(main)}
        if main.filled.gaps and main.observed and not headline.refused:
            observed = calibrate(main.observed, self.spec.calibration, context.without_diagnostics())
            specs = effects.contrasts_or_defaults(self.contrasts, self.pair, context.settings)
            found["complete_case"] = variant_of(_COMPLETE_CASES, observed, headline, specs, context)  # type: ignore[assignment]
        return replace(done, record=done.record.model_copy(update=found))

    def _pooled(self, pooled: Pooled, context: Context) -> Comparison:
        tested, settings, main = pooled.tested, context.settings, self.incomplete[None]
        if tested.refused:
            return outline(self.spec, self.pair, list(tested.findings)).model_copy(
                update={"missing": describe_missing(main)}
            )
        planned, answers = bool(self.contrasts), self.spec.answers
        specs = records.with_watched(effects.contrasts_or_defaults(self.contrasts, tested.pair, settings), pooled)
        leading = [specs[name] for name in dict.fromkeys([*answers, *specs])]

        def estimated() -> tuple[dict[str, Contrast], dict[str, Fit], dict[str, Any]]:
            """One stage, since its parts share the fits of the completed data."""
            contrasts = records.pooled_contrasts(pooled, specs, settings.alpha, planned=planned, both=True)
            shown = records.what_happened(pooled, self.means, leading, context, planned=planned)
            return contrasts, records.pooled_fits(pooled, context), shown

        def checks() -> tuple[dict[str, Adequacy], list[Finding]]:
            """Visits are imputed from the fit to what was observed. After chained equations, that fit is biased."""
            checked = pooled.observed if main.method in _BY_VISIT else tested.for_estimates
            return adequacy_of(checked, specs) if settings.diagnostics and checked else ({}, [])

        stages: list[Callable[[], Any]] = [
            estimated,
            partial(records.missing_fields, pooled, specs, answers, context),
            checks,
            lambda: pooled.observed and variant_of(_COMPLETE_CASES, pooled.observed, tested, specs, context),
            *(partial(self._variant, name, tested, specs, context) for name in self.variants),
        ]
        (contrasts, fits, shown), missing, (adequacy, misfit), complete, *variants = context.workers.together(
            stages, pooled.cells
        )
        fits |= {name: fits[name].model_copy(update={"adequacy": each}) for name, each in adequacy.items()}
        findings = [*tested.findings, *effects.not_estimable(contrasts), *misfit]
        sensitivity, unstable = stability(
            dict(zip(self.variants, variants, strict=True)), contrasts, answers, settings.alpha
        )
        found: dict[str, Any] = {
            "fits": {name: fits[name] for name in self.spec.models},
            "calibration": tested.calibration,
            "calibration_reason": tested.reason,
            "p": tested.p,
            "tests": tested.tests,
            "contrasts": contrasts,
            "sensitivity": sensitivity,
            "complete_case": complete,
        }
        return Comparison(**dict(outline(self.spec, tested.pair, findings + unstable)) | found | shown | missing)

    def _variant(self, name: str, main: Tested, specs: Mapping[str, schema.Contrast], context: Context) -> Variant:
        if (incomplete := self.incomplete.get(name)) is None:
            return super()._variant(name, main, specs, context)
        if not incomplete.is_pooled:
            return (
                super()
                ._variant(name, main, specs, context)
                .model_copy(update={"missing": describe_missing(incomplete)})
            )
        pooled, alpha = pool(incomplete, self.spec.calibration, context), context.settings.alpha
        record = variant_of(change_of(self.spec.sensitivity[name]), pooled.tested, main, {}, context)
        if pooled.tested.refused:
            return record
        specs = records.with_watched(effects.usable(specs, pooled.tested.pair), pooled)
        contrasts = records.pooled_contrasts(pooled, specs, alpha, planned=True, both=False)
        found = records.missing_fields(pooled, specs, self.spec.answers, context)
        return record.model_copy(update=found | {"g2": None, "contrasts": contrasts})


def prepare_incomplete_comparison(loaded: LoadedPlan, dataset: Dataset, name: str) -> IncompleteComparison:
    spec, incomplete = loaded.plan.comparisons[name], dict[str | None, Incomplete]()

    def pair(variant: str | None, models: Specs, wheres: Sequence[Node | None]) -> Pair:
        missing = spec.missing if variant is None else spec.missing_in(spec.sensitivity[variant])
        if missing is None:
            return prepare_pair(dataset, models, wheres)
        incomplete[variant] = prepare_incomplete(dataset, models, wheres, missing, f"comparisons.{name}")
        return incomplete[variant].pair

    plain = prepare_comparison(loaded, dataset, name, pair)
    return IncompleteComparison(**vars(plain), incomplete=incomplete)
