"""One search of the plan: the model that it chooses, and what can honestly be said of it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lrreport import limits
from lrreport.arrays import Array
from lrreport.data.dataset import Dataset
from lrreport.engine.newton import EXACT
from lrreport.errors import counted, listing, placed, wrong
from lrreport.inference.context import Context
from lrreport.inference.describe import describe_fit, differences, stated_fit
from lrreport.inference.draws import draws_from
from lrreport.inference.fitted import Fitted, fit_model, fit_pair
from lrreport.inference.held_out.fitting import cross_predict, objection
from lrreport.inference.held_out.folds import random_folds
from lrreport.inference.held_out.prediction import FEWEST_UNITS
from lrreport.inference.held_out.scores import is_binary, score
from lrreport.inference.intervals.estimates import Estimator
from lrreport.inference.intervals.reference import default_variance
from lrreport.inference.pair import Pair, pair_of
from lrreport.inference.prepared import Done, shared_fields
from lrreport.inference.selection import repeated
from lrreport.inference.selection.records import check_unrestricted, no_criterion, on_common_rows, with_terms
from lrreport.inference.selection.scope import Scope, moving_terms, scope_of
from lrreport.inference.selection.strategies import Found, Log, Searcher
from lrreport.inference.tested import Tested
from lrreport.inference.tests import conditions
from lrreport.inference.tests.calibration import calibrate
from lrreport.models.assembled import Assembled
from lrreport.models.kinds import assemble
from lrreport.plan import schema
from lrreport.plan.formula import Term, term_name
from lrreport.plan.load import LoadedPlan
from lrreport.plan.syntax import reads_time
from lrreport.results.base import Finding
from lrreport.results.selection import OverallTest, Search, Step, Visited

SELECTED = "selected model"
_FOLDS = 10
_CHECK_BUDGET = 2e10  # nominal nanoseconds for cross-validation

# Simulation from the lower model would lack what these findings say that the data have.
_UNLIKE_THE_DATA = {
    "dependence": ("the rows of a unit are dependent", "Give both models a random effect for the unit."),
    "slope_varies": ("effects vary between units", "Give both models a random slope."),
    "overdispersion": ("the response is overdispersed", "Use a family with a dispersion, such as negative_binomial."),
}

Examined = tuple[dict[str, Any], list[Finding]]


@dataclass(frozen=True, eq=False)
class PreparedSearch:
    spec: schema.Search
    pair: Pair  # the lower model and the upper
    procedure: repeated.Procedure

    @property
    def cells(self) -> int:
        return 2 * len(self.pair.larger.rows) * self.pair.larger.parameters

    @property
    def terms(self) -> list[Term]:
        return moving_terms(*(model.spec.formula for model in self.pair.models))

    def outline(self, context: Context, *findings: Finding) -> Search:
        own = [finding for finding in self.pair.findings if finding.code not in ("dependence", "hierarchy")]
        return Search(
            **shared_fields(self.spec, self.pair.larger.rows, [*own, *no_criterion(self.pair.larger), *findings]),
            **self.spec.model_dump(include={"lower", "upper", "direction", "criterion"}),
            fits={model.name: stated_fit(model) for model in self.pair.stated},
            scope=list(map(term_name, self.terms)),
        )

    def run(self, context: Context) -> Done:
        if (outline := self.outline(context)).verdict == "refused":
            return Done(outline)
        overall = calibrate(self.pair, "auto", context.within("overall").without_diagnostics())
        lower, upper = overall.fits or fit_pair(self.pair)
        if failure := lower.failure or upper.failure:
            return Done(self.outline(context, failure))
        overall, log = replace(overall, fits=(lower, upper)), Log()
        searcher = Searcher(self.procedure.scope, upper.sample, self.procedure.penalty, EXACT, log)
        chosen = searcher.search(self.spec.direction, upper.theta[None])
        kept = [*lower.assembled.spec.formula.terms, *(self.terms[k] for k in np.flatnonzero(chosen.subsets[0]))]
        fit = fit_model(assemble(SELECTED, with_terms(upper.assembled.spec, kept), upper.assembled.rows))
        if fit.failure:
            return Done(self.outline(context, fit.failure))
        fields, findings = self._history(searcher, log, upper)
        for more, found in (
            self._tests(overall, chosen, fit, context),
            self._stability(upper, chosen, context),
            self._prediction(lower, upper, context),
        ):
            fields, findings = fields | more, findings + found
        estimator, settings = Estimator(fit, self.pair.blocks), context.without_diagnostics().settings
        fields |= {
            "selected": list(map(term_name, fit.assembled.spec.formula.terms)),
            "naive_fit": describe_fit(replace(overall, fits=(fit,)), 0, estimator, default_variance(overall), settings),
            "apparent_gain": (fit.maximum - lower.maximum) / fit.assembled.rows.count
            if fields.get("cross_validation")
            else None,
        }
        findings += [_selection(fields["visited"]), *conditions.separation(fit)]
        return Done(Search(**dict(self.outline(context, *findings)) | fields))

    def _history(self, searcher: Searcher, log: Log, upper: Fitted) -> Examined:
        """Every model that was fitted, and the path through them."""
        names = np.array(list(map(term_name, self.terms)))
        visited: dict[bytes, Visited] = {}
        jacobian = (upper.loglik or 0) - upper.maximum
        for step, found in log.fitted:
            for subset, _, loglik, parameters, value in zip(*found, searcher.criterion(found), strict=True):
                visited.setdefault(
                    subset.tobytes(),
                    Visited(
                        terms=names[subset].tolist(),
                        step=int(subset.sum()) if self.spec.direction == "all" else step,
                        parameters=int(parameters),
                        loglik=loglik + jacobian,
                        criterion=value - 2 * jacobian,
                    ),
                )
        models = list(visited.values())
        path = list(_steps(log.path, names, [searcher.criterion(each)[0] - 2 * jacobian for each in log.path]))
        failed = sum(model.loglik is None for model in models)
        message = f"{failed:,} of the {len(models):,} models of the search could not be fitted, and were passed over."
        findings = [Finding(code="failed_refits", severity="warning", message=message)] if failed else []
        return {"visited": len(models), "models": models, "path": path}, findings

    def _tests(self, overall: Tested, chosen: Found, selected: Fitted, context: Context) -> Examined:
        lower, nesting = overall.fits[0], self.pair.nesting
        g2 = max(2 * (chosen.loglik[0] - lower.maximum), 0)
        df = int(chosen.parameters[0] - self.procedure.scope.parameters)
        naive = float(repeated.naive_p(np.array(g2), np.array(df)))
        fields: dict[str, Any] = {"g2": g2 if df else 0, "df": df, "naive_p": naive}
        if overall.calibration and not overall.refused:
            fields["overall"] = OverallTest(g2=overall.g2, df=overall.df, calibration=overall.calibration, p=overall.p)
        if ignored := next((finding for finding in overall.findings if finding.code in _UNLIKE_THE_DATA), None):
            cause, remedy = _UNLIKE_THE_DATA[ignored.code]
            message = (
                f"{ignored.message} The criterion then favours large models, and no p-value allows for the search."
            )
            finding = Finding(code=ignored.code, severity="warning", message=message, remedy=remedy)
            return fields | {"p_withheld": f"{cause}, which the models ignore"}, [finding]
        if context.settings.replicates == 0:
            return fields | {"p_withheld": "the plan turns simulation off"}, []
        if "simulation" in lower.model.lacks:
            return fields | {"p_withheld": "the model cannot be simulated"}, []
        draws = draws_from((lower.assembled, self.pair.larger), lower.theta)
        cost = self.procedure.cost * draws.cost / (lower.model.cost + self.pair.larger.model.cost)
        if not (count := draws.replicates(context, cost)):
            return fields | {"p_withheld": "this response is simulated person by person, and they are too many"}, []
        assert nesting is not None
        start = nesting.embedding.start(lower.theta[None], self.pair.larger.model, lower.sample)[0]
        distribution = repeated.simulate_searches(self.procedure, draws, lower.theta, start, count, context)
        observed, notes = _allowing_for_spread(lower, selected, naive, context)
        p = distribution.p(float(repeated.log_p_statistic(observed)))
        return fields | {
            "p": p,
            "repeated": repeated.repeated_record(distribution, p, context.settings.alpha),
        }, [*repeated.failures(distribution), *notes]

    def _stability(self, upper: Fitted, chosen: Found, context: Context) -> Examined:
        count, blocks = context.replicates(self.procedure.cost), self.pair.blocks
        if not (context.settings.diagnostics and count and self.pair.block_count >= FEWEST_UNITS):
            return {}, []
        if not len(subsets := repeated.resample_searches(self.procedure, upper, blocks, count, context)):
            return {}, []
        return {
            "inclusion": dict(zip(map(term_name, self.terms), subsets.mean(axis=0).tolist(), strict=True)),
            "resamples": len(subsets),
            "same_choice": (subsets == chosen.subsets).all(axis=1).mean(),
        }, []

    def _prediction(self, lower: Fitted, upper: Fitted, context: Context) -> Examined:
        blocks, model, cost = self.pair.blocks, upper.assembled, _FOLDS * self.procedure.cost
        if (
            not context.settings.diagnostics
            or objection(model)
            or self.pair.block_count > len(model.rows)
            or blocks.max() + 1 < FEWEST_UNITS
            or cost > _CHECK_BUDGET
        ):
            return {}, []
        folds = random_folds(model, blocks, _FOLDS, 5 if 5 * cost < _CHECK_BUDGET / 40 else 1, True, context)
        choice = partial(repeated.choose, lower.assembled.spec.formula, self.spec.direction, self.spec.criterion)
        prediction, findings = score(
            {lower.name: cross_predict(lower, folds), SELECTED: cross_predict(upper, folds, choice)},
            blocks,
            model,
            context.settings.alpha,
            binary=is_binary(model),
            severity="note",
            method=folds.method,
            folds=folds.count,
            repeats=folds.repeats,
        )
        return {"cross_validation": prediction}, findings


def _steps(path: list[Found], names: Array, values: list[float]) -> Iterator[Step]:
    for place, (here, value) in enumerate(zip(path, values, strict=True)):
        moved = here.subsets[0] != path[max(place - 1, 0)].subsets[0]
        yield Step(
            move="start" if not place else "add" if here.subsets[0, moved].all() else "drop",
            term=str(names[moved][0]) if place else None,
            parameters=int(here.parameters[0]),
            criterion=value,
        )


def _allowing_for_spread(
    lower: Fitted, selected: Fitted, naive: float, context: Context
) -> tuple[float, list[Finding]]:
    """The p-value to set against the simulated searches: the robust one, where the chosen terms vary more than they
    do in data simulated from the model."""
    pair = pair_of(lower.assembled, selected.assembled)
    if not pair.nesting or pair.refused:
        return naive, []
    tested = calibrate(pair, "auto", context.without_simulation())
    if tested.calibration != "robust" or tested.p is None or tested.p < naive:
        return naive, []
    return tested.p, [finding for finding in tested.findings if finding.code == "misspecified"]


def _selection(visited: int) -> Finding:
    return Finding(
        code="selection",
        severity="warning",
        message=f"The model was chosen from {visited:,} on these same data, so its naive p-value is too small, its "
        "estimates are too large and their intervals are too narrow.",
        remedy="Rely only on a p-value that allows for the search, and confirm the chosen terms on new data.",
    )


def prepare_search(loaded: LoadedPlan, dataset: Dataset, name: str) -> PreparedSearch:
    spec, place = loaded.plan.searches[name], f"searches.{name}"
    if spec.lower == spec.upper:
        raise wrong("`lower` and `upper` are one model.", "Give `upper` the terms to search among.", place)
    lower, upper = on_common_rows(loaded, dataset, place)
    with placed(place):
        _check_ends(lower, upper)
        terms = len(moving_terms(lower.spec.formula, upper.spec.formula))
        _check_size(terms, terms * (terms + 1) // 2, "backward")
        pair = pair_of(lower, upper)
        scope = scope_of(lower.spec.formula, pair.models[1])
        penalty = repeated.penalty_of(spec.criterion, upper.observations)
        procedure = repeated.Procedure(scope, spec.direction, penalty, _size(scope, spec.direction))
        _check_work(procedure, Context(loaded.plan.settings))
    return PreparedSearch(spec, pair, procedure)


def _check_ends(lower: Assembled, upper: Assembled) -> None:
    for model in (lower, upper):
        check_unrestricted(model)
    if extra := moving_terms(upper.spec.formula, lower.spec.formula):
        cause = f"`upper` must have every term of `lower`, but {upper.name!r} lacks {listing(map(term_name, extra))}."
        raise wrong(cause, "Add them, or exchange the two models.")
    if not moving_terms(lower.spec.formula, upper.spec.formula):
        raise wrong(f"{upper.name!r} has no term beyond those of {lower.name!r}.", "Give it the terms to search among.")
    bare = (
        with_terms(model.spec, ()).model_copy(update={"link": model.spec.link_name, "parent": None})
        for model in (lower, upper)
    )
    if dict(next(bare)) != dict(next(bare)):
        shown = " ".join(differences(Pair((lower, upper), (lower, upper), (), ()))[1:])
        raise wrong(
            f"A search moves only the fixed terms of the formula, and these models differ in more. {shown}".strip(),
            "Give both the same response, family, link, intercept, offsets, random effects and other keys.",
        )
    if reads_time(*upper.spec.formula.variables):
        raise wrong(
            f"{upper.name!r} has an effect that changes with time, so its terms cannot be searched.",
            "List the plausible models under `candidates`, or test each term under `tables`.",
        )
    if "profiles" in upper.model.lacks:
        raise wrong(
            f"The likelihood of {upper.name!r} has many maxima, so its terms cannot be searched.",
            "List the plausible models under `candidates`.",
        )


def _size(scope: Scope, direction: str) -> int:
    """The most models that the search fits; for `both`, unless it turns back."""
    terms, count = scope.size, 0
    if direction != "all":
        count = 1 + (terms**2 if direction == "both" else terms * (terms + 1) // 2)
    for depth, level in enumerate(scope.levels() if direction == "all" else (), 1):
        count += len(level)
        # The next level is not formed if it must be too large: each of its subsets has at most `depth` parents.
        if count + scope.droppable(level).sum() / depth > limits.SEARCH_MODELS:
            count = 2**terms
            break
    _check_size(terms, count, direction)
    return count


def _check_size(terms: int, count: int, direction: str) -> None:
    if count > limits.SEARCH_MODELS:
        size = f"{count:,}" if count < 10**15 else f"10^{len(str(count)) - 1}"
        raise wrong(
            f"This search among {terms:,} terms could fit {size} models, and the limit is {limits.SEARCH_MODELS:,}.",
            "Move terms into `lower` or out of `upper`" + (", or search backward." if direction == "all" else "."),
        )


def _check_work(procedure: repeated.Procedure, context: Context) -> None:
    searches = 1 + context.replicates(procedure.cost)
    if searches * procedure.cost > limits.SEARCH_WORK:
        most = int(limits.SEARCH_WORK / procedure.scope.model.cost)
        raise wrong(
            f"Up to {procedure.models:,} models in each of {counted(searches, 'search', 'searches')} make "
            f"{searches * procedure.models:,} fits, and for a model of this size the limit is {most:,}.",
            "Search among fewer terms, or lower `settings.replicates`.",
        )
