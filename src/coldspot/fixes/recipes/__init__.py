"""A fix in the terms of the framework that the user's code calls. The words are in `book/`."""

from string import Template

from coldspot.fixes.fix import Fixes
from coldspot.fixes.recipes.rows import Row, book
from coldspot.fixes.recipes.tasks import Plan, Task
from coldspot.fixes.recipes.words import words
from coldspot.link.layout import Layout


def recipe(fixes: Fixes, of_the_app: Fixes, layout: Layout) -> str | None:
    """The words and the code for one fault's fixes, given a request that has the fault."""
    name = layout.call.framework or ""
    client = book().clients.get(name)
    if not (fixes and client) or layout.call.route.agent:
        return None
    plan = Plan(of_the_app, layout)
    rows = _rows(fixes, plan, name)
    if not rows:
        return None
    texts = [f"{book().preface(task)} {row.text}".strip() for task, row in rows.items()]
    remarks = [book().remarks[remark] for remark in plan.remarks(fixes)]
    opening = f"In {client.name}, with {client.holds}:" if client.holds else f"In {client.name}:"
    whole = "\n\n".join([f"{opening} {texts[0]}", *texts[1:], *remarks])
    paragraphs = Template(whole).substitute(words(plan, client)).split("\n\n")
    return "\n\n".join(p if p.startswith(" ") else p.replace("\n", " ") for p in paragraphs)


def _rows(fixes: Fixes, plan: Plan, client: str) -> dict[Task, Row]:
    """A row for each task that no other row does too.

    None at all unless every task has one, since a part would not earn the saving.
    """
    tasks = plan.tasks(fixes)
    rows = {task: row for task in tasks if task and (row := book().row(task, client, plan))}
    done_too = {task for row in rows.values() for task in row.also}
    rivals = set(plan.tasks(plan.fixes)).intersection(book().clients[client].one_of)
    if not set(tasks) <= {*rows, *done_too} or (len(rivals) > 1 and not rivals.isdisjoint(tasks)):
        return {}
    return {task: row for task, row in rows.items() if task not in done_too}
