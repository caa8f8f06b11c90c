"""The known log formats. A file has the first one that recognises it, so the particular lead."""

from coldspot.logs.agents import claude_code, codex, gemini_cli, opencode, pi
from coldspot.logs.captures import batches, cassettes, claude_trace, exchange, har, openhands
from coldspot.logs.gateways import bedrock, litellm
from coldspot.logs.reader import Format
from coldspot.logs.tables import usage_rows, usage_totals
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
