"""`--fix FILE`: a fixes file that `coldspot fix` has made, applied to live requests."""

import json
import re
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from pytest import approx

from coldspot.capture import base_urls
from coldspot.capture.fixing import FileFixer
from coldspot.fixes.file import read_fixes
from coldspot.providers import Catalog
from tests.capture.clients import eventually, lines
from tests.capture.commands import COLDSPOT, ask, run, started
from tests.support.gateways import edited
from tests.support.provider import OPUS, SONNET, Request, bill
from tests.support.traffic import agent_loop, exchanges, lone_calls, prose, write_lines
from tests.support.wire import convert, url

pytestmark = pytest.mark.usefixtures("project")

FIXES = Path("fixes.toml")
STAMPED = agent_loop(5, timestamp="system")
LATER = agent_loop(5, timestamp="system", seed=1, start=9000)


def learn(traffic, *flags, risk="low", **labels):
    log = write_lines(Path("before.jsonl"), (e | {"labels": labels} for e in exchanges(traffic)))
    assert run("fix", log, "--output", FIXES, "--risk", risk, *flags).exit_code == 0
    return FileFixer(read_fixes(FIXES), Catalog(), risk)


def through(fixer, traffic, **labels):
    """The traffic as it reaches the provider."""
    sent = []
    for each in traffic:
        new = fixer.rewrite(url(each), {}, json.dumps(each.body).encode(), labels)
        sent.append(Request(json.loads(new.body), each.time, each.api, each.model) if new else each)
    return sent


def content(traffic):
    def unmarked(holder):
        return {key: value for key, value in holder.items() if key != "cache_control"}

    return [json.loads(json.dumps(each.body), object_hook=unmarked) for each in traffic]


@pytest.mark.parametrize("api", ["messages", "converse", "chat", "responses", "gemini"])
@pytest.mark.parametrize(
    ("fault", "mended"),
    [({"timestamp": "system"}, {"timestamp": "last"}), ({"tools": "shuffled"}, {})],
)
def test_a_later_conversation_pays_what_a_mended_client_would(api, fault, mended):
    joins_a_result = "timestamp" in fault and api in ("converse", "gemini")
    fixer = learn(convert(agent_loop(5, **fault), api), risk="review" if joins_a_result else "low")
    later = {"turns": 5, "seed": 1, "start": 9000}

    sent = through(fixer, convert(agent_loop(**later, **fault), api))

    assert bill(sent) <= 1.02 * bill(convert(agent_loop(**later, **mended), api))
    assert (fixer.news(), fixer.idle()) == ([], [])


def test_another_app_is_left_alone_and_the_idle_fix_is_named():
    fixer, other = learn(STAMPED), agent_loop(3, timestamp="system", app=1)

    assert through(fixer, other) == other
    [idle] = fixer.idle()
    assert "no call was of the app" in idle


@pytest.mark.parametrize(
    ("learnt", "live", "is_applied"),
    [
        ({"team": "a"}, {"team": "a", "release": "2"}, True),
        ({"team": "a"}, {"team": "b"}, False),
        ({"team": "a"}, {}, False),
        ({}, {"service": "b"}, False),
    ],
)
def test_another_owners_calls_are_of_another_app(learnt, live, is_applied):
    assert (through(learn(STAMPED, **learnt), LATER, **live) != LATER) is is_applied


@pytest.mark.parametrize(
    ("traffic", "flags", "reason"),
    [
        (agent_loop(9, tools="changing"), ["--risk=review"], "more than the request in hand"),
        (agent_loop(5, ids="regenerated"), [], "more than the request in hand"),
        (STAMPED, ["--no-content"], "without content"),
        (lone_calls(), [], "share no text"),
        (agent_loop(3), [], "holds no fix"),
    ],
)
def test_what_cannot_be_applied_is_named_at_once(traffic, flags, reason):
    fixer = learn(traffic, *flags)

    assert [reason in each for each in fixer.news()] == [True]
    assert through(fixer, traffic) == traffic


def test_a_fix_that_needs_review_takes_with_it_the_marker_that_pays_only_beside_it():
    traffic = agent_loop(5, timestamp="system", markers="none")
    learn(traffic)
    FIXES.write_text(FIXES.read_text().replace('risk = "low"', 'risk = "review"'))
    fixer = FileFixer(read_fixes(FIXES), Catalog())

    risky, marker = fixer.news()

    assert "`review`" in risky
    assert marker.startswith("no_marker") and "only together with volatile_text" in marker
    assert through(fixer, traffic) == traffic


def test_a_refused_fix_takes_with_it_the_marker_that_pays_only_beside_it():
    traffic = agent_loop(5, timestamp="system", markers="none")
    fixer = learn(traffic)
    assert bill(through(fixer, traffic)) < bill(traffic)

    ids = [each.id for each in read_fixes(FIXES) if each.cause == "volatile_text"]
    fixer.refused(ids, url(traffic[0]), {}, json.dumps(traffic[0].body).encode())

    assert through(fixer, traffic) == traffic


