"""A family's markers, as the fields to send."""

from coldspot.apis.spelling import sentence, spelling
from coldspot.cache.request import Request
from coldspot.compare.rendering import markable
from coldspot.plan.policies import Options, Policy

_MOVING = {
    "tail": "the last block that the next call repeats, such as {}",
    "bridge": "the block where the previous request ended, such as {}",
}


def instructions(options: Options, policy: Policy) -> list[str]:
    """For each call, what its conversation must change: nothing where that is right as it is."""
    traffic = options.traffic
    fullest: dict[int, Request] = {}
    for request in options.requests(policy):
        if request.marks != traffic.requests[request.number].marks:
            conversation = traffic.links[request.number].conversation
            if len(request.marks) > len(fullest.setdefault(conversation, request).marks):
                fullest[conversation] = request
    words = {key: _words(options, policy, request) for key, request in fullest.items()}
    return [words.get(traffic.links[number].conversation, "") for number in options.trial.numbers]


def _words(options: Options, policy: Policy, request: Request) -> str:
    traffic, on = options.traffic, options.switches(policy)
    prompt, sent = traffic.prompts[request.number], traffic.requests[request.number].marks
    say = spelling(prompt.call.route, request.rules)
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
