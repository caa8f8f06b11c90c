"""Fixes files as version 1 wrote them. They must always open, so never edit them."""

import json
import tomllib
from pathlib import Path

from coldspot.capture.fixing import FileFixer
from coldspot.fixes.file import as_data, read_fixes
from coldspot.providers import Catalog

STORED = Path(__file__).parent


def test_every_action_opens_with_all_its_fields():
    file = STORED / "fixes-v1-every-action.toml"

    [entry] = read_fixes(file)

    [stored] = tomllib.loads(file.read_text("utf-8"))["fixes"]
    assert json.loads(json.dumps(list(map(as_data, entry.fixes)))) == stored["do"]


def test_a_fix_still_finds_its_app_and_its_place():
    fixer = FileFixer(read_fixes(STORED / "fixes-v1.toml"), Catalog())
    line = json.loads((STORED / "log-v1.jsonl").read_text("utf-8").splitlines()[1])

    new = fixer.rewrite(line["url"], {}, json.dumps(line["request"]).encode(), {"team": "support"})

    body = json.loads(new.body)
    assert body["system"][0]["text"].startswith("Explain")
    assert body["messages"][-1]["content"][-1]["text"] == "Current time: 09:00:20\n"
