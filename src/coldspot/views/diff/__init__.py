"""What a fix does to one request, in a few lines: each change under its JSON path."""

from coldspot.views.diff.bodies import diff
from coldspot.views.diff.changes import Change
from coldspot.views.diff.drafts import fault_changes
from coldspot.views.diff.lines import diff_lines

__all__ = ["Change", "diff", "diff_lines", "fault_changes"]
