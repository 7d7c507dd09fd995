"""The steps by which a data set's columns are read, derived and held to the plan."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from lrreport import limits
from lrreport.data.convert import Converted, Reading
from lrreport.data.dates import Clock
from lrreport.data.expressions import evaluate
from lrreport.data.levels import used_levels
from lrreport.data.matrix_source import matrix_source
from lrreport.data.rules import PROPORTION, ZERO_OR_ONE, Rule, column_rules, model_rules, reading_rule
from lrreport.data.sources import FRAME_NAME, Mask, open_sources
from lrreport.data.table import cells_of_series
from lrreport.data.validate import breach, broken_rules, doubtful_levels, mixed_case, unordered_visits
from lrreport.errors import Problems, listing, suggestion, wrong
from lrreport.plan.dates import is_date
from lrreport.plan.load import LoadedPlan
from lrreport.plan.schema import Column, source_key
from lrreport.plan.syntax import CONSTANTS, Call, Name, Node, columns_in, has_call, names_in
from lrreport.plan.usage import Role, Use, column_uses, expressions_of, fitted_models

_MOST_SUGGESTIONS = 30  # finding the nearest name is slow among thousands of columns
_OPEN_ENDS = (("-inf", "-infinity"), ("inf", "+inf", "infinity"))  # of the lower and the upper bound of an interval


class Preparation:
    """The steps of `load_dataset`. A column that cannot be made is left out, and its problem is kept."""

    def __init__(self, loaded: LoadedPlan, name: str, frame: pd.DataFrame | None, mask: Mask | None) -> None:
        plan = loaded.plan
        self.spec, self.place = plan.sources[name], source_key(name)
        self.models = list(fitted_models(plan, name))
        declared = [Use(column, f"{self.place}.columns.{column}", "name") for column in self.spec.columns]
        self.uses = [*declared, *column_uses(plan, name)]
        self.roles: dict[str, set[Role]] = defaultdict(set)
        for use in self.uses:
            self.roles[use.column].add(use.role)
        if mask and plan.allocation in columns_in(*filter(None, (join.where for join in self.spec.join))):
            cause = f"The `where` of a join reads {plan.allocation!r}, so the joined rows would show the allocation."
            raise wrong(cause, "Move that condition to the data's own `where`.", f"{self.place}.join")
        self.expressions = expressions_of(plan, name)
        constants = CONSTANTS.keys() & names_in(
            *self.expressions, *self.spec.derive.values(), *filter(None, [self.spec.where])
        )
        self.features = matrix_source(loaded, name)
        self.frame, called = self.features.table(frame) if self.features else (frame, FRAME_NAME)
        wanted = {*self.roles, *constants}
        self.sources = open_sources(self.spec, self.place, loaded.folder, self.frame, wanted, mask, called)
        self.constants = constants - {*self.sources.of, *self.spec.derive}
        for column in constants - self.constants:
            self.roles[column].add("value")
        self.open_ends = {
            bound.name: spellings
            for node in self.expressions
            if isinstance(node, Call) and node.function == "Interval"
            for bound, spellings in zip(node.arguments, _OPEN_ENDS, strict=True)
            if isinstance(bound, Name)
        }
        if plan.allocation in self.sources.of:
            self.roles[plan.allocation].add("name")
        self.events = {
            node.name
            for fitted in self.models
            for node, rule in model_rules(fitted.model)
            if isinstance(node, Name) and rule in (ZERO_OR_ONE, PROPORTION)
        }
        self.undecided: set[str] = set()  # binary outcomes with more than two values before `where`
        self.problems = Problems()
        self.columns: dict[str, Column] = {}
        self.unreadable: dict[str, pd.Series] = {}
        self.held: dict[str, list[Rule]] = {}

    def locate(self, name: str, rows: pd.Index) -> tuple[str, pd.Index]:
        source = self.sources.of.get(name, self.sources.main)
        kind = "column " if name in self.sources.of else "derived column " if name in self.spec.derive else ""
        return f"{source.name}, {kind}{name}", source.own_rows(rows)

    def place_of(self, name: str) -> str:
        return self.locate(name, pd.RangeIndex(0))[0]

    def read(self) -> pd.DataFrame:
        self.check_names()
        index = pd.RangeIndex(1, self.sources.main.table.rows + 1)
        values = {}
        for name in filter(self.sources.of.__contains__, self.roles):
            with self.problems.at(self.place_of(name)):
                reading = self.sources.of[name].reading(name)
                values[name] = self.convert(name, reading, index).values
                if self.spec.where and self.is_open_outcome(name):
                    factor = reading.converted(self.columns[name].model_copy(update={"type": "factor"})).values
                    if len(pd.Categorical(factor).categories) > 2:
                        values[name] = factor
                        self.undecided.add(name)
        return pd.DataFrame(values, index=index, copy=False)

    def is_open_outcome(self, name: str) -> bool:
        column = self.spec.columns.get(name)
        return name in self.events and column is not None and column.type == "binary" and not column.levels

    def decide(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Take the two values of each `undecided` outcome from the rows that passed."""
        for name in sorted(self.undecided):
            self.unreadable.pop(name, None)
            with self.problems.at(self.place_of(name)):
                rows = rows.assign(**{name: self.convert(name, self.reading_in(name, rows.index), rows.index).values})
        return rows

    def reading_in(self, name: str, rows: pd.Index) -> Reading:
        cells = self.sources.of[name].reading(name).cells
        return Reading(replace(cells, values=cells.values.take(rows.to_numpy() - 1)))

    def is_constant(self, use: Use) -> bool:
        return use.column in self.constants and use.place.startswith(f"{self.place}.derive")

    def can_compute(self, node: Node, rows: pd.DataFrame) -> bool:
        return all(name in rows or name in self.constants for name in names_in(node))

    def is_date(self, node: Node, rows: pd.DataFrame) -> bool:
        dates = [name for name, column in self.columns.items() if column.type == "date"]
        return is_date(
            node, dates, [name for name in names_in(node) if name in rows and rows[name].dtype == "category"]
        )

    def check_expressions(self, rows: pd.DataFrame) -> None:
        """What the analyses ask of dates, and of the order of visits."""
        for node, place in self.expressions.items():
            if self.can_compute(node, rows):
                with self.problems.at(place):
                    self.is_date(node, rows)
        correlations = (fitted.model.correlation for fitted in self.models if fitted.model.correlation)
        for name in {each.time for each in correlations if {"ar1", "toeplitz"} & {*each.type}}:
            if name not in self.sources.of or name not in rows or not (levels := self.columns[name].levels):
                continue
            cells = self.sources.of[name].table.column(name)
            has_order = cells.value_labels or cells.is_ordered or list(cells.levels) != sorted(cells.levels)
            if not (has_order or getattr(self.spec.columns.get(name), "levels", None)):
                self.problems.found += unordered_visits(levels, self.place_of(name))

    def check_names(self) -> None:
        known = dict.fromkeys([*self.sources.of, *self.spec.derive])
        unknown = [use for use in self.uses if use.column not in known and not self.is_constant(use)]
        for use in unknown[:_MOST_SUGGESTIONS]:
            cause = f"There is no column {use.column!r} in {self.sources.main.name}."
            self.problems.add(use.place, cause, suggestion(use.column, known))
        if rest := dict.fromkeys(use.column for use in unknown[_MOST_SUGGESTIONS:]):
            self.problems.add(self.place, f"Elsewhere too, the plan names {listing(rest)}.", "The data lack them.")
        for name in filter(self.sources.of.__contains__, self.spec.derive):
            self.problems.add(f"{self.place}.derive.{name}", f"The data already have {name!r}.", "Choose a new name.")
        for fitted in (each for each in self.models if not each.is_variant):
            for name in filter(known.__contains__, fitted.model.parameters):
                cause = f"{name!r} is both a parameter of the curve and a column of the data."
                self.problems.add(f"{fitted.place}.parameters.{name}", cause, "Give the parameter another name.")

    def convert(self, name: str, reading: Reading, index: pd.Index) -> Converted:
        column = self.spec.columns.get(name)
        if "id" in self.roles[name] and (column is None or column.type in ("number", "count")):
            column = Column(type="id", label=column and column.label, missing=column.missing if column else ())
        if (column is None or column.type in ("number", "count")) and (ends := self.open_ends.get(name)):
            column = column or Column(type="date" if reading.holds_dates else "number")
            column = column.model_copy(update={"missing": (*column.missing, *ends)})
        if column is None and reading.cells.clock and name in self.spec.derive:
            column = Column(type="date")
        converted = reading.converted(column or reading.inferred(self.roles[name]))
        self.columns[name] = converted.column
        if converted.unreadable is not None:
            self.unreadable[name] = pd.Series(converted.unreadable, index=index).dropna()
        return converted

    def deciding_columns(self) -> set[str]:
        """The columns that are needed before `where`: those it reads, a survey's, and those scaled over the file."""
        early = set(names_in(self.spec.where) if self.spec.where else ())
        early |= set(filter(None, [self.spec.sampling_strata, self.spec.sampling_strata and self.spec.unit]))
        for name, expression in reversed(self.spec.derive.items()):
            if name in early or has_call({"scale"}, expression):
                early |= {name, *names_in(expression)}
        return early

    def derive(self, rows: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
        for name, expression in self.spec.derive.items():
            if name in names and self.can_compute(expression, rows):
                with self.problems.at(f"{self.place}.derive.{name}"):
                    clock = Clock() if self.is_date(expression, rows) else None
                    cells = replace(cells_of_series(evaluate(expression, rows)), clock=clock)
                    rows = rows.assign(**{name: self.convert(name, Reading(cells), rows.index).values})
        return rows

    def hold(self, rows: pd.DataFrame, names: Collection[str]) -> None:
        rules = {}
        for name in (name for name in self.columns if name in names):
            column = self.columns[name]
            rules[name] = list(column_rules(column, identifies="id" in self.roles[name]))
            words = self.unreadable.get(name)
            if words is not None and len(words := words[words.index.isin(rows.index)]):
                self.problems.found.append(breach(name, reading_rule(column), words, self.locate))
            if column.type == "factor" and not column.levels and "group" not in self.roles[name]:
                levels = used_levels(rows[name]).cat.categories.tolist()
                self.problems.found += mixed_case(levels, self.place_of(name))
                if {"term", "factor"} & self.roles[name] and name not in {*self.spec.columns, *self.spec.derive}:
                    self.problems.found += doubtful_levels(levels, self.place_of(name))
        self.problems.found += broken_rules(rows, rules, self.locate)
        self.held |= rules

    def settle(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Fix the levels that the plan leaves open, now that the rows are known, and find each outcome's event."""
        settled = {}
        for name, column in self.columns.items():
            if (values := rows[name]).dtype != "category":
                if name in self.events and name not in self.spec.columns and ZERO_OR_ONE.holds(values):
                    self.columns[name] = column.model_copy(
                        update={"type": "binary", "levels": ("0", "1"), "event": "1"}
                    )
                continue
            values = values.cat.set_categories(column.levels) if column.levels else used_levels(values)
            count = len(values.cat.categories)
            if name in self.events and column.type != "binary" and count == 2:
                with self.problems.at(self.place_of(name)):
                    values = self.as_event(name, values)
            elif column.type != "id":
                self.columns[name] = column.model_copy(update={"levels": tuple(values.cat.categories)})
            if count > limits.FACTOR_LEVELS and "term" in self.roles[name]:
                cause = f"As a term it has {count:,} levels, past the limit of {limits.FACTOR_LEVELS:,}."
                self.problems.add(self.place_of(name), cause, f"Merge levels, or use a random effect, (1 | {name}).")
            settled[name] = values
        return pd.DataFrame({name: settled.get(name, rows[name]) for name in self.columns}, rows.index, copy=False)

    def as_event(self, name: str, values: pd.Series) -> pd.Series:
        """A factor of two levels as a binary outcome. The first of declared levels stays the reference."""
        if name in self.sources.of:
            reading = self.reading_in(name, values.index)
        else:
            reading = Reading(replace(cells_of_series(values), levels=()))
        column = self.columns[name]
        event = column.levels[1] if column.levels else None
        converted = reading.converted(column.model_copy(update={"type": "binary", "event": event}))
        self.columns[name] = converted.column
        return pd.Series(converted.values, values.index)
