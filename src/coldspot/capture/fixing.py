"""Apply a fixes file to live requests: the fixes that are safe to, and only while they are."""

import re
from collections import deque
from collections.abc import Mapping, Sequence

from coldspot.apis.rewriting import Unwritable
from coldspot.capture.tap.flight import Rewritten
from coldspot.fixes.applying import Applier
from coldspot.fixes.file import BOUND, Entry
from coldspot.fixes.moving import holds_bound_thinking
from coldspot.link.layout import Layout
from coldspot.model.calls import InputError, Sent
from coldspot.model.report import Risk
from coldspot.providers import Catalog

RECENT_REQUESTS = 16
"""So many stay in memory, decoded. Of a request that continues one, only what is new is decoded."""


class FileFixer:
    def __init__(self, entries: Sequence[Entry], catalog: Catalog, risk: Risk = "low") -> None:
        self._applier = Applier(entries, catalog)
        self._news: list[str] = []
        self._active = {entry.id: entry for entry in entries}
        self._editing = {entry.id for entry in entries if entry.edits_content}
        self._recent: deque[Layout] = deque(maxlen=RECENT_REQUESTS)
        self._matched: set[str] = set()
        self._used: set[str] = set()
        if not entries:
            self._news.append("The fixes file holds no fix, so every request is sent as it is.")
        self._leave_out({e.id: why for e in entries if (why := e.why_not_live)})

    def rewrite(
        self, url: str, headers: Mapping[str, str], body: bytes, labels: Mapping[str, str]
    ) -> Rewritten | None:
        if not self._active:
            return None
        try:
            applied = self._applier.apply(Sent(url, headers, body), labels, self._choose)
        except InputError:  # The provider will tell the program what is wrong with it.
            return None
        except Unwritable as error:
            self._news.append(f"Requests were sent without fixes, since {_general(str(error))}.")
            return None
        if not applied:
            return None
        self._used.update(applied.ids)
        return Rewritten(applied.request.body, applied.ids)

    def refused(
        self, ids: Sequence[str], url: str, headers: Mapping[str, str], original_body: bytes
    ) -> None:
        self._leave_out({id: "the provider refused it" for id in ids if id in self._active})

    def news(self) -> list[str]:
        news, self._news = self._news, []
        return news

    def idle(self) -> list[str]:
        """A sentence for each entry that has changed no request, though it was free to."""
        return [
            f"{id} changed no request: {self._why_idle(entry)}."
            for id, entry in self._active.items()
            if id not in self._used
        ]

    def _why_idle(self, entry: Entry) -> str:
        if entry.id in self._matched:
            return "its app's requests did not need it, or could not take it"
        labels = ", ".join(f"{name}={value}" for name, value in entry.labels.items())
        owner = f"labelled {labels}" if labels else "with no team, service or app label"
        return f"no call was of the app that it was learnt on, {owner}"

    def _choose(self, layout: Layout, matched: Sequence[Entry]) -> list[Entry]:
        self._recent.append(layout)
        self._matched.update(entry.id for entry in matched)
        editing = [e.id for e in matched if e.id in self._active and e.id in self._editing]
        if editing and _is_bound(layout):
            self._leave_out(dict.fromkeys(editing, BOUND))
        return [entry for entry in matched if entry.id in self._active]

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


def _is_bound(layout: Layout) -> bool:
    """A tool loop that asks for thinking will send it back, so its first call is bound already."""
    asked = (each.value for each in layout.prompt.settings if each.name == "thinking")
    will_hold = bool(layout.tools) and any('"disabled"' not in value for value in asked)
    return layout.rules.binds_thinking and (will_hold or holds_bound_thinking(layout))


def _general(reason: str) -> str:
    """Without the indices of a path, so that a long run repeats no warning."""
    return re.sub(r"\[\d+\]", "[…]", reason).rstrip(".")
