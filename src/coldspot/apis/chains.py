"""Prompts whose history the provider keeps are rebuilt from the calls that they follow."""

from collections.abc import Iterable

from msgspec.structs import replace

from coldspot.model.calls import Call, Part, Prompt, block

_CHARACTERS_PER_TOKEN = 4
_LINKS = {"messages": "thread"}


def follow_chains(calls: Iterable[Call]) -> None:
    """Put each prompt's history in front of its own messages, in place. Run it once."""
    calls = list(calls)
    waiting: dict[str, list[Call]] = {}
    for call in calls:
        if call.prompt and call.prompt.follows:
            waiting.setdefault(call.prompt.follows, []).append(call)
    if not waiting:
        return

    replies = {call.prompt.reply for call in calls if call.prompt}
    whole = [call for call in calls if call.prompt and not call.prompt.follows]
    for missing in [reply for reply in waiting if reply not in replies]:
        whole += _doubt(waiting.pop(missing))
    while whole:
        parent = whole.pop()
        assert parent.prompt
        if children := waiting.pop(parent.prompt.reply or "", None):
            history = _history(parent, parent.prompt)
            for child in children:
                assert child.prompt
                child.prompt = _continue(child, child.prompt, parent.prompt, history)
            whole += children
    for circle in waiting.values():
        _doubt(circle)


def _doubt(calls: list[Call]) -> list[Call]:
    """Their history is not in the log."""
    for call in calls:
        call.prompt = call.prompt and replace(call.prompt, faithful=False)
    return calls


def _history(call: Call, prompt: Prompt) -> list[Part]:
    """A call's messages and its reply, named by the field that brings them in."""
    link = _LINKS.get(call.route.api, "previous_response_id")
    # Anthropic counts only the markers of the request itself; OpenAI keeps earlier breakpoints.
    keeps_markers = call.route.api == "responses"
    messages = [
        part
        if part.array == link
        else replace(part, array=link, markers=part.markers if keeps_markers else (), controls=())
        for part in prompt.parts
        if part.array
    ]
    # The provider stores the reply and nobody can edit it, so its id can stand for its text.
    size = call.usage.output * _CHARACTERS_PER_TOKEN if call.usage else None
    reply = block("other", "assistant", f"[response {prompt.reply}]", size=size)
    return [*messages, Part((reply,), ("",), array=link)]


def _continue(call: Call, prompt: Prompt, earlier: Prompt, history: list[Part]) -> Prompt:
    head = [part for part in prompt.parts if not part.array]
    if not head and call.route.api == "messages":
        head = [
            replace(part, controls=()) if part.controls else part
            for part in earlier.parts
            if not part.array
        ]
    own = [part for part in prompt.parts if part.array]
    faithful = prompt.faithful and earlier.faithful
    return replace(prompt, parts=(*head, *history, *own), faithful=faithful)
