"""By counts alone: a growing conversation is sent again and again, and never cached."""

from collections.abc import Sequence

from coldspot.apis.spelling import sentence, spelling
from coldspot.causes import resent
from coldspot.causes.case import Case, Cause, Fault, Sign
from coldspot.link.steps import Sender, Step


def _explain(case: Case) -> None:
    uncached = (miss.step for miss in case.misses[Sign.UNCACHED])
    for sender, steps in resent.by_sender(uncached).items():
        if not (lifetime := _lifetime(case, sender, steps)):
            continue
        long = lifetime == "long"
        if sender.automatic:
            fault = case.fixed_by_replay("volatile_text") or _never_hits(case, sender)
        else:
            fault = case.fixed_by_replay("no_marker") or _unmarked(case, sender, long)
        resent.say_unknown(fault, steps)
        resent.claim(case, fault, steps, long)


def _lifetime(case: Case, sender: Sender, steps: Sequence[Step]) -> str | None:
    """The one with which caching pays best, if it pays."""
    rules, gains = sender.rules, {"short": resent.net_saving(steps, False)}
    if rules.long and not sender.automatic:
        gains["long"] = resent.net_saving(steps, True)
    pauses = any(step.pause > rules.short.seconds for step in steps)
    best = max(gains, key=gains.__getitem__) if pauses else "short"
    return case.ballot.settle(f"cache {rules.model}", gains, best if gains[best] > 0 else None)


def _unmarked(case: Case, sender: Sender, long: bool) -> Fault:
    say = spelling(sender.route, sender.rules)
    advice = (
        f"Turn caching on: {say.mark_last}. Keep the start of the prompt stable, and send nothing "
        "that the next call leaves out."
    )
    if long:
        advice += f" The calls pause, so the longer lifetime pays too. {sentence(say.long)}"
    title = "A growing conversation is sent again and again, uncached"
    advice += f" {resent.SAME_SIZE}"
    return case.counted_fault("prefix_churn", sender, title, advice, "long" if long else "")


def _never_hits(case: Case, sender: Sender) -> Fault:
    advice = (
        "This cache is automatic, so the start of the prompt probably changes between calls. Keep "
        "the tools, instructions and history the same, and put what changes last."
    )
    if sender.rules.implicit:
        advice += " In explicit mode, nothing is cached without a prompt_cache_breakpoint."
    if sender.nominal.write > sender.nominal.input:
        advice += " The log shows no writes, so their premium is estimated."
    advice += f" {resent.SAME_SIZE}"
    title = "A growing conversation never hits the cache"
    return case.counted_fault("prefix_churn", sender, title, advice)


CAUSE = Cause("prefix_churn", "none", explain=_explain)
