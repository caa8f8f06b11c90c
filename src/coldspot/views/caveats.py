"""What a reader must know to trust the figures."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import astuple, replace

from coldspot.engine import Verdicts
from coldspot.link.steps import App, Step, body_of, layout_of
from coldspot.model.calls import Call, Route
from coldspot.model.report import Finding, Replay, Window
from coldspot.model.text import plain
from coldspot.providers import Catalog
from coldspot.providers.names import split_medium
from coldspot.views.bill import Bill, passes
from coldspot.views.sums import Least
from coldspot.views.view import View, app_name

TRUSTED = 0.9
"""The share of calls on which the replay must agree with the provider to pass without a warning."""
MOST_NAMED = 5
"""Models or apps that a warning names. More would bury the report."""


class Unpriced(Struct):
    """The records of one model."""

    records: int
    examples: dict[tuple[Route, float | None], Least[Call]]
    """The latest on each set of terms, without its prompt."""


class Doubts(Struct):
    """What the warnings are made of."""

    unpriced: dict[str, Unpriced]
    uncounted: int
    sampled: dict[App, bool]
    replay: Replay
    """Where the log is not sampled."""

    @classmethod
    def of(cls, chosen: Sequence[Step], verdicts: Verdicts) -> "Doubts":
        catalog = verdicts.log.catalog
        unpriced: dict[str, list[Call]] = defaultdict(list)
        uncounted = 0
        for step in (each for each in chosen if each.rates is None or each.call.clues.other_models):
            if usage := verdicts.usage(step):
                parts = passes(step.call, usage, verdicts.rates(step), catalog)
                models = [model for model, rates, _ in parts if rates is None]
                for model in catalog.unpriced_media(step.call) or models:
                    unpriced[model].append(step.call)
            else:
                uncounted += 1
        apps = dict.fromkeys(step.app for step in chosen)
        sampled = {app: True for app in apps if app and app.sampled}
        return cls(
            {model: Unpriced(len(calls), _examples(calls)) for model, calls in unpriced.items()},
            uncounted,
            sampled,
            replay(
                [step for step in chosen if step.app not in sampled] if sampled else chosen,
                verdicts,
            ),
        )

    def warnings(self, view: View, catalog: Catalog) -> list[str]:
        lines = _unpriced(self.unpriced, catalog)
        if self.uncounted:
            lines.append(
                f"The totals leave out {_count(self.uncounted, 'call')} with neither token counts "
                "nor a whole request body. Log each response's usage."
            )
        lines += _sampled([app_name(app, view) for app in self.sampled])
        score = self.replay
        if score.matched < TRUSTED * score.compared:
            lines.append(
                f"The replay matched the provider on only {score.matched:,} of "
                f"{_count(score.compared, 'call')}, so take savings as rough. Traffic outside this "
                "log may share the cache; `coldspot explain` shows where the two differ."
            )
        return lines


def replay(chosen: Sequence[Step], verdicts: Verdicts) -> Replay:
    agrees = [verdicts.agrees[step] for step in chosen if step in verdicts.agrees]
    return Replay(compared=len(agrees), matched=sum(agrees))


def _examples(calls: Sequence[Call]) -> dict[tuple[Route, float | None], Least[Call]]:
    latest = {(call.route, call.clues.stored_hours): call for call in calls}
    return {
        terms: Least({-(call.time or 0): replace(call, prompt=None, request=None)})
        for terms, call in latest.items()
    }


def _sampled(names: Sequence[str]) -> list[str]:
    if not names:
        return []
    more = f" and {_count(len(names) - MOST_NAMED, 'more app')}" if names[MOST_NAMED:] else ""
    return [
        f"The log looks sampled for {plain(', '.join(names[:MOST_NAMED]))}{more}: calls read "
        "entries that no logged call wrote. Lifetimes and unread writes are not judged there. To "
        "judge them, log whole conversations."
    ]


def _unpriced(unpriced: dict[str, Unpriced], catalog: Catalog) -> list[str]:
    models = sorted(unpriced, key=lambda model: (-unpriced[model].records, model))
    lines = []
    for model in models[:MOST_NAMED]:
        left_out = f"the dollars leave out {_count(unpriced[model].records, 'record')}"
        calls = [each.first for each in unpriced[model].examples.values()]
        name, medium = split_medium(plain(model))
        what = f"the {medium} tokens of {name}" if medium else name
        lines.append(
            f"No price is known for {what}, so {left_out}. Add to coldspot.toml:\n"
            + catalog.unpriced_hint(model, calls)
            if model
            else f"No model is named, so {left_out}. Log each call's model."
        )
    if others := models[MOST_NAMED:]:
        records = _count(sum(unpriced[model].records for model in others), "record")
        lines.append(f"No price is known for {_count(len(others), 'more model')}, with {records}.")
    return lines


def onset(findings: Sequence[Finding], window: Window) -> list[str]:
    """A monthly figure averages over every day, and so understates a fault that is new."""
    top = findings[0] if findings else None
    if not (top and top.monthly_usd and top.first_seen and top.last_seen and window.is_mostly_busy):
        return []
    assert window.start and window.end
    began = top.first_seen.date()
    if not window.start.date() < began < top.last_seen.date() == window.end.date():
        return []
    day = f"{began.day} {began:%b}"
    return [f"Finding 1 began on {day}: for its monthly rate since, add `--since {began}`."]


def estimates(bill: Bill) -> list[str]:
    note = (
        f"The figures for {_count(bill.estimated, 'call')} with no usage are estimated from the "
        "size of the request, and leave out output."
    )
    return [note] if bill.estimated else []


class Gaps(Struct):
    """How many records lack what."""

    records: int = 0
    bare: int = 0
    """Calls without a body."""
    blind: int = 0
    summed: int = 0
    own_code: int = 0
    hashed: int = 0
    stored: int = 0
    shortened: int = 0
    """Calls that asked for the long lifetime, and wrote for the short one."""

    @classmethod
    def of(cls, chosen: Sequence[Step]) -> "Gaps":
        gaps = cls(len(chosen))
        for step in chosen:
            call = step.call
            if call.usage and not call.usage.cache_known:
                gaps.blind += 1
            clues = call.clues
            if clues.stored_hours is not None:
                gaps.stored += 1
            elif step.body:
                gaps.shortened += _is_shortened(step)
            elif not clues.bucket:
                gaps.bare += 1
                if clues.summed:
                    gaps.summed += 1
                if not call.route.agent:
                    gaps.own_code += 1
                if clues.prefix_hash:
                    gaps.hashed += 1
        return gaps


def _is_shortened(step: Step) -> bool:
    usage, markers = body_of(step).usage, layout_of(step).markers
    return bool(usage and usage.write and not usage.write_long and markers and markers[-1].long)


def notes(gaps: Gaps, bill: Bill, found: bool) -> list[str]:
    records, bare, blind, summed, own_code, hashed, stored, shortened = astuple(gaps)
    some = "This log has" if bare == records else f"For {_count(bare, 'call')} this log has"
    how = "record them with `coldspot.record` or `coldspot proxy`"
    if not own_code:
        how = "start the agent with `coldspot run`"
    lines = {
        f"{some} token counts but no whole request bodies. With those, coldspot would name the "
        f"block that broke the cache and prove each saving by replay: {how}.": bare > summed,
        "No call used the cache, and counts show only some shared prefixes. A `prefix_hash` in "
        "each record would show the others.": own_code and not (hashed or bill.usage.read or found),
        "Totals by day or hour show the hit rate and writes that were never read. "
        "A log with one line for each call would show which calls missed, and why.": bill.buckets,
        f"The log has no cache counts for {_count(blind, 'record')}: priced as uncached, and left "
        "out of the hit rate.": blind,
        f"Billed but not judged: {_count(summed, 'record')} whose counts add up several "
        "calls.": summed,
        f"The storage of {_count(stored, 'explicit cache')} is billed up to the expiry that was "
        "first set. The log shows no later deletion or renewal.": stored,
        "Tokens of audio and of drawn images are billed at their own rates. A miss and its fix are "
        "priced at the rates of text.": any(split_medium(m)[1] for m, own, _ in bill.lines if own),
        "The dollars are for tokens alone. The fees for searches and the provider's other tools "
        "are on its invoice.": bill.with_fees,
        f"The long lifetime is lost on the way to the provider in {_count(shortened, 'call')}, "
        "whose writes got the short one.": shortened and not found,
    }
    said = [line for line, holds in lines.items() if holds]
    return [*estimates(bill), *said]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
