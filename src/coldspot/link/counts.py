"""Make a step of each call, with what its token counts say about the cache."""

from collections.abc import Hashable, Mapping, Sequence
from operator import attrgetter

import numpy as np

from coldspot.link.layout import lay_out
from coldspot.link.loose import LooseBody
from coldspot.link.steps import FRAMING, App, Sender
from coldspot.link.table import StepTable
from coldspot.link.tallies import Tallies, Tally
from coldspot.model.calls import Call
from coldspot.model.columns import Counts, Distinct, Flags, GroupKey, Groups
from coldspot.model.table import CallTable
from coldspot.providers import Catalog, Rates

OWNER_LABELS = ("team", "service", "app")
"""Calls that differ in one of these are never of one app."""
ROUNDING = 2_200
"""Tokens by which a hit can fall short where a platform rounds its reads and logs no writes."""
FEW_READ_SIZES = 3
"""Without a write, a cache can serve only the few entries that it had before the log began."""


def make_steps(calls: CallTable, catalog: Catalog, numbers: Counts, tallies: Tallies) -> StepTable:
    """None follows another yet, and all are of one app."""
    usage, clues = calls.usage, calls.clues
    is_stored = clues.column(lambda each: each.stored_hours is not None, bool)
    is_sum = clues.column(lambda each: each.summed or each.bucket, bool)
    size = usage.input * ~(is_sum | is_stored)
    has_size = size > 0
    read, write = usage.read * has_size, usage.write * has_size

    # All that a call's rules and prices depend on, but for its time and its size.
    terms = calls.model, calls.route, calls.prompt, clues, usage.write > 0
    senders = _senders(calls, catalog, terms)
    _learn_from_counts(senders[has_size], read[has_size], write[has_size], tallies)
    hides_writes = senders.column(attrgetter("hides_writes"), bool)
    return StepTable(
        call=calls,
        number=numbers,
        app=Distinct.same(App({}), len(calls)),
        sender=senders,
        usage=usage,
        rates=_rates(calls, catalog, terms),
        time=calls.time,
        size=size,
        read=read,
        write=write,
        held=np.where(hides_writes, size, read + write),
        reply=np.maximum(usage.output, 1) * has_size,
        long=(write > 0) & (write <= 2 * usage.write_long),
        body=_bodies(calls, senders, calls.has_body & ~is_stored, has_size),
        previous=np.full(len(calls), -1),
        conversation=numbers,
        is_neighbour=np.zeros(len(calls), np.bool_),
    )


def owner_of(call: Call) -> Mapping[str, str]:
    return {name: call.labels[name] for name in OWNER_LABELS if name in call.labels}


def owner_labels(labels: Mapping[str, str]) -> tuple[str | None, ...]:
    return tuple(map(labels.get, OWNER_LABELS))


def _senders(calls: CallTable, catalog: Catalog, terms: Sequence[GroupKey]) -> Distinct[Sender]:
    senders: dict[Hashable, Sender] = {}

    def sender_of(call: Call) -> Sender:
        rules = catalog.rules_for(call)
        key = rules, call.route, owner_labels(call.labels)
        if key not in senders:
            senders[key] = Sender(*key, catalog.nominal(rules))
        return senders[key]

    return calls.by(sender_of, *terms, calls.labels.kinds(owner_labels))


def _rates(calls: CallTable, catalog: Catalog, terms: Sequence[GroupKey]) -> Distinct[Rates | None]:
    """The catalog is asked once for the calls of one period whose sizes are in one band."""

    def rates_of(call: Call) -> Rates | None:
        # A sum of several passes is no prompt's size, so it earns no long-context rate.
        size = call.usage.input if call.usage and not call.clues.summed else 0
        return catalog.rates(call, size) if call.usage else None

    tariffs = calls.by(lambda call: catalog.tariff(call.model, call.route), *terms[:2])
    period = np.nan_to_num(calls.time // tariffs.column(attrgetter("period")), nan=np.inf)
    bands = calls.by(catalog.bands, *terms[:2], period)
    band = np.searchsorted(
        sorted({size for own in bands.values for size in own}), calls.usage.input
    )
    return calls.by(rates_of, *terms, period, band, calls.usage.is_set)


def _bodies(
    calls: CallTable, senders: Distinct[Sender], has_body: Flags, has_size: Flags
) -> Distinct[LooseBody | None]:
    rows = np.flatnonzero(has_body)
    own = zip(calls.tolist(rows), senders.tolist(rows), has_size[rows].tolist(), strict=True)
    bodies = [
        LooseBody(lay_out(call, sender.rules), call.usage if is_one_pass else None)
        for call, sender, is_one_pass in own
    ]
    return Distinct([None, *bodies], has_body.cumsum() * has_body)


def _learn_from_counts(
    senders: Distinct[Sender], read: Counts, write: Counts, tallies: Tallies
) -> None:
    groups = Groups(senders)
    own = senders.tolist(groups.firsts)
    writers = zip(own, groups.count(write > 0), strict=True)
    writing = {(sender.rules, sender.route) for sender, writes in writers if writes}
    for sender, rows in zip(own, groups.rows(), strict=True):
        rules = sender.rules
        writes = Tally(writes=(rules, sender.route) in writing)
        never_writes = tallies.count(_never_writes, writes, rules.key, sender.route)
        sizes = Tally(np.unique(read[rows])[: FEW_READ_SIZES + 1].tolist())
        reads_many_sizes = tallies.count(_are_many, sizes, sender.key)
        sender.automatic = rules.best_effort or (rules.implicit and never_writes())
        sender.hides_writes = sender.automatic or (never_writes() and reads_many_sizes())
        sender.slack = max(FRAMING, rules.slack, rules.step)
        if sender.hides_writes and not rules.best_effort:
            sender.slack = max(sender.slack, ROUNDING)


def _never_writes(tally: Tally) -> bool:
    return not tally["writes"]


def _are_many(sizes: Tally) -> bool:
    return len(sizes) > FEW_READ_SIZES
