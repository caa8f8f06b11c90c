"""What the log could have shown. Without it, the lack of a finding says nothing."""

from coldspot.link.steps import Step


def is_compared(step: Step) -> bool:
    """Whether the call had an earlier one to be held against."""
    if step.body:
        return step.body.closest is not None
    return bool(step.previous and step.usage and step.usage.cache_known)


def idle_seconds(step: Step) -> float:
    """The pause since the call before it, or since another conversation's whose entry it read."""
    if step.previous or not (step.read and step.body and step.body.closest):
        return step.pause
    then = step.body.closest.time
    return 0.0 if then is None or step.time is None else step.time - then
