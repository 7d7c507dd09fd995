"""A comparison over many features: its sentences and tables."""

from lrreport.errors import counted
from lrreport.report.document import Document
from lrreport.report.markup import Markup, code, joined, markup, named
from lrreport.report.numbers import degrees, exact, fixed, interval, number, percent, point, whole
from lrreport.report.sections import features_levels, shared
from lrreport.results import Results
from lrreport.results.comparison import Comparison
from lrreport.results.features import Features, Status

_STATUSES: dict[Status, str] = {
    "ok": "Tested and adjusted.",
    "separated": "Tested and adjusted. A group is all zero, so an effect is estimated with half a count added to it.",
    "faint": "Tested, but with too few reads to enter the adjustment. It has a p-value and no q.",
    "all_zero": "Not tested: it is zero in every sample.",
    "constant": "Not tested: it has one value in every sample.",
    "not_estimable": "Not tested: its samples cannot estimate the tested effect or its variance.",
    "not_converged": "Not tested: a fit reached no maximum.",
}
_SIZE_FACTORS = {
    "median_ratio": "the median of ratios (Anders and Huber 2010)",
    "tmm": "the trimmed mean of M values (Robinson and Oshlack 2010)",
    "total": "each library’s total count",
}
_BETWEEN = (
    " Effects between units were tested by Wald’s statistic, with the variance of a unit’s mean moderated likewise."
)
_MOST_EFFECTS = 12
_MOST_NAMED = 5  # features in the answer


def _of(comparison: Comparison) -> Features:
    assert comparison.features is not None
    return comparison.features


def small(p: float | None) -> str:
    """Features are ranked by p-values far below the floor that suits a single test."""
    return "<\u00a010⁻³⁰⁰" if p is not None and p < 1e-300 else number(p, 2)


def answer(results: Results, comparison: Comparison) -> Markup:
    features, rate = _of(comparison), percent(results.settings.alpha)
    among: object = counted(features.adjusted, "feature")
    if features.by:
        among = markup("{} tests (each a feature in one {})", whole(features.adjusted), named(features.by))
    if not features.discoveries:
        pattern = (
            "At a false discovery rate of {}, none of {} shows that the model {} fits better than {}. That does not "
            "show that there is no effect."
        )
        return markup(pattern, rate, among, named(comparison.full), named(comparison.reduced))
    return markup(
        "For {} of {}, the model {} fits better than {} at a false discovery rate of {}.",
        whole(features.discoveries),
        among,
        named(comparison.full),
        named(comparison.reduced),
        rate,
    )


def clearest(results: Results, comparison: Comparison) -> Markup:
    """The leading discoveries by name."""
    levels = dict(features_levels.tested(comparison)) or {"": comparison}
    found = sorted(
        (each.p, shared.shortened(each.feature, 40), level)
        for level, own in levels.items()
        for each in _of(own).leading
        if each.q is not None and each.q <= results.settings.alpha
    )
    names = [joined([named(feature), level and f"({level})"]) for _, feature, level in found[:_MOST_NAMED]]
    return (
        markup("The clearest {} {}.", "are" if names[1:] else "is", joined(names, ", ", " and ")) if names else Markup()
    )


def denominator(comparison: Comparison) -> str:
    if (features := _of(comparison)).by:
        return features_levels.family(comparison)
    tested = "all" if features.tested == features.total else whole(features.tested)
    text = f"Of {counted(features.total, 'feature')}, {tested} could be tested"
    if features.adjusted == features.tested or not (least := features.filter):
        return f"{text}, and q is the Benjamini–Hochberg adjustment over all of those."
    return (
        f"{text}. q is the Benjamini–Hochberg adjustment over the {features.adjusted:,} whose normalised counts "
        f"average {least.mean:.2g} or more and reach {least.count:g} in {counted(least.samples, 'sample')}, a rule "
        "that is blind to the tested effect."
    )


def test(comparison: Comparison) -> str:
    features = _of(comparison)
    if len({each.calibration for each in features.levels.values() if each.features}) > 1:
        return "The test differs between the levels, and is named with each."
    distribution = "" if comparison.df is None else f" on {degrees(comparison.df)} df"
    if features.df2 is not None:
        distribution = f" on {degrees(comparison.df)} and a median of {whole(features.df2)} df"
    return f"Each feature was tested by the {shared.CALIBRATIONS[comparison.calibration or 'f']}{distribution}."


def normalisation(comparison: Comparison) -> Markup:
    features = _of(comparison)
    lengths = features.lengths and markup(
        "So was the log of each feature’s length in each sample, from {} (Soneson, Love and Robinson 2015)."
        if features.size_factors
        else "The log of each feature’s length in each sample, from {}, was an offset in both models.",
        named(features.lengths),
    )
    if (method := features.size_factors) is None:
        if any(each.features and each.features.size_factors for each in features.levels.values()):
            return joined(["The method of the size factors is named with each level.", lengths])
        return lengths or markup("The values were analysed as given, with no size factors.")
    source = _SIZE_FACTORS.get(method) or markup("the column {}", named(method))
    return joined([markup("Size factors came from {}, and their logs were an offset in both models.", source), lengths])


