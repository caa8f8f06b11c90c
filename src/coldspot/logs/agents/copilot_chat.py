"""The store of traces that Copilot Chat keeps in VS Code. A `chat` span is a call."""

from coldspot.logs.agents.call_fields import CallFields
from coldspot.logs.agents.stores import Row, Store, rows_of, store_format, tables_of
from coldspot.logs.agents.transcript import without_copies
from coldspot.logs.reader import Source, shared_labels
from coldspot.logs.usage_fields import UsageFields, text

NAME = "Copilot Chat"
PROVIDER = "github-copilot"

_CALL = CallFields(
    usage=UsageFields(
        input="input_tokens", read="cached_tokens", write="written_tokens", output="output_tokens"
    ),
    inclusive=True,
    agent=NAME,
    provider=PROVIDER,
    model="response_model request_model",
    time="start_time_ms",
    first_token_ms="ttft_ms",
)
_ATTRIBUTES = {
    "written_tokens": (
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_write.input_tokens",
    ),
    "parent_session_id": ("copilot_chat.parent_chat_session_id",),
}
"""What has no column of its own. The other attributes hold prompts, and are not read."""
_QUERY = "SELECT rowid AS line, *, {} FROM spans WHERE operation_name = 'chat'".format(
    ", ".join(
        "(SELECT max(value) FROM span_attributes WHERE span_id = spans.span_id "
        f"AND key IN ({', '.join(map(repr, keys))})) AS {column}"
        for column, keys in _ATTRIBUTES.items()
    )
)


def _read(store: Store, source: Source) -> None:
    if not tables_of(store) >= {"spans", "span_attributes"}:
        source.warn(f"not read: a SQLite database, but not {NAME}'s")
        return
    for span in rows_of(store, _QUERY):
        source.line = span["line"]
        source.attempt(_read_span, span)


def _read_span(span: Row, source: Source) -> None:
    """A request that failed or was cancelled has no counts."""
    has_counts = span["input_tokens"] is not None or span["output_tokens"] is not None
    if has_counts and (call := _CALL.call(span, source)):
        chat, agent = text(span, "chat_session_id conversation_id"), text(span, "agent_name")
        call.session = text(span, "parent_session_id") or chat or None
        call.id, call.task = text(span, "span_id") or call.id, f"{chat}/{agent}"
        call.labels = shared_labels({"agent": agent})
        source.add(call, (call.id, call.time))


FORMAT = store_format(
    NAME, named=r"agent-traces\.db", column=b"chat_session_id", read=_read, finish=without_copies
)
