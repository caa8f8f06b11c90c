"""Link the steps that have no body: by the log's own links, then by sessions and by growth."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise

from coldspot.link.chains import FEWEST_SIGNS, Chains, Links
from coldspot.link.loose import LooseStep
from coldspot.link.text import sentences
from coldspot.model.calls import Block, Prompt

ROUTED = "model_group"
"""The label of calls whose deployment a gateway chose."""


def link_by_counts(steps: Sequence[LooseStep]) -> None:
    """The steps have counts, and are earliest first. A link between two bodies is left as it is."""
    links: Links = {}
    sessions, pools = _follow_the_log(steps, links)
    for session in filter(_needs_linking, sessions):
        Chains(session, links, named=True).join_session()
        _follow_router(session, links)

    pooled = [Chains(pool, links) for pool in filter(_needs_linking, pools)]
    # Three unrelated calls grow by chance one time in six. So a short run that only grows is
    # taken for a conversation only if most pools do so.
    verdicts = [chains.only_grows() for chains in pooled if len(chains.steps) >= FEWEST_SIGNS]
    trust_growth = 2 * sum(verdicts) >= len(verdicts)
    for chains in pooled:
        chains.join_pool(trust_growth)

    for step, before in links.items():
        if step.body and before.body:
            continue
        now, was = step.call.prompt, before.call.prompt
        if now and was and not step.read and not _repeats_most_of(now, was):
            continue
        step.previous = before


def _needs_linking(group: Sequence[LooseStep]) -> bool:
    return len(group) > 1 and not all(step.body for step in group)


def _follow_the_log(
    steps: Sequence[LooseStep], links: Links
) -> tuple[Iterable[list[LooseStep]], Iterable[list[LooseStep]]]:
    """Take the log's own links. Group the other calls by session or, with none, by their labels."""
    has_links = any(step.call.parent for step in steps)
    by_id: dict[tuple[str, str | None], LooseStep] = {}
    latest_of_task: dict[str | None, LooseStep] = {}
    sessions: dict[Hashable, list[LooseStep]] = defaultdict(list)
    pools: dict[Hashable, list[LooseStep]] = defaultdict(list)
    for step in steps:
        call = step.call
        if call.parent is not None:
            before = by_id.get((call.route.recording, call.parent))
            if before is None and call.parent and call.task:
                # A call that was sent before its parent builds on what its task had sent by then.
                before = latest_of_task.get(call.task)
            if before:
                links[step] = before
        elif name := call.task or call.session:
            sessions[call.route.recording, name].append(step)
        else:
            # A gateway spreads one program's calls over all its deployments.
            sender = step.rules if ROUTED in call.labels else step.sender
            pools[sender, call.clues.prefix_hash, *call.labels.items()].append(step)
        if has_links:
            by_id[call.route.recording, call.id] = latest_of_task[call.task] = step
    return sessions.values(), pools.values()


def _follow_router(session: Sequence[LooseStep], links: Links) -> None:
    """A call that changes deployment reads an older turn's entry, but continues the latest turn."""
    for before, step in pairwise(session):
        if ROUTED not in step.call.labels or before.rules is not step.rules:
            continue
        is_moved = before.call.route.scope != step.call.route.scope
        is_further = step not in links or links[step].size < before.size
        if is_moved and is_further and before.size + before.reply <= step.size:
            links[step] = before


def _repeats_most_of(prompt: Prompt, earlier: Prompt) -> bool:
    """A sub-agent's prompt can look like the next turn by its size, but not by a tracer's text."""
    now, was = _blocks(prompt), _blocks(earlier)
    new = set(_sentences(now - was))
    lost = sum(len(text) for role, text in _sentences(was - now) if (role, text) not in new)
    return 2 * lost <= sum(len(each.text) for each in was)


def _blocks(prompt: Prompt) -> set[Block]:
    return {each for part in prompt.parts for each in part.blocks}


def _sentences(blocks: Iterable[Block]) -> Iterable[tuple[str, str]]:
    return ((each.role, text) for each in blocks for text in map(str.strip, sentences(each.text)))
