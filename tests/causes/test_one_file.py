"""A cause is one file, which finds and words. The linker below it names none."""

import re
from pathlib import Path

import coldspot
from coldspot.causes import CAUSES

SOURCE = Path(coldspot.__file__).parent
ANY_CAUSE = "|".join(CAUSES)


def files_with(pattern, folder):
    files = [path for path in (SOURCE / folder).rglob("*.py") if path.name != "__init__.py"]
    assert files
    return [path.name for path in files if re.search(pattern, path.read_text("utf-8"))]


def test_no_cause_imports_another():
    assert files_with(rf"coldspot\.causes(\.| import .*\b)({ANY_CAUSE})\b", "causes") == []


def test_no_cause_works_out_dollars():
    assert files_with(r"\.prices\b|cost\(|costs\(|over_a_hit|over_no_cache", "causes") == []


def test_the_linker_names_no_cause():
    assert files_with(rf'"({ANY_CAUSE})"', "link") == []
