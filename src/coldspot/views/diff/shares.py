"""One fault's part in all that the chosen fixes do to a request."""

from functools import cache
from operator import attrgetter

from coldspot.fixes import edit, mark
from coldspot.fixes.draft import Draft
from coldspot.fixes.fix import Fixes
from coldspot.link.steps import Step, body_of, layout_of
from coldspot.views.diff.changes import RequestChange, changes


def fault_changes(step: Step, own: Fixes, beside: Fixes) -> list[RequestChange]:
    """What a fault's `own` fixes change in a call. `beside` are all that are made in its app.

    As in the advice, each fix is shown on top of those that apply before it, and a marker that a
    later fix puts back as it was sent is left out. So where one fault moves a clock and another
    adds a marker, the second shows its marker before the moved clock.
    """
    if not (own and step.body):
        return []
    ordered = tuple(sorted(dict.fromkeys((*beside, *own)), key=attrgetter("stage")))

    @cache
    def with_first(count: int) -> Draft:
        return _drafted(step, ordered[:count])

    lasting = {change.path for change in changes(with_first(0), with_first(len(ordered)))}
    return [
        change
        for at, fix in enumerate(ordered)
        if fix in own
        for change in changes(with_first(at), with_first(at + 1))
        if not change.is_marker or (step.rules.takes_markers and change.path in lasting)
    ]


def _drafted(step: Step, fixes: Fixes) -> Draft:
    """The call with these fixes made. One may build on what it did to the calls before it."""
    chain = [step]
    while fixes and (closest := body_of(chain[-1]).closest):
        if closest.conversation != step.conversation:
            break
        chain.append(closest)
    edited = marked = None
    for each in reversed(chain):
        edited = Draft(layout_of(each), each, edited)
        edit(edited, fixes)
        marked = mark(edited.branch(marked), fixes).draft
    assert marked
    return marked
