"""The recipes' words, as the files in `book/` hold them.

In a row's text, a paragraph that is indented by four spaces is code. Every name that the code
takes from its reader stands between backticks in the words. `$names` come from `words.py`.
"""

import re
from functools import cache
from pathlib import Path
from typing import Literal

from msgspec import Struct, toml
from msgspec.structs import replace

from coldspot.fixes.recipes.tasks import CLOSING, Form, Plan, Task


class Client(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    """As a sentence spells it."""
    holds: str = ""
    """What all its rows expect the reader to have in hand."""
    language: Literal["python", "javascript"] = "python"
    no_closing_message: str = ""
    """A pattern for the models that take a closing system message, and get none from it."""
    one_of: tuple[Task, ...] = ()
    """The tasks whose rows would overwrite each other."""


class Row(Struct, frozen=True, forbid_unknown_fields=True):
    tasks: tuple[Task, ...]
    """It does any one of these."""
    text: str
    clients: tuple[str, ...] = ()
    """Empty: those of its file."""
    apis: tuple[str, ...] = ()
    """Empty: any."""
    needs: Form | None = None
    also: tuple[Task, ...] = ()
    """What it does besides, asked or not."""


class Book(Struct, frozen=True, forbid_unknown_fields=True):
    clients: dict[str, Client] = {}
    prefaces: dict[str, str] = {}
    """What to do before a task's row. A key is one or more tasks, with spaces between them."""
    remarks: dict[str, str] = {}
    recipe: list[Row] = []

    def row(self, task: Task | None, client: str, plan: Plan) -> Row | None:
        """The first that does this task in this client, for a request like the plan's."""
        models = self.clients[client].no_closing_message
        if task in CLOSING and models and re.search(models, plan.rules.model):
            return None
        rows = (row for row in self.recipe if task in row.tasks and client in row.clients)
        rows = (row for row in rows if not row.apis or plan.api in row.apis)
        return next((row for row in rows if row.needs in (None, *plan.forms)), None)

    def preface(self, task: Task) -> str:
        return next((words for tasks, words in self.prefaces.items() if task in tasks.split()), "")


@cache
def book() -> Book:
    whole = Book()
    for path in sorted(Path(__file__).with_name("book").glob("*.toml")):
        part = toml.decode(path.read_bytes(), type=Book)
        whole.clients.update(part.clients)
        whole.prefaces.update(part.prefaces)
        whole.remarks.update(part.remarks)
        for row in part.recipe:
            whole.recipe.append(replace(row, clients=row.clients or tuple(part.clients)))
    return whole
