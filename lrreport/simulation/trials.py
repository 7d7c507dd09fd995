"""The planned tests of one comparison, on many simulated trials that share a design."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import ceil

import numpy as np

from lrreport.arrays import Array
from lrreport.data.dataset import Dataset
from lrreport.engine.model import Sample
from lrreport.engine.nested import fit_nested
from lrreport.errors import InputError
from lrreport.inference.context import Context
from lrreport.inference.contrasts import effects
from lrreport.inference.contrasts.curves import estimator_for
from lrreport.inference.contrasts.estimates import Request, estimate_targets, targets_of
from lrreport.inference.contrasts.targets import Targets
from lrreport.inference.fitted import Fitted
from lrreport.inference.pair import Pair, prepare_pair
from lrreport.inference.tested import Tested
from lrreport.inference.tests.bootstrap import NullDistribution
from lrreport.inference.tests.calibration import calibrate, check_by_simulation
from lrreport.models.assembled import Assembled
from lrreport.plan import schema
from lrreport.plan.syntax import columns_in
from lrreport.simulation.outcome import Columns, simulated_columns
from lrreport.simulation.synthetic import Study
from lrreport.simulation.truth import Truth, random_names

_LEAST_INFORMATION = 1e-3

Key = tuple[str, ...]
"""Empty for the headline test; else a contrast and its row."""

Member = tuple[Pair, tuple[Fitted, Fitted]]


@dataclass(frozen=True)
class Trial:
    p: dict[Key, float | None] = field(default_factory=dict)
    calibration: str | None = None
    objection: str | None = None  # why the models could not be built on this trial's data


def inner_replicates(settings: schema.Settings) -> int:
    """The fewest that leave five exceedances at alpha, unless the plan asks for fewer: 99 at 5%."""
    enough = ceil(5 / settings.alpha - 1e-9) - 1
    return enough if settings.replicates is None else min(enough, settings.replicates)


@dataclass(frozen=True, eq=False)
class Planned:
    spec: schema.Comparison
    models: Mapping[str, schema.Model]
    contrasts: Mapping[str, schema.Contrast]
    pilot: NullDistribution = NullDistribution(np.empty(0))  # noqa: RUF009 (frozen)
    pairs: dict[bytes, Pair | None] = field(default_factory=dict)  # of one design, by the rows that are observed

    def pair(self, dataset: Dataset) -> Pair:
        return prepare_pair(dataset, self.models, [self.spec.where])

    def trials(
        self, study: Study, y: Array, columns: list[Columns], observed: Array, context: Context
    ) -> Iterator[Trial]:
        """`y` and `columns` are the same responses, as the family has them and as the data do."""
        if (key := observed.tobytes()) not in self.pairs:
            self.pairs[key] = self._shared_pair(study, observed, context)
        shared = self.pairs[key]
        members = _members(shared, y, columns) if shared else None
        batch = _fitted_batch(shared, members) if shared and members else None
        if shared and batch and _is_dependent_gaussian(shared.larger):
            batch = iter(_as_stated(shared, list(batch)))
        # What a contrast averages is the same in every trial of a batch, unless it rests on a baseline hazard.
        targets, alike = dict[str, Targets](), not study.outcome.is_timed
        for number, responses in enumerate(columns):
            try:
                own = next(batch) if batch else None
                pair, fits = own or (self.pair(study.with_responses(responses, observed)), None)
                stream = context.within(str(number))
                tested = calibrate(pair, self.spec.calibration, stream, fits, self.pilot)
                yield self._trial(tested, targets if own and alike else {}, stream)
            except InputError as error:  # as when a trial has no events
                yield Trial(objection=error.problems[0].cause)

    def _shared_pair(self, study: Study, observed: Array, context: Context) -> Pair | None:
        """The pair on stand-in responses, where nothing but the response tells one trial's from another's."""
        outcome, truth = study.outcome, study.outcome.truth.model
        narrowing = columns_in(*filter(None, [self.spec.where]))
        if study.rereads or set(simulated_columns(truth.spec)) & set(narrowing):
            return None
        dataset = replace(study.dataset, frame=study.dataset.frame[observed])
        if outcome.is_timed:  # if all fail at once, all are at risk, and a Cox model's design serves any trial
            at_once = outcome.columns(np.full(len(observed), 1e-100), context.rng("stand-in"))
            dataset = study.with_responses(at_once, observed)
        try:
            pair = self.pair(dataset)
        except InputError:
            return None

        def reads_truth(model: Assembled) -> bool:
            if model.spec.formula.varying or model.spec.family == "fine_gray" or model.criterion.is_penalised:
                return False  # these hold more of a trial than its responses
            if outcome.is_timed:
                return model.events is not None and type(model.distribution) is type(pair.larger.distribution)
            shares = model.is_generalised or _is_dependent_gaussian(model)
            return shares and np.array_equal(model.response.y, truth.response.y[model.rows.frame.index - 1])

        alike = all(
            model.spec.formula.response == truth.spec.formula.response and not model.spec.weights and reads_truth(model)
            for model in pair.models
        )
        return pair if alike and pair.nesting and not pair.refused else None

    def with_pilot(self, dataset: Dataset, context: Context) -> "Planned":
        """With the check of chi-squared that a run would make on these data. It then stands for every trial's."""
        simulated = None
        with suppress(InputError):
            if (pair := self.pair(dataset)).nesting and self.spec.calibration == "auto" and not pair.refused:
                simulated = check_by_simulation(pair, context)
        return replace(self, pilot=simulated or self.pilot)

    def _trial(self, tested: Tested, targets: dict[str, Targets], context: Context) -> Trial:
        if tested.refused:
            return Trial()
        found: dict[Key, float | None] = {(): tested.p}
        estimator = effects.estimators(tested.for_estimates, context)[1] if self.contrasts else None
        for name, spec in self.contrasts.items():
            assert estimator is not None
            own = estimator_for(spec, estimator)
            if name not in targets:
                targets[name] = targets_of(own.fit.assembled, spec)
            request = Request(spec, effects.variance_of(spec, tested.for_estimates), context.settings.alpha)
            rows = estimate_targets(request, own, targets[name].rows, request.hypothesis)
            found |= {(name, key): row.p for key, row in rows.items()}
        return Trial(found, tested.calibration)


