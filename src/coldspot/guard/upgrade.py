"""Which faults every version of coldspot finds. Any other may be news that came with an upgrade."""

from coldspot.engine.verdicts import PricedFault

_PROVIDERS = {"anthropic", "bedrock", "openai", "gemini", "deepseek", "xai", "mistral"}
_UNCACHED_HISTORY = {"no_marker", "marker_too_early", "lookback_exceeded", "prefix_churn"}


def every_version_sees(fault: PricedFault) -> bool:
    """A conversation's own history is broken or left uncached, on a cache that all versions know.

    Faults between conversations are another matter: how they are told apart has changed.
    """
    if fault.cause == "rejected":
        return False
    steps = fault.breaks
    if fault.cause in _UNCACHED_HISTORY:
        steps = fault.missed
    return any(step.previous and step.rules.provider in _PROVIDERS for step in steps)
