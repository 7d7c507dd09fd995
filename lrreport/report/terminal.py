"""A few lines on each analysis, for the terminal."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from lrreport.errors import counted
from lrreport.report.numbers import decimals_for, fixed
from lrreport.report.sections.lines import held_at, shown_rows
from lrreport.report.terminal_hypotheses import hypothesis_lines
from lrreport.results import Results
from lrreport.results.base import Estimate, Finding
from lrreport.results.comparison import Comparison, Contrast
from lrreport.results.means import Means
from lrreport.results.selection import TermTable
from lrreport.results.text import CALIBRATIONS, p_text

if TYPE_CHECKING:
    from lrreport.results.power import Power, Rate

_MOST_SHOWN = 20


def summary(results: Results, *, fitted: bool = True, only: str = "", effects: bool = True) -> Iterator[str]:
    """With many comparisons, the refused ones come first and the rest are counted.

    `only` is the key of one analysis. Without `effects`, a comparison has its test alone.
    """
    section, _, chosen = only.partition(".")
    alone = getattr(results, section)[chosen] if only else None
    if results.mode != "real":
        yield results.mode.upper()
    yield from _registration(results)
    for description in results.data.values():
        yield from _findings(description.findings, notes=not fitted)
    ordered = [(name, each) for name, each in results.comparisons.items() if not only or each is alone]
    if len(ordered) > _MOST_SHOWN:
        ordered.sort(key=lambda item: item[1].verdict == "valid")
    for name, comparison in ordered[:_MOST_SHOWN]:
        yield from _comparison(name, comparison, fitted=fitted, effects=effects)
    if len(ordered) > _MOST_SHOWN:
        yield f"... and {counted(len(ordered) - _MOST_SHOWN, 'more comparison')}"
    for name, analysis in (item for item in results.other_analyses if not only or item[1] is alone):
        first, *rest = analysis.lines()
        yield from (f"{name}: {first}", *(f"  {line}" for line in rest))
        yield from _effects(analysis) if isinstance(analysis, TermTable) else ()
        yield from _findings(analysis.findings, notes=not fitted)
    yield from () if only else hypothesis_lines(results, _MOST_SHOWN, fitted=fitted)


def _registration(results: Results) -> Iterator[str]:
    if registration := results.registration:
        changes = f", and {counted(len(registration.changes), 'change')}" if registration.changes else ""
        yield f"Registered plan: version {registration.version}, SHA-256 {registration.hash}{changes}"
        yield from (
            f"  warning: the registered analysis {key} is not in this plan"
            for key in registration.removed[:_MOST_SHOWN]
        )
        for key, outcome in list(registration.registered.items())[:_MOST_SHOWN]:
            yield f"  {key}, as registered: {outcome.note if outcome.p is None else p_text(outcome.p)}"


def power_summary(power: "Power") -> Iterator[str]:
    def rate(name: str, found: "Rate | None") -> str:
        return f"  {name} {found.estimate:6.1%} ({found.mc_se:.1%})" if found else ""

    yield f"SYNTHETIC: {power.trials:,} trials of each size, at alpha {power.alpha:g}, with Monte Carlo standard errors"
    for test in power.tests:
        yield f"{test.name}: {' or '.join(CALIBRATIONS[each] for each in test.calibrations)}".removesuffix(": ") + (
            " [confirmatory]" * bool(test.hypothesis)
        )
        for point in test.points:
            lost = f"  ({point.power.no_p_value:,} gave no p-value)" if point.power.no_p_value else ""
            rates = rate("power", point.power) + rate("adjusted", point.adjusted_power) + rate("size", point.size)
            yield f"  {point.units:7,} units{rates}{lost}"
            if stops := "".join(rate(f"look {k}", each) for k, each in enumerate(point.stopping, 1)):
                yield f"    first shown at{stops}"
    yield from (f"{key}: not simulated. {why}" for key, why in list(power.not_simulated.items())[:_MOST_SHOWN])


def _comparison(name: str, comparison: Comparison, *, fitted: bool, effects: bool) -> Iterator[str]:
    first, second = comparison.models
    size = "" if comparison.rows is None else f"{comparison.rows:,} rows, "
    yield f"{name}: {first} against {second}, {size}{comparison.provenance}"
    if comparison.verdict == "valid" and not fitted:
        yield f"  {comparison.relation}" + (f", {comparison.df} df" if comparison.df else "")
        yield from (f"  tests {restriction.symbols}" for restriction in comparison.restrictions[:_MOST_SHOWN])
    elif features := comparison.features:
        found = counted(features.discoveries, "discovery", "discoveries")
        faint = f", of which {features.adjusted:,} enter the adjustment" * (features.adjusted < features.tested)
        yield f"  {found} among {counted(features.tested, 'feature')} tested{faint}"
        for level, each in list(features.levels.items())[:_MOST_SHOWN]:
            own = each.features and f"{each.features.discoveries:,} of {each.features.adjusted:,}"
            yield f"    {level}: {own or 'not tested'}, in {counted(each.rows, 'sample')}"
    elif comparison.verdict == "valid":
        yield f"  {_headline(comparison)}"
        yield from _effects(comparison) if effects else ()
        for column, subgroup in comparison.subgroups.items():
            decimals = decimals_for(subgroup.rows.values())
            rows = [f"{level} {_estimate(row, decimals)}" for level, row in list(subgroup.rows.items())[:_MOST_SHOWN]]
            yield f"  {subgroup.name} by {column}: {'; '.join([*rows, f'interaction {p_text(subgroup.p)}'])}"
    yield from _missing(comparison)
    yield from _findings(comparison.findings, notes=not fitted)


def _headline(comparison: Comparison) -> str:
    parts = []
    if all(fit.loglik is not None for fit in comparison.fits.values()):
        parts.append("log-likelihoods " + " and ".join(f"{fit.loglik:.1f}" for fit in comparison.fits.values()))
    if comparison.g2 is not None:
        parts.append(f"G² {comparison.g2:.1f}" + (f" on {comparison.df} df" if comparison.df else ""))
    parts.append(f"{p_text(comparison.p)} ({CALIBRATIONS[comparison.calibration or '']})")
    return ", ".join([*parts, *_adjusted(comparison)])


def _adjusted(test: Comparison | Estimate) -> list[str]:
    return [] if test.p_adjusted in (None, test.p) else [f"adjusted {p_text(test.p_adjusted)}"]


def _effects(analysis: Comparison | TermTable) -> Iterator[str]:
    for name, contrast in analysis.contrasts.items():
        yield from _contrast(name, contrast)
    for name, means in analysis.means.items():
        yield from _means(name, means) if means.planned else ()


def _conditions(record: Contrast | Means) -> str:
    return (
        f", by {record.by}" * bool(record.by)
        + f", at {held_at(record)}" * bool(record.at)
        + ", over the grid" * (record.over == "grid")
    )


def _means(name: str, means: Means) -> Iterator[str]:
    per = f", per {means.per:,.10g} {means.exposure}" if means.per else ""
    yield f"  {name}: {means.description}{per}{_conditions(means)} ({100 * means.level:g}% interval)"
    cells = [(key, level, row) for key, rows in means.rows.items() for level, row in rows.items()]
    decimals = decimals_for(row for *_, row in cells)
    for key, level, row in cells[:_MOST_SHOWN]:
        yield f"    {'' if key == 'all' else key + ', '}{level}: {_estimate(row, decimals)}"


def _contrast(name: str, contrast: Contrast) -> Iterator[str]:
    """A p-value is shown where the plan makes a hypothesis of the contrast."""
    claim = [f"alternative: {contrast.alternative}"] if contrast.alternative != "two-sided" else []
    claim += [] if contrast.margin is None else [f"margin: {contrast.margin:g}"]
    rows, are_simultaneous = shown_rows(contrast)
    interval = f"{'simultaneous ' * are_simultaneous}{100 * contrast.level:g}% interval"
    title = f"{name}: " * contrast.planned + contrast.description + _conditions(contrast)
    yield f"  {title} ({'; '.join([interval, *claim])})"
    decimals = decimals_for(contrast.rows.values())
    for key, row in list(rows.items())[:_MOST_SHOWN]:
        tests = [p_text(row.p), *_adjusted(row)] if claim or contrast.prespecified else []
        beside = f"; Kaplan-Meier {_estimate(plain, decimals)}" if (plain := contrast.kaplan_meier.get(key)) else ""
        yield f"    {'' if key == 'all' else key + ': '}{', '.join([_estimate(row, decimals), *tests])}{beside}"
    if contrast.caveat:
        yield f"    {contrast.caveat}"


def _estimate(row: Estimate, decimals: int | None) -> str:
    """In ASCII, since a terminal that lacks the report's minus sign would lose it."""

    def shown(value: float | None, otherwise: str) -> str:
        if value is None:
            return otherwise
        return f"{value:.3g}" if decimals is None else fixed(value, decimals).replace("−", "-")

    limits = f" ({shown(row.lower, 'open')} to {shown(row.upper, 'open')})" if row.interval else ""
    return shown(row.estimate, f"no estimate ({row.note})" if row.note else "no finite estimate") + limits


