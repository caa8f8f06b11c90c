"""The calls that a view asks for, and what to say if there are none."""

from collections.abc import Collection, Sequence

import numpy as np

from coldspot.link.steps import App
from coldspot.model.calls import InputError
from coldspot.model.report import Window
from coldspot.scale.database import Database, texts
from coldspot.views.view import BUILT_IN, DAY, MOST_LISTED, View, app_name, is_app, listed, moment

WINDOW = f"min(time), max(time), count(distinct floor(time / {DAY}))"
"""What a query selects to make a `window` of."""


def window(start: float | None, end: float | None, days: int) -> Window:
    return Window(moment(start), moment(end), days)


def choose(db: Database, view: View, apps: Sequence[App], label_names: Collection[str]) -> None:
    """Makes the view `chosen`, with a column `grouped` for `--by`. InputError if it is empty."""
    _require_labels(view, label_names)
    # A log's own `app` label comes before the apps that coldspot finds.
    app = "app_label" if any(map(is_app, label_names)) else "app_name"
    grouped = "app_name" if is_app(view.by) and app == "app_name" else "by_label"
    left = f"calls where passed > {len(view.conditions)}"
    wanted = [value for name, value in view.where.items() if is_app(name)]
    if wanted or grouped == "app_name":
        _list_apps(db, view, apps, wanted[0] if wanted else None)
        left = left.replace("calls", "calls join apps using (app)")
    of_app = "and (is_wanted or app_label = wanted)" if wanted else ""
    db.run(f"create temp view chosen as select *, {grouped} as grouped from {left} {of_app}")

    if (view.has_period or view.where) and not db.rows("select 1 from chosen limit 1"):
        _require_period(db, view)
        for passed, (name, value) in enumerate(view.conditions, 1):
            if not db.rows(f"select 1 from calls where passed > {passed} limit 1"):
                raise _no_call(db, name, value, f"refused from calls where passed = {passed}")
        raise _no_call(db, "app", wanted[0], f"{app} from {left}")


def _require_labels(view: View, label_names: Collection[str]) -> None:
    known = {name.lower() for name in (*BUILT_IN, *label_names, "app")}
    for name in (*view.where, *filter(None, [view.by])):
        if name.lower() not in known:
            names = listed([*BUILT_IN, *sorted({*label_names} - {"app"}), "app"])
            raise InputError(f"No call has the label {name!r}. Use one of: {names}.")


def _list_apps(db: Database, view: View, apps: Sequence[App], wanted: str | None) -> None:
    db.run("create temp table apps (app int, app_name text, is_wanted bool, wanted text)")
    columns = {
        "app": np.arange(len(apps)),
        "app_name": texts([app_name(app, view) for app in apps]),
        "is_wanted": np.array([wanted in (app.name, app.plain_name, app.key) for app in apps]),
        "wanted": texts([wanted] * len(apps)),
    }
    db.insert("apps", columns)


def _require_period(db: Database, view: View) -> None:
    if view.has_period and not db.rows("select 1 from calls where passed > 0 limit 1"):
        log = window(*db.rows(f"select {WINDOW} from calls")[0])
        if not log.days:
            raise InputError("This log has no times. Leave out --since and --until.")
        raise InputError(
            f"No call lies in that period. The log runs from {log.start:%Y-%m-%d %H:%M} "
            f"to {log.end:%Y-%m-%d %H:%M} UTC."
        )


def _no_call(db: Database, name: str, value: str, others: str) -> InputError:
    """`others` selects the values that the label has."""
    found = db.rows(f"""
        select distinct value from (select {others}) as others(value)
        where value != '' order by value limit {MOST_LISTED + 1}
    """)
    values = [each for [each] in found]
    advice = f"Use one of: {listed(values)}." if values else "Leave that filter out."
    return InputError(f"No call has {name}={value}. {advice}")