def test_a_review_fix_is_named_and_waits_for_its_flag():
    traffic = convert(STAMPED, "converse")
    willing = learn(traffic, risk="review")
    wary = FileFixer(read_fixes(FIXES), Catalog())

    assert ["needs --risk review" in each for each in wary.news()] == [True]
    assert through(wary, traffic) == traffic != through(willing, traffic)


def test_a_stated_risk_is_not_trusted():
    traffic = convert(STAMPED, "converse")
    learn(traffic, risk="review")
    FIXES.write_text(FIXES.read_text().replace('risk = "review"', 'risk = "none"'))
    fixer = FileFixer(read_fixes(FIXES), Catalog())

    assert through(fixer, traffic) == traffic
    assert ["`review` there" in each for each in fixer.news()] == [True]


def with_first_line(traffic, line):
    def edit(body, index):
        body["system"][0]["text"] = f"{line(index)}\n{body['system'][0]['text']}"

    return edited(traffic, edit)


@pytest.mark.parametrize(("model", "is_bound"), [(OPUS, True), (SONNET, False)])
def test_a_line_that_sometimes_repeats_is_not_dropped_from_behind_bound_thinking(model, is_bound):
    traffic = with_first_line(agent_loop(6, model=model), lambda n: f"Time: 09:0{n // 2}")

    fixer = learn(traffic)

    assert ["more than the request in hand" in each for each in fixer.news()] == [True] * is_bound
    assert (through(fixer, traffic) == traffic) is is_bound


def reworded(traffic, old="Current time:", new="The clock says"):
    def edit(body, _):
        assert old in body["system"][0]["text"]
        body["system"][0]["text"] = body["system"][0]["text"].replace(old, new)

    return edited(traffic, edit)


class TestStale:
    @pytest.mark.parametrize("new", ["The clock says", "Be kind.\nCurrent time:"])
    def test_it_is_said_on_the_twentieth_call_in_a_row_and_once(self, new):
        fixer, changed = learn(STAMPED), reworded(LATER[:1], new=new)
        [entry] = read_fixes(FIXES)

        through(fixer, changed * 19 + LATER[:1] + changed * 19)
        assert fixer.news() == []
        through(fixer, changed)
        [warning] = fixer.news()
        through(fixer, LATER[:1] + changed * 20)

        assert warning.startswith(f"{entry.id} is stale") and entry.app[:12] not in warning
        assert (fixer.news(), fixer.counts()) == ([], {entry.id: (2, 59)})

    def test_another_apps_calls_do_not_count(self):
        fixer = learn(STAMPED, team="a")

        through(fixer, agent_loop(1, timestamp="system", app=1) * 20, team="a")
        through(fixer, LATER[:1] * 20, team="b")

        assert (fixer.news(), list(fixer.counts().values())) == ([], [(0, 0)])

    def test_a_fix_that_has_nothing_to_do_is_not_stale(self):
        fixer = learn(agent_loop(5, tools="shuffled"))

        through(fixer, through(fixer, agent_loop(1, tools="shuffled")) * 20)

        [count] = fixer.counts().values()
        assert fixer.news() == [] and count.not_applied >= 20

    @pytest.mark.parametrize(("ending", "is_stale"), [("in short", False), ("at length", True)])
    def test_a_marker_is_stale_once_the_words_before_it_are_gone(self, ending, is_stale):
        def tickets(ending):
            def edit(body, index):
                body["system"][0]["text"] += f"\nAnswer this {ending}:\n{prose(index, 300)}"

            return edited([agent_loop(1, seed=n, start=20 * n)[0] for n in range(20)], edit)

        fixer = learn(tickets("in short"))
        assert "seams" in FIXES.read_text()

        through(fixer, tickets(ending))

        assert any("is stale" in each for each in fixer.news()) is is_stale

    def test_a_missing_label_is_named(self):
        fixer = learn(STAMPED, team="search")

        through(fixer, LATER[:1] * 20)

        assert ["labelled team=search" in each for each in fixer.news()] == [True]


class TestRefusal:
    THINKING = agent_loop(4, thinking="kept", tools="shuffled", seed=1)

    def refuse(self, fixer, request):
        ids = [entry.id for entry in read_fixes(FIXES)]
        fixer.refused(ids, url(request), {}, json.dumps(request.body).encode())

    def test_of_a_conversation_that_began_before_the_fix_spares_only_that_one(self):
        fixer = learn(agent_loop(5, tools="shuffled"))
        newer = agent_loop(4, thinking="kept", tools="shuffled", seed=2)

        self.refuse(fixer, self.THINKING[1])

        assert through(fixer, self.THINKING[2:]) == self.THINKING[2:]
        assert len({json.dumps(each.body["tools"]) for each in through(fixer, newer)}) == 1
        assert fixer.news() == []

    def test_of_another_leaves_the_fix_to_conversations_that_are_bound_to_it(self):
        fixer = learn(agent_loop(5, tools="shuffled"))
        [opening] = through(fixer, self.THINKING[:1])
        plain = agent_loop(3, tools="shuffled", seed=3)

        self.refuse(fixer, plain[0])

        assert through(fixer, plain) == plain
        assert through(fixer, self.THINKING[1:2])[0].body["tools"] == opening.body["tools"]


