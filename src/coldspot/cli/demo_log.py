"""A working week of three made-up agents, each with one fault, as an exchange log.

Usage comes from a few lines of arithmetic here, not from the replay that the demo shows off.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from pathlib import Path
from random import Random
from typing import Any

from msgspec.json import encode

Json = dict[str, Any]

MODEL = "claude-opus-5-5"
MONDAY = datetime(2026, 11, 2, 8, tzinfo=UTC)
BAD_RELEASE = MONDAY + timedelta(days=2)
LIFETIME = timedelta(minutes=5)
MARKER = {"cache_control": {"type": "ephemeral"}}
DAILY_RUNS = ["support", "research", "support", "review", "support", "support"]
TOOLS = ["search_docs", "read_ticket", "look_up_order", "run_query", "send_reply"]
RULES = (
    "Check each fact with a tool before you reply, and quote the order number in every answer. "
    "Refunds above the limit need a person's approval."
)
WORDS = ["order", "refund", "account", "invoice", "policy", "customer", "ticket", "status"]


def write_demo_log(path: Path) -> None:
    random = Random(1)
    cached: dict[int, datetime] = {}
    with path.open("wb") as log:
        for day in range(5):
            for hour, agent in enumerate(DAILY_RUNS):
                start = MONDAY + timedelta(days=day, hours=2 * hour, seconds=random.randrange(900))
                for time, request in _conversation(agent, start, random):
                    usage = _bill(request, time, cached) | {
                        "output_tokens": random.randint(60, 240)
                    }
                    release = "2.4" if agent == "support" and time >= BAD_RELEASE else "2.3"
                    line = {
                        "timestamp": time,
                        "url": "https://api.anthropic.com/v1/messages",
                        "session": f"{agent}, {start:%a %H:%M}",
                        "labels": {"agent": agent, "service": agent, "release": release},
                        "request": request,
                        "response": {"model": MODEL, "usage": usage},
                    }
                    log.write(encode(line) + b"\n")


def _conversation(agent: str, time: datetime, random: Random) -> Iterator[tuple[datetime, Json]]:
    same = Random(agent)
    tools = [
        {"name": name, "description": _prose(same, 400), "input_schema": {"type": "object"}}
        for name in TOOLS
    ]
    instructions = f"You are a careful {agent} agent. {RULES}\n{_prose(same, 3000)}"
    messages = [_message("user", type="text", text=_prose(random, 80))]
    for turn in range(random.randint(10, 18)):
        stamped = agent == "support" and time >= BAD_RELEASE
        clock = f"Current time: {time:%H:%M:%S}\n" if stamped else ""
        if agent == "research":
            tools = random.sample(tools, len(tools))
        system = [{"type": "text", "text": clock + instructions, **MARKER}]
        yield (
            time,
            {"model": MODEL, "tools": tools, "system": system, "messages": messages, **MARKER},
        )

        id_, result = f"toolu_{random.getrandbits(48):x}", _prose(random, random.randint(500, 1500))
        messages = [
            *messages,
            _message("assistant", type="tool_use", id=id_, name=random.choice(TOOLS), input={}),
            _message("user", type="tool_result", tool_use_id=id_, content=result),
        ]
        awaits_approval = agent == "review" and turn % 4 != 0
        time += timedelta(
            seconds=random.randint(420, 900) if awaits_approval else random.randint(8, 30)
        )


def _bill(request: Json, time: datetime, cached: dict[int, datetime]) -> Json:
    """Read the longest prefix that is cached and write the rest, at four characters a token."""
    parts = [encode(part) for part in (request["tools"], request["system"], *request["messages"])]
    sizes = list(accumulate(len(part) // 4 for part in parts))
    keys = list(accumulate(parts, lambda key, part: hash((key, part)), initial=0))[1:]
    live = [size for key, size in zip(keys, sizes, strict=True) if cached.get(key, time) > time]
    cached[keys[1]] = cached[keys[-1]] = time + LIFETIME
    read = max(live, default=0)
    return {
        "input_tokens": 3,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": sizes[-1] - read,
    }


def _message(role: str, **block: Any) -> Json:
    return {"role": role, "content": [block]}


def _prose(random: Random, words: int) -> str:
    return " ".join(random.choices(WORDS, k=words))
