"""What a fault's fix does to one request, in a few lines: each change under its JSON path."""

from coldspot.views.diff.changes import RequestChange
from coldspot.views.diff.lines import diff_lines
from coldspot.views.diff.shares import fault_changes

__all__ = ["RequestChange", "diff_lines", "fault_changes"]
