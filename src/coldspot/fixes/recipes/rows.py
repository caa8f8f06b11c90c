"""The recipes' words, as the files in `book/` hold them.

In a row's text, a paragraph that is indented by four spaces is code. Every name that the code
takes from its reader stands between backticks in the words. `words.py` fills in the rest.
"""

import re
from functools import cache
from pathlib import Path
from typing import Literal

from msgspec import Struct, toml
from msgspec.structs import replace

from coldspot.fixes.recipes.tasks import CLOSING, FixedRequest, Form, Task


class Client(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    """As a sentence spells it."""
    holds: str = ""
    """What all its rows expect the reader to have in hand."""
    language: Literal["python", "javascript", "shell"] = "python"
    uses_boto3: bool = False
    """For Converse. Any other way to Bedrock signs a request before it can be rewritten."""
    clock: str = ""
    """A pattern for the time that it writes into a prompt, with the time of day as its group."""
    marked_replies: tuple[str, ...] = ()
    """Patterns for the replies of its own making that its one switch marks."""
    no_closing_message: str = ""
    """A pattern for the models that take a closing system message, and get none from it."""
    one_of: tuple[Task, ...] = ()
    """The tasks whose rows would overwrite each other."""


class Recipe(Struct, frozen=True, forbid_unknown_fields=True):
    tasks: tuple[Task, ...]
    """It does any one of these."""
    text: str
    clients: tuple[str, ...] = ()
    """Empty: those of its file."""
    apis: tuple[str, ...] = ()
    """Empty: any."""
    needs: Form | None = None
    also: tuple[Task, ...] = ()
    """The markers that it sets besides, asked or not."""
    skips: tuple[Task, ...] = ()
    """The tasks that the client has no setting for, and without which the row is worth giving."""


class Book(Struct, frozen=True, forbid_unknown_fields=True):
    clients: dict[str, Client] = {}
    prefaces: dict[str, str] = {}
    """What to do before a task's row. A key is one or more tasks, with spaces between them."""
    remarks: dict[str, str] = {}
    recipe: list[Recipe] = []

    def row(self, task: Task | None, client: str, fixed: FixedRequest) -> Recipe | None:
        """The first that does this task in this client, for a request like this one."""
        models, clock = self.clients[client].no_closing_message, self.clients[client].clock
        if task in CLOSING and models and re.search(models, fixed.rules.model):
            return None
        if task == "split_system" and clock and re.search(clock, fixed.system):
            return None  # The reader cannot cut out what the framework writes.
        rows = (row for row in self.recipe if task in row.tasks and client in row.clients)
        rows = (row for row in rows if not row.apis or fixed.api in row.apis)
        return next((row for row in rows if row.needs in (None, *fixed.forms)), None)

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
