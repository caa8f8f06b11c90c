"""The rules of `limits.py` on the order of a conversation, which a rewrite could break."""

from collections.abc import Iterator, Sequence

from coldspot.model.calls import Block, Prompt

Faults = Iterator[tuple[str, int]]
"""Each rule that would be broken if it held, with the index of a block."""


def structure_faults(prompt: Prompt) -> Faults:
    blocks = [block for part in prompt.parts for block in part.blocks]
    yield from _turn_faults(prompt)
    yield from _tool_faults(blocks)
    for at, block in enumerate(blocks):
        if block.kind == "text" and block.text.isspace():
            yield "blank_text", at


def _turn_faults(prompt: Prompt) -> Faults:
    turns, at = [], 0
    for part in prompt.parts:
        if part.array and part.blocks:
            turns.append((at, part.blocks[0].role))
        elif part.array:
            yield "empty_message", at
        at += len(part.blocks)
    roles = [None, *(role for _, role in turns), None]
    if "user" not in roles:
        yield "no_user_turn", at
    if roles[1] == "assistant":
        yield "assistant_first", turns[0][0]
    has_begun = False
    for (at, role), before, after in zip(turns, roles, roles[2:], strict=False):
        if role == before:
            yield "roles_repeat", at
        if role != "system":
            has_begun = True
            continue
        if has_begun:
            yield "late_system_message", at
        if before not in ("user", "system") or after == "user":
            yield "misplaced_system_message", at


def _tool_faults(blocks: Sequence[Block]) -> Faults:
    names: set[str] = set()
    waiting: dict[str, int] = {}
    on_server = 0
    has_unread_item = False  # Such as a reference to a call that the provider keeps.
    for at, block in enumerate(blocks):
        before = blocks[at - 1] if at else block
        if block.kind == "tool":
            if block.tag in names:
                yield "tool_repeats", at
            names.add(block.tag)
        elif block.kind == "tool_result":
            if block.tag not in waiting and not has_unread_item:
                yield "result_without_call", at
            if (calls := waiting.pop(block.tag, 0)) > 1:
                waiting[block.tag] = calls - 1
        elif waiting and (block.role != "assistant" or before.role != "assistant"):
            yield "call_without_result", at
            waiting.clear()

        if block.kind == "tool_use":
            waiting[block.tag] = waiting.get(block.tag, 0) + 1
        elif block.kind == "other" and block.role == "assistant":
            has_unread_item = True
            on_server += '"type":"server_tool_use"' in block.text
            on_server -= on_server > 0 and '_tool_result"' in block.text
        elif block.kind == "text" and block.role != "assistant":
            has_unread_item = False
            if on_server:
                yield "text_while_server_tool_runs", at
            if before.kind == "tool_result":
                yield "text_after_result", at
    if waiting:
        yield "call_without_result", len(blocks) - 1
