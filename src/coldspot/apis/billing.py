"""What an exchange says about its bill, beside the counts: its terms, and what was free."""

import re
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from coldspot.apis.bodies import Json, RequestBody, decode, dig
from coldspot.apis.urls import Endpoint
from coldspot.model.calls import InputError, Usage
from coldspot.providers.names import geo_name, tier_name

Reply = Mapping[str, Any]

_TIER_HEADER = "x-gemini-service-tier"
_SHORT_WRITES, _LONG_WRITES = "msh-usage-cache-write-tokens-5m", "msh-usage-cache-write-tokens-1h"
HEADERS = (_TIER_HEADER, _SHORT_WRITES, _LONG_WRITES)
"""The response's headers that bear on the bill."""

_TIER_KEYS = ("service_tier", "serviceTier", "trafficType", "traffic_type")
_FREE_REFUSALS = (None, "cyber", "cryptanalysis", "general_harms")
"""The categories in which Anthropic bills nothing for a refusal that precedes any output."""
_ATTEMPTS = ("message", "fallback_message")
_PRICED_BY_REGION = ("bedrock", "vertex", "openai", "xai")
_CACHE_TIMES = ("createTime", "expireTime")
_PAID_TOOL = re.compile(r"(web|file|x)_search|code_(interpreter|execution)|image_generation")
"""How a tool that has a fee starts its name. Fetching a page and searching for tools are free."""
_SEARCH_COUNTS = {"num_sources_used", "num_server_side_tools_used", "num_search_queries"}


class Terms(NamedTuple):
    """Each is empty where it is the standard one."""

    tier: str
    speed: str
    geo: str


def read_terms(
    request: RequestBody, reply: Reply, counts: Reply, headers: Reply, where: Endpoint
) -> Terms:
    """A request may ask for a tier or a speed and not get it, so the response decides if it can."""
    if counts:
        served = (*map(counts.get, _TIER_KEYS), reply.get("service_tier"))
        tier = _first(*served, dig(reply, "serviceTier", "type"), headers.get(_TIER_HEADER))
        speed = _first(counts.get("speed"), dig(reply, "performanceConfig", "latency"))
    else:
        tier, speed = (
            _first(decode(raw or b"null", object, "the request"))
            for raw in (request.service_tier, request.speed)
        )
    region = where.region if where.provider in _PRICED_BY_REGION else ""
    geo = _first(region, counts.get("inference_geo"), request.inference_geo)
    return Terms(tier_name(tier), tier_name(speed), geo_name(geo))


def _first(*values: Any) -> str:
    for value in filter(None, values):
        if isinstance(value, str):
            return value
    return ""


def with_lifetimes(usage: Usage, headers: Reply) -> Usage:
    """Moonshot splits its writes by lifetime only in the response's headers."""
    short, long = (str(headers.get(name, "")) for name in (_SHORT_WRITES, _LONG_WRITES))
    if not (short.isdecimal() or long.isdecimal()):
        return usage
    write_long = min(int(long), usage.write) if long.isdecimal() else 0
    return replace(usage, write_long=write_long, lifetime_known=True)


def is_free_refusal(reply: Reply) -> bool:
    """Whether the last attempt was refused at no charge, provided that it gave no output."""
    stop = _stop(reply)
    category = dig(stop, "stop_details", "category")
    return stop.get("stop_reason") == "refusal" and category in _FREE_REFUSALS


def billed_passes(reply: Reply, passes: list[tuple[Reply, Usage]]) -> list[tuple[Reply, Usage]]:
    """Without the attempts that were refused at no charge, though their counts are reported."""
    excused = [
        dig(block, "from", "model")
        for block in _fallbacks(reply)
        if dig(block, "trigger", "category") in _FREE_REFUSALS
    ]
    if passes and is_free_refusal(reply):
        excused.append(passes[-1][0].get("model"))
    return [
        (entry, usage)
        for entry, usage in passes
        if usage.output or entry.get("type") not in _ATTEMPTS or entry.get("model") not in excused
    ]


def has_fees(reply: Reply, counts: Reply, model: str, tools_used: list[str]) -> bool:
    """Whether the provider charged for a search or another tool of its own, beside the tokens."""
    return bool(
        (tools_used and any(map(_PAID_TOOL.match, tools_used)))
        or (not _SEARCH_COUNTS.isdisjoint(counts) and any(map(counts.get, _SEARCH_COUNTS)))
        or ("candidates" in reply and _is_grounded(reply))
        or _always_searches(model)
    )


@lru_cache(maxsize=256)
def _always_searches(model: str) -> bool:
    return bool(re.search(r"-search-(preview|api)|(^|/)sonar|:online$", model))


def _is_grounded(reply: Reply) -> bool:
    candidates = reply.get("candidates")
    return isinstance(candidates, list) and any(
        dig(each, "groundingMetadata", "webSearchQueries")
        or dig(each, "grounding_metadata", "web_search_queries")
        for each in candidates
    )


def stored_hours(reply: Reply) -> float:
    """From the making of one of Gemini's explicit caches to its expiry."""
    try:
        made, expires = (datetime.fromisoformat(reply[key]) for key in _CACHE_TIMES)
    except (KeyError, ValueError):
        raise InputError("the new cache has no valid createTime and expireTime") from None
    return max((expires - made).total_seconds(), 0) / 3600


def outline(reply: Reply) -> Json:
    """What a recorder must keep of a response for this file, with no free text."""
    kept = {key: reply[key] for key in (*_CACHE_TIMES, "performanceConfig") if key in reply}
    if (stop := _stop(reply)).get("stop_reason") == "refusal":
        category = dig(stop, "stop_details", "category")
        kept |= {"stop_reason": "refusal", "stop_details": {"category": category}}
    if _is_grounded(reply):
        kept["candidates"] = [{"groundingMetadata": {"webSearchQueries": [""]}}]
    return kept


def item_outline(item: Any) -> Json:
    """The same, of one item of its content."""
    if dig(item, "type") != "fallback":
        return {"type": dig(item, "type")}
    return {
        "type": "fallback",
        "from": {"model": dig(item, "from", "model")},
        "trigger": {"category": dig(item, "trigger", "category")},
    }


def _stop(reply: Reply) -> Reply:
    """A stream tells how it stopped in its last delta."""
    delta = reply.get("delta")
    return delta if isinstance(delta, dict) else reply


def _fallbacks(reply: Reply) -> list[Json]:
    content = reply.get("content")
    items = content if isinstance(content, list) else []
    return [item for item in items if dig(item, "type") == "fallback" and item.get("trigger")]
