"""Reading a rewritten body gives the rewritten outline, and the API would take it."""

import json
from random import Random

import pytest

from coldspot.apis import exchange_call
from coldspot.apis.blocks import sorted_keys
from coldspot.apis.rejections import can_mark, rejections, takes_system_message
from coldspot.apis.rewriting import Rewriter
from coldspot.model.calls import InputError, Sent, block
from coldspot.model.rewrites import (
    Insert,
    Mark,
    Outline,
    Remove,
    Reorder,
    Replace,
    SetAutomatic,
    Split,
    Unmark,
)
from coldspot.providers import Catalog
from tests.support.conversations import WAYS, conversation

CATALOG = Catalog()
SEEDS = 40


def read(sent):
    return exchange_call(sent.body, None, url=sent.url, headers=sent.headers)


class Chooser:
    """Makes rewrites that an API should take, one after another, and keeps their outline."""

    def __init__(self, random, call):
        self.random, self.api = random, call.route.api
        self.rules = CATALOG.rules(call.model, call.route)
        self.outline, self.rewrites = Outline.of(call.prompt), []
        self.blocks = self.outline.blocks

    def do(self, *rewrites):
        for rewrite in rewrites:
            rewrite.apply(self.outline)
            self.rewrites.append(rewrite)

    def pick(self, kinds, roles=("tools", "system", "user", "assistant")):
        fits = [at for at, b in enumerate(self.blocks) if b.kind in kinds and b.role in roles]
        return self.random.sample(fits, min(len(fits), 1))

    def cuts(self, at):
        text = self.blocks[at].text
        return range(len(text) - len(text.lstrip()) + 1, len(text.rstrip()))

    def mark(self):
        """All markers get one lifetime, and there are never more than four."""
        outline, long = self.outline, bool(self.rules.long) and self.random.random() < 0.5
        fits = [
            n for n in range(len(self.blocks)) if can_mark(self.blocks, n, self.api, self.rules)
        ]
        if not fits:
            return
        self.do(
            *map(Unmark, [at for n, at in enumerate(outline.markers) if n > 1 or at not in fits])
        )
        self.do(*[Mark(at, long) for at in [*outline.markers, self.random.choice(fits)]])
        if self.rules.implicit:
            root_long = bool(self.rules.long) and self.random.random() < 0.5
            self.do(SetAutomatic(self.random.choice([None, False]), root_long))
        elif self.rules.root_marker and self.random.random() < 0.5:
            self.do(SetAutomatic(True, long))
        else:
            self.do(SetAutomatic(None))

    def unmark(self):
        self.do(*map(Unmark, list(self.outline.markers)[:1]))

    def split(self):
        for at in self.pick(["text"]):
            if cuts := self.cuts(at):
                self.do(Split(at, self.random.choice(cuts)))

    def reword(self):
        for at in self.pick(["text"]):
            self.do(Replace(at, block("text", self.blocks[at].role, f"{self.blocks[at].text} é")))

    def sort_keys(self):
        for at in self.pick(["tool", "tool_use", "tool_result"]):
            self.do(Replace(at, sorted_keys(self.blocks[at])))

    def rename_call(self):
        for call in self.pick(["tool_use"]):
            tag = self.blocks[call].tag
            for at, b in enumerate(self.blocks):
                if tag and b.tag == tag and b.kind in ("tool_use", "tool_result"):
                    self.do(Replace(at, block(b.kind, b.role, b.text, f"{tag}x", b.size)))

    def shuffle_tools(self):
        count = sum(each.kind == "tool" for each in self.blocks)
        self.do(*[Reorder(0, tuple(self.random.sample(range(count), count)))] * bool(count))

    def take_out_and_put_back(self):
        for at in self.pick(["tool", "text", "thinking", "tool_use", "tool_result", "media"]):
            taken = self.blocks[at]
            self.do(Remove(at), Insert(at, (taken,)))

    def add_text(self):
        for at in self.pick(["text"], ["system", "user"]):
            words = block("text", self.blocks[at].role, f"New {self.random.random()}")
            self.do(Insert(at + self.random.randrange(2), (words,)))

    def move(self):
        for at in self.pick(["text"], ["system"]):
            cuts = self.cuts(at)
            if cuts and self.blocks[-1].role == "user":
                as_system = (
                    takes_system_message(self.api, self.rules) and self.random.random() < 0.5
                )
                start = self.random.choice([0, self.random.choice(cuts)])
                text = self.blocks[at].text
                moved = block("text", "system" if as_system else "user", text[start:])
                self.do(Insert(len(self.blocks), (moved,)))
                self.do(Replace(at, block("text", "system", text[:start])) if start else Remove(at))


STEPS = [
    *(Chooser.mark, Chooser.unmark, Chooser.split, Chooser.reword, Chooser.sort_keys),
    *(Chooser.rename_call, Chooser.shuffle_tools, Chooser.take_out_and_put_back),
    *(Chooser.add_text, Chooser.move),
]


def check_square(rewriter, sent, chooser):
    rewritten = rewriter.apply(sent, chooser.rewrites)
    call = read(rewritten)
    assert Outline.of(call.prompt) == chooser.outline
    assert rejections(call, chooser.rules) == []
    return rewritten


@pytest.mark.parametrize("way", WAYS)
def test_random_rewrites_of_generated_requests(way):
    for seed in range(SEEDS):
        random, rewriter = Random(seed), Rewriter(CATALOG)
        sent = random.choice(conversation(random, WAYS[way]))
        # Each round starts from the last one's body, and so meets markers that are there already.
        for _ in range(3):
            chooser = Chooser(random, read(sent))
            for step in random.choices(STEPS, k=4):
                if step is not Chooser.take_out_and_put_back or not chooser.rewrites:
                    step(chooser)
            sent = check_square(rewriter, sent, chooser)


def without(sent, rewriter, indices):
    return rewriter.apply(sent, [Remove(at) for at in sorted(indices, reverse=True)])


@pytest.mark.parametrize("way", WAYS)
def test_what_a_client_dropped_comes_back_as_it_was(way):
    for seed in range(SEEDS // 2):
        rewriter = Rewriter(CATALOG)
        requests = conversation(Random(seed), WAYS[way])
        whole = requests[-1]
        blocks = Outline.of(read(whole).prompt).blocks
        start, stop = (len(Outline.of(read(each).prompt).blocks) for each in requests[:3:2])
        trimmed = without(whole, rewriter, range(start, stop))
        thoughts = [at for at, each in enumerate(blocks) if each.kind == "thinking"]
        thoughtless = without(whole, rewriter, thoughts)
        rewriter.remember(whole)

        restored = rewriter.apply(trimmed, [Insert(start, tuple(blocks[start:stop]))])
        assert json.loads(restored.body) == json.loads(whole.body)
        restored = rewriter.apply(thoughtless, [Insert(at, (blocks[at],)) for at in thoughts])
        assert json.loads(restored.body) == json.loads(whole.body)


def recorded_requests(shared_data):
    for path in sorted(shared_data.glob("recordings/*/*.jsonl")):
        for line in map(json.loads, path.read_bytes().splitlines()):
            sent = Sent(line["url"], {}, json.dumps(line["request"]).encode())
            try:
                yield sent, read(sent)
            except InputError:
                continue


def test_every_recorded_request(shared_data):
    requests = list(recorded_requests(shared_data))
    assert len(requests) > 300
    for seed, (sent, call) in enumerate(requests):
        for step in Random(seed).sample(STEPS, 4):
            chooser = Chooser(Random(seed), call)
            step(chooser)
            check_square(Rewriter(CATALOG), sent, chooser)