def test_markers_still_move_around_bound_thinking():
    traffic = agent_loop(5, thinking="kept", markers="none")

    sent = through(learn(traffic), traffic)

    assert content(sent) == content(traffic)
    assert bill(sent) == approx(bill(agent_loop(5, thinking="kept")), rel=0.02)


def test_what_cannot_be_rewritten_goes_as_it_is():
    fixer, address = learn(STAMPED), url(STAMPED[1])
    body = json.dumps(STAMPED[1].body).encode()

    for broken in body[:-9], b"[]", b'{"model": "m", "messages": 7}':
        assert fixer.rewrite(address, {}, broken, {}) is None
    assert fixer.rewrite(address, {"authorization": "AWS4-HMAC-SHA256 …"}, body, {}) is None
    assert ["signed" in each for each in fixer.news()] == [True]


SEND = """
import json, os, urllib.request
for body in json.load(open("bodies.json")):
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode())).read()
"""


def received(upstream):
    return [Request(json.loads(sent.body), 20 * n) for n, sent in enumerate(upstream.received)]


def test_run_lowers_the_bill_of_a_program_that_has_no_coldspot(upstream, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in base_urls.DEFAULTS:
        monkeypatch.setenv(name, upstream.url)
    learn(STAMPED, team="search")
    venv.create("venv", symlinks=True)
    Path("bodies.json").write_text(json.dumps([each.body for each in LATER]))
    command = [COLDSPOT, "run", "--fix", FIXES, "--label", "team=search", "venv/bin/python"]

    done = subprocess.run([*command, "-c", SEND], capture_output=True, text=True, timeout=120)

    assert "5 calls recorded in coldspot.jsonl, 5 of them with fixes" in done.stderr
    assert bill(received(upstream)) <= 1.02 * bill(agent_loop(5, timestamp="last", seed=1))
    [entry] = read_fixes(FIXES)
    assert [line["fixes"] for line in lines(Path("coldspot.jsonl"))] == [[entry.id]] * 5


def test_the_proxy_lowers_the_bill(upstream):
    learn(STAMPED)

    with started(upstream, Path("after.jsonl"), "--fix", FIXES) as proxy:
        for request in LATER:
            with ask(proxy.url, body=json.dumps(request.body)) as response:
                response.read()

    assert bill(received(upstream)) <= 1.02 * bill(agent_loop(5, timestamp="last", seed=1))


@pytest.mark.parametrize("flags", [[], ["--no-content"]])
def test_the_proxy_counts_by_fix_and_by_app_and_tells_of_a_stale_fix(upstream, flags):
    learn(STAMPED)
    [entry] = read_fixes(FIXES)
    traffic = LATER[:2] + agent_loop(3, app=1) + reworded(LATER[:1]) * 20

    with started(upstream, Path("after.jsonl"), "--fix", FIXES, *flags) as proxy:
        for request in traffic:
            with ask(proxy.url, body=json.dumps(request.body)) as response:
                response.read()
        eventually(lambda: proxy.count("coldspot_calls_total") == 25)
        with ask(proxy.url, "/metrics", None) as response:
            served = response.read().decode()

        assert f"{entry.id} is stale" in proxy.process.stderr.readline()
        assert proxy.count("coldspot_fixes_total", fix=entry.id, outcome="applied") == 2
        assert proxy.count("coldspot_fixes_total", fix=entry.id, outcome="not_applied") == 20
    assert re.findall(r'calls_total{app="[0-9a-f]{8}",.*} (\d+)', served) == ["22", "3"]


def test_run_tells_of_a_stale_fix_while_the_program_runs(aimed_at_upstream):
    learn(STAMPED)
    Path("bodies.json").write_text(json.dumps([each.body for each in reworded(LATER[:1])] * 21))
    program = f"{SEND}\nimport sys; print('done', file=sys.stderr)"
    command = [COLDSPOT, "run", "--fix", FIXES, sys.executable, "-c", program]

    said = subprocess.run(command, capture_output=True, text=True, timeout=120).stderr

    assert [each.count("is stale") for each in said.split("done\n")] == [1, 0]


def test_a_bad_file_stops_run_before_the_program_starts():
    FIXES.write_text("version = 1\n[[fixes]\n")

    result = run("run", "--fix", FIXES, "touch", "started")

    assert (result.exit_code, Path("started").exists()) == (2, False)
    assert "fixes.toml:2" in result.stderr
