"""One comparison of the plan, from its analysis set to its record."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from lrreport.data.dataset import Dataset
from lrreport.errors import Problems, placed
from lrreport.inference.context import Context
from lrreport.inference.contrasts import effects
from lrreport.inference.contrasts.balance import balance
from lrreport.inference.contrasts.targets import settings_of
from lrreport.inference.counted import obstacle_in_analysis
from lrreport.inference.describe import cross_check, describe_fit, differences, stated_fit
from lrreport.inference.diagnostics.adequacy import assess, lack_of_fit
from lrreport.inference.diagnostics.influence import delete_units, summarise_influence
from lrreport.inference.diagnostics.moves import without_each_unit
from lrreport.inference.diagnostics.repairs import repairs, with_outcomes
from lrreport.inference.held_out.prediction import PreparedPrediction, prepare_prediction
from lrreport.inference.intervals.estimates import Estimator
from lrreport.inference.intervals.reference import Variance, default_variance
from lrreport.inference.nesting.restrictions import restrictions
from lrreport.inference.pair import Pair, prepare_pair
from lrreport.inference.prepared import Done
from lrreport.inference.sensitivity import run_variant, stability
from lrreport.inference.subgroups import PreparedSubgroups, prepare_subgroups
from lrreport.inference.tested import Tested
from lrreport.inference.tests.applicability import refusal
from lrreport.inference.tests.calibration import calibrate
from lrreport.plan import schema
from lrreport.plan.load import LoadedPlan
from lrreport.plan.syntax import Node
from lrreport.results.base import Finding, errors_in, gravest_first
from lrreport.results.comparison import Comparison, Variant
from lrreport.results.data import Balance
from lrreport.results.fit import Adequacy, CrossCheck
from lrreport.results.registration import Estimand

_HIGHER_MAXIMUM = 0.01  # a gain in log-likelihood beyond what two optimisers' tolerances explain

Specs = Mapping[str, schema.Contrast]
Found = tuple[dict[str, Any], list[Finding]]
"""Some fields of a record, and findings."""

Pairs = Callable[[str | None, Mapping[str, schema.Model], Sequence[Node | None]], Pair]
"""Makes the pair of a named variant, or of the main analysis, from its models and conditions."""


@dataclass(frozen=True, eq=False)
class PreparedComparison:
    spec: schema.Comparison
    pair: Pair
    contrasts: Mapping[str, schema.Contrast]
    means: Mapping[str, schema.Contrast]
    variants: Mapping[str, Pair]
    prediction: PreparedPrediction | None
    subgroups: PreparedSubgroups | None

    @property
    def cells(self) -> int:
        return sum(2 * len(pair.larger.rows) * pair.larger.parameters for pair in (self.pair, *self.variants.values()))

    def outline(self, context: Context) -> Comparison:
        refused = None if self.pair.refused else refusal(self.pair, self.spec.calibration, context.settings)
        return outline(self.spec, self.pair, [*self.pair.findings, *filter(None, [refused])])

    def run(self, context: Context) -> Done:
        tested = calibrate(self.pair, self.spec.calibration, context)
        return replace(self, pair=tested.pair)._recorded(tested, context)  # which differs after a fallback

    def estimators(self, record: Comparison, context: Context) -> dict[str, tuple[Estimator, Variance]]:
        """Those behind a record of this comparison, by model."""
        tested = calibrate(self.pair, self.spec.calibration, context).for_estimates
        return {each.fit.name: (each, _variance(tested)) for each in effects.estimators(tested, context)}

    def _recorded(self, tested: Tested, context: Context) -> Done:
        if tested.refused:
            return Done(outline(self.spec, self.pair, list(tested.findings)))
        fields, findings = self._examine(tested, context)
        first, second = (fields["fits"][name].loglik for name in self.spec.models)
        fields |= {
            "loglik_difference": None if first is None else second - first,
            "g2": tested.g2,
            "calibration": tested.calibration,
            "calibration_reason": tested.reason,
            "p": tested.p,
            "tests": tested.tests,
        }
        record = Comparison(**dict(outline(self.spec, self.pair, [*tested.findings, *findings])) | fields)
        return Done(record, digests=self.prediction.digests if self.prediction else {})

    def _variant(self, name: str, main: Tested, specs: Mapping[str, schema.Contrast], context: Context) -> Variant:
        return run_variant(
            self.spec.sensitivity[name], self.variants[name], main, self.spec.calibration, specs, context
        )

    def _examine(self, headline: Tested, context: Context) -> Found:
        """Everything beside the test. Its stages are independent, so they run side by side."""
        settings, tested = context.settings, headline.for_estimates
        specs = effects.contrasts_or_defaults(self.contrasts, self.pair, settings)
        specs = specs or (self.subgroups.overall if self.subgroups else {})
        under, variance = effects.estimators(tested, context), _variance(tested)
        leading = [specs[name] for name in dict.fromkeys([*self.spec.answers, *specs])]
        shown = partial(effects.what_happened, tested, under[1], self.means, leading, settings)
        stages: dict[object, Callable[[], Any]] = {
            "checks": partial(self._checks, headline, specs, context),  # first, for it loads the largest libraries
            "contrasts": partial(self._contrasts, headline, specs, under, context),
            **({"subgroups": partial(self.subgroups.run, self.pair, context)} if self.subgroups else {}),
            **{("variant", name): partial(self._variant, name, headline, specs, context) for name in self.variants},
            **{k: partial(describe_fit, tested, k, under[k], variance, settings, checked=False) for k in (1, 0)},
            **({"prediction": partial(self.prediction.run, headline, context)} if self.prediction else {}),
            "shown": partial(shown, planned=bool(self.contrasts)),
        }
        if settings.diagnostics or self.variants or self.subgroups:
            done = dict(zip(stages, context.workers.together(list(stages.values()), self.cells), strict=True))
        else:
            done = {name: stage() for name, stage in stages.items()}
        (fields, influential), (checks, doubts) = done["contrasts"], done["checks"]
        variants = {name: done["variant", name] for name in self.variants} | checks.pop("repairs", {})
        fields["sensitivity"], unstable = stability(variants, fields["contrasts"], self.spec.answers, settings.alpha)
        findings = [*effects.not_estimable(fields["contrasts"]), *doubts]
        findings = [*(with_outcomes(finding, fields["sensitivity"]) for finding in findings), *unstable, *influential]
        fits, checked = {each.fit.name: done[k] for k, each in enumerate(under)}, checks.pop("fits", {})
        fields["fits"] = {name: fits[name].model_copy(update=checked.get(name)) for name in self.spec.models}
        if self.subgroups:
            fields["subgroups"], lacking = done["subgroups"]
            findings += lacking
        predictions, found = done.get("prediction", ({}, []))
        return fields | checks | done["shown"] | predictions, findings + found

    def _contrasts(self, headline: Tested, specs: Specs, under: tuple[Estimator, Estimator], context: Context) -> Found:
        """With the influence of each unit, on them and on the test."""
        tested, alpha = headline.for_estimates, context.settings.alpha
        deletions = delete_units(headline, context) if context.settings.diagnostics else None
        contrasts, without = {}, {}
        for name, contrast, targets in effects.effects(tested, specs, under, alpha, planned=bool(self.contrasts)):
            contrasts[name] = contrast
            without[name] = without_each_unit(tested, deletions, contrast, targets) if deletions else {}
        if not deletions:
            return {"contrasts": contrasts}, []
        influence, findings = summarise_influence(headline, deletions, without, alpha)
        return {"contrasts": contrasts, "influence": influence}, findings

    def _checks(self, headline: Tested, specs: Specs, context: Context) -> Found:
        """The `balance`, the checks that belong to each of the `fits`, and the `repairs` that those call for."""
        if not context.settings.diagnostics:
            return {}, []
        tested = headline.for_estimates
        peers = {fit.name: cross_check(fit) for fit in tested.fits}
        adequacy, misfit = adequacy_of(tested, specs)
        balances, lopsided = _balances(self.pair, specs)
        mended = {
            each.name: each.marked(
                run_variant(each.variant, each.pair, headline, self.spec.calibration, specs, context)
            )
            for each in repairs(headline, adequacy[self.pair.larger.name], context.settings.alpha)
        }
        fits = {name: {"adequacy": adequacy[name], "cross_check": peers[name]} for name in peers}
        return {"balance": balances, "fits": fits, "repairs": mended}, misfit + lopsided + _disagreements(peers)


def prepare_comparison(
    loaded: LoadedPlan, dataset: Dataset, name: str, pairs: Pairs | None = None
) -> PreparedComparison:
    spec, place = loaded.plan.comparisons[name], f"comparisons.{name}"
    pairs = pairs or (lambda _, models, wheres: prepare_pair(dataset, models, wheres, obstacle_in_analysis(spec)))
    models = {model: loaded.plan.models[model] for model in spec.models}
    with placed(f"{place}.where" if spec.where else place):
        pair = pairs(None, models, [spec.where])
    problems, contrasts, means, variants, prediction = Problems(), {}, {}, {}, None
    with problems.at(place):
        contrasts = effects.checked_contrasts(pair, spec, place)
    with problems.at(place):
        means = effects.planned_means(pair, spec, place)
    with problems.at(place):
        prediction = None if pair.refused else prepare_prediction(loaded, name, pair)
    for title, variant in spec.sensitivity.items():
        with problems.at(f"{place}.sensitivity.{title}", always=True):
            changed = {model: variant.applied_to(each) for model, each in models.items()}
            variants[title] = pairs(title, changed, [spec.where, variant.where])
    problems.raise_any()
    with placed(f"{place}.subgroups"):
        subgroups = prepare_subgroups(spec, pair, contrasts)
    return PreparedComparison(spec, pair, contrasts, means, variants, prediction, subgroups=subgroups)


def outline(spec: schema.Comparison, pair: Pair, findings: list[Finding]) -> Comparison:
    """What is known of a comparison without a fit."""
    rows, nesting = pair.larger.rows, pair.nesting
    refused = bool(errors_in(findings))
    findings = findings if spec.missing or rows.dataset.spec.features else [_advised(each, pair) for each in findings]
    if spec.selected_by:
        message = f"The models were chosen by a search ({spec.selected_by}), for which no p-value here allows."
        remedy = "Treat the result as exploratory, or put the search in the plan for an honest p-value."
        findings = [*findings, Finding(code="selection", severity="warning", message=message, remedy=remedy)]
    return Comparison(
        question=spec.question,
        verdict="refused" if refused else "valid",
        relation=pair.relation,
        selected_by=spec.selected_by,
        estimand=spec.estimand and Estimand(**spec.estimand.model_dump(include=set(Estimand.model_fields))),
        models=list(spec.models),
        reduced=pair.smaller.name if nesting else None,
        full=pair.larger.name if nesting else None,
        data=spec.data,
        where=spec.where and str(spec.where),
        unit=rows.unit,
        rows=rows.count,
        units=rows.unit_count,
        account=list(rows.account),
        checklist=list(pair.checklist),
        differences=differences(pair),
        restrictions=restrictions(nesting, list(pair.equations)) if nesting else [],
        fits={model.name: stated_fit(model) for model in pair.stated},
        df=nesting.df if nesting and not refused else None,
        calibration_planned=spec.calibration != "auto",
        findings=gravest_first(findings),
    )


def _advised(finding: Finding, pair: Pair) -> Finding:
    """Where many rows are dropped, with the line that would keep them."""
    if (finding.code, finding.severity) != ("rows_dropped", "warning") or not pair.nesting:
        return finding
    model, frame = pair.larger.spec, pair.larger.rows.dataset.frame
    if stack := pair.larger.rows.dataset.stack:
        line = f"`missing: {{imputed: {stack.column}}}` to use the file's imputations"
    elif any(frame[name].isna().any() for name in model.formula.covariates if name in frame):
        line = "`missing: {}` to impute them, or `missing: {using: [COLUMN]}` with columns that predict the gaps"
    elif model.is_censored:
        return finding
    elif model.correlation and model.correlation.time:
        line = (
            "`missing: {assume: jump_to_reference, reference: {COLUMN: LEVEL}}` in a variant to try another assumption"
        )
    else:
        line = "`missing: {using: [COLUMN]}` to impute the response from columns that predict it"
    return finding.model_copy(update={"remedy": f"{finding.remedy} Add {line}."})


def _variance(tested: Tested) -> Variance:
    """Of coefficients and predictions."""
    return "model" if tested.calibration == "f" else default_variance(tested)


def adequacy_of(tested: Tested, contrasts: Specs) -> tuple[dict[str, Adequacy], list[Finding]]:
    """A smaller model is expected to fail where the test rejects it, so only the larger one's failures are findings."""
    ignored = any(map(tested.has, ("dependence", "overdispersion", "slope_varies"))) or tested.calibration == "robust"
    blocks = tested.pair.blocks if ignored and "scores by unit" not in tested.pair.larger.model.lacks else None
    by = next((spec.variable for spec in contrasts.values() if spec.variable), None)
    checks = {fit.name: assess(fit, blocks, by) for fit in tested.fits}
    findings = lack_of_fit(tested.pair.larger.name, checks[tested.pair.larger.name])
    if not tested.pair.nesting:
        findings += lack_of_fit(tested.pair.smaller.name, checks[tested.pair.smaller.name])
    return checks, findings


def _balances(pair: Pair, contrasts: Mapping[str, schema.Contrast]) -> tuple[dict[str, Balance], list[Finding]]:
    levels: dict[str, dict[float | str, None]] = {}
    for spec in contrasts.values():
        if spec.compare:
            variable, values, _ = settings_of(spec, pair.larger.rows.frame)
            levels.setdefault(variable, {}).update(dict.fromkeys(values if spec.is_pairwise else reversed(values)))
    found = {variable: each for variable in levels if (each := balance(pair.larger, variable, list(levels[variable])))}
    return {name: each[0] for name, each in found.items()}, [finding for each in found.values() for finding in each[1]]


def _disagreements(checks: Mapping[str, CrossCheck | None]) -> list[Finding]:
    """Only a better maximum found by the other implementation casts doubt on ours."""
    return [
        Finding(
            code="cross_check",
            severity="warning",
            message=f"For {name!r}, {check.by} found a log-likelihood higher by {-check.loglik_difference:.3g}.",
            remedy="The likelihood may have several maxima. Try a simpler model or the default link.",
        )
        for name, check in checks.items()
        if check
        and not check.agrees
        and check.loglik_difference is not None
        and check.loglik_difference < -_HIGHER_MAXIMUM
    ]
