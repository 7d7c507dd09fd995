"""Which analyses can take the rows of a frequency table with their counts, in place of repeating them.

Only what is listed here is known to give the results of the repeated rows, by the tests in tests/counted. Any other
part or calibration has its rows repeated, which is always right.
"""

from collections.abc import Iterable

from lrreport.data.analysis_set import CHECKED_COPIES
from lrreport.data.dataset import Dataset
from lrreport.plan import schema
from lrreport.plan.combinations import parts_of, words_of

_PARTS = {
    "zeros", "dispersion formula", "unusual link", "other link", "categories", "shape", "no likelihood", "censoring",
    "effects", "scale effects", "reml", "firth", "risk sets", "subdistribution", "elapsed",
}  # fmt: skip
_CALIBRATIONS = ("auto", "chi2", "f", "score", "wald", "robust", "mixture", "bootstrap", "cmh", "logrank", "vuong")


def obstacle_in_analysis(analysis: schema.Analysis) -> str | None:
    """What it needs repeated rows for, if anything."""
    if (calibration := getattr(analysis, "calibration", "auto")) not in _CALIBRATIONS:
        return f"`calibration: {calibration}`"
    return "`missing`" if getattr(analysis, "missing", None) else None


def obstacle_in_models(dataset: Dataset, models: Iterable[schema.Model]) -> str | None:
    """What they need repeated rows for, if anything."""
    for model in models:
        if part := next((part for part in parts_of(model) if part not in _PARTS), None):
            return words_of(part)
        if model.formula.varying and model.frequency and dataset.frame[model.frequency].sum() <= CHECKED_COPIES:
            return words_of("elapsed")  # which is simulated only from repeated rows, and so few are affordable
        if model.sampling_weights:
            return "`sampling_weights`"
    return "`sampling_strata`" if dataset.spec.sampling_strata else None
