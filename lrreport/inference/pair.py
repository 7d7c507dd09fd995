"""Two models on common rows, with all that can be known about their comparison without fitting."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lrreport.arrays import Array
from lrreport.data.analysis_set import UNSTATED, AnalysisSet, analysis_set
from lrreport.data.copies import total_of
from lrreport.data.dataset import Dataset
from lrreport.errors import InputError, Problems, counted
from lrreport.inference.counted import obstacle_in_models
from lrreport.inference.fallback import estimable
from lrreport.inference.nesting import covariates, structure
from lrreport.inference.nesting.comparability import check_comparable, same
from lrreport.inference.nesting.identities import in_like_form
from lrreport.inference.nesting.restrictions import Equation, equations
from lrreport.inference.nesting.verdict import Nesting, Unknown, find_nesting, relate
from lrreport.inference.units import refuse_ignored_subjects, with_implied_unit
from lrreport.models.assembled import Assembled
from lrreport.models.kinds import assemble, revised
from lrreport.plan import schema
from lrreport.plan.syntax import Node
from lrreport.results.base import Finding, errors_in
from lrreport.results.comparison import Check, Relation

_PROPORTIONAL = 1e-13  # one less the correlation of two responses that differ only in their units


@dataclass(frozen=True, eq=False)
class Pair:
    """`smaller` and `larger` are the first and the second model where neither is nested in the other."""

    models: tuple[Assembled, Assembled]  # in the plan's order, as they are compared
    stated: tuple[Assembled, Assembled]  # as they are reported: by REML, where only the test needs ML
    checklist: tuple[Check, ...]
    findings: tuple[Finding, ...]
    relation: Relation | None = None  # None if the two cannot be compared
    nesting: Nesting | None = None
    equations: tuple[Equation, ...] = ()

    @property
    def smaller(self) -> Assembled:
        return self.nesting.smaller if self.nesting else self.models[0]

    @property
    def larger(self) -> Assembled:
        return self.nesting.larger if self.nesting else self.models[1]

    @property
    def reported(self) -> tuple[Assembled, Assembled]:
        """The smaller and the larger as they are stated."""
        first, second = self.stated
        return (first, second) if first.name == self.smaller.name else (second, first)

    @property
    def refused(self) -> bool:
        return bool(errors_in(self.findings))

    def has(self, code: str) -> bool:
        return any(finding.code == code for finding in self.findings)

    @cached_property
    def blocks(self) -> Array:
        """Each row's independent block: its unit, unless random effects tie units together."""
        return structure.independent_blocks(*self.models)

    @property
    def block_count(self) -> int:
        return int(total_of(self.larger.rows.copies_of(self.blocks)))


def prepare_pair(
    dataset: Dataset,
    specs: Mapping[str, schema.Model],
    wheres: Iterable[Node | None] = (),
    obstacle: str | None = UNSTATED,
) -> Pair:
    return pair_of(*assemble_together(dataset, specs, wheres, obstacle))


def assemble_together(
    dataset: Dataset,
    specs: Mapping[str, schema.Model],
    wheres: Iterable[Node | None] = (),
    obstacle: str | None = UNSTATED,
) -> list[Assembled]:
    """Form the analysis set of several models and assemble each on it.

    `obstacle` is what the caller needs a frequency table's rows repeated for, or None if it can take their counts.
    """
    models = list(specs.values())
    dataset = with_implied_unit(dataset, models)
    repeat, obstacle = all(model.frequency for model in models), obstacle_in_models(dataset, models) or obstacle
    return assemble_on(analysis_set(dataset, models, wheres, repeat=repeat, obstacle=obstacle), specs)


def assemble_on(rows: AnalysisSet, specs: Mapping[str, schema.Model]) -> list[Assembled]:
    specs, rows = estimable(specs, rows)
    assembled, problems, built, wider = [], Problems(), {}, None
    widest = max(specs, key=lambda name: len(specs[name].formula.terms))
    with suppress(InputError):  # which is raised again below, in its turn
        built[widest] = assemble(widest, specs[widest], rows)
        wider = built[widest].designs.get("mean")
    for name, spec in specs.items():
        with problems.at():
            assembled.append(built.get(name) or assemble(name, spec, rows, wider))
    problems.raise_any()
    refuse_ignored_subjects(assembled, rows.dataset.subjects)
    return assembled


def pair_of(first: Assembled, second: Assembled) -> Pair:
    """Judge two models that are assembled on the same rows."""
    first = in_like_form(first, second)
    second = in_like_form(second, first)
    repairs = [*first.rows.findings]
    if rescaled := _on_one_scale(first, second):
        repairs.append(_rescaled(*(rescaled[k].name for k in (0, 1) if rescaled[k] is not (first, second)[k])))
    first, second = stated = rescaled or (first, second)
    if first.spec.estimation == second.spec.estimation == "reml" and not (
        _same_fixed_effects(*stated) and isinstance(relate(*stated), Nesting)
    ):
        first, second = (revised(model, estimation="ml") for model in stated)
        repairs.append(_REML_REFIT)
    checks, findings = check_comparable(first, second)
    if first is not stated[0]:
        checks[-1] = Check(item=checks[-1].item, status="repaired", detail=_REML_REFIT.message)
    findings += covariates.outcome_as_covariate(second) or covariates.outcome_as_covariate(first)
    pair = Pair((first, second), stated, tuple(checks), (*repairs, *findings))
    if pair.refused:
        return pair

    nesting = relate(first, second)
    if isinstance(nesting, Unknown):
        finding = _unknown(first, second, nesting.doubt)
        check = Check(item="Nesting", status="failed", detail=finding.message)
        return replace(pair, checklist=(*pair.checklist, check), findings=(*pair.findings, finding))
    if nesting and nesting.df == 0:
        return _judged(pair, "equivalent", [_equivalent(first, second)])
    found = [*structure.aliasing(first), *structure.aliasing(second), *structure.dependence(first, second)]
    found += covariates.many_nuisance_parameters(first, second)
    if nesting is None:
        return _judged(pair, "non-nested", found)
    if first.criterion.is_penalised:
        pair, nesting = _under_one_penalty(pair, nesting)
    tested = tuple(equations(nesting))
    found += [*structure.hierarchy(nesting.larger, tested), *structure.collinearity(nesting.larger, tested)]
    return _judged(replace(pair, nesting=nesting, equations=tested), "nested", found + _irregular(nesting))


