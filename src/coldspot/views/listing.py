"""All the explained calls of a log in their order, to be written one after another."""

from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from coldspot.model.report import ExplainedCall
from coldspot.model.text import plain
from coldspot.scale.database import texts
from coldspot.views import caveats
from coldspot.views.tables import Tables
from coldspot.views.view import app_name

_LISTED = """
-- Conversations are numbered in the order in which they began, chosen or not.
create temp table beginnings as select conversation, min(rank) as rank from calls group by all;
create temp table counts as
select conversation, row_number() over (order by rank) as counted from beginnings;

create temp table lengths as select conversation, count(*) as length from chosen group by all;
create or replace temp table lengths as from lengths join counts using (conversation);

create temp view listed as from chosen join lengths using (conversation)
"""
_LEGEND = """
select bool_or(not is_estimated and has_usage and json_type(call, 'predicted') != 'NULL'),
    bool_or(is_estimated or not has_usage), bool_or(json_array_length(call, 'breaks') > 0)
from chosen
"""
_SECTIONS = """
select if(length > 1, counted, null) as section, length, counted, call from listed
order by section nulls last, rank
"""

_TOKENS = dict.fromkeys(("uncached_input", "cache_read", "cache_write", "output"), "bigint")
_FIELDS = {
    **dict.fromkeys(("id", "source", "time", "model", "provider_reason"), "text"),
    **dict.fromkeys(("pause_seconds", "cost_usd", "lost_usd"), "double"),
    **dict.fromkeys(("observed", "predicted"), _TOKENS),
}
_FLAT = {
    "id": "it.id",
    "source": "it.source",
    "time": "it.time",
    "model": "it.model",
    "app": "app_name",
    "session": "session",
    "conversation": "counted",
    "pause_seconds": "it.pause_seconds",
    **{name: f"if(it.observed is null, it.predicted, it.observed).{name}" for name in _TOKENS},
    "estimated": "it.observed is null",
    "cost_usd": "it.cost_usd",
    "lost_usd": "it.lost_usd",
    "cause": "cause",
    "path": "dearest_path",
    "finding": "finding",
    "provider_reason": "it.provider_reason",
}
"""The columns of a flat row, and what each holds. One for each label follows them."""
_FLAT_ROWS = """
select {columns} from (select *, from_json(call, $fields) as it from listed)
join app_names using (app)
left join causes on fault = dearest
left join (select labelled, map(list(name), list(value)) as pairs from labels group by labelled)
using (labelled)
order by rank
"""

_decode = msgspec.json.Decoder(ExplainedCall).decode


class Legend(NamedTuple):
    """Whether any call has each of these."""

    replay: bool
    estimate: bool
    breaks: bool


class Section(NamedTuple):
    conversation: int | None
    """None for the calls that are on their own."""
    length: int
    calls: Iterator[ExplainedCall]


class Listing:
    """The tables must have been loaded to explain."""

    def __init__(self, tables: Tables) -> None:
        self.warnings = caveats.warnings(tables)
        self._tables, self._db = tables, tables.db
        self._db.run(_LISTED)

    @cached_property
    def legend(self) -> Legend:
        return Legend(*self._db.rows(_LEGEND)[0])

    def calls(self) -> Iterator[ExplainedCall]:
        """Earliest first."""
        return map(_explained, self._db.stream("select counted, call from listed order by rank"))

    def sections(self) -> Iterator[Section]:
        """Each conversation, and last the calls that are on their own."""
        [[lone]] = self._db.rows("select count(*) from lengths where length = 1")
        for (number, length), own in groupby(self._db.stream(_SECTIONS), itemgetter(0, 1)):
            yield Section(number, length if number else lone, map(_explained, own))

    def flat_rows(self) -> Iterator[tuple[Any, ...]]:
        """The names of the columns, and then one row for each call, earliest first."""
        names, query, values = self._flat_query(_FLAT)
        yield tuple(names)
        yield from self._db.stream(query, **values)

    def write_parquet(self, path: Path) -> None:
        """The same rows, with their time as a timestamp."""
        _, query, values = self._flat_query(_FLAT | {"time": "it.time::timestamptz"})
        self._db.write_parquet(path, query, **values)

    def _flat_query(self, columns: dict[str, str]) -> tuple[list[str], str, dict[str, object]]:
        """The names of its columns, its text and its values. A call's cause is its dearest."""
        self._name_apps_and_causes()
        values: dict[str, object] = {"fields": msgspec.json.encode(_FIELDS).decode()}
        columns, taken = dict(columns), set(columns)
        for at, [name] in enumerate(self._db.rows("select distinct name from labels order by 1")):
            title = plain(name)
            while not title or title.lower() in taken:
                title = f"label_{title}"
            taken.add(title.lower())
            columns[title], values[f"label_{at}"] = f"pairs[$label_{at}]", name
        selected = ", ".join(f"{value} as {_quoted(name)}" for name, value in columns.items())
        return list(columns), _FLAT_ROWS.format(columns=selected), values

    def _name_apps_and_causes(self) -> None:
        tables, ids = self._tables, self._tables.finding_ids
        self._db.run("""
            create or replace temp table app_names (app int, app_name text);
            create or replace temp table causes (fault int, cause text, finding text)
        """)
        names = texts([app_name(app, tables.view) for app in tables.apps])
        self._db.insert("app_names", {"app": np.arange(len(names)), "app_name": names})
        causes = texts([tables.faults[fault].cause for fault in ids])
        self._db.insert(
            "causes",
            {"fault": np.array([*ids]), "cause": causes, "finding": texts([*ids.values()])},
        )


def _explained(row: tuple[Any, ...]) -> ExplainedCall:
    *_, conversation, call = row
    return replace(_decode(call), conversation=conversation)


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))
