"""Find where an LLM prompt cache missed, why, what it cost, and what the fix saves.

The names in `__all__` are public. Every other module is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from coldspot.capture.in_process import use_fixes
    from coldspot.capture.recorder import record
    from coldspot.capture.tap.labels import labels
    from coldspot.causes.shared.breaks import first_break
    from coldspot.model.calls import InputError
    from coldspot.model.report import Break, Finding, Report
    from coldspot.views.analysis import analyze

__all__ = [
    "Break",
    "Finding",
    "InputError",
    "Report",
    "analyze",
    "first_break",
    "labels",
    "record",
    "use_fixes",
]

# Loaded on first use: pytest imports this package at the start of everybody's test runs.
_HOMES = {
    "Break": "model.report",
    "Finding": "model.report",
    "InputError": "model.calls",
    "Report": "model.report",
    "analyze": "views.analysis",
    "first_break": "causes.shared.breaks",
    "labels": "capture.tap.labels",
    "record": "capture.recorder",
    "use_fixes": "capture.in_process",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'coldspot' has no attribute {name!r}")
    return getattr(import_module(f"coldspot.{_HOMES[name]}"), name)
