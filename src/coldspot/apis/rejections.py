"""Whether an API would reject a request, as sent or as rewritten, and where it takes a marker."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from coldspot.apis.converse import point_fault
from coldspot.apis.limits import LIMITS, MAX_MARKERS, in_force
from coldspot.apis.parts import LONG_LIFETIMES
from coldspot.apis.structure import structure_faults
from coldspot.model.calls import Block, Call, Control, Prompt
from coldspot.providers import Rules


class Rejection(NamedTuple):
    rule: str
    path: str
    message: str
    """What is wrong, and what to do."""

    @classmethod
    def of(cls, rule: str, path: str) -> "Rejection":
        return cls(rule, path, LIMITS[rule].message)


def rejections(call: Call, rules: Rules) -> list[Rejection]:
    """The confirmed rules that a request breaks. One that was accepted has none."""
    if not call.prompt or not call.prompt.faithful or call.accepted:
        return []
    names = in_force(call.route.api, call.route.provider, rules).as_sent
    return marker_faults(call.prompt, names) if names else []


def new_rejections(call: Call, before: Prompt, after: Prompt, rules: Rules) -> list[Rejection]:
    """What stops a rewritten request: each rule, confirmed or not, that it breaks more often
    than the original did, and what was wrong with the original and still is.
    """
    names = in_force(call.route.api, call.route.provider, rules)
    found = _all_faults(after, names.rewritten)
    if not found:
        return []
    forgiven = Counter(each.rule for each in _all_faults(before, names.rewritten))
    counts = Counter(each.rule for each in found)
    still_wrong = frozenset() if call.accepted else names.as_sent
    return [f for f in found if counts[f.rule] > forgiven[f.rule] or f.rule in still_wrong]


def _all_faults(prompt: Prompt, names: frozenset[str]) -> list[Rejection]:
    faults = [(rule, at) for rule, at in structure_faults(prompt) if rule in names]
    misordered = [Rejection.of(rule, prompt.path(at)) for rule, at in faults]
    return marker_faults(prompt, names) + misordered


def takes_system_message(api: str, rules: Rules) -> bool:
    """Whether a system message may follow the last turn, and stays there."""
    return "late_system_message" not in in_force(api, "", rules).rewritten


def marker_faults(prompt: Prompt, names: frozenset[str]) -> list[Rejection]:
    """What a prompt's markers break, of the rules with these names."""
    return [Rejection.of(rule, path) for rule, path in _faults(prompt) if rule in names]


def _faults(prompt: Prompt) -> Iterator[tuple[str, str]]:
    """Each rule that the markers would break if it held, with a path."""
    controls = _controls(prompt)
    for control in controls:
        yield control.field, control.place
        if control.misplaced:
            yield control.misplaced, control.place
    for field in prompt.root_controls:
        yield field, field

    # A gateway may convert or drop OpenAI's breakpoints, so they are not counted.
    markers = [
        (control.place, control.ttl in LONG_LIFETIMES)
        for control in controls
        if control.field != "prompt_cache_breakpoint"
    ]
    if "cache_control" in prompt.root_controls:
        yield "root_marker", "cache_control"
        last = _last_block_is_long(prompt)
        if last is None:
            markers.append(("cache_control", prompt.automatic_long))
        elif last != prompt.automatic_long:
            yield "root_lifetime_differs", "cache_control"
        elif len(markers) == MAX_MARKERS:
            yield "root_marker_repeats_last", "cache_control"
    if len(markers) > MAX_MARKERS:
        yield "too_many_markers", markers[MAX_MARKERS][0]
    after_short = False
    for path, long in markers:
        if long and after_short:
            yield "long_after_short", path
        after_short = after_short or not long


def _controls(prompt: Prompt) -> list[Control]:
    """With whole paths as their places."""
    controls = []
    first_message = None
    for index, part in enumerate(prompt.parts):
        if first_message is None and part.array == prompt.parts[-1].array != "":
            first_message = index
        for control in part.controls:
            message = "" if first_message is None else f"{part.array}[{index - first_message}]"
            controls.append(control._replace(place=message + control.place))
    return controls


def _last_block_is_long(prompt: Prompt) -> bool | None:
    """The lifetime of the marker on the block where a top-level one lands. None: it has none."""
    for part in reversed(prompt.parts):
        for end in range(len(part.blocks), 0, -1):
            if part.blocks[end - 1].kind not in ("thinking", "passing"):
                return dict(part.markers).get(end)
    return None


def marker_field(api: str, rules: Rules) -> str:
    """The key that spells a marker for this model on this API. Empty if it takes none."""
    if not rules.uses_markers:
        return ""
    if api == "converse":
        field = "cachePoint"
    else:
        field = "prompt_cache_breakpoint" if rules.implicit else "cache_control"
    return "" if field in in_force(api, "", rules).rewritten else field


def can_mark(blocks: Sequence[Block], at: int, api: str, rules: Rules) -> bool:
    """Whether the block at this index may carry an explicit marker."""
    block, field = blocks[at], marker_field(api, rules)
    if not field or block.kind in ("thinking", "passing", "billing", "setting"):
        return False
    if block.kind == "text" and not block.text.strip():
        return False
    if not rules.marks(block):
        return False
    if block.role == "tools":
        return True
    if field == "cachePoint":
        return point_fault(block) not in in_force(api, "", rules).rewritten
    if field == "prompt_cache_breakpoint" and block.role == "assistant":
        return False
    if api in ("chat", "responses"):
        # In these shapes only a content part is sure to keep its marker.
        return block.kind in ("text", "media", "tool_result")
    return block.kind != "other" or '"type":"fallback"' not in block.text