def _under_one_penalty(pair: Pair, nesting: Nesting) -> tuple[Pair, Nesting]:
    """Penalties differ between designs, so the test holds both fits to the larger one's (Heinze and Schemper 2002)."""
    smaller = nesting.smaller.under_penalty_of(nesting.larger, nesting.embedding.matrix, nesting.embedding.shift)
    first, second = (smaller if model is nesting.smaller else model for model in pair.models)
    detail = f"Both maximise a {smaller.objective}, under the penalty of {nesting.larger.name!r}."
    checks = (*pair.checklist[:-1], pair.checklist[-1].model_copy(update={"detail": detail}))
    return replace(pair, models=(first, second), checklist=checks), replace(nesting, smaller=smaller)


def _unknown(first: Assembled, second: Assembled, doubt: str) -> Finding:
    return Finding(
        code="nesting_unknown",
        severity="error",
        message=f"Neither nesting nor its absence can be shown for {first.name!r} and {second.name!r}: {doubt}.",
        remedy="Write the smaller model in the form of the larger, or compare each with a model that contains both.",
    )


def _judged(pair: Pair, relation: Relation, findings: list[Finding]) -> Pair:
    if relation == "equivalent":
        check = Check(item="Nesting", status="failed", detail=findings[0].message)
    elif pair.nesting:
        df = f", by {counted(pair.nesting.df, 'independent restriction')}" if pair.nesting.df else ""
        detail = f"{pair.smaller.name!r} is a special case of {pair.larger.name!r}{df}."
        aliased = any(finding.code == "aliased" for finding in findings)
        detail += " Aliased columns are not counted." if aliased else ""
        check = Check(item="Nesting", status="repaired" if aliased else "passed", detail=detail)
    else:
        check = Check(item="Nesting", status="passed", detail="Neither model is a special case of the other.")
    return replace(pair, relation=relation, checklist=(*pair.checklist, check), findings=(*pair.findings, *findings))


def _on_one_scale(first: Assembled, second: Assembled) -> tuple[Assembled, Assembled] | None:
    """The two, with the smaller given the larger's response, where only a change of units hides their nesting."""
    one, other = first.response, second.response
    free_scale = all(
        (spec.family, spec.link_name, spec.dispersion) == ("gaussian", "identity", None)
        and spec.formula.intercept
        and not (spec.formula.offsets or spec.restrict)
        for spec in (first.spec, second.spec)
    )
    if not free_scale or same(one.y, other.y) or not same(one.observed, other.observed):
        return None
    if 1 - abs(np.corrcoef(one.y, other.y)[0, 1]) > _PROPORTIONAL:
        return None
    smaller, larger = sorted((first, second), key=lambda model: model.parameters)
    changed = revised(smaller, formula=replace(smaller.spec.formula, response=larger.response.node))
    if not find_nesting(changed, larger):
        return None
    return (changed, second) if smaller is first else (first, changed)


def _rescaled(name: str) -> Finding:
    message = f"The two responses differ only in their units, so {name!r} is shown in the other model's."
    return Finding(code="jacobian", severity="note", message=message)


def _same_fixed_effects(first: Assembled, second: Assembled) -> bool:
    one, other = first.designs["mean"], second.designs["mean"]
    if one.rank != other.rank or one.express_offset(one.offset, other.offset) is None:
        return False
    return one.express(other.basis) is not None and same(first.response.y, second.response.y)


_REML_REFIT = Finding(
    code="reml_refit",
    severity="note",
    message="Restricted likelihoods compare only nested models with the same fixed effects, so both are refitted by "
    "maximum likelihood for G². Estimates, variances and any F test are from REML.",
)


def _equivalent(first: Assembled, second: Assembled) -> Finding:
    return Finding(
        code="equivalent",
        severity="error",
        message=f"On these rows {first.name!r} and {second.name!r} are one model written in two ways, so there is "
        "nothing to test.",
        remedy="Check that the added terms vary in these rows and do not follow from the others.",
    )


def _irregular(nesting: Nesting) -> list[Finding]:
    smaller, larger, findings = nesting.smaller.name, nesting.larger.name, []
    if nesting.extension.boundaries:
        message = (
            f"{smaller!r} lies on the edge of the parameters of {larger!r}, so G² is often zero under it and does "
            "not follow chi-squared."
        )
        findings.append(Finding(code="boundary", severity="note", message=message))
    if nesting.extension.unidentified:
        message = (
            f"A parameter of {larger!r} has no meaning under {smaller!r}, so G² has no degrees of freedom and only "
            "simulation can calibrate it."
        )
        findings.append(Finding(code="unidentified", severity="note", message=message))
    return findings
