"""The marked prefix is shorter than anything that the provider caches."""

from coldspot.causes.case import Case, Cause, Sign, at_path
from coldspot.causes.marked import last_marker


def _explain(case: Case) -> None:
    for miss in case.misses[Sign.TOO_SHORT]:
        rules = miss.step.rules
        title = f"The marked prefix is below the minimum of {rules.minimum:,} tokens"
        advice = (
            f"{rules.model} caches nothing shorter, and says nothing. The marker costs nothing, "
            "and takes effect once more stable text stands before it."
        )
        fault = case.fault("below_minimum", "prefix", title, advice)
        fault.locate = at_path("below_minimum", last_marker)
        case.claim(fault, miss)


CAUSE = Cause("below_minimum", "none", explain=_explain)
