"""How a plan and its data stand against the lock: what has changed, and what that makes of each analysis."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from lrreport.audit.history import History
from lrreport.audit.meaning import Meaning, bearing_on, differences, meaning_of, read_meaning, shown, with_defaults_of
from lrreport.inference.analysis import declared_provenance
from lrreport.plan.load import LoadedPlan
from lrreport.plan.schema import Plan
from lrreport.results.comparison import Provenance
from lrreport.results.registration import Change, Outcome, Timing
from lrreport.runs.files import digests_of
from lrreport.runs.inputs import Inputs, data_files, main_name
from lrreport.runs.manifest import digest_of
from lrreport.stored import members, sha256

_DIGITS = 12  # of a file's hash, in the table of changes


def as_locked(loaded: LoadedPlan, history: History) -> LoadedPlan:
    return with_defaults_of(history.latest.plan, history.latest.stated, loaded)


def hash_of(plan: Plan, history: History) -> str:
    """A plan that means what a version of the lock does has that version's hash, whatever keys were added since."""
    meaning = meaning_of(plan)
    alike = (each.hash for each in reversed(history.versions) if meaning_of(read_meaning(each.plan)) == meaning)
    return next(alike, digest_of(meaning))


def digests_as_recorded(loaded: LoadedPlan, inputs: Inputs, history: History) -> dict[str, str]:
    """The SHA-256 of each data file, or the one on record if the file differs from that only in its line ends.

    The registered plan's files count too, since a run shows the registered results beside any changed ones.
    """
    digests, recorded = inputs.digests(loaded), history.data_digests
    files = digests.keys() - inputs.supplied(loaded.plan)
    if history.versions and inputs.mode == "real":
        for name in data_files(read_meaning(history.registered.plan)):
            if name not in digests and members(loaded.folder / name):
                digests[name] = sha256(loaded.folder / name)
                files.add(name)
    for name in files:
        if recorded and digests[name] not in recorded:
            forms = set(digests_of(loaded.folder / name))
            digests[name] = next((each for each in recorded if each in forms), digests[name])
    return digests


def plan_changes(plan: Plan, history: History, data_present: bool, logged_as: str | None = None) -> list[Change]:
    """Those of each amendment, and then those that no amendment records. `logged_as` is the hash of a run's plan."""

    def between(
        before: Meaning, after: Meaning, timing: Timing, number: int | None, reason: str | None
    ) -> Iterator[Change]:
        for each in differences(before, after):
            yield Change(
                field=each.field,
                before=shown(each.before),
                after=shown(each.after),
                timing=timing,
                version=number,
                reason=reason,
            )

    locked, current = [meaning_of(read_meaning(version.plan)) for version in history.versions], meaning_of(plan)
    amended = zip(pairwise(locked), history.versions[1:], strict=True)
    changes = [change for pair, each in amended for change in between(*pair, each.timing, each.number, each.reason)]
    timing = history.timing(data_present, logged_as or digest_of(current))
    return [*changes, *between(locked[-1], current, timing, None, None)]


def data_changes(history: History, digests: Mapping[str, str]) -> list[Change]:
    """From the registered version to the first run on real data, and from there to now."""
    first = history.first_analysed
    changes = []
    for name, current in digests.items():
        unblinded = first.get(name, current)
        steps: list[tuple[str, str, Timing]] = [
            (history.registered.data_sha256.get(name, unblinded), unblinded, "data_present"),
            (unblinded, current, "results_known"),
        ]
        for before, after, timing in (step for step in steps if step[0] != step[1]):
            later = (
                each for each in history.versions[1:] if (each.timing == "results_known") == (timing == "results_known")
            )
            noted = next((each for each in later if each.data_sha256.get(name) == after), None)
            changes.append(
                Change(
                    field=f"the data in {name}",
                    before=f"SHA-256 {before[:_DIGITS]}…",
                    after=f"SHA-256 {after[:_DIGITS]}…",
                    timing=timing,
                    version=noted.number if noted else None,
                    reason=noted.reason if noted else None,
                )
            )
    return changes


@dataclass(frozen=True, eq=False)
class Standing:
    plan: Plan
    history: History
    digests: Mapping[str, str]  # of real data
    earlier: Mapping[str, Outcome] = field(default_factory=dict)  # registered results, from before the data changed
    logged_as: str | None = None  # the plan's hash in the log's entry for this run

    @cached_property
    def registered(self) -> Plan:
        return read_meaning(self.history.registered.plan)

    @cached_property
    def changed_files(self) -> set[str]:
        return {
            name
            for name, digest in self.digests.items()
            if any(change.timing == "results_known" for change in data_changes(self.history, {name: digest}))
        }

    def changed_data(self, key: str) -> list[str]:
        """The files of a registered analysis that have changed since results were known."""
        analysis = self.registered.analyses[key]
        main = [main_name(self.registered)] if analysis.data == "data" else []
        files = dict.fromkeys([*main, *data_files((self.registered.sources[analysis.data], analysis))])
        return [name for name in files if name in self.changed_files]

    @cached_property
    def changed_fields(self) -> dict[str, list[str]]:
        """For each analysis that is both registered and in the plan, the changes that bear on it."""
        before, after = meaning_of(self.registered), meaning_of(self.plan)
        present, found = self.plan.analyses, {}
        for key in (key for key in self.registered.analyses if key in present):
            parts = (
                []
                if before == after
                else differences(bearing_on(self.registered, before, key), bearing_on(self.plan, after, key))
            )
            data = self.changed_data(key) if self.changed_files else []
            found[key] = [*(each.field for each in parts), *(f"the data in {name}" for name in data)]
        return found

    @cached_property
    def provenance(self) -> dict[str, Provenance]:
        registered, latest = self.registered.analyses, read_meaning(self.history.latest.plan).analyses
        # A lock that was made after the results shows no more than a typed flag does.
        intact: Provenance = "declared" if self.history.registered.timing == "results_known" else "locked"
        found: dict[str, Provenance] = {}
        for key, analysis in self.plan.analyses.items():
            was_planned = key in registered and registered[key].status == "prespecified"
            claims = analysis.status == "prespecified" or (analysis.status is None and key in latest)
            if declared_provenance(analysis) == "selected":
                found[key] = "selected"
            elif was_planned:
                found[key] = "deviation" if self.changed_fields[key] else intact
            else:
                found[key] = "deviation" if claims else "exploratory"
        return found

    @property
    def removed(self) -> list[str]:
        present = self.plan.analyses
        return [key for key in self.registered.analyses if key not in present]

    @property
    def departed(self) -> list[str]:
        """The registered analyses that this run does not carry out as they were registered."""
        return [key for key in self.registered.analyses if self.changed_fields.get(key, True)]
