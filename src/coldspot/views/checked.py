"""What the log could have shown. Without it, the lack of a finding says nothing."""

from coldspot.link.steps import Step


def is_compared(step: Step) -> bool:
    """Whether the call had an earlier one to be held against."""
    if step.body:
        return step.body.closest is not None
    return bool(step.previous and step.usage and step.usage.cache_known)
