"""`plan`'s hit rate at each size of cache, against a cache that really evicts."""

from collections import OrderedDict
from random import Random

import pytest
from click.testing import CliRunner

from coldspot.cli import app
from tests.support.command import coldspot_json
from tests.support.traffic import agent_loop, exchanges, questions, write_lines, write_log
from tests.support.wire import convert


def chats(seed, block, calls=400, system=2):
    """Conversations that share a system prompt, grow, and sometimes go back a few blocks."""
    draw, talks, lines = Random(seed), [], []
    for number in range(calls):
        if not talks or draw.random() < 0.25:
            talks.append(list(range(system)))
        ids = draw.choice(talks)
        if draw.random() < 0.2:
            del ids[max(system, len(ids) - 3) :]
        # Few ids, so that equal blocks also follow different prefixes.
        ids += [draw.randrange(100, 400) for _ in range(draw.randint(1, 12))]
        tokens = len(ids) * block - draw.randrange(block)
        lines.append({"timestamp": number, "input_length": tokens, "hash_ids": list(ids)})
    return lines


def tokens_read(lines, block, size):
    cache, read = OrderedDict(), 0
    for line in lines:
        ids = line["hash_ids"]
        prefixes = [tuple(ids[: end + 1]) for end in range(len(ids))]
        found = next((at for at, each in enumerate(prefixes) if each not in cache), len(ids))
        read += min(found * block, line["input_length"])
        for prefix in reversed(prefixes):
            cache[prefix] = cache.pop(prefix, None)
        while size is not None and len(cache) * block > size:
            cache.popitem(last=False)
    return read


def capacity(path, *flags):
    return coldspot_json("plan", path, *flags)["capacity"]


@pytest.mark.parametrize(("seed", "block"), [(0, 512), (1, 512), (2, 64), (3, 4096)])
def test_every_size_hits_as_a_cache_that_evicts(tmp_path, seed, block):
    lines = chats(seed, block)
    total = sum(line["input_length"] for line in lines)

    rows = capacity(write_lines(tmp_path / "trace", Random(0).sample(lines, 400)), "--replicas", 3)

    sizes = [100_000, 300_000, 1_000_000, 3_000_000, 10_000_000, 30_000_000]
    assert [row["tokens"] for row in rows] == [*sizes[: len(rows) - 1], None]
    assert [row["hit_rate"] for row in rows].count(rows[-1]["hit_rate"]) == 2
    for row in rows:
        dealt = sum(tokens_read(lines[first::3], block, row["tokens"]) for first in range(3))
        assert row["hit_rate"] == tokens_read(lines, block, row["tokens"]) / total
        assert row["round_robin"] == dealt / total


@pytest.mark.parametrize("system", [0, 1, 12])
def test_routing_by_prefix_pools_the_replicas_however_long_the_system_prompt(tmp_path, system):
    lines = chats(0, 512, system=system)
    total = sum(line["input_length"] for line in lines)

    smallest, *_ = capacity(write_lines(tmp_path / "trace", lines), "--replicas", 4)

    assert smallest["by_prefix"] > max(smallest["round_robin"], smallest["hit_rate"]) + 0.15
    assert smallest["by_prefix"] == pytest.approx(
        tokens_read(lines, 512, 400_000) / total, abs=0.04
    )


def test_a_short_trace_of_bailian_has_blocks_of_16_tokens(tmp_path):
    lines = [
        {"chat_id": at, "timestamp": at / 2, "input_length": 40, "type": kind, "hash_ids": ids}
        for at, (kind, ids) in enumerate(
            [("text", [1, 2, 3]), ("text", [1, 2, 4]), ("file", [5, 2, 3])]
        )
    ]
    path = write_lines(tmp_path / "trace", lines)

    assert capacity(path)[-1] == {
        "tokens": None,
        "hit_rate": 32 / 120,
        "round_robin": None,
        "by_prefix": None,
    }
    assert capacity(path, "--where", "type=text")[-1]["hit_rate"] == 32 / 80


