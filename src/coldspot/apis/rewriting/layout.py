"""Blocks are put into a body and taken out of it, and its messages follow."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from msgspec import Raw

from coldspot.apis.blocks import role_of
from coldspot.apis.rewriting.document import SIGNATURES, Document, Slot
from coldspot.apis.rewriting.memory import RememberedPart, refuse_credentials
from coldspot.apis.rewriting.shapes import Unwritable
from coldspot.apis.tree import Node
from coldspot.model.calls import Block, Blocks, Role

Find = Callable[[Block], RememberedPart | None]

_DECLARATIONS = ("functionDeclarations", "function_declarations")
_LONE_FIELDS = ("reasoning_content", "reasoning", "function_call")
"""Blocks of a Chat message that stand in no list."""


class MessageBlocks(NamedTuple):
    """Blocks that belong in one message, in a message of their own."""

    message: Node
    nodes: list[Node]
    opens: bool = False
    """They began the message that they are from. If not, they go with the blocks before them."""
    closes: bool = False


def remove(document: Document, at: int) -> None:
    slot = document.slots[at]
    node = slot.node
    slot.lift_markers()
    del document.slots[at]
    if (signature := document.node(at - 1)) and signature.parent is node:
        node.assign({"text": "", signature.key: Raw(signature.dump())})
        document.slots[at - 1] = Slot(node)
        return
    message = document.message_of(node)
    neighbours = map(document.message_of, (document.node(at - 1), document.node(at)))
    if message and message not in neighbours:
        document.messages()
        (document.message_of(node) or message).remove()
    else:
        _prune(node, message)


def _prune(node: Node, message: Node | None) -> None:
    """Take a node out, with the lists and fields that this leaves empty."""
    while (parent := node.parent) and parent.parent and parent is not message:
        # What is left of Gemini's system prompt or of Converse's toolConfig is of no use.
        is_needed = message is None and node.key in ("parts", "tools")
        if len(parent.children) > 1 and not is_needed:
            break
        node = parent
    if node.parent is message and node.key == "content":
        node.assign(None)
    else:
        node.remove()


def insert(document: Document, at: int, blocks: Blocks, find: Find) -> None:
    while blocks:
        if blocks[0].role == "tools":
            nodes = [_insert_tool(document, at, _restored(blocks[0], find))]
        elif blocks[0].role == "system" and _is_in_head(document, at):
            nodes = [_insert_system(document, at, blocks[0], find)]
        else:
            run = _run(document, blocks, find)
            is_last_role = all(block.role == blocks[0].role for block in blocks)
            _insert_run(document, at, run, may_join_next=is_last_role)
            nodes = run.nodes
        document.slots[at:at] = map(Slot, nodes)
        at, blocks = at + len(nodes), blocks[len(nodes) :]


def replace(document: Document, at: int, block: Block, find: Find) -> None:
    """Put a block that an earlier request held in another's place."""
    old, new = document.slots[at].node, _restored(block, find)
    is_message = document.message_of(old) is old
    is_plain = all(node.is_object and not node.first(*SIGNATURES) for node in (old, new))
    is_same_place = new.parent is None if is_message else _field(old) == _field(new)
    if is_plain and is_same_place:
        old.load(new.dump())
    elif (signature := document.node(at - 1)) and signature.parent is old and signature.key:
        old.load(new.dump())
        document.slots[at - 1] = Slot(old.set(signature.key, Raw(signature.dump())))
    else:
        insert(document, at, (block,), find)
        remove(document, at + 1)


def _is_in_head(document: Document, at: int) -> bool:
    return bool(document.shape.system) and not document.message_of(document.node(at - 1))


def _source(block: Block, find: Find) -> RememberedPart:
    source = find(block)
    if source is None:
        what = block.kind.replace("_", " ")
        raise Unwritable(f"no earlier request that is still remembered held this {what} block")
    return source


def _restored(block: Block, find: Find) -> Node:
    source = _source(block, find)
    node = source.copy().nodes[source.part.blocks.index(block)]
    refuse_credentials(node, block)
    return node


