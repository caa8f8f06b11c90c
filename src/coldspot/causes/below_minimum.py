"""The marked prefix is shorter than anything that the provider caches."""

from collections.abc import Iterator

from coldspot.caches.misses import Sign
from coldspot.causes.case import Case, Cause
from coldspot.causes.fault import AtPath, Fault
from coldspot.causes.shared.marked import last_marker


def _in_misses(case: Case) -> Iterator[Fault]:
    if misses := case.misses[Sign.TOO_SHORT]:
        rules, agent = misses[0].step.rules, case.app.agent
        advice = (
            f"{rules.model} caches nothing shorter, and says nothing. The marker costs nothing, "
            "and takes effect once more stable text stands before it."
        )
        yield Fault(
            "below_minimum",
            "prefix",
            f"The marked prefix is below the minimum of {rules.minimum:,} tokens",
            f"{agent} builds these requests itself. The marker costs nothing." if agent else advice,
            misses=misses,
            locate=AtPath("below_minimum", last_marker),
            suits_agents=True,
        )


CAUSE = Cause(
    "below_minimum", "none", in_misses=_in_misses, action="Lengthen the prefix to the minimum"
)
