"""Pages that the whole pipeline makes."""

from click.testing import CliRunner

from coldspot.cli import app
from coldspot.render.html import report_html
from coldspot.views import totals
from coldspot.views.charts import charts
from coldspot.views.view import View
from tests.support.counted import analysis


def html_of(*arguments):
    result = CliRunner().invoke(app, ["report", *map(str, arguments), "--format", "html"])
    assert result.exit_code == 0, result.stderr
    return result.stdout_bytes


def page_of(calls, **view):
    tables = analysis(calls).tables(View(**view), explains=True)
    return report_html(totals.report(tables), charts(tables), tables.view.by)
