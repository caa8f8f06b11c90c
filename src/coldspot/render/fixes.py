"""Each fix as a diff of a real request, and what was left out."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from coldspot.model.report import FixList, LeftOut, OfferedFix, RiskierFix
from coldspot.render import wording
from coldspot.render.commands import one_log
from coldspot.render.escape import plain, shell_word
from coldspot.render.figures import percent, saved, tokens, usd, wait
from coldspot.render.terminal import coloured, pack, paint, paragraphs, recipe_lines, wrap

INDENT = 3


def fixes_text(
    result: FixList, logs: Sequence[str], output: Path | None, requests: Path | None
) -> str:
    """`output` and `requests` are the files that were written."""
    ranks = {fix.id: rank for rank, fix in enumerate(result.fixes, 1)}
    return paragraphs(
        [paint(line, "bold") for line in wrap(total(result))]
        + wrap(_waiting(result.saving_seconds))
        + wrap(wording.not_in_the_bill(result) if result.fixes else ""),
        *(part for fix in result.fixes for part in _fix(fix, result, ranks)),
        _left_out(result.left_out, result.apps),
        _next_steps(result, logs, output, requests),
    )


def comment(fix: OfferedFix) -> str:
    """For the fixes file."""
    return f"{stake(fix)}. {fix.title}"


def total(result: FixList) -> str:
    number, cost = len(result.fixes), result.cost_usd
    if not number:
        if result.left_out:
            return "No fix is offered."
        return "No finding, and so no fix. `coldspot report` says what was checked."
    fixes = "1 fix" if number == 1 else f"{number:,} fixes"
    about = "~" * any(fix.estimated for fix in result.fixes)
    verb = "saves" if number == 1 else "save"
    if cost and result.saving_usd:
        share = percent(result.saving_usd / cost)
        said = f"{fixes} {verb} {about}{usd(result.saving_usd)}, {share} of the {usd(cost)} spent"
        if not result.unpriced_calls or result.saving_tokens <= 0:
            return f"{said}."
        return f"{said}, and {about}{tokens(result.saving_tokens)} in all."
    now, saving = result.computed_tokens, result.saving_tokens
    if not 0 < saving <= now:
        return f"{fixes}, on calls that are unpriced."
    return (
        f"{fixes} {verb} {about}{tokens(saving)}, {percent(saving / now)} of the {now:,} computed. "
        f"Once fixed, {about}{now - saving:,} are."
    )


def _waiting(seconds: float | None) -> str:
    if not seconds or seconds < 0:
        return ""
    return f"By the log's own timings, that saves {wait(seconds)} of waiting in all."


def stake(fix: OfferedFix) -> str:
    if fix.cost_usd is None and fix.saving_tokens <= 0:
        return "Unpriced"
    saving = saved(fix.saving_usd, fix.saving_tokens)
    return f"{'Save' if fix.active else 'Past'} {'~' * fix.estimated}{saving}"


def facts(fix: OfferedFix, apps: int, ranks: Mapping[str, int]) -> list[str]:
    needs = " and ".join(str(ranks[id]) for id in fix.fix_with if id in ranks)
    said = [
        wording.app_line(fix.app) if apps > 1 else "",
        "" if fix.active else "The fault has stopped.",
        f"Quality risk: {wording.RISKS[fix.quality_risk]}.",
        f"Pays in full only with {needs}." if needs else "",
    ]
    return list(filter(None, said))


def recipe(fix: OfferedFix, result: FixList) -> str | None:
    """Its recipe or, where an earlier fix has the same one, a pointer to that; and its worth."""
    rank, first = next((at, e) for at, e in enumerate(result.fixes, 1) if e.recipe == fix.recipe)
    words = fix.recipe if first is fix else f"The code under {rank} makes this change too."
    saving, promised = fix.recipe_saving_usd, usd(fix.saving_usd)
    if saving is not None and usd(saving) != promised:
        effect = f"saves {usd(saving)}" if saving > 0 else "saves nothing"
        words = f"{words}\n\nThat code {effect}, where the fix itself saves {promised}."
    return fix.recipe and words


def _fix(fix: OfferedFix, result: FixList, ranks: Mapping[str, int]) -> list[list[str]]:
    """Its paragraphs: what to do, the diff, and the same in the framework's words."""
    lines = wording.code_lines(fix.origin, fix.text_origin)
    about = [*facts(fix, result.apps, ranks), *(f"{words} {line}." for words, line in lines)]
    notes = [
        f"Id: {fix.id}.",
        f"The diff is of {fix.source}." if fix.source else "",
        f"--fix cannot apply it: {fix.not_live}." if fix.not_live else "",
    ]
    heading = f"{ranks[fix.id]:<2} {paint(stake(fix), 'green')}  {paint(plain(fix.title), 'bold')}"
    return [
        [heading, *pack(about, INDENT), *wrap(fix.fix, INDENT)],
        coloured(fix.diff, INDENT),
        recipe_lines(recipe(fix, result), INDENT),
        wrap(_riskier(fix.riskier), INDENT) if fix.riskier else [],
        [paint(line, "dim") for line in pack(list(filter(None, notes)), INDENT)],
    ]


def _riskier(other: RiskierFix) -> str:
    is_known = other.more_usd or other.more_tokens
    more = f"{saved(other.more_usd, other.more_tokens)} more" if is_known else "more"
    return f"With --risk {other.quality_risk}, another fix saves {more}: {other.fix}"


def _left_out(findings: Sequence[LeftOut], apps: int) -> list[str]:
    lines = [paint("Left out", "bold")] if findings else []
    for left in findings:
        saves = left.saving_usd or left.saving_tokens > 0
        saving = f" ({saved(left.saving_usd, left.saving_tokens)})" if saves else ""
        app = f" {wording.app_line(left.app)}" if apps > 1 else ""
        lines += wrap(f"{left.id}{saving}: {left.title}.{app}", INDENT)
        lines += [paint(line, "dim") for line in wrap(left.reason, 2 * INDENT)]
    return lines


def _next_steps(
    result: FixList, logs: Sequence[str], output: Path | None, requests: Path | None
) -> list[str]:
    lines = wrap(f"The repaired log is in {requests}.") if requests else []
    if not any(fix.not_live is None for fix in result.fixes):
        return lines + (wrap(f"The fixes file is {output}.") if output else [])
    if not output:
        return lines + wrap("To try them before you change any code, add --output fixes.toml.")
    needs_review = any(fix.quality_risk == "review" and not fix.not_live for fix in result.fixes)
    flags = "--risk review --log after.jsonl" if needs_review else "--log after.jsonl"
    return [
        *lines,
        "To try them before you change any code, and check the bill:",
        f"  coldspot run --fix {shell_word(str(output))} {flags} -- COMMAND",
        f"  coldspot compare {one_log(logs)} after.jsonl",
    ]
