"""The report as one page that works offline. Its template, style and script are in page/."""

from collections import defaultdict
from html import escape

from coldspot.model.report import Charts, ExplainedCall, Period, Report, Tokens
from coldspot.render import figures, wording
from coldspot.render.escape import plain, plain_lines
from coldspot.render.explain import long_pause, split, what_broke
from coldspot.render.figures import percent, usd

ROWS_SHOWN = 100
ONSETS_SHOWN = 3


def report_html(report: Report, charts: Charts, by: str | None = None, banner: str = "") -> bytes:
    from importlib.resources import files

    from jinja2 import Environment, StrictUndefined
    from plotly.offline import get_plotlyjs  # type: ignore[import-untyped]

    def printable(value: object) -> object:
        return plain_lines(value) if type(value) is str else value

    page = files(__package__) / "page"
    environment = Environment(
        autoescape=True,
        finalize=printable,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = environment.from_string((page / "report.html").read_text("utf-8")).render(
        report=report,
        charts=charts,
        by=by,
        banner=banner,
        wording=wording,
        figures=figures,
        rows_shown=ROWS_SHOWN,
        data={
            "conversations": [
                [_bar(call, position) for position, call in enumerate(each.calls, each.first)]
                for each in charts.conversations
            ],
            "periods": [_period(period) for period in charts.periods],
            "onsets": _onsets(report, charts),
            "periodSeconds": charts.period_seconds,
        },
        style=(page / "report.css").read_text("utf-8"),
        script=(page / "charts.js").read_text("utf-8"),
        plotly=get_plotlyjs(),
    )
    return html.encode()


def _bar(call: ExplainedCall, position: int) -> dict[str, object]:
    billed = call.observed or call.predicted
    repaired = call.repaired or billed
    pause = long_pause(call)
    heading = f"Call {position}" + (f" · {call.time:%d %b %H:%M:%S} UTC" if call.time else "")
    return {
        "position": position,
        "billed": split(billed),
        "repaired": split(repaired),
        "broke": bool(call.breaks),
        "pause": pause,
        "billedHover": _hover(
            heading,
            f"{call.model} · {usd(call.cost_usd)}{'' if call.observed else ' (estimated)'}",
            _counts(billed),
            pause and f"after {pause}",
            *what_broke(call),
            call.source if len(call.source) <= 44 else "…" + call.source[-43:],
        ),
        "repairedHover": _hover(f"Call {position}, once fixed", _counts(repaired)),
    }


def _counts(tokens: Tokens | None) -> str:
    if tokens is None:
        return "no token counts"
    return "{:,} read · {:,} written · {:,} uncached".format(*split(tokens))


def _period(period: Period) -> dict[str, object]:
    return {
        "start": f"{period.start:%Y-%m-%d %H:%M:%S}",
        "hitRate": period.hit_rate,
        "cost": period.cost_usd,
        "lost": period.lost_usd,
        "hover": _hover(
            f"From {period.start:%d %b %Y %H:%M} UTC",
            f"hit rate {percent(period.hit_rate)}",
            f"spent {usd(period.cost_usd)} · lost {usd(period.lost_usd)}",
        ),
    }


def _onsets(report: Report, charts: Charts) -> list[dict[str, object]]:
    """The period in which each large finding first appears, unless it was there from the start."""
    ranks = defaultdict(list)
    for rank, finding in enumerate(report.findings[:ONSETS_SHOWN], 1):
        begun = [p for p in charts.periods if finding.first_seen and p.start <= finding.first_seen]
        if len(begun) > 1:
            ranks[_period(begun[-1])["start"]].append(f"#{rank}")
    return [{"start": start, "label": " ".join(own)} for start, own in ranks.items()]


def _hover(*lines: str) -> str:
    """Plotly reads tags, links among them, in any label."""
    return "<br>".join(escape(plain(line), quote=False) for line in lines if line)
