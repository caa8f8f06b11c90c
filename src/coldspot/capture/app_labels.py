"""The `app` label of the proxy's counters. It never quotes a prompt: metrics are widely read."""

from contextlib import suppress

from xxhash import xxh3_64_hexdigest

from coldspot.link.heads import app_key, head_of, same_app
from coldspot.link.layout import lay_out
from coldspot.logs.captures.exchange import read_line
from coldspot.model.calls import Call, InputError
from coldspot.providers import Catalog

MOST_APPS = 100
"""Further apps are counted as OTHER, so that the counters cannot grow without end."""
OTHER = "other"
_ID_DIGITS = 8


class AppLabels:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._keys: list[str] = []
        """Of each app's first call."""

    def of_line(self, line: bytes) -> str:
        """A logged call's own `app` label, or else a short hash of its app's head."""
        with suppress(InputError, ValueError):
            if call := read_line(line):
                return call.labels.get("app") or self._by_head(call)
        return OTHER

    def _by_head(self, call: Call) -> str:
        if not call.prompt:
            return OTHER
        layout = lay_out(call, self._catalog.rules_for(call))
        # With no tools and no system prompt, each conversation would be an app.
        if not (layout.tools or layout.messages > layout.system + 1):
            return OTHER
        own = app_key({}, [head_of(layout)])
        key = next((known for known in self._keys if same_app(known, own)), None)
        if key is None:
            if len(self._keys) >= MOST_APPS:
                return OTHER
            self._keys.append(key := own)
        return xxh3_64_hexdigest(key.encode())[:_ID_DIGITS]
