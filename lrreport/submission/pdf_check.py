"""A rendered PDF against FDA's Portable Document Format Specifications (version 4.1)."""

import re
from collections.abc import Iterator
from pathlib import Path

import pikepdf
from pdfminer.converter import PDFPageAggregator
from pdfminer.layout import LTChar, LTContainer, LTItem
from pdfminer.pdfinterp import PDFPageInterpreter, PDFResourceManager
from pdfminer.pdfpage import PDFPage

from lrreport.errors import counted, listing
from lrreport.results.submission import Requirement

# In points. What is printed must fit the width of A4 and the height of US Letter.
_WIDTH, _HEIGHT, _BINDING, _MARGIN = 595.3, 792.0, 54.0, 27.0
_SIZES = (8.95, 12.05)
_ACTIVE = ("/JavaScript", "/Launch", "/RichMedia", "/Movie", "/Sound", "/3D")


def check_pdf(path: Path) -> list[Requirement]:
    with pikepdf.open(path) as pdf:
        return [*_structure(pdf), *_pages(path, pdf)]


def _required(asked: str, met: object, found: str, otherwise: str) -> Requirement:
    return Requirement(asked=asked, met=bool(met), found=found if met else otherwise)


def _structure(pdf: pikepdf.Pdf) -> Iterator[Requirement]:
    objects = [each for each in pdf.objects if isinstance(each, pikepdf.Dictionary)]
    actions = [*objects, *(each.A for each in objects if isinstance(each.get("/A"), pikepdf.Dictionary))]
    active = any("/JS" in each or str(each.get("/S") or each.get("/Subtype")) in _ACTIVE for each in actions)
    attached = len(pdf.attachments) or any(str(each.get("/Subtype")) == "/FileAttachment" for each in objects)
    fonts = [
        each
        for each in objects
        if str(each.get("/Type")) == "/Font" and str(each.get("/Subtype")) not in ("/Type0", "/Type3")
    ]
    loose = [
        str(font.get("/BaseFont"))[1:]
        for font in fonts
        if not any(str(key).startswith("/FontFile") for key in font.get("/FontDescriptor", {}))
    ]
    subsets = sum(bool(re.match(r"/[A-Z]{6}\+", str(font.get("/BaseFont")))) for font in fonts)
    links = sum(str(each.get("/Subtype")) == "/Link" for page in pdf.pages for each in page.get("/Annots", ()))
    with pdf.open_outline() as outline:
        bookmarks = len(outline.root)
    part = pdf.open_metadata().get("pdfaid:part")
    version = f"PDF {pdf.pdf_version}" + (f", PDF/A-{part}" if part else "")
    yield _required(
        "Version 1.4 to 1.7, or PDF/A-1 or A-2",
        "1.4" <= pdf.pdf_version <= "1.7" and part in (None, "1", "2"),
        version,
        version,
    )
    yield _required("No scripts or other active content", not active, "None", "There is some")
    yield _required("No attachments", not attached, "None", "There are some")
    yield _required("No security settings", not pdf.is_encrypted, "None", "The file is encrypted")
    yield _required("Fonts embedded", not loose, f"All {len(fonts)}", f"Not embedded: {listing(loose)}")
    yield _required(
        "Fonts embedded whole", not subsets, "All", f"{counted(subsets, 'font')} with only the characters that are used"
    )
    yield _required("Linked contents", links, counted(links, "link"), "No links")
    yield _required("Bookmarks", bookmarks, f"{bookmarks} at the top level", "None")
    yield _required("Bookmarks show on opening", str(pdf.Root.get("/PageMode")) == "/UseOutlines", "Yes", "No")
    yield _required("Fast web view", pdf.is_linearized, "Linearised", "Not linearised")


