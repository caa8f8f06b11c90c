"""What every stage speaks: a Call, its Usage, and its Prompt of Blocks."""

from bisect import bisect_right
from collections.abc import Mapping
from functools import partial
from itertools import accumulate
from threading import Lock
from typing import Literal, NamedTuple
from weakref import ref

from msgspec import Struct
from msgspec.structs import astuple
from xxhash import xxh3_64_intdigest

from coldspot.model.text import plain

Role = Literal["tools", "system", "user", "assistant"]
Kind = Literal[
    "tool",
    "text",
    "thinking",
    "tool_use",
    "tool_result",
    "media",
    "billing",
    "passing",
    "other",
    "setting",
]
"""A "passing" block is shown for one turn: it is no part of the history, and takes no marker."""


class InputError(ValueError):
    """Input that cannot be used. The message says where, why, and what to do next.

    Each argument is one line of it, so that no text from a log can begin another.
    """

    def __str__(self) -> str:
        return "\n".join(plain(str(line)) for line in self.args)


class Block(Struct, frozen=True, eq=False, weakref=True):
    """One piece of a prompt, without its marker. Make one with `block`.

    Equal blocks are one object, so prompts are compared by identity, at C speed.
    """

    key: int
    """A hash of its content, equal in every process."""
    kind: Kind
    role: Role
    text: str
    """What the model reads: prose, or compact JSON with its keys in the order sent."""
    tag: str
    """What names it: a tool's or setting's name, a call's id, a signature's hash, a URL."""
    size: int
    """Its weight, in characters of prose. A call's tokens are spread over its blocks by it."""

    def __reduce__(self) -> tuple[object, ...]:
        return _interned, astuple(self)

    def __repr__(self) -> str:
        return f"Block({self.kind}, {self.role}, {self.text[:40]!r}, {self.tag!r}, {self.size})"


Blocks = tuple[Block, ...]

_blocks: dict[int, ref[Block]] = {}
"""A WeakValueDictionary would take three times as long."""
_blocks_lock = Lock()


def block(kind: Kind, role: Role, text: str, tag: str = "", size: int | None = None) -> Block:
    """The one Block with this content."""
    size = len(text) if size is None else size
    seed = xxh3_64_intdigest(f"{kind} {role} {size} {tag!a}".encode())
    key = xxh3_64_intdigest(text.encode("utf-8", "surrogatepass"), seed)
    return _interned(key, kind, role, text, tag, size)


def _interned(key: int, kind: Kind, role: Role, text: str, tag: str, size: int) -> Block:
    with _blocks_lock:
        known = _blocks.get(key)
        if (found := known() if known else None) is None:
            found = Block(key, kind, role, text, tag, size)
            _blocks[key] = ref(found, partial(_blocks.pop, key))
        return found


def with_text(old: Block, text: str) -> Block:
    """The same block with other text."""
    if text == old.text:
        return old
    return block(old.kind, old.role, text, old.tag, old.size + len(text) - len(old.text))


class Marker(NamedTuple):
    """A request to cache the prompt's first `end` blocks, for the short or the long lifetime."""

    end: int
    long: bool = False


class Control(NamedTuple):
    """A marker as the request spells it. Several can make one Marker, and a misplaced one none."""

    field: str
    """Its key: "cache_control", "prompt_cache_breakpoint" or "cachePoint"."""
    place: str
    """The path of the object that holds it, as in `Part.places`."""
    end: int
    ttl: str
    misplaced: str = ""
    """The rule of `apis/rejections.py` that its place breaks, wherever that rule holds."""


class Setting(NamedTuple):
    """A request field that some provider makes part of the cache key."""

    name: str
    """The same in every API, as rules.toml spells it: "effort", "tool_choice"..."""
    path: str
    value: str


