"""Claude Code's raw bodies: a request's file and a response's are one call."""

import json
import os
import random
import uuid

import pytest

from coldspot.logs import read
from coldspot.logs.captures.pairing import LONGEST_CALL
from tests.logs.samples import CLAUDE, NOON, iso, save
from tests.logs.test_forms import ENCODINGS
from tests.logs.test_mutations import JUNK, mutated, paths


class Folder:
    def __init__(self, path):
        self.path, self.chance, self.truth = path, random.Random(0), {}

    def write(self, name, body, time):
        path = save(self.path / name, body)
        os.utime(path, (NOON + time, NOON + time))
        return path

    def request(self, messages, time=0):
        name = f"{uuid.UUID(int=self.chance.getrandbits(128))}.request.json"
        return self.write(name, {"model": CLAUDE, "messages": messages}, time)

    def call(self, messages, time=0, seconds=0):
        """Saves both bodies, and returns the history with the reply."""
        id = f"{len(self.truth):03}"
        content = [{"type": "text", "text": f"Réponse {id}"}]
        usage = {"input_tokens": len(json.dumps(messages)) // 4, "output_tokens": 5}
        response = {"id": f"msg_{id}", "model": CLAUDE, "content": content, "usage": usage}
        self.truth[f"msg_{id}"] = str(self.request(messages, time))
        self.write(f"req_{id}.response.json", response, time + seconds)
        return [*messages, {"role": "assistant", "content": content}]

    def conversation(self, length, start=0, pause=0):
        history = []
        for turn in range(length):
            time = start + turn * pause
            history = self.call([*history, user(f"{start} {turn}")], time, pause / 2)
        return history

    def pairs(self):
        return {call.id: call.prompt and call.file for call in read([self.path]).calls}


def user(text, tokens=2000):
    return {"role": "user", "content": text + " word" * (tokens * 4 // 5)}


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def test_the_index_pairs_the_files_and_gives_time_session_and_thread(folder):
    for number in range(3):
        folder.call([user(f"alike {number}")], time=10**6)
    folder.request([user("failed")])
    index = [
        {"request_file": request, "response_file": f"req_{id[4:]}.response.json"}
        | {"timestamp": iso(NOON + at), "session_id": "s", "query_source": "repl_main_thread"}
        for at, (id, request) in enumerate(folder.truth.items())
    ]
    save(folder.path / "index.jsonl", *index)

    log = read([folder.path])

    assert (folder.pairs(), log.warnings) == (folder.truth, [])
    assert [(call.time, call.session, call.parent) for call in log.calls] == [
        (NOON, "s", ""),
        (NOON + 1, "s", "msg_000"),
        (NOON + 2, "s", "msg_001"),
    ]
    assert {call.route.agent for call in log.calls} == {"Claude Code"}


def test_a_copied_folder_is_paired_by_its_replies_and_has_no_times(folder):
    folder.conversation(6)

    assert folder.pairs() == folder.truth
    assert {call.time for call in read([folder.path]).calls} == {None}


def test_a_slow_copy_is_not_taken_for_the_times_of_the_calls(folder):
    folder.conversation(4)
    for number, path in enumerate(sorted(folder.path.iterdir())):
        os.utime(path, (NOON + number, NOON + number))

    assert {call.time for call in read([folder.path]).calls} == {None}


def test_files_saved_as_they_were_sent_give_pairs_and_times(folder):
    folder.conversation(3, start=0, pause=20)
    folder.conversation(3, start=15, pause=20)
    for number in range(3):
        folder.call([user(f"title {number}")], time=100 + 10 * number, seconds=2)

    assert folder.pairs() == folder.truth
    times = [call.time - NOON for call in read([folder.path]).calls]
    assert times == [0, 20, 40, 15, 35, 55, 100, 110, 120]


def test_a_request_that_was_retried_is_one_call(folder):
    history = [*folder.conversation(2, pause=10), user("again")]
    folder.request(history, time=30)
    folder.call(history, time=40, seconds=5)

    assert folder.pairs() == folder.truth


@pytest.mark.parametrize(("tokens", "is_paired"), [(2200, False), (3000, True)])
def test_lone_calls_are_paired_only_where_their_sizes_tell_them_apart(folder, tokens, is_paired):
    folder.call([user("one", 2000)])
    folder.call([user("other", tokens)])

    assert folder.pairs() == (folder.truth if is_paired else dict.fromkeys(folder.truth))
    assert is_paired or "2 response(s) fit no one request" in read([folder.path]).warnings[0]


@pytest.mark.parametrize(("tokens", "is_paired"), [(5000, True), (7000, False)])
def test_a_request_far_from_the_responses_size_is_not_its_own(folder, tokens, is_paired):
    folder.call([user("lost", 2000)])
    next(folder.path.glob("*.request.json")).unlink()
    folder.request([user("failed", tokens)])

    assert bool(folder.pairs()["msg_000"]) == is_paired


@pytest.mark.parametrize(("more", "is_paired"), [(-1, True), (1, False)])
def test_a_request_that_was_given_up_on_has_no_response(folder, more, is_paired):
    folder.call([user("slow")], seconds=LONGEST_CALL + more)

    assert bool(folder.pairs()["msg_000"]) == is_paired


def test_a_pair_keeps_its_request_as_sent(folder):
    folder.call([user("one")])

    [call] = read([folder.path], bodies=True).calls

    assert json.loads(call.request.body) == {"model": CLAUDE, "messages": [user("one")]}


def test_requests_alone_are_still_calls(folder):
    folder.request([user("one")])
    folder.request([user("other")])

    assert [call.usage for call in read([folder.path]).calls] == [None, None]


def test_a_request_that_continues_a_thread_gets_its_history(folder):
    folder.call([user("start")], seconds=2)
    folder.call([user("more", 10)], time=10, seconds=2)
    path = folder.path / folder.truth["msg_001"]
    thread = {"thread": {"type": "continue", "previous_message_id": "msg_000"}}
    folder.write(path.name, json.loads(path.read_text()) | thread, 10)

    first, second = read([folder.path]).calls

    assert second.prompt.faithful
    assert second.prompt.parts[0].blocks == first.prompt.parts[0].blocks


@pytest.mark.parametrize("form", ENCODINGS)
def test_any_encoding_reads_like_the_clean_files(folder, form):
    folder.conversation(3)
    for path in folder.path.iterdir():
        text = json.dumps(json.loads(path.read_bytes()), indent=1, ensure_ascii=False)
        content = ENCODINGS[form](text + "\n")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        os.utime(path, (NOON, NOON))

    assert len(folder.pairs()) == 3
    assert form == "Windows-1252" or folder.pairs() == folder.truth


@pytest.mark.parametrize("side", ["request", "response"])
def test_junk_in_one_file_costs_no_other_call(folder, side):
    folder.conversation(2, pause=10)
    path = folder.path / (folder.truth["msg_001"] if side == "request" else "req_001.response.json")
    body = json.loads(path.read_text())
    for place in paths(body):
        for junk in JUNK:
            folder.write(path.name, mutated(body, place, junk), 10)
            log = read([folder.path])
            assert log.calls[0].file == folder.truth["msg_000"], (place, junk)
            assert len(log.calls) == 2 or log.warnings, (place, junk)
