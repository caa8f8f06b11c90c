"""A prompt as the provider's cache sees it: one run of blocks, with its settings in between."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import lru_cache
from operator import attrgetter

from msgspec import Struct

from coldspot.model.calls import Block, Blocks, Call, Marker, Prompt, Route, block
from coldspot.model.rewrites import Outline
from coldspot.providers.rules import Lifetime, Rules

SECTIONS = ("tools", "system", "messages")

size_of = attrgetter("size")
kind_of = attrgetter("kind")


class Layout(Struct, eq=False, gc=False):
    """`blocks` has three sections: the tools, the system prompt and the messages.

    Each section opens with a block of no size that holds the settings whose change loses that
    section and all that follows. A *place* counts these blocks, and an *index* the request's own.
    """

    call: Call
    rules: Rules
    settings: Mapping[str, str]
    """Those that are part of the cache key, with the model and the scope."""
    blocks: Blocks
    system: int
    messages: int
    """The places where the second and the third section open."""
    indices: Sequence[int] | None
    """The index of each block that reaches the model, where the provider drops some."""
    lifetime: Lifetime
    """How long a cache that needs no markers keeps it."""
    markers: tuple[Marker, ...] = ()
    """Those that the provider uses, by place."""

    @property
    def prompt(self) -> Prompt:
        assert self.call.prompt
        return self.call.prompt

    @property
    def marked(self) -> int:
        """How many blocks the request means to cache. With no marker, any of them may be."""
        return self.markers[-1].end if self.markers else len(self.blocks)

    @property
    def tools(self) -> Blocks:
        return self.blocks[1 : self.system]

    def section_of(self, setting: str) -> int:
        """The place of the block that holds this setting."""
        return (0, self.system, self.messages)[_section(self.rules, setting)]

    def index(self, place: int) -> int:
        """The index of the block at `place`. A settings block has that of the block after it."""
        kept = place - (place > 0) - (place > self.system) - (place > self.messages)
        if not self.indices:
            return kept
        if kept < len(self.indices):
            return self.indices[kept]
        return self.indices[-1] + 1

    def end(self, count: int) -> int:
        """The place where the request's first `count` blocks end."""
        kept = count if self.indices is None else bisect_left(self.indices, count)
        return kept + 1 + (kept >= self.system) + (kept >= self.messages - 1)

    def path(self, place: int) -> str:
        """The user's name for the block at `place`."""
        return self.prompt.path(self.index(place))

    def setting_path(self, name: str) -> str | None:
        """The user's name for a setting, if the request has it."""
        if name in ("model", "scope"):
            return name
        return next((each.path for each in self.prompt.settings if each.name == name), None)

    def last_reply(self, end: int | None = None) -> int:
        """Where the last assistant turn before `end` begins; the whole length if there is none."""
        blocks = self.blocks
        place = self.before_prefill() if end is None else end
        while place > self.messages and blocks[place - 1].role != "assistant":
            place -= 1
        while blocks[place - 1].role == "assistant":
            place -= 1
        return place if place > self.messages else len(blocks)

    def before_prefill(self) -> int:
        """A request may end with the first words of the reply that it asks for."""
        last = self.blocks[-1]
        is_prefill = last.role == "assistant" and last.kind == "text"
        return len(self.blocks) - is_prefill

    def markable(self, end: int) -> int:
        """The longest prefix up to `end` at which the provider can put a marker, or 0."""
        while end and not can_end_entry(self.blocks[end - 1], self.rules):
            end -= 1
        return end


def lay_out(call: Call, rules: Rules, outline: Outline | None = None) -> Layout:
    """Of the call's prompt, or of the outline that rewrites have made of it."""
    if outline is None:
        assert call.prompt
        outline = Outline.of(call.prompt)
    sent = outline.blocks
    tools = section_end(sent, 0, "tools")
    indices = _reaching_the_model(sent, tools, rules)
    if indices is not None:
        sent = list(map(sent.__getitem__, indices))
    system = section_end(sent, tools, "system")
    settings, (first, second, third) = _key(rules, call.route, tuple(outline.settings.items()))
    blocks = (first, *sent[:tools], second, *sent[tools:system], third, *sent[system:])
    lifetime = rules.automatic_lifetime(outline.settings, outline.automatic_long)
    layout = Layout(call, rules, settings, blocks, tools + 1, system + 2, indices, lifetime)
    layout.markers = used_markers(layout, outline)
    return layout


def used_markers(layout: Layout, outline: Outline) -> tuple[Marker, ...]:
    """The outline's markers as the provider takes them, the top-level one included."""
    rules = layout.rules
    if not rules.uses_markers:
        return ()
    least = 1 if rules.marks_tools else layout.system
    ends = ((layout.end(at + 1), long) for at, long in outline.markers.items())
    markers = {end: long for end, long in ends if end > least}
    if is_automatic(outline, rules) and (last := layout.markable(len(layout.blocks))):
        markers.setdefault(last, outline.automatic_long)
    has_long = rules.long is not None
    used = sorted(markers.items())[-rules.max_markers :]
    return tuple([Marker(end, long and has_long) for end, long in used])


def is_automatic(outline: Outline, rules: Rules) -> bool:
    """Whether the provider marks the last block by itself."""
    return rules.implicit if outline.automatic is None else outline.automatic


def holds_bound_thinking(layout: Layout) -> bool:
    """Whether it holds thinking that the API accepts only behind the very same prefix."""
    return layout.rules.binds_thinking and "thinking" in map(kind_of, layout.blocks)


def can_end_entry(last: Block, rules: Rules) -> bool:
    if last.kind in ("setting", "thinking", "passing") or (last.kind == "text" and not last.size):
        return False
    return rules.marks(last) and not (last.role == "assistant" and rules.implicit)


def section_end(blocks: Sequence[Block], start: int, role: str) -> int:
    while start < len(blocks) and blocks[start].role == role:
        start += 1
    return start


@lru_cache(maxsize=4096)
def _key(
    rules: Rules, route: Route, sent: tuple[tuple[str, str], ...]
) -> tuple[Mapping[str, str], Blocks]:
    settings = {"model": rules.model, "scope": f"{rules.provider} {route.scope}".strip()}
    for name, value in sent:
        if name in rules.settings and value != rules.defaults.get(name):
            settings[name] = value
    # Two recordings share no cache.
    lines: tuple[list[str], ...] = [route.recording], [], []
    for name, value in sorted(settings.items()):
        lines[_section(rules, name)].append(f"{name}={value}")
    openers = [
        block("setting", "system", "\n".join(own), section, 0)
        for section, own in zip(SECTIONS, lines, strict=True)
    ]
    return settings, tuple(openers)


def _section(rules: Rules, setting: str) -> int:
    return SECTIONS.index(rules.settings.get(setting, "tools"))


def _reaching_the_model(sent: Sequence[Block], tools: int, rules: Rules) -> list[int] | None:
    """The indices of the blocks that the provider keeps, or None if it keeps all."""
    kinds = set(map(kind_of, sent))
    dropped = set()
    if rules.strips_billing_line and tools < len(sent) and sent[tools].kind == "billing":
        dropped.add(tools)
    if "passing" in kinds:
        dropped.update(index for index, each in enumerate(sent) if each.kind == "passing")
    if rules.strips_thinking and "thinking" in kinds:
        is_earlier_turn = False
        for index in reversed(range(len(sent))):
            if sent[index].role == "user" and sent[index].kind != "tool_result":
                is_earlier_turn = True
            elif is_earlier_turn and sent[index].kind == "thinking":
                dropped.add(index)
    if not dropped:
        return None
    return [index for index in range(len(sent)) if index not in dropped]
