import csv
import io

import msgspec
import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from coldspot.model.report import Break, Group
from coldspot.render.csv import report_csv
from coldspot.render.json import as_json
from coldspot.render.markdown import report_markdown
from coldspot.render.text import break_text, report_text
from tests.render.samples import (
    FINDING,
    TOTALS,
    call_full_of,
    explained_text,
    report,
    report_full_of,
    uncoloured,
)

CONTROLS = "a\x1b]0;title\x07\x1b[2J\x9b\r\u202e\u2066\u2028\ud800z"


@pytest.mark.parametrize(
    "render",
    [
        lambda text: report_text(report_full_of(text), by=text),
        lambda text: report_markdown(report_full_of(text), by=text).decode(),
        lambda text: report_csv(report_full_of(text)).decode(),
        lambda text: report_csv(report_full_of(text), by=text).decode(),
        lambda text: as_json(report_full_of(text)).decode(),
        lambda text: explained_text([call_full_of(text)]),
        lambda text: break_text(Break(text, "volatile_text", text, ""), strict=False),
    ],
)
def test_no_control_character_reaches_a_terminal(render):
    output = uncoloured(render(CONTROLS))

    assert "title" in output
    assert output.replace("\n", "").isprintable()


def test_json_keeps_every_character_but_a_lone_surrogate():
    strictly_read = msgspec.json.decode(as_json(report(models=["é😀\u202e\n", "a\ud800"])))

    assert strictly_read["models"] == ["é😀\u202e\n", "a?"]


def markup(text):
    document = report_markdown(report_full_of(text), by=text).decode()
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(document)
    tokens += [child for token in tokens for child in token.children or []]
    words = [token.content for token in tokens if token.type in ("text", "code_inline")]
    kinds = [t.type for t in tokens if t.type not in ("text", "code_inline")]
    return kinds, " ".join(words)


@pytest.mark.parametrize(
    "text",
    [
        "<img src=x>",
        "[a](b) ![c](d)",
        "**a** _b_ ~~c~~",
        "a | b",
        "`a` ``b",
        "a\\",
        "&lt;",
        "# a",
        "- a",
        "1. a",
        "---",
        "    a",
        "a\n\n> b",
        "x`@a|b`<b>",
    ],
)
def test_log_text_adds_no_markup_to_markdown(text):
    kinds, words = markup(text)

    assert kinds == markup("harmless")[0]
    assert text.replace("\n", "\\n").strip() in words


def test_markdown_mentions_nobody_and_links_nowhere():
    document = report_markdown(report(notes=["ask @team about #12 at https://a.example/b"]))

    assert b"ask `@team` about `#12` at `https://a.example/b`" in document


def test_advice_keeps_its_code_spans():
    document = report_markdown(report(notes=["Send `a[0]_b: <c>`, not a[0]."]))

    assert b"- Send `a[0]_b: <c>`, not a\\[0\\]." in document


def test_markdown_carries_the_warnings_to_its_reader():
    assert b"- Warning: Rough." in report_markdown(replace(report(), warnings=["Rough."]))


def rows(sheet):
    return list(csv.DictReader(io.StringIO(sheet.decode())))


@pytest.mark.parametrize("formula", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "a;=1"])
@pytest.mark.parametrize("by", [None, "team"])
@pytest.mark.parametrize("separator", ",;")
def test_no_csv_field_is_a_formula(formula, by, separator):
    sheet = report_csv(report_full_of(formula), by).decode()

    fields = [field for row in csv.reader(io.StringIO(sheet), delimiter=separator) for field in row]
    assert not [field for field in fields if field.lstrip().startswith(tuple("=+-@"))]


def test_csv_has_the_findings_or_else_the_groups():
    result = report(
        FINDING, groups=[Group("search", TOTALS, FINDING.id), Group(None, TOTALS, None)]
    )

    [found] = rows(report_csv(result))
    search, unlabelled = rows(report_csv(result, by="team"))
    assert (found["saving_usd"], found["source"]) == ("28.1", "agent.jsonl:2")
    assert (search["key"], search["cost_usd"], search["fix"]) == ("search", "41.2", FINDING.fix)
    assert unlabelled["key"] == unlabelled["fix"] == ""
