"""Results to documents. Nothing here computes a statistic.

`render.render_report` writes the report. Any other kind of document is a template of its own given to
`document.render_document`, and has the same look, formats and guarantees.

Templates
    A template (under `templates/`) is Jinja over Quarto's Markdown. Whatever `{{ }}` prints is made literal unless it
    is `Markup`, so users' text cannot act as markup. Jinja's macros, `~` and `join` give plain text, which is then
    made literal too: build markup with `markup`, `joined` and `partial`. Every template has

    - `doc`, the `Document`, and the context given to `render_document` (for the report, `results` and `record`);
    - `partial("folder/name.qmd", key=value)`: another template as `Markup`, stripped, and false when it is empty;
    - `section("name")`: the module `lrreport.report.sections.name`, where a section's tables and figures are built;
    - the public functions of `markup`, `numbers` and `findings`; `counted` and `listing`; and `shared`, the
      module of words that several sections need.

    Blocks that all three formats style: `::: facts` round a definition list, and `::: answer`, `::: alert` and
    `::: note` round paragraphs; a paragraph in `::: lead` stays on the page of what follows it.
    `doc.anchor(kind, name)` is a heading's id, and `doc.link(kind, name)` refers to it.

Building blocks
    `Document.table`; `Document.figure` over `figures.panel` and `forest.forest`; `numbers` for every number shown;
    `markup` for text; `findings` for lists of findings. Tables and figures are numbered as they are made, so make
    them in reading order.

Seams of the report
    These partials hold what is particular to one kind of analysis. Those marked * are given `name` and `comparison`.
    A claim or an answer is one paragraph; a summary belongs to the first page.

    selection/answer*, relative-fit*    the first page's answer and claim for a non-nested pair
    selection/prediction-claim*         the first page's claim on prediction
    selection/vuong*, prediction*       subsections of a comparison
    selection/comparison-methods*       sentences of a comparison's methods paragraph
    selection/summary, sections         term tables, searches and candidates: first page, and their own sections
    selection/provenance, methods       their part of selection provenance and of the methods
    features/summary*, section*, methods*    replace the answer and claims, all that follows the comparability
                                        checklist, and the account of the test, where a comparison has `features`
    audit/estimand*                     opens a comparison's section
    audit/summary, provenance, methods  registration and deviations: first page, selection provenance, methods
"""
