"""A request's head is its tools and system prompt or, with neither, its first message.

Heads are compared as sets of pieces, such as sentences, so that what changes between two pieces
costs only itself. An app's key is a sample of the pieces that its heads keep.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TypeVar
from zlib import crc32

from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from coldspot.link.layout import Layout
from coldspot.link.stamps import STAMP, shape_of
from coldspot.link.text import common_start, sentences
from coldspot.model.calls import Block, Blocks

Value = TypeVar("Value")
Pieces = dict[int, int]
"""The length of each piece, by its hash. The hash is odd where the piece has a digit."""

KEY_PIECES = 12
"""Stored baselines and fixes files hold keys, so this and how pieces are cut must not change."""
STABLE = 0.75
"""The share of an app's heads that must have a piece for it to be in the key."""
LONGEST_PIECE = 400
"""Characters. A longer sentence is cut about every `_WORDS_IN_A_PIECE` words."""
EDGE = 32
"""Characters by which the start and the end of a head are known. Half as many tell too little."""
_EDGE_SAMPLE = 64
"""Bounds the work: the heads whose edges are compared."""
_WORDS_IN_A_PIECE = 16
_ENDING = re.compile(r"(?:[.!?]\s|。\n?)\Z")
_LINE = re.compile(r".+\n?")
_DIGIT = re.compile(r"\d")


def head_of(layout: Layout) -> Blocks:
    head = layout.tools + layout.blocks[layout.system + 1 : layout.messages]
    return head or layout.blocks[layout.messages + 1 : layout.messages + 2]


def pieces_of(head: Blocks) -> Pieces:
    pieces: Pieces = {}
    for each in head:
        pieces |= _pieces(each)
    return pieces


def _pieces(block: Block) -> Pieces:
    if block.kind != "text":
        # A tool goes by its name, whatever the order of its keys.
        return {2 * _hash(block.tag or block.text): block.size}
    return _text_pieces(block.text)


@lru_cache(maxsize=256)
def _text_pieces(text: str) -> Pieces:
    """A text that changes on every call keeps most of its lines, and each is cut only once."""
    pieces: Pieces = {}
    for line in _LINE.findall(text):
        pieces |= _line_pieces(line)
    return pieces


@lru_cache(maxsize=1 << 12)
def _line_pieces(line: str) -> Pieces:
    return {2 * _hash(piece) + bool(_DIGIT.search(piece)): len(piece) for piece in _cut(line)}


def _hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode("utf-8", "surrogatepass"))


def _cut(text: str) -> Iterator[str]:
    for sentence in (_ENDING.sub("", each).strip() for each in sentences(text)):
        if len(sentence) > LONGEST_PIECE:
            yield from _cut_at_words(sentence)
        elif sentence:
            yield sentence.rstrip(".!?")


def _cut_at_words(text: str) -> Iterator[str]:
    """The words themselves choose the cuts, so an insertion moves none of the later ones."""
    words, start = text.split(), 0
    for end in range(2, len(words)):
        pair = f"{words[end - 2]} {words[end - 1]}".encode("utf-8", "surrogatepass")
        if crc32(pair) % _WORDS_IN_A_PIECE == 0:
            yield " ".join(words[start:end])
            start = end
    yield " ".join(words[start:])


def mostly_same(ours: Pieces, theirs: Pieces) -> bool:
    shared = sum(map(ours.__getitem__, ours.keys() & theirs.keys()))
    return 2 * shared >= max(sum(ours.values()), sum(theirs.values()))


def app_key(labels: Mapping[str, str], heads: Sequence[Blocks]) -> str:
    """A hash of the labels and, where there are heads, a short hash of each of some pieces."""
    counts: Counter[int] = Counter()
    for head in heads:
        counts.update(pieces_of(head).keys())
    stable = [piece for piece, count in counts.items() if count >= STABLE * len(heads)]
    # A piece with a digit is the likeliest to be a date or a version, and to change.
    wordy = [piece for piece in stable if piece % 2 == 0]
    sample = sorted(wordy or stable)[:KEY_PIECES]
    owner = xxh3_64_hexdigest(ascii(sorted(labels.items())).encode())[:8]
    return "-".join(filter(None, (owner, "".join(map(_short, sample)))))


def same_app(key: str, other: str) -> bool:
    """Whether two keys, perhaps of different logs, are of one app."""
    (owner, ours), (other_owner, theirs) = parse_key(key), parse_key(other)
    return owner == other_owner and 2 * len(ours & theirs) >= max(len(ours), len(theirs))


def of_app(by_key: Mapping[str, Value], key: str) -> Value | None:
    """What is filed under this app's key, or else under another key of the same app."""
    return by_key.get(key_among(by_key, key) or key)


def key_among(keys: Collection[str], key: str) -> str | None:
    return key if key in keys else next((each for each in keys if same_app(each, key)), None)


def fits_key(layout: Layout, key: str) -> bool:
    """Whether a request's head has nearly all the pieces of this key, whatever its labels."""
    wanted = parse_key(key)[1]
    found = wanted.intersection(_short_pieces(head_of(layout)))
    return bool(wanted) and len(found) >= STABLE * len(wanted)


@lru_cache(maxsize=1)
def _short_pieces(head: Blocks) -> frozenset[str]:
    """A live request is held against every fix of a file in turn."""
    return frozenset(map(_short, pieces_of(head)))


def edges_of(layouts: Sequence[Layout]) -> tuple[str, str]:
    """The words with which all these heads begin, and end, with a slot for each stamp."""
    texts = [_prose(layout) for layout in layouts[:: len(layouts) // _EDGE_SAMPLE + 1]]
    starts = [shape_of(text[: 2 * STAMP])[:EDGE] for text in texts]
    ends = [shape_of(text[-2 * STAMP :])[-EDGE:] for text in texts]
    return common_edges(list(zip(starts, ends, strict=True)))


def common_edges(edges: Sequence[tuple[str, str]]) -> tuple[str, str]:
    """What these first words have in common, and these last ones. Empty where that is too short."""
    opens = common_start([start for start, _ in edges])
    closes = common_start([end[::-1] for _, end in edges])[::-1]
    return (opens if 2 * len(opens) >= EDGE else "", closes if 2 * len(closes) >= EDGE else "")


def only_quotes(layout: Layout, opens: str, closes: str) -> bool:
    """Whether a head has an app's first or last words amid text of its own, as a grader's has."""
    text = _prose(layout)
    starts_so = shape_of(text[: 2 * STAMP]).startswith(opens)
    ends_so = shape_of(text[-2 * STAMP :]).endswith(closes)
    if starts_so and ends_so:
        return False
    shape = shape_of(text)
    return (not starts_so and opens in shape) or (not ends_so and closes in shape)


def _prose(layout: Layout) -> str:
    return "\n".join(each.text for each in head_of(layout) if each.kind == "text").strip()


def has_text(key: str) -> bool:
    """Whether any request can fit this key. That of lone calls holds only their labels."""
    return bool(parse_key(key)[1])


def _short(piece: int) -> str:
    return f"{piece >> 1 & 0xFFFF:04x}"


def parse_key(key: str) -> tuple[str, set[str]]:
    owner, _, sample = key.partition("-")
    return owner, {sample[at : at + 4] for at in range(0, len(sample), 4)}
