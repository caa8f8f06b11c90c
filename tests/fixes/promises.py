"""Hold `coldspot fix` to its word, by the tests' own model of the provider."""

from collections import Counter

from pytest import approx

from tests.capture.commands import run
from tests.support.command import coldspot_json
from tests.support.fleets import repaired
from tests.support.provider import bill
from tests.support.rendering import render, words
from tests.support.traffic import VOCABULARY, write_log


def fix(log, traffic, *flags):
    """What `fix` promises, and the traffic as it has repaired it."""
    requests = log.with_name("repaired.jsonl")
    promise = coldspot_json("fix", log, "--requests", requests, *flags)
    return promise, repaired(requests, traffic)


def own(traffic, app):
    return [request for request in traffic if request.line["labels"]["team"] == app.name]


def reading(request):
    """What the model reads, word by word."""
    pieces = render(request.body, request.api)
    return [(piece.role, word) for piece in pieces for word in words(piece.text)]


def assert_promises_are_kept(apps, folder, left=0.01):
    """`left` is the share of the fixed bill that a second round may still save."""
    sent = sorted((each for app in apps for each in app.faulty), key=lambda each: each.time)
    log = write_log(folder / "log.jsonl", sent)

    promise, fixed = fix(log, sent, "--risk", "review")
    assert [each for each in promise["warnings"] if "stay as they were" in each] == []
    for app in apps:
        saved = bill(app.faulty) - bill(own(fixed, app))
        promised = sum(each["saving_usd"] for each in promise["fixes"] if each["app"] == app.name)
        _assert_paid(promised, app.faulty, own(fixed, app))
        share = 0.6 if "window" in app.faults else 0.9
        by_hand = bill(app.faulty) - bill(app.by_hand)
        assert saved >= share * by_hand - 0.01 * bill(app.faulty), ("by hand", app[:3])
    _assert_converged(left, folder / "repaired.jsonl", write_log(folder / "billed.jsonl", fixed))

    for offered in promise["fixes"] if len(promise["fixes"]) > 1 else ():
        alone, fixed = fix(log, sent, "--only", offered["id"])
        _assert_paid(alone["saving_usd"], sent, fixed)
        assert alone["saving_usd"] >= 0.9 * offered["saving_usd"], offered["id"]
        for app in apps:
            assert app.name == offered["app"] or own(fixed, app) == own(sent, app)

    _assert_risks(log, sent, {each["quality_risk"] for each in promise["fixes"]})


def _assert_paid(promised, sent, fixed):
    saved = bill(sent) - bill(fixed)
    automatic = [each for each in sent if each.terms.cache == "automatic"]
    if automatic in ([], [each for each in fixed if each.terms.cache == "automatic"]):
        assert saved == approx(promised, rel=0.05, abs=1e-9)
    else:
        # A real automatic cache misses now and then, and this one never does. It reads in steps.
        assert 0.8 * saved <= promised <= 1.05 * saved + 0.01 * bill(automatic)


def _assert_converged(left, *logs):
    for log in logs:
        again = coldspot_json("fix", log, "--risk", "review")
        assert again["saving_usd"] < left * again["cost_usd"], ("converges", again["fixes"])
        checked = run("check", log)
        assert checked.exit_code == 0, checked.stdout


def _assert_risks(log, sent, risks):
    for risk in risks - {"review"}:
        promise, fixed = fix(log, sent, "--risk", risk)
        assert all(each["saving_usd"] > 0 for each in promise["fixes"])
        _assert_paid(promise["saving_usd"], sent, fixed)
        for was, now in zip(map(reading, sent), map(reading, fixed), strict=True):
            if risk == "none":
                assert now == was
            assert not _prose(was) - _prose(now)
            assert not _prose(now, "system") - _prose(was, "system")


def _prose(read, role=None):
    """Sorted keys move the punctuation, and a client's new ids are no words of the prompt."""
    return Counter(w for own, w in read if role in (None, own) and w in VOCABULARY and len(w) > 4)
