"""The known log formats. A file has the first one that recognises it, so the particular lead."""

from coldspot.logs import (
    batches,
    bedrock,
    cassettes,
    claude_code,
    claude_trace,
    codex,
    exchange,
    gemini_cli,
    har,
    litellm,
    opencode,
    openhands,
    pi,
    usage_rows,
    usage_totals,
)
from coldspot.logs.reader import Format
from coldspot.logs.traces import langfuse, langsmith, otel, otlp

FORMATS: tuple[Format, ...] = (
    # Coding agents
    claude_code.FORMAT,
    codex.FORMAT,
    pi.FORMAT,
    gemini_cli.FORMAT,
    opencode.FORMAT,
    # Traces
    otel.FORMAT,
    otlp.PROTOBUF,
    langfuse.FORMAT,
    langsmith.FORMAT,
    # Gateways and captures
    litellm.FORMAT,
    openhands.FORMAT,
    bedrock.FORMAT,
    batches.FORMAT,
    har.FORMAT,
    claude_trace.FORMAT,
    cassettes.FORMAT,
    # Usage exports
    usage_totals.JSON,
    usage_totals.CSV,
    usage_rows.FORMAT,
    # The exchange log, which takes any bare request or response
    exchange.FORMAT,
)
