"""Tracers: OpenTelemetry, Langfuse and LangSmith. Readers make spans, and `spans` the calls."""
