"""Every cause, with how much its repair changes what the model sees."""

from coldspot.model.report import Risk

RISKS: dict[str, Risk] = {
    "no_marker": "none",
    "marker_too_early": "none",
    "marker_too_late": "none",
    "lookback_exceeded": "none",
    "unread_write": "none",
    "expired": "none",
    "ttl_too_long": "none",
    "parallel_race": "none",
    "tools_reordered": "low",
    "keys_reordered": "low",
    "volatile_text": "low",
    "block_removed": "low",
    "tools_changed": "review",
    "history_edited": "review",
    "history_trimmed": "review",
    "setting_changed": "review",
    "prefix_churn": "none",
    "missing_cache": "none",
    "rewritten": "review",
    "below_minimum": "none",
    "provider_miss": "none",
}

PREMIUMS = ("ttl_too_long", "unread_write")
"""Causes that overpay for a write. They are no misses: the cache may have served the call."""
