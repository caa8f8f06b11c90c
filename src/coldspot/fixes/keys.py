"""The fix for JSON whose keys come in changing order: put just those objects in one order."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, ClassVar, Self

from msgspec import Struct
from msgspec.structs import replace

from coldspot.apis.sorting import json_stretches
from coldspot.apis.tree import Node
from coldspot.fixes.spelling import Respell
from coldspot.model.calls import Block, with_text


class KeyOrder(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """An object whose keys were seen in more than one order."""

    block: str
    """Its block's address."""
    path: tuple[str, ...]
    """The keys that lead to it, with "[]" for any item of a list."""
    keys: tuple[str, ...]
    """As they are mostly sent. An object with any other key is not this one."""
    nth: int = 0
    """Which piece of JSON in the block's text holds it."""


class SortKeys(Respell, frozen=True):
    words: ClassVar[str] = (
        "Send the keys of that object in one order, or keep the original string. Leave other "
        "objects as they are: a model may rely on their order."
    )
    objects: tuple[KeyOrder, ...] = ()

    @property
    def quotes(self) -> tuple[str, ...]:
        return tuple(key for each in self.objects for key in each.keys)

    def learnt_with(self, other: Self) -> dict[str, object]:
        """An object that both know keeps our order."""
        orders: dict[object, KeyOrder] = {}
        for each in (*self.objects, *other.objects):
            orders.setdefault((each.block, each.path, each.nth, frozenset(each.keys)), each)
        return {"objects": tuple(orders.values())}

    def respelt(self, old: Block, address: str) -> Block:
        return _in_order(self, old, address)


def learn_orders(versions: Iterable[tuple[str, Block, Block]]) -> tuple[KeyOrder, ...]:
    """From pairs of blocks that hold the same JSON, each with its address."""
    orders: dict[tuple[str, int, tuple[str, ...]], dict[str, None]] = {}
    for address, was, now in versions:
        for nth, values in enumerate(zip(_values(was), _values(now), strict=False)):
            for path, keys in _reordered(*values, ()):
                orders.setdefault((address, nth, path), {}).update(dict.fromkeys(keys))
    return tuple(
        KeyOrder(address, path, tuple(keys), nth) for (address, nth, path), keys in orders.items()
    )


def in_usual_order(order: KeyOrder, sent: Counter[tuple[str, Block]]) -> KeyOrder:
    """With the keys as most of these blocks have them, so that the fewest requests change."""
    uses = Counter({order.keys: 0})
    for (address, block), times in sent.items():
        values = _values(block)[order.nth : order.nth + 1] if address == order.block else []
        for keys in _keys_at(values, order.path):
            if sorted(keys) == sorted(order.keys):
                uses[keys] += times
    return replace(order, keys=max(uses, key=uses.__getitem__))


def _keys_at(values: list[Any], path: Sequence[str]) -> Iterator[tuple[str, ...]]:
    for value in values:
        if isinstance(value, dict) and not path:
            yield tuple(value)
        elif isinstance(value, dict):
            yield from _keys_at([value.get(path[0])], path[1:])
        elif isinstance(value, list) and path[:1] == ("[]",):
            yield from _keys_at(value, path[1:])


def _values(block: Block) -> list[Any]:
    text = _arguments(block) or block.text
    return [json.loads(text[start:stop]) for start, stop in json_stretches(text)]


def _reordered(
    was: Any, now: Any, path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    """The path and the earlier keys of each object that has the same keys in another order."""
    if isinstance(was, dict) and isinstance(now, dict) and was.keys() == now.keys():
        if list(was) != list(now):
            yield path, list(was)
        for key in was:
            yield from _reordered(was[key], now[key], (*path, key))
    elif isinstance(was, list) and isinstance(now, list):
        for one, other in zip(was, now, strict=False):
            yield from _reordered(one, other, (*path, "[]"))


def _arguments(block: Block) -> str:
    """Those of a tool call, where its API sends them as one string."""
    arguments = json.loads(block.text)["input"] if block.kind == "tool_use" else None
    return arguments if isinstance(arguments, str) else ""


@lru_cache(maxsize=1 << 12)
def _in_order(fix: SortKeys, old: Block, address: str) -> Block:
    orders = [each for each in fix.objects if each.block == address]
    values = _values(old)
    if all(_is_in_order(order, values[order.nth : order.nth + 1]) for order in orders):
        return old  # Most are, and to take one apart takes ten times as long as to look.
    text = (arguments := _arguments(old)) or old.text
    ordered = _with_orders(text, orders)
    if ordered != text and arguments:
        call = Node(old.text.encode())
        call.set("input", ordered)
        return with_text(old, call.dump().decode())
    return old if ordered == text else with_text(old, ordered)


def _is_in_order(order: KeyOrder, values: list[Any]) -> bool:
    found = _keys_at(values, order.path)
    return all(keys == tuple(each for each in order.keys if each in keys) for keys in found)


def _with_orders(text: str, orders: Sequence[KeyOrder]) -> str:
    """Members change places, and every other character stays. So the length does too."""
    for nth, (start, stop) in enumerate(json_stretches(text)):
        with suppress(ValueError):  # Python reads NaN and half a surrogate pair, and JSON has none.
            root = Node(text[start:stop].encode())
            for order in (each for each in orders if each.nth == nth):
                for node in _at(root, order.path):
                    if node.is_object and {each.key for each in node.children} <= {*order.keys}:
                        node.order(order.keys)
            text = text[:start] + root.dump().decode() + text[stop:]
    return text


def _at(node: Node, path: Sequence[str]) -> Iterator[Node]:
    if not path:
        yield node
    elif path[0] == "[]" and node.is_list:
        for item in node.children:
            yield from _at(item, path[1:])
    elif member := node.get(path[0]):
        yield from _at(member, path[1:])
