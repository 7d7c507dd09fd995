"""A comparison's answer within the levels of other columns, each from a model of its own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lrreport.errors import InputError, Problems, counted, wrong
from lrreport.inference.context import Context
from lrreport.inference.contrasts import defaults, effects
from lrreport.inference.contrasts.estimates import Request
from lrreport.inference.contrasts.groups import is_grouping, sources
from lrreport.inference.contrasts.observed import observed
from lrreport.inference.contrasts.quantities import quantities
from lrreport.inference.contrasts.targets import Standardised, contrast_targets, settings_of
from lrreport.inference.fallback import estimable
from lrreport.inference.pair import Pair, pair_of
from lrreport.inference.tests.applicability import TESTS, refusal
from lrreport.inference.tests.calibration import calibrate
from lrreport.models.assembled import Assembled
from lrreport.models.kinds import assemble
from lrreport.plan import schema
from lrreport.plan.subgroups import subgroup_models
from lrreport.plan.syntax import columns_in
from lrreport.results.base import Finding, errors_in
from lrreport.results.comparison import Contrast
from lrreport.results.subgroups import Subgroup, SubgroupRow, effect_name

_OF_NOTE = ("fallback", "separation", "sparse", "not_estimable")  # the warnings that bear on a subgroup's own numbers


def _models(model: Assembled, column: str, contrast: schema.Contrast) -> tuple[schema.Model, ...]:
    covariates = model.spec.formula.covariates
    variable = {name for name in covariates if contrast.variable in sources(model, [name])}
    is_number = model.rows.frame[column].dtype == float
    return subgroup_models(model.spec, column, variable, contrast.at, is_number=is_number)


@dataclass(frozen=True, eq=False)
class PreparedSubgroups:
    spec: schema.Comparison
    columns: tuple[str, ...]
    effects: Mapping[tuple[str, str], schema.Contrast]  # by the contrast and the row that each repeats
    overall: Mapping[str, schema.Contrast]  # those contrasts

    def run(self, pair: Pair, context: Context) -> tuple[dict[str, Subgroup], list[Finding]]:
        own, cells = context.without_diagnostics(), len(pair.larger.rows) * pair.larger.parameters
        stages = [partial(self._of, column, pair, own.within("subgroups", column)) for column in self.columns]
        found = dict(zip(self.columns, context.workers.together(stages, 4 * cells), strict=True))
        lacking = [
            Finding(
                code="not_assessed", severity="warning", message=f"There is no analysis by {column}. {cause.message}"
            )
            for column, each in found.items()
            for cause in each.findings[: not each.rows]
        ]
        return found, lacking

    def _of(self, column: str, main: Pair, context: Context) -> Subgroup:
        stated = main.reported[1]
        ((title, row), first), rows = next(iter(self.effects.items())), stated.rows
        names = (f"{stated.name} with {column}", f"{stated.name} by {column}")
        specs = dict(zip(names, _models(stated, column, first), strict=True))
        record = Subgroup(contrast=title, row=row, formulas=[str(each.formula) for each in specs.values()])
        try:
            known = replace(rows.take(np.flatnonzero(rows.frame[column].notna())), findings=())
            if not len(known):
                raise wrong(f"{column} is missing in every row.", "")
            usable, known = estimable(specs, known)
            pair = pair_of(*(assemble(name, spec, known) for name, spec in usable.items()))
            within = {effect_name(*key): self._within(each, column, context) for key, each in self.effects.items()}
            checked = effects.checked_contrasts(pair, self.spec.model_copy(update={"contrasts": within}), "")
        except InputError as error:
            cause = Finding(code="not_estimable", severity="warning", message=error.problems[0].cause)
            return record.model_copy(update={"findings": [cause]})
        planned = self.spec.calibration
        follows = planned in TESTS and not pair.refused and not refusal(pair, planned, context.settings)
        tested = calibrate(pair, planned if follows else "auto", context)
        findings = errors_in(tested.findings) or [
            each for each in tested.findings if each.severity == "warning" and each.code in _OF_NOTE
        ]
        if tested.refused:
            return record.model_copy(update={"findings": findings})
        under, larger = (None, effects.estimators(tested, context)[1]), tested.pair.larger
        found = effects.effects(tested, checked, under, context.settings.alpha, planned=True)
        tables = {name: _rows(larger, checked[name], contrast) for name, contrast, _ in found}
        return Subgroup(
            **record.model_dump(exclude_unset=True),
            rows=tables.pop(record.name),
            other_answers=tables,
            missing=rows.unit_count - larger.rows.unit_count,
            g2=tested.g2,
            df=tested.df,
            calibration=tested.calibration,
            p=tested.p,
            findings=findings,
        )

    @staticmethod
    def _within(contrast: schema.Contrast, column: str, context: Context) -> schema.Contrast:
        """With the limits of the whole analysis. A subgroup makes no claim, so it has no direction or margin."""
        level = Request(contrast, "model", context.settings.alpha).hypothesis.level
        keys = {"by": column, "alternative": "two-sided", "margin": None, "alpha": 1 - level, "status": None}
        return contrast.model_copy(update=keys)


def _rows(model: Assembled, spec: schema.Contrast, contrast: Contrast) -> dict[str, SubgroupRow]:
    variable, values, _ = settings_of(spec, model.rows.frame)
    column, found = model.rows.frame[variable], {}
    arms = {model.rows.written(variable, value): (column == value).to_numpy() for value in values}
    category = quantities(model, spec)[0].label  # as the data write it
    for level, rows in model.rows.groups(spec.by).items():
        members = {name: rows[own[rows]] for name, own in arms.items() if is_grouping(column, values)}
        groups = {name: observed(model, spec, own, category) for name, own in members.items() if own.size}
        (key,) = (key for key in contrast.rows if key in (level, f"{level}, {category}"))
        found[level] = SubgroupRow(**dict(contrast.rows[key]), units=model.rows.units_in(rows), groups=groups)
    return found


def prepare_subgroups(
    spec: schema.Comparison, pair: Pair, contrasts: Mapping[str, schema.Contrast]
) -> PreparedSubgroups | None:
    if spec.subgroups is None or pair.refused:
        return None
    model = pair.larger
    contrasts = contrasts or effects.usable(defaults.default_contrasts(model, defaults.tested_terms(pair)), pair)
    names = [spec.subgroups.contrast] if spec.subgroups.contrast else list(spec.answers) or list(contrasts)[:1]
    if not names:
        raise wrong("There is no contrast to repeat in the subgroups.", "Add one under `contrasts`.")
    found = {(name, row): each for name in names for row, each in _single_effects(model, contrasts[name]).items()}
    if not any(name == names[0] for name, _ in found):
        raise wrong(
            f"Subgroups repeat the effect of one variable, and the contrast {names[0]!r} is not that.",
            "Give one with `compare` or `slope`, and with `at` in place of `by`, as the `answer` or as the subgroups' "
            "`contrast`.",
        )
    first, problems = next(iter(found.values())), Problems()
    for column in spec.subgroups.columns:
        values = model.rows.frame[column]
        if first.variable in sources(model, [column]) or column in first.at:
            problems.add("", f"{column} is set by the contrast, so it makes no subgroups.", "Remove it.")
        elif not is_grouping(values) or column == model.rows.unit:
            problems.add("", f"{column} has {counted(values.nunique(), 'value')}.", "Group it with cut() in `derive`.")
        else:
            with problems.at():
                model.rows.groups(column)
    problems.raise_any()
    alike = {key: each for key, each in found.items() if (each.variable, each.at) == (first.variable, first.at)}
    return PreparedSubgroups(spec, spec.subgroups.columns, alike, {name: contrasts[name] for name, _ in alike})


def _single_effects(model: Assembled, contrast: schema.Contrast) -> dict[str, schema.Contrast]:
    """By its row, each pair that a contrast compares; for one by visit, at the last. Nothing for any other `by`."""
    variable, time = contrast.variable, model.spec.correlation and model.spec.correlation.time
    in_terms = sources(model, columns_in(*model.spec.formula.variables))
    if variable is None or variable not in in_terms or contrast.by not in (None, time):
        return {}
    *_, last = model.rows.groups(contrast.by).values()
    at = contrast.at | ({contrast.by: model.rows.frame[contrast.by].iloc[last[0]]} if contrast.by else {})
    rows = contrast_targets(model, contrast, trial=True).rows
    own = {key: each.values for key, each in rows.items() if isinstance(each, Standardised) and each.rows[0] == last[0]}
    if len(set(own.values())) < len(own):  # a row for each category of the response
        return {}
    return {
        key: contrast.model_copy(update={"by": None, "at": at, "compare": {variable: values} if values else None})
        for key, values in own.items()
    }
