"""Several plausible models on common rows: information criteria, weights, and the same contrasts under each."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import special

from lrreport.data.dataset import Dataset
from lrreport.errors import InputError, Problems
from lrreport.inference.context import Context
from lrreport.inference.contrasts.effects import estimators, not_estimable, variance_of
from lrreport.inference.contrasts.estimates import Request, check_contrast, estimate_contrast
from lrreport.inference.describe import stated_fit
from lrreport.inference.fitted import Fitted, fit_model
from lrreport.inference.held_out.fitting import by_likelihood
from lrreport.inference.nesting import structure
from lrreport.inference.nesting.comparability import check_comparable
from lrreport.inference.nesting.covariates import outcome_as_covariate
from lrreport.inference.nesting.identities import integrated_alike
from lrreport.inference.pair import pair_of
from lrreport.inference.prepared import Done, shared_fields
from lrreport.inference.selection.alone import fitted_alone, pair_with_itself
from lrreport.inference.selection.records import no_criterion, on_common_rows
from lrreport.inference.tests import conditions
from lrreport.models.assembled import Assembled
from lrreport.plan import schema
from lrreport.plan.load import LoadedPlan
from lrreport.results.base import Finding, errors_in
from lrreport.results.comparison import Contrast
from lrreport.results.selection import Candidate, Candidates

_CRITERIA = ("aic", "aicc", "bic")
_SAME_FIT = 5e-8  # a difference of log-likelihoods
_REMEDIES = {
    "dependence": "Give every model a random effect for the unit.",
    "overdispersion": "Add a candidate that has a dispersion.",
}


@dataclass(frozen=True, eq=False)
class PreparedCandidates:
    spec: schema.Candidates
    stated: list[Assembled]
    compared: list[Assembled]  # by maximum likelihood, where REML cannot compare them
    findings: tuple[Finding, ...]
    contrasts: Mapping[str, Mapping[str, schema.Contrast]]  # by name, for each model that can estimate it

    @property
    def cells(self) -> int:
        return sum(len(model.rows) * model.parameters for model in self.stated)

    def outline(self, context: Context, *findings: Finding) -> Candidates:
        return Candidates(
            **shared_fields(self.spec, self.stated[0].rows, [*self.findings, *findings]),
            criterion=self.spec.criterion,
            models={model.name: Candidate(fit=stated_fit(model), parameters=model.parameters) for model in self.stated},
        )

    def run(self, context: Context) -> Done:
        if (outline := self.outline(context)).verdict == "refused":
            return Done(outline)
        fits = [fit_model(model) for model in self.compared]
        if failures := [fit.failure for fit in fits if fit.failure]:
            return Done(self.outline(context, *failures))
        values = np.array([fit.information_criterion(self.spec.criterion) for fit in fits])
        if np.isinf(values).all():
            return Done(self.outline(context, _TOO_FEW_ROWS))
        best = fits[values.argmin()]
        findings = [*map(_overconfident, conditions.overdispersion(best)), *_repeats(fits)]
        for fit in fits:
            findings += [*conditions.separation(fit), *fit.assembled.findings(fit.theta)]
        contrasts = self._contrasts(fits, context)
        findings += (
            found for name, each in contrasts.items() for one in each.values() for found in not_estimable({name: one})
        )
        models = {
            fit.name: Candidate(
                fit=outline.models[fit.name].fit,
                parameters=fit.assembled.parameters,
                loglik=fit.loglik,
                **{criterion: fit.information_criterion(criterion) for criterion in _CRITERIA},
                delta=value - values.min(),
                weight=weight,
            )
            for fit, value, weight in zip(fits, values, special.softmax(-values / 2), strict=True)
        }
        fields = {"best": best.name, "models": models, "contrasts": contrasts}
        return Done(self.outline(context, *findings).model_copy(update=fields))

    def _contrasts(self, fits: list[Fitted], context: Context) -> dict[str, dict[str, Contrast]]:
        """Each model has the variance that suits it: the sandwich, if it ignores dependence or overdispersion."""
        found: dict[str, dict[str, Contrast]] = {name: {} for name in self.contrasts}
        for model, compared in zip(self.stated, fits, strict=True) if found else ():
            tested = fitted_alone(pair_with_itself(model), compared if compared.assembled is model else None)
            if tested.refused:  # by REML, though not by maximum likelihood
                continue
            estimator = estimators(tested, context)[1]
            for name, specs in self.contrasts.items():
                if spec := specs.get(model.name):
                    request = Request(spec, variance_of(spec, tested), context.settings.alpha)
                    found[name][model.name] = estimate_contrast(request, estimator)[0]
        return found


def prepare_candidates(loaded: LoadedPlan, dataset: Dataset, name: str) -> PreparedCandidates:
    spec = loaded.plan.candidates[name]
    models = on_common_rows(loaded, dataset, f"candidates.{name}")
    compared = stated = [integrated_alike(model, models) for model in models]
    findings = list(stated[0].rows.findings)
    if all(model.spec.estimation == "reml" for model in stated):
        pairs = (pair_of(stated[0], model) for model in stated[1:])
        if refit := next((each for pair in pairs for each in pair.findings if each.code == "reml_refit"), None):
            compared, findings = list(map(by_likelihood, stated)), [*findings, refit]
    # A model that differs from the rest would be named once for each of them, so each code is given once.
    judged = [finding for pair in combinations(compared, 2) for finding in check_comparable(*pair)[1]]
    judged += (finding for model in stated for finding in outcome_as_covariate(model))
    findings += {finding.code: finding for finding in reversed(judged)}.values()
    if not errors_in(findings):
        findings += no_criterion(compared[0])
    if errors_in(findings):
        return PreparedCandidates(spec, stated, compared, tuple(findings), {})
    findings += map(_overconfident, structure.dependence(*stated))
    findings += (finding for model in stated for finding in structure.aliasing(model))
    problems, contrasts = Problems(), {}
    for title, contrast in spec.contrasts.items():
        with problems.at(f"candidates.{name}.contrasts.{title}"):
            contrasts[title] = _for_each_model(contrast, stated)
    problems.raise_any()
    return PreparedCandidates(spec, stated, compared, tuple(findings), contrasts)


def _for_each_model(contrast: schema.Contrast, models: list[Assembled]) -> dict[str, schema.Contrast]:
    """The first model settles what the contrast leaves open. One that cannot estimate it is left out."""
    contrast, usable, errors = models[0].completed(contrast), {}, []
    named = {contrast.variable, *contrast.at}
    fullest = max(models, key=lambda model: len(named & set(model.spec.columns)))
    for model in models:
        try:
            check_contrast(completed := model.completed(contrast), model, fullest)
        except InputError as error:
            errors.append(error)
        else:
            usable[model.name] = completed
    if not usable:
        raise errors[0]
    return usable


def _overconfident(finding: Finding) -> Finding:
    message = f"{finding.message} The criteria then favour large models, and the weights are too sure."
    return Finding(code=finding.code, severity="warning", message=message, remedy=_REMEDIES[finding.code])


def _repeats(fits: list[Fitted]) -> Iterator[Finding]:
    for first, second in combinations(fits, 2):
        alike = first.assembled.parameters == second.assembled.parameters
        if alike and abs(first.loglik - second.loglik) < _SAME_FIT:  # type: ignore[operator]
            yield Finding(
                code="indistinguishable",
                severity="warning",
                message=f"{first.name!r} and {second.name!r} fit these rows identically, so one fit is weighed twice.",
                remedy="Keep one of them.",
            )


_TOO_FEW_ROWS = Finding(
    code="invalid_calibration",
    severity="error",
    message="AICc needs at least two more rows than parameters, and no model has that.",
    remedy="Use simpler models.",
)
