"""Any provider's usage object becomes exclusive counts. Its shape tells what they include."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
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
_HOLD_LIFETIMES = {path.partition(".")[0] for path in _SHORT_WRITES}
_PLACES = (
    *("usage", "usageMetadata", "usage_metadata", "amazon-bedrock-invocationMetrics"),
    *("meta_info", "timings"),
)
"""The keys of a response that may hold its counts, best first."""
_OLLAMAS = (
    *("prompt_eval_count", "prompt_eval_cached_count", "eval_count"),
    *("prompt_eval_duration", "load_duration"),
)
"""These stand in the response itself."""
_OWN_TIMES = (
    (("timings", "prompt_ms"), 1e3),
    (("metrics", "time_to_first_token_ms"), 1e3),
    (("prompt_eval_duration",), 1e9),
)


def counts_in(reply: Fields) -> Fields:
    """A response's usage object, wherever its server puts that. Empty if it has none."""
    counts: Fields = reply.get("usage") or next(filter(_reader_of, _candidates(reply)), {})
    timings = reply.get("timings")
    if timings and _reader_of(timings) and not _is_cache_known(counts):
        return _with_timings(counts, timings)
    return counts


def _candidates(reply: Fields) -> Iterator[Any]:
    yield from filter(None, map(reply.get, _PLACES))
    yield dig(reply.get("x_groq"), "usage")
    if isinstance(choices := reply.get("choices"), list):  # In Moonshot's streams
        yield from (dig(choice, "usage") for choice in choices)
    yield {key: reply[key] for key in _OLLAMAS if key in reply}


def _is_cache_known(counts: Fields) -> bool:
    usage = read_usage(counts)
    return bool(usage and usage.cache_known)


def _with_timings(counts: Fields, timings: Fields) -> Fields:
    """Earlier builds of llama.cpp count no reads, but tell how much of the prompt was computed."""
    whole, computed = _count(counts, "prompt_tokens"), _count(timings, "prompt_n") or 0
    return {**counts, "cached_tokens": max(whole - computed, 0)} if whole else counts


def first_token(reply: Fields) -> float | None:
    """The seconds to the first token that llama.cpp, vLLM or Ollama reports."""
    for path, per_second in _OWN_TIMES:
        if path[0] in reply and isinstance(time := dig(reply, *path), int | float) and time > 0:
            return time / per_second
    return None


def outline(reply: Fields) -> dict[str, Any]:
    """What a recorder must keep of a response for `counts_in`, with the server's own timings."""
    kept = {key: reply[key] for key in ("usage", "usageMetadata") if reply.get(key)}
    for key in "timings", "metrics":
        if isinstance(times := reply.get(key), dict):
            kept[key] = {name: n for name, n in times.items() if isinstance(n, int | float)}
    kept |= {key: reply[key] for key in (*_OLLAMAS, "done") if isinstance(reply.get(key), int)}
    counts = next(filter(_reader_of, _candidates(reply)), None)
    is_elsewhere = counts and "prompt_tokens" in counts and not kept.get("usage")
    return kept | {"usage": counts} if is_elsewhere else kept


def read_usage(obj: Fields) -> Usage | None:
    """None if this is no usage object. Raises InputError on counts that cannot be true."""
    read = _reader_of(obj)
    return read(dict(obj)) if read else None


def _reader_of(obj: object) -> Callable[[Fields], Usage] | None:
    if isinstance(obj, dict | Mapping):
        for key, read in _SHAPES:
            if obj.get(key) is not None:
                return read
    return None


def stored(reply: Fields) -> Usage | None:
    """What the making of one of Gemini's explicit caches wrote."""
    tokens = _count(reply, "usageMetadata.totalTokenCount", "usage_metadata.total_token_count")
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
        if type(value) is not int or not 0 <= value < _MOST_TOKENS:
            value = _whole_number(value, path)
        if found is None or value > found:
            found = value
    return found


def _whole_number(value: Any, path: str) -> int:
    if isinstance(value, str) and value.isdecimal() and len(value) < 16:
        value = int(value)
    if type(value) not in (int, float) or not 0 <= value < _MOST_TOKENS or value % 1:
        raise InputError(f"the usage's {path} is {value!r:.40}, which is no count of tokens")
    return int(value)


@cache
def _split(paths: tuple[str, ...]) -> list[tuple[str, str, list[str]]]:
    return [(path, path.split(".")[0], path.split(".")[1:]) for path in paths]


def _usage(obj: Fields, uncached: int, read: int | None, write: int | None, output: int) -> Usage:
    if not write:
        return Usage(uncached, read or 0, 0, 0, output, (read, write) != (None, None))
    if _HOLD_LIFETIMES.isdisjoint(obj):
        return Usage(uncached, read or 0, write, 0, output)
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
    write = _count(obj, *writes, f"{details}.created_cache_tokens", "cache_creation_input_tokens")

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
    return _holding_its_reads(prompt + tools, read, answer + thoughts)


def _interactions(obj: Fields) -> Usage:
    prompt, tools, read, answer, thoughts = (
        _count(obj, f"total_{name}_tokens") or 0
        for name in ("input", "tool_use", "cached", "output", "thought")
    )
    return _holding_its_reads(prompt + tools, read, answer + thoughts)


def _by_names(whole: str, read: str, output: str, obj: Fields) -> Usage:
    """Of a shape with one count of each, whose input holds its reads."""
    reads = _count(obj, *read.split())
    return _holding_its_reads(_count(obj, whole) or 0, reads, _count(obj, output) or 0)


def _holding_its_reads(whole: int, read: int | None, output: int) -> Usage:
    if (read or 0) > whole:
        raise InputError(f"the usage has more cached tokens than its {whole} input tokens")
    return Usage(whole - (read or 0), read or 0, output=output, cache_known=read is not None)


def _llama_cpp(timings: Fields) -> Usage:
    computed, read, output = (
        _count(timings, f"{name}_n") for name in ("prompt", "cache", "predicted")
    )
    return Usage(computed or 0, read or 0, output=output or 0, cache_known=read is not None)


_ollama = partial(_by_names, "prompt_eval_count", "prompt_eval_cached_count", "eval_count")
_camel_chat = partial(
    _by_names,
    "promptTokens",
    "promptTokensDetails.cachedTokens numCachedTokens",
    "completionTokens",
)


_SHAPES: tuple[tuple[str, Callable[[Fields], Usage]], ...] = (
    ("prompt_tokens", _openai),
    ("input_tokens_details", _openai),
    ("input_tokens", _anthropic),
    ("inputTokens", _converse),
    ("inputTokenCount", _converse),
    ("promptTokenCount", _gemini),
    ("prompt_token_count", _gemini),
    ("total_input_tokens", _interactions),
    ("prompt_n", _llama_cpp),
    ("prompt_eval_count", _ollama),
    ("promptTokens", _camel_chat),
)
