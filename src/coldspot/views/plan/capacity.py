"""How much cache a server of one's own needs, and what routing by prefix gains over round robin."""

from array import array
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import count
from math import inf

from xxhash import xxh3_64_intdigest

from coldspot.caches.request import Request
from coldspot.engine import Verdicts
from coldspot.link.steps import Step
from coldspot.model.calls import KEY_BYTES, Block, HashedPrompt
from coldspot.model.report import Capacity
from coldspot.views.plan.lru import HitCurve, LruCache, Match

BLOCK_CHARACTERS = 64
"""About 16 tokens, which is vLLM's block."""
IMBALANCE = 1.25
"""A replica with this many times the calls of the idlest one is busy."""

NO_REPLICAS = (
    "--replicas is left out. It needs a trace of block hashes, or the request bodies of a "
    "self-hosted model."
)


class PrefixRouter:
    """Sends a call to where its longest prefix went, and keeps the replicas about equally busy.

    A conversation's next turn always follows it. A prefix at which calls part again and again,
    such as a system prompt, is copied to the idlest replica once those that have it are busy.
    """

    def __init__(self, replicas: int) -> None:
        self._loads = [0] * replicas
        self._sent_to: list[int] = []
        self._homes: dict[int, list[int]] = {}
        """The replicas that have each prefix at which a call has parted from the others."""

    def route(self, match: Match | None) -> int:
        loads = self._loads
        replica = idlest = loads.index(min(loads))
        if match and (homes := self._homes.get(match.key)):
            replica = min(homes, key=loads.__getitem__)
            if loads[replica] > IMBALANCE * loads[idlest]:
                replica = idlest
                homes.append(idlest)
        elif match:
            replica = self._sent_to[match.call]
            self._homes[match.key] = [replica]
        loads[replica] += 1
        self._sent_to.append(replica)
        return replica


def hit_rates(prompts: Iterable[HashedPrompt], replicas: int | None) -> list[Capacity]:
    """A row for each size until more gains nothing, then one for no limit."""
    single, router, total = LruCache(), PrefixRouter(replicas or 1), 0
    in_turn, by_prefix = ([LruCache() for _ in range(replicas or 0)] for _ in range(2))
    for number, prompt in enumerate(prompts):
        total += prompt.tokens
        match = single.serve(prompt)
        if replicas:
            in_turn[number % replicas].serve(prompt)
            by_prefix[router.route(match)].serve(prompt)
    if not total:
        return []

    curves = [HitCurve(caches) for caches in ([single], in_turn, by_prefix) if caches]
    most = [curve.tokens_read(inf) / total for curve in curves]
    rows = []
    for size in (digit * 10**power for power in count(5) for digit in (1, 3)):
        rates = [curve.tokens_read(size) / total for curve in curves]
        rows.append(Capacity(size, *rates))
        if rates == most:
            break
    return [*rows, Capacity(None, *most)]


def notes(bare: int, causes: Collection[str]) -> Iterator[str]:
    """Of the calls that have no prompt, and the causes whose fix is a rewrite."""
    if bare:
        yield (
            f"{bare:,} of the self-hosted calls have no request body, so they cannot show how much "
            "cache they need. `coldspot run` and `coldspot proxy` log the bodies."
        )
    if causes:
        yield (
            f"No size of cache mends {' or '.join(sorted(causes))}, which caps these hit rates. "
            "`coldspot report` gives the fix."
        )


def hashed_prompts(
    steps: Sequence[Step], verdicts: Verdicts
) -> Iterator[tuple[Request, HashedPrompt]]:
    """Of those that have bodies."""
    keys_of = cache(_keys)
    for step in steps:
        request = verdicts.log.as_sent.requests.get(step)
        if request and request.total:
            keys = b"".join(map(keys_of, request.shown))
            block = request.total * KEY_BYTES / len(keys)
            yield request, HashedPrompt(keys, block, request.total)


def _keys(block: Block) -> bytes:
    """A key for each stretch of its text, so that two texts share all up to their difference."""
    stretches = max(1, round(block.size / BLOCK_CHARACTERS))
    starts = range(0, stretches * BLOCK_CHARACTERS, BLOCK_CHARACTERS)
    texts = [block.text[start : start + BLOCK_CHARACTERS] for start in starts[:-1]]
    texts.append(block.text[starts[-1] :])
    texts[0] = f"{block.kind} {block.role} {block.tag} {texts[0]}"
    hashes = (xxh3_64_intdigest(text.encode("utf-8", "surrogatepass")) for text in texts)
    return array("Q", hashes).tobytes()
