"""The calls and the shares of a whole log, in DuckDB. Every view is some queries on these."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from coldspot.link.steps import App
from coldspot.model.calls import Call
from coldspot.model.columns import Numbering
from coldspot.providers import Catalog
from coldspot.scale.batches import Batches
from coldspot.scale.database import Database, Waiting, stacked
from coldspot.views.batch import BatchTables, BillLine, FaultWording
from coldspot.views.occurrence import Occurrence
from coldspot.views.roster import Roster
from coldspot.views.selection import choose
from coldspot.views.view import View

WHOLE = "''"
"""In place of a column to group by: all chosen calls are one group."""

_SCHEMA = """
create temp table calls (
    number bigint,          -- its position in the input
    rank hugeint,           -- puts calls in their order, earliest first
    time double,
    batch int,
    app int,
    conversation bigint,    -- the number of its first call
    turn int,               -- from 1
    labelled bigint,        -- joins `labels`
    origin text,
    provider text,

    -- The view. `selection.py` makes `chosen` of these.
    passed int,             -- how many it passes, of the period and then the conditions
    refused text,           -- its value of the label at which it failed
    by_label text,
    app_label text,

    -- The bill. Without a price, `paid`, `spent` and the two prices are nominal.
    line int,
    uncached bigint, read bigint, write bigint, write_long bigint, output bigint,
    has_usage bool, is_estimated bool, cache_known bool, has_passes bool, is_priced bool,
    requests bigint,        -- null for a bucket that does not say
    cost_usd double,
    cold_usd double,        -- what its cold start or compaction cost over a hit
    paid double,            -- for its input
    spent double,           -- with its output
    input_price double, read_price double,

    -- The evidence.
    is_bucket bool, is_summed bool, has_fees bool, is_stored bool, is_hashed bool,
    is_own_code bool, has_body bool, is_shortened bool, is_compared bool, follows bool,
    agrees bool,            -- with the replay, where the provider's figures can tell
    readable bigint,        -- of the call before it
    idle double,            -- seconds since the call whose entry it could read
    minimum int, lifetime float,

    -- Time.
    wait double,            -- seconds to its first token
    waits_for_output bool,  -- its wait ended only with the whole reply
    reads_spare_the_limit bool,

    -- Only where single calls are shown, and only of the chosen ones.
    session text,
    call text,              -- an ExplainedCall, as JSON
    dearest int, dearest_path text      -- the fault of its dearest break, and where that lies
);
create temp table shares (
    fault int, number bigint, cost_usd double, saving_usd double, tokens double, missed bool,
    saving_tokens double,
    lost double, saved double,      -- its cost and its saving, and nominal without a price
    is_break bool, path text
);
create temp table figures (fault int, number bigint, name text, value double);
create temp table breaks (fault int, number bigint, recording text);
create temp table exempt (fault int, number bigint, exemption int);
create temp table passes (
    number bigint, line int,
    uncached bigint, read bigint, write bigint, write_long bigint, output bigint
);
create temp table unpriced (number bigint, model text);
create temp table labels (labelled bigint, name text, value text);
"""
_RANK = """* exclude (clock, arrival),
    (coalesce(clock, -1e12) * 1e6)::hugeint * (1::hugeint << 62) + arrival as rank"""


class FaultKey(NamedTuple):
    """Names a fault in every batch."""

    app: App
    cause: str
    place: str


class Tables:
    """Beside the tables of the schema, it has the view `chosen`: the calls that are asked for.

    Raises InputError if there are none.
    """

    batches: Batches
    """They can be judged again, where the log was opened to repair or to plan."""

    def __init__(
        self, db: Database, catalog: Catalog, view: View, batches: Iterable[BatchTables]
    ) -> None:
        self.db, self.catalog, self.view = db, catalog, view
        self.apps, self.faults = Numbering[App](), Numbering[FaultKey]()
        self.lines = Numbering[BillLine]()
        self.wordings: dict[int, FaultWording] = {}
        self.first_breaks: dict[tuple[int, str], Occurrence] = {}
        self.unpriced_examples: dict[str, list[Call]] = defaultdict(list)
        self.label_names: set[str] = set()
        self.apps_of_batches: list[list[int]] = []
        self.faults_of_batches: list[list[int]] = []
        """For each batch, the number of each of its apps, and of each of its faults."""
        self.skipped_records = 0
        self.reading_warnings: Sequence[str] = ()
        self._roster, self._calls, self._borrowed = Roster(), 0, set[int]()

        db.run(_SCHEMA)
        with db.loading():
            waiting = Waiting(db, calls=_RANK)
            for batch in batches:
                self._load(batch, waiting)
            waiting.insert_all()
        self._roster.close()
        self._charge_settings()
        if self._borrowed:
            self._join_cut_conversations()
        choose(db, view, self.apps, self.label_names)

    @cached_property
    def finding_ids(self) -> dict[int, str]:
        """Of each fault that made any call miss, chosen or not."""
        missing = self.db.rows("select distinct fault from shares where missed order by fault")
        return _ids({number: self.faults[number] for [number] in missing})

    def left_out_of(self, batch: int) -> Sequence[int]:
        """The numbers of the batch's calls that are not chosen."""
        if not (self.view.has_period or self.view.where):
            return ()
        own = f"where batch = {batch}"
        query = f"select number from calls {own} except select number from chosen {own}"
        return array("q", self.db.columns(query)[0].tobytes())

    def _load(self, batch: BatchTables, waiting: Waiting) -> None:
        apps = self._roster.add_batch(batch.apps)
        keys = (FaultKey(apps[app], cause, place) for app, cause, place in batch.faults)
        faults = self.faults.numbers(keys)
        numbers = {
            "app": np.array(self.apps.numbers(apps), np.int32),
            "fault": np.array(faults, np.int32),
            "dearest": np.array([*faults, np.nan]),
            "line": np.array(self.lines.numbers(batch.lines), np.int32),
        }
        for name, parts in batch.tables.items():
            table = stacked(parts)
            table |= {each: numbers[each][table[each]] for each in numbers.keys() & table.keys()}
            if name == "calls":
                table["arrival"] = self._calls + np.arange(len(table["number"]))
                table["batch"] = np.full(len(table["number"]), len(self.faults_of_batches))
                self._calls += len(table["number"])
            waiting.add(name, table)

        for number, wording in batch.wordings.items():
            known = self.wordings.get(faults[number], wording)
            shown = min(known, wording, key=lambda each: each.first.rank)
            fix_with = sorted({*known.fix_with, *wording.fix_with})
            self.wordings[faults[number]] = replace(shown, fix_with=fix_with)
        for (number, recording), first in batch.first_breaks.items():
            key = faults[number], recording
            if key not in self.first_breaks or first.rank < self.first_breaks[key].rank:
                self.first_breaks[key] = first
        for model, calls in batch.unpriced_examples.items():
            self.unpriced_examples[model] += calls
        self.label_names |= batch.label_names
        self._borrowed |= batch.borrowed
        self.apps_of_batches.append(self.apps.numbers(apps))
        self.faults_of_batches.append(faults)

    def _charge_settings(self) -> None:
        """Move what an agent's setting costs an app with no miss to the fault that gains by it.

        The engine does so within a batch, which may lack that fault.
        """
        if sum(bool(app.agent) for app in self.apps) < 2:
            return
        sums = self.db.rows(
            "select fault, bool_or(missed), fsum(saved) from shares group by 1 order by 3"
        )
        keys = {at: (self.faults[at].app.agent, *self.faults[at][1:]) for at, _, _ in sums}
        payers = {keys[at]: at for at, has_missed, _ in sums if has_missed and keys[at][0]}
        for at, has_missed, _ in sums:
            if not has_missed and keys[at] in payers:
                for table in "shares", "figures":
                    query = f"update {table} set fault = $payer where fault = $own"
                    self.db.run(query, payer=payers[keys[at]], own=at)

    def _join_cut_conversations(self) -> None:
        """A batch names a conversation by its first call there, which may be a neighbour."""
        self.db.run("create temp table sequels (conversation bigint, first bigint)")
        query = "select number, conversation from calls where number in (select unnest($borrowed))"
        earlier = dict(self.db.rows(query, borrowed=sorted(self._borrowed)))
        firsts = [_first_of(number, earlier) for number in earlier]
        self.db.insert("sequels", {"conversation": np.array([*earlier]), "first": np.array(firsts)})
        self.db.run("""
            alter table calls rename to cut_calls;
            create temp view calls as
            select cut_calls.* replace (coalesce(first, conversation) as conversation)
            from cut_calls left join sequels using (conversation)
        """)


def _first_of(conversation: int, earlier: Mapping[int, int]) -> int:
    seen = set()
    while conversation in earlier and conversation not in seen:
        seen.add(conversation)
        conversation = earlier[conversation]
    return conversation


def _ids(faults: Mapping[int, FaultKey]) -> dict[int, str]:
    """An id names the app only where several apps have the fault."""
    apps = Counter((fault.cause, fault.place) for fault in faults.values())
    keys = Counter((fault.cause, fault.place, fault.app.key) for fault in faults.values())
    ids = {}
    for number, (app, cause, place) in faults.items():
        ids[number] = f"{cause}-{_hash(place)}"
        if apps[cause, place] > 1:
            is_unique = keys[cause, place, app.key] == 1
            ids[number] += f"-{_hash(app.key if is_unique else app.plain_name)[:6]}"
    return ids


def _hash(text: str) -> str:
    return xxh3_64_hexdigest(text.encode("utf-8", "surrogatepass"))[:8]
