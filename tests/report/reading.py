"""What a reader would see in a rendered document, or in a source that needs no Quarto."""

import re
import subprocess
import zipfile
from html.parser import HTMLParser
from xml.etree import ElementTree

from lrreport.report.markup import Markup, plain
from lrreport.report.render import render_report
from tests.report.made import RECORD

WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"


def source_text(results, folder):
    """The report's words on one line, without markup."""
    render_report(results, RECORD, folder, [])
    return " ".join(plain(Markup((folder / "report.qmd").read_text(encoding="utf-8"))).split())


def squeezed(text):
    return re.sub(r"\s", "", text)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def word_part(path, part="document"):
    with zipfile.ZipFile(path) as archive:
        return ElementTree.fromstring(archive.read(f"word/{part}.xml"))


def word_text(path, part="document"):
    return "".join(node.text or "" for node in word_part(path, part).iter(f"{WORD}t"))


def pdf_text(pdftotext, path, *options):
    return subprocess.run([pdftotext, *options, path, "-"], capture_output=True, check=True, encoding="utf-8").stdout


def pdf_words(pdftotext, path):
    """For each page, its words with their left, top, right and bottom in points."""
    pattern = r'<word xMin="(.*?)" yMin="(.*?)" xMax="(.*?)" yMax="(.*?)">(.*?)</word>'
    pages = pdf_text(pdftotext, path, "-bbox").split("<page ")[1:]
    return [[(word, *map(float, box)) for *box, word in re.findall(pattern, page)] for page in pages]
