"""The report as one page that works offline, with or without its script."""

from coldspot.model.charts import Charts
from coldspot.model.report import Report
from coldspot.render import changes, explain, figures, wording
from coldspot.render.commands import PIPED, Invocation
from coldspot.render.escape import plain_lines
from coldspot.render.html import anchors, call_plots
from coldspot.render.html.page import ReportPage


def report_html(
    report: Report,
    charts: Charts,
    by: str | None = None,
    banner: str = "",
    given: Invocation = PIPED,
) -> bytes:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    def printable(value: object) -> object:
        return plain_lines(value) if type(value) is str else value

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=printable,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        report=report,
        charts=charts,
        by=by,
        page=ReportPage(report, charts, by, given),
        anchors=anchors,
        call_plots=call_plots,
        changes=changes,
        explain=explain,
        figures=figures,
        wording=wording,
    )
    return environment.get_template("report.html").render(banner=banner).encode()
