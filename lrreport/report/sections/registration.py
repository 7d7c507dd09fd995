"""The lock, the log, and the changes since the plan was registered."""

from collections.abc import Iterator, Sequence

from lrreport.errors import counted, listing
from lrreport.report.document import Document
from lrreport.report.markup import Markup, code, joined, markup, named, remark, sentence, strong
from lrreport.report.numbers import exact, fixed, p_value, whole, with_interval
from lrreport.report.sections import shared
from lrreport.results import Results
from lrreport.results.outcome import outcome_of
from lrreport.results.record import LogSummary, RunRecord
from lrreport.results.registration import TIMINGS, Change, Outcome, Registration

_RUNS = {"real": "unblinded", "blinded": "blinded", "synthetic": "synthetic"}
_ENDS = {
    "finished": "finished",
    "failed": "failed",
    "rejected": "stopped by bad input",
    "unfinished": "not seen to end",
}
_MOST_CHANGES = 300


def timing(name: str) -> str:
    return TIMINGS[name]  # type: ignore[index]


def release_changed(registration: Registration, record: RunRecord) -> bool:
    return registration.release not in (None, record.versions.get("lrreport"))


def changes_in_brief(changes: Sequence[Change]) -> str:
    if not changes:
        return "The plan and its data are unchanged."
    late = sum(change.timing == "results_known" for change in changes)
    unrecorded = sum(change.version is None and change.timing == "results_known" for change in changes)
    parts = [f"{late:,} made with results known" if late else "none made with results known"]
    parts += [f"{unrecorded:,} of those with no reason on record"] if unrecorded else []
    return f"There {'is' if len(changes) == 1 else 'are'} {counted(len(changes), 'change')}, {listing(parts)}."


def changes_table(doc: Document, changes: Sequence[Change]) -> Markup:
    rows = [
        [
            change.field,
            "Absent" if change.before is None else change.before,
            "Absent" if change.after is None else change.after,
            joined([strong(f"{shared.capital(TIMINGS[change.timing])}."), _reason(change)]),
        ]
        for change in changes[:_MOST_CHANGES]
    ]
    note = f"{len(changes) - len(rows):,} more are in results.json." if len(changes) > len(rows) else None
    header = ["Field", "Before", "After", "Timing and reason"]
    return doc.table("Deviations: every change since the plan was first locked.", header, rows, note, "llll")


def _reason(change: Change) -> str:
    return f"{sentence(change.reason)} (Version {change.version})" if change.version else "No reason is on record."


def beside_table(doc: Document, results: Results) -> Markup:
    assert results.registration is not None
    alpha, rows, notes = results.settings.alpha, [], []
    for name, label, outcome in _outcomes(results):
        adjusted = None if outcome.p_adjusted is None else p_value(outcome.p_adjusted, alpha)
        numbers = [
            whole(outcome.rows),
            fixed(outcome.g2),
            whole(outcome.df),
            shared.calibration_name(outcome.calibration),
        ]
        rows.append([name, label, *numbers, p_value(outcome.p, alpha), adjusted])
        notes += [markup("{}, {}: {}", named(name), label.lower(), remark(outcome.note))] if outcome.note else []
    header = ["Analysis", "Version", "Rows", "G²", "df", "Test", "p", "Adjusted p"]
    note = joined([*notes, "Adjusted p-values are those of the registered family of hypotheses."])
    return doc.table("Each registered result beside the changed one.", header, rows, note, "llrrrl", keys=2)


def beside_contrasts(doc: Document, results: Results) -> Markup:
    rows = [
        [name, label, joined([title, None if level == "all" else level], ": "), with_interval(row)]
        for name, label, outcome in _outcomes(results)
        for title, levels in outcome.contrasts.items()
        for level, row in levels.items()
    ]
    header = ["Analysis", "Version", "Contrast", "Estimate (interval)"]
    note = "Each interval has the level and the method of its own version of the plan."
    return doc.table("The registered estimates beside the changed ones.", header, rows, note, "lll", keys=2)


