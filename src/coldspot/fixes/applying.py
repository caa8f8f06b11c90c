"""Apply a fixes file to one request, with no log at hand."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from coldspot.apis import exchange_call
from coldspot.apis.rewriting import Rewriter
from coldspot.fixes import edit, mark
from coldspot.fixes.draft import Draft
from coldspot.fixes.file import Entry
from coldspot.fixes.fix import Fix
from coldspot.fixes.moving import MoveText
from coldspot.link.layout import Layout, lay_out
from coldspot.model.calls import Sent
from coldspot.model.rewrites import Rewrite
from coldspot.providers import Catalog


class Applied(NamedTuple):
    request: Sent
    ids: list[str]
    """Of the entries that changed it."""


class Applier:
    """Threads can share one."""

    def __init__(self, entries: Sequence[Entry], catalog: Catalog) -> None:
        self._catalog, self._rewriter = catalog, Rewriter(catalog)
        self._fixes = {entry.id: entry.fixes for entry in entries}
        self._entries = entries

    def apply(
        self,
        sent: Sent,
        labels: Mapping[str, str],
        choose: Callable[[Layout, Sequence[Entry]], Sequence[Entry]] = lambda _, entries: entries,
    ) -> Applied | None:
        """None if no entry changes the request. `choose` can narrow those that match it.

        Raises InputError if it is no call to a model, and Unwritable if the API might reject the
        result.
        """
        call = exchange_call(sent.body, None, url=sent.url, headers=sent.headers)
        if not call.prompt:
            return None
        layout = lay_out(call, self._catalog.rules_for(call))
        chosen = choose(layout, [entry for entry in self._entries if entry.matches(layout, labels)])
        # A marker behind text that changes, and was not found, would only raise the bill.
        needed = {id for entry in chosen for id in entry.fix_with}
        failed = {id for id in needed if _finds_nothing(layout, self._fixes.get(id, ()))}
        matched = {e.id: self._fixes[e.id] for e in chosen if failed.isdisjoint(e.fix_with)}

        def rewrites(without: str = "") -> list[Rewrite]:
            kept = [fix for id, fixes in matched.items() if id != without for fix in fixes]
            return _rewrites(layout, kept) if kept else []

        if not (whole := rewrites()):
            return None
        ids = [id for id in matched if rewrites(without=id) != whole]
        return Applied(self._rewriter.apply(sent, whole, call), ids or list(matched))


def _finds_nothing(layout: Layout, fixes: Sequence[Fix]) -> bool:
    moves = [fix for fix in fixes if isinstance(fix, MoveText)]
    return bool(moves) and not edit(Draft(layout), moves)


def _rewrites(layout: Layout, fixes: Sequence[Fix]) -> list[Rewrite]:
    draft = Draft(layout)
    edit(draft, fixes)
    mark(draft, fixes)
    return draft.rewrites