def _insert_tool(document: Document, at: int, tool: Node) -> Node:
    """Gemini groups its tools: functions in a list, and each built-in tool under its own key."""
    kind = tool.key or _field(tool)
    is_grouped = document.shape.api == "gemini"
    entry = Node.of({kind: Raw(tool.dump())} if tool.key else {kind: []})
    neighbours = [(document.node(at), 0), (document.node(at - 1), 1)]
    for node, offset in neighbours:
        if node and node.parent and not tool.key and _field(node) == kind and not node.key:
            if offset and node.parent.key not in _DECLARATIONS:
                return _put(node.parent, _after_points(node), tool)
            return _put(node.parent, node.index + offset, tool)

    *holders, key = (kind,) if kind == "functions" else document.shape.tools
    tools = document.list_in(document.root.make(*holders), key)
    following = document.node(at)
    chain = following.ancestors() if following else ()
    index = next((each.index for each in chain if each.parent is tools), len(tools.children))
    if not is_grouped:
        return _put(tools, index, tool)
    member = tools.insert(index, entry).children[0]
    return member if tool.key else _put(member, 0, tool)


def _after_points(node: Node) -> int:
    """The index behind an element and the cache points that follow it."""
    assert node.parent
    index, siblings = node.index + 1, node.parent.children
    while index < len(siblings) and _is_point(siblings[index]):
        index += 1
    return index


def _is_point(element: Node) -> bool:
    return [member.key for member in element.children] == ["cachePoint"]


def _put(holder: Node, index: int, node: Node) -> Node:
    node.remove()
    return holder.insert(index, node)


def _field(node: Node) -> str:
    """The key under which a node stands, alone or in a list."""
    return node.key or (node.parent and node.parent.key) or ""


def _insert_system(document: Document, at: int, block: Block, find: Find) -> Node:
    shape, root = document.shape, document.root
    is_text = block.kind in ("text", "billing")
    node = Node.of(shape.text(block.text)) if is_text else _restored(block, find)
    for neighbour, is_next in ((document.node(at), True), (document.node(at - 1), False)):
        if neighbour and any(each.key in shape.system for each in neighbour.ancestors()):
            element = document.element(neighbour)
            assert element.parent
            return _put(element.parent, element.index if is_next else _after_points(element), node)
    key = next(filter(root.get, shape.system), shape.system[0])
    holder = root.make(key).set("parts", []) if shape.api == "gemini" else root.set(key, [])
    return _put(holder, 0, node)


def _run(document: Document, blocks: Blocks, find: Find) -> MessageBlocks:
    """As many of these blocks as an earlier message held in a row."""
    source = find(blocks[0]) if blocks[0].kind == "text" else _source(blocks[0], find)
    # One block, such as "ok", can be in many messages. The block after it tells which is meant.
    second = find(blocks[1]) if len(blocks) > 1 else None
    if second and (blocks[0], blocks[1]) in pairwise(second.part.blocks):
        source = second
    if source is None or not source.part.array or not source.raw.startswith(b"{"):
        return _new_text(document, blocks[0])
    held = source.part.blocks
    start = stop = held.index(blocks[0])
    while stop < len(held) and held[stop : stop + 1] == blocks[stop - start : stop - start + 1]:
        stop += 1
    copy = source.copy()
    nodes = copy.nodes[start:stop]
    for node, block in zip(nodes, blocks, strict=False):
        refuse_credentials(node, block)
    is_signature = nodes[-1].key in SIGNATURES
    for node in copy.nodes[:start] + copy.nodes[stop + is_signature :]:
        _prune(node, copy.base)
    return MessageBlocks(copy.base, nodes, opens=start == 0, closes=stop == len(held))


def _new_text(document: Document, block: Block) -> MessageBlocks:
    shape = document.shape
    if block.kind != "text":
        raise Unwritable("only text can be written anew")
    message = Node.of({"role": _role_name(document, block.role)})
    content = message.set(shape.content, [shape.text(block.text, block.role)])
    if shape.api in ("chat", "responses"):
        content.assign(block.text)  # Some hosts take nothing but a string.
        return MessageBlocks(message, [content])
    return MessageBlocks(message, content.children.copy())


def _role_name(document: Document, role: Role) -> str:
    if role != "system":
        return document.shape.assistant if role == "assistant" else role
    first = next(iter(document.messages().children), None)
    name = first and first.value_at("role")
    if role_of(name) == "system":
        return str(name)
    return "developer" if document.shape.api == "responses" else "system"


