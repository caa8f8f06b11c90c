"""Traffic as clients send it, healthy or with a planted fault, and the exchange log of it.

Each generator gives a list of `Request`s with Messages bodies. `wire.convert` respells them.
"""

import json
import random
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from tests.support.provider import BILLING_LINE, FIRST_BYTE, OPUS, Provider, Request
from tests.support.wire import url

START = datetime(2026, 12, 14, 9, tzinfo=UTC)
VOCABULARY = """a the of to in and is for with that when each never before after only must should
order invoice customer refund account policy ledger payment shipment warehouse report balance
check read write update return explain confirm review record approve cancel search compare
carefully open late missing correct small final earlier regional monthly unusual""".split()  # noqa: SIM905
REMINDER = "<system-reminder>Keep your list of tasks up to date.</system-reminder>"


@lru_cache(maxsize=4096)
def prose(seed, tokens):
    """About this many tokens of sentences, a few to a line."""
    draw = random.Random(str(seed))
    sentences = [
        " ".join(draw.choices(VOCABULARY, k=9)).capitalize() + draw.choice([". ", ". ", ".\n"])
        for _ in range(max(1, tokens // 10))
    ]
    return "".join(sentences).strip()


def text(words):
    return {"type": "text", "text": words}


def message(role, *content):
    return {"role": role, "content": [text(c) if isinstance(c, str) else c for c in content]}


def tool(name):
    fields = ("path", "query", "limit", "mode")
    properties = {f: {"type": "string", "description": prose((name, f), 20)} for f in fields}
    schema = {"type": "object", "properties": properties, "required": ["path"]}
    return {"name": name, "description": prose(name, 100), "input_schema": schema}


def marker(ttl="5m"):
    return {"type": "ephemeral"} if ttl == "5m" else {"type": "ephemeral", "ttl": ttl}


def marked(block, ttl="5m"):
    return {**block, "cache_control": marker(ttl)}


def rotated(items, turn):
    shift = turn % len(items)
    return [*items[shift:], *items[:shift]]


TOOLS = [tool(name) for name in ("read", "write", "search", "list", "run", "fetch")]
EXTRA_TOOLS = [tool(name) for name in ("deploy", "browse", "notify")]


def agent_loop(
    turns=12,
    *,
    model=OPUS,
    markers="auto",
    ttl="5m",
    pause=20,
    start=0,
    seed=0,
    app=0,
    result_tokens=1500,
    user_every=None,
    thinking=None,
    notes=0,
    timestamp=None,
    status=None,
    billing_line=False,
    reminder=None,
    tools=None,
    keys=None,
    ids=None,
    history=None,
    effort=None,
):
    """A tool loop that starts at about 5,400 tokens and adds 1,600 a turn.

    `seed` chooses the conversation, and `app` the system prompt. A person speaks every
    `user_every` turns, and each tool result comes with `notes` more text blocks.

    markers    any of "auto", "tools", "system", "previous" (where the last request ended) and
               "last", joined by "+"; or "none"

    switch     faulty                                       fixed twin
    timestamp  "system"                                     "last" (behind the last marker)
    status     "head" (new at each user turn)               "last"
    reminder   "deleted"                                    "kept"
    thinking   "dropped" (at each user turn)                "kept"; "kept once sent"
    tools      "shuffled"; "changing"                       None; "all"
    keys       "schemas"; "arguments"                       None
    ids        "regenerated"                                None
    history    "edited"; "window" (the last six turns)      None
    effort     "changing"                                   None
    """
    system = prose(("system", app), 3600)
    steps = [
        _step((seed, turn), turn, result_tokens, user_every, thinking, notes)
        for turn in range(1, turns)
    ]
    opening = message("user", prose(("task", seed), 60))
    traffic = []
    for turn in range(turns):
        time = start + turn * pause
        typed = turn - turn % user_every if user_every else 0
        clock = f"Current time: {(START + timedelta(seconds=time)).isoformat(' ', 'milliseconds')}"
        state = f"git status: {typed + 2} files changed\n{prose(('status', seed, typed), 30)}"

        past = _replayed(steps[:turn], turn, typed, thinking, keys, ids, history)
        messages = [message("user", state, *opening["content"]) if status == "head" else opening]
        messages += [turn_message for step in past for turn_message in step]
        reminded = {"kept": range(0, len(messages), 2), "deleted": [-1]}.get(reminder, [])
        for i in reminded:
            messages[i] = message("user", *messages[i]["content"], REMINDER)

        body = {
            "model": model,
            "max_tokens": 1024,
            "tools": _offered(turn, tools, keys),
            "system": [text(f"{clock}\n{system}" if timestamp == "system" else system)],
            "messages": messages,
        }
        if billing_line:
            nonce = f"{random.Random(f'{seed} {turn}').getrandbits(20):05x}"
            body["system"].insert(0, text(f"{BILLING_LINE} cc_version=2.1.293; cch={nonce};"))
        if effort == "changing":
            body["output_config"] = {"effort": ("low", "high", "max")[turn // 4 % 3]}
        tail = [clock] * (timestamp == "last") + [state] * (status == "last")
        _place(body, markers.replace("auto", "last") if tail else markers, ttl)
        messages[-1] = message("user", *messages[-1]["content"], *tail)
        traffic.append(Request(body, time))
    return traffic


def _step(seed, turn, result_tokens, user_every, thinking, notes):
    """One turn: what the model said, and what came back."""
    draw = random.Random(str(seed))
    thought = {"type": "thinking", "thinking": prose(("think", seed), 150)}
    said = [{**thought, "signature": f"{draw.getrandbits(96):x}"}] if thinking else []
    said.append(prose(("say", seed), 40))
    result = prose(("result", seed), result_tokens)
    if user_every and turn % user_every == 0:
        return message("assistant", *said), message("user", result)
    call_id = f"toolu_{draw.getrandbits(80):020x}"
    arguments = {"path": f"src/part_{turn}.py", "query": prose(seed, 10), "limit": "50"}
    call = {"type": "tool_use", "id": call_id, "name": "read", "input": arguments}
    answer = {"type": "tool_result", "tool_use_id": call_id, "content": result}
    remarks = [prose(("note", seed, i), 10) for i in range(notes)]
    return message("assistant", *said, call), message("user", answer, *remarks)


def _replayed(steps, turn, typed, thinking, keys, ids, history):
    """The history as a client with these faults rebuilds it for this turn."""

    def rebuilt(block, step):
        if block["type"] == "tool_use" and keys == "arguments":
            block = {**block, "input": dict(rotated(list(block["input"].items()), turn))}
        if block["type"] == "tool_result" and history == "edited" and step < turn - turn % 3 - 1:
            block = {**block, "content": block["content"][:200] + " [shortened]"}
        for key in {"id", "tool_use_id"} & block.keys() if ids == "regenerated" else ():
            nonce = random.Random(f"{block[key]} {turn}").getrandbits(80)
            block = {**block, key: f"toolu_{nonce:020x}"}
        precedes_a_person = steps[step - 1][1]["content"][0]["type"] == "text"
        lost = {"dropped": step <= typed, "kept once sent": precedes_a_person}.get(thinking)
        return [] if lost and block["type"] == "thinking" else [block]

    past = [
        [message(m["role"], *(b for old in m["content"] for b in rebuilt(old, i))) for m in step]
        if keys or ids or history or thinking
        else step
        for i, step in enumerate(steps, 1)
    ]
    return past[-6:] if history == "window" else past


def _offered(turn, tools, keys):
    extra = {"changing": [EXTRA_TOOLS[turn // 4 % 3]], "all": EXTRA_TOOLS}.get(tools, [])
    offered = rotated(TOOLS, turn) if tools == "shuffled" else TOOLS + extra
    if keys != "schemas":
        return offered
    schemas = [each["input_schema"] for each in offered]
    shuffled = [
        {**s, "properties": dict(rotated([*s["properties"].items()], turn))} for s in schemas
    ]
    return [{**t, "input_schema": s} for t, s in zip(offered, shuffled, strict=True)]


def _place(body, markers, ttl):
    messages = body["messages"]
    for place in markers.split("+"):
        if place == "auto":
            body["cache_control"] = marker(ttl)
        elif place in ("tools", "system"):
            body[place] = [*body[place][:-1], marked(body[place][-1], ttl)]
        elif place == "last" or (place == "previous" and len(messages) > 2):
            i = -1 if place == "last" else -3
            *before, last = messages[i]["content"]
            messages[i] = message("user", *before, marked(last, ttl))


def questions(
    count=6,
    *,
    model=OPUS,
    markers="auto",
    ttl="5m",
    pause=20,
    start=0,
    seed=0,
    tokens=15000,
    joined=False,
):
    """Different questions over one context. `markers` is "auto", "none" or "shared".

    `joined` sends the context and the question as one string. `pause=0` sends all at once.
    """
    context = text(prose(("context", seed), tokens))
    traffic = []
    for i in range(count):
        question = prose(("question", seed, i), 20)
        asked = message("user", marked(context, ttl) if markers == "shared" else context, question)
        if joined:
            asked = {"role": "user", "content": f"{context['text']}\n\n{question}"}
        body = {"model": model, "max_tokens": 1024, "messages": [asked]}
        _place(body, markers, ttl)
        traffic.append(Request(body, start + i * pause))
    return traffic


def lone_calls(count=20, *, model=OPUS, markers="auto", pause=20, start=0, seed=0, tokens=3000):
    """Prompts that share nothing. `markers` is "auto" or "none"."""
    return [
        request
        for i in range(count)
        for request in questions(
            1,
            model=model,
            markers=markers,
            start=start + i * pause,
            seed=("lone", seed, i),
            tokens=tokens,
        )
    ]


def with_fields(traffic, fields):
    """The traffic with `fields(index)` laid over each body."""
    return [replace(r, body={**r.body, **fields(i)}) for i, r in enumerate(traffic)]


def exchanges(traffic, provider=None, *, bodies=True, usage=True):
    """The lines of the exchange log, in order of time, with the usage that `provider` reports."""
    provider = provider or Provider()
    for i, request in enumerate(sorted(traffic, key=lambda request: request.time)):
        line = {
            "id": f"call-{i}",
            "timestamp": (START + timedelta(seconds=request.time)).isoformat(),
            "first_byte_ms": FIRST_BYTE * 1000,
            "url": url(request),
            **({"scope": request.scope} if request.scope else {}),
            **request.line,
        }
        if bodies:
            line["request"] = request.body
        if usage:
            gemini = request.api == "gemini"
            model, counts = ("modelVersion", "usageMetadata") if gemini else ("model", "usage")
            line["response"] = {model: request.model_id, counts: provider.serve(request)}
        yield line


def write_lines(path, lines):
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)
    return path


def write_log(path, traffic, provider=None, *, bodies=True, usage=True, session=None):
    """Write the exchange log and return its path. `session` names every line's session."""
    named = {"session": session} if session else {}
    lines = exchanges(traffic, provider, bodies=bodies, usage=usage)
    return write_lines(path, (named | line for line in lines))


def with_markers(request, markers):
    """A Messages request with these (path, ttl) markers in place of its own."""

    def unmarked(holder):
        return {key: value for key, value in holder.items() if key != "cache_control"}

    body = json.loads(json.dumps(request.body), object_hook=unmarked)
    for turn in body["messages"]:
        if isinstance(turn["content"], str):
            turn["content"] = [text(turn["content"])]
    for path, ttl in markers:
        block = body
        for name, index in re.findall(r"(\w+)\[(\d+)\]", path):
            block = block[name][int(index)]
        block["cache_control"] = marker(ttl)
    return replace(request, body=body)
