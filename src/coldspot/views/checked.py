"""What the log could have shown. Without it, the lack of a finding says nothing."""

from collections.abc import Iterable, Sequence

from coldspot.engine.verdicts import PricedFault
from coldspot.link.steps import Step
from coldspot.model.report import Checked


def checked(faults: Iterable[PricedFault], chosen: Sequence[Step]) -> Checked:
    compared = list(filter(is_compared, chosen))
    broken = {step for fault in faults for step in fault.breaks}
    return Checked(
        compared=len(compared),
        timed=len([step for step in compared if step.time is not None]),
        breaks=len(broken.intersection(chosen)) if broken else 0,
    )


def is_compared(step: Step) -> bool:
    """Whether the call had an earlier one to be held against."""
    if step.body:
        return step.body.closest is not None
    return bool(step.previous and step.usage and step.usage.cache_known)
