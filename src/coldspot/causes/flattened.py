"""An opening quotes a live conversation as text, where it could have continued it."""

from coldspot.caches.replay import ENOUGH_INTACT
from coldspot.causes.case import Case, Share, at_path
from coldspot.link.steps import Step, body_of, layout_of
from coldspot.model.calls import Usage

_TITLE = "A request repeats a live conversation in another shape, in {path}"
_ADVICE = (
    "Send the conversation as it stands, with the same tools, system prompt and settings, and "
    "append the instruction as a last user message, behind the last marker if there is one."
)


def explain(case: Case) -> None:
    for request in case.requests:
        step = request.step
        flattened, usage = body_of(step).flattens, step.fixed or step.usage
        if not (flattened and usage and step.rules.has_cache):
            continue
        whole = flattened.step.fixed or flattened.step.usage
        if whole is None:
            continue
        held = whole.read + whole.write if step.rules.uses_markers else whole.input
        read = round(held * _hit_rate(case, flattened.step))
        rest = flattened.rest * request.total // max(request.sizes[-1], 1)
        fixed = Usage(whole.input - read + rest, read, output=usage.output)
        saving = step.prices.input_cost(usage) - step.prices.input_cost(fixed)
        if saving > 0:
            fault = case.fault("history_edited", "flattened", _TITLE, _ADVICE)
            fault.locate = at_path("history_edited", _longest_block)
            fault.shares.append(Share(step, saving, saving, True, usage.input - usage.read - rest))
            case.claimed.add(step)
            step.fixed = fixed


def _hit_rate(case: Case, last: Step) -> float:
    """What share of its intact prefixes a conversation read, if it is long enough to tell."""
    due = read = turns = 0
    step = last
    while step.previous:
        if step.predicted and step.usage and step.usage.cache_known:
            due += step.predicted.read
            read += min(step.read, step.predicted.read)
            turns += 1
        step = step.previous
    is_telling = last.rules.best_effort and due and turns >= ENOUGH_INTACT
    return read / due if is_telling else case.hit_rate(last.sender)


def _longest_block(step: Step) -> str:
    layout = layout_of(step)
    places = range(layout.system, len(layout.blocks))
    return layout.path(max(places, key=lambda place: layout.blocks[place].size))