def _outcomes(results: Results) -> Iterator[tuple[str, str, Outcome]]:
    assert results.registration is not None
    for key, registered in results.registration.registered.items():
        section, _, name = key.partition(".")
        yield name, "As registered", registered
        if (changed := getattr(results, section).get(name)) is not None:
            yield name, "As changed", outcome_of(changed)


def earlier_runs(log: LogSummary) -> str:
    def ended(ends: dict[str, int]) -> str:
        return listing(f"{count:,} {_ENDS[end]}" for end, count in ends.items())

    parts = [f"{counted(sum(ends.values()), _RUNS[mode] + ' run')} ({ended(ends)})" for mode, ends in log.runs.items()]
    lost = " The log was once lost and begun again, so there may have been others." * log.restarted
    return (f"Before this run the log has {listing(parts)}." if parts else "The log has no earlier run.") + lost


def versions_table(doc: Document, versions: Sequence) -> Markup:
    rows = [
        [each.number, f"{each.time:%Y-%m-%d %H:%M}", shared.capital(TIMINGS[each.timing]), code(f"{each.hash[:16]}…")]
        for each in versions
    ]
    return doc.table("The versions of the lock.", ["Version", "Locked (UTC)", "Timing", "SHA-256"], rows, align="llll")


def columns_table(doc: Document, data: dict) -> Markup:
    def allowed(column: dict) -> str | None:
        limits = [
            f"{word} {column[key]:g}" for key, word in (("min", "from"), ("max", "to")) if column[key] is not None
        ]
        parts = [", ".join(column["levels"] or ()), " ".join(limits), column["event"] and f"event {column['event']}"]
        parts += ["required" * column["required"], column["missing"] and f"missing: {', '.join(column['missing'])}"]
        return "; ".join(filter(None, parts)) or None

    rows = [
        [name, each["label"], each["type"], allowed(each)]
        for name, each in data["columns"].items()
        if name not in data["derive"]
    ]
    rows += [
        [name, data["columns"].get(name, {}).get("label"), "derived", code(each)]
        for name, each in data["derive"].items()
    ]
    note = "The first level of a factor is the reference."
    return doc.table("The columns.", ["Column", "Label", "Type", "Values"], rows, note, "llll")


def missing_in_words(missing: dict) -> Markup:
    if missing["value"] is not None or missing["imputed"]:
        return markup("With {}.", keys_in_words(missing, "method"))
    count = missing["method"] == "multiple" and not missing["imputations"] and "Their number follows a fixed rule."
    return joined(
        [markup("Imputed, with {}.", keys_in_words(missing | {"assume": missing["assume"] or "at_random"})), count]
    )


def variant_in_words(variant: dict) -> Markup:
    """A variant holds only the keys that it states, so one with no value is one that it removes."""
    shown = {key: "none" if value is None else value for key, value in variant.items()}
    if (missing := variant.get("missing")) and (missing["value"] is not None or missing["imputed"]):
        shown["missing"] = missing | {"method": None}
    return keys_in_words(shown)


def keys_in_words(entry: dict, *left_out: str) -> Markup:
    """The keys of a plan's entry that have a value."""

    def words(value: object, key: str) -> str:
        if key == "compare" and isinstance(value, dict):
            ((name, compared),) = value.items()
            if isinstance(compared, str):
                return f"all pairs of {name}" if compared == "pairs" else f"each level of {name} against the first"
            return f"{name} {words(compared[0], '')} against {words(compared[1], '')}"
        if key == "type" and isinstance(value, list):
            return ", or if that cannot be fitted ".join(value)
        if isinstance(value, dict):
            return f"({keys(value)})"
        if isinstance(value, list):
            return listing((words(each, "") for each in value), most=len(value))
        return exact(value) if isinstance(value, float) else str(value)

    def keys(part: dict) -> str:
        stated = {key: value for key, value in part.items() if value not in (None, [], {})}
        return "; ".join(f"{key}: {words(value, key)}" for key, value in stated.items())

    return joined([keys({key.replace("_", " "): value for key, value in entry.items() if key not in left_out})])
