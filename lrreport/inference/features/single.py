"""The tests that are worked out one feature at a time, by the same code as for a single response."""

from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from lrreport.arrays import Array
from lrreport.assembly.assembled import Assembled
from lrreport.inference.closed_form import score_statistic, wald_statistic
from lrreport.inference.fitted import Fitted
from lrreport.inference.nesting import Nesting
from lrreport.inference.robust import robust_test, sandwich
from lrreport.likelihood.model import Sample


@dataclass(frozen=True, eq=False)
class SingleTest:
    calibration: str  # "score", "wald" or "robust"
    nesting: Nesting
    blocks: Array
    gradients: Array

    def __call__(self, sample: Sample, smaller: Array, larger: Array, separated: bool) -> Array:
        """(1 + effects, 2): the statistic with its denominator df, then each effect's robust error with its df."""
        found = np.full((1 + len(self.gradients), 2), np.nan)
        nesting = self.nesting
        nesting = replace(
            nesting, smaller=_answering(nesting.smaller, sample), larger=_answering(nesting.larger, sample)
        )
        with suppress(np.linalg.LinAlgError):
            if self.calibration == "score":
                found[0, 0] = score_statistic(_Fit(nesting.smaller, smaller, np.nan, True), nesting)
            elif self.calibration == "wald":
                found[0, 0] = wald_statistic(_Fit(nesting.larger, larger, np.nan, True), nesting)
            else:
                theta = nesting.embedding.matrix @ smaller + nesting.embedding.shift if separated else larger
                parts = sandwich(nesting.larger, theta, self.blocks)
                if test := robust_test(nesting, theta, parts, "Score" if separated else "Wald"):
                    found[0] = test.statistic, test.df2
                for line, gradient in zip(found[1:], self.gradients[:, None], strict=True):
                    line[:] = np.sqrt(parts.covariance(gradient)[0, 0]), parts.df(gradient)
        return found


class _Fit(Fitted):
    @property
    def residual_df(self) -> int:
        """Less the missing cells."""
        return super().residual_df - (0 if self.sample.weights is None else int((self.sample.weights == 0).sum()))


def _answering(model: Assembled, sample: Sample) -> Assembled:
    """The model with one feature in place of the stand-in response."""
    model = copy(model)
    vars(model)["sample"] = sample
    return model
