"""What the formulas and the layout of the rows say about a comparison, before anything is fitted."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lrreport.arrays import Array, determines, upper_triangle
from lrreport.engine.mixed.factor import connected
from lrreport.errors import counted, listing
from lrreport.inference.nesting.restrictions import Equation
from lrreport.models.assembled import Assembled
from lrreport.plan.formula import Term, term_name
from lrreport.plan.syntax import Binary, Call, Node, Number, columns_in
from lrreport.results.base import Finding

_INFLATED = 100  # a variance inflation factor: a standard error ten times what it might be


def aliasing(model: Assembled) -> list[Finding]:
    coefficients = model.coefficients
    if not (names := [name for name, aliased in zip(coefficients.names, coefficients.aliased, strict=True) if aliased]):
        return []
    return [
        Finding(
            code="aliased",
            severity="note",
            message=f"In {model.name!r} the data cannot tell {listing(names)} from the columns before, so "
            f"{counted(len(names), 'coefficient')} cannot be estimated. Degrees of freedom are counted by rank.",
            remedy="Look for an empty cell, a constant column, or a variable that is a sum of others.",
        )
    ]


def _powers(term: Term) -> dict[Node, float]:
    """A term as a product of powers, so that I(x^2) is seen to contain x."""
    powers: dict[Node, float] = {}
    for node in term:
        match node:
            case Call("I", (Binary("^", base, Number(power)),)) if power == int(power) > 1:
                powers[base] = powers.get(base, 0) + power
            case _:
                powers[node] = powers.get(node, 0) + 1
    return powers


def contains(outer: Term, inner: Term) -> bool:
    """Whether `inner` is a margin of `outer`, and not the same term."""
    big, small = _powers(outer), _powers(inner)
    return big != small and all(power <= big.get(node, 0) for node, power in small.items())


def hierarchy(larger: Assembled, equations: Sequence[Equation]) -> list[Finding]:
    design = larger.designs["mean"]
    tested = {equation.column for equation in equations if equation.predictor == "mean" and not equation.others}
    kept = dict.fromkeys(c.term for k in design.free[~design.aliased] if (c := design.columns[k]) not in tested)
    terms = dict.fromkeys(column.term for column in design.columns if column in tested and column.term)
    if broken := [(inner, outer) for inner in terms for outer in kept if contains(outer, inner)]:
        inner, outer = map(term_name, broken[0])
        return [
            Finding(
                code="hierarchy",
                severity="warning",
                message=f"{inner} is tested while {outer} stays in both models. The test is valid, but only of "
                f"{inner} where the rest of {outer} is zero or at its reference level, so it changes with the coding.",
                remedy=f"Test {outer} itself, or drop both terms together.",
            )
        ]
    factors, written = design.coding.levels.keys(), [set(term) for term in larger.spec.formula.terms]
    for term in larger.spec.formula.terms:
        for node in term:
            margin = set(term) - {node}
            is_baseline = not columns_in(*margin)  # nothing, or a function of a Cox model's time
            if (
                not is_baseline
                and node not in factors
                and not any(margin <= t and t - margin <= factors for t in written)
            ):
                name = term_name(tuple(part for part in term if part != node))
                message = (
                    f"{larger.name!r} has {term_name(term)} without {name}, so it depends on where {node} is zero."
                )
                return [Finding(code="hierarchy", severity="note", message=message, remedy=f"Add {name} to the model.")]
    return []


def collinearity(larger: Assembled, equations: Sequence[Equation]) -> list[Finding]:
    """Tested columns that other variables all but determine: a large variance inflation factor."""
    design, inflated = larger.designs["mean"], {}
    columns = [design.columns[k] for k in design.free[~design.aliased]]
    coordinates = design.coordinates[:, ~design.aliased]
    if larger.rows.is_counted:  # the basis is orthogonal over the table's rows, and not over their copies
        coordinates = upper_triangle((design.basis * np.sqrt(larger.rows.copies)).T) @ coordinates
    for term in dict.fromkeys(e.column.term for e in equations if e.predictor == "mean" and len(e.column.term) == 1):
        own = coordinates[:, [column.term == term for column in columns]]
        apart = [not set(columns_in(*column.term)) & set(columns_in(*term)) for column in columns]
        others = np.linalg.qr(coordinates[:, apart]).Q
        left = ((own - others @ (others.T @ own)) ** 2).sum(axis=0)
        spread = (own[int(not design.columns[0].term) :] ** 2).sum(axis=0)
        if (spread > _INFLATED * left).any():
            inflated[term_name(term)] = (spread / left).max()
    if not inflated:
        return []
    return [
        Finding(
            code="weakly_identified",
            severity="warning",
            message=f"The other covariates nearly determine {listing(inflated)} (variance inflated up to "
            f"{max(inflated.values()):,.0f} times), so the data say little about a separate effect.",
            remedy="Read a large p-value as a lack of information. Consider testing the related terms together.",
        )
    ]


def groups_of(frame: pd.DataFrame, columns: Sequence[str]) -> Array:
    """Each row's combination of the columns, numbered from 0."""
    return frame[list(columns)].groupby(list(columns), observed=True, dropna=False).ngroup().to_numpy()


def independent_blocks(*models: Assembled) -> Array:
    """Each row's block, numbered from 0: the units, merged wherever a model's random effects tie them together."""
    blocks = models[0].rows.units
    for clusters in (model.model.clusters for model in models):
        if clusters is not None and not determines(clusters, blocks):
            blocks = connected([blocks, clusters])
    return blocks


def allows_for_units(model: Assembled) -> bool:
    """Whether each unit has a random effect, a coefficient or correlated residuals of its own."""
    rows = model.rows
    if model.spec.correlation or model.accounts_for_units:
        return True
    for part in (part for formula in model.spec.formulas.values() for part in formula.random):
        groups = groups_of(rows.frame, columns_in(*part.group))
        if determines(groups, rows.units) and determines(rows.units, groups):
            return True
    return rows.unit in model.spec.formula.covariates and spans_units(model)


def spans_units(model: Assembled) -> bool:
    """The mean's space holds every unit's indicator exactly if it holds a random mixture of them."""
    rows, design = model.rows, model.designs["mean"]
    if design.rank < rows.unit_count - 1:
        return False
    mixture = np.random.default_rng(0).standard_normal(rows.unit_count)[rows.units]
    return design.express(mixture[None]) is not None


def dependence(*models: Assembled) -> list[Finding]:
    rows = models[0].rows
    if rows.dataset.spec.sampling_strata:  # the design has said so, and every variance follows it
        return []
    # A treatment that happens to tell all the units apart is no allowance for them: it is confounded with them.
    if not rows.units_repeat or any(map(allows_for_units, models)) or all(map(spans_units, models)):
        return []
    return [
        Finding(
            code="dependence",
            severity="warning",
            message=f"The {rows.count:,} rows come from {counted(rows.unit_count, 'unit')} ({rows.unit}), and the "
            "models treat the rows of a unit as independent, which can overstate the information greatly.",
            remedy=f"Use the cluster-robust test, as calibration: auto does, or add (1 | {rows.unit}) to both models.",
        )
    ]