class Part(Struct, frozen=True, eq=False, weakref=True):
    """One raw piece of a request, decoded once: the tools, the system prompt, or one message."""

    blocks: Blocks
    places: tuple[str, ...]
    """Each block's path: whole ("tools[1]"), or within its message (".content[1]")."""
    markers: tuple[Marker, ...] = ()
    """Counted from the start of this part."""
    array: str = ""
    """The request's list that holds this message, such as "messages"; empty for other parts."""
    settings: tuple[Setting, ...] = ()
    """Those that its content turns on, such as citations. `Prompt.settings` holds them too."""
    controls: tuple[Control, ...] = ()
    fields: tuple[tuple[str, str], ...] = ()
    """What a message has beside its blocks, by place, such as (".phase", "commentary")."""


class Prompt(Struct, frozen=True, gc=False):
    """A request's parts in the order the provider renders them: tools, system, messages."""

    parts: tuple[Part, ...]
    settings: tuple[Setting, ...] = ()
    automatic: bool | None = None
    """Whether the request asks for a marker on its last block. None: the provider's default."""
    automatic_long: bool = False
    follows: str | None = None
    """The id of the response whose history, kept by the provider, comes before these messages."""
    faithful: bool = True
    """False where a tracer cut or reshaped the text, or lost the markers: it locates, no more."""
    quotable: bool = True
    """False where keyed hashes stand in for the text."""
    reply: str | None = None
    """The id of its own response, which a later prompt may follow."""
    root_controls: tuple[str, ...] = ()
    """The top-level fields that control the cache, such as "prompt_cache_options", if sent."""

    def path(self, index: int) -> str:
        """Where the block at `index` stands in the request. Past the end: the next message."""
        ends = list(accumulate([len(part.blocks) for part in self.parts]))
        at = bisect_right(ends, index)
        arrays = [part.array for part in self.parts[:at]]
        if at == len(ends):
            array = (arrays and arrays[-1]) or "messages"
            return f"{array}[{arrays.count(array)}]"
        part = self.parts[at]
        message = f"{part.array}[{arrays.count(part.array)}]" if part.array else ""
        return message + part.places[index - ends[at]]


class Sent(Struct, frozen=True, gc=False):
    """A request as it goes over the wire. It can hold credentials: redact it before it is shown."""

    url: str
    headers: Mapping[str, str]
    data: bytes | tuple[bytes, ...]
    """The body: whole, or in pieces that the requests of a conversation share."""

    @property
    def body(self) -> bytes:
        return self.data if isinstance(self.data, bytes) else b"".join(self.data)


class Usage(Struct, frozen=True, gc=False):
    """Token counts, exclusive: the whole input is `uncached + read + write`."""

    uncached: int = 0
    read: int = 0
    write: int = 0
    write_long: int = 0
    """The part of `write` that bought the long lifetime."""
    output: int = 0
    cache_known: bool = True
    """False where the log has no cache count at all, so that the zeros mean "unknown"."""
    lifetime_known: bool = False
    """The provider's own counts split this call's writes by lifetime. Else it is inferred."""

    @property
    def input(self) -> int:
        return self.uncached + self.read + self.write


class Route(Struct, frozen=True, cache_hash=True, gc=False):
    """Where a call went and on what terms. Many calls share one."""

    provider: str = ""
    """As the log or the URL names it; `providers` knows the spellings. Empty: go by the model."""
    api: str = ""
    """The wire shape: "messages", "chat", "responses", "converse", "gemini" or "interactions"."""
    scope: str = ""
    """The provider's unit of isolation, or the deployment or upstream that a router chose."""
    recording: str = ""
    """Calls of different recordings are never compared. Each cassette is one."""
    agent: str = ""
    """The third-party agent that made the requests, such as "Claude Code"."""
    tier: str = ""
    """The service tier, where not the standard one: "batch", "flex", "priority"."""
    speed: str = ""
    geo: str = ""
    """The inference region that was asked for, such as "us"."""
    invoked: bool = False
    """A body in Converse's shape went to InvokeModel, which spells a cache point its own way."""
    private: bool = False
    """It went to a private address, and no gateway there says that it passed the call on."""
    server: str = ""
    """The program that serves a model, such as "llama.cpp", where the reply gives it away."""


