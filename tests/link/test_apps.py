"""Which conversations are of one app, what it is called, and the key that it keeps."""

import random
from dataclasses import replace

import pytest

from tests.support import fleets
from tests.support.command import coldspot_json
from tests.support.traffic import (
    TOOLS,
    agent_loop,
    lone_calls,
    prose,
    text,
    tool,
    with_fields,
    write_log,
)


def loop(**switches):
    return agent_loop(3, result_tokens=50, markers="system+auto", **switches)


def briefed(system, seed, tools=(), turns=2):
    traffic = agent_loop(turns, result_tokens=50, seed=seed, start=60 * seed)
    return with_fields(traffic, lambda _: {"system": [text(system)], "tools": list(tools)})


def labelled(traffic, **labels):
    return [replace(request, line={"labels": labels}) for request in traffic]


@pytest.fixture
def apps(log):
    def calls_by_app(traffic, *flags, **options):
        write_log(log, traffic, **options)
        groups = coldspot_json("report", log, "--by", "app", *flags)["groups"]
        return {group["key"]: group["totals"]["calls"] for group in groups}

    return calls_by_app


@pytest.mark.parametrize(("shared", "count"), [(550, 1), (450, 2)])
def test_prompts_are_of_one_app_if_half_of_their_text_is_the_same(shared, count, apps):
    systems = [f"{prose('shared', shared)}\n{prose(own, 1000 - shared)}" for own in "ab"]

    assert len(apps(briefed(systems[0], 0) + briefed(systems[1], 1))) == count


def test_text_without_punctuation_may_change_in_between(apps):
    words = prose("rules", 1000).replace(".", "").replace("\n", " ")
    traffic = [r for seed in range(3) for r in briefed(f"run {seed} {words}", seed)]

    assert list(apps(traffic).values()) == [6]


def test_tenants_with_a_tool_of_their_own_are_one_app(apps):
    tools = [[*TOOLS, tool(f"crm_{seed}")] for seed in range(20)]
    traffic = [r for seed in range(20) for r in briefed(prose("brief", 300), seed, tools[seed])]

    assert list(apps(traffic).values()) == [40]


@pytest.mark.parametrize(
    ("template", "users", "count"), [(60, 4, 1), (60, 3, 3), (20, 4, 4)], ids=str
)
def test_a_short_template_around_search_results_is_one_app(template, users, count, apps):
    systems = [f"{prose('template', template)}\n{prose(seed, 1000)}" for seed in range(users)]
    traffic = [r for seed, system in enumerate(systems) for r in briefed(system, seed)]

    assert len(apps(traffic)) == count


@pytest.mark.parametrize("long_ones", [1, 6])
def test_search_results_may_be_shorter_than_their_template_or_longer(long_ones, apps):
    found = [prose(seed, 2000 if seed < long_ones else 200) for seed in range(12)]
    systems = [f"{prose('template', 600)}\n{results}" for results in found]

    assert len(apps([r for seed, each in enumerate(systems) for r in briefed(each, seed)])) == 1


def test_search_results_may_come_up_again(apps):
    draw = random.Random(0)
    found = ["\n".join(prose(page, 500) for page in draw.sample(range(20), 3)) for _ in range(30)]
    systems = [f"{prose('template', 600)}\n{results}" for results in found + found[:5]]

    assert len(apps([r for seed, each in enumerate(systems) for r in briefed(each, seed)])) == 1


def test_a_footer_that_all_prompts_end_in_joins_no_apps(apps):
    searches = [f"{prose(app, 600)}\n{prose((app, i), 2000)}" for app in "ab" for i in range(5)]
    fixed = [prose(app, 600) for app in "cdef" for _ in range(2)]
    systems = [f"{each}\n{prose('footer', 100)}" for each in searches + fixed]

    assert len(apps([r for seed, each in enumerate(systems) for r in briefed(each, seed)])) == 6


def test_the_same_tools_make_no_template(apps):
    assert len(apps([r for app in range(5) for r in loop(app=app, seed=app, start=app)])) == 5


@pytest.mark.parametrize("bodies", [True, False])
@pytest.mark.parametrize(
    ("label", "count"), [("team", 2), ("service", 2), ("release", 1), ("user", 1), ("branch", 1)]
)
def test_only_an_owners_label_splits_an_app(label, count, bodies, apps):
    traffic = labelled(loop(), **{label: "a"}) + labelled(loop(seed=1, start=5), **{label: "b"})

    assert len(apps(traffic, bodies=bodies)) == count


def test_calls_that_resemble_nothing_are_one_app(apps):
    assert apps(lone_calls(5) + loop())["one-off calls"] == 5


def test_names_are_short_and_differ_though_the_prompts_start_alike(apps):
    start = "You are a helpful assistant who answers the questions of our customers with care."
    traffic = [r for seed in range(3) for r in briefed(f"{start}\n{prose(seed, 600)}", seed)]
    traffic += [r for seed in range(3) for r in briefed(f"{start}\n{prose(seed, 600)}", 3 + seed)]

    names = apps(traffic)

    assert list(names.values()) == [4, 4, 4]
    assert all(name.startswith("You are a helpful") and len(name) <= 60 for name in names)
    assert not any("helpful" in name for name in apps(traffic, "--no-content"))


def test_a_filter_takes_an_apps_name(log):
    write_log(log, loop(timestamp="system") + loop(app=1, seed=1, tools="shuffled"))
    findings = coldspot_json("report", log)["findings"]

    for finding in findings:
        own = coldspot_json("report", log, "--where", f"app={finding['app']}")
        assert [each["id"] for each in own["findings"]] == [finding["id"]]
        assert own["totals"]["calls"] == 3
    assert len(findings) == 2


def test_a_key_survives_fixes_other_apps_and_no_content(log):
    def key(traffic, *flags):
        findings = coldspot_json("report", write_log(log, traffic), *flags)["findings"]
        return next(each["app_key"] for each in findings if each["cause"] == "block_removed")

    broken = loop(reminder="deleted", timestamp="system", tools="shuffled", keys="schemas")
    mended = loop(reminder="deleted", seed=1)

    assert key(broken) == key(mended) == key(mended + loop(app=1)) == key(broken, "--no-content")
    assert key(broken) != key(loop(reminder="deleted", app=1))


@pytest.mark.parametrize("markers", ["none", "system+auto"])
def test_conversations_whose_first_message_changes_are_not_split(markers, tmp_path):
    """Their second calls come among other openings, and share no message with their own."""
    traffic = fleets.app("shop", ["first message", "no label"], markers=markers, conversations=5)

    report = coldspot_json("report", write_log(tmp_path / "log.jsonl", traffic.faulty))

    assert report["totals"]["conversations"] == 5
