"""Which tests can apply to a pair of models. All of this is known before any fit."""

from typing import get_args

from lrreport.errors import InputError, listing
from lrreport.inference.draws import takes_counts
from lrreport.inference.nesting.structure import spans_units
from lrreport.inference.pair import Pair
from lrreport.inference.tests.allocation import allocation_of
from lrreport.inference.tests.multiway import crossed_ways
from lrreport.inference.tests.stratified import STRATIFIED, tables_of
from lrreport.limits import REPEATED_ROWS
from lrreport.plan.schema import Calibration, Settings
from lrreport.results.base import Finding

_UNCHOSEN = ("auto", "randomisation", *STRATIFIED)
TESTS: tuple[Calibration, ...] = tuple(name for name in get_args(Calibration) if name not in _UNCHOSEN)
"""Those among which `auto` chooses."""


def objection(pair: Pair, test: str, settings: Settings) -> str | None:
    """Why `test` cannot apply, or None if it can."""
    larger, nesting = pair.larger, pair.nesting
    lacks = larger.model.lacks | pair.smaller.model.lacks
    if (test == "vuong") != (nesting is None):
        return "the models are nested" if nesting else "neither model is a special case of the other"
    if test in ("chi2", "mixture", "bootstrap", "vuong") and not larger.has_likelihood:
        return f"a {larger.objective} gives the data no probability"
    if nesting is None:
        if larger.rows.units_repeat and spans_units(larger) != spans_units(pair.smaller):
            return "only one of the models has a coefficient for each unit, and so fits each unit by its own rows"
        if larger.criterion.is_penalised:
            return "each model has a penalty of its own, so their maxima cannot be compared"
        summable = larger.objective in ("likelihood", "conditional likelihood")
        summable = summable and "density by unit" not in lacks and pair.block_count > 2
        return None if summable else f"the {larger.objective} is not a sum over independent units"
    if test == "bootstrap":
        if settings.replicates == 0:
            return "replicates: 0 turns simulation off"
        if larger.rows.is_counted and larger.rows.count > REPEATED_ROWS and not takes_counts((pair.smaller, larger)):
            return f"this response is simulated row by row, and the limit is {REPEATED_ROWS:,} rows"
        return "the model cannot be simulated" if "simulation" in lacks else None
    if nesting.df is None:
        return "a parameter of the larger model has no meaning under the smaller"
    if test == "chi2":
        return None
    if test == "mixture":
        return None if nesting.extension.boundaries else "no restriction lies on a boundary"
    if larger.spec.sampling_weights and test != "robust":
        return "it would take the sampling weights for counts of people"
    if larger.spec.family == "fine_gray" and test != "robust":
        return "Fine and Gray's weighted risk sets need the sandwich variance"
    if test == "f":
        return None if has_deviance_f(pair) or has_wald_f(pair) else "it needs a test of mean terms with a free scale"
    if nesting.directions is None:
        return "the smaller model is not an interior, linear restriction of the larger"
    if test == "robust" and ("scores by unit" in lacks or pair.block_count <= nesting.df) and not crossed_ways(larger):
        return "there are no more independent units than restrictions"
    return None


def has_deviance_f(pair: Pair) -> bool:
    larger, nesting = pair.larger, pair.nesting
    if nesting is None or not larger.is_generalised or pair.smaller.spec.family != larger.spec.family:
        return False
    counts = larger.spec.family == "poisson" or (
        larger.spec.family == "binomial" and larger.response.trials is not None
    )
    scaled = larger.estimates_scale and pair.smaller.estimates_scale
    return scaled or (counts and larger.rows.count > larger.parameters)


def has_wald_f(pair: Pair) -> bool:
    spec = pair.larger.spec
    structured = spec.random or spec.correlation or spec.estimation == "reml"
    return bool(
        spec.family == "gaussian"
        and not spec.is_censored
        and pair.larger.effects_in_mean_only
        and structured
        and pair.nesting
        and pair.nesting.in_mean_only
    )


def refusal(pair: Pair, planned: Calibration, settings: Settings) -> Finding | None:
    """The finding that refuses the planned calibration, or `auto` where no test would hold its error rate."""
    if planned == "randomisation":  # its intervals are those of `auto`
        return _against_randomisation(pair, settings) or refusal(pair, "auto", settings)
    if planned in STRATIFIED:
        return _against_tables(pair, planned)
    enough = planned if planned != "auto" else "robust" if pair.has("dependence") else "chi2"
    if not objection(pair, enough, settings):
        return None
    valid = [test for test in TESTS if not objection(pair, test, settings)]
    if planned != "auto":
        cause = f"The planned calibration, {planned}, cannot apply: {objection(pair, planned, settings)}."
        remedy = f"Use calibration: auto, which chooses among {listing(valid)}." if valid else _other_way(pair)
    elif pair.nesting and pair.has("dependence") and "robust" not in valid:
        cause = (
            f"The rows are dependent, and the cluster-robust test cannot apply: {objection(pair, 'robust', settings)}."
        )
        remedy = f"Allow for the units in both models, with (1 | {pair.larger.rows.unit})."
    elif not valid:
        cause = f"No test applies: {objection(pair, 'bootstrap' if pair.nesting else 'vuong', settings)}."
        remedy = _other_way(pair)
    else:
        return None
    return Finding(code="invalid_calibration", severity="error", message=cause, remedy=remedy)


def _against_randomisation(pair: Pair, settings: Settings) -> Finding | None:
    if pair.nesting is None:
        cause, remedy = "neither model is a special case of the other", "Use calibration: auto."
    elif settings.replicates == 0:
        cause, remedy = "replicates: 0 turns simulation off", "Leave replicates unset."
    else:
        try:
            allocation_of(pair)
            return None
        except InputError as error:
            cause, remedy = error.problems[0].cause.rstrip("."), error.problems[0].remedy
    message = f"The planned calibration, randomisation, cannot apply: {cause}."
    return Finding(code="invalid_calibration", severity="error", message=message, remedy=remedy)


def _against_tables(pair: Pair, planned: str) -> Finding | None:
    try:
        tables_of(pair, planned)
    except InputError as error:
        message = f"The planned calibration, {planned}, cannot apply. {error.problems[0].cause}"
        return Finding(code="invalid_calibration", severity="error", message=message, remedy=error.problems[0].remedy)
    return None


def _other_way(pair: Pair) -> str:
    if pair.nesting is None:
        return "Compare each model with a third that contains both."
    return "Leave replicates unset, so that the bootstrap can run, and use a family that has a likelihood."
