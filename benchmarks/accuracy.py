"""Replay real recordings through `coldspot explain`, and score it against the providers' bills."""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks import SHARED_DATA
from coldspot.logs import read
from coldspot.providers import Catalog
from tests.support.command import coldspot_json

CLAUDE_TARGET = 0.95
# The first row whose words are all in a call's URL and model names its provider.
PROVIDERS = {
    "OpenRouter": ["openrouter"],
    "Bedrock, Claude": ["bedrock", "claude"],
    "Bedrock, others": ["bedrock"],
    "Anthropic": ["claude"],
    "Gemini": ["gemini"],
    "DeepSeek": ["deepseek"],
    "OpenAI, GPT-5.6": ["gpt-5.6"],
    "OpenAI, earlier": ["openai"],
    "Others": [],
}


class Scored(NamedTuple):
    billed_read: int
    predicted_read: int | None
    billed_usd: float
    predicted_usd: float
    continues: bool = False


def provider_of(line, call):
    named = f"{line['url']} {call['model']}"
    return next(name for name, words in PROVIDERS.items() if all(word in named for word in words))


def explain(path):
    """The calls in the order of their lines."""
    calls = coldspot_json("explain", path)["calls"]
    return sorted(calls, key=lambda call: int(call["source"].rpartition(":")[2]))


def score(explained, call, catalog):
    """Both sides at the same rates, a write at the mix of lifetimes that the call bought.

    A call with no prediction is scored as if no caching had been predicted.
    """
    billed, predicted = call.usage, explained["predicted"]
    rates = catalog.rates(call, billed.input)
    read = predicted and predicted["cache_read"]
    if rates is None:
        return Scored(billed.read, read, 0, 0)
    write = predicted["cache_write"] if predicted else 0
    long = billed.write_long / billed.write if billed.write else 0
    cost = (billed.input - (read or 0) - write) * rates.input + (read or 0) * rates.read
    cost += write * (long * rates.write_long + (1 - long) * rates.write)
    return Scored(billed.read, read, rates.input_cost(billed), cost)


def withheld(lines, calls, scratch):
    """Each Claude call whose read is 0 or a size shown before, and its read as predicted blind."""
    shown = {0}
    for i, (line, call) in enumerate(zip(lines, calls, strict=True)):
        read, write = call["observed"]["cache_read"], call["observed"]["cache_write"]
        if read in shown and provider_of(line, call) in ("Anthropic", "Bedrock, Claude"):
            blind = {key: value for key, value in line.items() if key != "response"}
            scratch.write_text("".join(json.dumps(each) + "\n" for each in [*lines[:i], blind]))
            predicted = explain(scratch)[-1]["predicted"]
            yield i + 1, read, predicted and predicted["cache_read"]
        shown |= {read, write, read + write}


def share(pairs):
    exact = sum(billed == predicted for billed, predicted, *_ in pairs)
    return f"{exact}/{len(pairs)} {exact / len(pairs):4.0%}" if pairs else "n/a"


def row(name, calls):
    billed = sum(call.billed_usd for call in calls)
    errors = [call.predicted_usd - call.billed_usd for call in calls]
    net, gross = sum(errors), sum(map(abs, errors))
    cost = f"{net / billed:+10.1%}{gross / billed:10.1%}" if billed else f"{'unpriced':>20}"
    cached = [call for call in calls if call.billed_read or call.predicted_read]
    return f"{name:17}{share(calls):>14}{share(cached):>16}{billed:10.3f}{cost}"


def table(title, scored):
    print(f"{title}\n{'':17}{'Exact read':>14}{'Where either':>16}{'Input':>10}{'Cost is off':>20}")
    print(f"{'':17}{'all calls':>14}{'is not 0':>16}{'billed $':>10}{'net':>10}{'per call':>10}")
    for name in filter(scored.get, PROVIDERS):
        print(row(name, scored[name]))
    print(row("All", [call for calls in scored.values() for call in calls]), end="\n\n")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=SHARED_DATA / "recordings")
    folder = parser.parse_args().folder
    paths = sorted(folder.rglob("*.jsonl"))
    if not paths:
        parser.error(f"no exchange logs (*.jsonl) in {folder}")

    catalog, scored, blind = Catalog(), defaultdict(list), []
    with TemporaryDirectory() as scratch:
        for path in paths:
            lines = [json.loads(line) for line in path.read_bytes().splitlines()]
            explained, calls = explain(path), sorted(read([str(path)]).calls, key=lambda c: c.line)
            begun = set()
            for line, one, call in zip(lines, explained, calls, strict=True):
                result = score(one, call, catalog)._replace(continues=one["conversation"] in begun)
                scored[provider_of(line, one)].append(result)
                begun.add(one["conversation"])
            for number, *reads in withheld(lines, explained, Path(scratch, "withheld.jsonl")):
                blind.append((*reads, f"{path.relative_to(folder)}:{number}"))

    table("Every call", scored)
    later = {name: [call for call in calls if call.continues] for name, calls in scored.items()}
    table("Calls that continue a conversation of their recording", later)

    print("Claude with the response withheld, where the read is 0 or a size shown before")
    print(f"  exact: {share(blind)} (target: {CLAUDE_TARGET:.0%})")
    print(f"  exact where the read is not 0: {share([call for call in blind if call[0]])}")
    wrong = [call for call in blind if call[0] != call[1]]
    for billed, predicted, source in wrong:
        print(f"  {source}: billed {billed}, predicted {predicted}")
    return int(len(wrong) > (1 - CLAUDE_TARGET) * len(blind))


if __name__ == "__main__":
    raise SystemExit(main())
