"""The command line's JSON, without the cost of a new process."""

import json

from click.testing import CliRunner

from coldspot.cli import app


def coldspot_json(*arguments):
    arguments = [*map(str, arguments), "--format", "json"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)
