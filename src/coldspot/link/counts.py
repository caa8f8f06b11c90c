"""Make a step of each call, with what its token counts say about the cache."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping

from coldspot.link.layout import lay_out
from coldspot.link.loose import LooseBody, LooseStep
from coldspot.link.steps import FRAMING, Sender
from coldspot.model.calls import Call
from coldspot.providers import Catalog

OWNER_LABELS = ("team", "service", "app")
"""Calls that differ in one of these are never of one app."""
ROUNDING = 2_200
"""Tokens by which a hit can fall short where a platform rounds its reads and logs no writes."""
FEW_READ_SIZES = 3
"""Without a write, a cache can serve only the few entries that it had before the log began."""


def make_steps(calls: Iterable[Call], catalog: Catalog) -> list[LooseStep]:
    steps = []
    senders: dict[Hashable, Sender] = {}
    seen: dict[Hashable, Sender] = {}  # Calls share their labels, which so need reading once.
    sent: dict[Sender, list[LooseStep]] = defaultdict(list)
    for number, call in enumerate(calls):
        rules = catalog.rules_for(call)
        sender = seen.get((rules, call.route, id(call.labels)))
        if sender is None:
            key = rules, call.route, *map(call.labels.get, OWNER_LABELS)
            if key not in senders:
                senders[key] = Sender(rules, call.route, catalog.nominal(rules))
            sender = seen[rules, call.route, id(call.labels)] = senders[key]
        step = _step(call, number, sender, catalog)
        steps.append(step)
        if step.size:
            sent[sender].append(step)

    writing = {(s.rules, s.route) for s, own in sent.items() if any(step.write for step in own)}
    for sender, own in sent.items():
        _learn_from_counts(sender, own, (sender.rules, sender.route) in writing)
    return steps


def owner_of(call: Call) -> Mapping[str, str]:
    return {name: call.labels[name] for name in OWNER_LABELS if name in call.labels}


def _step(call: Call, number: int, sender: Sender, catalog: Catalog) -> LooseStep:
    usage, clues = call.usage, call.clues
    step = LooseStep(call, number, sender, sender.rules, usage, None, call.time)
    if usage:
        # A sum of several passes is no prompt's size, so it earns no long-context rate.
        size = 0 if clues.summed else usage.uncached + usage.read + usage.write
        step.rates = catalog.rates(call, size)
        if size and not clues.bucket and clues.stored_hours is None:
            step.size, step.read, step.write = size, usage.read, usage.write
            step.held = size - usage.uncached
            step.reply = usage.output or 1
            step.long = 0 < usage.write <= 2 * usage.write_long
    if call.prompt and call.prompt.faithful and clues.stored_hours is None:
        step.body = LooseBody(lay_out(call, sender.rules), usage if step.size else None)
    return step


def _learn_from_counts(sender: Sender, steps: list[LooseStep], logs_writes: bool) -> None:
    rules = sender.rules
    if logs_writes:
        sender.automatic = sender.hides_writes = rules.best_effort
    else:
        sender.automatic = rules.best_effort or rules.implicit
        read_sizes = {step.read for step in steps}
        sender.hides_writes = sender.automatic or len(read_sizes) > FEW_READ_SIZES
    sender.slack = max(FRAMING, rules.slack, rules.step)
    if sender.hides_writes:
        if not rules.best_effort:
            sender.slack = max(sender.slack, ROUNDING)
        for step in steps:
            step.held = step.size
