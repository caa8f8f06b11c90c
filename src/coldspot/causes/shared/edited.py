"""What the causes that an edit shows have in common: their faults, and their finer fixes."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, filterfalse, groupby, permutations
from typing import NamedTuple

from coldspot.caches.misses import Miss, Sign
from coldspot.causes.case import Case
from coldspot.causes.fault import IS_UPPER_BOUND, UPPER_BOUND, Fault, Option, counted_place
from coldspot.causes.shared.breaks import CAUSE_OF, describe
from coldspot.fixes.addresses import addresses
from coldspot.fixes.draft import Draft
from coldspot.fixes.fix import Fix, Section
from coldspot.fixes.history import KeepHistory, KeepSpelling, SendOnce, SplitAdditions
from coldspot.fixes.keys import SortKeys, in_usual_order, learn_orders
from coldspot.fixes.lists import learn_listings
from coldspot.fixes.spelling import SortBlocks, SortItems, SortResults, StripWhitespace
from coldspot.link.blame import summarises
from coldspot.link.edits import Edit, How, What, only_stamps_differ
from coldspot.link.habits import CALLS_PER_COMPACTION
from coldspot.link.steps import App, Step, body_of, layout_of
from coldspot.model.calls import Block
from coldspot.model.report import Break, Risk
from coldspot.remedies.content import ReadAgain
from coldspot.remedies.remedy import Rewrites

SAMPLE = 64
"""Bounds the work: the pairs of texts in which lists are looked for."""
_UNFIXED = (
    "No rewrite that coldspot knows pays on this log. Where you can, keep {path} the same from "
    "call to call, or put what changes in it last."
)

Ways = Iterable[tuple[Fix, ...]]
"""To fix some edits, the smallest first."""

_SECTIONS: dict[str, Section] = {"tools": "tools", "system": "system"}
_TITLES = {
    How.WHITESPACE: "Only whitespace differs, in {path}",
    How.JSON: "The same JSON is spelt another way, in {path}",
    How.ITEMS: "The same lines or items come in another order, in {path}",
    How.BLOCKS: "The same blocks come in another order, from {path} on",
    How.CUT: "The same text is cut into other blocks, from {path} on",
    How.LONGER: "One block grows from call to call, in {path}",
    How.TWICE: "A message is duplicated, in {path}",
    How.REASONING: "Reasoning is dropped from the history, at {path}",
    How.ID: "An earlier tool call gets a new id, in {path}",
    How.URL: "The URL of an earlier image or file changes, in {path}",
}
_AS_FIRST_SENT = {
    How.WHITESPACE: "Store the text as it was first sent, and send the same bytes again.",
    How.JSON: "Keep the original string, and send the same bytes again.",
    How.ITEMS: "Keep one order: sort them, or send the text as it was first sent.",
    How.BLOCKS: "Keep one order: send the blocks as they were first sent.",
    How.CUT: "Store the blocks as they were first sent, and neither join nor split them.",
    How.REASONING: "Once reasoning has been sent back, send all of it on every later turn too.",
    How.ID: "Store each tool call's id, and send the same one every time.",
    How.URL: "Reuse one URL that outlasts the conversation, or send the file's bytes.",
}


class Edited(NamedTuple):
    step: Step
    edit: Edit


class EditCause(NamedTuple):
    """How the faults of one kind of edit are worded and mended."""

    what: What
    title: Callable[[Edited], str]
    ways: Callable[[Case, Sequence[Edited]], Ways]
    """It is asked only about the edits that have no finer description."""
    unfixed: str = _UNFIXED
    to_agents_user: Callable[[App, Edited], str] = lambda app, edited: ""
    """What the user of a coding agent can do about it, if anything."""

    def in_content(self, case: Case) -> Iterator[Fault]:
        for (what, place), own in case.once(edits_by_place).items():
            if what is self.what:
                yield _fault(case, self, place, own)

    def in_misses(self, case: Case) -> Iterator[Fault]:
        """The edits that no rewrite mends at a profit, and those that a tracer's text shows."""
        misses = case.misses[Sign.EDITED]
        for (what, place), own in case.once(edits_by_place).items() if misses else ():
            if what is self.what:
                edits = {edit for _, edit in own}
                left = [miss for miss in misses if miss.edit in edits]
                yield Fault(CAUSE_OF[what], place, self.title(own[0]), misses=left)
        yield from _traced([m for m in misses if m.traced and m.traced.edit.what is self.what])


