"""How one model's cache behaves on one platform, and what its tokens cost."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from coldspot.model.calls import Block, Usage

Section = Literal["tools", "system", "messages"]


class Lifetime(Struct, frozen=True):
    name: str
    """As a request spells it: "5m"."""
    seconds: float

    @property
    def span(self) -> str:
        """In words: "5 minutes"."""
        hours = self.seconds / 3_600
        count, unit = (hours, "hour") if hours >= 1 else (self.seconds / 60, "minute")
        return f"{count:g} {unit}{'' if count == 1 else 's'}"


class Rates(Struct, frozen=True, gc=False):
    """Dollars per token."""

    input: float
    read: float
    write: float
    write_long: float
    output: float

    def input_cost(self, usage: Usage) -> float:
        return (
            usage.uncached * self.input
            + usage.read * self.read
            + (usage.write - usage.write_long) * self.write
            + usage.write_long * self.write_long
        )

    def over_a_hit(self, usage: Usage, tokens: float) -> float:
        """What it cost a call not to read this many of its tokens: first writes, then input."""
        written = min(tokens, usage.write)
        long = min(written, usage.write_long)
        paid = long * self.write_long + (written - long) * self.write
        return paid + (tokens - written) * self.input - tokens * self.read

    def over_no_cache(self, usage: Usage) -> float:
        """The premium on its writes, less what its reads saved."""
        short = (usage.write - usage.write_long) * (self.write - self.input)
        long = usage.write_long * (self.write_long - self.input)
        return short + long - usage.read * (self.input - self.read)

    def cost(self, usage: Usage) -> float:
        return self.input_cost(usage) + usage.output * self.output


class Rules(Struct, frozen=True, eq=False, kw_only=True, forbid_unknown_fields=True):
    """Made once for each model and platform, so compared by identity."""

    model: str
    """One spelling for all of a model's ids."""
    provider: str
    known: bool = True
    """False where no row names this model, and the rules are only its family's or its API's."""
    cache: str
    """The mechanism that replays it. Code outside `caches/` asks only what the cache can do."""
    cache_in_words: str
    has_cache: bool = True
    uses_markers: bool = False
    """The request chooses what is cached."""
    best_effort: bool = False
    """The provider may miss an intact prefix in the normal course of things."""
    self_hosted: bool = False
    """The user runs the server. Its chat template lays the prompt out, and it sends no bill."""
    minimum: int
    short: Lifetime
    """On an automatic cache: how long an idle entry can be counted on."""
    long: Lifetime | None = None
    long_setting: str = ""
    """The Setting that asks an automatic cache for `long`, by giving that lifetime's name."""
    longest: float
    """Seconds after which no entry survives, whatever was asked for."""
    first_byte: float
    """Seconds until an entry can be read, where the log does not say."""
    max_markers: int = 0
    lookback: int = 0
    """Positions that a marker is sure to test, its own being the first."""
    collapses_runs: bool = False
    """A run of tool calls, or of tool results, is one position."""
    root_marker: bool = False
    """The request can ask for a marker on its last block with one top-level field."""
    implicit: bool = False
    """The last block is marked unless the request opts out."""
    takes_markers: bool = True
    """False where the wire shape has no marker for this model, so only the implicit one is set."""
    marks_tools: bool = True
    marks_messages: bool = True
    marks_only_text: bool = False
    """No marker may be on a tool's call or result, or on media."""
    marks_instructions: bool = True
    """False where top-level `instructions` must become a developer message to take a marker."""
    ignores_markers: bool = False
    """The endpoint is known to accept markers and do nothing with them."""
    offers_markers: str = ""
    """Where a model that caches unasked also takes markers, as a phrase."""
    max_cached: int | None = None
    step: int = 1
    """Reads are rounded down to a multiple of this."""
    slack: int = 0
    """Tokens by which a read may fall short of an intact prefix and still be a hit."""
    reliability: float = 1.0
    """The share of intact prefixes that hit, where the log is too short to tell."""
    learns_prefixes: bool = False
    """A prefix that requests share before they part is first read by the third of them."""
    logs_writes: bool = True
    reads_spare_the_limit: bool = False
    """Tokens that are read do not count towards the limit on input tokens a minute."""
    keep_alive: bool = False
    """A request with no output can renew an entry."""
    ping: str = ""
    """The JSON object whose fields turn a request into that one."""
    settings: dict[str, Section]
    """For each Setting.name in the cache key, the first section that a change of it loses."""
    defaults: dict[str, str]
    """For a Setting.name, the JSON value that equals leaving it out."""
    appended_changes: dict[str, str] = {}
    """For "tools" or a Setting.name: what to append to the history to change it with no miss."""
    strips_thinking: bool = False
    """A new user turn makes the provider drop earlier thinking."""
    binds_thinking: bool = False
    """A thinking block is rejected once anything before it has been edited."""
    strips_billing_line: bool = False
    chars_per_token: float
    """Sizes a prompt whose call has no usage."""
    tool_preamble: int = 0
    """Tokens of instructions that the provider puts before the tools, where there are any."""
    ratios: Rates = Rates(1, 1, 1, 1, 1)
    """The family's usual prices, as multiples of the input price."""
    discounts_reads: bool = False
    """`ratios.read` is published. Else a listed model with no read price reads at full price."""

    @property
    def key(self) -> tuple[object, ...]:
        """Equal in every process. It tells apart the caches that one model's requests ask for."""
        return self.provider, self.model, self.short, self.uses_markers

    def marks(self, block: Block) -> bool:
        """Whether this model takes a marker on a block of this role and kind, in any API."""
        if block.role == "tools":
            return self.marks_tools
        if self.marks_only_text and block.kind != "text":
            return False
        return self.marks_messages or block.role == "system"

    def lifetime(self, long: bool) -> Lifetime:
        """The long one, if that is asked for and there is one."""
        return self.long if long and self.long else self.short

    def automatic_lifetime(self, settings: Mapping[str, str], automatic_long: bool) -> Lifetime:
        """How long an automatic cache keeps a request with these settings, by name."""
        if self.long and self.long_setting:
            return self.lifetime(settings.get(self.long_setting) == f'"{self.long.name}"')
        return self.lifetime(automatic_long)
