"""Any provider's usage object becomes exclusive counts. Its shape tells what they include."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from coldspot.apis.bodies import dig
from coldspot.apis.gemini import camel
from coldspot.apis.parts import LONG_LIFETIMES
from coldspot.model.calls import InputError, Usage

Fields = Mapping[str, Any]

_MOST_TOKENS = 10**15
_WRITES_BY_LIFETIME = (
    ("cache_creation.ephemeral_{}_input_tokens", "5m", "1h"),
    ("input_tokens_details.cache_write_tokens_details.ttl_{}_tokens", "30m", "12h"),
    ("prompt_tokens_details.cache_write_tokens_details.ttl_{}_tokens", "30m", "12h"),
    ("prompt_tokens_details.cache_creation_token_details.ephemeral_{}_input_tokens", "5m", "1h"),
)
_SHORT_WRITES = tuple(path.format(short) for path, short, _ in _WRITES_BY_LIFETIME)
_LONG_WRITES = tuple(path.format(long) for path, _, long in _WRITES_BY_LIFETIME)


def read_usage(obj: Fields) -> Usage | None:
    """None if this is no usage object. Raises InputError on counts that cannot be true."""
    if not isinstance(obj, Mapping):
        return None
    for key, read in _SHAPES:
        if obj.get(key) is not None:
            return read(dict(obj))
    return None


def stored(obj: Fields) -> Usage | None:
    """What the making of one of Gemini's explicit caches wrote."""
    tokens = _count(camel(obj), "totalTokenCount")
    return Usage(write=tokens) if tokens else None


def total(usages: Iterable[Usage]) -> Usage:
    rows = [(u.uncached, u.read, u.write, u.write_long, u.output) for u in usages]
    uncached, read, write, write_long, output = map(sum, zip(*rows, strict=True))
    return Usage(uncached, read, write, write_long, output)


def passes(obj: Fields) -> list[tuple[Fields, Usage]]:
    """Anthropic's `iterations`, each with its counts."""
    entries = obj.get("iterations")
    if not isinstance(entries, list):
        return []
    return [(entry, _anthropic(entry)) for entry in entries if isinstance(entry, Mapping)]


def _count(obj: Fields, *paths: str) -> int | None:
    """The largest count under these paths: a gateway may leave one spelling of it at zero."""
    found = None
    for path, key, inner_keys in _split(paths):
        value = obj.get(key)
        if value is None or (inner_keys and (value := dig(value, *inner_keys)) is None):
            continue
        if isinstance(value, str) and value.isdecimal() and len(value) < 16:
            value = int(value)
        if type(value) not in (int, float) or not 0 <= value < _MOST_TOKENS or value % 1:
            raise InputError(f"the usage's {path} is {value!r:.40}, which is no count of tokens")
        if found is None or value > found:
            found = int(value)
    return found


@cache
def _split(paths: tuple[str, ...]) -> list[tuple[str, str, list[str]]]:
    return [(path, path.split(".")[0], path.split(".")[1:]) for path in paths]


def _usage(obj: Fields, uncached: int, read: int | None, write: int | None, output: int) -> Usage:
    if not write:
        return Usage(uncached, read or 0, 0, 0, output, (read, write) != (None, None))
    short, long = _count(obj, *_SHORT_WRITES), _count(obj, *_LONG_WRITES)
    # A gateway that knows no split may send zeros for both lifetimes.
    is_split = bool(short or long) or (short, long) == (None, 0)
    return Usage(uncached, read or 0, write, min(long or 0, write), output, True, is_split)


def _anthropic(obj: Fields) -> Usage:
    # The top level leaves out compaction and other models' passes.
    inner = passes(obj)
    if inner and any(entry.get("type") != "message" for entry, _ in inner):
        return total(usage for _, usage in inner)
    read, write = _count(obj, "cache_read_input_tokens"), _count(obj, "cache_creation_input_tokens")
    if write is None and obj.get("cache_creation"):
        lifetimes = (f"cache_creation.ephemeral_{ttl}_input_tokens" for ttl in ("5m", "1h"))
        write = sum(_count(obj, path) or 0 for path in lifetimes)
    uncached, output = _count(obj, "input_tokens") or 0, _count(obj, "output_tokens") or 0
    return _usage(obj, uncached, read, write, output)


