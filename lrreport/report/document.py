"""From a template to a Quarto source, and on to HTML, PDF and Word."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib import import_module
from importlib.resources import files
from inspect import getmembers, isfunction
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes

from lrreport.errors import counted, listing
from lrreport.plan.schema import Plan
from lrreport.report import figures
from lrreport.report.markup import Markup, blocks, joined, literal, markup
from lrreport.report.quarto import run_quarto
from lrreport.report.tables import Row, is_narrow, pipe_tables
from lrreport.report.toolchain import find_quarto
from lrreport.report.word import write_reference
from lrreport.results import Results


@dataclass(frozen=True)
class Front:
    """What heads a document. `stem` names its files, and `stamp` is printed on every page."""

    stem: str
    title: str
    date: datetime
    subtitle: str = ""
    authors: Sequence[str] = ()
    stamp: str = ""
    study: str = ""

    @classmethod
    def of(cls, study: Plan | Results, stem: str, subtitle: str, date: datetime, stamp: str = "") -> "Front":
        return cls(stem, study.title or "Comparison of models", date, subtitle, study.authors, stamp, study.study or "")

    @property
    def support(self) -> str:
        """The subfolder for figures and styles. Quarto deletes a folder named `STEM_files`."""
        return f"{self.stem}-files"


class Document:
    """A document as it is being written: it numbers tables and figures, and keeps the figures' files."""

    def __init__(self, front: Front, folder: Path, bitmaps: bool) -> None:
        self.front = front
        self._folder = folder
        self._bitmaps = bitmaps
        self._counts: Counter[str] = Counter()
        self._anchors: dict[str, dict[str, int]] = {}

    def table(
        self, caption: object, header: Row, rows: Iterable[Row], note: object = None, align: str = "l", keys: int = 1
    ) -> Markup:
        """A numbered table, or nothing where there are no rows.

        `align` has `l` (text) or `r` (numbers) for each column, and is filled out with `r`. A cell of None shows a
        dash, and a column of them is left out. A table too wide is split, and its first `keys` columns repeat.
        """
        if not (rows := list(rows)):
            return Markup()
        number = self._next("Table")
        parts = []
        for index, cells in enumerate(pipe_tables(header, rows, align, keys)):
            parts += [self._caption("table", number, "Continued." if index else caption), cells]
        return self._exhibit([*parts, markup("::: note\n{}\n:::", note) if note else None])

    def figure(self, caption: object, panels: Iterable[Axes | None]) -> Markup:
        """A numbered figure of the panels that are not None, or nothing where there is none."""
        if not (drawn := [axes for axes in panels if axes is not None]):
            return Markup()
        number = self._next("Figure")
        images = []
        for index, axes in enumerate(drawn, 1):
            path = f"{self.front.support}/figure-{self._counts['Figure']}-{index}"
            width = figures.save(axes, self._folder / path, self._bitmaps)
            images.append(Markup(f"![]({path}){{width={width:.2f}in}}"))
        # The closing span keeps a lone image from becoming a figure of Quarto's own.
        pictures = markup("::: panels\n{}[]{{}}\n:::", joined(images, ""))
        return self._exhibit([pictures, self._caption("figure", number, caption)])

    def anchor(self, kind: str, name: str = "") -> Markup:
        """The id for a heading, as `{#...}`. `kind` is a word of ours; `name` may be a user's."""
        return Markup(f"{{#{self._id(kind, name)}}}")

    def link(self, kind: str, name: str = "", text: object = None) -> Markup:
        """`Section 3`, or else `text`, linked to the heading that has this anchor."""
        target = self._id(kind, name)
        return Markup(f"[@{target}]" if text is None else f"[{literal(text)}](#{target})")

    def _id(self, kind: str, name: str) -> str:
        known = self._anchors.setdefault(kind, {})
        return f"sec-{kind}-{known.setdefault(name, len(known) + 1)}"

    def _next(self, kind: str) -> str:
        self._counts[kind] += 1
        return f"{kind} {self._counts[kind]}"

    @staticmethod
    def _caption(kind: str, number: str, text: object) -> Markup:
        return markup("::: {}-caption\n**{}.** {}\n:::", kind, number, text)

    @staticmethod
    def _exhibit(parts: Iterable[object]) -> Markup:
        return markup("\n:::: exhibit\n{}\n::::\n", blocks(parts))


def write_source(template: str, context: Mapping[str, object], front: Front, folder: Path, word: bool = False) -> Path:
    """Write `STEM.qmd` and all that it needs into `folder`. Only Word needs the figures as bitmaps."""
    support = folder / front.support
    support.mkdir(parents=True, exist_ok=True)
    for resource in files("lrreport.templates").joinpath("support").iterdir():
        (support / resource.name).write_bytes(resource.read_bytes())
    if word:
        write_reference(support / "reference.docx", front.stamp)
    # Without a project file here, Quarto would adopt one from a folder above and run its commands.
    (folder / "_quarto.yml").write_text("project:\n  type: default\n", encoding="utf-8", newline="\n")
    environment = environment_of({"doc": Document(front, folder, word), **context})
    with figures.house_style():
        text = environment.get_template("document.qmd").render(body=template, word=word, support=Markup(front.support))
    source = folder / f"{front.stem}.qmd"
    source.write_text(re.sub(r"\n{3,}", "\n\n", text), encoding="utf-8", newline="\n")
    return source


def render_document(
    template: str,
    context: Mapping[str, object],
    front: Front,
    folder: Path,
    formats: Sequence[str],
    quarto: Path | None = None,
    say: Callable[[str], None] = lambda _: None,
    jobs: int | None = None,
) -> list[str]:
    """Write the source and `STEM.html`, `.pdf` or `.docx` into `folder`, and return warnings for the user.

    Raises `RenderError`, with the source written, if Quarto cannot be had or fails.
    """
    source = write_source(template, context, front, folder, "docx" in formats)
    if not formats:
        return []
    return run_quarto(find_quarto(quarto, say), source, folder / front.support, formats, front.date, jobs)


def environment_of(context: Mapping[str, object]) -> Environment:
    environment = Environment(
        loader=PackageLoader("lrreport.templates", "."),
        finalize=lambda value: "" if value is None else literal(value),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )

    def partial(template: str, /, **values: object) -> Markup:
        return Markup(environment.get_template(template).render(values).strip())

    for name in ("markup", "numbers", "findings"):
        module = import_module(f"lrreport.report.{name}")
        environment.globals |= {key: value for key, value in getmembers(module, isfunction) if key[0] != "_"}
    environment.globals |= {
        "partial": partial,
        "is_narrow": is_narrow,
        "section": lambda name: import_module(f"lrreport.report.sections.{name}"),
        "yaml_text": lambda text: Markup(json.dumps(literal(text), ensure_ascii=False)),
        "shared": import_module("lrreport.report.sections.shared"),
        "counted": counted,
        "listing": listing,
        **context,
    }
    return environment
