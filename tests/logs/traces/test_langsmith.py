import pytest

from tests.support.spans import counts, read_lines

DETAILS = {"cache_read": 3000, "cache_creation": 500}
USAGE = {"input_tokens": 8500, "output_tokens": 70, "input_token_details": DETAILS}
SPLIT = {"cache_read": 3000, "ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 400}


def run(id="r1", **fields):
    return {
        "id": id,
        "trace_id": "root",
        "dotted_order": f"20261103T090000Zroot.20261103T090000Z{id}",
        "run_type": "llm",
        "start_time": "2026-11-03T09:00:00",
        "session_id": "the project",
        "extra": {"metadata": {"ls_model_name": "claude-sonnet-5", "thread_id": "s1"}},
        **fields,
    }


@pytest.mark.parametrize(
    "fields",
    [
        {"outputs": {"usage_metadata": USAGE}},
        {"outputs": {"usage_metadata": USAGE | {"input_token_details": SPLIT}}},
        {"outputs": {"generations": [[{"message": {"kwargs": {"usage_metadata": USAGE}}}]]}},
        {"prompt_tokens": 8500, "completion_tokens": 70, "prompt_token_details": DETAILS},
    ],
    ids=["wrapper", "by lifetime", "LangChain", "export"],
)
def test_cached_tokens_are_taken_out_of_the_input(tmp_path, fields):
    log = read_lines(tmp_path, run(**fields))

    assert counts(log) == [(5000, 3000, 500, 70)]
    assert log.calls[0].session == "s1"


def test_halves_are_joined_and_chains_and_failures_left_out(tmp_path):
    posts = [run("root", run_type="chain"), run(), run("r2")]
    patches = [
        {"id": "root", "trace_id": "root", "outputs": {"usage_metadata": USAGE}},
        {"id": "r1", "trace_id": "root", "outputs": {"usage_metadata": USAGE}},
        {"id": "r2", "trace_id": "root", "error": "overloaded"},
    ]

    log = read_lines(tmp_path, {"post": posts}, {"patch": patches})

    assert (counts(log), log.warnings) == ([(5000, 3000, 500, 70)], [])
    assert (log.calls[0].model, log.calls[0].time) == ("claude-sonnet-5", 1_793_696_400)


def test_langchains_serialised_messages_are_read(tmp_path):
    messages = [
        {"lc": 1, "id": ["langchain", "schema", "messages", name], "kwargs": {"content": text}}
        for name, text in (
            ("SystemMessage", "Be brief."),
            ("HumanMessage", "Hi"),
            ("AIMessage", "Yes?"),
        )
    ]

    [call] = read_lines(tmp_path, run(inputs={"messages": [messages]}, prompt_tokens=9)).calls

    found = [(block.role, block.text) for part in call.prompt.parts for block in part.blocks]
    assert found == [("system", "Be brief."), ("user", "Hi"), ("assistant", "Yes?")]