def _is_dependent_gaussian(model: Assembled) -> bool:
    """A linear mixed model or one for repeated measures, whose checks and fits need nothing of a trial but its y."""
    parts = model.parts.keys() - {"distribution", "criterion"}
    is_linear = model.is_linear and model.effects_in_mean_only and not model.spec.is_censored
    return is_linear and bool(parts) and parts <= {"correlation", "effects"}


def _members(pair: Pair, y: Array, columns: list[Columns]) -> list[list[Assembled]] | None:
    """The smaller and the larger model of each trial. They keep the designs that are built already."""
    rows, models = pair.larger.rows, (pair.smaller, pair.larger)
    kept = rows.frame.index.to_numpy() - 1
    if pair.larger.is_generalised or _is_dependent_gaussian(pair.larger):
        return [[model.with_response(Sample(response[None])) for model in models] for response in y[:, kept]]
    frames = (rows.frame.assign(**{name: values[kept] for name, values in each.items()}) for each in columns)
    try:
        return [[model.with_response_in(replace(rows, frame=frame)) for model in models] for frame in frames]
    except InputError:
        return None


def _fitted_batch(pair: Pair, members: list[list[Assembled]]) -> Iterator[Member | None]:
    """Each trial's pair with its fits, which are made in one batch; None for a trial whose fits are in doubt."""
    assert pair.nesting is not None
    sample = Sample(np.array([large.response.y for _, large in members]))
    g2, first, second = fit_nested((pair.smaller.model, pair.larger.model), pair.nesting.embedding, (sample, sample))
    sound = ~np.isnan(g2)
    for member, (small, large) in enumerate(members):
        models = (small, large) if pair.models[0] is pair.smaller else (large, small)
        own = replace(pair, models=models, stated=models, nesting=replace(pair.nesting, smaller=small, larger=large))
        one, other = (
            Fitted(model, fits.theta[member], float(fits.loglik[member]), True)
            for model, fits in ((small, first), (large, second))
        )
        # Rows that are censored before any event can take some of the design's rank with them.
        if sound[member] and (large.events is None or np.linalg.eigvalsh(other.information).min() > _LEAST_INFORMATION):
            yield own, (one, other)
        else:
            yield None


def _as_stated(shared: Pair, batch: list[Member | None]) -> list[Member | None]:
    """With the larger model's REML fits, if the plan reports those, and the small-sample rules: all in one batch.

    The smaller model's estimates are never read, so it stays as it is tested.
    """
    sound = {place: member for place, member in enumerate(batch) if member}
    if not sound:
        return batch
    tested, stated = shared.larger, shared.reported[1]
    theta = np.array([fits[1].theta for _, fits in sound.values()])
    sample = Sample(np.vstack([fits[1].sample.y for _, fits in sound.values()]))
    tested.criterion.prepare_rules(tested, theta, sample)
    if stated is tested:
        return batch
    refits, found = stated.model.fit(sample, theta), dict[int, Member]()
    if (kept := np.flatnonzero(refits.converged)).size:
        stated.criterion.prepare_rules(stated, refits.theta[kept], sample.take(kept))
    for k, (place, (pair, (smaller, larger))) in enumerate(sound.items()):
        if refits.converged[k]:
            refit = Fitted(stated.with_response(larger.sample), refits.theta[k], float(refits.loglik[k]), True)
            pair = replace(pair, stated=(smaller.assembled, refit.assembled))
            found[place] = pair, (smaller, replace(larger, stated=refit))
    return [found.get(place) for place in range(len(batch))]


def null_truth(truth: Truth, stated: schema.Model, pair: Pair) -> Truth | None:
    """The truth with the smaller model's restrictions put on it; None where they have no counterpart in it."""
    if pair.nesting is None:
        return None
    smaller, larger, rows = pair.smaller.spec, pair.larger.spec, truth.model.rows
    if smaller.formula.response != stated.formula.response:
        return None
    same_scale = (stated.family, stated.link_name) == (larger.family, larger.link_name)
    if pair.nesting.in_mean_only and not (smaller.formula.changepoints or larger.parameters or stated.parameters):
        if smaller.restrict and not (same_scale and not stated.traits.has_risk_sets):
            return None
        return truth.nearest(
            stated.model_copy(update={"formula": smaller.formula, "restrict": smaller.restrict}), set()
        )
    if (
        not same_scale
        or smaller.link_name != larger.link_name
        or smaller.components > 1
        or smaller.formula.changepoints
    ):
        return None
    return truth.nearest(smaller, {*random_names(larger, rows)} - {*random_names(smaller, rows)})
