"""By counts alone: a growing conversation is sent again and again, and never cached."""

from collections.abc import Iterator

from msgspec.structs import replace

from coldspot.apis.spelling import sentence, spelling
from coldspot.caches.misses import Sign
from coldspot.causes.case import Case, Cause, by_sender
from coldspot.causes.fault import Fault, counted_place
from coldspot.causes.shared.agents import if_caching_is_off
from coldspot.causes.shared.resent import TAKEN_AS_ZERO, mark_history
from coldspot.link.steps import Sender

_SAME_SIZE = "Counts cannot tell two prefixes of the same size apart."


def _in_misses(case: Case) -> Iterator[Fault]:
    for sender, misses in by_sender(case.misses[Sign.UNCACHED]).items():
        steps = [miss.step for miss in misses]
        faults = [_never_hits(sender) if sender.automatic else _unmarked(sender, long=False)]
        pauses = any(step.pause > sender.rules.short.seconds for step in steps)
        if pauses and sender.rules.long and not sender.automatic:
            faults.append(_unmarked(sender, long=True))
        is_known = all(step.usage and step.usage.cache_known for step in steps)
        caveats = _SAME_SIZE if is_known else f"{_SAME_SIZE} {TAKEN_AS_ZERO}"
        for fault, long in zip(faults, (False, True), strict=False):
            fault = replace(
                fault,
                advice=f"{fault.advice} {caveats}",
                options=[mark_history(case, misses, "cache", long)],
                estimated=not is_known,
            )
            yield if_caching_is_off(fault, case.app)


def _unmarked(sender: Sender, long: bool) -> Fault:
    say = spelling(sender.route, sender.rules)
    advice = (
        f"Turn caching on: {say.mark_last}. Keep the start of the prompt stable, and send nothing "
        "that the next call leaves out."
    )
    if long:
        advice += f" The calls pause, so the longer lifetime pays too. {sentence(say.long)}"
    return Fault(
        "prefix_churn",
        counted_place(sender, "long" if long else ""),
        "A growing conversation is sent again and again, uncached",
        advice,
        joins=["no_marker"],
        evidence="counts",
    )


def _never_hits(sender: Sender) -> Fault:
    advice = (
        "This cache is automatic, so the start of the prompt probably changes between calls. Keep "
        "the tools, instructions and history the same, and put what changes last."
    )
    if sender.rules.implicit:
        advice += " In explicit mode, nothing is cached without a prompt_cache_breakpoint."
    if sender.nominal.write > sender.nominal.input:
        advice += " The log shows no writes, so their premium is estimated."
    return Fault(
        "prefix_churn",
        counted_place(sender),
        "A growing conversation never hits the cache",
        advice,
        joins=["volatile_text"],
        evidence="counts",
    )


CAUSE = Cause("prefix_churn", "none", in_misses=_in_misses)
