"""An app's own text for one call: fixed sections, with its spots between them."""

import random

from tests.fixes.guarantees.made_up import texts
from tests.fixes.guarantees.made_up.apps import MACHINE_KINDS
from tests.fixes.guarantees.made_up.texts import FENCES, LANGUAGES
from tests.fixes.guarantees.oracle.calls import Spot

SECTIONS = 3
SENTENCES = {"system": 17, "user": 5}
"""In each paragraph. The system prompt is over every route's minimum for a cache."""
FORGED = 5000
"""No conversation counts this far, so a forged value is never a real one."""


def template(app, role, spots):
    """The app's text in this role. `spots` has one for each of its changes."""
    language = LANGUAGES[app.language]
    own = [pair for pair in zip(app.changes, spots, strict=True) if pair[0].role == role]
    own.sort(key=lambda pair: pair[0].wrap == "heading")  # So that nothing else is under it.
    pieces = [texts.sentence(language, (app.seed, role))] * (app.seed % 2)
    for slot in range(SECTIONS + 1):
        pieces += [spot.text for change, spot in own if change.slot == slot]
        if slot < SECTIONS:
            pieces.append(_section(app, role, slot))
    return ("\n\n" if app.seed % 3 else "\n").join(pieces)


def _section(app, role, number):
    language, seed = LANGUAGES[app.language], (app.seed, role, number)
    first, *others = (texts.paragraph(language, (seed, n), SENTENCES[role]) for n in range(4))
    heading = f"## {texts.sentence(language, seed, 3)[:-1]}"
    example = texts.furniture(language, seed, lookalikes(app, 0))
    return "\n".join([heading, first, example, *others])


def lookalikes(app, n):
    """Lines that start as the app's changing ones do."""
    language = LANGUAGES[app.language]
    kinds = [change.kind for change in app.changes if change.kind in MACHINE_KINDS] or ["time"]
    return [_line(language, kind, texts.value(language, kind, FORGED + n)) for kind in kinds]


def forgery(app, n):
    """The app's spots with other values, each between the lines that it has in the real prompt."""
    spots = [spot(app, change, FORGED + n, 0) for change in app.changes]
    copies = []
    for change, each in zip(app.changes, spots, strict=True):
        before, _, after = template(app, change.role, spots).partition(each.text)
        copies += [*before.strip().split("\n")[-1:], each.text, after.strip().split("\n")[0]]
    return "\n".join(copies)


def spot(app, change, user, call, is_hostile=False):
    """A hostile user puts words where a number belongs, and closes a fence from inside."""
    language, kind = LANGUAGES[app.language], change.kind
    step = {"call": call, "second call": call // 2, "conversation": 0}[change.pace]
    n, within = 10 * user + step, change.pace != "conversation" and app.calls > 1
    seed, label = (app.seed, kind, n), texts.label(language, kind)
    name = f"{kind}_data"
    owner = name if user < FORGED else f"forged {name}"

    if kind == "list":
        content = f"{label}:\n{texts.ranking(language, (app.seed, owner), seed)}"
    elif kind == "json":
        content = texts.json_line(owner, seed)
    elif kind == "text" and change.wrap:
        content = f"{texts.paragraph(language, seed, 2)}\n\n{texts.sentence(language, seed)}"
        if is_hostile and change.wrap in FENCES:
            end = texts.fence(language, change.wrap, name)[1]
            content = "\n".join([content, end, *lookalikes(app, n), f"{content[:40]}!"])
    elif kind == "text" or (is_hostile and not within and kind in ("number", "id")):
        content, kind = _line(language, kind, texts.sentence(language, seed)), "text"
    else:
        content = _line(language, kind, texts.value(language, kind, n))

    fixed = texts.sentence(language, (app.seed, name))
    if change.wrap == "heading":
        content = f"## {label}\n{content}"
    elif change.wrap == "sentences":
        content = f"{fixed} {content}. {fixed}"
    elif change.wrap:
        first, last = texts.fence(language, change.wrap, name)
        inside = [fixed, content] if random.Random(app.seed).random() < 0.5 else [content]
        content = "\n".join([first, *inside, last])
        kind = "text" if kind in MACHINE_KINDS else kind
    return Spot(name, content, kind, within)


def _line(language, kind, value):
    return f"{texts.label(language, kind)}: {value}"
