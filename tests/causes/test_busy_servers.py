"""Many conversations at once, on stand-ins for vLLM: pages of words, least recently used first."""

import re
from collections import OrderedDict
from random import Random

import pytest
from pytest import approx

from tests.support.batches import in_batches
from tests.support.command import coldspot_json
from tests.support.traffic import prose, write_lines

PAGE = 16
words_of = re.compile(r"\w+|\S").findall


def talks(live=6, conversations=12, turns=(3, 8), words=(40, 200), apps=1):
    """Each call's conversation, messages and reply. A conversation that ends makes way for one."""
    draw, waiting, running = Random(0), list(range(conversations)), {}
    while waiting or running:
        while waiting and len(running) < live:
            number = waiting.pop(0)
            system = {"role": "system", "content": prose(("rules", number % apps), 300)}
            running[number] = [system], draw.randint(*turns)
        number = draw.choice(list(running))
        history, left = running.pop(number)
        said, reply = (prose(draw.random(), draw.randint(*words) // part) for part in (1, 3))
        history = [*history, {"role": "user", "content": said}]
        yield number, history, reply
        if left > 1:
            running[number] = [*history, {"role": "assistant", "content": reply}], left - 1


def read_from(cache, prompt, reply, room):
    held = [*prompt, *reply]
    pages = [hash(tuple(held[:end])) for end in range(PAGE, len(held) + 1, PAGE)]
    found = sum(page in cache for page in pages[: (len(prompt) - 1) // PAGE])
    for page in reversed(pages):
        cache[page] = cache.pop(page, None)
    while len(cache) * PAGE > room:
        cache.popitem(last=False)
    return found * PAGE


def served(calls, replica=lambda call, talk: 0, room=10**9, pause=lambda call: 2, server="vllm-1"):
    caches, lines, time = {}, [], 1_800_000_000
    for number, (talk, messages, reply) in enumerate(calls):
        prompt = words_of(" ".join(f"{m['role']} {m['content']}" for m in messages) + " assistant")
        cache = caches.setdefault(replica(number, talk), OrderedDict())
        read = read_from(cache, prompt, words_of(reply), room)
        usage = {
            "prompt_tokens": len(prompt),
            "completion_tokens": len(words_of(reply)) + 1,
            "prompt_tokens_details": {"cached_tokens": read},
        }
        time += pause(number)
        lines.append(
            {
                "timestamp": time,
                "url": "http://10.0.0.7/v1/chat/completions",
                "session": f"talk-{talk}",
                "request": {"model": "desk", "messages": messages},
                "response": {"model": "desk", "usage": usage, "system_fingerprint": server},
            }
        )
    return lines


def read_in(lines):
    return sum(
        each["response"]["usage"]["prompt_tokens_details"]["cached_tokens"] for each in lines
    )


def at_random(replicas):
    return lambda call, talk: Random(call).randrange(replicas)


def sticky(replicas):
    return lambda call, talk: talk % replicas


@pytest.fixture
def report(tmp_path):
    return lambda lines: coldspot_json("report", write_lines(tmp_path / "log", lines))


def causes(report):
    return [finding["cause"] for finding in report["findings"]]


@pytest.mark.parametrize(
    ("cause", "traffic", "faulty", "sound"),
    [
        ("evicted", {}, {"room": 3000}, {}),
        ("scattered", {}, {"replica": at_random(2)}, {"replica": sticky(2)}),
        ("scattered", {"conversations": 24}, {"replica": at_random(8)}, {"replica": sticky(8)}),
    ],
)
def test_a_busy_deployments_fault_is_priced_and_casts_no_doubt(
    report, cause, traffic, faulty, sound
):
    before, after = (served(talks(**traffic), **setup) for setup in (faulty, sound))

    found = report(before)

    assert causes(found) == [cause]
    assert found["totals"]["saving_tokens"] == approx(read_in(after) - read_in(before), rel=0.2)
    assert found["warnings"] == []


def test_a_full_caches_reads_fit_older_prompts_only_by_chance(report):
    """Two conversations take turns, and each pushes out the other's tail."""
    calls = sorted(talks(2, 2, turns=(22, 22), words=(30, 60)), key=lambda c: (len(c[1]), c[0]))

    assert causes(report(served(calls, room=1600))) == ["evicted"]


def test_misses_that_nothing_explains_still_cast_doubt(report):
    lines = served(talks(live=1, turns=(4, 4)), replica=lambda call, talk: call % 5)

    found = report(lines)

    assert causes(found) == ["provider_miss"]
    assert "replicas may take turns" in found["findings"][0]["fix"]
    assert "take savings as rough" in found["warnings"][0]


def test_a_cut_log_has_the_same_evictions(tmp_path):
    log = write_lines(tmp_path / "log", served(talks(conversations=30), room=2500))

    whole, cut = coldspot_json("report", log), in_batches("report", log, batch_bytes=250_000)

    # A batch with a single miss cannot tell it from a restart, so a few may stay unexplained.
    assert causes(cut)[:1] == causes(whole) == ["evicted"]
    assert cut["totals"]["saving_tokens"] == approx(whole["totals"]["saving_tokens"], rel=0.05)


def test_a_server_that_leaves_out_only_its_zeros_hides_nothing(report):
    lines = served(talks(apps=12), room=2500)
    told = report(lines)
    for usage in (line["response"]["usage"] for line in lines):
        if not usage["prompt_tokens_details"]["cached_tokens"]:
            usage["prompt_tokens_details"] = None

    found = report(lines)

    assert found["totals"]["saving_tokens"] == told["totals"]["saving_tokens"] > 0
    assert found["warnings"] == told["warnings"]


def test_counts_with_sessions_show_evictions(report):
    lines = served(talks(), room=2500)
    for line in lines:
        del line["request"]

    [finding] = report(lines)["findings"]

    assert finding["cause"] == "evicted"
    assert finding["saving_tokens"] == approx(read_in(served(talks())) - read_in(lines), rel=0.25)


def test_apps_whose_calls_stand_alone_evict_each_other(report):
    calls = list(talks(live=1, conversations=40, turns=(1, 1), words=(30, 40), apps=2))
    lines = served(calls, room=450, server="fp_ollama")

    found = report(lines)

    assert causes(found) == ["evicted", "evicted"]
    assert "OLLAMA_NUM_PARALLEL=2" in found["findings"][0]["fix"]
    assert found["totals"]["saving_tokens"] == approx(
        read_in(served(calls)) - read_in(lines), rel=0.2
    )


def test_slots_are_counted_over_all_apps(report):
    lines = served(talks(4, 4, turns=(12, 12), apps=2), room=3000, server="fp_ollama")

    for finding in report(lines)["findings"]:
        assert "OLLAMA_NUM_PARALLEL=4" in finding["fix"]
    assert causes(report(lines)) == ["evicted", "evicted"]


@pytest.mark.parametrize(("live", "replicas"), [(1, 8), (30, 20)])
def test_each_replica_may_compute_the_shared_start_once(report, live, replicas):
    found = report(served(talks(live, 30, turns=(4, 4), words=(30, 60)), sticky(replicas)))

    assert (found["findings"], found["warnings"]) == ([], [])


def test_openings_that_keep_missing_are_no_cold_starts(report):
    lines = served(talks(1, 16, turns=(2, 2)), replica=lambda call, talk: talk)

    assert report(lines)["findings"]


def test_one_restart_is_no_eviction(report):
    [finding] = report(served(talks(), replica=lambda call, talk: call > 30))["findings"]

    assert finding["cause"] == "provider_miss"
    assert "restart" in finding["fix"]


@pytest.mark.parametrize(("conversations", "turns"), [(1, 6), (5, 8)])
def test_a_few_calls_that_fail_over_are_no_scattering(report, conversations, turns):
    calls = talks(1, conversations, turns=(turns, turns))

    found = report(served(calls, replica=lambda call, talk: call % 8 == 4))

    assert "scattered" not in causes(found)


def test_a_model_that_is_unloaded_in_pauses_gets_its_servers_setting(report):
    calls = list(talks(live=1, conversations=6, turns=(6, 6)))
    lines = served(
        calls,
        replica=lambda call, talk: call // 4,
        pause=lambda call: 20 if call % 4 else 600,
        server="fp_ollama",
    )

    assert "OLLAMA_KEEP_ALIVE" in report(lines)["findings"][0]["fix"]


def test_an_entry_may_outlast_any_pause(report):
    found = report(served(talks(2, 4), pause=lambda call: 5000))

    assert (found["findings"], found["warnings"]) == ([], [])
