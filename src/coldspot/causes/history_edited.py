"""Earlier turns are shortened or rewritten in place, by the client or at its request."""

from collections import Counter
from collections.abc import Sequence

from coldspot.causes import flattened
from coldspot.causes.case import Case, Edited, Fault, Miss, Share, Sign, at_path, refigure
from coldspot.causes.clues import fact
from coldspot.causes.edited import Options, edit_cause, keep
from coldspot.link.habits import RARE
from coldspot.link.steps import Step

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


def _title(edited: Edited) -> str:
    if edited.edit.subject == "media":
        return "An earlier image or file changes, in {path}"
    return "Earlier turns are rewritten, from {path} on"


def _options(case: Case, edited: Sequence[Edited]) -> Options:
    is_media = all(edit.subject == "media" for _, edit in edited)
    return keep(edited, _SAME_FILE if is_media else _ADVICE, "review")


def _explain(case: Case) -> None:
    _cleared(case)
    flattened.explain(case)


def _cleared(case: Case) -> None:
    """The server's own edits are expected, as any compaction is, unless they are a habit."""
    misses = case.misses[Sign.CLEARED]
    if not misses:
        return
    calls = Counter(step.conversation for step in case.app.steps)
    cuts = Counter(miss.step.conversation for miss in misses)
    for miss in misses:
        times = cuts[miss.step.conversation]
        if times > 1 and times * RARE >= calls[miss.step.conversation]:
            _claim(case, _by_server(case, miss.step), miss)
        else:
            case.misses[Sign.COLD].append(miss)


def _by_server(case: Case, step: Step) -> Fault:
    edit = fact(step, "server edit") or "compaction"
    advice = _KEEP_THINKING if "thinking" in edit else _CLEAR_RARELY
    title = f"The server edits the history again and again, by {edit}"
    fault = case.fault("history_edited", "server", title, advice)
    fault.locate = at_path("history_edited", lambda _: "context_management")
    return fault


def _claim(case: Case, fault: Fault, miss: Miss) -> None:
    """What is no longer cleared must be paid for: written once, and read from then on."""
    step, prices, cleared = miss.step, miss.step.prices, miss.step.call.clues.cleared
    earlier = min(cleared, step.previous.call.clues.cleared) if step.previous else 0
    kept = (cleared - earlier) * (prices.write_long if step.long else prices.write)
    saving = miss.cost - kept - earlier * prices.read
    fault.shares.append(Share(step, miss.cost, saving, True, miss.tokens))
    case.claimed.add(step)
    refigure(step, read=miss.tokens, write=-min(miss.tokens, step.write))


CAUSE = edit_cause(
    "history_edited",
    "review",
    _title,
    _options,
    _explain,
)
