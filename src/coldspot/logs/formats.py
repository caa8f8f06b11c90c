"""The known log formats. A file has the first one that recognises it, so the particular lead."""

from coldspot.logs.agents import (
    amp,
    atif,
    claude_code,
    claude_stream,
    cline,
    cline_cli,
    codex,
    copilot_chat,
    copilot_cli,
    gemini_cli,
    kimi_code,
    mini_swe_agent,
    opencode,
    opencode_store,
    pi,
)
from coldspot.logs.captures import (
    batches,
    cassettes,
    claude_bodies,
    claude_trace,
    exchange,
    har,
    openhands,
)
from coldspot.logs.gateways import bedrock, litellm
from coldspot.logs.reader import Format
from coldspot.logs.tables import cursor, usage_rows, usage_totals
from coldspot.logs.traces import block_hashes, inspect_ai, langfuse, langsmith, otel, otlp

FORMATS: tuple[Format, ...] = (
    # Coding agents
    claude_code.FORMAT,
    claude_stream.FORMAT,
    codex.FORMAT,
    pi.FORMAT,
    gemini_cli.FORMAT,
    copilot_cli.EVENTS,
    copilot_cli.STORE,
    copilot_chat.FORMAT,
    kimi_code.FORMAT,
    amp.FORMAT,
    opencode.FORMAT,
    opencode_store.FORMAT,
    cline.FORMAT,
    cline.BESIDE,
    cline_cli.FORMAT,
    # Trajectories and evaluations
    mini_swe_agent.FORMAT,
    atif.FORMAT,
    inspect_ai.JSON,
    inspect_ai.ARCHIVE,
    # Traces
    otel.FORMAT,
    otlp.PROTOBUF,
    langfuse.FORMAT,
    langsmith.FORMAT,
    block_hashes.FORMAT,
    # Gateways and captures
    litellm.FORMAT,
    openhands.FORMAT,
    bedrock.FORMAT,
    batches.FORMAT,
    har.FORMAT,
    claude_trace.FORMAT,
    claude_bodies.BODIES,
    claude_bodies.INDEX,
    cassettes.FORMAT,
    # Usage exports
    usage_totals.JSON,
    usage_totals.CSV,
    cursor.FORMAT,
    usage_rows.FORMAT,
    # The exchange log, which takes any bare request or response
    exchange.FORMAT,
)
