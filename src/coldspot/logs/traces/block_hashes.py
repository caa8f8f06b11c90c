"""A serving trace in Mooncake's or Bailian's format: each prompt as the ids of its blocks."""

from array import array
from math import log2
from statistics import mode

import msgspec
from msgspec import Struct

from coldspot.logs.reader import Fields, Format, Source, shared_labels, shared_route
from coldspot.model.calls import Call, Clues, HashedPrompt, Usage
from coldspot.providers.names import SELF_HOSTED

MOONCAKE_BLOCK, BAILIAN_BLOCK = 512, 16
TELLING_BLOCKS = 4
"""A shorter prompt does not show the size of a block, since its last one may be nearly empty."""


class TraceLine(Struct, gc=False):
    input_length: int
    hash_ids: list[int]
    output_length: int = 0
    timestamp: float = 0.0
    """From the trace's start, in a unit that differs between traces. It gives only the order."""
    chat_id: int | str | None = None
    type: str | None = None


_decode = msgspec.json.Decoder(TraceLine, strict=False).decode


def recognise(record: Fields) -> bool:
    return "hash_ids" in record and "input_length" in record


def read(record: bytes, source: Source) -> None:
    line = _decode(record)
    try:
        keys = array("Q", line.hash_ids).tobytes()
    except OverflowError:  # Some tracers write their hashes with a sign.
        keys = array("q", line.hash_ids).tobytes()
    block = MOONCAKE_BLOCK if line.chat_id is None else BAILIAN_BLOCK
    call = Call(
        source.file,
        source.line,
        model="",
        route=shared_route(SELF_HOSTED),
        usage=Usage(uncached=line.input_length, output=line.output_length, cache_known=False),
        parent="",
        labels=shared_labels({"type": line.type}),
        clues=Clues(hashed_prompt=HashedPrompt(keys, block, line.input_length, line.timestamp)),
    )
    source.add(call)


def close(source: Source) -> None:
    """Give every prompt the size of block that most of them show. No trace states it."""
    prompts = [prompt for call in source.calls if (prompt := call.clues.hashed_prompt)]
    sizes = [
        2 ** round(log2(prompt.tokens / prompt.blocks))
        for prompt in prompts
        if prompt.tokens >= prompt.blocks >= TELLING_BLOCKS
    ]
    if sizes:
        block = mode(sizes)
        for call, prompt in zip(source.calls, prompts, strict=True):
            call.clues = Clues(hashed_prompt=msgspec.structs.replace(prompt, block=block))


FORMAT = Format(name="trace of block hashes", recognise=recognise, read=read, close=close)
