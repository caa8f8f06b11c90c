"""A prompt as the provider's cache sees it: one run of blocks, with its settings in between."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, chain, compress
from operator import attrgetter
from sys import maxsize

from msgspec import Struct

from coldspot.model.calls import Block, Call, Marker, Route, Setting, Usage, block
from coldspot.providers import Rules

Gates = tuple[Block, Block, Block]
SECTIONS = ("tools", "system", "messages")

size_of = attrgetter("size")


class Rendered(Struct, eq=False, gc=False):
    """`blocks` is a gate, the tools, a gate, the system prompt, a gate, the messages.

    A gate is a block of no size that holds the settings whose change loses all that follows.
    """

    call: Call
    rules: Rules
    settings: Mapping[str, Setting]
    blocks: tuple[Block, ...]
    markers: tuple[Marker, ...]
    system: int
    messages: int
    """The places of the second and the third gate."""
    usage: Usage | None
    """The call's usage, if it is that of one pass over this prompt."""
    origins: Sequence[int] | None = None
    """Each block's place in the request, gates aside, where the provider drops some."""

    @property
    def marked(self) -> int:
        """How many blocks the request means to cache. With no marker, any of them may be."""
        return self.markers[-1].end if self.markers else len(self.blocks)

    def gate(self, setting: str) -> int:
        return (0, self.system, self.messages)[_section(self.rules, setting)]

    def path(self, place: int) -> str:
        """The user's name for the block at `place`."""
        assert self.call.prompt
        # A gate is named as the block that follows it.
        index = place - (place > 0) - (place > self.system) - (place > self.messages)
        if self.origins is not None:
            index = self.origins[index] if index < len(self.origins) else maxsize
        return self.call.prompt.path(index)


def render(call: Call, rules: Rules) -> Rendered:
    prompt = call.prompt
    assert prompt
    pieces = list(map(attrgetter("blocks"), prompt.parts))
    sent = tuple(chain.from_iterable(pieces))
    starts = zip(accumulate(map(len, pieces), initial=0), prompt.parts, strict=False)
    marks = [
        (start + marker.end, marker.long)
        for start, part in compress(starts, map(attrgetter("markers"), prompt.parts))
        for marker in part.markers
    ]
    tools = _run_end(sent, 0, "tools")
    origins = _kept(sent, tools, rules)
    if origins is not None:
        sent = tuple(map(sent.__getitem__, origins))
        marks = [(sum(origin < end for origin in origins), long) for end, long in marks]
    system = _run_end(sent, tools, "system")
    settings, (first, second, third) = _key(rules, call.route, prompt.settings)
    blocks = (first, *sent[:tools], second, *sent[tools:system], third, *sent[system:])

    markers = {
        end + 1 + (end > tools) + (end > system): long
        for end, long in marks
        if end > (0 if rules.marks_tools else tools)
    }
    automatic = rules.implicit if prompt.automatic is None else prompt.automatic
    if automatic and (end := markable(blocks, len(blocks), rules)):
        markers.setdefault(end, prompt.automatic_long)
    used = sorted(markers.items())[-rules.max_markers :] if rules.cache == "markers" else ()
    placed = tuple(Marker(end, long and rules.long is not None) for end, long in used)
    usage = call.usage if call.usage and call.usage.input and not call.clues.summed else None
    return Rendered(call, rules, settings, blocks, placed, tools + 1, system + 2, usage, origins)


def markable(blocks: Sequence[Block], end: int, rules: Rules) -> int:
    """The longest prefix, up to `end`, whose last block can carry a marker; 0 if there is none."""
    while end:
        last = blocks[end - 1]
        unfit = last.kind in ("setting", "thinking") or (last.kind == "text" and not last.size)
        if rules.implicit:
            unfit = unfit or last.role == "assistant"
        if not unfit and (rules.marks_tools or last.role != "tools"):
            break
        end -= 1
    return end


def gates(rules: Rules, settings: Iterable[Setting]) -> Gates:
    held: tuple[list[str], ...] = [], [], []
    for name, _, value in sorted(settings):
        held[_section(rules, name)].append(f"{name}={value}")
    first, second, third = (
        block("setting", "system", "\n".join(values), section, 0)
        for section, values in zip(SECTIONS, held, strict=True)
    )
    return first, second, third


@lru_cache(maxsize=4096)
def _key(
    rules: Rules, route: Route, sent: tuple[Setting, ...]
) -> tuple[Mapping[str, Setting], Gates]:
    settings = {
        "model": Setting("model", "model", rules.model),
        "scope": Setting("scope", "scope", f"{rules.provider} {route.scope}".strip()),
    }
    for setting in sent:
        if setting.name in rules.settings and setting.value != rules.defaults.get(setting.name):
            settings[setting.name] = setting
    return settings, gates(rules, settings.values())


def _section(rules: Rules, setting: str) -> int:
    return SECTIONS.index(rules.settings.get(setting, "tools"))


def _run_end(blocks: Sequence[Block], start: int, role: str) -> int:
    while start < len(blocks) and blocks[start].role == role:
        start += 1
    return start


def _kept(sent: Sequence[Block], tools: int, rules: Rules) -> list[int] | None:
    """The places of the blocks that reach the model, or None if all do."""
    dropped = set()
    if rules.strips_billing_line and tools < len(sent) and sent[tools].kind == "billing":
        dropped.add(tools)
    if rules.strips_thinking and "thinking" in map(attrgetter("kind"), sent):
        asked = False
        for place in reversed(range(len(sent))):
            asked = asked or (sent[place].role == "user" and sent[place].kind != "tool_result")
            if asked and sent[place].kind == "thinking":
                dropped.add(place)
    return [place for place in range(len(sent)) if place not in dropped] if dropped else None