def edits_by_place(case: Case) -> dict[tuple[What, str], list[Edited]]:
    """However much of a system prompt changes from one call to the next, that is one place."""
    edited = [
        Edited(each.step, edit) for each in case.requests for edit in body_of(each.step).edits
    ]
    in_system = Counter(edit.place for _, edit in edited if _is_system_text(edit))
    found = defaultdict(list)
    for each in edited:
        place = in_system.most_common(1)[0][0] if _is_system_text(each.edit) else each.edit.place
        found[each.edit.what, place].append(each)
    return found


def _is_system_text(edit: Edit) -> bool:
    return edit.what is What.TEXT and edit.subject == "system"


def keep(edited: Sequence[Edited], instruction: str, risk: Risk) -> Ways:
    """Undo the edits within conversations, if there are any."""
    if edits := frozenset(edit for step, edit in edited if step.previous):
        yield (KeepHistory(edits, instruction, risk),)


def appended_change(edited: Sequence[Edited], name: str) -> str | None:
    """What to append so as to make this change with no miss, if it comes in mid-conversation."""
    step = next((step for step, _ in edited if step.previous), None)
    return step.rules.appended_changes.get(name) if step else None


def versions(edited: Edited) -> tuple[Block | None, Block | None]:
    step, edit = edited
    was = layout_of(body_of(step).closest).blocks[edit.old] if edit.removed else None
    return was, layout_of(step).blocks[edit.new] if edit.added else None


def _fault(case: Case, cause: EditCause, place: str, own: Sequence[Edited]) -> Fault:
    how = Counter(edit.how for _, edit in own).most_common(1)[0][0]
    is_coarse = how is How.OTHER or cause.what is What.KEY_ORDER
    firsts: dict[Step, Edited] = {}
    for each in own:
        firsts.setdefault(each.step, each)
    goes_on = case.traffic.calls.following >= 0
    breaks = [step for step, edited in firsts.items() if _breaks(edited, goes_on[step.row])]
    advice = case.app.agent and cause.to_agents_user(case.app, firsts[next(iter(breaks or firsts))])
    return Fault(
        CAUSE_OF[cause.what],
        place,
        cause.title(own[0]) if is_coarse else _TITLES[how],
        advice,
        "" if advice else cause.unfixed,
        options=list(_options(case, cause, place, own, is_broken=bool(breaks))),
        breaks=breaks,
        edits=frozenset(edit for _, edit in own),
        locate=partial(_locate, firsts, own[0]),
        detail=IS_UPPER_BOUND if UPPER_BOUND in advice else {},
        suits_agents=bool(advice),
    )


def _locate(firsts: dict[Step, Edited], default: Edited, step: Step) -> Break:
    step, edit = firsts.get(step, default)
    return describe(edit, layout_of(body_of(step).closest), layout_of(step))


def _breaks(edited: Edited, goes_on: bool) -> bool:
    """Whether the edit loses something that was meant to be cached, however little."""
    step, edit = edited
    body = body_of(step)
    if step.call.clues.compacted or edit.old >= layout_of(body.closest).marked:
        return False
    if goes_on and not step.previous and edit.subject == "text" and edit.how is How.OTHER:
        was, now = versions(edited)  # Two conversations are meant to ask different things.
        return bool(was and now and only_stamps_differ(was.text, now.text))
    if not body.compacted:
        return True
    # Only the calls before it can tell a rare cut from a sliding window.
    earlier: Step | None = step
    for _ in range(CALLS_PER_COMPACTION):
        earlier = earlier and earlier.previous
    return not (summarises(body.edits) or earlier or step.app.sampled)


