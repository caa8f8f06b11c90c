"""A live entry was not read: `setting_changed`, `rewritten` and `provider_miss`."""

import re
from array import array
from collections import Counter
from collections.abc import Iterable
from heapq import merge

from coldspot.compare import locate
from coldspot.diagnose.counts.pairs import HABIT, HABIT_ALONE, Pairs, switch
from coldspot.diagnose.counts.traffic import Family, Traffic, advice
from coldspot.diagnose.ledger import Fault
from coldspot.model.report import Break

UPPER_BOUND = "The saving is an upper bound."
SETTINGS = {
    "model": (
        "The model",
        "Keep one model for a whole conversation; give other work to a sub-agent.",
    ),
    "effort": ("The thinking level", "Choose it when a conversation starts, and keep it."),
    "speed": ("The speed", "Choose it when a conversation starts, and keep it."),
    "provider": ("The provider", "Route all of a conversation to one provider."),
    "scope": ("The deployment", "Deployments share no cache: route a conversation to one of them."),
}


def settings_changed(traffic: Traffic, pairs: Pairs) -> None:
    for index in pairs.switched:
        if changed := switch(traffic, index):
            _setting_changed(traffic, index, *changed)


def _setting_changed(traffic: Traffic, index: int, name: str, was: str, now: str) -> None:
    subject, remedy = SETTINGS[name]
    words = (
        f"{subject} changes in mid-conversation",
        f"After each change the history is paid for again. {remedy}",
    )
    fault = traffic.fault("setting_changed", traffic.family[index], lambda _: words, name)
    if not fault.claims:
        fault.was, fault.now = was, now
    _claim(traffic, fault, index, traffic.family[index].rules.reliability, name)


def prefixes_lost(traffic: Traffic, pairs: Pairs) -> None:
    """With markers a miss is the client's; on an automatic cache, only a habit of missing is."""
    families, thread = traffic.family, pairs.thread
    if not (pairs.missed or pairs.partial):
        return
    habits = _habits(traffic, pairs)
    rates = pairs.hit_rates = _hit_rates(traffic, pairs, habits)
    # Where reads are rounded, a small loss may come of a wrong guess at the conversation.
    partial = (
        index
        for index in pairs.partial
        if thread[index] in habits and not (families[index].blind and _guessed(traffic, index))
    )
    # Where most misses follow a pause, the few others may be joined to the wrong conversation.
    lapses, others = (Counter(families[i] for i in each) for each in (pairs.expired, pairs.missed))
    doubtful = {f for f, count in lapses.items() if count > 4 * others[f] and not f.automatic}
    missed = (i for i in pairs.missed if not (families[i] in doubtful and _guessed(traffic, i)))
    churn, faults = array("i"), {}
    for index in merge(missed, partial):
        family, call = families[index], traffic.calls[index]
        share = rates.get(family.rules, family.rules.reliability) if family.automatic else 1.0
        repeated = traffic.size[index] == traffic.size[traffic.ledger.previous[index]]
        if call.prompt and (found := _locate(traffic, index)):
            _claim(traffic, _located(traffic, family, found), index, share, found.path)
        elif call.clues.miss_reason == "tools_changed":
            _claim(traffic, traffic.fault("tools_changed", family, _tools_changed), index, share)
        elif repeated and not traffic.read[index]:
            pairs.siblings.append(index)
        elif family.automatic and thread[index] not in habits:
            _claim(traffic, traffic.fault("provider_miss", family, _provider_miss), index, 0.0)
        elif family.automatic and not traffic.read[index] and traffic.grew(index):
            churn.append(index)
        else:
            if family not in faults:
                faults[family] = traffic.fault("rewritten", family, _rewritten)
            _claim(traffic, faults[family], index, share)
    pairs.uncached += churn
    for fault in dict.fromkeys(faults.values()):
        _add_hints(traffic, fault)


def repeats_missed(traffic: Traffic, pairs: Pairs) -> None:
    """The same request again, to all appearances, and still no hit."""
    for index in pairs.siblings:
        family, before = traffic.family[index], traffic.ledger.previous[index]
        if (
            not traffic.claimed[index]
            and traffic.size[index] == traffic.size[before]
            and traffic.usage[index].cache_known
            and (family.automatic or traffic.read[before])
            and traffic.pause(index) <= family.rules.short.seconds
            and not switch(traffic, index)
        ):
            _claim(traffic, traffic.fault("provider_miss", family, _provider_miss), index, 0.0)


