"""Held-out prediction for a comparison."""

from typing import Any, Protocol

from lrreport.inference.calibration import Tested
from lrreport.inference.context import Context
from lrreport.inference.pair import Pair
from lrreport.plan.load import LoadedPlan
from lrreport.results.base import Finding


class PreparedPrediction(Protocol):
    def run(self, tested: Tested, context: Context) -> tuple[dict[str, Any], list[Finding]]:
        """The comparison's `cross_validation` and `validation` fields."""


def prepare_prediction(loaded: LoadedPlan, name: str, pair: Pair) -> PreparedPrediction | None:
    return None
