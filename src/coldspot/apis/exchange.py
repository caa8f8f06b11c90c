"""A request and its response become a Call."""

import re
import sys
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from coldspot.apis import billing
from coldspot.apis import usage as usages
from coldspot.apis.bodies import Body, RequestBody, dig, read_request
from coldspot.apis.facts import miss_reason, read_facts
from coldspot.apis.media import set_media_apart
from coldspot.apis.parts import MISSHAPEN
from coldspot.apis.prompts import guess_api, read_prompt
from coldspot.apis.senders import sending_agent
from coldspot.apis.servers import is_relayed, server_of
from coldspot.apis.streams import read_response
from coldspot.apis.urls import Endpoint, endpoint
from coldspot.apis.usage import first_token
from coldspot.model.calls import Call, Clues, InputError, Prompt, Route, Usage

Reply = Mapping[str, Any]

_API_OF_COUNTS = {
    "prompt_tokens": "chat",
    "promptTokens": "chat",
    "prompt_n": "chat",
    "prompt_eval_count": "chat",
    "input_tokens_details": "responses",
    "input_tokens": "messages",
    "inputTokens": "converse",
    "promptTokenCount": "gemini",
    "prompt_token_count": "gemini",
    "total_input_tokens": "interactions",
}
_SERVER_TOOL = re.compile(r"(server|mcp)_tool_use|(\w+_search|code_interpreter|mcp)_call")
_BEDROCK_CLAUDE = re.compile(r"\banthropic\.claude")
_CLAUDE_CODE_SESSION = re.compile(r'(?:_session_|"session_id": ?")([0-9a-f-]{36})')
_shared_clues = lru_cache(maxsize=4096)(Clues)


class NotACall(InputError):
    """The request failed, or asked for no generation. It bills nothing: a log passes it over."""


def exchange_call(
    request: Body,
    response: Body,
    *,
    url: str = "",
    headers: Mapping[str, Any] | None = None,
    accepted: bool = False,
    file: str = "",
    line: int = 0,
) -> Call:
    """Either body may be missing. `headers` may mix the request's with the response's.

    `accepted`: the log holds a status of success, which counts where it holds no response.
    """
    where = endpoint(url)
    if where.other_job:
        raise NotACall("this request asks for no generation")
    try:
        named = {name.lower(): value for name, value in (headers or {}).items()}
        return _call(
            read_request(request), read_response(response), where, named, accepted, file, line
        )
    except InputError:
        raise
    except MISSHAPEN:
        raise InputError("the request or the response is not shaped as its API asks") from None


def _call(
    request: RequestBody,
    reply: Reply,
    where: Endpoint,
    headers: dict[str, Any],
    accepted: bool,
    file: str,
    line: int,
) -> Call:
    counts = _billed(reply, usages.counts_in(reply))
    usage = usages.read_usage(counts)
    if usage is None and (reply.get("error") or reply.get("type") == "error"):
        raise NotACall("this call failed")
    is_an_apps = where.may_be_an_app and not (
        usage or "done" in reply or (request.model and not reply)
    )
    if reply.get("object") == "list" or is_an_apps:
        raise NotACall("this request asks for no generation")

    model = _model(request, reply, where)
    if where.api == "cachedContents":
        route = _route(request, reply, counts, where, headers, "gemini")
        return _stored(Call(file, line, model.rpartition("/")[2], route), reply)
    answered = next((api for key, api in _API_OF_COUNTS.items() if key in counts), "")
    reply_id = _text(reply.get("id") or reply.get("responseId") or reply.get("response_id")) or None
    api = _api(request, where.api, answered, model)
    prompt = read_prompt(api, request, headers, reply_id) if api else None
    if not prompt and not usage:
        raise InputError("there is neither a request with messages nor a response with usage")
    if usage and usage.write:
        usage = billing.with_lifetimes(usage, headers)
    if prompt and usage and usage.write and not usage.lifetime_known and _all_long(prompt):
        usage = replace(usage, write_long=usage.write)

    agent, labels = sending_agent(headers, prompt)
    created = reply.get("created") or reply.get("created_at")
    call = Call(
        file,
        line,
        model,
        _route(request, reply, counts, where, headers, api or where.api or answered, agent),
        usage,
        prompt,
        time=float(created) if isinstance(created, int | float) and created < 1e11 else None,
        id=reply_id,
        response_id=reply_id,
        request_id=_text(headers.get("request-id") or headers.get("x-request-id")) or None,
        session=_session(request, headers),
        parent=request.previous_interaction_id,
        labels=labels,
        first_token=first_token(reply),
        clues=_clues(
            request, reply, counts, headers, model, accepted or bool(usage or reply_id), where
        ),
    )
    set_media_apart(call, counts)
    return call


def _billed(reply: Reply, counts: Reply) -> Reply:
    """The counts, without the attempts that were refused at no charge."""
    if "input_tokens" not in counts:
        return counts
    passes = usages.passes(counts)
    billed = billing.billed_passes(reply, passes) if passes else []
    if not billed and not counts.get("output_tokens") and billing.is_free_refusal(reply):
        raise NotACall("this call was refused at no charge")
    if len(billed) in (0, len(passes)):
        return counts
    # The top level has the last attempt's counts, and that one may be gone.
    entries = [entry for entry, _ in billed]
    return {**counts, **entries[-1], "iterations": entries}


