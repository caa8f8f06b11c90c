import json
import zipfile

import pytest

from coldspot.logs import read
from tests.logs.samples import TURNS, inspect_ai, inspect_event

URL = "https://api.anthropic.com/v1/messages"
BODY = {"model": "claude-opus-5-5", "zeta": 1, "messages": [{"role": "user", "content": "é"}]}
SPELT = json.dumps(BODY)
REPLY = {"model": "claude-opus-5-5", "usage": {"input_tokens": 9, "output_tokens": 1}}
HEADERS = {"Anthropic-Beta": "b", "x-api-key": "SECRET"}
SDK_ARGUMENTS = BODY | {"extra_headers": HEADERS}
HAR_ENTRY = {
    "request": {"method": "POST", "url": URL, "postData": {"text": SPELT}},
    "response": {"content": {"text": json.dumps(REPLY)}},
}
INTERACTION = {
    "request": {"method": "POST", "uri": URL, "body": SPELT},
    "response": {"body": {"string": json.dumps(REPLY)}},
}
LOGS = {
    "exchange": [{"url": URL, "request": BODY, "response": REPLY}],
    "exchange, as a string": [{"request": SPELT, "response": REPLY}],
    "bare": [BODY],
    "bare, with a time": [{"timestamp": 1.7e9, **BODY}],
    "batch": [
        {"custom_id": "a", "params": BODY},
        {"custom_id": "a", "result": {"type": "succeeded", "message": REPLY}},
    ],
    "claude-trace": [
        {"logged_at": "", "request": {"url": URL, "body": BODY}, "response": {"body": REPLY}}
    ],
    "HAR": [{"log": {"entries": [HAR_ENTRY]}}],
    "cassette": [{"interactions": [INTERACTION]}],
    "OpenHands": [
        {
            "messages": BODY["messages"],
            "kwargs": {"model": BODY["model"], "zeta": 1},
            "response": REPLY,
        }
    ],
    "Bedrock": [
        {
            "schemaType": "ModelInvocationLog",
            "modelId": "anthropic.claude-opus-5-5",
            "operation": "InvokeModel",
            "input": {"inputBodyJson": BODY},
            "output": {"outputBodyJson": REPLY},
        }
    ],
    "Inspect AI": [
        inspect_ai(TURNS[0])
        | {"samples": [{"events": [inspect_event(TURNS[0], call={"request": SDK_ARGUMENTS})]}]}
    ],
    "LiteLLM": [
        {
            "request_id": "r",
            "call_type": "acompletion",
            "startTime": 1.7e9,
            "spend": 0.1,
            "model": "claude-opus-5-5",
            "prompt_tokens": 9,
            "proxy_server_request": BODY,
        }
    ],
}


def write(path, records):
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


@pytest.mark.parametrize("name", LOGS)
def test_a_call_keeps_its_request_only_when_asked(tmp_path, name):
    path = write(tmp_path / "log.jsonl", LOGS[name])
    [call] = read([path], bodies=True).calls
    assert json.loads(call.request.body) == BODY
    assert read([path]).calls[0].request is None


def test_a_request_keeps_its_bytes_and_no_credential_of_its_envelope(tmp_path):
    line = {"url": f"{URL}?key=SECRET", "headers": HEADERS, "request": BODY}
    with zipfile.ZipFile(tmp_path / "logs.zip", "w") as archive:
        archive.write(write(tmp_path / "log.jsonl", [line]), "log.jsonl")
    sent = read([tmp_path / "logs.zip"], bodies=True).calls[0].request
    assert (sent.url, sent.headers, sent.body) == (URL, {"anthropic-beta": "b"}, SPELT.encode())


def test_a_body_that_litellm_cut_short_is_not_kept(tmp_path):
    cut = BODY | {"system": "Be ... (litellm_truncated skipped 9 chars) ..."}
    path = write(tmp_path / "log.jsonl", [LOGS["LiteLLM"][0] | {"proxy_server_request": cut}])
    assert read([path], bodies=True).calls[0].request is None


def test_the_requests_of_a_conversation_share_their_history_across_files(tmp_path):
    turns = [{"role": "user", "content": f"{n} " * 2000} for n in range(20)]
    for count in range(1, 21):
        write(tmp_path / f"{count:02}.jsonl", [BODY | {"messages": turns[:count]}])
    requests = [call.request for call in read([tmp_path], bodies=True).calls]
    held = {id(piece): len(piece) for request in requests for piece in request.data}
    assert len(requests) == 20
    assert sum(held.values()) < 1.1 * len(requests[-1].body)
