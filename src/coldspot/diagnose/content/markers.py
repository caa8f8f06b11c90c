"""Name a change of markers, lifetime or timing by how it differs from what was sent."""

from collections.abc import Sequence
from typing import NamedTuple

from coldspot.apis.spelling import sentence, spelling
from coldspot.cache.request import Mark
from coldspot.diagnose.content.kinds import Kind
from coldspot.diagnose.content.trial import WAIT, Switches, Trial


class Naming(NamedTuple):
    kind: Kind
    path: str | None
    title: str
    fix: str


def name(trial: Trial, on: Switches, switch: Kind, number: int) -> Naming:
    traffic = trial.traffic
    prompt, request = traffic.prompts[number], traffic.requests[number]
    rules, say = prompt.rules, spelling(prompt.call.route, prompt.rules)
    last = _path(trial, number, request.marks)
    if switch == WAIT:
        title = "Calls start before the first one's entry can be read"
        fix = "Send one call first, and the others once its first byte has arrived."
        return Naming(WAIT, None, title, fix)
    link = traffic.links[number]
    earlier = link.previous if link.continues and link.previous is not None else number
    if switch[0] == "lifetime":
        return _lifetime(
            trial, switch[1], number, _path(trial, earlier, traffic.requests[earlier].marks)
        )

    added = {move: _added(trial, on, move, number) for move in ("tail", "fork", "bridge")}
    paths = {move: prompt.path(mark.end - 1) for move, mark in added.items() if mark}
    steps = {}
    if tail := added["tail"]:
        whole = not any(block.size for block in prompt.blocks[tail.end :])
        stable = f"the last block that the next call repeats, here {paths['tail']}"
        steps["tail"] = say.mark_last if whole else say.mark.replace("{place}", stable)
    if fork := added["fork"]:
        where = f"{paths['fork']}, the last block that the calls share"
        if fork.head:
            where = "the first half"
        split = f"split {paths['fork']} where the calls begin to differ, and " * bool(fork.head)
        steps["fork"] = split + say.mark.replace("{place}", where)
    if added["bridge"]:
        ended = f"the block where the previous request ended, here {paths['bridge']}"
        steps["bridge"] = "also " + say.mark.replace("{place}", ended)

    move = switch[1]
    before = _added(trial, on, move, earlier) if move == "tail" else None
    path = _path(trial, earlier, [before]) if before else paths.get(move)
    if not request.marks:
        if number in traffic.ignored:
            title = "The markers are lost on the way to the provider"
            fix = (
                "The requests have markers, yet nothing is ever written or read. Find the gateway "
                "or adapter that drops them, and have it pass them on."
            )
            return Naming(("no_marker", "lost"), path, title, fix)
        fix = " ".join(map(sentence, steps.values()))
        return Naming(("no_marker", "request"), path, "A prefix repeats and nothing is marked", fix)
    unmark = say.unmark.replace("{place}", last or "")
    if move == "bridge":
        title = f"A turn adds more than the {rules.lookback} blocks that a marker looks back"
        return Naming(("lookback_exceeded", "turn"), path, title, sentence(steps.get(move, "")))
    if move == "off" or (move == "drop" and not fork):
        title = "Cache writes are paid for and never read"
        keeps = move == "drop" and traffic.billed[number].read
        fix = sentence(unmark if keeps else say.off)
        return Naming(("unread_write", "request"), last, title, fix)

    move = "fork" if move == "drop" else move
    mark, fix = added[move], sentence(steps.get(move, ""))
    if mark and mark.end - bool(mark.head) >= request.marks[-1].end:
        title = f"The markers stop at {last}, before text that repeats"
        return Naming(("marker_too_early", move), last, title, fix)
    if move == "tail" or ("markers", "drop") in on:
        fix += " " + sentence(unmark)
    title = f"What the calls share ends at {paths.get(move)}, before any marker"
    return Naming(("marker_too_late", move), paths.get(move), title, fix)


def _path(trial: Trial, number: int, marks: Sequence[Mark]) -> str | None:
    return trial.traffic.prompts[number].path(marks[-1].end - 1) if marks else None


def _added(trial: Trial, on: Switches, move: str, number: int) -> Mark | None:
    change = trial.moves.get(("markers", move), {}).get(number)
    marks = change.add if change and ("markers", move) in on else ()
    return max(marks, key=lambda mark: mark.end, default=None)


def _lifetime(trial: Trial, lifetime: str, number: int, path: str | None) -> Naming:
    prompt, marks = trial.traffic.prompts[number], trial.traffic.requests[number].marks
    rules, say = prompt.rules, spelling(prompt.call.route, prompt.rules)
    short, long = rules.short.span, rules.lifetime(long=True).span
    if lifetime == "short" or (lifetime == "mixed" and marks and marks[-1].long):
        how = say.short if lifetime == "short" else say.short.replace("every", "the last")
        fix = f"Few pauses outlast {short}, and its writes are cheaper. {sentence(how)}"
        title = f"The lifetime of {long} costs more than it saves"
        return Naming(("ttl_too_long", "markers"), path, title, fix)
    how = say.long if lifetime == "long" else say.long.replace("every", "the shared prefix's")
    fix = f"A lifetime of {long} pays for its dearer writes. {sentence(how)}"
    return Naming(
        ("expired", "short"), path, f"Pauses outlast the cache's lifetime of {short}", fix
    )
