"""Every analysis of a plan: all are checked, then each is run."""

from collections.abc import Mapping
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from lrreport.data.dataset import Dataset
from lrreport.data.describe import describe
from lrreport.errors import Problems
from lrreport.inference.context import Context
from lrreport.inference.hypotheses import family_of, hypotheses_of, with_adjusted, with_roles
from lrreport.inference.prepared import Done, Prepared
from lrreport.parallel import Workers, one_thread
from lrreport.plan import schema
from lrreport.plan.load import LoadedPlan
from lrreport.results import Decimals, Results, Settings
from lrreport.results.comparison import Provenance
from lrreport.results.hypotheses import Look

_KEPT_CELLS = 30_000_000  # beyond this, a checked analysis is dropped and prepared again when its turn comes

# The module and function that prepare each section's entries. Each is imported only when a plan uses it.
_PREPARERS = {
    "comparisons": "comparison.prepare_comparison",
    "missing": "missing.comparison.prepare_incomplete_comparison",
    "features": "features.levels.prepare_features",
    "tables": "selection.tables.prepare_table",
    "searches": "selection.search.prepare_search",
    "candidates": "selection.candidates.prepare_candidates",
    "summaries": "summaries.summary.prepare_summary",
}


class Analysed(NamedTuple):
    results: Results
    files: dict[str, bytes]
    digests: dict[str, str]  # of every data file that was read


def declared_provenance(analysis: schema.Analysis) -> Provenance:
    """What the plan alone says. A lock can say more."""
    if isinstance(analysis, schema.Search) or getattr(analysis, "selected_by", None):
        return "selected"
    return "declared" if analysis.status == "prespecified" else "exploratory"


def prepare(loaded: LoadedPlan, datasets: Mapping[str, Dataset], key: str) -> Prepared:
    """The analysis with this dotted key, such as `comparisons.main`."""
    section, _, name = key.partition(".")
    dataset = datasets[getattr(loaded.plan, section)[name].data]
    kind = "features" if section == "comparisons" and dataset.spec.features else section
    kind = "missing" if kind == "comparisons" and loaded.plan.comparisons[name].missings else kind
    module, _, function = _PREPARERS[kind].rpartition(".")
    return getattr(import_module(f"lrreport.inference.{module}"), function)(loaded, dataset, name)


def analyse(
    loaded: LoadedPlan,
    datasets: Mapping[str, Dataset],
    workers: Workers | None = None,
    provenance: Mapping[str, Provenance] | None = None,
    *,
    fit: bool = True,
    look: Look | None = None,
) -> Analysed:
    """`provenance` is by dotted key, where a lock knows it. Without `fit`, the results are outlines."""
    plan, analyses = loaded.plan, loaded.plan.analyses
    context = Context(plan.settings, workers or Workers())
    sections: dict[str, dict[str, Any]] = {"comparisons": {}}
    files: dict[str, bytes] = {}
    digests = {name: digest for dataset in datasets.values() for name, digest in dataset.digests.items()}

    def run(key: str) -> Done:
        prepared, own = kept.pop(key, None) or prepare(loaded, datasets, key), context.within(*key.split(".", 1))
        return prepared.run(own) if fit else Done(prepared.outline(own))

    with one_thread():
        kept, largest = _checked(loaded, datasets)
        label = "Analyses" if len(analyses) > 5 else ""
        stages = [partial(run, key) for key in analyses]
        records = context.workers.together(stages, largest, label) if fit else [stage() for stage in stages]
        for key, done in zip(analyses, records, strict=True):
            section, _, name = key.partition(".")
            origin = (provenance or {}).get(key) or declared_provenance(analyses[key])
            stated = {"provenance": origin, "population": analyses[key].population}
            sections.setdefault(section, {})[name] = done.record.model_copy(update=stated)
            files |= done.files
            digests |= done.digests
    comparisons = {name: with_roles(plan.comparisons[name], each) for name, each in sections["comparisons"].items()}
    hypotheses = hypotheses_of(plan, comparisons, look, fitted=fit)
    sections["comparisons"] = with_adjusted(comparisons, hypotheses)
    results = Results(
        title=plan.title,
        study=plan.study,
        authors=list(plan.authors),
        decimals=Decimals(**plan.decimals.model_dump()),
        allocation=plan.allocation,
        settings=Settings(
            **plan.settings.model_dump(include=set(Settings.model_fields)) | {"multiplicity": plan.settings.method}
        ),
        hypotheses=hypotheses,
        family=family_of(plan.settings) if hypotheses else None,
        look=look,
        data={name: describe(dataset) for name, dataset in datasets.items()},
        **sections,
    )
    return Analysed(results, files, digests)


def _checked(loaded: LoadedPlan, datasets: Mapping[str, Dataset]) -> tuple[dict[str, Prepared], int]:
    """Prepare everything, so that every problem is reported at once, and keep what fits in memory.

    Also gives the cells of the largest analysis.
    """
    kept: dict[str, Prepared] = {}
    problems, cells, largest = Problems(), 0, 0
    for key in loaded.plan.analyses:
        with problems.at(key):
            prepared = prepare(loaded, datasets, key)
            largest = max(largest, prepared.cells)
            if not kept or cells + prepared.cells < _KEPT_CELLS:
                kept[key], cells = prepared, cells + prepared.cells
    problems.raise_any()
    return kept, largest
