"""The matrix matched to the sample sheet, and the two models set up on its samples."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from lrreport.arrays import Array, pieces, sum_by
from lrreport.data.analysis_set import analysis_set
from lrreport.data.dataset import Dataset
from lrreport.data.estimated import as_counts
from lrreport.data.matrix import MATRIX_NAME, Matrix, read_matrix, relative_lengths
from lrreport.data.subjects import names_subjects
from lrreport.errors import counted, listing, placed, wrong
from lrreport.inference.features.size_factors import FEWEST_FEATURES, METHODS, suits_median_ratio
from lrreport.inference.pair import Pair, prepare_pair
from lrreport.inference.units import refuse_ignored_subjects
from lrreport.plan import schema
from lrreport.plan.families import FAMILIES
from lrreport.plan.load import LoadedPlan
from lrreport.plan.syntax import Call, Name, Node
from lrreport.results.features import Filter

_COUNTED = [name for name, family in FAMILIES.items() if family.is_count]
_FAMILIES = [name for name, family in FAMILIES.items() if family.support not in ("categories", "time")]
_LEAST_MEAN, _LEAST_TOTAL, _LEAST_COUNT = 1.0, 24.0, 2.0  # normalised counts
_FEWEST_FEATURES, _ENOUGH_FEATURES, _NEGLIGIBLE_DESIGN_EFFECT = 100, 5000, 0.03
_SHARE_OF_GROUP, _LARGE_GROUP = 0.7, 30


@dataclass(frozen=True, eq=False)
class Measured:
    pair: Pair  # with a stand-in response, and the log size factor as an offset
    matrix: Matrix  # its columns are the pair's rows
    counts: bool
    method: str | None  # of the size factors
    sizes: Array  # the size factors, about one
    lengths: Array | None  # (features, samples), each over its feature's geometric mean
    digests: dict[str, str]  # of the files that were read

    def normalised(self, features: Array | int | slice = slice(None)) -> Array:
        values = self.matrix.values[features] / self.sizes
        return values if self.lengths is None else values / self.lengths[features]

    @cached_property
    def means(self) -> Array:
        """Of each feature's normalised values; NaN if all are missing."""
        present = np.count_nonzero(~np.isnan(self.matrix.values), axis=1)
        totals = [np.nansum(self.normalised(piece), axis=1) for piece in pieces(*self.matrix.values.shape)]
        return np.concatenate(totals) / np.where(present > 0, present, np.nan)

    @cached_property
    def filter(self) -> Filter | None:
        """Enough reads to show an effect, in nearly enough samples to fill the smallest group of the design.

        That group's size is the reciprocal of the largest leverage. Which samples have the reads does not matter.
        """
        if not self.counts:
            return None
        basis, rows = self.pair.larger.designs["mean"].basis, len(self.sizes)
        smallest = rows / (basis**2).sum(axis=0).max(initial=1)
        samples = int(np.ceil(_SHARE_OF_GROUP * min(smallest, _LARGE_GROUP) - 1e-6))
        return Filter(mean=max(_LEAST_MEAN, _LEAST_TOTAL / rows), count=_LEAST_COUNT, samples=samples)

    @cached_property
    def faint(self) -> Array:
        if (least := self.filter) is None:
            return np.zeros(len(self.means), dtype=bool)
        seen = np.count_nonzero(self.matrix.values >= least.count * self.sizes, axis=1)
        return (self.means < least.mean) | (seen < least.samples)


