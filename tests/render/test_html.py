"""The page in a real browser, made from logs by the whole pipeline."""

import re
import shlex
from contextlib import chdir
from dataclasses import replace

import pytest
from click.testing import CliRunner
from msgspec import structs
from playwright.sync_api import expect

from coldspot.cli import app
from coldspot.model.report import DiffLine
from coldspot.render.html import report_html
from tests.render.browsers import chromium_tab
from tests.render.pages import html_of, page_of
from tests.render.samples import charts, finding, report, report_full_of
from tests.support.command import coldspot_json
from tests.support.counted import call, loop
from tests.support.months import Team, month, write_csv
from tests.support.traffic import VOCABULARY, agent_loop, exchanges, write_lines

DAY = 86_400
MARKUP = '</script><!--<img src=x onerror="window.ran=1"><a href="x">a</a><b>b</b> &lt; {{ x }}'
DEAD_LINKS = """() => [...document.querySelectorAll("a[href]")]
    .map(link => link.getAttribute("href"))
    .filter(href => document.querySelectorAll(`[id="${href.slice(1)}"]`).length != 1)"""
COLLIDING = """() => [...document.querySelectorAll(".plot")].flatMap(plot => {
    const labels = [...plot.querySelectorAll(".x, .y span, .mark, .mark:not(.onset) span")]
        .filter(each => each.checkVisibility() && each.offsetWidth)
        .map(each => [each.outerHTML, each.getBoundingClientRect()]);
    const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
    return labels.filter(([, a], at) => labels.slice(0, at).some(([, b]) => overlap(a, b)))
        .map(([html]) => html);
})"""
UNFOLD = "document.querySelectorAll('details').forEach(fold => fold.open = true)"
STICKING_OUT = """() => [...document.querySelectorAll("main *")]
    .filter(each => each.getBoundingClientRect().right > document.documentElement.clientWidth
        || each.getBoundingClientRect().left < 0)
    .map(each => each.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def tab():
    with chromium_tab() as opened:
        yield opened


@pytest.fixture
def visit(tab, tmp_path):
    """Opens a page. Fails if it logs an error, asks for anything, or has a link to nowhere."""
    file, trouble = tmp_path / "report.html", []
    listeners = {
        "pageerror": lambda error: trouble.append(error),
        "console": lambda message: message.type == "error" and trouble.append(message.text),
        "request": lambda request: request.url != file.as_uri() and trouble.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_page(html, width=1100, media="screen", scheme="light", height=700):
        file.write_bytes(html)
        tab.set_viewport_size({"width": width, "height": height})
        tab.emulate_media(media=media, color_scheme=scheme)
        tab.goto(file.as_uri())
        assert tab.evaluate(DEAD_LINKS) == []
        return tab

    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert trouble == []


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    """Sixteen days from 1 October. `docs` breaks on the 13th, and `sales` always was broken."""
    teams = [Team("docs", 8, broken=(12, 99)), Team("sales", 8, broken=(0, 99)), Team("ops", 4)]
    return write_csv(tmp_path_factory.mktemp("gateway") / "log.csv", month(teams, days=16))


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    lines = exchanges(agent_loop(4, timestamp="system"))
    return write_lines(tmp_path_factory.mktemp("agent") / "log.jsonl", lines)


def test_the_bars_of_the_bill_are_to_scale(visit):
    result = report(finding())

    page = visit(report_html(result, charts(result)))

    spent, uncached, fixed = (bar.bounding_box() for bar in page.locator(".bill .bar").all())
    assert fixed["width"] / spent["width"] == pytest.approx(7.9 / 41.2, abs=0.01)
    assert uncached["width"] / spent["width"] == pytest.approx(35.1 / 41.2, abs=0.01)
    assert page.locator("mark").all_inner_texts() == ["02", "23"]
    assert "410 of 412" in page.inner_text("#notes")


@pytest.mark.parametrize("flags", [(), ("--by", "team")])
def test_from_a_change_to_its_apps_hit_rate_and_on_to_its_finding(visit, gateway, flags):
    page = visit(html_of(gateway, *flags))
    assert "It came with release bad." in page.inner_text("#changes")

    page.locator(".change").get_by_role("link", name="docs", exact=True).click()

    row = page.locator(".row[open]")
    expect(row.locator(".name")).to_have_text("docs")
    expect(row.locator(".mark.drop")).to_have_text("release bad")
    mark = row.locator(".mark.drop").bounding_box()
    day = row.locator("rect[data-hint^='13 Oct 2026']").first
    assert 0 < mark["x"] + mark["width"] / 2 - day.bounding_box()["x"] < day.bounding_box()["width"]
    day.hover()
    expect(page.locator("#hint")).to_contain_text("hit rate 0%")
    assert page.locator(".spark .drop").count() == 1

    row.locator("dd a[href^='#rewritten']").first.click()
    expect(page.locator(".finding :target")).to_contain_text("It explains the drop on 13 Oct.")


def test_from_a_finding_to_its_calls_and_back(visit):
    first = loop(8, cold=[2, 4, 6], session="first")
    paused = loop(4, pauses={3: 7_200}, cold=[3], session="paused")
    page = visit(page_of(first + paused))
    expired = page.locator(".finding", has_text="expired")

    expired.locator("h3").click()
    expired.get_by_text("The 1 call that it hit").click()
    expired.get_by_role("link", name="paused, call 4").click()

    miss = page.locator("tr:target")
    expect(miss).to_be_in_viewport()
    expect(miss).to_contain_text("12,000 tokens after a pause of 2 h log:12")
    miss.get_by_role("link").click()
    expect(expired.locator(":target")).to_be_in_viewport()


def test_from_a_finding_to_its_diff(visit, agent):
    page = visit(html_of(agent))

    assert "Current time" in page.locator(".diff .removed").first.inner_text()
    assert "Current time" in " ".join(page.locator(".diff .added").all_inner_texts())


@pytest.mark.heavy
def test_without_its_script_a_link_still_unfolds_a_finding(visit, demo):
    page = visit(demo.partition(b"<script>")[0])
    assert not page.locator("#finding-2 .fix").is_visible()

    page.evaluate("location.hash = 'finding-2'")

    assert page.evaluate("document.querySelector('#finding-2 .fix').checkVisibility()")


def test_a_recipe_keeps_its_indentation(visit):
    result = report(finding(recipe="Call `it` so:\n\n    f(\n        1,\n    )"))

    assert visit(report_html(result, charts(result))).inner_text(".recipe") == "f(\n    1,\n)"


def test_with_no_content_nothing_of_a_prompt_is_in_the_file(tmp_path):
    traffic = agent_loop(3, timestamp="system") + agent_loop(3, app=1, seed=1, history="edited")
    log = write_lines(tmp_path / "log.jsonl", exchanges(traffic))
    words = "|".join(VOCABULARY)
    quote = re.compile(rf"Current time|(\b({words}) ){{5}}".encode())
    name = coldspot_json("report", log)["findings"][0]["app"]

    assert quote.search(html_of(log))
    assert not quote.search(html_of(log, "--no-content", "--by", "app"))
    assert not quote.search(html_of(log, "--no-content", "--where", f"app={name}"))


def test_a_long_conversation_shows_every_miss_and_its_true_start(visit):
    page = visit(page_of(loop(900, step=300, cold=[2, 450, 899], session="long")))

    assert "14 Dec 12:00 · 900 calls" in page.inner_text(".conversation summary")
    assert page.locator(".conversation .position").all_inner_texts() == ["3", "451", "900"]
    plot = page.locator(".conversation svg").first.bounding_box()
    marks = [mark.bounding_box() for mark in page.locator(".mark.miss").all()]
    shares = [(mark["x"] + mark["width"] / 2 - plot["x"]) / plot["width"] for mark in marks]
    assert shares == pytest.approx([0, 0.5, 1], abs=0.01)


def test_the_bars_of_a_conversation_are_to_scale(visit):
    page = visit(page_of(loop(2, first=10_000, step=20_000, session="s")))

    read, written = (page.locator(f"svg .{n}").bounding_box() for n in ("read", "written"))
    tick = page.locator(".conversation .y", has_text="10k").bounding_box()
    assert read["height"] / written["height"] == pytest.approx(1 / 3, abs=0.01)
    assert read["y"] == pytest.approx(tick["y"], abs=1.5)


def test_the_filter_is_at_the_top(visit, gateway):
    flags = "--where", "team=docs", "--since", "2026-10-03", "--until", "2026-10-14"

    header = visit(html_of(gateway, *flags)).inner_text("header")

    assert "Only calls with team=docs, since 3 Oct 2026, until 14 Oct 2026." in header


def test_a_long_log_has_every_day(visit):
    page = visit(page_of([call(day * DAY, 500_000, output=0) for day in range(130)], by="day"))

    days = page.locator("#groups .name").all_text_contents()
    assert (len(days), days[-1]) == (130, "2027-04-22")
    bars = page.locator("#time figure", has_text="Dollars in each 3 days").locator("rect")
    first, last = (bar.get_attribute("data-hint") for bar in (bars.first, bars.last))
    assert first.startswith("14–16 Dec 2026\nhit rate 0%\nspent $3.")
    assert last.startswith("22 Apr 2027\nhit rate 0%\nspent $1.")


def test_sessions_are_ranked_by_loss_and_have_their_project_and_date(visit):
    dear = loop(9, first=90_000, session="id-1", labels={"project": "shop"})
    lossy = loop(3, cold=[2], start=DAY, session="id-2", labels={"project": "blog"})

    first = visit(page_of(dear + lossy, by="session")).locator("#groups .row").first

    assert first.locator(".name").text_content() == "blog · 15 Dec 12:00 id-2"
    assert first.locator("[data-heading=Lost]").inner_text() == "$0.025"  # 11,000 at $2.30


def test_an_unpriced_model_is_never_free(visit):
    def talk(day):
        fields = {"model": "acme-1", "session": str(day), "labels": {"team": f"t{day % 2}"}}
        return loop(4, cold=[2, 3], start=day * DAY, **fields)

    html = page_of([each for day in range(4) for each in talk(day)], by="session")

    page = visit(html)
    assert page.locator(".conversation .dollars").first.inner_text() == "11K tokens"
    assert "computed 36K tokens · lost 23K tokens" in page.inner_text(".conversation summary")
    assert page.locator("#apps [data-heading=Computed]").first.inner_text() == "72K tokens"
    assert "Tokens computed in each day" in page.inner_text("#time")
    assert b"$" not in html.partition(b"<script")[0]
    assert "price" not in page.inner_text("main").partition("How far to trust")[0].lower()


def test_a_bill_that_leaves_calls_out_says_so_beside_each_sum(visit):
    calls = loop(3, cold=[2], session="s") + loop(2, start=99, session="t", model="acme-1")

    page = visit(page_of(calls, by="day"))

    assert "The dollars leave out 2 unpriced calls. See 1 warning." in page.inner_text("#bill")
    assert page.inner_text("#groups [data-heading=Spent]").startswith("over $")


def test_calls_with_no_time_are_counted_and_said(visit):
    calls = [*loop(2), *loop(2, start=DAY), call(None, 500), call(None, 500)]

    assert "2 calls with no time" in visit(page_of(calls)).inner_text("#time")
    assert "2 calls with no time" in visit(page_of(calls, since=0)).inner_text("header")
    assert "2 calls with no time" in visit(page_of(calls[-2:])).inner_text("#time")


@pytest.mark.parametrize(("width", "media"), [(320, "screen"), (700, "print")])
def test_nothing_sticks_out_of_a_phone_or_a_sheet(visit, gateway, agent, width, media):
    page = visit(html_of(gateway, agent, "--by", "release"), width, media)

    page.evaluate(UNFOLD)

    assert page.evaluate(STICKING_OUT) == page.evaluate(COLLIDING) == []
    assert page.locator("[data-heading=Calls]").first.is_visible()


@pytest.mark.heavy
@pytest.mark.parametrize("width", [320, 641, 1280])
def test_marks_are_large_enough_to_touch_and_the_dearest_miss_has_one(visit, width):
    page = visit(page_of(loop(1_200, step=100, cold=range(900, 1_200, 9), session="s")), width)

    marks = page.locator(".mark:visible").all()

    assert len(marks) > 1
    assert all(min(box["width"], box["height"]) >= 24 for box in (m.bounding_box() for m in marks))
    assert page.evaluate(COLLIDING) == []
    max(marks, key=lambda mark: mark.bounding_box()["x"]).click()
    assert page.inner_text("tr:target .position") == "1,198"


@pytest.fixture(scope="module")
def demo():
    return CliRunner().invoke(app, ["demo", "--format", "html"]).stdout_bytes


@pytest.mark.heavy
@pytest.mark.parametrize(("width", "height"), [(1280, 800), (375, 667)])
def test_the_first_fix_is_on_the_first_screen(visit, demo, gateway, width, height):
    for html in demo, html_of(gateway, "--by", "day"):
        page = visit(html, width, height=height)

        expect(page.locator("#bill .first")).to_be_in_viewport(ratio=1)
        expect(page.locator("#finding-1 .fix").first).to_be_in_viewport(ratio=0.5)


def many_short():
    """More faulty conversations than the page draws."""
    return month([Team("docs", 40, broken=(0, 9), misses=0.2)], days=7)


@pytest.mark.heavy
@pytest.mark.parametrize("without", [(), ("session",)])
def test_a_call_that_is_not_drawn_has_the_command_that_draws_it(visit, tmp_path, without):
    log = write_csv(tmp_path / "a log.csv", many_short(), without)
    page = visit(html_of(log))
    page.click("#finding-1 .hit > summary")
    row = page.locator("#finding-1 tr:has(.undrawn)").first
    row.locator("summary").click()
    command = shlex.split(row.locator(".undrawn code").inner_text())
    line = row.locator(".detail code").inner_text().rpartition(":")[2]

    with chdir(tmp_path):
        shown = CliRunner().invoke(app, command[1:]).stdout

    if without:
        assert re.search(rf"^ +{line} \d\d:.*▒", shown, re.MULTILINE)
    else:
        page = visit((tmp_path / "conversation.html").read_bytes())
        assert f"log.csv:{line}" in page.inner_text(".conversation")


def test_with_no_content_a_log_has_its_name_and_no_folder(tmp_path):
    folder = tmp_path / "my home" / "logs" / "private"
    folder.mkdir(parents=True)
    write_csv(folder / "rows.csv", many_short(), ["session"])
    (folder / "empty.jsonl").touch()

    html = html_of(folder.parent, "--no-content").decode()

    assert all(each in html for each in ("<code>rows.csv:", " empty.jsonl: ", "explain logs "))
    assert not any(each in html for each in (tmp_path.name, "my home", "private"))


def test_a_chart_that_leaves_out_what_a_compaction_does_says_so(visit):
    fields = {"first": 400_000, "cold": [2], "session": "s", "agent": "Claude Code", "long": True}

    page = visit(page_of(loop(4, pauses={1: 900, 2: 7_200, 3: 900}, **fields)))

    assert "later calls would read less than is drawn" in page.inner_text(".conversation")
    assert b"idle compaction," not in page_of(loop(4, **fields))


def test_print_unfolds_the_page_in_dark_ink(visit, gateway):
    page = visit(html_of(gateway), scheme="dark")
    last_charts = [page.locator(f"{part} .plot").last for part in (".row", ".conversation")]
    assert not any(chart.evaluate("chart => chart.checkVisibility()") for chart in last_charts)
    expect(page.locator("h1")).to_have_css("color", "rgb(231, 235, 240)")

    page.emulate_media(media="print")

    assert all(chart.evaluate("chart => chart.checkVisibility()") for chart in last_charts)
    expect(page.locator("h1")).to_have_css("color", "rgb(26, 32, 41)")


def test_markup_in_a_finding_stays_text(visit):
    result = report_full_of(MARKUP)
    result.findings[0] = structs.replace(result.findings[0], diff=[DiffLine("added", MARKUP)])

    page = visit(report_html(result, charts(result), by=MARKUP))

    for place in (
        "header",
        "nav",
        "h3",
        ".was",
        ".fix",
        ".diff",
        ".about",
        ".first",
        ".row .name",
        "ul",
    ):
        assert MARKUP in page.inner_text(place)
    assert (page.locator("img").count(), page.evaluate("window.ran")) == (0, None)


def test_markup_in_a_call_or_a_label_stays_text(visit, tmp_path):
    team = Team(MARKUP, 8, broken=(4, 99), broken_with={"release": MARKUP})
    log = write_csv(tmp_path / "log.csv", month([team, replace(team, name="other")], days=8))
    calls = loop(3, cold=[2], session=MARKUP + "\ud800", model=MARKUP)

    assert MARKUP in visit(html_of(log)).locator(".mark.drop").first.text_content()
    page = visit(page_of(calls))
    page.locator(".conversation rect").first.hover()

    assert MARKUP in page.inner_text(".conversation summary")
    expect(page.locator("#hint")).to_contain_text(MARKUP)
    assert (page.locator("img").count(), page.evaluate("window.ran")) == (0, None)


def test_a_page_with_no_price_no_finding_and_no_chart_says_so(visit):
    unpriced = report(cost_usd=None, no_cache_usd=None, saving_usd=0.0, expected_usd=None)

    said = visit(report_html(unpriced, charts(unpriced))).inner_text("body")

    assert "Computed" in said
    assert "No cache fault found" in said
    assert "$" not in said


def test_a_long_list_shows_its_top_and_says_so(visit):
    def talk(number):
        return loop(3, cold=[2], session=str(number), labels={"team": str(number)})

    page = visit(page_of([each for number in range(101) for each in talk(number)]))

    assert page.locator(".finding .part").count() == page.locator("#apps .row").count() == 100
    assert page.locator(".finding .part:visible").count() == 11
    assert page.inner_text("main").count("The first 100 of 101.") == 2
    assert "of 101 conversations" in page.inner_text("#calls")


def test_real_agent_logs_fit_a_phone(visit, shared_data):
    page = visit(html_of(shared_data / "logs/pi", "--by", "session"), 320)

    page.evaluate(UNFOLD)

    assert page.locator(".mark.miss").count()
    assert page.evaluate(STICKING_OUT) == page.evaluate(COLLIDING) == []