def test_prompts_of_one_block_do_not_set_the_size_of_a_block(tmp_path):
    lines = chats(0, 512, calls=40)
    lines += [{"timestamp": 50, "input_length": 30, "hash_ids": [1000 + at]} for at in range(60)]

    rows = capacity(write_lines(tmp_path / "trace", lines))

    total = sum(line["input_length"] for line in lines)
    assert rows[-1]["hit_rate"] == pytest.approx(tokens_read(lines, 512, None) / total)


def test_a_trace_has_no_cache_counts_to_find_fault_with(tmp_path):
    lines = [{"input_length": 2048, "hash_ids": [0, 1, 2, last]} for last in range(3, 40)]

    assert coldspot_json("report", write_lines(tmp_path / "trace", lines))["findings"] == []


def test_a_bad_line_costs_only_itself(tmp_path):
    good = {"timestamp": 0, "input_length": 1024, "hash_ids": [-1, 2]}
    path = write_lines(tmp_path / "trace", [good, good | {"hash_ids": "none"}, good])

    plan = coldspot_json("plan", path)

    assert plan["capacity"][-1]["hit_rate"] == 0.5
    assert plan["warnings"][0].startswith(f"{path}:2: skipped")


@pytest.mark.parametrize("joined", [False, True])
def test_self_hosted_bodies_share_text_within_a_message(tmp_path, joined):
    lines = list(exchanges(convert(questions(4, markers="none", joined=joined), "chat")))
    for line in lines:
        line["request"]["model"] = line["response"]["model"] = "vllm/local-model"
        line["url"] = "http://127.0.0.1:8000/v1/chat/completions"

    rows = capacity(write_lines(tmp_path / "log", lines), "--replicas", 2)

    assert rows[-1]["hit_rate"] == pytest.approx(3 / 4, abs=0.01)
    assert rows[-1]["round_robin"] == pytest.approx(2 / 4, abs=0.01)


@pytest.mark.parametrize("case", ["shuffle", "clock-end"])
def test_a_server_that_evicted_nothing_read_what_no_limit_would(shared_data, case):
    log = shared_data.parent / "cases" / "self-hosted" / f"{case}.jsonl.gz"

    measured = coldspot_json("report", log)["totals"]["hit_rate"]

    assert capacity(log)[-1]["hit_rate"] == pytest.approx(measured, abs=0.05)


def test_a_hosted_model_has_no_size_to_choose(tmp_path):
    plan = coldspot_json("plan", write_log(tmp_path / "log", agent_loop(2)), "--replicas", 2)

    assert plan["capacity"] == []
    assert plan["warnings"][0].startswith("--replicas is left out")


def test_the_chart_names_the_size_that_is_enough(tmp_path):
    ids = [list(range(300)), list(range(300, 600))] * 2
    lines = [{"input_length": 300 * 512, "hash_ids": each} for each in ids]

    result = CliRunner().invoke(app, ["plan", str(write_lines(tmp_path / "trace", lines))])

    assert result.stdout.startswith("A cache of 300K tokens is enough: it hits 47.5%")
    assert f"no limit      50.0%  {'█' * 30}\n" in result.stdout


def test_mooncakes_conversations_hit_as_a_plain_simulation_of_them_did(shared_data):
    trace = shared_data / "traces" / "mooncake-conversation.jsonl.gz"

    rows = {row["tokens"]: row for row in capacity(trace, "--replicas", 8)}

    expected = {10**6: 0.054, 3 * 10**6: 0.139, 10**7: 0.291, None: 0.374}
    assert {size: round(rows[size]["hit_rate"], 3) for size in expected} == expected
    assert rows[3 * 10**6]["round_robin"] == pytest.approx(0.116, abs=0.001)
    assert rows[3 * 10**6]["by_prefix"] == pytest.approx(0.360, abs=0.005)
