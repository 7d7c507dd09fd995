"""The report's templates as plain text and as HTML, with no Quarto and no files: for a terminal or a notebook."""

import base64
import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from html import escape, unescape
from pathlib import Path
from typing import cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lrreport.report import figures
from lrreport.report.document import Document, Front, environment_of
from lrreport.report.markup import Markup, literal
from lrreport.report.numbers import p_value_decimals
from lrreport.report.tables import Row, columns_of
from lrreport.results import Results

WIDTH = 100  # of plain text
_TAGS = {"strong": "b", "name": "i", "code": "code", "pre": "code"}
_EXHIBIT = re.compile(r"@exhibit-(\d+)")
_SPAN = re.compile(r"\[([^\[\]]*)\]\{\.(\w+)\}")
_NOTE = "font-size: 85%; opacity: 0.8; margin: 0.2em 0 1em"
_BLOCKS = {
    "answer": "border-left: 4px solid #005a96; padding-left: 0.8em; margin: 0.6em 0",
    "alert": "border-left: 4px solid #b42318; padding-left: 0.8em; margin: 0.6em 0",
    "note": _NOTE,
    "beside": "display: flex; flex-wrap: wrap; gap: 0 2em",
    "side": "flex: 1 1 20em",
}


def _inline_html(text: object) -> str:
    """Users' text is escaped in Markup, so each of its signs becomes a character reference before any is read."""
    text = re.sub(r"\\(.)|([<>])", lambda found: f"&#{ord(found[1] or found[2])};", literal(text)).replace("[]{}", "")
    text = re.sub(r"\[@sec-[\w-]+\]", "the report", text)
    while True:
        simpler = re.sub(r"\[([^\[\]]*)\]\(#[\w-]+\)", r"\1", text)
        simpler = _SPAN.sub(lambda m: f"<{_TAGS[m[2]]}>{m[1]}</{_TAGS[m[2]]}>" if m[2] in _TAGS else m[1], simpler)
        if simpler == text:
            break
        text = simpler
    text = re.sub(r"\*([^*]+)\*", r"<i>\1</i>", re.sub(r"\*\*(.+?)\*\*", r"<b>\1</b>", text))
    text = re.sub(r"\^(\w+)\^", r"<sup>\1</sup>", text)
    return re.sub(r"(^|\. )the report", r"\1The report", text)


def _inline_text(text: object) -> str:
    html = re.sub(r"<sup>(\w+)</sup>", r"[\1]", _inline_html(text))
    return unescape(re.sub("<[^>]*>", "", html)).replace("\u00a0", " ").replace("−", "-")


def _is_bold(cell: object) -> bool:
    return isinstance(cell, Markup) and cell.endswith("{.strong}")


def wrapped(text: str, first: str = "", rest: str = "") -> str:
    return textwrap.fill(text, WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False)


@dataclass(frozen=True)
class _Table:
    caption: object
    columns: list[tuple[str, list[object]]]  # each with its alignment, and its heading first
    note: object

    def html(self) -> str:
        def cell(line: int, side: str, value: object) -> str:
            tag = "td" if line else "th"
            return f'<{tag} style="text-align: {"left" if side == "l" else "right"}">{_inline_html(value)}</{tag}>'

        lines = range(len(self.columns[0][1]))
        head, *body = (f"<tr>{''.join(cell(k, side, each[k]) for side, each in self.columns)}</tr>" for k in lines)
        table = f'<table style="margin: 0"><thead>{head}</thead><tbody>{"".join(body)}</tbody></table>'
        note = f'<p style="{_NOTE}">{_inline_html(self.note or "")}</p>'
        return f'<p style="margin-bottom: 0.2em"><b>{_inline_html(self.caption)}</b></p>{table}{note}'

    def text(self) -> str:
        columns = []
        for side, cells in self.columns:
            width = max(map(len, texts := [_inline_text(each) + " *" * _is_bold(each) for each in cells]))
            columns.append([each.ljust(width) if side == "l" else each.rjust(width) for each in texts])
        lines = (f"  {'  '.join(row)}".rstrip() for row in zip(*columns, strict=True))
        note = [wrapped(_inline_text(self.note).replace("in bold", "marked *"), "  ", "  ")] if self.note else []
        return "\n".join([_inline_text(self.caption), *lines, *note])