def _openai(obj: Fields) -> Usage:
    whole = _count(obj, "prompt_tokens", "input_tokens") or 0
    output = _count(obj, "completion_tokens", "output_tokens") or 0
    details = "prompt_tokens_details" if "prompt_tokens" in obj else "input_tokens_details"
    reads = (f"{details}.cached_tokens", "cache_read_input_tokens", "prompt_cache_hit_tokens")
    writes = (f"{details}.cache_{name}_tokens" for name in ("write", "creation", "creation_input"))
    read = _count(obj, *reads, "cached_tokens")
    write = _count(obj, *writes, "cache_creation_input_tokens")

    # xAI counts reasoning beside the output, as its total shows.
    reasoning = _count(obj, "completion_tokens_details.reasoning_tokens") or 0
    if reasoning and _count(obj, "total_tokens") == whole + output + reasoning:
        output += reasoning

    uncached = whole - (read or 0) - (write or 0)
    if uncached < 0:
        if "cache_read_input_tokens" in obj or "cache_creation_input_tokens" in obj:
            # A gateway that passes on Anthropic's counts, and adds only the reads or neither.
            uncached = whole - (read or 0) if (read or 0) <= whole else whole
        elif read and write and max(read, write) <= whole:
            # OpenRouter reports a Gemini entry that it has just made as both written and read.
            uncached, read = whole - max(read, write), max(read - write, 0)
        else:
            raise InputError(f"the usage has more cached tokens than its {whole} input tokens")
    return _usage(obj, uncached, read, write, output)


def _converse(obj: Fields) -> Usage:
    uncached = _count(obj, "inputTokens", "inputTokenCount") or 0
    output = _count(obj, "outputTokens", "outputTokenCount") or 0
    read = _count(obj, "cacheReadInputTokens", "cacheReadInputTokenCount")
    write = _count(obj, "cacheWriteInputTokens", "cacheWriteInputTokenCount")
    details = obj.get("cacheDetails")
    long = sum(
        _count(detail, "inputTokens") or 0
        for detail in (details if isinstance(details, list) else ())
        if dig(detail, "ttl") in LONG_LIFETIMES
    )
    # The total includes the cache, so it can prove that counts left out are zero.
    known = (read, write) != (None, None) or _count(obj, "totalTokens") == uncached + output
    is_split = bool(write and details)
    return Usage(uncached, read or 0, write or 0, min(long, write or 0), output, known, is_split)


def _gemini(obj: Fields) -> Usage:
    """Protobuf leaves zeros out, so a missing count is known."""
    obj = camel(obj)
    prompt, tools, read, answer, thoughts = (
        _count(obj, f"{name}TokenCount") or 0
        for name in ("prompt", "toolUsePrompt", "cachedContent", "candidates", "thoughts")
    )
    return _google(prompt, tools, read, answer + thoughts)


def _interactions(obj: Fields) -> Usage:
    prompt, tools, read, answer, thoughts = (
        _count(obj, f"total_{name}_tokens") or 0
        for name in ("input", "tool_use", "cached", "output", "thought")
    )
    return _google(prompt, tools, read, answer + thoughts)


def _google(prompt: int, tools: int, read: int, output: int) -> Usage:
    if read > prompt + tools:
        raise InputError(f"the usage has more cached tokens than its {prompt} input tokens")
    return Usage(prompt + tools - read, read, output=output)


_SHAPES = (
    ("prompt_tokens", _openai),
    ("input_tokens_details", _openai),
    ("input_tokens", _anthropic),
    ("inputTokens", _converse),
    ("inputTokenCount", _converse),
    ("promptTokenCount", _gemini),
    ("prompt_token_count", _gemini),
    ("total_input_tokens", _interactions),
)
