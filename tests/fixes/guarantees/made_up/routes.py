"""Each wire shape with a model, and what its vendor's documentation says of the two."""

from dataclasses import replace
from typing import NamedTuple

from tests.support.provider import GEMINI, GPT_5_4, GPT_5_6, OPUS, SONNET
from tests.support.wire import convert


class Route(NamedTuple):
    api: str
    model: str
    takes_closing_system: bool = False
    has_instructions: bool = False
    is_chained: bool = False

    @property
    def is_claude(self):
        return "claude" in self.model

    @property
    def binds_thinking(self):
        return OPUS in self.model


ROUTES = {
    "Messages, Opus": Route("messages", OPUS, takes_closing_system=True),
    "Messages, Sonnet": Route("messages", SONNET),
    "Chat, GPT-5.6": Route("chat", GPT_5_6, takes_closing_system=True),
    "Chat, GPT-5.4": Route("chat", GPT_5_4, takes_closing_system=True),
    "Chat, Sonnet by a gateway": Route("chat", f"anthropic/{SONNET}"),
    "Responses": Route("responses", GPT_5_6, takes_closing_system=True),
    "Responses with instructions": Route("responses", GPT_5_4, True, has_instructions=True),
    "Responses, chained": Route("responses", GPT_5_4, True, True, is_chained=True),
    "Converse, Opus": Route("converse", f"global.anthropic.{OPUS}"),
    "Converse, Sonnet": Route("converse", f"global.anthropic.{SONNET}"),
    "Gemini": Route("gemini", GEMINI),
}


def respell(request, route):
    """A Messages request in the route's own shape, with its whole history."""
    [request] = convert([request], route.api, route.model)
    if not route.has_instructions:
        return request
    system, *others = request.body["input"]
    instructions = "".join(part["text"] for part in system["content"])
    return replace(request, body=request.body | {"instructions": instructions, "input": others})


def chained(body, previous_id):
    """The body without the history that the provider keeps: all but its last item."""
    return body | {"previous_response_id": previous_id, "input": body["input"][-1:]}
