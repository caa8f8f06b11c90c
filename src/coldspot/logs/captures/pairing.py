"""Finds each response's request, among bodies that were saved apart and share no id.

A wrong pair would give wrong advice, so a response whose request is in doubt gets none.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from math import log
from typing import Any

from msgspec import Struct

from coldspot.apis import exchange_call
from coldspot.model.calls import Call, InputError, Part
from coldspot.providers.names import parse_model

LONGEST_CALL = 600
"""Seconds from a request to its response, after which Claude Code gives up."""
SHORTEST_RUN = 1
"""Seconds. Files that are all dated closer than this were copied, not saved as they were sent."""
WORST_FIT = 2.5
"""A request's estimated tokens are within this factor of the count in its response."""
CLEAR_LEAD = 1.25
"""The factor by which a request must fit a response better than any other does."""

_MOST_CANDIDATES = 100
"""Among more, none has a clear lead."""
_CHARACTERS_PER_TOKEN = 4
_FRAME_TOKENS = 500
"""Added to both sides of a fit: the tokens around a short prompt's text outweigh it."""


class CapturedBody(Struct, eq=False):
    call: Call
    """What the request or the response tells alone."""
    saved: float | None
    """When its file was last changed."""
    reply: Hashable = None
    """A response's `reply_key`."""


def reply_key(response: Mapping[str, Any]) -> Hashable:
    """What tells a reply when a later request repeats it."""
    message = {"role": "assistant", "content": response.get("content")}
    try:
        return _reply_key(
            _messages(exchange_call({"messages": [message]}, None, url="/v1/messages"))[0]
        )
    except (InputError, IndexError):
        return None


def _reply_key(message: Part) -> Hashable:
    """The client may rewrite a tool's input, and it redacts the thinking."""
    ids = tuple(block.tag for block in message.blocks if block.kind == "tool_use")
    return ids or tuple(block.key for block in message.blocks if block.kind == "text")


def pair(
    requests: list[CapturedBody], responses: Mapping[str, CapturedBody]
) -> tuple[dict[str, CapturedBody], bool]:
    """The request for each response's name, and whether the files' times are the calls' own."""
    if not responses:
        return {}, False
    pairs, is_in_order = _by_reappearance(requests, responses)
    times = [body.saved or 0 for body in (*requests, *responses.values())]
    has_times = is_in_order and all(times) and max(times) - min(times) >= SHORTEST_RUN

    waiting = _Waiting(requests, has_times)
    for name, request in pairs.items():
        pairs[name] = waiting.take(request, responses[name])
    for name, response in sorted(responses.items(), key=lambda each: each[1].saved or 0):
        if name not in pairs and (best := _best_fit(waiting.before(response), response)):
            pairs[name] = waiting.take(best, response)
    return pairs, has_times


def _messages(call: Call) -> list[Part]:
    return [part for part in call.prompt.parts if part.array and part.blocks] if call.prompt else []


def _history_key(messages: Sequence[Part]) -> Hashable:
    """The middle is left out, because the client clears old tool results."""
    ends = (*messages[:1], *messages[-2:])
    return len(messages), tuple(block.key for part in ends for block in part.blocks)


def _by_reappearance(
    requests: list[CapturedBody], responses: Mapping[str, CapturedBody]
) -> tuple[dict[str, CapturedBody], bool]:
    """A request that repeats a reply shows what came before it: the request that it answered.

    Also tells whether each such reply was saved before the request that repeats it.
    """
    by_reply: dict[Hashable, list[str]] = defaultdict(list)
    for name, response in responses.items():
        if response.reply:
            by_reply[response.reply].append(name)
    by_history: dict[Hashable, list[CapturedBody]] = defaultdict(list)
    for request in requests:
        by_history[_history_key(_messages(request.call))].append(request)

    pairs, is_in_order = {}, True
    for later in requests:
        messages = _messages(later.call)
        replies = [at for at, part in enumerate(messages) if part.blocks[0].role == "assistant"]
        names = by_reply.get(_reply_key(messages[replies[-1]]), []) if replies else []
        if len(names) != 1:
            continue
        response = responses[names[0]]
        is_in_order &= (response.saved or 0) <= (later.saved or 0)
        asked = by_history.get(_history_key(messages[: replies[-1]]), [])
        asked = [each for each in asked if _model(each) == _model(response)]
        if best := _best_fit(asked, response):
            pairs[names[0]] = best
    return pairs, is_in_order


def _model(body: CapturedBody) -> str:
    """Without its date: a request may name an alias."""
    return parse_model(body.call.model).name


def _content(request: CapturedBody) -> Hashable:
    """Equal for a request and its retries."""
    parts = request.call.prompt.parts if request.call.prompt else ()
    return tuple((part.blocks, part.markers) for part in parts)


def _best_fit(requests: Iterable[CapturedBody], response: CapturedBody) -> CapturedBody | None:
    distinct = list({_content(request): request for request in requests}.values())
    fits = sorted(((_misfit(each, response), each) for each in distinct), key=lambda fit: fit[0])
    if not fits or fits[0][0] > log(WORST_FIT):
        return None
    return fits[0][1] if len(fits) == 1 or fits[1][0] - fits[0][0] >= log(CLEAR_LEAD) else None


def _misfit(request: CapturedBody, response: CapturedBody) -> float:
    prompt, usage = request.call.prompt, response.call.usage
    if not prompt or not usage or prompt.follows:  # With its history left out, any size may fit.
        return 0
    size = sum(block.size for part in prompt.parts for block in part.blocks)
    return abs(log((size / _CHARACTERS_PER_TOKEN + _FRAME_TOKENS) / (usage.input + _FRAME_TOKENS)))


class _Waiting:
    """The requests that have no response yet, by model and in the order of their files' times."""

    def __init__(self, requests: list[CapturedBody], has_times: bool) -> None:
        self._has_times = has_times
        self._requests: dict[str, list[CapturedBody]] = defaultdict(list)
        self._retries: dict[Hashable, list[CapturedBody]] = defaultdict(list)
        for request in sorted(requests, key=_saved):
            self._requests[_model(request)].append(request)
            self._retries[_model(request), _content(request)].append(request)

    def before(self, response: CapturedBody) -> list[CapturedBody]:
        requests = self._requests[_model(response)]
        if self._has_times:
            first = bisect_left(requests, _saved(response) - LONGEST_CALL, key=_saved)
            requests = requests[first : bisect_right(requests, _saved(response), key=_saved)]
        return requests if len(requests) <= _MOST_CANDIDATES else []

    def take(self, request: CapturedBody, response: CapturedBody) -> CapturedBody:
        """Of the requests equal to this one, the latest that the response can have answered."""
        equals = self._retries[_model(request), _content(request)]
        sent = [each for each in equals if not self._has_times or _saved(each) <= _saved(response)]
        if not sent:
            return request
        # A conversation's request is repeated only as a retry. A lone one may be sent again.
        is_lone = len(_messages(request.call)) == 1
        for taken in sent[-1:] if is_lone else sent:
            equals.remove(taken)
            self._requests[_model(request)].remove(taken)
        return sent[-1]


def _saved(body: CapturedBody) -> float:
    return body.saved or 0
