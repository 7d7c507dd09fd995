"""One model, with a test of each of its terms, all on one analysis set."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

from lrreport.data.dataset import Dataset
from lrreport.errors import Problems, listing, placed
from lrreport.inference.context import Context
from lrreport.inference.contrasts.effects import checked_contrasts, estimators, planned_means
from lrreport.inference.describe import stated_fit
from lrreport.inference.intervals.estimates import Estimator
from lrreport.inference.intervals.reference import Variance, default_variance
from lrreport.inference.pair import Pair, pair_of
from lrreport.inference.prepared import Done, shared_fields
from lrreport.inference.selection.alone import describe_alone, fitted_alone, pair_with_itself
from lrreport.inference.selection.records import check_unrestricted, is_margin, on_common_rows, with_terms
from lrreport.inference.tested import Tested
from lrreport.inference.tests.applicability import refusal
from lrreport.inference.tests.calibration import calibrate
from lrreport.models.assembled import Assembled
from lrreport.models.kinds import assemble
from lrreport.plan import schema
from lrreport.plan.formula import Term, term_name
from lrreport.plan.load import LoadedPlan
from lrreport.results.base import Finding, gravest_first
from lrreport.results.selection import TermRow, TermTable

_NOTABLE = 3.0  # the ratio of two p-values at which the order of terms is worth a note


@dataclass(frozen=True, eq=False)
class PreparedTable:
    spec: schema.TermTable
    model: Assembled
    contrasts: Mapping[str, schema.Contrast]
    means: Mapping[str, schema.Contrast]

    @property
    def cells(self) -> int:
        return 4 * len(self.model.rows) * self.model.parameters

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        return self.model.spec.formula.terms

    def before(self, term: Term, kind: str) -> tuple[Term, ...]:
        """The terms after which `term` is tested: those written before it, or all that do not contain it."""
        if kind == "sequential":
            return self.terms[: self.terms.index(term)]
        return tuple(other for other in self.terms if other != term and not is_margin(term, other))

    def pairs(self, kind: str) -> Iterator[tuple[Term, Pair]]:
        """One at a time, since each holds its designs."""
        part = lru_cache(2)(self._part)
        for term in self.terms:
            before = frozenset(self.before(term, kind))
            yield term, pair_of(part(before), part(before | {term}))

    def _part(self, terms: frozenset[Term]) -> Assembled:
        if not (dropped := [term_name(term) for term in self.terms if term not in terms]):
            return self.model
        name, kept = f"{self.model.name} without {listing(dropped, most=4)}", filter(terms.__contains__, self.terms)
        return assemble(name, with_terms(self.model.spec, kept), self.model.rows)

    def outline(self, context: Context) -> TermTable:
        rows = {}
        for term, pair in self.pairs(self.spec.type):
            refused = None if pair.refused else refusal(pair, self.spec.calibration, context.settings)
            rows[term_name(term)] = self._row(term, pair, (*pair.findings, *filter(None, [refused])))
        return self._record(rows, [])

    def run(self, context: Context) -> Done:
        rows = {term_name(term): self._tested_row(term, pair, context) for term, pair in self.pairs(self.spec.type)}
        findings = []
        if self.spec.type == "sequential" and context.settings.diagnostics:
            for term, pair in self.pairs("marginal"):
                row = rows[term_name(term)]
                is_last = self.before(term, "marginal") == self.before(term, "sequential")
                marginal = row if is_last else self._tested_row(term, pair, context)
                rows[term_name(term)] = row.model_copy(update={"marginal_p": marginal.p})
            findings = _order_matters(rows, context.settings.alpha)
        if (record := self._record(rows, findings)).verdict == "refused":
            return Done(record)
        robust = _is_robust(rows)
        fields, found = describe_alone(pair_with_itself(self.model), self.contrasts, self.means, context, robust=robust)
        said = {finding.code for finding in record.findings}
        findings += (finding for finding in (*found, *self.model.rows.findings) if finding.code not in said)
        return Done(self._record(rows, findings).model_copy(update=fields))

    def estimators(self, record: TermTable, context: Context) -> dict[str, tuple[Estimator, Variance]]:
        """The one behind a record of this table."""
        tested = fitted_alone(pair_with_itself(self.model), robust=_is_robust(record.rows))
        return {self.model.name: (estimators(tested, context)[1], default_variance(tested))}

    def _tested_row(self, term: Term, pair: Pair, context: Context) -> TermRow:
        # A row shows its headline alone, which diagnostics never change.
        tested = calibrate(pair, self.spec.calibration, context.within(term_name(term)).without_diagnostics())
        return self._row(term, pair, tested.findings, tested)

    def _row(self, term: Term, pair: Pair, findings: tuple[Finding, ...], tested: Tested | None = None) -> TermRow:
        after = [term_name(other) for other in self.before(term, self.spec.type)]
        if pair.relation == "equivalent":
            return TermRow(after=after, df=0, findings=[_adds_nothing(term)])
        df = pair.nesting.df if pair.nesting else None
        if tested is None or tested.refused:
            return TermRow(after=after, df=df, findings=list(findings))
        simulated = tested.tests.bootstrap if tested.calibration == "bootstrap" else None
        return TermRow(
            after=after,
            g2=tested.g2,
            df=df,
            calibration=tested.calibration,
            p=tested.p,
            replicates=simulated.replicates if simulated else None,
            findings=list(findings),
        )

    def _record(self, rows: dict[str, TermRow], findings: list[Finding]) -> TermTable:
        return TermTable(
            **shared_fields(self.spec, self.model.rows, [*_gathered(rows), *findings]),
            model=self.model.name,
            fit=stated_fit(self.model),
            type=self.spec.type,
            rows=rows,
        )


def prepare_table(loaded: LoadedPlan, dataset: Dataset, name: str) -> PreparedTable:
    (model,) = on_common_rows(loaded, dataset, f"tables.{name}")
    with placed(f"tables.{name}.model"):
        if not model.curve:  # which has no terms, and is only described
            check_unrestricted(model)
    spec, pair, problems = loaded.plan.tables[name], pair_with_itself(model), Problems()
    contrasts, means = {}, {}
    with problems.at():
        contrasts = checked_contrasts(pair, spec, f"tables.{name}")
    with problems.at():
        means = planned_means(pair, spec, f"tables.{name}")
    problems.raise_any()
    return PreparedTable(spec, model, contrasts, means)


def _is_robust(rows: Mapping[str, TermRow]) -> bool:
    return any(row.calibration == "robust" for row in rows.values())


def _gathered(rows: Mapping[str, TermRow]) -> Iterator[Finding]:
    """The gravest finding of each code, with the rows that it concerns where those are not all."""
    by_code: dict[str, list[tuple[str, Finding]]] = {}
    for term, row in rows.items():
        for finding in row.findings:
            by_code.setdefault(finding.code, []).append((term, finding))
    for found in by_code.values():
        gravest = gravest_first(finding for _, finding in found)[0]
        term, *alike = dict.fromkeys(other for other, finding in found if finding == gravest)
        if 1 + len(alike) == len(rows):
            yield gravest
        else:
            others = [other for other in dict(found) if other != term]
            likewise = f" (and likewise for {listing(others)})" if others else ""
            yield gravest.model_copy(update={"message": f"In the test of {term}{likewise}: {gravest.message}"})


def _adds_nothing(term: Term) -> Finding:
    return Finding(
        code="aliased",
        severity="note",
        message=f"On these rows {term_name(term)} follows from the terms before it, so it has no test.",
        remedy="Look for a constant column, or a variable that is determined by others.",
    )


def _order_matters(rows: Mapping[str, TermRow], alpha: float) -> list[Finding]:
    both = {
        term: sorted((row.p, row.marginal_p))
        for term, row in rows.items()
        if row.p is not None and row.marginal_p is not None
    }
    flipped = [term for term, (low, high) in both.items() if low <= alpha < high]
    moved = [term for term, (low, high) in both.items() if high > max(_NOTABLE * low, alpha / 50)]
    if not (flipped or moved):
        return []
    change = (
        f"the conclusion on {listing(flipped)} is reversed"
        if flipped
        else f"the p-value of {listing(moved)} changes much"
    )
    return [
        Finding(
            code="order_matters",
            severity="warning" if flipped else "note",
            message=f"The order of the terms matters: {change} when each is tested after the others.",
            remedy="Use `type: marginal`, unless the order was planned and has a meaning.",
        )
    ]
