"""A family's markers, as the fields to send."""

from coldspot.apis.spelling import sentence, spelling
from coldspot.compare.rendering import markable
from coldspot.plan.policies import Options, Policy

_MOVING = {
    "tail": "the last block that the next call repeats, such as {}",
    "bridge": "the block where the previous request ended, such as {}",
}


def instructions(options: Options, policy: Policy) -> str:
    """Empty where the requests are right as they are."""
    traffic, on = options.traffic, options.switches(policy)
    changed = [r for r in options.requests(policy) if r.marks != traffic.requests[r.number].marks]
    if not changed:
        return ""
    request = max(changed, key=lambda request: len(request.marks))
    prompt, sent = traffic.prompts[request.number], traffic.requests[request.number].marks
    say = spelling(prompt.call.route.api, request.rules)
    if not request.marks:
        return sentence(say.off)

    places = {
        mark.end: words
        for move, words in _MOVING.items()
        if ("markers", move) in on and request.number in options.trial.moves["markers", move]
        for mark in options.trial.moves["markers", move][request.number].add
    }
    last = markable(request.blocks, len(request.blocks), request.rules)
    had, has = ({mark.end for mark in marks} for marks in (sent, request.marks))
    steps = [
        say.mark_last
        if end == last
        else say.mark.replace("{place}", places.get(end, "{}").format(prompt.path(end - 1)))
        for end in sorted(has - had)
    ]
    steps += [say.unmark.replace("{place}", prompt.path(end - 1)) for end in sorted(had - has)]
    longs = [mark for mark in request.marks if mark.long]
    if len(longs) == len(request.marks):
        steps.append(say.long)
    elif longs:
        steps.append(f"{say.long} up to {prompt.path(longs[-1].end - 1)}, and to no other")
    elif any(mark.long for mark in sent):
        steps.append(say.short)
    return " ".join(map(sentence, steps))
