"""The provider missed a prefix that was intact, and nothing in the log says why."""

from coldspot.causes.case import Case, Cause, Fault, Miss, Sign
from coldspot.causes.setting_changed import switch
from coldspot.link.steps import Step


def _explain(case: Case) -> None:
    repeats = [miss for miss in case.misses[Sign.LOOKALIKE] if _is_repeat(miss)]
    for miss in case.misses[Sign.INTACT] + repeats:
        if miss.step not in case.claimed:
            fault = _shown if miss.step.is_replayed else _counted
            case.claim(fault(case, miss.step), miss)


def _is_repeat(miss: Miss) -> bool:
    """The same request again, to all appearances, and still no hit."""
    step, before = miss.step, miss.step.previous
    assert before
    return (
        step.size == before.size
        and miss.usage.cache_known
        and (step.sender.automatic or before.read > 0)
        and step.pause <= step.rules.short.seconds
        and not switch(step)
    )


def _shown(case: Case, step: Step) -> Fault:
    advice = "The prefix was intact, so there is nothing to fix in the request."
    if step.rules.best_effort:
        advice += " This cache is best effort."
    if step.time is None:
        advice += " The log has no times, so the entry may also have expired."
    return case.fault("provider_miss", "intact", "The provider missed a cached prefix", advice)


def _counted(case: Case, step: Step) -> Fault:
    advice = (
        "Nothing to fix: a provider's cache does not promise every hit, and these misses show no "
        "habit of the client's."
    )
    title = "The provider missed a prefix that seems intact"
    return case.counted_fault("provider_miss", step.sender, title, advice)


CAUSE = Cause("provider_miss", "none", explain=_explain)
