"""The analyses of a locked plan, with the registered results beside those that depart from it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lrreport.audit.meaning import columns_of
from lrreport.audit.standing import Standing, data_changes, plan_changes
from lrreport.data.dataset import Dataset
from lrreport.errors import InputError, listing
from lrreport.inference.analysis import Analysed, analyse
from lrreport.inference.hypotheses import family_of, hypotheses_of, with_adjusted
from lrreport.parallel import Workers
from lrreport.plan import schema
from lrreport.plan.checks import plan_problems
from lrreport.plan.load import LoadedPlan
from lrreport.plan.schema import SECTIONS
from lrreport.plan.usage import columns_behind
from lrreport.results import Results
from lrreport.results.base import Finding, gravest_first
from lrreport.results.comparison import Comparison
from lrreport.results.hypotheses import Look
from lrreport.results.outcome import outcome_of
from lrreport.results.registration import TIMINGS, Outcome, Registration
from lrreport.runs.inputs import Inputs


def analyse_locked(
    loaded: LoadedPlan,
    datasets: Mapping[str, Dataset],
    standing: Standing,
    inputs: Inputs,
    workers: Workers,
    *,
    fit: bool = True,
    look: Look | None = None,
) -> Analysed:
    """`loaded` is the plan as it reads `datasets`."""
    analysed = analyse(_without_late_claims(loaded, standing), datasets, workers, standing.provenance, fit=fit)
    results, version = analysed.results.model_copy(update={"look": look}), standing.history.registered
    rerun: dict[str, Any] = {}
    family = None
    if fit:
        stale = {key: listing(files) for key in standing.departed if (files := standing.changed_data(key))}
        rerun = {
            key: f"The data in {files} are no longer those that were first analysed." for key, files in stale.items()
        }
        if keys := [key for key in standing.departed if key not in stale]:
            as_registered = replace(loaded, plan=standing.registered, lines={})
            rerun |= _rerun(as_registered, keys, inputs, workers, analysed.digests)
        results, rerun = _in_registered_family(results, rerun, standing)
        if standing.departed or list(standing.registered.comparisons) != list(standing.plan.comparisons):
            family = len(results.hypotheses)
    data_present = inputs.mode != "synthetic" and bool(standing.digests or fit)
    registration = Registration(
        hash=version.hash,
        version=version.number,
        timing=version.timing,
        release=version.lrreport,
        changes=[
            *plan_changes(standing.plan, standing.history, data_present, standing.logged_as),
            *data_changes(standing.history, standing.digests),
        ],
        family=family,
        removed=standing.removed,
        registered={
            key: _registered_outcome(key, each, standing) for key, each in rerun.items() if inputs.mode == "real"
        },
    )
    return analysed._replace(
        results=_with_findings(results, standing).model_copy(update={"registration": registration})
    )


def _without_late_claims(loaded: LoadedPlan, standing: Standing) -> LoadedPlan:
    """A contrast is prespecified only within a comparison that is as it was registered."""

    def demoted(comparison: schema.Comparison) -> schema.Comparison:
        contrasts = {
            name: each.model_copy(update={"status": "exploratory"}) for name, each in comparison.contrasts.items()
        }
        return comparison.model_copy(update={"contrasts": contrasts, "answer": comparison.answers})

    comparisons = {
        name: demoted(each) if standing.changed_fields.get(f"comparisons.{name}", True) else each
        for name, each in loaded.plan.comparisons.items()
    }
    return replace(loaded, plan=loaded.plan.model_copy(update={"comparisons": comparisons}))


def _rerun(
    registered: LoadedPlan, keys: list[str], inputs: Inputs, workers: Workers, digests: dict[str, str]
) -> dict[str, Any]:
    """The record of each registered analysis, or why there can be none. The files that they read join `digests`."""
    plan = registered.plan
    chosen = {key: analysis for key, analysis in plan.analyses.items() if key in keys}
    only: dict[str, Any] = {
        section: {name: each for name, each in getattr(plan, section).items() if f"{section}.{name}" in chosen}
        for section in SECTIONS
    }
    only["datasets"] = {each.data: plan.datasets[each.data] for each in chosen.values() if each.data != "data"}
    used = columns_behind(plan.data, plan.data.derive).union(*(columns_of(plan, key) for key in keys))
    declared = {name: column for name, column in plan.data.columns.items() if name in used or name == plan.allocation}
    if inputs.mode == "real" and all(each.data == "data" for each in chosen.values()):
        only["data"] = plan.data.model_copy(update={"columns": declared})  # other analyses' columns may be gone
    only["settings"] = plan.settings.model_copy(update={"diagnostics": False, "multiplicity": "none"})
    try:
        if problems := list(plan_problems(plan := plan.model_copy(update=only))):  # by checks newer than the lock
            raise InputError(*problems)
        analysed = analyse(*inputs.load(replace(registered, plan=plan)), workers)
    except InputError as error:
        if len(keys) == 1:
            return {keys[0]: f"It cannot be run on these data. {error.problems[0].cause}"}
        return {key: _rerun(registered, [key], inputs, workers, digests)[key] for key in keys}
    digests |= analysed.digests if inputs.mode == "real" else {}
    return {
        f"{section}.{name}": each for section in SECTIONS for name, each in getattr(analysed.results, section).items()
    }


def _in_registered_family(
    results: Results, rerun: dict[str, Any], standing: Standing
) -> tuple[Results, dict[str, Any]]:
    """Adjust across the registered hypotheses, in their registered order, whatever the plan says now.

    A comparison that was changed or dropped counts with its registered result, so no edit makes another easier to pass.
    """
    family = {}
    for name, spec in standing.registered.comparisons.items():
        record = rerun.get(f"comparisons.{name}") or results.comparisons[name]
        if isinstance(record, str):
            planned = spec.status == "prespecified" and not spec.selected_by
            record = Comparison(
                verdict="refused", models=list(spec.models), provenance="locked" if planned else "exploratory"
            )
        family[name] = record
    hypotheses = {
        name: each.model_copy(update={"as_registered": f"comparisons.{each.comparison}" in rerun})
        for name, each in hypotheses_of(standing.registered, family, results.look).items()
    }
    family = with_adjusted(family, hypotheses)
    kept = {
        name: each if f"comparisons.{name}" in rerun else family.get(name, each)
        for name, each in results.comparisons.items()
    }
    again = {
        f"comparisons.{name}": each
        for name, each in family.items()
        if isinstance(rerun.get(f"comparisons.{name}"), Comparison)
    }
    procedure = family_of(standing.registered.settings) if hypotheses else None
    return results.model_copy(
        update={"comparisons": kept, "hypotheses": hypotheses, "family": procedure}
    ), rerun | again


def _registered_outcome(key: str, rerun: Any, standing: Standing) -> Outcome:
    if not isinstance(rerun, str):
        return outcome_of(rerun)
    if (earlier := standing.earlier.get(key)) and earlier.p is not None:
        return earlier.model_copy(update={"note": f"{rerun} This is the result of the earlier run."})
    return Outcome(note=rerun)


def registered_outcomes(results: Results) -> dict[str, Outcome]:
    """What a run says of its registered comparisons, for a later one whose data have changed."""
    intact = {name: each for name, each in results.comparisons.items() if each.provenance == "locked"}
    beside = results.registration.registered if results.registration else {}
    return {f"comparisons.{name}": outcome_of(each) for name, each in intact.items()} | beside


def _with_findings(results: Results, standing: Standing) -> Results:
    sections = {section: dict(getattr(results, section)) for section in SECTIONS}
    for key, provenance in standing.provenance.items():
        if provenance == "declared":
            message = (
                f"The plan was first locked {TIMINGS['results_known']}, so the lock cannot show that this was planned."
            )
        elif provenance != "deviation" and not (provenance == "selected" and standing.changed_fields.get(key)):
            continue
        elif changes := standing.changed_fields.get(key):
            message = f"This departs from the registered plan in {listing(changes, 4)}, so it is post hoc."
        else:
            message = "This is not prespecified in the registered plan, so it is post hoc."
        remedy = "Report it as such, beside the registered result."
        section, _, name = key.partition(".")
        record = sections[section][name]
        finding = Finding(code="deviation", severity="warning", message=message, remedy=remedy)
        sections[section][name] = record.model_copy(update={"findings": gravest_first([*record.findings, finding])})
    return results.model_copy(update=sections)