def measure(dataset: Dataset, models: Mapping[str, schema.Model], where: Node | None, loaded: LoadedPlan) -> Measured:
    spec, key = dataset.spec.features, schema.source_key(dataset.name)
    assert spec is not None and dataset.samples is not None
    counts = all(model.family in _COUNTED for model in models.values())
    _check_families(models)
    with placed(f"{key}.features.sample"):
        _check_samples(dataset.samples.loc[dataset.frame.index])
    with placed(f"{key}.features.size_factors"):
        method = _method(spec, dataset.frame, list(models.values()), counts)
    column = _unused("size_factor", dataset.frame) if method in METHODS else method
    frame = dataset.frame.assign(**{spec.name: _stand_in(list(models.values()), len(dataset.frame))})
    if column:
        models = {name: _with_offset(model, column) for name, model in models.items()}
    repeat = all(model.frequency for model in models.values())
    rows = analysis_set(replace(dataset, frame=frame), list(models.values()), [where], repeat=repeat).frame
    samples, file = dataset.samples.loc[rows.index].tolist(), spec.file or MATRIX_NAME
    if whole := dataset.matrix:
        places = dataset.samples.index.get_indexer(rows.index)
        is_whole = np.array_equal(places, np.arange(whole.values.shape[1]))
        matrix = whole if is_whole else replace(whole, values=whole.values.take(places, axis=1))
    else:
        given = loaded.matrix if dataset.name == "data" else None
        matrix = read_matrix(spec, loaded.folder, samples, dataset.listed_samples, given)
    lengths, digests = None, {file: matrix.digest} if matrix.digest else {}
    if spec.lengths:
        if any(model.link_name != "log" for model in models.values()):
            raise wrong(
                "Lengths multiply the mean, which needs the log link.", "Remove them.", f"{key}.features.lengths"
            )
        read = read_matrix(spec.model_copy(update=dict(spec.lengths)), loaded.folder, samples, dataset.listed_samples)
        lengths, digests[spec.lengths.file] = relative_lengths(spec, read, matrix), read.digest
    with placed(file):
        if any(model.traits.support == "count" for model in models.values()):
            matrix = as_counts(matrix)
        for model in models.values():
            _check_values(matrix, samples, model, rows)
    if method in METHODS:
        with placed(f"{key}.features.size_factors"):
            method, factors = _estimated(
                spec.size_factors, matrix.values if lengths is None else matrix.values / lengths, samples
            )
        estimated = pd.Series(factors, rows.index)
        frame = frame.assign(**{str(column): estimated[~rows.index.duplicated()].reindex(frame.index, fill_value=1)})
    named = {name: codes for name, codes in dataset.subjects.items() if names_subjects(name)}
    pair = prepare_pair(replace(dataset, frame=frame, subjects=named), models, [where])
    _refuse_split_libraries(pair, spec, key)
    sizes = pair.larger.rows.frame[column].to_numpy() if column else np.ones(len(samples))
    if method != "median_ratio":
        sizes = sizes / np.exp(np.log(sizes).mean())
    measured = Measured(pair, matrix, counts, method, sizes, lengths, digests)
    serial = {name: codes for name, codes in dataset.subjects.items() if name not in named}
    refuse_ignored_subjects(pair.stated, {name: c for name, c in serial.items() if not _are_unrelated(measured, c)})
    return measured


def _are_unrelated(measured: Measured, codes: pd.Series) -> bool:
    """Whether the features show beyond doubt that samples with one code are no more alike than any others.

    The measure is the mean design effect: the squares of the codes' residual totals over what independence expects.
    """
    model = measured.pair.larger
    groups, values = pd.factorize(codes.loc[model.rows.frame.index])[0], measured.normalised(slice(_ENOUGH_FEATURES))
    values, basis = np.log1p(values) if measured.counts else values, model.designs["mean"].basis
    residuals = values - values @ basis.T @ basis / len(groups)
    residuals = residuals[(residuals**2).sum(axis=1) > 1e-12 * (values**2).sum(axis=1)]
    expected = (len(groups) - (sum_by(groups, basis.T) ** 2).sum() / len(groups)) / max(len(groups) - len(basis), 1)
    if len(residuals) < _FEWEST_FEATURES or expected < 0.1:
        return False
    effects = (sum_by(groups, residuals.T) ** 2).sum(axis=0) / (residuals**2).sum(axis=1) / expected
    return bool(abs(effects.mean() - 1) + 3 * effects.std() / np.sqrt(len(effects)) < _NEGLIGIBLE_DESIGN_EFFECT)


def _check_families(models: Mapping[str, schema.Model]) -> None:
    for name, model in models.items():
        if model.family not in _FAMILIES:
            cause = f"The {model.family} family is for categories or times to an event, which a matrix does not hold."
            raise wrong(cause, f"With `features`, choose from {listing(_FAMILIES, 12)}.", f"models.{name}.family")
        if model.components > 1:
            cause = "A mixture's likelihood has many peaks and its tests need simulation, too much for each feature."
            raise wrong(cause, "With `features`, remove `components`.", f"models.{name}.components")


def _refuse_split_libraries(pair: Pair, spec: schema.FeatureMatrix, key: str) -> None:
    """Sums that differ only in a column that no model has, such as the cell type, are parts of one library."""
    rows, used = pair.larger.rows, {name for model in pair.stated for name in model.spec.columns}
    unused = [name for name in spec.aggregate if name not in used and rows.frame[name].nunique() > 1]
    if rows.unit or rows.dataset.spec.independent_rows or len(unused) < 2:
        return
    if not any(rows.frame[name].is_unique for name in unused):
        raise wrong(
            f"The samples share their values of {listing(unused)}, so they are not independent replicates.",
            "Name the donors' column in `unit`, or test each cell type on its own with `features.by`.",
            f"{key}.unit",
        )


def _check_samples(names: pd.Series) -> None:
    if names.isna().any():
        rows = listing(names.index[names.isna()])
        raise wrong(f"{names.name} is empty in row {rows} of the sample sheet.", "Name every sample.")
    if (repeated := names[names.duplicated()].unique()).size:
        raise wrong(f"The sample sheet repeats {listing(map(repr, repeated))}.", "Give each sample one row.")


