"""lrreport from Python."""

import sys
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Unpack, overload

from lrreport.errors import InputError, Problem, wrong
from lrreport.interactive.fit import Fit
from lrreport.interactive.keywords import CompareKeys, FitKeys
from lrreport.interactive.plans import call_of, in_turn, is_model, names_of
from lrreport.interactive.results import Comparison, Power, Results
from lrreport.interactive.session import Session
from lrreport.interactive.tables import AnnData, Matrix, Table, frame_and_matrix
from lrreport.parallel import Workers
from lrreport.pipeline import MismatchError, check_plan, inputs_of, lock_checked, run_plan
from lrreport.plan import schema
from lrreport.plan.families import FamilyName
from lrreport.plan.load import load_plan
from lrreport.results.base import errors_in
from lrreport.runs.output import Output, formats_named

if TYPE_CHECKING:
    from lrreport.verification.verdict import Verification

PlanSource = str | Path | Mapping[str, Any]
Formats = str | Sequence[str]


class Fitted(Protocol):
    """The result of a statsmodels `fit()`."""

    @property
    def params(self) -> Any: ...


Model = str | Mapping[str, Any] | Fitted
Data = Table | AnnData | str | Path


def run(
    plan: PlanSource,
    data: Table | AnnData | None = None,
    out: str | Path | None = None,
    *,
    matrix: Matrix | None = None,
    formats: Formats = ("html", "pdf"),
    blind: bool = False,
    synthetic: bool = False,
    include_data: bool = False,
    look: int | None = None,
    information: float | Sequence[float] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    quarto: str | Path | None = None,
) -> Results:
    """Run a plan, given as a file or a mapping. `data` and `matrix` take the place of its files.

    Nothing is written unless `out` names a folder, but for a file's log or the mark of its run. Bad input raises
    `InputError`. A refused comparison is a result, with the verdict "refused" and no p-value.
    `look` says which of the plan's looks this is, and `information` the fraction that it has reached.
    """
    reached = information if isinstance(information, Sequence) else [information]
    frame, matrix = frame_and_matrix(data, matrix)
    inputs = inputs_of(
        frame, blind=blind, synthetic=synthetic, with_data=include_data, look=look, information=reached, matrix=matrix
    )
    loaded = load_plan(plan)
    done = run_plan(loaded, inputs, _workers(jobs, scheduler), _output(out, formats, quarto, include_data))
    session = Session(loaded, done.loaded, inputs, done.datasets, done.analysed.files, done.analysed.digests)
    return Results._of(done.results, session)


def check(
    plan: PlanSource, data: Table | AnnData | None = None, *, matrix: Matrix | None = None, blind: bool = False
) -> Results:
    """Validate a plan and any data, and say what each comparison tests. Nothing is fitted.

    Raises `MismatchError` if the plan or its data depart from its lock.
    """
    frame, matrix = frame_and_matrix(data, matrix)
    outline, mismatches = check_plan(load_plan(plan), inputs_of(frame, blind=blind, synthetic=False, matrix=matrix))
    if mismatches:
        raise MismatchError("\n".join(mismatches))
    return Results._of(outline.results, None)


def lock(plan: str | Path, amend: str | None = None) -> str:
    """Lock a plan's file, or amend its lock for the reason given. Returns the hash to register."""
    if isinstance(plan, Mapping):
        raise wrong("A lock lies beside a plan's file, and this plan has none.", "Save it as YAML first.", "plan")
    return lock_checked(load_plan(plan), amend)[0].version.hash


def power(
    plan: PlanSource,
    out: str | Path | None = None,
    *,
    trials: int | None = None,
    formats: Formats = "html",
    jobs: int | None = None,
    scheduler: str | None = None,
    quarto: str | Path | None = None,
) -> Power:
    """The size and power of the planned tests, simulated from the plan's `simulate`."""
    from lrreport.documents import run_power

    found = run_power(load_plan(plan), _workers(jobs, scheduler), _output(out, formats, quarto), trials)
    return Power.model_construct(**dict(found))


