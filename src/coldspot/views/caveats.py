"""What a reader must know to trust the figures."""

from collections.abc import Sequence

from coldspot.model.text import plain
from coldspot.providers.names import split_medium
from coldspot.views.bill import PricedTokens
from coldspot.views.tables import Tables
from coldspot.views.view import app_name

TRUSTED = 0.9
"""The share of calls on which the replay must agree with the provider to pass without a warning."""
MOST_NAMED = 5
"""Models or apps that a warning names. More would bury the report."""

_DOUBTS = """
select app, count_if(not has_usage), count(agrees), count_if(agrees is true)
from chosen group by app order by min(rank)
"""
_UNPRICED = """
select model, count(*) as records from unpriced semi join chosen using (number)
group by model order by records desc, model
"""
_GAPS = """
select count(*), count_if(is_bare), count_if(has_usage and not cache_known),
    count_if(is_bare and is_summed), count_if(is_bare and is_own_code),
    count_if(is_bare and is_hashed), count_if(is_stored), count_if(is_shortened)
from (select *, not (is_stored or has_body or is_bucket) as is_bare from chosen)
"""


def warnings(tables: Tables) -> list[str]:
    """What reading left out, what has no price, and where the replay is in doubt."""
    uncounted = compared = matched = 0
    sampled = []
    for number, without_usage, replayed, agreed in tables.db.rows(_DOUBTS):
        uncounted += without_usage
        if (app := tables.apps[number]).sampled:
            sampled.append(app_name(app, tables.view))
        else:
            compared, matched = compared + replayed, matched + agreed

    lines = [*tables.reading_warnings, *_unpriced(tables)]
    if uncounted:
        lines.append(
            f"The totals leave out {_count(uncounted, 'call')} with neither token counts "
            "nor a whole request body. Log each response's usage."
        )
    lines += _sampled(sampled)
    if matched < TRUSTED * compared:
        lines.append(
            f"The replay matched the provider on only {matched:,} of "
            f"{_count(compared, 'call')}, so take savings as rough. Traffic outside this "
            "log may share the cache; `coldspot explain` shows where the two differ."
        )
    return lines


def _sampled(names: Sequence[str]) -> list[str]:
    if not names:
        return []
    more = f" and {_count(len(names) - MOST_NAMED, 'more app')}" if names[MOST_NAMED:] else ""
    return [
        f"The log looks sampled for {plain(', '.join(names[:MOST_NAMED]))}{more}: calls read "
        "entries that no logged call wrote. Lifetimes and unread writes are not judged there. To "
        "judge them, log whole conversations."
    ]


def _unpriced(tables: Tables) -> list[str]:
    records = dict(tables.db.rows(_UNPRICED)) if tables.unpriced_examples else {}
    models = [model for model in records if not _is_self_hosted(tables, model)]
    lines = []
    for model in models[:MOST_NAMED]:
        left_out = f"the dollars leave out {_count(records[model], 'record')}"
        calls = sorted(tables.unpriced_examples[model], key=lambda call: call.time or 0)
        name, medium = split_medium(plain(model))
        what = f"the {medium} tokens of {name}" if medium else name
        lines.append(
            f"No price is known for {what}, so {left_out}. Add to coldspot.toml:\n"
            + tables.catalog.unpriced_hint(model, calls)
            if model
            else f"No model is named, so {left_out}. Log each call's model."
        )
    if others := models[MOST_NAMED:]:
        rest = _count(sum(records[model] for model in others), "record")
        lines.append(f"No price is known for {_count(len(others), 'more model')}, with {rest}.")
    return lines


def _is_self_hosted(tables: Tables, model: str) -> bool:
    """Whether an unpriced model runs only on the user's own servers, so that no price is amiss."""
    calls = tables.unpriced_examples[model]
    return all(tables.catalog.rules_for(call).self_hosted for call in calls)


def estimates(bill: PricedTokens) -> list[str]:
    note = (
        f"The figures for {_count(bill.estimated, 'call')} with no usage are estimated from the "
        "size of the request, and leave out output."
    )
    return [note] if bill.estimated else []


def notes(tables: Tables, bill: PricedTokens, found: bool) -> list[str]:
    """What the log lacks, and what a richer one would add. `found`: the report has a finding."""
    [[records, bare, blind, summed, own_code, hashed, stored, shortened]] = tables.db.rows(_GAPS)
    some = "This log has" if bare == records else f"For {_count(bare, 'call')} this log has"
    how = "record them with `coldspot run` or `coldspot proxy`"
    if not own_code:
        how = "start the agent with `coldspot run`, adding `--proxy` for a native one"
    unpriced = tables.unpriced_examples
    if any(call.clues.hashed_prompt for calls in unpriced.values() for call in calls):
        return ["For a trace of block hashes, `coldspot plan` shows how much cache it needs."]
    lines = {
        "A self-hosted model has no list price, so its figures are in input tokens. For dollars, "
        "give it a price in coldspot.toml.": any(_is_self_hosted(tables, m) for m in unpriced),
        f"{some} token counts but no whole request bodies. To see what broke and prove each "
        f"saving, {how}.": bare > summed,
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