def _pages(path: Path, pdf: pikepdf.Pdf) -> Iterator[Requirement]:
    odd_sizes: dict[int, list[float]] = {}
    outside, misnumbered, coloured = [], [], []
    captions: set[str] = set()
    for number, (height, letters) in enumerate(_letters(path), 1):
        printed = [letter for letter in letters if letter.get_text().strip()]
        if sizes := [size for letter in printed if not _SIZES[0] <= (size := _size(letter)) <= _SIZES[1]]:
            odd_sizes[number] = sizes
        links = [
            pikepdf.Rectangle(*map(float, each.Rect.as_list())) for each in pdf.pages[number - 1].get("/Annots", ())
        ]
        if not all(_is_black(letter) or _is_blue_link(letter, links) for letter in printed):
            coloured.append(number)
        bold = "".join(each.get_text() if "Bold" in each.fontname else "|" for each in printed)
        captions |= {f"{kind} {count}" for kind, count in re.findall(r"(Table|Figure)(\d+)\.", bold)}
        edge = _MARGIN + max(height - _HEIGHT, 0) / 2
        if any(
            each.x0 < _BINDING or each.x1 > _WIDTH - _MARGIN or each.y0 < edge or each.y1 > height - edge
            for each in printed
        ):
            outside.append(number)
        if not re.search(
            rf"Page{number}(?!\d)", "".join(each.get_text() for each in printed if each.y1 < 0.12 * height)
        ):
            misnumbered.append(number)
    every = [size for sizes in odd_sizes.values() for size in sizes]
    extent = " to ".join(dict.fromkeys(f"{size:.1f}" for size in sorted(every)[:1] + sorted(every)[-1:]))
    odd = f"{counted(len(every), 'character')} of {extent} points, as in subscripts, on {_named([*odd_sizes])}"
    with pdf.open_outline() as outline:
        unmarked = sorted(captions - {title.partition(".")[0] for title in _titles(outline.root)})
    fits = "Text fits US Letter and A4, with a binding margin of 3/4 inch, and none is clipped"
    numbered = "Printed page numbers equal those of the PDF"
    yield _required("Text of 9 to 12 points", not every, "All", odd)
    yield _required("Text black, or blue for links", not coloured, "All", f"Other colours on {_named(coloured)}")
    yield _required(
        "Bookmarks for tables and figures", not unmarked, f"All {len(captions)}", f"None for {listing(unmarked)}"
    )
    yield _required(fits, not outside, "Every page", f"Some is in the margins of {_named(outside)}")
    yield _required(numbered, not misnumbered, "Every page", f"Not on {_named(misnumbered)}")


def _titles(bookmarks: list[pikepdf.OutlineItem]) -> Iterator[str]:
    for each in bookmarks:
        yield each.title
        yield from _titles(each.children)


def _is_black(letter: LTChar) -> bool:
    """In grey, RGB or CMYK."""
    return letter.graphicstate.ncolor in (None, 0, (0,), (0, 0, 0), (0, 0, 0, 1))


def _is_blue_link(letter: LTChar, links: list[pikepdf.Rectangle]) -> bool:
    x, y = (letter.x0 + letter.x1) / 2, (letter.y0 + letter.y1) / 2
    match letter.graphicstate.ncolor:
        case (float(red), float(green), float(blue)) if blue > max(red, green):
            return any(link.llx <= x <= link.urx and link.lly <= y <= link.ury for link in links)
    return False


def _letters(path: Path) -> Iterator[tuple[float, list[LTChar]]]:
    """Each page's height and characters. Grouping them into lines, which is slow, is left out."""
    resources = PDFResourceManager()
    device = PDFPageAggregator(resources)
    with path.open("rb") as file:
        for page in PDFPage.get_pages(file):
            PDFPageInterpreter(resources, device).process_page(page)
            yield (layout := device.get_result()).height, list(_within(layout))


def _within(item: LTItem) -> Iterator[LTChar]:
    if isinstance(item, LTChar):
        yield item
    for part in item if isinstance(item, LTContainer) else ():
        yield from _within(part)


def _size(letter: LTChar) -> float:
    """The label of a vertical axis lies on its side."""
    return letter.height if abs(letter.matrix[0]) >= abs(letter.matrix[1]) else letter.width


def _named(pages: list[int]) -> str:
    return f"page{'s' * (len(pages) > 1)} {listing(pages)}"
