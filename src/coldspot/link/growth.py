"""Link the steps that have no body: by the log's own links, then by sessions and by growth."""

from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter

import numpy as np

from coldspot.link.chains import FEWEST_SIGNS, Chains, Links, counted_steps
from coldspot.link.table import StepTable
from coldspot.link.text import sentences
from coldspot.model.calls import Block, Prompt
from coldspot.model.columns import Flags, Groups, Rows

ROUTED = "model_group"
"""The label of calls whose deployment a gateway chose."""


def link_by_counts(steps: StepTable) -> Rows:
    """The position of the step before each. A link between two bodies is left as it is."""
    has_body = steps.body.is_set
    if has_body.all():
        return steps.previous
    calls, links = steps.call, _the_logs_own_links(steps)
    is_open = (steps.size > 0) & calls.parent.column(lambda parent: parent is None, bool)
    is_named = calls.task_or_session.is_set
    if len(rows := np.flatnonzero(is_open & is_named)):
        _link_sessions(steps, rows, links)
    if len(rows := np.flatnonzero(is_open & ~is_named)):
        _link_pools(steps, rows, links)

    is_linked = (links >= 0) & ~(has_body & has_body[links])
    has_prompt = calls.prompt.is_set
    is_in_doubt = is_linked & has_prompt & has_prompt[links] & (steps.read == 0)
    for row in np.flatnonzero(is_in_doubt).tolist():
        is_linked[row] = _repeats_most_of(calls.prompt.at(row), calls.prompt.at(links[row]))
    return np.where(is_linked, links, steps.previous)


def _the_logs_own_links(steps: StepTable) -> Rows:
    calls, links, rows = steps.call, np.full(len(steps), -1), np.flatnonzero(steps.size)
    if not calls.parent.is_set.any():
        return links
    by_id: dict[tuple[str, str | None], int] = {}
    latest_of_task: dict[str | None, int] = {}
    columns = calls.route.map(attrgetter("recording")), calls.id, calls.parent, calls.task
    named = zip(rows.tolist(), *[each.tolist(rows) for each in columns], strict=True)
    for row, recording, id, parent, task in named:
        if parent is not None:
            # A call that was sent before its parent builds on what its task had sent by then.
            instead = latest_of_task.get(task, -1) if parent and task else -1
            links[row] = by_id.get((recording, parent), instead)
        by_id[recording, id] = latest_of_task[task] = row
    return links


def _link_sessions(steps: StepTable, rows: Rows, links: Rows) -> None:
    calls = steps.call
    recordings = calls.route.kinds(attrgetter("recording"))
    sessions = Groups(recordings[rows], calls.task_or_session.kinds()[rows])
    before = np.where(sessions.before >= 0, rows[sessions.before], -1)
    is_crooked = sessions.count(~_goes_straight_on(steps, rows, before, sessions)) > 0
    links[rows] = np.where(is_crooked[sessions.numbers], -1, before)

    found: Links = {}
    for chains in _chains(steps, rows, sessions, is_crooked, found, named=True):
        chains.join_session()
    _enter(found, links)
    _follow_router(steps, rows[before >= 0], before[before >= 0], links)


def _goes_straight_on(steps: StepTable, rows: Rows, before: Rows, sessions: Groups) -> Flags:
    """Whether each call has outgrown the one before it in its session, and read no earlier one's.

    Where all of a session do, as in most, `Chains` could only link each to the one before it.
    """
    size, read = steps.size[rows], steps.read[rows]
    has_grown = size >= (steps.size + steps.reply)[before]
    has_grown &= steps.sender.numbers[rows] == steps.sender.numbers[before]
    leaves_an_entry = steps.by_sender("hides_writes") | (steps.write > 0)
    entry = steps.held - steps.held % steps.by_sender("rules.step")
    reads_the_last = leaves_an_entry[before] & (read == entry[before])
    own = sessions.numbers * (steps.size.max() + 1)
    reads_any = (read > 0) & np.isin(own + read, own + entry[rows])
    may_continue_another = reads_any & leaves_an_entry[rows] & ~reads_the_last
    goes_on: Flags = (before < 0) | (has_grown & ~may_continue_another)
    return goes_on


def _link_pools(steps: StepTable, rows: Rows, links: Rows) -> None:
    """With no session, a conversation is looked for among the calls that are alike."""
    calls = steps.call
    # A gateway spreads one program's calls over all its deployments.
    senders = np.where(_is_routed(steps), -1 - steps.rules.numbers, steps.sender.numbers)
    keys = senders, calls.clues.kinds(attrgetter("prefix_hash")), calls.labels.kinds(listed)
    pools, found = Groups(*[key[rows] for key in keys]), Links()
    pooled = list(_chains(steps, rows, pools, pools.count() > 1, found))
    # Three unrelated calls grow by chance one time in six. So a short run that only grows is
    # taken for a conversation only if most pools do so.
    verdicts = [chains.only_grows() for chains in pooled if len(chains.steps) >= FEWEST_SIGNS]
    trust_growth = 2 * sum(verdicts) >= len(verdicts)
    for chains in pooled:
        chains.join_pool(trust_growth)
    _enter(found, links)


def listed(labels: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple(labels.items())


def _chains(
    steps: StepTable, rows: Rows, groups: Groups, wanted: Flags, links: Links, named: bool = False
) -> Iterator[Chains]:
    """Of each wanted group, unless all its calls have bodies."""
    wanted = wanted & (groups.count(~steps.body.is_set[rows]) > 0)
    in_groups = np.argsort(groups.numbers, kind="stable")
    counts, end = counted_steps(steps, rows[in_groups[wanted[groups.numbers[in_groups]]]]), 0
    for size in groups.count()[wanted].tolist():
        yield Chains(counts[end : (end := end + size)], links, named)


def _enter(found: Links, links: Rows) -> None:
    links[[each.position for each in found]] = [each.position for each in found.values()]


def _is_routed(steps: StepTable) -> Flags:
    return steps.call.labels.column(lambda labels: ROUTED in labels, bool)


def _follow_router(steps: StepTable, rows: Rows, before: Rows, links: Rows) -> None:
    """A call that changes deployment reads an older turn's entry, but continues the latest turn."""
    size, rules = steps.size, steps.rules.numbers
    scopes = steps.call.route.kinds(attrgetter("scope"))
    is_moved = (rules[rows] == rules[before]) & (scopes[rows] != scopes[before])
    is_further = (links[rows] < 0) | (size[links[rows]] < size[before])
    has_grown = size[rows] >= (size + steps.reply)[before]
    continues = _is_routed(steps)[rows] & is_moved & is_further & has_grown
    links[rows[continues]] = before[continues]


def _repeats_most_of(prompt: Prompt | None, earlier: Prompt | None) -> bool:
    """A sub-agent's prompt can look like the next turn by its size, but not by a tracer's text."""
    now, was = _blocks(prompt), _blocks(earlier)
    new = set(_sentences(now - was))
    lost = sum(len(text) for role, text in _sentences(was - now) if (role, text) not in new)
    return 2 * lost <= sum(len(each.text) for each in was)


def _blocks(prompt: Prompt | None) -> set[Block]:
    assert prompt
    return {each for part in prompt.parts for each in part.blocks}


def _sentences(blocks: Iterable[Block]) -> Iterable[tuple[str, str]]:
    return ((each.role, text) for each in blocks for text in map(str.strip, sentences(each.text)))