def verify(
    folder: str | Path,
    data: Data | Sequence[str | Path] = (),
    *,
    matrix: Matrix | None = None,
    digest: str | None = None,
    jobs: int | None = None,
) -> "Verification":
    """Check the hashes of a run's folder and recompute it. `data` is needed where its files have moved."""
    from lrreport.verification.verify import verify_folder

    paths = [data] if isinstance(data, str | Path) else data if isinstance(data, Sequence) else None
    frame, matrix = frame_and_matrix(data if paths is None else None, matrix)
    return verify_folder(Path(folder), list(map(Path, paths or ())), frame, digest, _workers(jobs), matrix)


def fit(formula: Model, data: Data | None = None, family: FamilyName | None = None, **keys: Unpack[FitKeys]) -> Fit:
    """Fit one model, and test each of its terms. The family is by default Gaussian.

    The keywords are the keys of a plan's `data`, of a model, of a table and of `settings`, as in
    `fit("cured ~ age + arm", frame, "binomial", unit="patient", means={"risk": {"of": "arm"}})`.
    A model that cannot be fitted raises `InputError`.
    """
    call = call_of({"fit": formula}, data, family, None, keys, schema.TermTable)
    plan = call.plan | {"tables": {"main": {"model": "fit", **call.analysis}}}
    table = run(plan, call.frame, **call.options).tables["main"]
    if refusals := errors_in(table.findings):
        raise InputError(*(Problem("", each.message, each.remedy or "") for each in refusals))
    return table.fit


@overload
def compare(
    reduced: Model,
    full: Model,
    data: Data | None = None,
    family: FamilyName | None = None,
    *,
    names: Sequence[str] | None = None,
    matrix: Matrix | None = None,
    **keys: Unpack[CompareKeys],
) -> Comparison: ...
@overload
def compare(
    reduced: Model,
    full: Model,
    *more: Model | Data,
    data: Data | None = None,
    family: FamilyName | None = None,
    names: Sequence[str] | None = None,
    matrix: Matrix | None = None,
    **keys: Unpack[CompareKeys],
) -> Results: ...
def compare(
    reduced: Model,
    full: Model,
    *more: Any,
    data: Data | None = None,
    family: FamilyName | None = None,
    names: Sequence[str] | None = None,
    matrix: Matrix | None = None,
    **keys: Unpack[CompareKeys],
) -> Comparison | Results:
    """Compare two or more models on the same rows. The data and the family, by default Gaussian, may follow them.

    A model is a formula, a mapping of a model's keys, or a statsmodels result that was fitted from a formula.
    Two give a `Comparison`. More give `Results`, with each against the one before it and all ranked by AIC.
    The keywords are the keys of a plan's `data`, of a model, of a comparison and of `settings`, as in
    `compare("y ~ x", "y ~ x + arm", frame, family="binomial", unit="patient", link="probit", seed=2)`.
    """
    models = [reduced, full, *takewhile(is_model, more)]
    rest = more[len(models) - 2 :]
    if len(rest) > 2 or any(each is not None for each in (data, family)[: len(rest)]):
        raise wrong("The data or the family are given twice.", "Give the models, then the data, then the family.")
    data, family = rest[0] if rest else data, rest[1] if rest[1:] else family
    named = dict(zip(names_of(len(models), names), models, strict=True))
    call = call_of(named, data, family, matrix, keys, schema.Comparison)
    if len(models) > 2:
        return run(in_turn(call).plan, call.frame, **call.options)
    plan = call.plan | {"comparisons": {"main": {"models": list(named), **call.analysis}}}
    return run(plan, call.frame, **call.options).comparisons["main"]


def _workers(jobs: int | None, scheduler: str | None = None) -> Workers:
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise wrong(f"There cannot be {jobs!r} jobs.", "Give a whole number from 1, or None for every core.", "jobs")
    return Workers(jobs, None, scheduler)


def _output(
    out: str | Path | None, formats: Formats, quarto: str | Path | None, with_data: bool = False
) -> Output | None:
    if out is None:
        return None
    return Output(Path(out), formats_named(formats), Path(quarto) if quarto else None, _say, with_data)


def _say(message: str) -> None:
    print(message, file=sys.stderr)
