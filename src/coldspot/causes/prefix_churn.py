"""By counts alone: a growing conversation is sent again and again, and never cached.

The gross saving is that of wattage's detector of the same name, so the two can be compared.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from coldspot.apis.spelling import spelling
from coldspot.caches.misses import Miss, Sign
from coldspot.causes.case import Case, Cause
from coldspot.causes.fault import Fault, counted_place
from coldspot.causes.shared.agents import if_caching_is_off
from coldspot.causes.shared.resent import TAKEN_AS_ZERO, mark_history
from coldspot.link.steps import Sender

_SAME_SIZE = "Counts cannot tell two prefixes of the same size apart."


def _in_misses(case: Case) -> Iterator[Fault]:
    # One marker serves all calls to a model, whatever their region or tier.
    by_model = defaultdict(list)
    for miss in case.misses[Sign.UNCACHED]:
        by_model[counted_place(miss.step.sender), miss.step.rules.model].append(miss)
    for (place, _), misses in by_model.items():
        sender, is_known = misses[0].step.sender, all(miss.usage.cache_known for miss in misses)
        caveats = _SAME_SIZE if is_known else f"{_SAME_SIZE} {TAKEN_AS_ZERO}"
        for fault in _for_each_lifetime(case, sender, misses, slot=f"cache {place}"):
            fault = replace(fault, advice=f"{fault.advice} {caveats}", estimated=not is_known)
            yield if_caching_is_off(fault, case.app)


def _for_each_lifetime(
    case: Case, sender: Sender, misses: Sequence[Miss], slot: str
) -> Iterator[Fault]:
    """The fault once for each lifetime that a marker could ask for. At most one is taken."""
    short = mark_history(case, misses, slot, long=False)
    if sender.automatic:
        yield replace(_never_hits(sender), options=[short])
        return
    yield replace(_unmarked(sender), options=[short])
    if not sender.rules.long:
        return
    if any(miss.pause > sender.rules.short.seconds for miss in misses):
        long = mark_history(case, misses, slot, long=True)
    else:  # It cannot pay here, but may have been chosen on other calls of this app.
        long = replace(short, remedy=replace(short.remedy, long=True), name="long")
    # Only this marker is priced. Whether the app's others need it is for `expired` to say.
    ttl = sender.rules.long.name
    advice = f'These calls pause, so give their new marker "ttl": "{ttl}".'
    place = counted_place(sender, "long")
    yield replace(_unmarked(sender), place=place, options=[replace(long, advice=advice)])


def _unmarked(sender: Sender) -> Fault:
    return Fault(
        "prefix_churn",
        counted_place(sender),
        "A growing conversation is sent again and again, uncached",
        f"Turn caching on: {spelling(sender.route, sender.rules).mark_last}. Keep the start of the "
        "prompt stable, and send nothing that the next call leaves out.",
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


CAUSE = Cause("prefix_churn", "none", in_misses=_in_misses, action="Cache the growing conversation")
