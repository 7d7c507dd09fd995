"""Tables that fit the page: widths from their contents, and a table too wide is split by columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lrreport.report.markup import Markup, literal, plain
from lrreport.report.numbers import ABSENT

Row = Sequence[object]
INDENT = "\u00a0" * 4

# Widths are counted in digits of the tables' type.
_PAGE = 106.0
_BESIDE = 58.0
_PADDING = 2.5
_LONGEST_WORD = 24  # longer words may be broken anywhere (document.typ)
_PROSE = 22.0  # a column of sentences is not squeezed below this


@dataclass(frozen=True)
class _Column:
    cells: Sequence[object]  # the heading first
    align: str
    least: float
    most: float


def columns_of(header: Row, rows: Iterable[Row], align: str) -> list[tuple[str, list[object]]]:
    """Each column's alignment, and its cells with the heading first. A column of None alone is left out."""
    return [
        (side, [heading, *(ABSENT if cell is None else cell for cell in cells)])
        for side, heading, *cells in zip(align.ljust(len(header), "r"), header, *rows, strict=True)
        if any(cell is not None for cell in cells)
    ]


def pipe_tables(header: Row, rows: Sequence[Row], align: str, keys: int) -> list[Markup]:
    """One table, or several that each repeat the first `keys` columns."""
    columns = [_measured(cells, side) for side, cells in columns_of(header, rows, align)]
    parts = [columns[: keys + 1]]
    for column in columns[keys + 1 :]:
        if sum(each.least for each in parts[-1]) + column.least > _PAGE:
            parts.append(columns[:keys])
        parts[-1].append(column)
    return [_written(part) for part in parts]


def is_narrow(table: Markup) -> bool:
    """Whether a written table fits beside a figure, with its headings wrapped and no other cell."""
    if len(rows := [line[2:-2].split(" | ") for line in table.splitlines() if line.startswith("| ")]) < 3:
        return False
    total = 0.0
    for heading, _, *cells in zip(*rows, strict=True):
        words = (_width(word[:_LONGEST_WORD], word) for word in plain(Markup(heading)).split(" "))
        total += max(*words, *(_width(plain(Markup(cell)), cell) for cell in cells)) + _PADDING / 2
    return total <= _BESIDE


def _width(text: str, cell: object) -> float:
    if isinstance(cell, Markup) and "{.code}" in cell:
        return 1.2 * len(text)
    return sum(
        0.6 if letter in " \u00a0.,:;ijlft()[]" else 1.5 if letter.isupper() or letter in "mw%—∞" else 1.05
        for letter in text
    )


def _measured(cells: Sequence[object], align: str) -> _Column:
    """Numbers (aligned right) never wrap; headings and text wrap between words."""
    texts = [(plain(cell), cell) for cell in cells]
    word = max(_width(word[:_LONGEST_WORD], cell) for text, cell in texts for word in text.split(" "))
    heading, *body = (_width(text, cell) for text, cell in texts)
    least = max(1.1 * word, min(max(body), 1.4 * _PROSE if align == "r" else _PROSE))
    return _Column(cells, align, least + _PADDING, max(least, 1.1 * heading, *body) + _PADDING)


def _shares(columns: Sequence[_Column]) -> list[float]:
    """As browsers do: each column has its least width, and the rest goes to those that can use it."""
    least, most = sum(column.least for column in columns), sum(column.most for column in columns)
    given = min(max((_PAGE - least) / (most - least), 0), 1) if most > least else 0
    widths = [column.least + given * (column.most - column.least) for column in columns]
    return [width / sum(widths) for width in widths]


def _written(columns: Sequence[_Column]) -> Markup:
    heading, *body = zip(*([literal(cell) for cell in column.cells] for column in columns), strict=True)
    rule = ["--:" if column.align == "r" else ":--" for column in columns]
    lines = "\n".join(f"| {' | '.join(row)} |" for row in (heading, rule, *body))
    shares = " ".join(f"{share:.3f}" for share in _shares(columns))
    return Markup(f'::: {{.cells shares="{shares}"}}\n{lines}\n:::')
