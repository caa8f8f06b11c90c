"""Apply a fixes file to one request, with no log at hand."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from coldspot.apis import exchange_call
from coldspot.apis.rewriting import Rewriter
from coldspot.fixes import edit, mark
from coldspot.fixes.draft import Draft
from coldspot.fixes.file import Entry
from coldspot.fixes.fix import Fix
from coldspot.fixes.moving import MoveText
from coldspot.fixes.spelling import SortItems
from coldspot.link.layout import Layout, lay_out
from coldspot.model.calls import Sent
from coldspot.model.report import Risk
from coldspot.model.rewrites import Rewrite
from coldspot.providers import Catalog


class Applied(NamedTuple):
    request: Sent
    """As it was, if no entry changed it."""
    ids: list[str]
    """Of the entries that changed it."""
    too_risky: dict[str, Risk]
    """The entries whose rewrite of it would be past the limit, each with that risk."""
    lost: set[str]
    """The entries that it has no place for, and those that pay only with one that was not made."""


class Applier:
    """Threads can share one."""

    def __init__(self, entries: Sequence[Entry], catalog: Catalog, limit: Risk) -> None:
        self._catalog, self._rewriter, self._limit = catalog, Rewriter(catalog), limit
        self._fixes = {entry.id: entry.fixes for entry in entries}

    def lay_out(self, sent: Sent) -> Layout | None:
        """None if it holds no prompt. Raises InputError if it is no call to a model."""
        call = exchange_call(sent.body, None, url=sent.url, headers=sent.headers)
        return lay_out(call, self._catalog.rules_for(call)) if call.prompt else None

    def apply(self, sent: Sent, layout: Layout, entries: Sequence[Entry]) -> Applied:
        """Each entry is made whole or not at all. Raises Unwritable if the API might refuse it."""
        chosen = {entry.id: entry for entry in entries}
        too_risky: dict[str, Risk] = {}
        while True:
            draft, fixes = Draft(layout), self._fixes_of(chosen)
            made, held_back = edit(draft, fixes, self._limit)
            failed = {id for id in chosen if not held_back.keys().isdisjoint(self._fixes[id])}
            too_risky |= {
                id: r for id in failed for f in self._fixes[id] if (r := held_back.get(f))
            }
            # A marker behind text that changes, and was not found, would only raise the bill.
            failed |= {id for id in chosen if self._finds_nothing(id, made)}
            failed |= {id for id in chosen if not chosen.keys() >= set(chosen[id].fix_with)}
            if not failed:
                break
            chosen = {id: entry for id, entry in chosen.items() if id not in failed}
        placed = {id for id in chosen if all(_has_words(draft, fix) for fix in self._fixes[id])}
        lost = {entry.id for entry in entries} - placed - too_risky.keys()
        if chosen:
            mark(draft, fixes)
        if not draft.rewrites:
            return Applied(sent, [], too_risky, lost)
        ids = [id for id in chosen if self._has_part(id, chosen, made, draft)]
        rewritten = self._rewriter.apply(sent, draft.rewrites, layout.call, is_read_from_it=True)
        return Applied(rewritten, ids or list(chosen), too_risky, lost)

    def _fixes_of(self, ids: Collection[str]) -> list[Fix]:
        return [fix for id in ids for fix in self._fixes[id]]

    def _finds_nothing(self, id: str, made: Mapping[Fix, Risk]) -> bool:
        moves = [fix for fix in self._fixes[id] if isinstance(fix, MoveText)]
        return bool(moves) and made.keys().isdisjoint(moves)

    def _has_part(
        self, id: str, chosen: Collection[str], made: Mapping[Fix, Risk], whole: Draft
    ) -> bool:
        if len(chosen) == 1 or not made.keys().isdisjoint(self._fixes[id]):
            return True
        others = self._fixes_of([other for other in chosen if other != id])
        return self._rewrites(whole.sent, others) != whole.rewrites

    def _rewrites(self, layout: Layout, fixes: Sequence[Fix]) -> list[Rewrite]:
        draft = Draft(layout)
        edit(draft, fixes, self._limit)
        mark(draft, fixes)
        return draft.rewrites


def _has_words(draft: Draft, fix: Fix) -> bool:
    """Whether the request has the words by which a fix finds its place. A move shows that itself.

    A list lies between two runs of words, and needs both. Of seams or of keys, one is enough.
    """
    if isinstance(fix, MoveText) or not fix.quotes:
        return True
    found = (any(words in each.text for each in draft.blocks) for words in fix.quotes)
    return all(found) if isinstance(fix, SortItems) else any(found)