def _missing(comparison: Comparison) -> Iterator[str]:
    """What took the place of missing values, the complete cases' result, and any tipping point."""
    if missing := comparison.missing:
        how = {"value": f"counted as {missing.value}", "conditional_mean": "conditional means"}.get(missing.method)
        how = how or (f"{missing.imputations:,} imputations" if missing.imputations else "to be imputed")
        assumed = f", {missing.assume.replace('_', ' ')}" if missing.assume else ""
        yield (
            f"  missing in {missing.incomplete:,} rows: {how}{assumed}"
            if missing.incomplete
            else "  nothing is missing"
        )
    if (complete := comparison.complete_case) and complete.p is not None:
        yield f"    the {complete.rows:,} complete rows alone: {p_text(complete.p)}"
    for name, each in comparison.tipped.items():
        point = f"none up to {each.tipping[-1].delta:g}" if each.tipping_point is None else f"{each.tipping_point:g}"
        yield f"  tipping point{f' ({name})' if name else ''}: {point}"


def _findings(findings: list[Finding], *, notes: bool) -> Iterator[str]:
    for finding in findings:
        if finding.severity == "error":
            yield f"  REFUSED ({finding.code}): {finding.message} {finding.remedy or ''}".rstrip()
        elif finding.severity == "warning" or notes:
            yield f"  {finding.severity} ({finding.code}): {finding.message}"