def _options(
    case: Case, cause: EditCause, place: str, own: Sequence[Edited], is_broken: bool
) -> Iterator[Option]:
    by_how: dict[How, list[Edited]] = defaultdict(list)
    wanted = [each for each in own if not body_of(each.step).compacted]
    for each in filterfalse(_is_of_prefill, wanted or (own if is_broken else ())):
        by_how[each.edit.how].append(each)
    for how, edited in by_how.items():
        in_conversations = any(body_of(step).continues for step, _ in edited)
        finer = () if how is How.OTHER else _finer(how, edited)
        # The order of a list may be what it says. Then it is text that changes, as any other.
        is_coarse = how is How.OTHER or (how is How.ITEMS and cause.what is What.TEXT)
        # Conversations are meant to differ, in their tools and settings too.
        may_be_meant = cause.what in (What.TOOLS, What.SETTING) and not in_conversations
        for fixes in chain(finer, cause.ways(case, edited) if is_coarse else ()):
            yield Option(
                Rewrites(fixes),
                slot=f"{cause.what.name} {place} {how.name}",
                mends_conversations=in_conversations,
                is_last_resort=may_be_meant,
            )


def _is_of_prefill(edited: Edited) -> bool:
    """The first words of a reply are meant to give way to it. Only a marker before them helps."""
    before = layout_of(body_of(edited.step).closest)
    return before.before_prefill() <= edited.edit.old < len(before.blocks)


def _finer(how: How, edited: Sequence[Edited]) -> Ways:
    if how is How.LONGER:
        yield (SplitAdditions(frozenset(edit for _, edit in edited)),)
    elif how is How.TWICE:
        yield (SendOnce(frozenset(filter(None, chain(*map(versions, edited))))),)
    else:
        yield from _respelt(how, edited)


def _respelt(how: How, edited: Sequence[Edited]) -> Ways:
    first = edited[0].edit
    section = _SECTIONS.get(first.subject, "messages")
    pairs = [(was, now) for was, now in map(versions, edited) if was and now]
    kinds = tuple(sorted({was.kind for was, _ in pairs}))
    # To send an order again is to take back the one that the app chose this time.
    risk: Risk = "review" if how in (How.ITEMS, How.BLOCKS) else "low"
    as_first_sent = list(keep(edited, _AS_FIRST_SENT[how], risk)) if section != "tools" else []

    if how is How.WHITESPACE and all(was.text.strip() == now.text.strip() for was, now in pairs):
        yield (StripWhitespace(section, kinds, _places(section, edited), *_ends(pairs)),)
    elif how is How.JSON:
        # A result may show a file that the model is to edit, so its JSON is left as it came.
        if section == "messages" and kinds != ("tool_use",):
            yield from as_first_sent
        if orders := learn_orders(_addressed(section, edited)):
            places = tuple(dict.fromkeys(order.block for order in orders))
            sent = _sent_at(section, places, edited[0].step.app)
            usual = tuple(in_usual_order(order, sent) for order in orders)
            yield (SortKeys(section, kinds, places, usual),)
    elif how is How.ITEMS:
        texts = list(dict.fromkeys((was.text, now.text) for was, now in pairs))
        if listings := learn_listings(texts[:SAMPLE]):
            yield (SortItems(section, kinds, _places(section, edited), listings),)
    elif how is How.BLOCKS and kinds == ("tool_result",):
        yield (SortResults(),)
    elif how is How.BLOCKS and (section == "system" or not as_first_sent):
        yield (_sort_blocks(section, edited),)
    yield from as_first_sent
    is_within_conversations = as_first_sent and all(step.previous for step, _ in edited)
    if not is_within_conversations and how not in (How.BLOCKS, How.CUT, How.ID):
        conversations = {
            each.conversation for s, _ in edited for each in (s, body_of(s).closest or s)
        }
        borrows = how in (How.URL, How.REASONING) and len(conversations) > 1
        yield (KeepSpelling(_firsts(pairs), _AS_FIRST_SENT[how], borrows),)