def _claim(
    traffic: Traffic, fault: Fault, index: int, share: float, path: str | None = None
) -> None:
    """`share` is how much of the loss the repair recovers."""
    lost = traffic.lost(index)
    cost = traffic.over_a_hit(index, lost)
    fault.claims.add(index, cost, share * cost, path)
    traffic.claimed[index] = True
    if share:
        traffic.repair(index, lost, -min(lost, traffic.write[index]))


def _guessed(traffic: Traffic, index: int) -> bool:
    call = traffic.calls[index]
    return not (call.parent or call.task or call.session)


def _habits(traffic: Traffic, pairs: Pairs) -> set[int]:
    """The threads that nearly always miss."""
    lost, family = pairs.missed + pairs.partial, traffic.family.__getitem__
    links, misses = (Counter(map(pairs.thread.__getitem__, each)) for each in (pairs.live, lost))
    chances, failures = Counter(map(family, pairs.live)), Counter(map(family, lost))
    failing = {each for each, count in failures.items() if count > max(1, chances[each] / 2)}
    return {
        thread
        for thread, count in misses.items()
        if count >= HABIT * links[thread] and (count >= HABIT_ALONE or family(thread) in failing)
    }


def _hit_rates(traffic: Traffic, pairs: Pairs, habits: set[int]) -> dict[object, float]:
    """For each model with enough of them, how often a prefix that seems intact was read."""
    if not any(family.automatic for family in traffic.families):
        return {}

    def by_model(indices: Iterable[int]) -> Counter[object]:
        return Counter(traffic.family[i].rules for i in indices if pairs.thread[i] not in habits)

    chances, failures = by_model(pairs.live), by_model(pairs.missed)
    return {rules: 1 - failures[rules] / count for rules, count in chances.items() if count >= 20}


def _locate(traffic: Traffic, index: int) -> Break | None:
    earlier = traffic.calls[traffic.ledger.previous[index]]
    return locate(earlier, traffic.calls[index], traffic.catalog) if earlier.prompt else None


def _located(traffic: Traffic, family: Family, found: Break) -> Fault:
    place = re.sub(r"^(?!system|tools)(\w+)\[\d+\].*", r"\1", found.path)
    fix = (
        f"Keep {found.path} the same from call to call, and put what must change at the end of "
        f"the prompt. The place comes from a tracer's copy of the text. {UPPER_BOUND}"
    )
    words = f"The prompt changes in {place}", advice(family, fix)
    fault = traffic.fault(found.cause, family, lambda _: words, place)
    if not fault.claims:
        fault.was, fault.now = found.was or None, found.now or None
    return fault


def _add_hints(traffic: Traffic, fault: Fault) -> None:
    clues = [traffic.calls[index].clues for index in fault.claims.calls]
    if 2 * (typed := sum(clue.user_turn for clue in clues)) > len(clues) > 1:
        fault.fix += f" {typed:,} of these {len(clues):,} calls came right after a user's message."
    if reasons := Counter(clue.miss_reason for clue in clues if clue.miss_reason):
        listed = ", ".join(f"{reason} ({count:,})" for reason, count in reasons.most_common())
        fault.detail["provider_reasons"] = listed
        fault.fix += f" The provider's own reasons: {listed}."


def _rewritten(family: Family) -> tuple[str, str]:
    client = family.route.agent
    fix = advice(
        family,
        "Something early in the prompt changes between calls: often a time, a reminder or the "
        "tools. Keep all earlier content the same, and only append. Counts cannot show what "
        "changed; request bodies would.",
        f"{client} changed an earlier part of the prompt while the cache was live. Update it, and "
        "avoid changing its settings, tools or instruction files in mid-session. To see what "
        "changed, run it through `coldspot proxy`.",
    )
    verb = "paid for" if family.blind else "written"
    return f"History that was still cached is {verb} again", f"{fix} {UPPER_BOUND}"


def _tools_changed(family: Family) -> tuple[str, str]:
    client = family.route.agent
    return "The tools change in mid-conversation", advice(
        family,
        "The provider reports that the tools changed. Offer one set, in one order, throughout.",
        f"The provider reports that {client} changed its list of tools. Connect MCP servers and "
        "enable plugins before a session starts, and leave them until it ends.",
    )


def _provider_miss(family: Family) -> tuple[str, str]:
    return (
        "The provider missed a prefix that seems intact",
        "Nothing to fix: a provider's cache does not promise every hit, and these misses show no "
        "habit of the client's.",
    )
