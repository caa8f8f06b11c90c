"""Apply a fixes file to live requests: the fixes that are safe to, and only while they are."""

import re
from collections import Counter, deque
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from coldspot.apis.rewriting import Unwritable
from coldspot.capture.safeguards import StaleFix
from coldspot.capture.tap.flight import Rewritten
from coldspot.fixes.applying import Applier
from coldspot.fixes.file import Entry
from coldspot.link.layout import Layout
from coldspot.model.calls import InputError, Sent
from coldspot.model.report import Risk
from coldspot.providers import Catalog

RECENT_REQUESTS = 16
"""So many stay in memory, decoded. Of a request that continues one, only what is new is decoded."""
OLDER_CONVERSATIONS = 10_000
"""So many are remembered. One that is forgotten costs a refusal and a second try."""
STALE_AFTER = 20
"""A fix that has matched none of so many calls of its app, in a row, is stale."""


class FixCount(NamedTuple):
    """Of the requests of a fix's app."""

    applied: int = 0
    not_applied: int = 0


class FileFixer:
    def __init__(
        self,
        entries: Sequence[Entry],
        catalog: Catalog,
        risk: Risk = "low",
        spelling: str = "--risk {}",
    ) -> None:
        """`spelling` is how its user asks for a higher risk."""
        self._entries, self._spelling = entries, spelling
        self._applier = Applier(entries, catalog, risk)
        self._news: list[str] = []
        self._active = {entry.id: entry for entry in entries}
        self._recent: deque[Layout] = deque(maxlen=RECENT_REQUESTS)
        self._older: deque[str] = deque(maxlen=OLDER_CONVERSATIONS)
        """The conversations whose thinking is bound to a prompt that no fix has changed."""
        self._matched: set[str] = set()
        self._counts = {entry.id: FixCount() for entry in entries}
        self._lost_in_a_row: Counter[str] = Counter()
        self._stale: set[str] = set()
        self._too_risky: set[str] = set()
        if not entries:
            self._news.append("The fixes file holds no fix, so every request is sent as it is.")
        self._leave_out({e.id: why for e in entries if (why := e.why_not_live(risk, spelling))})
        self._at_first = dict(self._active)

    def rewrite(
        self, url: str, headers: Mapping[str, str], body: bytes, labels: Mapping[str, str]
    ) -> Rewritten | None:
        sent = Sent(url, headers, body)
        if not self._entries or not (layout := self._lay_out(sent)):
            return None
        self._recent.append(layout)
        own = [entry for entry in self._entries if entry.matches(layout, labels)]
        if not own:
            self._note_unmatched(layout, labels)
            return None
        available = self._open_to(layout)
        entries = [entry for entry in own if entry.id in available]
        self._matched.update(entry.id for entry in entries)
        try:
            applied = self._applier.apply(sent, layout, entries)
        except Unwritable as error:
            self._count([entry.id for entry in own], ())
            self._news.append(f"Requests were sent without fixes, since {_general(str(error))}.")
            return None
        for id in applied.too_risky.keys() - self._too_risky:
            risk = applied.too_risky[id]
            self._news.append(
                f"{id} is not applied to some requests: its risk to the answers is `{risk}` "
                f"there, so it needs {self._spelling.format(risk)}."
            )
        self._too_risky.update(applied.too_risky)
        self._count([entry.id for entry in own], applied.ids)
        for entry in entries:
            if entry.id in applied.lost:
                self._note_lost(entry, labels)
            else:
                self._lost_in_a_row[entry.id] = 0
        return Rewritten(applied.request.body, applied.ids) if applied.ids else None

    def refused(
        self, ids: Sequence[str], url: str, headers: Mapping[str, str], original_body: bytes
    ) -> None:
        """The provider refused a request with these fixes, and then took the original.

        If that holds bound thinking, its conversation began before the fixes, which are sound.
        """
        self._count(ids, ())
        layout = self._lay_out(Sent(url, headers, original_body))
        if layout and (thought := _bound_thought(layout)):
            self._older.append(thought)
        else:
            self._leave_out({id: "the provider refused it" for id in ids if id in self._active})

    def news(self) -> list[str]:
        news, self._news = self._news, []
        return news

    def counts(self) -> dict[str, FixCount]:
        """By id. Any thread can ask, at any time."""
        return self._counts.copy()

    def idle(self) -> list[str]:
        """A sentence for each entry that has changed no request, though it was free to."""
        return [
            f"{id} changed no request: {self._why_idle(entry)}."
            for id, entry in self._active.items()
            if not (self._counts[id].applied or id in self._too_risky or id in self._stale)
        ]

    def _lay_out(self, sent: Sent) -> Layout | None:
        try:
            return self._applier.lay_out(sent)
        except InputError:  # The provider will tell the program what is wrong with it.
            return None

    def _open_to(self, layout: Layout) -> Collection[str]:
        """Bound thinking holds a conversation to the prompt that it began with, fixed or not."""
        if not (thought := _bound_thought(layout)):
            return self._active
        return () if thought in self._older else self._at_first

    def _count(self, ids: Sequence[str], applied: Collection[str]) -> None:
        for id in ids:
            yes, no = self._counts[id]
            self._counts[id] = FixCount(yes + 1, no) if id in applied else FixCount(yes, no + 1)

    def _note_unmatched(self, layout: Layout, labels: Mapping[str, str]) -> None:
        """A new first line can be enough for an app's requests to match none of its fixes."""
        for entry in self._entries:
            if entry.resembles(layout, labels):
                self._count([entry.id], ())
                self._note_lost(entry, labels)

    def _note_lost(self, entry: Entry, labels: Mapping[str, str]) -> None:
        """The warning leaves the app's name out, since that can quote its prompt."""
        id = entry.id
        self._lost_in_a_row[id] += 1
        if self._lost_in_a_row[id] < STALE_AFTER or id in self._stale or id not in self._active:
            return
        self._stale.add(id)
        if entry.labels.items() <= labels.items():
            advice = (
                "If the prompt has changed, record it again and make a new file with "
                "`coldspot fix`. If your code now has the fix, delete it from the file."
            )
        else:
            advice = f"It needs calls {_owner(entry)}: add that with coldspot.labels or --label."
        what = f"{id} is stale: it has matched none of its app's last {STALE_AFTER} calls."
        self._news.append(StaleFix(f"{what} {advice}"))

    def _why_idle(self, entry: Entry) -> str:
        if entry.id in self._matched:
            return "its app's requests did not need it, or could not take it"
        return f"no call was of the app that it was learnt on, {_owner(entry)}"

    def _leave_out(self, reasons: Mapping[str, str]) -> None:
        """And those that need them: alone, a marker behind text that changes raises the bill."""
        while reasons := reasons or self._lacking():
            for id, reason in reasons.items():
                del self._active[id]
                self._news.append(f"{id} is not applied: {reason}.")
            reasons = {}

    def _lacking(self) -> dict[str, str]:
        return {
            id: f"it pays only together with {' and '.join(sorted(missing))}"
            for id, entry in self._active.items()
            if (missing := set(entry.fix_with) - self._active.keys())
        }


def _owner(entry: Entry) -> str:
    labels = ", ".join(f"{name}={value}" for name, value in entry.labels.items())
    return f"labelled {labels}" if labels else "with no team, service or app label"


def _bound_thought(layout: Layout) -> str:
    """The signature of its first thinking, if the API takes that only behind the same prefix."""
    thoughts = (each.tag for each in layout.blocks if each.kind == "thinking")
    return next(thoughts, "") if layout.rules.binds_thinking else ""


def _general(reason: str) -> str:
    """Without the indices of a path, so that a long run repeats no warning."""
    return re.sub(r"\[\d+\]", "[…]", reason).rstrip(".")
