"""Which faults every version of coldspot finds. Any other may be news that came with an upgrade."""

from coldspot.views.tables import Tables

_PROVIDERS = ["anthropic", "bedrock", "openai", "gemini", "deepseek", "xai", "mistral"]
"""Those that the first release knew."""
_UNCACHED_HISTORY = {"no_marker", "marker_too_early", "lookback_exceeded", "prefix_churn"}

_WITHIN_CONVERSATIONS = """
select distinct fault, is_break from (
    select fault, number, true as is_break from breaks
    union all
    select fault, number, false from shares where missed
) join calls using (number) where follows and list_contains($providers, provider)
"""


def seen_by_every_version(tables: Tables) -> set[int]:
    """The faults that break a conversation's own history, or leave it uncached, on a known cache.

    Faults between conversations are another matter: how they are told apart has changed.
    """
    found = set()
    for fault, is_break in tables.db.rows(_WITHIN_CONVERSATIONS, providers=_PROVIDERS):
        cause = tables.faults[fault].cause
        if cause != "rejected" and is_break != (cause in _UNCACHED_HISTORY):
            found.add(fault)
    return found
