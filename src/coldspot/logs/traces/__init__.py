"""Tracers: OpenTelemetry, Langfuse and LangSmith. Readers make spans, `assemble` the calls."""
