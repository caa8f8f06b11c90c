"""A provider's prompt cache as its documentation describes it, and the bill that it sends.

provider = Provider()
provider.serve(Request(body, time=0))["cache_read_input_tokens"]
bill(agent_loop(timestamp="system")) - bill(agent_loop(timestamp="last"))
"""

import json
import random
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from tests.support.rendering import Piece, render, tokenize

OPUS, SONNET, HAIKU = "claude-opus-5-5", "claude-sonnet-5", "claude-haiku-4-5"
GPT_5_6, GPT_5_4, GEMINI = "gpt-5.6-sol", "gpt-5.4", "gemini-2.5-flash"


class Model(NamedTuple):
    """Prices are dollars per million tokens, in December 2026."""

    cache: str
    minimum: int
    input: float
    read: float
    write: float
    write_long: float
    output: float
    effort: str = "high"
    strips_thinking: bool = False


MODELS = {
    OPUS: Model("claude", 512, 4, 0.20, 5, 8, 20, effort="medium"),
    "claude-opus-5-6": Model("claude", 512, 4, 0.20, 5, 8, 20, effort="medium"),
    SONNET: Model("claude", 1024, 2, 0.20, 2.50, 4, 10),
    HAIKU: Model("claude", 4096, 1, 0.10, 1.25, 2, 5, strips_thinking=True),
    GPT_5_6: Model("breakpoints", 1024, 5, 0.50, 6.25, 12.50, 30),
    GPT_5_4: Model("automatic", 1024, 2.50, 0.25, 0, 0, 15),
    GEMINI: Model("automatic", 2048, 0.30, 0.03, 0, 0, 2.50),
}
SECONDS = {"5m": 300, "1h": 3600, "30m": 1800, "12h": 43200}
LONG = ("1h", "12h")
LOOKBACK = 20
STEP = 128
REPLY_FRAME = 3
FIRST_BYTE = 0.8
BILLING_LINE = "x-anthropic-billing-header:"


@dataclass(frozen=True)
class Request:
    body: dict
    time: float = 0
    """Seconds from the start of the traffic."""
    api: str = "messages"
    model: str = ""
    """Only for the APIs that name the model in the URL."""
    output: int = 100
    scope: str = ""
    line: dict = field(default_factory=dict)
    """More keys for its line in the exchange log, such as `session` or `labels`."""

    @property
    def model_id(self):
        return self.model or self.body["model"]

    @property
    def terms(self):
        spelled = self.model_id.replace(".", "-")
        return next(terms for name, terms in MODELS.items() if name.replace(".", "-") in spelled)


class Tokens(NamedTuple):
    uncached: int
    read: int = 0
    write_short: int = 0
    write_long: int = 0


class Entry(NamedTuple):
    readable: float
    used: float
    seconds: int


class Provider:
    """Give it requests in the order of their times.

    `reliability` is the share of requests that find an automatic cache's machine.
    """

    def __init__(self, reliability=1.0, seed=0):
        self.entries = {}
        self.reliability = reliability
        self.random = random.Random(seed)

    def serve(self, request):
        """The usage object, as the request's API sends it."""
        return wire_usage(request, self.count(request))

    def count(self, request):
        pieces = render(request.body, request.api)
        caches = {"claude": self._claude, "breakpoints": self._gpt, "automatic": self._automatic}
        return caches[request.terms.cache](request, pieces)

    def _claude(self, request, pieces):
        body, direct = request.body, request.api == "messages"
        pieces = _as_claude_renders(pieces, request.terms, direct)
        markers = {i: piece.ttl or "5m" for i, piece in enumerate(pieces) if piece.ttl is not None}
        if "cache_control" in body:
            markers.setdefault(len(pieces) - 1, body["cache_control"].get("ttl", "5m"))
        lifetimes = [SECONDS[markers[i]] for i in sorted(markers)]
        if len(markers) > 4 or lifetimes != sorted(lifetimes, reverse=True):
            raise ValueError(f"400: over four markers, or a long one after a short one: {markers}")

        ends = [i for i in range(len(pieces)) if not (direct and _run_goes_on(pieces, i))]
        tested = [i for m in markers for i in [*[e for e in ends if e < m], m][-LOOKBACK:]]
        config = {"effort": request.terms.effort, **body.get("output_config", {})}
        turn = [config, body.get("tool_choice"), body.get("thinking"), body.get("reasoning_effort")]
        turn += [body.get("additionalModelRequestFields")]
        turn += [body.get("toolConfig", {}).get("toolChoice")]
        system = body.get("speed")
        settings = {"tools": None, "system": system, "user": [system, turn]}
        return self._read_and_write(request, pieces, settings, markers, tested)

    def _gpt(self, request, pieces):
        options = request.body.get("prompt_cache_options", {})
        ttl = options.get("ttl", "30m")
        explicit = [(i, p.ttl or ttl) for i, p in enumerate(pieces) if p.ttl is not None]
        tested = [i for i, _ in explicit]
        markers = dict(explicit[-4:])
        if options.get("mode") != "explicit":
            roles = [*(piece.role for piece in pieces), None]
            ends = [i for i in range(len(pieces)) if roles[i] != roles[i + 1]]
            eligible = [i for i in ends if roles[i] in ("system", "user")]
            tested += eligible[:1] + eligible[-LOOKBACK - 1 :]
            markers = {eligible[-1]: ttl, **dict(explicit[-3:])}
        settings = dict.fromkeys(("tools", "system", "user"), _whole_prompt_settings(request.body))
        return self._read_and_write(request, pieces, settings, markers, tested)

    def _read_and_write(self, request, pieces, settings, markers, tested):
        """Read the longest live entry that is tested, and leave one at each marker."""
        sizes = list(accumulate(map(len, tokenize(pieces))))
        salts = {role: json.dumps(value, sort_keys=True) for role, value in settings.items()}
        keys = _chain(request, [(salts.get(p.role), p.role, p.text) for p in pieces])
        markers = {i: ttl for i, ttl in markers.items() if sizes[i] >= request.terms.minimum}

        hit = max((i for i in tested if self._live(keys[i], request.time)), default=None)
        read = 0 if hit is None else sizes[hit]
        long_end = max([read, *(sizes[i] for i, ttl in markers.items() if ttl in LONG)])
        end = max([read, *(sizes[i] for i in markers)])
        if hit is not None:
            self._keep(keys[hit], request.time, 0)
        for i, ttl in markers.items():
            paid_for = ttl not in LONG or sizes[i] > read
            self._keep(keys[i], request.time, SECONDS[ttl if paid_for else "5m"])
        return Tokens(sizes[-1] + REPLY_FRAME - end, read, end - long_end, long_end - read)

    def _automatic(self, request, pieces):
        tokens = [token for piece in tokenize(pieces) for token in piece]
        steps = [tuple(tokens[i - STEP : i]) for i in range(STEP, len(tokens) + 1, STEP)]
        keys = _chain(request, [json.dumps(_whole_prompt_settings(request.body)), *steps])[1:]
        read = STEP * sum(self._live(key, request.time) for key in keys)
        if read < request.terms.minimum or self.random.random() >= self.reliability:
            read = 0
        for key in keys:
            self._keep(key, request.time, SECONDS["30m"])
        return Tokens(len(tokens) + REPLY_FRAME - read, read)

    def _live(self, key, now):
        entry = self.entries.get(key)
        return entry is not None and entry.readable <= now <= entry.used + entry.seconds

    def _keep(self, key, now, seconds):
        entry = self.entries.get(key)
        if entry is None or now > entry.used + entry.seconds:
            self.entries[key] = Entry(now + FIRST_BYTE, now, seconds)
        else:
            self.entries[key] = entry._replace(used=now)


