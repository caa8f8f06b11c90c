"""Faults in how a server of one's own is set up, and their remedies in that server's flags."""

from collections.abc import Iterator, Sequence

from coldspot.caches.misses import Miss, Sign
from coldspot.caches.request import Request
from coldspot.caches.server import shared
from coldspot.causes.case import Case, by_sender
from coldspot.causes.fault import Fault, Option
from coldspot.causes.shared.clues import fact
from coldspot.causes.shared.slots import sharing
from coldspot.link.steps import Sender, Step, body_of
from coldspot.providers.table import table
from coldspot.remedies.content import ReadAgain

FEWEST_UNCACHED = 3
"""Misses, with no read at all, from which a cache is taken to be off."""


def remedy_on(sender: Sender, fault: str) -> str:
    """What to do on this sender's server or, where the log does not say which it is, on each."""
    rows = [row for row in table().server if sender.route.server in ("", row.name)]
    return " ".join(
        f"On {row.name}, {row.remedies[fault]}" for row in rows if fault in row.remedies
    )


def why_idle_entries_go(sender: Sender) -> str:
    said = "A server drops an idle entry to make room, on a restart, or where it unloads the model."
    return f"{said} {remedy_on(sender, 'idle')}".rstrip()


def is_cache_off(case: Case, sender: Sender) -> bool:
    """Whether nothing is ever read, even where no other call can have pushed the entry out."""
    if not sender.rules.self_hosted or any(s.read for s in case.app.steps if s.sender is sender):
        return False
    missed = {miss.step for miss in unread(case).get(sender, [])}
    interrupted = sharing(case.traffic, sender.rules).interrupted
    return len(missed) >= FEWEST_UNCACHED and not missed <= interrupted


def unread(case: Case) -> dict[Sender, list[Miss]]:
    """The misses of an intact prefix, with the openings that an empty slot or replica excuses."""
    due = case.traffic.log.as_sent.usages
    misses = *case.misses[Sign.INTACT], *case.misses[Sign.COLD]
    return by_sender(
        miss for miss in misses if miss.tokens and miss.step in due and due[miss.step].read
    )


def names_its_slot(step: Step) -> bool:
    return fact(step, "field id_slot") is not None


def caches_turned_off(case: Case) -> Iterator[Fault]:
    if not any(sender.rules.self_hosted for sender in case.traffic.calls.senders):
        return
    for sender, misses in unread(case).items():
        if not is_cache_off(case, sender):
            continue
        grounds = f"{len(misses):,} calls repeat an intact prefix, and no call reads anything."
        advice = remedy_on(sender, "off")
        if fact(misses[0].step, "field cache_prompt") == "false":
            advice = 'The requests turn it off: leave out `"cache_prompt": false`.'
        yield Fault(
            "missing_cache",
            f"server/{sender.rules.model}",
            "The server's prompt cache seems to be off",
            f"{grounds} {advice}",
            options=[Option(ReadAgain(misses, 1.0))],
            misses=misses,
            grounds=grounds,
            suits_agents=True,
        )


def template_faults(case: Case) -> Iterator[Fault]:
    """The turns that a template makes miss, though the client only added to its history."""
    moved, dropped = list[Miss](), list[Miss]()
    for request in case.requests:
        if request.rendering and (miss := _lost_to_template(case, request)):
            (moved if request.rendering.template.moves_head else dropped).append(miss)
    for sender, misses in by_sender(moved).items():
        title = "The chat template moves the tools or the system text on every user turn"
        advice = "Use a template that keeps them at the start, and check the model's answers."
        yield _template_fault(sender, misses, title, advice)
    for sender, misses in by_sender(dropped).items():
        title = "The chat template drops earlier reasoning on every user turn"
        advice = (
            "Use a template that keeps it, or the template's own switch for that in "
            "`chat_template_kwargs`. The model then reads more, so check its answers."
        )
        yield _template_fault(sender, misses, title, advice)


def _lost_to_template(case: Case, request: Request) -> Miss | None:
    """Only where the logged read is the one that the template gives."""
    step, body = request.step, body_of(request.step)
    billed, before = body.usage, body.closest
    if not (billed and billed.cache_known and before and before is step.previous):
        return None
    if body.runs or case.claimed[step.row] or before.rules is not step.rules:
        return None
    assert request.rendering
    earlier, shown = case.traffic.log.as_sent.requests[before], request.shown
    if shown[: len(earlier.shown)] == earlier.shown:
        return None
    # Reasoning that is kept would be read, but it was not computed either while it was dropped.
    dropped = sum(request.rendering.weights[each] for each in {*earlier.shown} - {*shown})
    lost = earlier.total - billed.read - round(dropped)
    if lost > request.tolerance(0) and shared(request, earlier).bears_out(billed.read):
        return Miss(Sign.INTACT, step, lost, billed)
    return None


def _template_fault(sender: Sender, misses: Sequence[Miss], title: str, advice: str) -> Fault:
    grounds = (
        f"{len(misses):,} calls only added to their history, and read just what such a template "
        "leaves in place."
    )
    return Fault(
        "miss_pattern",
        f"template/{sender.rules.model}",
        title,
        f"{grounds} {advice} {remedy_on(sender, 'template')}",
        options=[Option(ReadAgain(misses, 1.0))],
        misses=misses,
        risk="review",
        detail={"clue": "a user's message is added"},
        grounds=grounds,
        suits_agents=True,
    )
