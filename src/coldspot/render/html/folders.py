"""Under `--no-content`, a page names a file and not the folders that it lies in."""

import re
from collections.abc import Sequence
from pathlib import Path


def name_only(path: str) -> str:
    """Such as "a.jsonl:7" for "/home/me/logs/a.jsonl:7"."""
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1]


def without_folders(message: str, paths: Sequence[str]) -> str:
    """The message, in which each file at or under these paths has only its name."""
    tops = {Path(re.split(r"[*?[]", path)[0]).expanduser() for path in paths if path != "-"}
    folders = {str(each) for top in tops for each in (top, top.parent)} - {"."}
    for folder in sorted(folders, key=len, reverse=True):
        message = re.sub(rf"(?<!\S){re.escape(folder)}(?:[/\\]\S*)?[/\\]", "", message)
    return message
