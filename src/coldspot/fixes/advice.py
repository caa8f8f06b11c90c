"""Put a request's marker rewrites into words, in its API's own fields."""

from collections.abc import Iterator
from typing import NamedTuple

from coldspot.apis.spelling import spelling
from coldspot.fixes.markers import LAST_BLOCK
from coldspot.fixes.marking import Marking
from coldspot.link.layout import is_automatic
from coldspot.model.rewrites import Outline

_ANOTHER_API = (
    "this API has no field that chooses what this model caches, so send these calls through "
    "Responses or Chat Completions, and run coldspot on that log for the fields to set"
)


class Instruction(NamedTuple):
    topic: str
    """The same for every request that needs this step, whatever its paths."""
    words: str


def instructions(marking: Marking) -> Iterator[Instruction]:
    draft, rules = marking.draft, marking.draft.rules
    say = spelling(draft.call.route, rules)
    sent, now = Outline.of(draft.sent.prompt), draft.outline
    was_on, is_on = is_automatic(sent, rules), is_automatic(now, rules)
    if not rules.takes_markers:
        yield Instruction("api", _ANOTHER_API)
        return
    if draft.sent.markers and not marking.markers:
        yield Instruction("off", say.off)
        return

    if was_on and not is_on:
        yield Instruction("top-level off", say.unmark_last)
    if marking.split_at is not None:
        path = draft.path(marking.split_at)
        yield Instruction("split", f"split {path} into two blocks where the calls begin to differ")
    kept = {draft.count_now(at + 1) - 1: at for at in sent.markers}
    for at in sorted(kept.keys() - now.markers.keys()):
        place = draft.sent.prompt.path(kept[at])
        is_last = at == marking.last
        place = f"the last block, here {place}" if is_last else place
        yield Instruction(f"unmark {is_last}", say.unmark.replace("{place}", place))
    for at in sorted(now.markers.keys() - kept.keys()):
        purpose, path = marking.purposes.get(at, "the block before it"), draft.path(at)
        place = purpose if at == marking.split_at else f"{purpose}, here {path}"
        if path.startswith("instructions") and not rules.marks_instructions:
            yield Instruction("instructions", say.move_instructions)
            place = "that block"
        mark = say.mark_last if purpose == LAST_BLOCK else say.mark.replace("{place}", place)
        yield Instruction(purpose, mark)
    if is_on and not was_on:
        yield Instruction(LAST_BLOCK, say.mark_last)

    lifetimes = set(marking.markers.values())
    had_long = any(marker.long for marker in draft.sent.markers)
    has_new = bool(marking.purposes)
    all_were_long = had_long and all(marker.long for marker in draft.sent.markers)
    if lifetimes == {True} and (has_new or not all_were_long):
        yield Instruction("lifetime", say.long)
    elif lifetimes == {False} and had_long:
        yield Instruction("lifetime", say.short)
    elif len(lifetimes) > 1 and (has_new or all_were_long or not had_long):
        last_long = draft.path(max(at for at, long in marking.markers.items() if long))
        yield Instruction("lifetime", f"{say.long} up to {last_long}, and to no later one")