Facts = tuple[tuple[str, str], ...]
"""Names and values, such as ("field temperature", "0.2"). A name can occur more than once."""


KEY_BYTES = 8


class HashedPrompt(Struct, frozen=True, gc=False):
    """A prompt as a server's cache holds it: blocks of one size, each known by a hash."""

    keys: bytes
    """KEY_BYTES for each block."""
    block: float
    """The tokens in a block. The last may have fewer."""
    tokens: int
    order: float = 0.0
    """Sorts a trace's prompts as they arrived."""

    @property
    def blocks(self) -> int:
        return len(self.keys) // KEY_BYTES

    def tokens_in(self, blocks: int) -> float:
        return min(blocks * self.block, self.tokens)


class Clues(Struct, frozen=True, gc=False):
    """What only some logs tell about a call."""

    prefix_hash: str | None = None
    miss_reason: str = ""
    """The provider's own diagnosis, such as "tools_changed"."""
    compacted: bool = False
    """The history was summarised or cleared just before this call, by the client or the server."""
    cleared: int = 0
    """The tokens of the request that the server says it left out."""
    user_turn: bool = False
    """The call answers a person's message, not a tool's result."""
    after_tool_search: bool = False
    """The call carries the result of a tool search, by which an agent loads deferred tools."""
    effort: str = ""
    """The thinking level in force, where the log has no request body."""
    summed: bool = False
    """The usage adds up several passes (server tools, a whole turn), so it is no prompt's size."""
    other_models: tuple[tuple[str, Usage], ...] = ()
    """Parts of the usage that are billed at other rates: another model's passes, or audio."""
    has_fees: bool = False
    """The provider charged for more than tokens, as for a web search. No figure holds that."""
    bucket: bool = False
    """A row of an aggregated export: the total of many calls."""
    requests: int | None = None
    """How many calls the bucket holds, if the export says."""
    long_context: bool = False
    """The bucket was billed at long-context rates."""
    stored_hours: float | None = None
    """The call only fills an explicit cache, which is billed for this long. It is no step."""
    accepted: bool = False
    """A response or its status shows that the request succeeded. Ask `Call.accepted`."""
    streamed: bool = False
    """The request asked for its reply as a stream."""
    marked: bool = False
    """The usage says that markers made this call's cache, on a model that has two kinds."""
    facts: Facts = ()
    """Headers, request fields and the server's own remarks: what may explain a miss."""
    hashed_prompt: HashedPrompt | None = None
    """All that a serving trace keeps of the request."""


NO_CLUES = Clues()
NO_LABELS: Mapping[str, str] = {}


class Call(Struct, gc=False):
    """One request to a model. A log holds millions, so share routes, labels, clues and names."""

    file: str
    line: int
    model: str
    route: Route
    usage: Usage | None = None
    prompt: Prompt | None = None
    time: float | None = None
    """When the request started, in epoch seconds."""
    first_byte: float | None = None
    """Seconds from the start to the response's first byte."""
    id: str | None = None
    session: str | None = None
    task: str | None = None
    """One agent's run, where the log tells: a sub-agent, a trace. Unique across sessions."""
    parent: str | None = None
    """The id of the call that this one follows by the log's own links; "" if it follows none."""
    labels: Mapping[str, str] = NO_LABELS
    clues: Clues = NO_CLUES
    origin: str | None = None
    """The `path/to/file.py:LINE` of the user's own code that made the call."""
    framework: str | None = None
    """The package that made the request, which the exchange log calls `client`."""
    request: Sent | None = None
    """Kept only where the logs are read with their bodies."""
    response_id: str | None = None
    request_id: str | None = None
    """With `response_id`, what the provider named the call. Unlike `id`, the same in every log."""
    first_token: float | None = None
    """Seconds to the first token by the server's own clock, where its reply tells."""

    @property
    def accepted(self) -> bool:
        """Whether the log shows that the provider answered this request with success."""
        return self.usage is not None or self.clues.accepted

    @property
    def source(self) -> str:
        return f"{self.file}:{self.line}"
