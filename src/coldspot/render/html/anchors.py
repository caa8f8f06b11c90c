"""The addresses within a page. Each is made of what it names, and not of its place in a list."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import TypeVar

from xxhash import xxh3_64_hexdigest

from coldspot.link.heads import parse_key
from coldspot.model.charts import Conversation, MissedCall
from coldspot.model.report import Change, Finding

Key = TypeVar("Key", bound=Hashable)


def of_finding(finding: Finding) -> str:
    """Its last part changes with the app's prompt. The page's script can do without that part."""
    labels, _ = parse_key(finding.app_key)
    return f"{finding.cause}-{_digest(finding.place, labels)}.{_digest(finding.app_key)[:4]}"


def of_conversation(conversation: Conversation) -> str:
    return f"conversation-{_digest(conversation.key)}"


def of_change(change: Change) -> str:
    return f"change-{change.time:%Y%m%d-%H}-{_digest(change.app_key, change.app)}"


def of_row(kind: str, name: str | None) -> str:
    return f"{kind}-{_digest(name)}"


def of_miss(miss: MissedCall) -> str:
    return f"call-{_digest(miss.source, miss.number, miss.finding)}"


def unique(anchors: Iterable[tuple[Key, str]]) -> dict[Key, str]:
    """The anchors by their keys. One that is taken gets a number."""
    met, found = Counter[str](), {}
    for key, anchor in anchors:
        met[anchor] += 1
        found[key] = anchor if met[anchor] == 1 else f"{anchor}-{met[anchor]}"
    return found


def _digest(*parts: object) -> str:
    return xxh3_64_hexdigest(ascii(parts).encode())[:10]
