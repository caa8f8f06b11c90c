"""The known log formats. A file has the first one that recognises it, so the particular lead."""

from coldspot.logs import (
    batches,
    bedrock,
    cassettes,
    claude_trace,
    exchange,
    har,
    litellm,
    openhands,
)
from coldspot.logs.reader import Format
from coldspot.logs.traces import langfuse, langsmith, otel, otlp

FORMATS: tuple[Format, ...] = (
    # Coding agents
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
    # The exchange log, which takes any bare request or response
    exchange.FORMAT,
)
