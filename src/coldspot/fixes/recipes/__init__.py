"""A fix in the terms of the framework that the user's code calls. The words are in `book/`."""

from coldspot.fixes.draft import Draft
from coldspot.fixes.fix import Fixes
from coldspot.fixes.moving import MoveText
from coldspot.fixes.recipes.choosing import ChosenRows, choose
from coldspot.fixes.recipes.rows import Client, book
from coldspot.fixes.recipes.tasks import FixedRequest
from coldspot.fixes.recipes.words import filled_in
from coldspot.link.layout import Layout
from coldspot.model.calls import Call

_NODE_FILES = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")


def recipe(fixes: Fixes, of_the_app: Fixes, layout: Layout) -> str | None:
    """The words and the code for one fault's fixes, given a request that has the fault.

    Where the framework has no way to make them, the words point to `use_fixes`, if that can.
    """
    client = _client(layout.call)
    if not (fixes and client):
        return None
    if choice := choose(fixes, of_the_app, layout):
        return filled_in(_text(choice, client), choice.fixed, client)
    if not _can_use_fixes(fixes, client, layout):
        return None
    # Its markers are placed for the text as the app's other fixes leave it.
    needed = (*fixes, *(fix for fix in of_the_app if isinstance(fix, MoveText)))
    is_review = any((fix.risk_in(Draft(layout)) or fix.least_risk) == "review" for fix in needed)
    text = book().remarks["no_recipe_at_review" if is_review else "no_recipe"].strip()
    return filled_in(text, FixedRequest(of_the_app, layout), client)


def stands_for(fixes: Fixes, of_the_app: Fixes, layout: Layout) -> Fixes:
    """The fixes that following `recipe` really makes. Its saving is theirs.

    A setting that caches the history may mark the system prompt too, so `(MarkLast(),)` can give
    `(MarkLast(), MarkShared("system", 1))`. With no such setting, they are the fixes given.
    """
    choice = choose(fixes, of_the_app, layout) if _client(layout.call) else None
    return choice.fixes if choice else fixes


def _client(call: Call) -> Client | None:
    """None for a call from another language, whose SDKs have the same names as Python's."""
    client = book().clients.get(call.framework or "")
    if not client or (call.route.agent and client.language != "shell"):
        return None
    is_node = (call.origin or "").rpartition(":")[0].endswith(_NODE_FILES)
    return None if is_node and client.language != "javascript" else client


def _text(choice: ChosenRows, client: Client) -> str:
    texts = [f"{book().preface(task)} {row.text}".strip() for row, task in choice.rows.items()]
    opening = f"In {client.name}, with {client.holds}:" if client.holds else f"In {client.name}:"
    remarks = [book().remarks[name] for name in choice.remarks]
    return "\n\n".join([f"{opening} {texts[0]}", *texts[1:], *remarks])


def _can_use_fixes(fixes: Fixes, client: Client, layout: Layout) -> bool:
    is_through_boto3 = client.uses_boto3 and layout.call.route.api == "converse"
    is_signed = layout.rules.provider == "bedrock" and not is_through_boto3
    are_live = all(fix.is_in_request and not fix.needs_history for fix in fixes)
    return client.language == "python" and are_live and not is_signed
