"""Judge what a fix did to a conversation, by its requests alone. It knows nothing of coldspot."""

from typing import NamedTuple

from tests.fixes.guarantees.oracle import rules
from tests.fixes.guarantees.oracle.calls import conversation
from tests.fixes.guarantees.oracle.risks import RISKS, risky_changes

SHOWN = 400
"""Characters of each text in a failure's message, from a little before the two differ."""
RISK_TABLE = "the risk table"
# One harm can break several rules. The one that says most about it comes first.
RULES = {
    "rule 6: it never mixes conversations": rules.keeps_conversations_apart,
    "rule 2: text moves whole": rules.moves_text_whole,
    "no text moves into what the provider keeps": rules.adds_nothing_to_kept_state,
    "rule 4: text keeps its role": rules.keeps_roles,
    "rule 1: it touches only the place where it was learnt": rules.touches_only_its_place,
    "rule 3: text moves no further than it must": rules.moves_no_further_than_it_must,
    "rule 5: it never breaks what was intact": rules.keeps_what_was_intact,
}


class Breach(NamedTuple):
    call: int
    rule: str
    why: str
    expected: object
    arrived: object

    def __str__(self):
        texts = str(self.expected), str(self.arrived)
        differing = (at for at, (a, b) in enumerate(zip(*texts, strict=False)) if a != b)
        start = max(0, next(differing, min(map(len, texts))) - SHOWN // 4)
        expected, arrived = (_excerpt(text, start) for text in texts)
        texts = f"  expected: {expected}\n  arrived:  {arrived}"
        return f"call {self.call} breaks {self.rule}: {self.why}\n{texts}"


def breaches(facts, requests, risk):
    """The first breach of each call that has one. A request is (body, spots, arrived body)."""
    firsts = (next(_breaches(call, risk), None) for call in conversation(facts, requests))
    return [Breach(number, *first) for number, first in enumerate(firsts) if first]


def _breaches(call, allowed):
    for rule, check in RULES.items():
        for breach in check(call):
            yield rule, *breach
    for risk, why, *texts in risky_changes(call):
        if RISKS.index(risk) > RISKS.index(allowed):
            yield RISK_TABLE, f"{why}, which is `{risk}` and not `{allowed}`", *texts


def _excerpt(text, start):
    shown = "…" * bool(start) + text[start : start + SHOWN] + "…" * bool(text[start + SHOWN :])
    return shown.replace("\n", "\n" + " " * 12)
