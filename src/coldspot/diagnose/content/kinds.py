"""The kinds of content fault, and what to tell the user about each."""

from coldspot.compare.edits import Edit
from coldspot.compare.rendering import Rendered
from coldspot.compare.text import STAMP

Kind = tuple[str, str]
"""A cause, and a place that is the same from call to call."""

RETOOLED, REORDERED = ("tools_changed", "tools"), ("tools_reordered", "tools")
KEPT_IDS = "volatile_text", "ids"

_BEHIND = "Move what changes to the end of the last message, behind the last marker."
_ONE_WAY = "Serialise it one way: send the text that you first sent, or sort the keys."
_WORDS: dict[Kind, tuple[str, str]] = {
    ("volatile_text", "system"): ("Text changes from call to call in {path}", _BEHIND),
    ("volatile_text", "system text"): (
        "Much of the system prompt changes, in {path}",
        "Keep the system prompt fixed. " + _BEHIND,
    ),
    ("volatile_text", "messages"): ("Text changes amid the history, in {path}", _BEHIND),
    KEPT_IDS: (
        "An earlier tool call gets a new id, in {path}",
        "Store each tool call's id, and send the same one every time.",
    ),
    ("keys_reordered", "tools"): (
        "A tool's schema has its keys in another order, in {path}",
        "Build each schema once, or sort its keys.",
    ),
    ("keys_reordered", "system"): ("JSON has its keys in another order, in {path}", _ONE_WAY),
    ("keys_reordered", "messages"): ("JSON has its keys in another order, in {path}", _ONE_WAY),
    REORDERED: ("The same tools come in another order, from {path} on", "Sort the tools by name."),
    RETOOLED: (
        "The tools change, from {path} on",
        "Offer the same tools on every call of a conversation, and refuse a call to one that is "
        "not allowed at that point.",
    ),
    ("block_removed", "messages"): (
        "A passing block is gone on the next turn, at {path}",
        "Leave it in the history once it has been sent.",
    ),
    ("block_removed", "thinking"): (
        "Thinking is dropped from the history, at {path}",
        "Send thinking blocks back as they came, on later turns too.",
    ),
    ("history_edited", "messages"): (
        "Earlier turns are rewritten, from {path} on",
        "Only append. Shorten a result before it is first sent, or compact rarely and all at once.",
    ),
    ("history_trimmed", "messages"): (
        "A sliding window drops the oldest turns, from {path} on",
        "Trim rarely and in big steps: let the history grow to about three times the window, then "
        "cut it back.",
    ),
    ("setting_changed", "model"): (
        "The model changes in mid-conversation",
        "Each model has its own cache. Keep one model for a conversation, and give the other its "
        "own, shorter one.",
    ),
    ("setting_changed", "scope"): (
        "One conversation is spread over deployments",
        "Each deployment has its own cache. Make the router keep a conversation on one.",
    ),
    ("setting_changed", "cache_key"): (
        "The cache key, {path}, changes between calls that share a prefix",
        "Use one key for all calls that start alike, forks included.",
    ),
}
_ANY_SETTING = (
    "{path} changes between calls that share a prefix",
    "It is part of the cache key. Hold {path} at one value throughout a conversation.",
)
_BILLING_LINE = (
    "Claude Code's billing line changes on every call, in {path}",
    "Only the Claude API strips this line. Start Claude Code with "
    "CLAUDE_CODE_ATTRIBUTION_HEADER=0, or remove the line in the gateway.",
)
_BOUND = " Do so in new conversations only: this model rejects thinking whose prefix was edited."


def kind_of(edit: Edit) -> Kind:
    cause, place = edit.cause, edit.place
    if cause == "tools_changed":
        return RETOOLED
    if (cause, place) == ("volatile_text", "system") and not edit.alike and edit.changed > STAMP:
        return cause, "system text"
    return (cause, place if (cause, place) in _WORDS or cause == "setting_changed" else "messages")


def words(edit: Edit, before: Rendered, path: str) -> tuple[str, str]:
    """A title and a fix."""
    title, fix = _WORDS.get(kind_of(edit), _ANY_SETTING)
    if edit.place == "system" and before.blocks[edit.old].kind == "billing":
        title, fix = _BILLING_LINE
    if before.rules.cache != "markers":
        fix = fix.replace(", behind the last marker", "")
    thinks = before.rules.binds_thinking and any(b.kind == "thinking" for b in before.blocks)
    if thinks and edit.cause != "setting_changed":
        fix += _BOUND
    return title.replace("{path}", path), fix.replace("{path}", path)
