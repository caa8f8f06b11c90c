"""Give each app a name that a person would recognise, and that no other app has."""

from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from coldspot.link.steps import App, layout_of

LONGEST_NAME = 60
"""Characters, so that a name fits a line of the report."""
_OPENING_WORDS = 40
"""Characters of the system prompt."""
_NAMING_LABELS = ("app", "team", "service", "client", "project", "agent")


class Description(NamedTuple):
    labels: str
    origin: str
    opening: str
    model: str


def describe(app: App) -> Description:
    return Description(_labels(app), _origin(app), _opening(app), _model(app))


def name_apps(apps: Sequence[App], descriptions: Sequence[Description]) -> None:
    plain = _unique([[each.labels, each.origin, each.model] for each in descriptions])
    quoting = _unique([list(each) for each in descriptions])
    for app, plain_name, name in zip(apps, plain, quoting, strict=True):
        app.plain_name, app.name = plain_name, name


def _unique(descriptions: list[list[str]]) -> list[str]:
    """Of each app's descriptions, take as many as it needs to stand apart. Then number them."""
    own = [list(filter(None, each)) or ["calls"] for each in descriptions]
    names = [each[0] for each in own]
    for depth in (1, 2):
        clashes = Counter(names)
        details = Counter(
            (name, *each[depth : depth + 1]) for name, each in zip(names, own, strict=True)
        )
        for at, each in enumerate(own):
            name = names[at]
            if len(each) > depth and details[name, each[depth]] < clashes[name]:
                names[at] = f"{name}, {each[depth]}"

    taken: set[str] = set()
    numbers: Counter[str] = Counter()
    for at, name in enumerate(names):
        unique = _cut(name, LONGEST_NAME)
        while unique in taken:
            numbers[name] += 1
            suffix = f" ({numbers[name] + 1})"
            unique = _cut(name, LONGEST_NAME - len(suffix)) + suffix
        taken.add(unique)
        names[at] = unique
    return names


def _cut(text: str, length: int) -> str:
    text = " ".join(text.split())
    if len(text) <= length:
        return text
    words = text[:length].rpartition(" ")[0]
    return (words if len(words) > length // 2 else text[: length - 1]).rstrip(",") + "…"


def _labels(app: App) -> str:
    values = [app.labels[name] for name in _NAMING_LABELS if name in app.labels]
    return " / ".join(dict.fromkeys(values))


def _origin(app: App) -> str:
    origin = app.steps[0].call.origin or ""
    return PurePosixPath(origin.rpartition(":")[0]).name if not app.lone else ""


def _model(app: App) -> str:
    if app.lone:
        return "one-off calls"
    return " on ".join(filter(None, (app.steps[0].rules.model, app.labels.get("scope"))))


def _opening(app: App) -> str:
    """The first line of the system prompt that the app's first and last calls both have."""
    layouts = list(map(layout_of, app.steps.with_bodies))
    if app.lone or not layouts or not layouts[0].prompt.quotable:
        return ""
    first, last = (
        "\n".join(each.text for each in layout.blocks[layout.system + 1 : layout.messages])
        for layout in (layouts[0], layouts[-1])
    )
    lines = [line for line in map(str.strip, first.splitlines()) if any(map(str.isalpha, line))]
    stable = (line for line in lines if line[:_OPENING_WORDS] in last)
    return _cut(next(stable, ""), _OPENING_WORDS)
