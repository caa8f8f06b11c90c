"""Which faults every version of coldspot finds. Any other may be news that came with an upgrade."""

from coldspot.views.tables import Tables

_PROVIDERS = ["anthropic", "bedrock", "openai", "gemini", "deepseek", "xai", "mistral"]
"""Those that the first release knew."""
_UNCACHED_HISTORY = {"no_marker", "marker_too_early", "lookback_exceeded", "prefix_churn"}

_WITHIN_CONVERSATIONS = """
select distinct fault from {faults} join calls using (number)
where follows and list_contains($providers, provider)
"""


def seen_by_every_version(tables: Tables) -> set[int]:
    """The faults that break a conversation's own history, or leave it uncached, on a known cache.

    Faults between conversations are another matter: how they are told apart has changed.
    """
    broken = _within_conversations(tables, "breaks")
    missed = _within_conversations(tables, "(from shares where missed)")
    return {
        number
        for number, fault in enumerate(tables.faults)
        if number in (missed if fault.cause in _UNCACHED_HISTORY else broken)
        if fault.cause != "rejected"
    }


def _within_conversations(tables: Tables, faults: str) -> set[int]:
    rows = tables.db.rows(_WITHIN_CONVERSATIONS.format(faults=faults), providers=_PROVIDERS)
    return {fault for [fault] in rows}
