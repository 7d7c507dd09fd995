"""What a fit maximises: a full, restricted, quasi, partial, conditional, weighted or penalised likelihood."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lrreport.arrays import Array
from lrreport.engine.model import Model, Sample
from lrreport.models.extension import SAME, Extension
from lrreport.models.part import Likelihood, Part

if TYPE_CHECKING:
    from lrreport.engine.firth import Penalty
    from lrreport.engine.mixed.small_sample import Satterthwaite
    from lrreport.models.assembled import Assembled


@dataclass(frozen=True, eq=False)
class Objective(Part):
    penalty: "Penalty | None" = None  # Firth's, where it is that of a larger model

    @property
    def is_penalised(self) -> bool:
        return self.spec.estimation == "firth"

    @property
    def is_restricted(self) -> bool:
        return self.spec.estimation == "reml"

    @property
    def is_likelihood(self) -> bool:
        return not (self.spec.traits.is_quasi or self.spec.sampling_weights or self.spec.family == "fine_gray")

    @property
    def name(self) -> str:
        kind = self.spec.traits.objective
        if self.spec.family == "fine_gray":
            return "partial pseudo-likelihood of the subdistribution"
        if self.spec.sampling_weights:
            return f"weighted {'partial ' * kind.startswith('partial')}pseudo-likelihood"
        if self.is_penalised or self.spec.is_matched:
            return f"{'penalised' if self.is_penalised else 'conditional'} {kind}"
        return "restricted likelihood" if self.is_restricted else kind

    def build(self, whole: "Assembled", inner: Likelihood) -> Likelihood:
        """Independent rows need a covariance model only for REML."""
        if self.is_penalised and not self.origin:
            return inner._replace(model=self._penalised(inner))
        if not self.is_restricted or whole.effects or whole.correlation:
            return inner
        from lrreport.engine.mixed.correlated import CorrelatedResiduals
        from lrreport.engine.mixed.correlations import Independent

        units = np.arange(len(self.rows))
        model = CorrelatedResiduals(inner.family, inner.model.predictors, Independent(), units, 0 * units, True)
        return inner._replace(model=model)

    def _penalised(self, inner: Likelihood) -> Model:
        from lrreport.engine.firth import Penalised, Penalty

        design, size = inner.designs["mean"], inner.model.size
        constant = np.linalg.slogdet(design.coordinates[:, ~design.aliased]).logabsdet
        return Penalised(inner.model, self.penalty or Penalty(inner.model, np.eye(size), np.zeros(size), constant))

    def contains(self, smaller: "Assembled", larger: "Assembled") -> Extension:
        """Objectives that differ are not compared at all."""
        return SAME

    def describe(self, whole: "Assembled", theta: Array, covariance: Array, alpha: float) -> Mapping[str, Any]:
        return {"variance_estimation": self.spec.estimation} if self._has_covariance(whole) else {}

    def _has_covariance(self, whole: "Assembled") -> bool:
        return bool(whole.effects or whole.correlation or self.is_restricted)

    @cached_property
    def _rules(self) -> dict[bytes, "Satterthwaite"]:
        """By θ, since every coefficient and contrast of one fit asks for it."""
        return {}

    @property
    def is_kenward_roger(self) -> bool:
        """Not in the refit by maximum likelihood that a likelihood-ratio test needs."""
        return self.is_restricted and self.spec.df == "kenward_roger"

    def small_sample(self, whole: "Assembled", theta: Array) -> "Satterthwaite | None":
        if theta.tobytes() not in self._rules:
            self.prepare_rules(whole, theta[None], whole.sample)
        return self._rules.get(theta.tobytes())

    def known_information(self, theta: Array) -> Array | None:
        return rule.information if (rule := self._rules.get(theta.tobytes())) else None

    def prepare_rules(self, whole: "Assembled", theta: Array, sample: Sample) -> None:
        """For a whole batch of fits at once, which is far quicker than one by one."""
        if not (self._has_covariance(whole) and whole.model.predictors[0].size):
            return
        from lrreport.engine.mixed.gaussian import GaussianModel
        from lrreport.engine.mixed.small_sample import rules_of

        if isinstance(whole.model, GaussianModel):
            rules = rules_of(whole.model, theta, sample, kenward_roger=self.is_kenward_roger)
            self._rules.update(zip((one.tobytes() for one in theta), rules, strict=True))

    def wald_reference(self, whole: "Assembled", theta: Array, directions: Array) -> tuple[float, float] | None:
        """The factor for Wald's F of `directions @ θ`, and its denominator degrees of freedom.

        Satterthwaite's rule depends on the directions' basis, so it takes one that is orthonormal in β.
        """
        mean = whole.model.blocks["mean"]
        if not directions[:, mean].any() or np.abs(directions[:, mean.stop :]).sum() > 1e-8 * np.abs(directions).sum():
            return None
        if (rule := self.small_sample(whole, theta)) is None:
            return None
        transform = whole.designs["mean"].transform
        named = np.linalg.qr(np.linalg.lstsq(transform.T, directions[:, mean].T, rcond=0)[0]).Q
        return rule.reference(named.T @ transform)

    def small_sample_df(self, whole: "Assembled", theta: Array, directions: Array) -> float | None:
        return found[1] if (found := self.wald_reference(whole, theta, directions)) else None
