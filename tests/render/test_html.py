import shutil
from datetime import timedelta

import pytest
from playwright.sync_api import sync_playwright

from coldspot.model.report import CallBreak, Charts, Group
from coldspot.render.html import report_html
from tests.render.samples import (
    FINDING,
    START,
    TOTALS,
    call,
    call_full_of,
    charts,
    finding,
    report,
    report_full_of,
)

MARKUP = '</script><!--<img src=x onerror="window.ran=1"><a href="x">a</a><b>b</b> &lt; %{x}'


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page, and fails the test if it logs an error or asks for anything."""
    page, file, trouble = browser.new_page(offline=True), tmp_path / "report.html", []
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("request", lambda request: request.url != file.as_uri() and trouble.append(request.url))

    def open_page(html):
        file.write_bytes(html)
        page.goto(file.as_uri())
        return page

    yield open_page
    page.close()
    assert trouble == []


def test_the_page_draws_the_bill_the_change_and_the_calls(visit):
    paused = call(pause_seconds=600, breaks=[CallBreak("expired", None)])
    late = finding(first_seen=START + timedelta(days=1, hours=2))
    result = report(late, groups=[Group("search", TOTALS, FINDING.id)])
    drawn = charts(call(), paused)
    drawn.conversations.append(drawn.conversations[0])

    page = visit(report_html(result, drawn, by="team"))

    spent, uncached, fixed = (bar.bounding_box() for bar in page.locator(".bill .bar").all())
    line = page.locator(".bill .line").first.bounding_box()
    assert fixed["width"] / spent["width"] == pytest.approx(7.9 / 41.2, abs=0.01)
    assert line["x"] == pytest.approx(uncached["x"] + uncached["width"], abs=1)
    assert page.locator("mark").all_inner_texts() == ["02", "23"]
    assert "search\t412\t12%\t$41.20" in page.inner_text("table")
    assert "410 of 412" in page.inner_text("ul")
    assert page.locator("#periods .point").count() == 6
    onsets = page.evaluate("periods.layout.annotations.slice(2).map(each => [each.text, each.x])")
    assert onsets == [["#1", "2026-11-04 09:14:02"]]

    chart = page.locator("[data-conversation='1']")
    page.locator("summary").last.click()
    chart.locator(".scatterlayer .point").wait_for()
    heights = chart.evaluate("chart => chart.data.slice(0, 6).map(trace => trace.y[0])")
    assert heights == [5_000, 3_000, 2_000, 9_000, 1_000, 0]
    assert chart.locator(".shapelayer path").count() == 1

    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 360, "height": 700})
    chart.locator(".point path[style*='rgb(79, 163, 232)']").first.wait_for()
    page.wait_for_function("() => document.documentElement.scrollWidth <= 360")


def test_markup_from_a_log_stays_text(visit):
    drawn = charts(call_full_of(MARKUP), name=MARKUP + "\ud800")

    page = visit(report_html(report_full_of(MARKUP), drawn, by=MARKUP))

    for place in "header", "h3", ".was", ".fix", "summary", "th", "td", "ul":
        assert MARKUP in page.inner_text(place)
    page.locator("[data-conversation] .point").first.hover(force=True)
    hover = page.locator(".hovertext")
    assert MARKUP in hover.text_content()
    assert hover.locator("a").count() == page.locator("img").count() == 0
    assert page.evaluate("window.ran") is None


def test_a_page_with_no_price_no_finding_and_no_chart_says_so(visit):
    unpriced = report(cost_usd=None, no_cache_usd=None, saving_usd=0.0, expected_usd=None)

    said = visit(report_html(unpriced, Charts([], [], 0))).inner_text("body")

    assert "unpriced" in said
    assert "No cache fault found" in said
    assert "$" not in said


def test_a_long_list_shows_its_top_and_says_so():
    findings = [finding(id=str(n)) for n in range(150)]

    html = report_html(report(*findings), charts(call())).decode()

    assert html.count('class="card finding"') == 100
    assert "The first 100 of 150." in html
    assert "top 1 of 38 conversations" in html