@dataclass(frozen=True)
class Drawing:
    caption: object
    panels: list[figures.Panel]

    def html(self) -> str:
        images = []
        for panel in self.panels:
            content, size = panel._repr_png_()
            source = f"data:image/png;base64,{base64.b64encode(content).decode()}"
            style = "display: inline; margin: 0"
            images.append(
                f'<img alt="{escape(str(panel.get_label()))}" width="{size["width"]}" style="{style}" src="{source}">'
            )
        return f'<div>{"".join(images)}</div><p style="{_NOTE}">{_inline_html(self.caption)}</p>'

    def text(self) -> str:
        return ""


class Sheet(Document):
    """A document that keeps its tables and figures, and leaves a mark in the text for each."""

    def __init__(self, results: Results, template: str, **context: object) -> None:
        super().__init__(Front("", "", datetime.now(UTC)), Path(), bitmaps=False)
        self.exhibits: list[_Table | Drawing] = []
        environment = environment_of({"doc": self, "results": results, **context})
        with figures.house_style(), p_value_decimals(results.decimals.p_values):
            self.source = environment.get_template(template).render()

    def table(
        self, caption: object, header: Row, rows: Iterable[Row], note: object = None, align: str = "l", keys: int = 1
    ) -> Markup:
        columns = columns_of(header, rows, align)
        return self._marked(_Table(caption, columns, note)) if columns else Markup()

    def figure(self, caption: object, panels: Iterable[Axes | None]) -> Markup:
        drawn = [cast(figures.Panel, axes.figure) for axes in panels if axes is not None]
        return self._marked(Drawing(caption, drawn)) if drawn else Markup()

    def _marked(self, exhibit: _Table | Drawing) -> Markup:
        self.exhibits.append(exhibit)
        return Markup(f"\n\n@exhibit-{len(self.exhibits) - 1}\n\n")

    def _blocks(self) -> Iterator[str]:
        """Paragraphs, with each fence and each item of a list on its own."""
        apart = re.sub(r"^(:::.*)$", r"\n\1\n", self.source, flags=re.MULTILINE).replace("\n- ", "\n\n- ")
        return (block.strip() for block in re.split(r"\n\s*\n", apart) if block.strip())

    def html(self) -> str:
        parts, ends = [], list[str]()
        for block in self._blocks():
            if found := _EXHIBIT.fullmatch(block):
                parts.append(self.exhibits[int(found[1])].html())
            elif not block.strip(":"):
                parts.append(ends.pop())
            elif block.startswith(":::") and (kind := block.strip(": ")) == "facts":
                parts.append('<details style="margin: 0.6em 0"><summary>The evidence</summary>')
                ends.append("</details>")
            elif block.startswith(":::"):
                parts.append(f'<div style="{_BLOCKS.get(kind, "")}">')
                ends.append("</div>")
            else:
                parts.append(f"<p>{_inline_html(_paragraph(block))}</p>")
        return "".join(parts)

    def text(self) -> str:
        parts = (
            self.exhibits[int(found[1])].text()
            if (found := _EXHIBIT.fullmatch(block))
            else wrapped(_inline_text(_paragraph(block)))
            for block in self._blocks()
            if not block.startswith(":::")
        )
        return "\n\n".join(filter(None, parts))

    def panels(self) -> Iterator[tuple[str, Figure]]:
        """Each with its caption."""
        for each in self.exhibits:
            yield from ((_inline_text(each.caption), panel) for panel in getattr(each, "panels", ()))


def _paragraph(block: str) -> Markup:
    """A heading, a term with its definition, or an item of a list, as a line of text."""
    block = re.sub(r"^#+ (.*?)(?: \{[#.][^{}]*\})?$", r"**\1**", block)
    return Markup(re.sub(r"^(.*)\n: ", r"**\1.** ", block.removeprefix("- ")).replace("\n", " "))