def _addressed(section: Section, edited: Sequence[Edited]) -> Iterator[tuple[str, Block, Block]]:
    """Each distinct pair of versions, with the address of the later."""
    seen = set()
    for step, own in groupby(edited, key=lambda each: each.step):
        fresh = [each for each in own if all(pair := versions(each)) and pair not in seen]
        layout = layout_of(step)
        address_of = dict(addresses(Draft(layout), section)) if fresh else {}
        for each in fresh:
            seen.add(pair := versions(each))
            if pair[0] and pair[1] and (address := address_of.get(layout.index(each.edit.new))):
                yield address, pair[0], pair[1]


def _sent_at(section: Section, places: Sequence[str], app: App) -> Counter[tuple[str, Block]]:
    """How often a sample of an app's requests holds each block at each of these addresses."""
    steps = [step for step in app.steps if step.body]
    drafts = (Draft(layout_of(step)) for step in steps[:: len(steps) // SAMPLE + 1])
    return Counter(
        (address, draft.blocks[at])
        for draft in drafts
        for at, address in addresses(draft, section)
        if address in places
    )


def _places(section: Section, edited: Sequence[Edited]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(address for address, _, _ in _addressed(section, edited)))


def _ends(pairs: Iterable[tuple[Block, Block]]) -> tuple[str, str]:
    """The white space that differs at the texts' start, and at their end."""
    leading, trailing = set[str](), set[str]()
    for was, now in pairs:
        old_start, _, old_end = was.text.partition(was.text.strip() or was.text)
        new_start, _, new_end = now.text.partition(now.text.strip() or now.text)
        leading.update(*(Counter(a) - Counter(b) for a, b in permutations((old_start, new_start))))
        trailing.update(*(Counter(a) - Counter(b) for a, b in permutations((old_end, new_end))))
    return "".join(sorted(leading)), "".join(sorted(trailing))


def _firsts(pairs: Iterable[tuple[Block, Block]]) -> dict[Block, Block]:
    """For each version of a block, the earliest. The pairs are earliest first."""
    firsts: dict[Block, Block] = {}
    for was, now in pairs:
        firsts.setdefault(now, firsts.setdefault(was, was))
    return firsts


def _sort_blocks(section: Section, edited: Sequence[Edited]) -> SortBlocks:
    starts, stops = [], []
    for step, edit in edited:
        layout = layout_of(step)
        opener = layout.system if section == "system" else layout.messages
        starts.append(layout.index(edit.new) - layout.index(opener))
        stops.append(starts[-1] + edit.added)
    return SortBlocks(section, min(starts), max(stops))


def _traced(misses: Sequence[Miss]) -> Iterator[Fault]:
    changes = {miss.step: describe(*miss.traced) for miss in misses if miss.traced}
    by_place = defaultdict(list)
    for miss in misses:
        place = re.sub(r"^(?!system|tools)(\w+)\[\d+\].*", r"\1", changes[miss.step].path)
        by_place[miss.step.sender, place].append(miss)
    for (sender, place), own in by_place.items():
        first = changes[own[0].step]
        yield Fault(
            first.cause,
            counted_place(sender, place),
            f"The prompt changes in {place}",
            "Keep {path} the same from call to call, and put what must change at the end of the "
            f"prompt. The place comes from a tracer's copy of the text. {UPPER_BOUND}",
            options=[Option(ReadAgain(own))],
            misses=own,
            breaks=[miss.step for miss in own],
            joins=[first.cause],
            evidence="counts",
            locate=partial(_change_at, changes, first),
            detail=IS_UPPER_BOUND,
        )


def _change_at(changes: Mapping[Step, Break], default: Break, step: Step) -> Break:
    return changes.get(step, default)
