"""A request's body as a tree, with the place in it of each block of its prompt."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

from msgspec import Raw, Struct

from coldspot.apis.rewriting.shapes import Shape, Unwritable
from coldspot.apis.tree import Node
from coldspot.model.calls import Part, Prompt

SIGNATURES = ("thoughtSignature", "thought_signature")
_STEP = re.compile(r"([^.\[\]]+)|\[(\d+)\]")
_IGNORED_MARKERS = ("marker_on_deferred_tool", "marker_on_passing")


class Located(Struct, eq=False, dict=True):
    """A Part, and the JSON that it was read from: its message, or else the whole body."""

    part: Part
    base: Node

    @cached_property
    def nodes(self) -> list[Node]:
        """Each block's. Places go stale with the first edit, so all are looked up at once."""
        if self.part.array and self.base.value_at("role") in ("tool", "function"):
            return [self.base]
        nodes = [self._find(place) for place in self.part.places]
        for index, (node, following) in enumerate(pairwise(nodes.copy())):
            if node is following:  # Gemini puts a thought's signature on the part after it.
                nodes[index] = node.first(*SIGNATURES) or node
        return nodes

    def markers(self) -> Iterator[tuple[int, Node]]:
        """Each marker's own object, with the number of this part's blocks that are before it."""
        seen = set()
        for control in self.part.controls:
            if control.misplaced in _IGNORED_MARKERS:
                continue
            holder = self._find(control.place)
            # A message's place also stands for the content of a tool's result.
            is_message = holder is self.base and holder not in self.nodes
            for each in [holder] if is_message else _with_inner(holder):
                marker = each.get(control.field)
                if marker and marker.is_object and marker not in seen:
                    seen.add(marker)
                    yield control.end, marker

    def _find(self, place: str) -> Node:
        """Readers take a lone value for a list of one, so a step that is not there is skipped."""
        node = self.base
        for key, index in _STEP.findall(place):
            if key:
                node = node.get(key) or node
            elif node.is_list:
                node = node.children[int(index)]
        return node


def _with_inner(holder: Node) -> Iterator[Node]:
    yield holder
    for path in (["content"], ["source", "content"], ["output"], ["function"], ["custom"]):
        if inner := holder.get(*path):
            yield from inner.children if inner.is_list else [inner]


def locate(root: Node, prompt: Prompt, shape: Shape) -> list[Located]:
    array = root.get(shape.messages)
    messages = iter(array.children if array and array.is_list else [array or root])
    return [Located(part, next(messages) if part.array else root) for part in prompt.parts]


class Slot(Struct, eq=False, gc=False):
    """Where one block stands. It is looked up only if a rewrite comes near it."""

    source: Located | Node
    index: int = 0
    markers: tuple[Node, ...] = ()
    """The objects that put a marker behind it."""
    lifted: tuple[str, bytes] | None = None
    """The key and JSON of a marker that was taken off, to be put back when all else is done."""

    @property
    def node(self) -> Node:
        return self.source if isinstance(self.source, Node) else self.source.nodes[self.index]

    def lift_markers(self) -> None:
        for marker in self.markers:
            self.lifted = marker.key or "", marker.dump()
            remove_marker(marker)
        self.markers = ()


def remove_marker(marker: Node) -> None:
    holder = marker.parent
    marker.remove()
    if holder and not holder.children:
        holder.remove()  # A cachePoint is an element of its own.


class Document:
    def __init__(self, root: Node, prompt: Prompt, shape: Shape) -> None:
        self.root, self.shape = root, shape
        self.is_chained = bool(prompt.follows or root.first("conversation"))
        self.slots: list[Slot] = []
        for located in locate(root, prompt, shape):
            start = len(self.slots)
            for index in range(len(located.part.blocks)):
                self.slots.append(Slot(located, index))
            if located.part.controls:
                for end, marker in located.markers():
                    if start + end:
                        self.slots[start + end - 1].markers += (marker,)
                _ = located.nodes  # Before a marker's removal shifts them.

    def node(self, at: int) -> Node | None:
        return self.slots[at].node if 0 <= at < len(self.slots) else None

    def messages(self) -> Node:
        """The list of messages. A lone string or object becomes a list of one."""
        array = self.root.first(self.shape.messages) or self.root.set(self.shape.messages, [])
        if array.is_string:
            string, array = array, array.wrap({"role": "user"}, self.shape.content)
            if self.shape.api == "gemini":
                self.element(string)
        return array if array.is_list else array.wrap()

    def message_of(self, node: Node | None) -> Node | None:
        """The message or item that holds a node. None for tools and the top-level system prompt."""
        chain = list(node.ancestors()) if node else []
        if len(chain) < 2 or chain[-2].key != self.shape.messages:
            return None
        return chain[-3] if chain[-2].is_list else chain[-2]

    def element(self, node: Node) -> Node:
        """A block's node, as an object in a list: a string takes no marker and has no neighbour."""
        if node.parent is self.root and node.key == "instructions":
            self._demote(node)
        if node.is_string and self.message_of(node) is node:
            self.messages()
            if node.is_string and node.key is None:
                node.wrap({"role": "user"}, self.shape.content)
        if (
            node.parent is self.root
            and node.key in self.shape.system
            and self.shape.content != "content"
        ):
            node.wrap({}, self.shape.content)
        if node.key is not None and self.message_of(node) is not node:
            node.wrap()
        if node.is_string:
            message = self.message_of(node)
            role = message.value_at("role") if message else ""
            node.assign(self.shape.text(Raw(node.dump()), role))
        return node

    def _demote(self, instructions: Node) -> None:
        """`instructions` can only be one string, and a developer message is its equal."""
        if self.is_chained:
            raise Unwritable(
                "the instructions would have to become a message, which the provider would then "
                "keep once more with each turn"
            )
        instructions.wrap({"role": "developer"}, "content")
        message = instructions.parent
        assert message
        message.remove()
        self.messages().insert(0, message)

    def list_in(self, holder: Node, key: str) -> Node:
        """An object's list under this key, made if it is missing or is a lone value."""
        member = holder.first(key)
        if member is None or member.dump() == b'""':
            return holder.set(key, [])
        return member if member.is_list else self.element(member).parent or member