def _insert_run(document: Document, at: int, run: MessageBlocks, *, may_join_next: bool) -> None:
    if run.nodes[-1].key in SIGNATURES:
        _insert_signed(document, at, run, may_join_next=may_join_next)
        return
    following = document.node(at)
    if following and following.key == "instructions":
        document.element(following)
    document.messages()
    previous, after = document.message_of(document.node(at - 1)), document.message_of(following)
    if previous and any(marker.parent is previous for marker in document.slots[at - 1].markers):
        document.slots[
            at - 1
        ].lift_markers()  # On the message, it would pass to its new last block.

    must_join = document.shape.alternates or previous is after
    if previous and _is_alike(previous, run.message) and (must_join or not run.opens):
        _join(document, at, run, previous)
    elif (
        after and may_join_next and _is_alike(after, run.message) and (must_join or not run.closes)
    ):
        _join(document, at, run, after)
    else:
        if following and previous and previous is after:
            after = _divide(document, previous, following)
        messages = document.messages()
        messages.insert(after.index if after else len(messages.children), run.message)


def _insert_signed(document: Document, at: int, run: MessageBlocks, *, may_join_next: bool) -> None:
    """The run ends in a signature, which goes on the part that is already there."""
    signature, following = run.nodes[-1], document.node(at)
    if not following or not signature.key or not signature.parent:
        raise Unwritable("a thought's signature has no part to stand on")
    signature.parent.remove()
    run.nodes[-1] = document.element(following).set(signature.key, Raw(signature.dump()))
    if before := run.nodes[:-1]:
        _insert_run(document, at, run._replace(nodes=before), may_join_next=may_join_next)


def _is_alike(message: Node, other: Node) -> bool:
    """Whether the blocks of one can stand in the other. A tool's message or an item holds one."""
    names = [each.value_at("role") for each in (message, other)]
    if message.get("parts") and other.get("parts"):
        return role_of(names[0]) == role_of(names[1])
    is_passing = any(each.first("clear_at") for each in (message, other))
    return names[0] == names[1] and names[0] not in (None, "tool", "function") and not is_passing


def _join(document: Document, at: int, run: MessageBlocks, message: Node) -> None:
    for node in run.nodes:
        field = _field(node)
        if field in SIGNATURES:
            continue
        if field in _LONE_FIELDS:
            run.nodes[run.nodes.index(node)] = message.set(field, Raw(node.dump()))
            continue
        holder = document.list_in(message, field)
        index = next(_indices(document, at, holder), len(holder.children))
        document.element(_put(holder, index, node))


def _indices(document: Document, at: int, holder: Node) -> Iterator[int]:
    """Where the blocks from `at` on stand in one of their message's lists."""
    for slot in document.slots[at:]:
        chain = list(slot.node.ancestors())
        if holder.parent not in chain:
            return
        yield from (each.index for each in chain if each.parent is holder)


def _divide(document: Document, message: Node, first: Node) -> Node:
    """Cut a message in two before one of its blocks, and give the second."""
    content = message.get(document.shape.content)
    element = next((each for each in first.ancestors() if each.parent is content), None)
    if not content or not element or message.first("tool_calls"):
        raise Unwritable("the blocks would stand inside a message of another role")
    second = Node.of({"role": message.value_at("role")})
    holder = second.set(document.shape.content, [])
    for node in content.children[element.index :]:
        _put(holder, len(holder.children), node)
    return document.messages().insert(message.index + 1, second)


def split(document: Document, at: int, first: str, second: str) -> None:
    slot = document.slots[at]
    element = document.element(slot.node)
    text = element.get("text")
    if not text or not element.parent:
        raise Unwritable("only a block of text can be split")
    slot.lift_markers()
    new = Node.of({"type": kind} if (kind := element.value_at("type")) else {})
    new.set("text", Raw(text.dump())).assign(second)
    text.assign(first)
    element.parent.insert(element.index + 1, new)
    document.slots[at : at + 1] = Slot(element), Slot(new, lifted=slot.lifted)


def reorder(document: Document, at: int, order: tuple[int, ...]) -> None:
    moves = [
        (document.slots[at + place], document.slots[at + index])
        for place, index in enumerate(order)
        if place != index
    ]
    for slot, _ in moves:
        slot.lift_markers()
    if len({slot.node.is_string for slot, _ in moves}) > 1:
        for slot, _ in moves:
            document.element(slot.node)
    if any(_field(slot.node) != _field(source.node) for slot, source in moves):
        raise Unwritable("blocks of different fields cannot change places")
    for slot, raw in [(slot, source.node.dump()) for slot, source in moves]:
        slot.node.load(raw)
