"""The `prompt_cache` fixture."""
