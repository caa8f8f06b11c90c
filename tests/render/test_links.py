"""The page's links and its print, in Chromium and in Firefox."""

import subprocess

import pytest

from tests.render.browsers import chromium, firefox, installed
from tests.render.pages import html_of, page_of
from tests.support.counted import loop
from tests.support.traffic import agent_loop, prose, with_fields, write_log

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module", params=[chromium, firefox])
def browser(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("home")) as started:
        yield started


@pytest.fixture
def saved(tmp_path):
    def address(html):
        (tmp_path / "report.html").write_bytes(html)
        return (tmp_path / "report.html").as_uri()

    return address


def in_view(browser, selector):
    """The text of each such element that is unfolded and starts on the screen."""
    return browser.value(f"""[...document.querySelectorAll({selector!r})]
        .filter(each => each.checkVisibility() && each.getBoundingClientRect().top >= 0
            && each.getBoundingClientRect().top < innerHeight)
        .map(each => each.innerText)""")


def talk(team, session, first=10_000, **more):
    return loop(4, first=first, cold=[2], session=session, labels={"team": team}, **more)


def two_faults():
    return talk("ads", "large", 50_000) + talk("web", "paused", pauses={2: 900})


def test_a_finding_by_its_number_has_its_fix_unfolded(browser, saved):
    address = saved(page_of(two_faults()))
    browser.open(address)
    assert in_view(browser, "#finding-2 .fix") == []

    browser.open(f"{address}#finding-2")

    [fix] = in_view(browser, "#finding-2 .fix")
    assert "lifetime" in fix


@pytest.mark.parametrize("clicked", ["h3", ".self"])
def test_an_opened_findings_address_outlasts_other_findings(browser, saved, clicked):
    browser.open(saved(page_of(two_faults())))
    browser.click(f"#finding-2 {clicked}")
    copied = browser.value("location.href")

    # Another team now has the same fault, and more of it. That changes its id and its place.
    saved(page_of(talk("new", "dear", 900_000, pauses={2: 900}, start=-9_000) + two_faults()))
    browser.open(copied)

    [part] = in_view(browser, ":target[open] > summary")
    assert part.startswith("web")


def test_a_findings_address_outlasts_a_change_to_its_prompt(browser, saved, tmp_path):
    def page(rules):
        def system(turn):
            return {"system": f"Current time: 09:0{turn}\n{rules}"}

        return html_of(write_log(tmp_path / "log.jsonl", with_fields(agent_loop(3), system)))

    browser.open(saved(page(prose("rules", 2_000))))
    browser.click(".finding .self")
    copied = browser.value("location.href")

    edited = page(prose("others", 2_000))
    assert copied.partition("#")[2].encode() not in edited
    saved(edited)
    browser.open(copied)

    assert browser.value("scrollY") > 0
    assert in_view(browser, ".finding .fix")


@pytest.mark.parametrize("session", ["paused", None])
def test_an_opened_conversations_address_outlasts_other_calls(browser, saved, session):
    def calls():
        return talk("ads", "large", 50_000) + talk("web", session, start=3_600)

    browser.open(saved(page_of(calls())))
    browser.click(".conversation:not([open]) b")
    copied = browser.value("location.href")

    saved(page_of(talk("new", "dear", 900_000, start=-9_000) + calls()))
    browser.open(copied)

    [summary] = in_view(browser, ".conversation[open]:target > summary")
    assert "web · 14 Dec 13:00" in summary


def test_each_finding_leads_to_its_own_line_of_a_call_that_has_two(browser, saved, tmp_path):
    traffic = agent_loop(4, timestamp="system", tools="shuffled")
    address = saved(html_of(write_log(tmp_path / "log.jsonl", traffic)))
    lines = []
    for rank in 1, 2:
        browser.open(f"{address}#finding-{rank}")
        browser.click(f"#finding-{rank} .hit > summary")
        browser.click(f"#finding-{rank} .misses a")

        [line] = in_view(browser, "tr:target .which")
        lines.append(line)
        call = browser.value("document.querySelector('tr:target .position').innerText")
        assert browser.value("document.querySelector('#calls').innerText").count(f"\n{call}\t") == 2

    assert [line[:2] for line in lines] == ["1.", "2."]


def test_print_has_all_that_is_folded_but_the_lists_of_calls(browser, saved):
    browser.open(saved(page_of(two_faults())))

    command = [installed("pdftotext"), "-", "-"]
    printed = " ".join(subprocess.check_output(command, input=browser.pdf()).decode().split())

    assert "pays for its dearer writes" in printed
    assert printed.count("Input tokens as sent") == 2
    assert printed.count("Hit rate in each") >= 2
    assert "that it hit" not in printed
