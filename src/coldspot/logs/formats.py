"""The known log formats. A file has the first one that recognises it, so the particular lead."""

from coldspot.logs.reader import Format

FORMATS: tuple[Format, ...] = (
    # Coding agents
    # Traces
    # Gateways and captures
    # Usage exports
    # The exchange log, which takes any bare request or response
)