def _method(spec: schema.FeatureMatrix, frame: pd.DataFrame, models: list[schema.Model], counts: bool) -> str | None:
    method, logged = spec.size_factors, all(model.link_name == "log" for model in models)
    if method is None and spec.aggregate and not counts:
        raise wrong(
            "A sum grows with its number of cells, and this family has no default size factors to allow for that.",
            "Use the negative_binomial family, or state `size_factors`.",
        )
    if method is None and counts and any(model.formula.offsets for model in models):
        raise wrong(
            "A formula has an offset, and the default size factors would be added to it.",
            "Write `size_factors: none` if the offset allows for the depth of each library, or else name the method.",
        )
    if (method := method or ("median_ratio" if counts else "none")) == "none":
        return None
    if method in METHODS and not logged:
        raise wrong("Size factors multiply the mean, which needs the log link.", "Write `size_factors: none`.")
    if method not in METHODS and (frame[method].dtype != float or (frame[method] <= 0).any()):
        raise wrong(f"{method} must hold numbers above zero.", "Give the size factors themselves, not their logs.")
    return method


def _unused(name: str, frame: pd.DataFrame) -> str:
    return _unused(f"{name}_", frame) if name in frame else name


def _with_offset(model: schema.Model, column: str) -> schema.Model:
    offsets = tuple(dict.fromkeys((*model.formula.offsets, Call("log", (Name(column),)))))
    return model.model_copy(update={"formula": replace(model.formula, offsets=offsets)})


def _stand_in(models: list[schema.Model], rows: int) -> Array:
    """Any response that the families allow."""
    supports, alternate = {model.traits.support for model in models}, np.arange(rows) % 2.0
    return (
        alternate
        if any(model.traits.has_trials for model in models)
        else (1 + alternate) / (1 + 2 * ("share" in supports))
    )


def _estimated(stated: str | None, values: Array, samples: list[str]) -> tuple[str, Array]:
    """The method and its size factors, from the features that have no missing cell.

    The default is the median ratio, or TMM where too few features have no zero.
    """
    complete = values if (kept := (values >= 0).all(axis=1)).all() else values[kept]
    if not len(complete):
        raise wrong("Every feature has a missing or negative cell.", "Give the size factors in a column.")
    if empty := [samples[column] for column in np.flatnonzero(~complete.any(axis=0))]:
        raise wrong(f"There are no counts in {listing(map(repr, empty))}.", "Leave such samples out with `where`.")
    if stated != "total" and (count := int(complete.any(axis=1).sum())) < FEWEST_FEATURES:
        cause = f"Size factors would rest on {counted(count, 'feature')}, so a real change would pass for depth."
        raise wrong(cause, "Give the size factors in a column, or write `size_factors: none`.")
    suitable = suits_median_ratio(complete)
    if stated == "median_ratio" and not suitable:
        cause = f"The median ratio needs features with no zero, and this matrix has {(complete > 0).all(axis=1).sum()}."
        raise wrong(cause, "Use `size_factors: tmm` or `total`.")
    method = stated or ("median_ratio" if suitable else "tmm")
    return method, METHODS[method](complete)


def _support(model: schema.Model, frame: pd.DataFrame) -> tuple[Callable[[Array], Array], str, str]:
    """Which values a family allows, in code and in words, and the remedy for others."""
    if model.traits.support == "count":
        least = 1 if model.truncated else 0
        remedy = "Give raw counts, not normalised or logged ones."
        return lambda y: (y >= least) & (y == y.round()), "counts" + " above zero" * least, remedy
    remedy = "Correct the matrix or the family."
    if model.traits.support == "successes":
        trials, slack = (frame[model.precision].to_numpy(), 0.05) if model.precision else (1, 0)
        need = f"whole shares of {model.precision}" if model.precision else "0 or 1"
        return lambda y: (y >= 0) & (y <= 1) & (np.abs(y * trials - (y * trials).round()) <= slack), need, remedy
    rules: dict[str, tuple[Callable[[Array], Array], str]] = {
        "non_negative": (lambda y: y >= 0, "0 or more"),
        "proportion": (lambda y: (y >= 0) & (y <= 1), "proportions"),
        "share": (lambda y: (y > 0) & (y < 1), "between 0 and 1"),
        "real": (np.isfinite, "finite"),
    }
    holds, need = rules.get(model.traits.support, (lambda y: y > 0, "above zero"))
    return holds, need, remedy


def _check_values(matrix: Matrix, samples: list[str], model: schema.Model, frame: pd.DataFrame) -> None:
    holds, need, remedy = _support(model, frame)
    with np.errstate(invalid="ignore"):
        faulty = ~(holds(matrix.values) & np.isfinite(matrix.values) | np.isnan(matrix.values))
    if count := int(faulty.sum()):
        cells = [
            f"{matrix.features[line]!r} in {samples[column]!r} ({matrix.values[line, column]:g})"
            for line, column in np.argwhere(faulty)[:3]
        ]
        cause = f"The {model.family} family needs values that are {need}, unlike {counted(count, 'cell')} here"
        raise wrong(f"{cause}, such as {listing(cells)}.", remedy)
