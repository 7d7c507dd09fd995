"""A run's results, and each analysis in them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from lrreport import results as records
from lrreport.errors import wrong
from lrreport.interactive.fit import Fit
from lrreport.interactive.linked import Link, Linked
from lrreport.results import power, selection, summaries
from lrreport.spreadsheet import csv_frame

if TYPE_CHECKING:
    from lrreport.interactive.session import Session

Part = Literal[
    "comparisons", "tests", "fits", "coefficients", "contrasts", "means", "sensitivity", "influence", "findings",
    "features", "missing", "tipping", "subgroups",
]  # fmt: skip


class Comparison(Linked, records.Comparison):
    """One comparison. Its attributes are its keys in results.json, and each of its `fits` can predict."""

    fits: dict[str, Fit] = {}  # type: ignore[assignment]  # noqa: RUF012

    def to_frame(self, part: Part = "tests") -> pd.DataFrame:  # type: ignore[override]
        """One part as a table. `features` is that of a comparison over many features, with a row for each."""
        if part != "features":
            return super().to_frame(part)
        if self.features is None:
            raise wrong("This comparison has no table of features.", "Give a matrix, or read its findings.", "part")
        return csv_frame(self._session.files[self.features.table], ("level", "feature"))


class TermTable(Linked, selection.TermTable):
    """One model, with a test of each of its terms."""

    fit: Fit


class Search(Linked, selection.Search):
    """A search among terms, with the p-value that allows for it."""


class Candidates(Linked, selection.Candidates):
    """Models ranked by an information criterion."""


class Summary(Linked, summaries.Summary):
    """A description of the data by group."""


class Power(power.Power):
    """The records of power.json."""

    def __repr__(self) -> str:
        from lrreport.report.terminal import power_summary

        return "\n".join(power_summary(self))

    __str__ = __repr__


_KINDS: dict[str, type[Linked]] = {
    "comparisons": Comparison,
    "tables": TermTable,
    "searches": Search,
    "candidates": Candidates,
    "summaries": Summary,
}


class Results(Linked, records.Results):
    """All that a plan gave. Its attributes are the keys of results.json, which `Results.model_validate_json` reads."""

    comparisons: dict[str, Comparison] = {}  # type: ignore[assignment]  # noqa: RUF012
    tables: dict[str, TermTable] = {}  # type: ignore[assignment]  # noqa: RUF012
    searches: dict[str, Search] = {}  # type: ignore[assignment]  # noqa: RUF012
    candidates: dict[str, Candidates] = {}  # type: ignore[assignment]  # noqa: RUF012
    summaries: dict[str, Summary] = {}  # type: ignore[assignment]  # noqa: RUF012

    def to_frame(self, part: Part = "comparisons") -> pd.DataFrame:  # type: ignore[override]
        """One row a comparison, or any part of `Comparison.to_frame` stacked over the comparisons."""
        if part != "features":
            return super().to_frame(part)
        tables = {name: each.to_frame(part) for name, each in self.comparisons.items() if each.features}
        if not tables:
            raise wrong("No comparison has a table of features.", "Give a matrix, or read the findings.", "part")
        return pd.concat(tables, names=["comparison", None]).reset_index("comparison").reset_index(drop=True)

    def model_post_init(self, _context: Any) -> None:
        for part, key, model in self._parts():
            part._link = Link(self, key, model)

    def _parts(self) -> Iterator[tuple[Linked, str, str]]:
        yield self, "", ""
        for section in _KINDS:
            for name, analysis in getattr(self, section).items():
                yield analysis, (key := f"{section}.{name}"), ""
                fits = {analysis.model: analysis.fit} if section == "tables" else getattr(analysis, "fits", {})
                yield from ((fit, key, model) for model, fit in fits.items())

    @classmethod
    def _of(cls, plain: records.Results, session: "Session | None") -> "Results":
        """Without a session, the results are those of a check."""

        def linked(kind: type[Any], record: Any) -> Any:
            fields = dict(record)
            if "fits" in fields:
                fields["fits"] = {name: linked(Fit, fit) for name, fit in record.fits.items()}
            elif kind is TermTable:
                fields["fit"] = linked(Fit, record.fit)
            return kind.model_construct(record.model_fields_set, **fields)

        sections = {
            section: {name: linked(kind, each) for name, each in getattr(plain, section).items()}
            for section, kind in _KINDS.items()
        }
        fields: dict[str, Any] = dict(plain) | sections
        results = cls.model_construct(plain.model_fields_set, **fields)
        for part, _, _ in results._parts():
            part._link.session, part._link.fitted = session, session is not None
        return results
