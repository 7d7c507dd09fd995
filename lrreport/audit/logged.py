"""A run of a locked plan, as its log records it."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from lrreport.audit.history import History, Store
from lrreport.audit.inputs import Inputs
from lrreport.audit.manifest import digest_of
from lrreport.audit.meaning import meaning_of
from lrreport.audit.registered import first_outcomes
from lrreport.audit.standing import Standing, as_locked
from lrreport.errors import InputError, LrreportError
from lrreport.plan.load import LoadedPlan
from lrreport.results import Results
from lrreport.results.registration import Outcome


@dataclass(eq=False)
class LoggedRun:
    """The start is logged before anything is fitted, so that even a killed run counts as one that showed results."""

    store: Store
    loaded: LoadedPlan  # under the defaults that it was locked with
    inputs: Inputs
    history: History
    standing: Standing | None = None
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    has_results: bool = False

    @classmethod
    def of(cls, loaded: LoadedPlan, inputs: Inputs) -> Self | None:
        """None where a first lock was begun but never made."""
        assert loaded.path is not None
        history = (store := Store(loaded.path)).read()
        return cls(store, as_locked(loaded, history), inputs, history) if history.versions else None

    def start(self) -> Standing:
        digests, plan = self.inputs.digests(self.loaded), self.loaded.plan
        try:
            self.history = self.store.append(
                "started", mode=self.inputs.mode, hash=digest_of(meaning_of(plan)), data_sha256=digests
            )
        except OSError as error:
            raise LrreportError(
                f"A locked plan runs only if its log can be written, and that beside {self.store.plan} cannot: "
                f"{error.strerror}. Check the free space and the permissions there."
            ) from error
        self.standing = Standing(plan, self.history, digests)
        return self.standing

    def computed(self, results: Results) -> None:
        assert self.standing is not None
        self.has_results = True
        self.outcomes = first_outcomes(results, self.standing) if self.inputs.mode == "real" else {}

    def finish(self, manifest: str | None) -> None:
        self.store.append("finished", run=self.history.entries[-1].seal, manifest=manifest, outcomes=self.outcomes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is None:
            return
        rejected = isinstance(error, InputError) and not self.has_results
        with suppress(OSError, LrreportError):  # the run's own error says more, and its start is logged already
            if self.standing:
                self.store.append(
                    "rejected" if rejected else "failed", run=self.history.entries[-1].seal, outcomes=self.outcomes
                )
            elif rejected:
                self.store.append("rejected", mode=self.inputs.mode)