def dispersion(comparison: Comparison) -> str | None:
    levels = [each.features for each in _of(comparison).levels.values() if each.features]
    if (found := (levels or [_of(comparison)])[0].dispersions) is None:
        return None
    if found.treatment == "free":
        return "The dispersion was estimated from each feature’s own values alone."
    worth = f", which added a median of {whole(found.prior_df)} degrees of freedom" * bool(
        found.prior_df and not levels
    )
    return (
        "Each feature’s dispersion was estimated under the larger model and moderated towards a trend in abundance by "
        f"empirical Bayes{worth}. That one value served for both models."
    ) + (_BETWEEN if found.between_units else "")


def effect_size(doc: Document, name: str, comparison: Comparison) -> Markup:
    effects = list(_of(comparison).effects.values())
    if not effects:
        return Markup()
    parts = [
        f"{each.up:,} up and {each.down:,} down for {shared.shortened(each.description, 120)}" for each in effects[:3]
    ]
    return markup("Features found for each effect on its own ({}): {}.", doc.link("effects", name), "; ".join(parts))


def limits(results: Results, comparison: Comparison) -> Markup:
    units = markup("{} ({})", counted(comparison.units or 0, "unit"), named(comparison.unit or "samples"))
    if results.data[comparison.data].pseudobulk:
        return markup(
            "The replicates are the {}, not the cells: more cells do not replace more of them. The cells’ labels are "
            "taken as known, and a change in the mix of states within a label shows as a change in expression. Counts "
            "are relative, so a shift in most features cannot be seen. Discoveries need validation in new samples.",
            units,
        )
    if not _of(comparison).counts:
        return markup(
            "The replicates are the {}. A difference may come from a change in the mix of cells in the samples, or "
            "from a batch that the models lack. Missing values are taken to be unrelated to what was not measured.",
            units,
        )
    return markup(
        "The replicates are the {}, not the reads: deeper sequencing does not replace more of them. A difference in "
        "counts may come from a change in the mix of cell types, and not from regulation within cells. Counts are "
        "relative, so a shift in most features cannot be seen. Discoveries need validation in new samples.",
        units,
    )


def design_table(doc: Document, results: Results, comparison: Comparison) -> Markup:
    features = _of(comparison)
    rows = [[*group.levels, whole(group.rows), whole(group.units)] for group in features.groups]
    if not features.grouped_by:
        return Markup()
    header, align = [*features.grouped_by, "Samples", "Units"], "l" * len(features.grouped_by)
    return doc.table("Samples by the tested variables.", header, rows, shared.source_line(results, comparison), align)


def associations(comparison: Comparison) -> Markup:
    """Which covariates go with the principal components."""
    libraries = _of(comparison).libraries
    shares = libraries.associations if libraries else {}
    parts = [
        markup("{} {} and {}", named(name), *(percent(share, 0) for share in pair)) for name, pair in shares.items()
    ]
    return markup("Shares of the two that go with each covariate: {}.", joined(parts, "; ")) if parts else Markup()


def status_table(doc: Document, comparison: Comparison) -> Markup:
    features = _of(comparison)
    rows = [[code(status), whole(count), _STATUSES[status]] for status, count in features.statuses.items()]
    note = markup(
        "Every feature of {} is in {}{}.",
        named(features.file),
        code(features.table),
        ", once for each level" * bool(features.by),
    )
    return doc.table("What became of each feature.", ["Status", "Features", "Meaning"], rows, note, "lrl")


def effects_table(doc: Document, results: Results, comparison: Comparison) -> Markup:
    effects = list(_of(comparison).effects.items())
    rows = [[each.description, code(name), whole(each.up), whole(each.down)] for name, each in effects[:_MOST_EFFECTS]]
    note = [
        f"Features with q at most {exact(results.settings.alpha)}. Each effect has a test and an adjustment of its "
        "own, apart from the joint test. An effect that is found in one group and not in another need not differ "
        "between them.",
        len(effects) > _MOST_EFFECTS and f"The first {_MOST_EFFECTS} of {len(effects)} are shown.",
    ]
    header = ["Effect", "Columns in the table", "Up", "Down"]
    return doc.table(markup("Effects under {}.", named(comparison.full)), header, rows, joined(note), "llrr")


def leading_table(doc: Document, results: Results, comparison: Comparison, most: int | None = None) -> Markup:
    features = _of(comparison)
    shown = list(features.effects)[:3]
    rows = [
        [
            shared.shortened(each.feature, 40) + "†" * (each.status == "separated"),
            number(each.mean),
            small(each.q),
            *(f"{point(each.effects[name], 2)} ({interval(each.effects[name], 2)})" for name in shown),
        ]
        for each in features.leading[:most]
    ]
    measure = shown and features.effects[shown[0]].measure
    note = [
        "q is that of the joint test.",
        measure
        and f"Each effect is a {measure} with its {shared.confidence(results)} interval. These features were chosen "
        "for their small p-values, so their effects are likely to be overstated.",
        any(each.status == "separated" for each in features.leading[:most]) and "† A group is all zero.",
    ]
    header = ["Feature", "Mean", "q", *shown]
    return doc.table("The features with the smallest p-values.", header, rows, joined(note), "l")


def depth(comparison: Comparison) -> str | None:
    libraries = _of(comparison).libraries
    if not (totals := [total for total in (libraries and libraries.totals) or () if total is not None]):
        return None
    scale, unit = (1e6, " million") if min(totals) >= 1e5 else (1, "")
    low, high = (fixed(total / scale, 2 if unit else 0) for total in (min(totals), max(totals)))
    return f"Libraries hold {low} to {high}{unit} counts."
