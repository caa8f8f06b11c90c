"""JSON that can be edited in place. What no edit touches keeps its bytes, and is never decoded."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

import msgspec
from msgspec import Raw, Struct

_ELEMENTS = msgspec.json.Decoder(list[Raw]).decode
_MEMBERS = msgspec.json.Decoder(dict[str, Raw]).decode
_OPENING = re.compile(rb".\s*")
# What stands before a value: its gap, and its label.
_ELEMENT_LEAD = re.compile(rb"(\s*,?\s*)()")
_MEMBER_LEAD = re.compile(rb'(\s*,?\s*)("(?:[^"\\]|\\.)*"\s*:\s*)')


class Node(Struct, eq=False):
    """One JSON value. A list or an object is cut into its children when they are first needed."""

    _raw: bytes
    parent: "Node | None" = None
    key: str | None = None
    _gap: bytes = b""
    """The comma before it, with its white space."""
    _label: bytes = b""
    """Its key as it was spelt, up to its value."""
    _children: "list[Node] | None" = None
    _opening: bytes = b""
    _closing: bytes = b""

    @classmethod
    def of(cls, value: Any) -> "Node":
        return cls(msgspec.json.encode(value))

    @property
    def is_list(self) -> bool:
        return self._raw.startswith(b"[")

    @property
    def is_object(self) -> bool:
        return self._raw.startswith(b"{")

    @property
    def is_string(self) -> bool:
        return self._raw.startswith(b'"')

    @property
    def value(self) -> Any:
        return msgspec.json.decode(self.dump())

    @property
    def children(self) -> list["Node"]:
        if self._children is None:
            if not (self.is_list or self.is_object):
                return []
            self._children = self._cut()
        return self._children

    @property
    def index(self) -> int:
        assert self.parent
        return self.parent.children.index(self)

    def ancestors(self) -> Iterator["Node"]:
        """Itself, then each value that holds it."""
        node: Node | None = self
        while node:
            yield node
            node = node.parent

    def get(self, *path: str) -> "Node | None":
        """The member under these keys, if there is one."""
        node = self
        for key in path:
            members = node.children if node.is_object else ()
            member = next((child for child in members if child.key == key), None)
            if member is None:
                return None
            node = member
        return node

    def first(self, *keys: str) -> "Node | None":
        """The first of these members that is there and is not null."""
        return next((node for node in map(self.get, keys) if node and node._raw != b"null"), None)

    def value_at(self, *path: str) -> Any:
        node = self.get(*path)
        return node.value if node else None

    def dump(self) -> bytes:
        return self._raw if self._children is None else b"".join(self.pieces())

    def pieces(self) -> list[bytes]:
        """Its bytes, cut wherever it has been opened."""
        if self._children is None:
            return [self._raw]
        pieces = [self._opening]
        comma = next((child._gap for child in self._children if child._gap), b",")
        for index, child in enumerate(self._children):
            pieces.append((child._gap or comma) + child._label if index else child._label)
            pieces += [child._raw] if child._children is None else child.pieces()
        pieces.append(self._closing)
        return pieces

    def release(self) -> None:
        """Let go of its children, and with them its edits.

        They refer back to it, so its copies of a body would else wait for the garbage collector.
        """
        for child in self._children or ():
            if child._children:
                child.release()
        self._children = None

    def load(self, raw: bytes) -> None:
        """Take another value, in the same place."""
        self._raw, self._children = raw, None

    def assign(self, value: Any) -> None:
        """As `load`. A string that escaped all but ASCII still does."""
        if isinstance(value, str) and b"\\u" in self._raw and self._raw.isascii():
            self.load(json.dumps(value).encode())
        else:
            self.load(msgspec.json.encode(value))

    def set(self, key: str, value: Any) -> "Node":
        """Give a member this value. A new one comes last."""
        if member := self.get(key):
            member.assign(value)
            return member
        member = Node.of(value)
        colon = b": " if self.children and self.children[0]._label.endswith(b" ") else b":"
        member.key, member._label = key, msgspec.json.encode(key) + colon
        return self.insert(len(self.children), member)

    def make(self, *path: str) -> "Node":
        """The object under these keys, made where it is missing."""
        node = self
        for key in path:
            member = node.get(key)
            node = member if member and member.is_object else node.set(key, {})
        return node

    def insert(self, index: int, child: "Node") -> "Node":
        child.parent = self
        self.children.insert(index, child)
        return child

    def remove(self) -> None:
        if self.parent:
            self.parent.children.remove(self)
        self.parent, self.key, self._gap, self._label = None, None, b"", b""

    def order(self, keys: Sequence[str | None]) -> None:
        """Put an object's members in the order of these keys. The commas stay where they are."""
        gaps = [child._gap for child in self.children]
        self.children.sort(key=lambda child: keys.index(child.key))
        for child, gap in zip(self.children, gaps, strict=True):
            child._gap = gap

    def become(self, other: "Node") -> None:
        """Take another's value. Each string and number that is equal in both keeps its bytes."""
        keys, own_keys = ([child.key for child in node.children] for node in (other, self))
        if keys and self._raw[0] == other._raw[0] and Counter(keys) == Counter(own_keys):
            if self.is_object:
                self.order(keys)
            for child, its_child in zip(self.children, other.children, strict=True):
                child.become(its_child)
        elif msgspec.json.encode(self.value) != msgspec.json.encode(other.value):
            self.load(other.dump())

    def discard(self, key: str) -> None:
        if member := self.get(key):
            member.remove()

    def wrap(self, fields: dict[str, Any] | None = None, key: str = "") -> "Node":
        """Put a list of itself in its place, or an object of these fields and itself."""
        wrapper = Node.of([] if fields is None else {**fields, key: None})
        inner = wrapper.children.pop() if wrapper.children else Node(b"")
        assert self.parent
        self.parent.children[self.index] = wrapper
        wrapper._stand_as(self)
        self._stand_as(inner)
        wrapper.insert(len(wrapper.children), self)
        return wrapper

    def _stand_as(self, other: "Node") -> None:
        self.parent, self.key = other.parent, other.key
        self._gap, self._label = other._gap, other._label

    def _cut(self) -> list["Node"]:
        """msgspec tells each child's length, so only what lies between them is scanned here."""
        raw, children = self._raw, []
        is_object = self.is_object
        members = _MEMBERS(raw).items() if is_object else zip(repeat(None), _ELEMENTS(raw))
        lead = _MEMBER_LEAD if is_object else _ELEMENT_LEAD
        at = _OPENING.match(raw).end()  # type: ignore[union-attr]
        self._opening = raw[:at]
        for key, value in members:
            if not (found := lead.match(raw, at)):
                raise ValueError("an object repeats a key")
            start = found.end()
            at = start + len(value)
            children.append(Node(raw[start:at], self, key, found[1], found[2]))
        self._closing = raw[at:]
        if len(self._closing.strip()) != 1:
            raise ValueError("an object repeats a key")
        return children
