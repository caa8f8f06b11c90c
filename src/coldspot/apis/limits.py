"""What the APIs reject: every rule, where it holds, and its source.

`rejections.py` finds the faults of markers, and `structure.py` the others. Nothing here was tried
on a live API. A source such as `owner/repo#1` is a GitHub issue or pull request.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from coldspot.providers import Rules


class Where(NamedTuple):
    """Regular expressions, each searched for in one fact about a call. All must be found."""

    api: str = ""
    model: str = ""
    platform: str = ""
    """As the rules name it. Where a log names none, that is inferred from the model."""
    host: str = ""
    """The provider as the log itself names it."""


class Limit(NamedTuple):
    message: str
    """What is wrong, and what to do."""
    source: str
    confirmed: tuple[Where, ...] = ()
    """Where a request as sent fails for it."""
    avoided: tuple[Where, ...] = ()
    """Where it only stops a rewritten request: it is unconfirmed, or no matter of the cache."""


_ANYWHERE = (Where(),)
_CLAUDE = (Where(model="^claude-"), Where(platform="^anthropic$"))
_MESSAGES = (Where("messages", model="^claude-"), Where("messages", platform="^anthropic$"))
# A gateway hands markers on, but may mend the block that holds one.
_GATEWAYS = (Where("chat", "^claude-", platform="^(?!anthropic$)"),)
_CONVERSE = (Where("converse"),)
_NOVA = (Where("converse", "^nova-"),)
_GEMINI = (Where("gemini"),)
_BEFORE_BREAKPOINTS = r"^(gpt-(3|4|5(\.[1-5])?(-|$))|o\d)"
_CODEX = r"chatgpt|openai[-_.]codex"
_TAKES_SYSTEM_MESSAGES = (
    r"claude-(opus-(4-[89]|[5-9])|(sonnet|haiku)-(5-[5-9]|[6-9])|fable|mythos-[5-9])"
)
# Bedrock caches its second version for some accounts only, and its first for none.
_SONNET_3_5_ON_BEDROCK = Where(model="^claude-3-5-sonnet", platform="^bedrock$")

_ANTHROPIC_DOCS = "https://platform.claude.com/docs/en/build-with-claude/prompt-caching"
_BEDROCK_DOCS = "https://docs.aws.amazon.com/bedrock/latest/userguide/prompt-caching.html"
_OPENAI_DOCS = "https://developers.openai.com/api/docs/guides/prompt-caching"
_SYSTEM_DOCS = (
    "https://platform.claude.com/docs/en/build-with-claude/mid-conversation-system-messages"
)
_TOOL_DOCS = "Anthropic's guide to tool use"
_PRECAUTION = "None: a precaution"

MAX_MARKERS = 4

LIMITS = {
    # How many markers, and in what order
    "too_many_markers": Limit(
        f"The API takes at most {MAX_MARKERS} markers, and a top-level one counts. Remove those "
        "that earlier turns left in the history.",
        f"{_ANTHROPIC_DOCS}, {_BEDROCK_DOCS}",
        confirmed=_MESSAGES + _GATEWAYS + _CONVERSE,
        avoided=_CLAUDE,
    ),
    "root_marker_repeats_last": Limit(
        f"The top-level cache_control may count beside {MAX_MARKERS} markers, though the last "
        "block has one of them. Remove it.",
        _ANTHROPIC_DOCS,
        avoided=_CLAUDE,
    ),
    "long_after_short": Limit(
        "A 1h marker may not come after a 5m one, and a marker with no ttl is 5m. Give the "
        'earlier markers "ttl": "1h" too, or take it off this one.',
        f"{_ANTHROPIC_DOCS}, {_BEDROCK_DOCS}, headroomlabs-ai/headroom#2939",
        confirmed=_MESSAGES + _GATEWAYS + _CONVERSE,
        avoided=_CLAUDE,
    ),
    "root_lifetime_differs": Limit(
        "The top-level cache_control and the marker on the last block ask for different "
        "lifetimes. Remove one of them.",
        _ANTHROPIC_DOCS,
        confirmed=_MESSAGES,
        avoided=_CLAUDE,
    ),
    # What may carry a marker
    "marker_on_empty_text": Limit(
        "Empty text takes no marker. Leave the block out, and mark the one before it.",
        f"{_ANTHROPIC_DOCS}, stakpak/agent#511",
        confirmed=_MESSAGES,
        avoided=_ANYWHERE,
    ),
    "marker_on_thinking": Limit(
        "A thinking block takes no marker. Mark the nearest block of another type.",
        f"{_ANTHROPIC_DOCS}, Wei-Shaw/sub2api#225",
        confirmed=_MESSAGES,
        avoided=_ANYWHERE,
    ),
    "marker_on_fallback": Limit(
        "A fallback block takes no marker. Mark the nearest block of another type.",
        "UKGovernmentBEIS/inspect_ai#5335",
        confirmed=_MESSAGES,
        avoided=_ANYWHERE,
    ),
    "marker_on_deferred_tool": Limit(
        "A tool with defer_loading takes no marker. Mark the last tool that is not deferred.",
        "https://platform.claude.com/docs/en/agents-and-tools/tool-use/tool-search-tool",
        confirmed=_MESSAGES,
        avoided=_ANYWHERE,
    ),
    "marker_on_passing": Limit(
        "A system message with clear_at takes no marker. Mark the user's turn before it.",
        "diillson/chatcli#1524",
        avoided=_ANYWHERE,
    ),
    "marker_inside_block": Limit(
        "A marker inside a tool result or a document may be refused. Put it on the block itself.",
        "NousResearch/hermes-agent#89931",
        avoided=_CLAUDE,
    ),
    "point_first": Limit(
        "A cachePoint may not be first in its list. Put it after the content that it caches.",
        "strands-agents/harness-sdk#3677",
        confirmed=_CONVERSE,
    ),
    "point_after_reasoning": Limit(
        "A cachePoint may not come straight after reasoningContent. Put it after a text block.",
        "strands-agents/harness-sdk#1820",
        confirmed=_CONVERSE,
    ),
    "point_after_document": Limit(
        "A cachePoint may not come straight after a document of this format. Put a text block "
        "between them.",
        "strands-agents/harness-sdk#1966",
        confirmed=_CONVERSE,
    ),
    "point_after_data": Limit(
        "A cachePoint may not come straight after a txt, csv or xlsx document. Put a text block "
        "between them.",
        "strands-agents/harness-sdk#1966. Nova takes one, by langchain-aws 1.10.6 alone",
        confirmed=(Where("converse", "^(?!nova-)"),),
        avoided=_CONVERSE,
    ),
    "point_needs_text": Limit(
        "Nova takes no cachePoint straight after a tool, its call or its result, an image, a PDF "
        "or a video. Put it after the last text block.",
        "Measured by strands-agents 1.70.0 and langchain-aws 1.10.6",
        confirmed=_NOVA,
    ),
    # Who refuses a field altogether. Each rule is named after its field.
    "cachePoint": Limit(
        "This model refuses a cachePoint. Send cache points only to models that take them.",
        "BerriAI/litellm#39210",
        confirmed=(Where("converse", "gpt-|kimi-k3|llama|titan|claude-3-(haiku|sonnet|opus)"),),
        avoided=(Where(model="^(?!claude-|nova-|ergo-|arn:)"), _SONNET_3_5_ON_BEDROCK),
    ),
    "cache_control": Limit(
        "This provider refuses cache_control. Add markers to a copy of the request, once its "
        "route is chosen.",
        "langchain-ai/deepagentsjs#550, NousResearch/hermes-agent#100819",
        confirmed=(Where(host=r"^openai$|\bgroq\b"),),
        avoided=(
            Where(platform=r"^openai$|\bgroq\b"),
            _SONNET_3_5_ON_BEDROCK,
            *_CONVERSE,
            *_GEMINI,
        ),
    ),
    "prompt_cache_breakpoint": Limit(
        "Breakpoints need GPT-5.6 or later. Send none to this model.",
        _OPENAI_DOCS,
        confirmed=(Where(model=_BEFORE_BREAKPOINTS, host="^openai$"),),
        avoided=(Where(model=_BEFORE_BREAKPOINTS), Where("messages"), *_CONVERSE, *_GEMINI),
    ),
    "prompt_cache_options": Limit(
        "This endpoint refuses prompt_cache_options. Leave the field out.",
        "Wei-Shaw/claude-relay-service#1270",
        confirmed=(Where(host=_CODEX),),
        avoided=(Where(model=_BEFORE_BREAKPOINTS), Where("messages"), *_CONVERSE, *_GEMINI),
    ),
    "prompt_cache_retention": Limit(
        "This endpoint refuses prompt_cache_retention. Leave the field out.",
        "lidge-jun/opencodex#2092",
        confirmed=(Where(host=_CODEX),),
    ),
    "root_marker": Limit(
        "Bedrock can refuse a top-level cache_control. Mark the last block instead.",
        _ANTHROPIC_DOCS,
        avoided=(Where("messages", platform="^bedrock$"),),
    ),
    # The order of a conversation. These are no matter of the cache, until a rewrite breaks one.
    "blank_text": Limit(
        "A text block may not be only white space. Keep it with the text beside it.",
        "anthropics/claude-code#59812",
        avoided=_CLAUDE + _CONVERSE,
    ),
    "call_without_result": Limit(
        "The results of all tool calls must come straight after them. Put text behind the results.",
        "router-for-me/CLIProxyAPI#4572",
        avoided=_ANYWHERE,
    ),
    "result_without_call": Limit(
        "A tool's result must follow the turn that called it, and have that call's id.",
        _TOOL_DOCS,
        avoided=_ANYWHERE,
    ),
    "text_while_server_tool_runs": Limit(
        "No text may be added while a server tool has yet to give its result.",
        _TOOL_DOCS,
        avoided=_CLAUDE,
    ),
    "text_after_result": Limit(
        "Mistral may refuse a user's message straight after a tool's result.",
        _PRECAUTION,
        avoided=(Where("chat", "stral"), Where("chat", platform="^mistral$")),
    ),
    "empty_message": Limit("A message may not be empty.", _PRECAUTION, avoided=_ANYWHERE),
    "tool_repeats": Limit("Two tools may not have one name.", _PRECAUTION, avoided=_ANYWHERE),
    "no_user_turn": Limit("A request needs a user's turn.", _PRECAUTION, avoided=_ANYWHERE),
    "assistant_first": Limit(
        "The conversation may have to start with a user's turn.",
        _PRECAUTION,
        avoided=_CLAUDE + _CONVERSE + _GEMINI,
    ),
    "roles_repeat": Limit(
        "Converse may refuse two messages in a row that have one role.",
        _PRECAUTION,
        avoided=_CONVERSE,
    ),
    "late_system_message": Limit(
        "A system message after the first turn is refused here, or is lifted into the system "
        "prompt, where it breaks the cache. Send the text in the user's turn.",
        f"{_SYSTEM_DOCS}, BerriAI/litellm#33807, BerriAI/litellm#36559",
        avoided=(
            Where("messages", model=f"^(?!{_TAKES_SYSTEM_MESSAGES})"),
            Where("messages", platform="^(litellm|openrouter|gateway)$"),
            Where("chat|responses", model=r"^(?!gpt-(?!oss)|o\d)"),
            *_CONVERSE,
            *_GEMINI,
        ),
    ),
    "misplaced_system_message": Limit(
        "A system message must follow a user's turn, and be last or precede the assistant's.",
        f"{_SYSTEM_DOCS}, BerriAI/litellm#33807",
        avoided=(Where("messages"), *_CONVERSE, *_GEMINI),
    ),
}


class InForce(NamedTuple):
    """The names of the rules that hold for one model on one route."""

    as_sent: frozenset[str]
    rewritten: frozenset[str]


@lru_cache(maxsize=1024)
def in_force(api: str, host: str, rules: Rules) -> InForce:
    facts = Where(api, rules.model, rules.provider, host.lower())

    def holds(places: tuple[Where, ...]) -> bool:
        return any(all(map(re.search, where, facts)) for where in places)

    confirmed = frozenset(name for name, limit in LIMITS.items() if holds(limit.confirmed))
    avoided = frozenset(name for name, limit in LIMITS.items() if holds(limit.avoided))
    return InForce(confirmed, confirmed | avoided)
