"""The lines of the R script that repeat a summary of times to an event."""

from collections.abc import Iterator

from lrreport.crosscheck.r_syntax import Syntax, check, string, value
from lrreport.plan import schema
from lrreport.results.summaries import Summary

_TOLERANCE = 1e-6  # relative: nothing here is optimised


def objection(spec: schema.Summary) -> str | None:
    if spec.time_to_event is None:
        return "Of summaries, only times to an event are cross-checked."
    if spec.competing and len(getattr(spec.time_to_event, "arguments", ())) == 3:
        return "The script does not repeat competing events with delayed entry."
    return None


def summary_checks(spec: schema.Summary, summary: Summary, alpha: float, syntax: Syntax) -> Iterator[str]:
    """Of the rows `d`."""
    assert spec.time_to_event is not None
    competing = syntax.expression(spec.competing) if spec.competing else "NULL"
    for level, group in summary.groups.items():
        rows = f"d[is_among(d${syntax.name(spec.by)}, {string(level)}), ]" if spec.by else "d"
        given = f"{syntax.expression(spec.time_to_event)}, {competing}, {1 - alpha}{', .copies' * bool(spec.frequency)}"
        yield f"curve <- with({rows}, product_limit({given}))"
        found: dict[str, tuple[str, float | None]] = {"events": ("curve$events", group.events)}
        for part in ("estimate", "lower", "upper") if group.median else ():
            found[f"median, {part}"] = f"curve$median${part}", getattr(group.median, part)
        for time, each in (group.incidence or group.survival).items():
            for part in ("estimate", "lower", "upper")[: 1 if spec.competing else 3]:
                found[f"at {time}, {part}"] = f"curve$at({time})${part}", getattr(each, part)
        if group.restricted_mean:
            found["restricted mean"] = f"curve$area({value(spec.restricted_mean)})", group.restricted_mean.estimate
        for label, (computed, reported) in found.items():
            if reported is not None:
                yield check(f"{level}: {label}", computed, reported, _TOLERANCE * max(abs(reported), 1))
