"""Find a list inside a text, from versions of that text that have its items in other orders."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, product

from coldspot.fixes.spans import Locator, Words, anchor_after, anchor_before
from coldspot.link.text import common_ends

GAP = "\0"
"""Stands in a text for a part that changes. No list is found by the words beyond it."""
MOST_LISTS = 8
"""Bounds the work, like the next two."""
_TRIES, _REACH = 8, 2000
"""Places at which a list may begin or end, and the characters that are searched for them."""
_SEPARATORS = ("\n\n", "\n{}", "\n", "; ", ", ", ",")
"""Longer ones first, so that an item of several lines stays whole. {} is the list's first word."""
_EDGE = re.compile(r"[\n\[\]:.(]|$")


class ListLocator(Locator, frozen=True):
    after: str
    before: str
    """The words on either side of the list. Empty: the start, or the end, of the block."""
    separator: Words

    def sort(self, text: str) -> str:
        start = text.find(self.after) + len(self.after)
        stop = text.find(self.before, start) if self.before else len(text)
        if stop <= start or (self.after and text.count(self.after) != 1):
            return text
        return text[:start] + _sorted(text[start:stop], self.separator) + text[stop:]


def learn_listings(pairs: Sequence[tuple[str, str]]) -> tuple[ListLocator, ...]:
    """The widest difference comes first: two orders can begin or end alike by chance."""
    listings: list[ListLocator] = []
    for was, now in sorted(_with_the_first(pairs), key=lambda pair: sum(common_ends(*pair))):
        for listing in listings:
            was, now = listing.sort(was), listing.sort(now)
        if was != now and len(listings) < MOST_LISTS and (found := _listing(was, now)):
            listings.append(found)
    return tuple(listings)


def _with_the_first(pairs: Sequence[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    firsts: dict[int, str] = {}
    for was, now in pairs:
        yield was, now
        yield firsts.setdefault(len(was), was), now


def _listing(was: str, now: str) -> ListLocator | None:
    head, tail = common_ends(was, now)
    starts = [match.end() for match in _EDGE.finditer(was, max(0, head - _REACH), head)][:-1]
    starts = [*starts[::-1][:_TRIES], 0]
    starts += [start + 1 for start in starts if was[start : start + 1] == " "]
    stops = [match.start() for match in islice(_EDGE.finditer(was, len(was) - tail), _TRIES)]
    for form, start, stop in product(_SEPARATORS, starts, stops):
        separator = form.format("".join(was[start:stop].split(maxsplit=1)[:1]))
        ours, theirs = _sorted(was[start:stop], separator), _sorted(now[start:stop], separator)
        if ours == theirs:
            after = anchor_after(was, start).rpartition(GAP)[2]
            return ListLocator(after, anchor_before(was, start, stop).partition(GAP)[0], separator)
    return None


def _sorted(text: str, separator: str) -> str:
    """A separator that goes on into the next item, such as a line break and a dash, opens each."""
    if separator.startswith("\n") and separator.strip():
        first, *items = f"\n{text}".split(separator)
        return separator.join([first, *sorted(items)])[1:]
    return separator.join(sorted(text.split(separator)))
