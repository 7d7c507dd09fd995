"""Users' text stays text in every format. These facts rest on Quarto's internals."""

import base64
import random
import string
from xml.etree import ElementTree

import pytest
from jinja2 import ChoiceLoader, DictLoader, PackageLoader

from lrreport.report import document
from lrreport.report.markup import Markup, code, joined, literal, markup, plain, remark
from lrreport.report.render import render_report
from tests.report import made
from tests.report.reading import Page, pdf_text, squeezed, word_text

CHOSEN = [
    "*a* **b** _c_ ~~d~~ x^2^ H~2~O", "`code` ``` {python}", "<b>x</b><script>y</script>", "<!-- x",
    "&amp; &#65; &lt",
    "{{< env PATH >}}", "{{< include _quarto.yml >}}", "{{{< meta title >}}}", "{{ 7 * 7 }} {% x %}",
    "$x$ $$y$$ \\(z\\)",
    "[a](b) ![c](d) [^1] ^[e]", "@sec-data-1 [@key]", "#panic() #[x] <label>", '"); panic(); ("',
    "- item", "+ item",
    "1. item", "a) item", "(i) item", "= Heading", "# Heading", "/ term: x", "// note /* more", "a | b",
    "::: {.x}", "---",
    "a -- b --- c ...", "it's \"so\"", "back\\slash\\", "]{.lit} [", "x{#id}", "https://example.org a@example.org",
    "(bracket)", ".stop", "1", ": x", "a~b", "%title% $title$", "α ≤ β é Ж",
]  # fmt: skip
_random = random.Random(1)
LABELS = CHOSEN + ["".join(_random.choices(string.punctuation + "a1 ", k=14)).strip() for _ in range(30)]
PLACES = 9
TEMPLATE = """
{% for label in labels %}
## {{ label }}

{{ label }}

x{{ strong(label) }}{{ label }} x{{ named(label) }}(y) {{ code(label) }}

{{ bullets([label]) }}

{{ code_block(label) }}

{{ doc.table(label, ["Label", "n"], [[label, 1]], note=label) }}
{% endfor %}
"""


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    loader = ChoiceLoader([DictLoader({"labels.qmd": TEMPLATE}), PackageLoader("lrreport.templates", ".")])
    front = document.Front("labels", " ".join(CHOSEN), made.RECORD.started, CHOSEN[5], authors=CHOSEN[:8])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(document, "PackageLoader", lambda *_: loader)
        assert document.render_document("labels.qmd", {"labels": LABELS}, front, folder, ["html", "pdf", "docx"]) == []
    return folder


@pytest.mark.parametrize("suffix", ["html", "pdf", "docx"])
def test_labels_stay_literal_in_every_place(labelled, suffix, program):
    read = {"html": lambda path: Page(path).text, "docx": word_text}
    text = read.get(suffix, lambda path: pdf_text(program("pdftotext"), path, "-raw"))(labelled / f"labels.{suffix}")
    text = squeezed(text)

    assert [label for label in LABELS if text.count(squeezed(label)) <= PLACES] == []
    assert squeezed(" ".join(CHOSEN)) in text


def test_what_a_finding_quotes_is_set_as_code():
    said = remark("Try `dispersion: ~ `my arm``, or (`hurdle`) for a`b`c *d*")
    assert code("dispersion: ~ `my arm`") in said and code("hurdle") in said
    assert plain(said) == "Try dispersion: ~ `my arm`, or (hurdle) for a`b`c *d*."
    assert not remark(None)


def test_a_report_of_hostile_labels_has_no_markup_of_theirs(tmp_path, program):
    tail = ' <i>*{{< env PATH >}}*</i> $x$ "#y\\'
    results = made.results(word=lambda text: f"_{text}{tail}")

    assert render_report(results, made.RECORD, tmp_path, ["html", "pdf", "docx"]) == []

    page = Page(tmp_path / "report.html")
    assert not {"i", "script"} & {tag for tag, _ in page.tags}
    pdf = pdf_text(program("pdftotext"), tmp_path / "report.pdf", "-raw")
    for text in map(squeezed, (page.text, word_text(tmp_path / "report.docx"), pdf)):
        assert text.count(squeezed(tail)) > 150
        assert "{.lit}" not in text
        assert "{.name}" not in text
    for attributes in (attributes for tag, attributes in page.tags if tag == "img"):
        assert attributes["alt"].startswith("Figure ")
        assert "/bin" not in attributes["alt"]
        drawing = ElementTree.fromstring(base64.b64decode(attributes["src"].partition(",")[2]))
        assert not any(node.tag.endswith("}i") for node in drawing.iter())


def test_text_is_literal_unless_marked():
    assert markup("**{}**", "*") == r"**[\*]{.lit}**"
    assert literal(Markup("*a*")) == "*a*"
    assert literal(Markup("*a*") + "b") == r"[\*a\*b]{.lit}"
    assert literal("two\nlines\x00") == "[two lines\ufffd]{.lit}"


def test_joining_leaves_out_what_is_false():
    assert joined(["a", None, False, "", [], 0, "b"], ", ", " and ") == "a and b"
