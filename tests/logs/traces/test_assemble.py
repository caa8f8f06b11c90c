import json

import pytest

from coldspot.logs import read
from tests.support.spans import agent, batch, chat, counts, read_lines, span

SUM = {
    "gen_ai.request.model": "claude-sonnet-5",
    "gen_ai.usage.input_tokens": 11_000,
    "gen_ai.usage.output_tokens": 400,
}


def test_a_redelivered_span_counts_once_across_lines_and_files(tmp_path):
    root = agent("helper", {"session.id": "s1"} | SUM)
    first, second = chat(5000, parent=root), chat(6000, parent=root, at=5)
    (tmp_path / "a.jsonl").write_text(f"{json.dumps(batch(first))}\n" * 2)
    (tmp_path / "b.json").write_text(json.dumps(batch(first, second, root)))

    log = read([tmp_path])

    assert counts(log) == [(5000, 0, 0, 200), (6000, 0, 0, 200)]
    assert {call.session for call in log.calls} == {"s1"}
    assert log.calls[0].labels == {"service": "shop", "agent": "helper"}


@pytest.mark.parametrize("nested", [True, False])
def test_three_layers_are_one_call_with_the_cache_count_that_one_has(tmp_path, nested):
    outer = chat(more={"session.id": "s1"}, seconds=3)
    middle = chat(read=4000, parent=outer if nested else None, at=0.1, seconds=2)
    inner = chat(parent=middle if nested else None, at=0.2)

    log = read_lines(
        tmp_path, batch(inner, scope="http"), batch(middle, scope="sdk"), batch(outer, scope="kit")
    )

    assert counts(log) == [(1000, 4000, 0, 200)]
    assert log.calls[0].session == "s1"


def test_an_exclusive_layer_and_an_inclusive_one_are_one_call(tmp_path):
    outer = chat(5000, read=4000, seconds=2)
    inner = chat(1000, read=4000, parent=outer)

    log = read_lines(tmp_path, batch(inner, scope="sdk"), batch(outer, scope="kit"))

    assert counts(log) == [(1000, 4000, 0, 200)]


def test_parallel_workers_with_equal_counts_are_each_a_call(tmp_path):
    outer = [chat(at=n / 100, seconds=3) for n in range(5)]
    inner = [chat(at=0.1 + n / 100) for n in range(5)]

    assert len(read_lines(tmp_path, batch(*outer)).calls) == 5
    assert len(read_lines(tmp_path, batch(*outer), batch(*inner, scope="sdk")).calls) == 5


def test_a_response_id_joins_traces_but_not_calls_at_other_times(tmp_path):
    same = {"gen_ai.response.id": "msg_1"}
    spans = chat(more=same), chat(more=same, trace=2, at=0.1), chat(more=same, at=60)

    assert len(read_lines(tmp_path, batch(*spans)).calls) == 2


@pytest.mark.parametrize("operation", ["invoke_agent", "chat", "run"])
def test_a_parents_total_is_not_added_to_its_children(tmp_path, operation):
    root = span(SUM | {"gen_ai.operation.name": operation}, seconds=10)
    step = span({}, parent=root)
    calls = chat(5000, parent=step), chat(6000, parent=root, at=5)

    log = read_lines(tmp_path, batch(*calls, step, root))

    assert counts(log) == [(5000, 0, 0, 200), (6000, 0, 0, 200)]


def test_an_agents_total_is_left_out_where_the_links_to_it_are_lost(tmp_path):
    log = read_lines(tmp_path, batch(chat(5000, at=1), chat(6000, at=5), agent("a", SUM)))

    assert len(log.calls) == 2


def test_an_agents_total_is_billed_where_its_calls_are_not_traced(tmp_path):
    [call] = read_lines(tmp_path, batch(agent("a", SUM))).calls

    assert (call.usage.input, call.clues.summed) == (11_000, True)


def test_a_call_whose_span_holds_a_tools_call_is_still_a_call(tmp_path):
    outer = chat(5000, seconds=10)
    tool = span({"gen_ai.operation.name": "execute_tool"}, parent=outer, at=2)

    log = read_lines(tmp_path, batch(chat(900, 50, parent=tool, at=3), tool, outer))

    assert counts(log) == [(900, 0, 0, 50), (5000, 0, 0, 200)]


def test_each_agents_run_is_a_task_and_else_the_trace_is(tmp_path):
    lead = agent("lead")
    helpers = agent("helper", parent=lead), agent("helper", parent=lead)
    parents = lead, helpers[0], helpers[1], lead
    spans = [chat(5000 + n, parent=parent, at=n) for n, parent in enumerate(parents)]
    loose = chat(trace=2), chat(trace=2, at=5), chat(trace=3)

    tasks = [
        call.task for call in read_lines(tmp_path, batch(*spans, *loose, lead, *helpers)).calls
    ]

    assert [tasks.index(task) for task in tasks] == [0, 1, 2, 0, 4, 4, 6]


def test_a_sessions_main_agent_is_one_task_over_its_traces(tmp_path):
    spans = []
    for turn in (1, 2):
        lead = agent("lead", {"session.id": "s1"}, trace=turn)
        helper = agent("helper", parent=lead, trace=turn)
        spans += [lead, helper, chat(parent=lead, trace=turn), chat(99, parent=helper, trace=turn)]

    tasks = [call.task for call in read_lines(tmp_path, batch(*spans)).calls]

    assert [tasks.index(task) for task in tasks] == [0, 1, 0, 3]


def test_parent_links_that_loop_lose_no_call(tmp_path):
    first = chat(5000)
    second = chat(6000, 300, parent=first, at=5)
    first["parentSpanId"] = second["spanId"]

    assert len(read_lines(tmp_path, batch(first, second)).calls) == 2


def test_one_span_proves_its_whole_emitter_exclusive_and_no_other(tmp_path):
    doubtful = {"input": 5000, "read": 2000, "write": 0}
    old = batch(chat(**doubtful), chat(10, read=7000, write=300, at=5), version="1")
    new = batch(chat(**doubtful, trace=2), version="2")

    assert counts(read_lines(tmp_path, old, new)) == [
        (5000, 2000, 0, 200),
        (10, 7000, 300, 200),
        (3000, 2000, 0, 200),
    ]


@pytest.mark.parametrize(
    ("reads", "known"),
    [([None, None], False), ([None, 3000], True), ([None, 0, 3000], False)],
    ids=["never logged", "zeros are left out", "zeros are logged"],
)
def test_a_missing_cache_count_is_zero_only_if_its_emitter_omits_zeros(tmp_path, reads, known):
    log = read_lines(tmp_path, batch(*(chat(read=n, at=5 * i) for i, n in enumerate(reads))))

    assert log.calls[0].usage.cache_known is known


def test_embeddings_and_failures_are_no_calls_and_lost_counts_are_told(tmp_path):
    embedding = chat(more={"gen_ai.operation.name": "embeddings"})
    failed = chat(output=None, status={"code": 2}, at=2)
    aborted = chat(700, 30, status={"code": "STATUS_CODE_ERROR"}, at=4)

    log = read_lines(tmp_path, batch(embedding, failed, aborted, chat(None, None, at=6)))

    assert counts(log) == [(700, 0, 0, 30)]
    [warning] = log.warnings
    assert warning.startswith("1 traced model call(s) have no token counts")
