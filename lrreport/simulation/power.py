"""Size and power of the planned tests, by simulation from the plan's truth."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from lrreport.arrays import Array, piece_sizes
from lrreport.errors import Problems, wrong
from lrreport.inference.context import Context
from lrreport.inference.contrasts import effects
from lrreport.inference.contrasts.targets import contrast_targets
from lrreport.inference.hypotheses import stages_of
from lrreport.inference.tests.applicability import refusal
from lrreport.parallel import Workers, one_thread
from lrreport.plan import schema
from lrreport.plan.hypotheses import Test
from lrreport.plan.load import LoadedPlan
from lrreport.plan.syntax import columns_in
from lrreport.results.base import errors_in
from lrreport.results.hypotheses import Look
from lrreport.results.power import Assumptions, Power, PowerCurve, PowerPoint
from lrreport.simulation.declared import simulated_source
from lrreport.simulation.outcome import Columns, simulated_columns
from lrreport.simulation.rates import TRIALS_A_DESIGN, Rates
from lrreport.simulation.synthetic import Simulator, Study, require_table
from lrreport.simulation.trials import Key, Planned, Trial, inner_replicates, null_truth
from lrreport.simulation.truth import has_dispersion

_OVERHEAD = 1.5e6  # nominal nanoseconds a trial, beside its fits

Block = dict[tuple[str, bool], list[list[Trial]]]
"""The trials of one design at each look, by comparison and by whether they are drawn under its smaller model."""


@dataclass(frozen=True, eq=False)
class _Work:
    simulator: Simulator
    planned: dict[int, dict[str, Planned]]  # by the number of units
    context: Context

    def __call__(self, task: tuple[int, int, int]) -> Block:
        units, block, count = task
        context = self.context.within(str(units), str(block))
        study = self.simulator.study(units, context.rng("design"))
        observed = study.outcome.observed(context.rng("dropout"))

        owners, looks = study.outcome.truth.model.rows.units, context.settings.looks
        interim = (
            [observed & (owners < round(fraction * units)) for fraction in looks.information[:-1]] if looks else []
        )

        def drawn(study: Study, own: Context) -> tuple[Study, Array, list[Columns]]:
            rng = own.rng("responses")
            y = study.outcome.draw(rng, count)
            return study, y, [study.outcome.columns(response, rng) for response in y]

        def analysed(planned: Planned, data: tuple[Study, Array, list[Columns]], own: Context) -> list[list[Trial]]:
            """A look has the first units to enter, each with all its follow-up."""
            return [list(planned.trials(*data, rows, own)) for rows in (*interim, observed)]

        found, stated = {}, drawn(study, context)
        for name, each in self.planned[units].items():
            planned = replace(each, pairs={})
            own = context.within(name)
            found[name, False] = analysed(planned, stated, own)
            pair = next(filter(None, planned.pairs.values()), None) or planned.pair(study.dataset)
            if null := null_truth(study.outcome.truth, self.simulator.spec, pair):
                own = own.within("null")
                found[name, True] = analysed(_under_null(planned), drawn(study.under(null), own), own)
        return found


def _under_null(planned: Planned) -> Planned:
    """With the answers whose null hypothesis the smaller model makes exactly true."""
    shared = set.intersection(*(set(model.columns) for model in planned.models.values()))
    answers = {name: each for name, each in planned.contrasts.items() if name in planned.spec.answers and each.variable}
    true = {name: each for name, each in answers.items() if each.margin is None and each.variable not in shared}
    return replace(planned, contrasts=true)


def simulate_power(loaded: LoadedPlan, workers: Workers, trials: int | None = None) -> Power:
    """Each design (covariates and dropout) serves a few trials, whose responses are drawn afresh."""
    plan = loaded.plan
    if plan.simulate is None or (source := simulated_source(plan)) is None:
        remedy = "Add `simulate`, with the numbers of `units` and the `truth`."
        raise wrong("The plan states no effects to simulate at.", remedy, "simulate")
    require_table(plan, source)
    trials, sizes = trials or plan.simulate.trials, sorted(set(plan.simulate.units))
    settings = plan.settings.model_copy(update={"diagnostics": False, "replicates": inner_replicates(plan.settings)})
    simulator, context = Simulator(loaded, source), Context(settings).within("power")
    with one_thread():
        study = simulator.study(sizes[-1], context.rng("design"))
        planned, keys, skipped = _planned_tests(simulator, study, settings)
        pairs = {name: one.pair(study.dataset) for name, one in planned.items()}
        df = {name: pair.nesting.df for name, pair in pairs.items() if pair.nesting}
        rates = Rates.of(plan, [(name, *key) for name, key in keys], df)
        each = sum(_OVERHEAD + 2 * pair.larger.model.cost for pair in pairs.values())
        counts = piece_sizes(trials, cells=TRIALS_A_DESIGN)
        tasks = [(units, block, count) for units in sizes for block, count in enumerate(counts)]
        run = Context(plan.settings, workers).within("power", "pilot")
        piloted = {units: _piloted(simulator, planned, units, run.within(str(units))) for units in sizes}
        blocks = workers.map(
            _Work(simulator, piloted, context), tasks, "Simulating trials", 2 * each * trials * len(sizes)
        )
    unusable = _unusable(planned, blocks)
    keys = [(name, key) for name, key in keys if name not in unusable]
    if not keys:
        cause = f"No simulated trial can be analysed. {next(iter(unusable.values()))}"
        raise wrong(cause, "State a truth that gives responses like the study's.", "simulate.truth")
    skipped |= {f"comparisons.{name}": f"No trial can be analysed. {cause}" for name, cause in unusable.items()}
    by_size = {units: [block for task, block in zip(tasks, blocks, strict=True) if task[0] == units] for units in sizes}
    sized = [(name, key) for name, key in keys if not key or key[0] in _under_null(planned[name]).contrasts]
    points = [
        rates.points(units, _p_values(keys, found, null=False), _p_values(sized, found, null=True))
        for units, found in by_size.items()
    ]
    return Power(
        title=plan.title,
        seed=settings.seed,
        alpha=settings.alpha,
        multiplicity=settings.method,
        looks=settings.looks and Look(number=None, spending=settings.looks.spending, stages=stages_of(settings, {})),
        trials=trials,
        replicates=inner_replicates(plan.settings),
        assumptions=_assumptions(simulator, study),
        tests=[_curve(name, key, [point[name, *key] for point in points], blocks, rates) for name, key in keys],
        not_simulated=skipped,
    )


def _piloted(simulator: Simulator, planned: dict[str, Planned], units: int, context: Context) -> dict[str, Planned]:
    rng = context.rng("trial")
    dataset = simulator.study(units, rng).drawn(rng)
    return {name: each.with_pilot(dataset, context.within(name)) for name, each in planned.items()}


def _planned_tests(
    simulator: Simulator, study: Study, settings: schema.Settings
) -> tuple[dict[str, Planned], list[tuple[str, Key]], dict[str, str]]:
    """The comparisons of the simulated response, each of their tests, and why the other analyses are left out."""
    plan, problems = simulator.loaded.plan, Problems()
    moved = set(simulated_columns(simulator.spec))
    for name, expression in study.dataset.spec.derive.items():
        moved |= {name} if moved.intersection(columns_in(expression)) else set()
    assert plan.simulate is not None
    planned, keys = {}, list[tuple[str, Key]]()
    skipped = {key: "Only comparisons are simulated." for key in plan.analyses if not key.startswith("comparisons.")}
    for name, spec in plan.comparisons.items():
        place, models = f"comparisons.{name}", {model: plan.models[model] for model in spec.models}
        if spec.data != simulator.source or not all(
            moved.intersection(each.formula.columns) - set(each.formula.covariates) for each in models.values()
        ):
            skipped[place] = "The truth is a model of another response."
            continue
        if spec.missing and (spec.missing.reference or spec.missing.value is not None) and plan.simulate.dropout:
            skipped[place] = "Its `missing` changes the effect that is estimated, and trials are not imputed."
            continue
        with problems.at(place):
            pair = Planned(spec, models, {}).pair(study.dataset)
            if refused := next(iter(errors_in(pair.findings)), None) or refusal(pair, spec.calibration, settings):
                raise wrong(f"It would be refused. {refused.message}", refused.remedy or "")
            contrasts = effects.checked_contrasts(pair, spec, place)
            contrasts = {
                key: each
                for key, each in contrasts.items()
                if key in spec.answers or each.status == "prespecified" or each.alternative != "two-sided"
            }
            planned[name] = Planned(spec, models, contrasts)
            rows = ((key, row) for key, each in contrasts.items() for row in contrast_targets(pair.larger, each).rows)
            keys += [(name, key) for key in ((), *rows)]
    problems.raise_any()
    if not planned and (imputing := [key for key, why in skipped.items() if "`missing`" in why]):
        raise wrong(skipped[imputing[0]], "Put the expected effect in `truth`, and leave `missing` out.", imputing[0])
    if not planned:
        raise wrong(
            "No comparison is about the response of this model.", "Name a model of theirs.", "simulate.truth.model"
        )
    return planned, keys, skipped


def _unusable(planned: dict[str, Planned], blocks: list[Block]) -> dict[str, str]:
    """Why a comparison's models take none of the truth's responses. That says nothing of its power."""
    causes = {name: [trial.objection for block in blocks for trial in block[name, False][-1]] for name in planned}
    return {name: str(found[0]) for name, found in causes.items() if all(found)}


def _p_values(keys: list[tuple[str, Key]], blocks: list[Block], *, null: bool) -> dict[Test, Array]:
    """(looks, trials) for each test that every design has."""
    return {
        (name, *key): np.hstack(
            [np.array([[trial.p.get(key) for trial in look] for look in block[name, null]], float) for block in blocks]
        )
        for name, key in keys
        if all((name, null) in block for block in blocks)
    }


def _curve(name: str, key: Key, points: list[PowerPoint], blocks: list[Block], rates: Rates) -> PowerCurve:
    hypothesis = member.name if (member := rates.members.get((name, *key))) else None
    if key:
        return PowerCurve(comparison=name, contrast=key[0], row=key[1], hypothesis=hypothesis, points=points)
    taken = Counter(trial.calibration for block in blocks for trial in block[name, False][-1] if trial.calibration)
    return PowerCurve(comparison=name, hypothesis=hypothesis, calibrations=dict(taken.most_common()), points=points)


def _assumptions(simulator: Simulator, study: Study) -> Assumptions:
    spec, stated, model = simulator.spec, simulator.stated, study.outcome.truth.model
    return Assumptions(
        model=stated.truth.model,
        formula=str(spec.formula),
        family=spec.family,
        link=spec.link_name,
        coefficients={name: stated.truth.coefficients.get(name, 0.0) for name in model.coefficients.names},
        dispersion=(stated.truth.dispersion or 1.0) if has_dispersion(model) else None,
        df=stated.truth.df,
        variances=stated.truth.variances,
        dropout=stated.dropout,
        between=list(simulator.layout.between),
        within=list(simulator.layout.within),
    )
