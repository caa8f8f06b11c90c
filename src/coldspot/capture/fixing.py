"""Apply a fixes file to live requests: the fixes that are safe to, and only while they are."""

import re
from collections import deque
from collections.abc import Mapping, Sequence

from coldspot.apis.rewriting import Unwritable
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


class FileFixer:
    def __init__(self, entries: Sequence[Entry], catalog: Catalog, risk: Risk = "low") -> None:
        self._applier = Applier(entries, catalog, risk)
        self._news: list[str] = []
        self._active = {entry.id: entry for entry in entries}
        self._recent: deque[Layout] = deque(maxlen=RECENT_REQUESTS)
        self._older: deque[str] = deque(maxlen=OLDER_CONVERSATIONS)
        """The conversations whose thinking is bound to a prompt that no fix has changed."""
        self._matched: set[str] = set()
        self._used: set[str] = set()
        self._too_risky: set[str] = set()
        if not entries:
            self._news.append("The fixes file holds no fix, so every request is sent as it is.")
        self._leave_out({e.id: why for e in entries if (why := e.why_not_live(risk))})
        self._at_first = dict(self._active)

    def rewrite(
        self, url: str, headers: Mapping[str, str], body: bytes, labels: Mapping[str, str]
    ) -> Rewritten | None:
        sent = Sent(url, headers, body)
        if not self._at_first or not (layout := self._lay_out(sent)):
            return None
        self._recent.append(layout)
        entries = [entry for entry in self._open_to(layout) if entry.matches(layout, labels)]
        self._matched.update(entry.id for entry in entries)
        try:
            applied = self._applier.apply(sent, layout, entries)
        except Unwritable as error:
            self._news.append(f"Requests were sent without fixes, since {_general(str(error))}.")
            return None
        for id in applied.too_risky.keys() - self._too_risky:
            risk = applied.too_risky[id]
            self._news.append(
                f"{id} is not applied to some requests: its risk to the answers is `{risk}` "
                f"there, so it needs --risk {risk}."
            )
        self._too_risky.update(applied.too_risky)
        self._used.update(applied.ids)
        return Rewritten(applied.request.body, applied.ids) if applied.ids else None

    def refused(
        self, ids: Sequence[str], url: str, headers: Mapping[str, str], original_body: bytes
    ) -> None:
        """The provider refused a request with these fixes, and then took the original.

        If that holds bound thinking, its conversation began before the fixes, which are sound.
        """
        layout = self._lay_out(Sent(url, headers, original_body))
        if layout and (thought := _bound_thought(layout)):
            self._older.append(thought)
        else:
            self._leave_out({id: "the provider refused it" for id in ids if id in self._active})

    def news(self) -> list[str]:
        news, self._news = self._news, []
        return news

    def idle(self) -> list[str]:
        """A sentence for each entry that has changed no request, though it was free to."""
        return [
            f"{id} changed no request: {self._why_idle(entry)}."
            for id, entry in self._active.items()
            if id not in self._used and id not in self._too_risky
        ]

    def _lay_out(self, sent: Sent) -> Layout | None:
        try:
            return self._applier.lay_out(sent)
        except InputError:  # The provider will tell the program what is wrong with it.
            return None

    def _open_to(self, layout: Layout) -> list[Entry]:
        """Bound thinking holds a conversation to the prompt that it began with, fixed or not."""
        if not (thought := _bound_thought(layout)):
            return list(self._active.values())
        return [] if thought in self._older else list(self._at_first.values())

    def _why_idle(self, entry: Entry) -> str:
        if entry.id in self._matched:
            return "its app's requests did not need it, or could not take it"
        labels = ", ".join(f"{name}={value}" for name, value in entry.labels.items())
        owner = f"labelled {labels}" if labels else "with no team, service or app label"
        return f"no call was of the app that it was learnt on, {owner}"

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


def _bound_thought(layout: Layout) -> str:
    """The signature of its first thinking, if the API takes that only behind the same prefix."""
    thoughts = (each.tag for each in layout.blocks if each.kind == "thinking")
    return next(thoughts, "") if layout.rules.binds_thinking else ""


def _general(reason: str) -> str:
    """Without the indices of a path, so that a long run repeats no warning."""
    return re.sub(r"\[\d+\]", "[…]", reason).rstrip(".")