def _chain(request, items):
    start = (request.scope, request.model_id)
    return list(accumulate(items, lambda key, item: hash((key, item)), initial=start))[1:]


def _whole_prompt_settings(body):
    names = ("prompt_cache_key", "reasoning", "reasoning_effort", "text", "response_format")
    return [*map(body.get, names), body.get("generationConfig", {}).get("responseSchema")]


def _run_goes_on(pieces, i):
    kinds = {piece.kind for piece in pieces[i : i + 2]}
    return i + 1 < len(pieces) and kinds in ({"tool_use"}, {"tool_result"})


def _as_claude_renders(pieces, terms, direct):
    system = next((piece for piece in pieces if piece.role == "system"), None)
    if direct and system and system.text.startswith(BILLING_LINE):
        pieces = [piece for piece in pieces if piece is not system]
    if terms.strips_thinking:
        typed = max(i for i, p in enumerate(pieces) if p.role == "user" and p.kind != "tool_result")
        pieces = [p for i, p in enumerate(pieces) if p.kind != "thinking" or i > typed]
    if pieces[0].role == "tools":
        pieces = [Piece("tools", "text", "How to call the tools below. " * 40), *pieces]
    return pieces


def wire_usage(request, tokens):
    uncached, read, short, long = tokens
    whole, write, output = sum(tokens), short + long, request.output
    details = {"cached_tokens": read}
    if request.terms.cache != "automatic":
        details["cache_write_tokens"] = write
    split = {"ttl_30m_tokens": short, "ttl_12h_tokens": long}
    return {
        "messages": {
            "input_tokens": uncached,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": write,
            "cache_creation": {
                "ephemeral_5m_input_tokens": short,
                "ephemeral_1h_input_tokens": long,
            },
            "output_tokens": output,
        },
        "chat": {
            "prompt_tokens": whole,
            "prompt_tokens_details": details,
            "completion_tokens": output,
            "total_tokens": whole + output,
        },
        "responses": {
            "input_tokens": whole,
            "input_tokens_details": details
            | ({"cache_write_tokens_details": split} if long else {}),
            "output_tokens": output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": whole + output,
        },
        "converse": {
            "inputTokens": uncached,
            "cacheReadInputTokens": read,
            "cacheWriteInputTokens": write,
            "cacheDetails": [
                {"ttl": ttl, "inputTokens": n} for ttl, n in (("1h", long), ("5m", short)) if n
            ],
            "outputTokens": output,
            "totalTokens": whole + output,
        },
        "gemini": {
            "promptTokenCount": whole,
            **({"cachedContentTokenCount": read} if read else {}),
            "candidatesTokenCount": output,
            "totalTokenCount": whole + output,
        },
    }[request.api]


def bill(traffic, provider=None, *, output=True):
    """Dollars for the whole traffic, on a cold cache; `output=False` gives its input alone."""
    provider = provider or Provider()
    total = 0
    for request in sorted(traffic, key=lambda request: request.time):
        terms, tokens = request.terms, provider.count(request)
        total += tokens.uncached * terms.input + tokens.read * terms.read
        total += tokens.write_short * terms.write + tokens.write_long * terms.write_long
        total += request.output * terms.output if output else 0
    return total / 1e6
