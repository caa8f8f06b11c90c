"""Earlier turns are shortened or rewritten in place, by the client or at its request."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from coldspot.caches.misses import Sign
from coldspot.caches.request import Request
from coldspot.causes.case import Case, Cause
from coldspot.causes.fault import AtPath, Fault, Option
from coldspot.causes.shared.clues import fact
from coldspot.causes.shared.edited import EditCause, Edited, Ways, keep
from coldspot.causes.shared.fields import ChangedField, changed_fields
from coldspot.causes.shared.quoted import Quote, find_quotes
from coldspot.link.edits import What
from coldspot.link.habits import is_cut_often
from coldspot.link.steps import Step, layout_of
from coldspot.model.calls import Usage
from coldspot.model.report import Break
from coldspot.remedies.content import Continue, KeepCleared, ReadAgain
from coldspot.remedies.traffic import LinkedLog

_ADVICE = (
    "Only append. Shorten a result before it is first sent, or compact rarely and all at once."
)
_SAME_FILE = (
    "Send it as it was first sent: by the same URL or file id, or as the same bytes. If it is a "
    "new one, append it."
)
_CLEAR_RARELY = (
    "Each time the server clears more, the history behind that is written again. Clear rarely and "
    "in big steps: raise the `trigger` in `context_management`, and set `clear_at_least`. The "
    "saving is that of not clearing at all."
)
_KEEP_THINKING = (
    "Each time the server drops thinking, the history behind it is written again. Have it keep "
    'thinking: set "keep": "all" on a `clear_thinking` edit, and send all that precedes a '
    "thinking block unchanged, to the model that wrote it."
)
_CONTINUE = (
    "Send the conversation as it stands, with the same tools, system prompt and settings, and "
    "append the instruction as a last user message, behind the last marker if there is one."
)


def _title(edited: Edited) -> str:
    if edited.edit.subject == "media":
        return "An earlier image or file changes, in {path}"
    return "Earlier turns are rewritten, from {path} on"


def _ways(case: Case, edited: Sequence[Edited]) -> Ways:
    is_media = all(edit.subject == "media" for _, edit in edited)
    return keep(edited, _SAME_FILE if is_media else _ADVICE, "review")


def _in_misses(case: Case) -> Iterator[Fault]:
    yield from _EDITS.in_misses(case)
    yield from _by_the_server(case)
    yield from _quoted(case)
    yield from _in_fields(case)


def _in_fields(case: Case) -> Iterator[Fault]:
    by_name = defaultdict(list)
    for miss, change in changed_fields(case):
        by_name[change.name].append((miss, change))
    # Once it is kept, these calls would hit as often as the others do.
    hits = int(case.hits.sum()) if by_name else 0
    slips = len(case.misses[Sign.INTACT]) - sum(map(len, by_name.values()))
    for name, own in by_name.items():
        misses, changes = [miss for miss, _ in own], {miss.step: change for miss, change in own}
        yield Fault(
            "history_edited",
            f"field {name}",
            "A field of an earlier message changes, in {path}",
            f"The text is the same, but the provider renders `{name}` too. Keep it as each "
            "message was first sent, in forks as well.",
            options=[Option(ReadAgain(misses, hits / (hits + slips) if hits else None))],
            misses=misses,
            breaks=list(changes),
            risk="low",
            locate=partial(_field_at, changes),
        )


def _field_at(changes: Mapping[Step, ChangedField], step: Step) -> Break:
    change = changes.get(step) or next(iter(changes.values()))
    values = (change.was, change.now) if layout_of(step).prompt.quotable else ("", "")
    return Break(change.path, "history_edited", *values)


def _by_the_server(case: Case) -> Iterator[Fault]:
    """The server's own edits are expected, as any compaction is, unless they are a habit."""
    cleared = case.misses[Sign.CLEARED]
    calls = Counter(step.conversation for step in case.app.steps) if cleared else Counter()
    cuts = Counter(miss.step.conversation for miss in cleared)
    often = {number for number in cuts if is_cut_often(cuts[number], calls[number])}
    if misses := [miss for miss in cleared if miss.step.conversation in often]:
        edit = fact(misses[0].step, "server edit") or "compaction"
        yield Fault(
            "history_edited",
            "server",
            f"The server edits the history again and again, by {edit}",
            _KEEP_THINKING if "thinking" in edit else _CLEAR_RARELY,
            options=[Option(KeepCleared(misses))],
            misses=misses,
            locate=AtPath("history_edited", "context_management"),
        )


def _quoted(case: Case) -> Iterator[Fault]:
    """The openings that quote a live conversation as text, where they could have continued it."""
    log = case.traffic.log
    quotes = log.once(find_quotes) if case.requests else {}
    continued = {
        request.step: _continuing(log, request, quotes[request.step])
        for request in case.requests
        if request.step in quotes and request.step.rules.has_cache
    }
    if continued:
        yield Fault(
            "history_edited",
            "flattened",
            "A request repeats a live conversation in another shape, in {path}",
            _CONTINUE,
            options=[Option(Continue(list(continued), list(continued.values())))],
            locate=AtPath("history_edited", _longest_block),
            costs_its_saving=True,
        )


def _continuing(log: LinkedLog, request: Request, quote: Quote) -> Usage:
    """What a request would be billed behind the conversation that it quotes."""
    rules, whole = quote.step.rules, log.usage(quote.step)
    assert whole
    read = whole.read + whole.write if rules.uses_markers else whole.input
    if rules.best_effort:
        read = round(read * log.hit_rates.of(rules))
    rest = quote.rest * request.total // max(request.sizes[-1], 1)
    return Usage(whole.input - read + rest, read)


def _longest_block(step: Step) -> str:
    layout = layout_of(step)
    places = range(layout.system, len(layout.blocks))
    return layout.path(max(places, key=lambda place: layout.blocks[place].size))


_EDITS = EditCause(What.REWRITTEN, _title, _ways)
CAUSE = Cause(
    "history_edited",
    "review",
    _EDITS.in_content,
    in_misses=_in_misses,
    action="Leave earlier messages as they were",
)
