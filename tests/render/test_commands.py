"""The commands that a report names can be pasted."""

from coldspot.model.report import Filter
from coldspot.render.commands import Invocation


def test_a_path_that_starts_with_a_dash_is_not_taken_for_a_flag():
    """Claude Code names a project's folder so."""
    given = Invocation(["-home-ada-shop", "logs"])

    assert given.command("fix", Filter()) == "coldspot fix ./-home-ada-shop logs"
