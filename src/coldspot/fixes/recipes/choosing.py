"""Which rows make a fault's fixes, and which fixes those rows then stand for."""

from typing import NamedTuple

from coldspot.fixes.draft import Draft
from coldspot.fixes.fix import Fix, Fixes
from coldspot.fixes.recipes.rows import Client, Recipe, book
from coldspot.fixes.recipes.settings import DropTimeOfDay, MarkReplies
from coldspot.fixes.recipes.tasks import FixedRequest, Task
from coldspot.link.layout import Layout


class ChosenRows(NamedTuple):
    fixed: FixedRequest
    rows: dict[Recipe, Task]
    """In order, each with the task that it was chosen for."""
    remarks: list[str]
    fixes: Fixes
    """What the rows do."""


def choose(fixes: Fixes, of_the_app: Fixes, layout: Layout) -> ChosenRows | None:
    """None unless the rows account for every task, since a part would not earn the saving.

    They are chosen for the whole app. So where one setting mends two faults, both are given it,
    and neither is given another that would overwrite it.
    """
    name = layout.call.framework or ""
    client = book().clients[name]
    fixes = _in_its_terms(fixes, client, layout)
    fixed = FixedRequest(_in_its_terms(of_the_app, client, layout), layout)
    own, every = fixed.tasks(fixes), fixed.tasks(fixed.fixes)
    rivals = set(every).intersection(client.one_of)
    if len(rivals) > 1 and not rivals.isdisjoint(own):
        return None

    at_hand = {row: task for task in every if task and (row := book().row(task, name, fixed))}
    rows: dict[Recipe, Task] = {}
    for task in own:
        direct = book().row(task, name, fixed)
        able = [row for row in at_hand if row is direct or task in (*row.also, *row.skips)]
        if not able:
            return None
        widest = max(able, key=lambda row: (len(row.also), row is not direct))
        rows[widest] = at_hand[widest]
    if not rows:
        return None

    done = {task for row in rows for task in (*row.tasks, *row.also)}
    made = [fix for fix in fixes if done.intersection(fixed.tasks((fix,)))]
    unasked = dict.fromkeys(task for row in rows for task in row.also if task not in every)
    extras = [fix for task in unasked for fix in fixed.marker_for(task)]
    remarks = fixed.remarks(fixes) + ([] if done.issuperset(own) else ["skips"])
    return ChosenRows(fixed, rows, remarks, (*map(fixed.as_done, made), *extras))


def _in_its_terms(fixes: Fixes, client: Client, layout: Layout) -> Fixes:
    """The fixes, with a setting of the client's own in the place of each that it stands in for."""
    settings: list[DropTimeOfDay | MarkReplies] = []
    if client.clock:
        settings.append(DropTimeOfDay(client.clock))
    if client.marked_replies:
        settings.append(MarkReplies(client.marked_replies))

    def translated(fix: Fix) -> Fix:
        return next((each for each in settings if each.stands_in_for(fix, Draft(layout))), fix)

    return tuple(dict.fromkeys(map(translated, fixes)))