def _stored(call: Call, reply: Reply) -> Call:
    """The call that makes one of Gemini's explicit caches, and pays for its storage."""
    call.usage = usages.stored(reply)
    if call.usage is None:
        raise NotACall("this request made no cache")
    call.id = _text(reply.get("name")) or None
    call.clues = Clues(summed=True, stored_hours=billing.stored_hours(reply))
    return call


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _api(request: RequestBody, by_url: str | None, answered: str, model: str) -> str:
    """The request's wire shape; empty if there is no request to read."""
    if "interactions" in (by_url, answered) or request.previous_interaction_id:
        return ""  # Its `input` is not OpenAI's, and only its counts are read.
    field = {"responses": request.input, "gemini": request.contents}
    if by_url and field.get(by_url, request.messages) is not None:
        return by_url
    guess = guess_api(request, model)
    # Plain messages are valid in both APIs, and then the response tells.
    if guess == "messages" and answered == "chat" and not request.system:
        return "chat"
    return guess


def _model(request: RequestBody, reply: Reply, where: Endpoint) -> str:
    """The response names the model that an alias or a deployment stands for."""
    asked = where.model or request.modelId or request.model or ""
    served = _text(reply.get("model") or reply.get("modelVersion") or reply.get("model_version"))
    # But only Bedrock's own id has the region, which sets the price.
    if not served or _BEDROCK_CLAUDE.search(asked) or where.provider == "bedrock":
        hidden = asked.startswith("arn:") and "." not in asked.rpartition("/")[2]
        return sys.intern((served if hidden else "") or asked or served or "unknown")
    return sys.intern(served)


def _all_long(prompt: Prompt) -> bool:
    lifetimes = {marker.long for part in prompt.parts for marker in part.markers}
    if prompt.automatic or prompt.automatic_long:
        lifetimes.add(prompt.automatic_long)
    return lifetimes == {True}


def scope_of(headers: Reply) -> Any:
    """The workspace or the deployment, if a response's headers name it."""
    return headers.get("anthropic-workspace-id") or headers.get("x-litellm-model-id") or None


def _route(
    request: RequestBody,
    reply: Reply,
    counts: Reply,
    where: Endpoint,
    headers: Reply,
    api: str,
    agent: str = "",
) -> Route:
    terms = billing.read_terms(request, reply, counts, headers, where)
    scope = scope_of(headers) or reply.get("provider") or where.scope
    invoked = where.invokes and api == "converse"
    private = where.private and not is_relayed(counts, scope)
    server = server_of(reply, private)
    return _shared_route(where.provider, api, _text(scope), agent, terms, invoked, private, server)


@lru_cache(maxsize=4096)
def _shared_route(
    provider: str,
    api: str,
    scope: str,
    agent: str,
    terms: billing.Terms,
    invoked: bool,
    private: bool,
    server: str,
) -> Route:
    return Route(
        provider,
        api,
        scope,
        agent=agent,
        invoked=invoked,
        private=private,
        server=server,
        **terms._asdict(),
    )


def _session(request: RequestBody, headers: Reply) -> str | None:
    user = request.metadata and dig(request.metadata, "user_id")
    claude_code = _CLAUDE_CODE_SESSION.search(user) if isinstance(user, str) else None
    session = (
        headers.get("x-claude-code-session-id")
        or (claude_code and claude_code[1])
        or dig(request.conversation, "id")
        or request.conversation
    )
    return sys.intern(session) if isinstance(session, str) else None


def _clues(
    request: RequestBody,
    reply: Reply,
    counts: Reply,
    headers: Reply,
    model: str,
    accepted: bool,
    where: Endpoint,
) -> Clues:
    passes = usages.passes(counts)
    others: list[tuple[str, Usage]] = [
        (entry["model"], usage)
        for entry, usage in passes
        if _text(entry.get("model")) not in ("", model, reply.get("model"))
    ]
    items = reply.get("content") or reply.get("output")
    kinds = [_text(dig(item, "type")) for item in items] if isinstance(items, list) else []
    server_tools = counts.get("server_tool_use") or counts.get("serverToolUsage") or {}
    tools_used = [name for name, uses in server_tools.items() if uses] if server_tools else []
    reason = miss_reason(reply)
    edits = dig(reply, "context_management", "applied_edits") or ()
    cleared = [dig(edit, "cleared_input_tokens") for edit in edits]
    return _shared_clues(
        miss_reason=reason,
        compacted=bool(
            edits
            or any(
                dig(each, "type") == "thinking_dropped"
                for each in reply.get("input_transformations") or ()
            )
            or "compaction" in (*kinds, *(entry.get("type") for entry, _ in passes))
            or reason == "context_compacted"
        ),
        cleared=sum(tokens for tokens in cleared if isinstance(tokens, int)),
        summed=bool(
            len(passes) > 1
            or tools_used
            or any(map(_SERVER_TOOL.fullmatch, kinds))
            or counts.get("toolUsePromptTokenCount")
            or counts.get("tool_use_prompt_token_count")
            or counts.get("total_tool_use_tokens")
            or b'"pro"' in bytes(request.reasoning)
        ),
        other_models=tuple(others),
        has_fees=billing.has_fees(reply, counts, model, tools_used + kinds),
        accepted=accepted,
        streamed=where.streams or bytes(request.stream) == b"true",
        marked=dig(counts, "prompt_tokens_details", "cache_type") == "ephemeral",
        facts=read_facts(request, reply, headers),
    )
