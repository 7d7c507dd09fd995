"""Normal random effects, in any predictor. Those of different predictors are independent."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from lrreport.arrays import Array, determines
from lrreport.design.random import Grouping, build_groupings
from lrreport.engine.mixed.factor import Factor
from lrreport.engine.mixed.integrators import integrator
from lrreport.engine.mixed.model import MixedModel
from lrreport.errors import wrong
from lrreport.limits import CROSSED_CELLS, FRAILTIES, RANDOM_COLUMNS
from lrreport.models.assembled import Assembled
from lrreport.models.coefficients import Auxiliary
from lrreport.models.dependence import random_structure
from lrreport.models.dependence.identification import check_identified
from lrreport.models.dependence.variances import describe_effects, deviation
from lrreport.models.extension import NO, Extension
from lrreport.models.part import Likelihood, Part
from lrreport.results import fit
from lrreport.results.base import Finding


class RandomEffects(Part):
    @cached_property
    def groupings(self) -> list[Grouping]:
        """The one with the most effects comes first."""
        if self.origin:
            return [grouping.on(self.rows.frame) for grouping in self.origin.groupings]
        formulas = self.spec.formulas.items()
        found = [each for name, formula in formulas for each in build_groupings(formula.random, self.rows.frame, name)]
        return sorted(found, key=lambda grouping: -grouping.levels * len(grouping.basis))

    @property
    def predictors(self) -> set[str]:
        return {grouping.predictor for grouping in self.groupings}

    def spread_over(self, whole: Assembled) -> list[Grouping]:
        """Where one formula gives several predictors, each has its own effects, and they may be correlated."""
        means = whole.distribution.means
        return [replace(each, copies=means) if each.predictor == "mean" else each for each in self.groupings]

    def factors(self, whole: Assembled) -> list[Factor]:
        return list(map(random_structure.factor_of, self.spread_over(whole)))

    def build(self, whole: Assembled, inner: Likelihood) -> Likelihood:
        if not self.origin:
            self._check_supported(self.spread_over(whole), inner)
        model = integrator(inner.model, self.factors(whole), self.spec.quadrature, whole.criterion.is_restricted)
        if not self.origin:
            self._check_size(model)
            check_identified(whole, inner, self.groupings)
        return inner._replace(model=model)

    def _check_supported(self, groupings: list[Grouping], inner: Likelihood) -> None:
        traits, link = self.spec.traits, self.spec.link_name
        in_range = link == "identity" and traits.support == "real"
        in_range |= inner.family.link.unit_free and not (traits.has_trials and link == "log")
        if not in_range:
            raise wrong(
                f"With the {link} link a normal random effect can take the mean out of its range.",
                "Use the default link, with a contrast on the scale that you need.",
            )
        for grouping in groupings:
            if grouping.levels < 2:
                raise wrong(f"{grouping.name} has one level in these rows.", f"Remove {grouping.written}.")
            if len(grouping.basis) > RANDOM_COLUMNS:
                raise wrong(
                    f"{grouping.written} has {len(grouping.basis)} effects a level; the limit is {RANDOM_COLUMNS}.",
                    "Declare a number that was read as a factor, or nest the factor, as in (1 | site/ward).",
                )
        count = sum(grouping.levels * len(grouping.basis) for grouping in groupings)
        if traits.objective == "partial likelihood" and count > FRAILTIES:
            raise wrong(
                f"The model has {count:,} frailties, and the limit for a Cox model is {FRAILTIES:,}.",
                "Use the weibull family; or name the `unit` and remove them, for the cluster-robust test.",
            )

    def _check_size(self, model: MixedModel) -> None:
        if (self.spec.quadrature or 1) > 1 and model.is_approximate:
            raise wrong(
                "Quadrature is for one scalar random effect, outside a Cox model.",
                "Remove `quadrature`, and the Laplace approximation is used.",
            )
        if model.cells > CROSSED_CELLS:
            raise wrong(
                f"The crossed effects need a matrix of {model.cells:,} cells; the limit is {CROSSED_CELLS:,}.",
                "Merge levels of the smaller factors, or leave one out.",
            )

    def contains(self, smaller: Assembled, larger: Assembled) -> Extension:
        return self.contains_factors(smaller.effects.factors(smaller) if smaller.effects else [], smaller, larger)

    def contains_factors(self, factors: list[Factor], smaller: Assembled, larger: Assembled) -> Extension:
        own = self.factors(larger)
        if {(each.name, each.predictors) for each in factors} == {(each.name, each.predictors) for each in own}:
            return Extension(shared=frozenset(factor.name for factor in own))
        inclusion = random_structure.find_inclusion(factors, own)
        return NO if inclusion is None else self.extension(inclusion, smaller, larger)

    def extension(self, inclusion: random_structure.Inclusion, smaller: Assembled, larger: Assembled) -> Extension:
        restrictions = random_structure.restrictions(inclusion, self.spread_over(larger), smaller.name)
        completion = inclusion.completion(smaller.model.blocks, larger.model.blocks)
        return Extension(restrictions, inclusion.boundaries, completions=(completion,))

    def auxiliaries(self, whole: Assembled, inner: list[Auxiliary]) -> list[Auxiliary]:
        deviations = [
            Auxiliary(
                f"SD of {effect} in {grouping.name}",
                deviation(whole.model, factor, weights),
                effect=(grouping.name, effect),
            )
            for grouping, factor in zip(self.spread_over(whole), self.factors(whole), strict=True)
            for effect, weights in zip(grouping.effects, grouping.transform, strict=True)
        ]
        return [*deviations, *inner]

    def stated(self) -> dict[str, fit.RandomEffects]:
        return {g.name: fit.RandomEffects(levels=g.levels, predictor=g.predictor, sd={}) for g in self.groupings}

    def describe(self, whole: Assembled, theta: Array, covariance: Array, alpha: float) -> dict[str, Any]:
        return {"random_effects": describe_effects(whole, theta, alpha)}

    def findings(self, whole: Assembled, theta: Array) -> list[Finding]:
        findings = []
        for factor in self.factors(whole):
            own = theta[whole.model.blocks[factor.name]]
            if not own.any():
                cause = f"{factor.name} is estimated to have no variance, so the fit is the one without it"
            elif not own[factor.diagonal].all():
                cause = f"the effects in {factor.name} are estimated to vary in fewer ways than there are effects: "
                cause += "a variance is zero, or a correlation is ±1"
            else:
                continue
            findings.append(Finding(code="boundary", severity="note", message=f"In {whole.name!r} {cause}."))
        return findings

    def unbounded(self, whole: Assembled) -> tuple[str, str] | None:
        """An intercept can fit a level perfectly if all its rows are in one category, or have one value."""
        response, traits = whole.response, self.spec.traits
        y, scaled = response.y, "dispersion" in whole.predictors and whole.predictors["dispersion"].size
        categorical = traits.support == "categories" or (traits.has_trials and response.trials is None)
        if y.ndim > 1 or not (y.min() < y.max() if categorical else scaled and not whole.family.discrete):
            return None
        for grouping in self.groupings:
            own_intercept = grouping.predictor == "mean" and "Intercept" in grouping.effects
            if own_intercept and grouping.levels < self.rows.count and determines(grouping.groups, y):
                cause = f"has no maximum, since the response is the same throughout each level of {grouping.name}"
                return cause, f"one row for each level, and no {grouping.written}"
        return None
