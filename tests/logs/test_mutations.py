"""Damage to one record costs no other, and a call that is lost is counted or warned of."""

import copy
import json
import random

import pytest

from coldspot.logs import read
from tests.logs.samples import CSV, JSON, TEXTS, TURNS, YAML, Turn, lines, table

GONE = object()
JUNK = [GONE, None, True, -1, 1.5, 1e300, 10**30, float("nan"), "", "x", "\ud83d", [], [1], {}]
BYTES = [b"", b'"', b"{", b"}", b"[", b",", b"\n", b"\\", b"\0", b"\xff", b"-", b"9" * 30]


def paths(value):
    keys = range(len(value)) if isinstance(value, list) else value if type(value) is dict else ()
    for key in keys:
        yield (key,)
        yield from ((key, *rest) for rest in paths(value[key]))


def mutated(record, path, junk):
    holder = record = copy.deepcopy(record)
    for key in path[:-1]:
        holder = holder[key]
    if junk is GONE:
        del holder[path[-1]]
    else:
        holder[path[-1]] = junk
    return record


def fault(path, content, intact=TURNS[::2], *, may_vanish=False):
    path.write_bytes(content)
    log = read([path])
    usages = [(call.time, call.usage) for call in log.calls if call.usage]
    found = [Turn(time, usage.uncached, usage.read, usage.output) for time, usage in usages]
    if not set(intact) <= set(found):
        return "a good record is lost"
    if any(not 0 <= count < 10**16 for turn in found for count in turn[1:]):
        return "a count is impossible"
    if len(log.calls) < len(TURNS) and not (log.warnings or may_vanish):
        return "a call is dropped in silence"
    return None


def encoded(text):
    return text.encode(errors="backslashreplace")


TELLS_WHETHER_IT_IS_A_CALL = {
    "codex": {"payload", "type", "info"},
    "pi": {"type", "role"},
    "gemini_cli": {"tokens"},
    "opencode_2": {"messages", "type"},
    "claude_event": {"resourceLogs", "scopeLogs", "logRecords", "body", "stringValue"},
    "cline": {"say"},
    "cline_cli": {"messages", "metrics"},
    "copilot_exit": {"type", "modelMetrics", "gpt-5.2"},
    "copilot_span": {"type", "attributes", "gen_ai.operation.name"},
    "kimi_cli": {"payload", "token_usage"},
    "amp": {"messages", "usage"},
    "atif": {"steps", "metrics"},
    "inspect_ai": {"samples", "events", "event"},
    "otlp": {"resourceSpans", "scopeSpans", "spans", "attributes"},
    "plain_span": {"attributes"},
    "langfuse": {"type"},
    "langsmith": {"run_type"},
    "batch": {"status_code"},
    "har": {"entries", "url", "status"},
    "claude_trace": {"url"},
    "cassette": {"interactions", "uri"},
    "anthropic_usage": {"data", "results"},
    "openai_usage": {"data", "results"},
}
"""With another value here, the record is a valid one of something else, or an empty list."""


@pytest.mark.parametrize("name", JSON)
def test_any_value_of_a_record_may_be_junk(tmp_path, name):
    *before, record, after = JSON[name]
    for path in paths(record):
        key = [step for step in path if isinstance(step, str)][-1]
        may_vanish = key in TELLS_WHETHER_IT_IS_A_CALL.get(name, ())
        for junk in JUNK:
            content = encoded(lines([*before, mutated(record, path, junk), after]))
            assert fault(tmp_path / "log", content, may_vanish=may_vanish) is None, (path, junk)


@pytest.mark.parametrize("name", CSV)
def test_any_cell_of_a_row_may_be_junk(tmp_path, name):
    *before, row, after = CSV[name]
    for path in paths(row):
        for junk in JUNK:
            content = encoded(table([*before, mutated(row, path, junk), after]))
            may_vanish = before[0][path[0]] in TELLS_WHETHER_IT_IS_A_CALL.get(name, ())
            may_vanish |= junk is GONE and name == "langfuse"  # Another cell becomes the type.
            assert fault(tmp_path / "log", content, may_vanish=may_vanish) is None, content


def damaged(chance, content):
    at = chance.randrange(len(content))
    return content[:at] + chance.choice(BYTES) + content[at + chance.choice((0, 1, 5)) :]


def is_json(content):
    try:
        return bool(json.loads(content.decode(errors="replace"), strict=False))
    except ValueError:
        return False


@pytest.mark.parametrize("name", sorted(TEXTS.keys() - {"yaml"}))
def test_any_bytes_of_a_line_may_be_damaged(tmp_path, name):
    *before, line, after, _ = TEXTS[name].encode().split(b"\n")
    chance = random.Random(name)
    for _ in range(100):
        broken = damaged(chance, line)
        may_vanish = name.removesuffix(".csv") in TELLS_WHETHER_IT_IS_A_CALL and (
            is_json(broken) or name.endswith(".csv")
        )
        content = b"\n".join([*before, broken, after])
        assert fault(tmp_path / "log", content, may_vanish=may_vanish) is None, broken


def test_any_bytes_of_a_cassettes_last_call_may_be_damaged(tmp_path):
    before, mark, last = YAML.encode().rpartition(b"\n- ")
    chance = random.Random(0)
    for _ in range(100):
        broken = damaged(chance, last)
        assert fault(tmp_path / "log", before + mark + broken, TURNS[:2]) is None, broken
