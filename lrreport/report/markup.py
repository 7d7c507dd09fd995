"""Quarto's Markdown, in which text is literal unless we marked it as our own."""

import re
from collections.abc import Iterable
from typing import LiteralString

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# Words and numbers, which no reader of Markdown or Typst takes for markup.
_HARMLESS = re.compile(r"(?:[A-Za-z0-9 ,%−×²≤≥∞—]|(?<=[0-9])\.(?=[0-9]))*")
_ACTIVE = re.compile(r"""[!"#$&'*+\-/:;<>?@\[\\\]^_`{|}~]|\.(?=\.)""")
_QUOTED = re.compile(r"(?<![^\s(])`(\S.*?)`(?=$|[\s.,;:)])")
_SYNTAX = re.compile(r"\\(.)|\]\{\.\w+\}|\[\]\{\}|\]\(#[\w-]+\)|[\[*]")


class Markup(str):
    """Markdown of our own. Any string operation on it gives plain text again, which is the safe way to fail."""

    __slots__ = ()


def literal(value: object) -> Markup:
    """`value` as it reads, on one line. Markup is left alone."""
    if isinstance(value, Markup):
        return value
    text = re.sub(r"[^\S\u00a0]+", " ", str(value))
    if _HARMLESS.fullmatch(text):
        return Markup(text)
    # Pandoc drops spaces at the edges of a span.
    return Markup(" " * text.startswith(" ") + _span(text.strip(" "), "lit") + " " * text.endswith(" "))


def code(text: str) -> Markup:
    return _span(" ".join(text.split()), "code")


def code_block(text: str) -> Markup:
    """Keeps lines and indentation. It must stand as a paragraph of its own."""
    return Markup(re.sub(r"\s", lambda space: f"&#{ord(space[0])};", _span(text, "pre")))


def strong(text: object) -> Markup:
    return Markup(f"[{literal(text)}]{{.strong}}")


def named(text: object) -> Markup:
    """The name of a model, comparison or variable, set apart from the sentence round it."""
    return Markup(f"[{literal(text)}]{{.name}}")


def markup(pattern: LiteralString, *values: object, **keyed: object) -> Markup:
    """`str.format` for Markdown: the pattern is ours, and the values are made literal."""
    return Markup(pattern.format(*map(literal, values), **{key: literal(value) for key, value in keyed.items()}))


def joined(parts: Iterable[object], separator: LiteralString = " ", last: LiteralString | None = None) -> Markup:
    """The parts, each made literal. `last` replaces the final separator.

    Whatever is false is left out, so a part may be written `condition and text`.
    """
    kept: list[str] = [literal(part) for part in parts if part]
    if last and len(kept) > 1:
        kept[-2:] = [last.join(kept[-2:])]
    return Markup(separator.join(kept))


def blocks(parts: Iterable[object]) -> Markup:
    return joined(parts, "\n\n")


def titled(heading: str, anchor: Markup, parts: Iterable[object]) -> Markup:
    """A subsection, or nothing where it would be empty."""
    body = blocks(parts)
    return markup("## {} {}\n\n{}", heading, anchor, body) if body else body


def bullets(items: Iterable[object]) -> Markup:
    return joined((markup("- {}", item) for item in items), "\n")


def sentence(text: str | None) -> str:
    """`text` with a closing stop. Its first letter stays, since that may belong to a name."""
    text = (text or "").strip()
    return text if not text or text[-1] in ".?!" else f"{text}."


def remark(text: str | None) -> Markup:
    """A `sentence` that the analysis wrote, in which backticks set off what a user would type."""
    pieces = _QUOTED.split(sentence(text))
    return joined((code(piece) if place % 2 else piece for place, piece in enumerate(pieces)), "")


def printable(text: str) -> str:
    """Control characters, which XML forbids, and overrides of direction become the replacement character."""
    return _UNPRINTABLE.sub("\ufffd", text)


def plain(value: object) -> str:
    """Near enough what the reader sees, for judging widths."""
    return _SYNTAX.sub(lambda found: found[1] or "", value) if isinstance(value, Markup) else str(value)


def _span(text: str, kind: str) -> Markup:
    """A span that `document.lua` turns into bare text once Quarto has finished.

    Quarto expands shortcodes in spite of backslashes, and reads titles twice. An empty span after each brace, and
    after whatever could close an entity, leaves it nothing to recognise.
    """
    broken = "{};" if "&" in text else "{}"
    escaped = _ACTIVE.sub(lambda found: "\\" + found[0] + "[]{}" * (found[0] in broken), printable(text))
    return Markup(f"[{escaped}]{{.{kind}}}")
