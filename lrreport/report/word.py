"""The reference document that gives Word its styles, margins, header and footer."""

from html import escape
from importlib.resources import files
from pathlib import Path
from zipfile import ZipFile, ZipInfo

_PARTS = {
    "[Content_Types].xml": "content-types.xml",
    "_rels/.rels": "package-relationships.xml",
    "word/_rels/document.xml.rels": "relationships.xml",
    "word/document.xml": "document.xml",
    "word/styles.xml": "styles.xml",
    "word/header1.xml": "header.xml",
    "word/footer1.xml": "footer.xml",
}


def write_reference(path: Path, stamp: str) -> None:
    """`stamp` heads every page."""
    with ZipFile(path, "w") as archive:
        for part, name in _PARTS.items():
            text = files("lrreport.templates").joinpath("word", name).read_text(encoding="utf-8")
            archive.writestr(ZipInfo(part), text.replace("$stamp$", escape(stamp)))
