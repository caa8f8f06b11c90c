"""A gateway's month as rows of token counts, billed by a plain model of a five-minute cache.

Healthy traffic here is meant to be hard to tell from a regression. Weekends and a holiday are thin,
and so are cold more often. Weekend conversations are shorter. One team runs a batch at night, one
goes quiet, one works in America, and each has its releases and its good and bad days.
"""

import csv
import random
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from math import inf

from tests.support.provider import MODELS, SONNET

FIRST = datetime(2026, 10, 1, tzinfo=UTC)
"""A Thursday."""
DAY = 86_400
LIFETIME = 300


@dataclass(frozen=True)
class Team:
    name: str
    per_day: float
    """Conversations on a working day."""
    turns: float = 5
    """Their mean length."""
    hours: tuple[float, float] = (8, 18)
    shares_prefix: bool = False
    """The system prompt has an entry of its own, which a new conversation can read."""
    has_batch: bool = False
    quiet_from: float = inf
    """The day from which it has a tenth of its traffic."""
    broken: tuple[float, float] = (inf, inf)
    """From and until these days, counted from 0, it runs a release whose calls miss."""
    misses: float = 1.0
    """The share of them that do."""
    model: str = SONNET
    broken_with: dict = field(default_factory=lambda: {"release": "bad"})
    """The columns that differ while it is broken."""


TEAMS = (
    Team("support", 40, shares_prefix=True),
    Team("search", 60, turns=1, shares_prefix=True),
    Team("billing", 16, hours=(15, 26), has_batch=True),
    Team("docs", 12, turns=8),
    Team("sales", 14, shares_prefix=True, quiet_from=18),
    Team("legal", 6.5),
    Team("intern", 0.7),
)
"""`legal` makes one call in twenty."""


def with_fault(name, start, stop=inf, **more):
    return [replace(t, broken=(start, stop), **more) if t.name == name else t for t in TEAMS]


def month(teams=TEAMS, seed=0, days=30):
    """The calls, earliest first. A team's traffic is the same with a fault and without."""
    rows = [row for team in teams for row in _calls(team, seed, days)]
    return sorted(rows, key=lambda row: row["ts"])


def _conversations(team, draw, days):
    """The start and the length of each."""
    holiday = draw.randrange(days)
    for day in range(days):
        is_off = (FIRST + timedelta(days=day)).weekday() > 4 or day == holiday
        busy = draw.uniform(0.6, 1.4) * (0.25 if is_off else 1)
        busy *= 0.1 if day >= team.quiet_from else 1
        mean = team.turns * draw.uniform(0.8, 1.2) * (0.5 if is_off else 1)
        for _ in range(int(team.per_day * busy + draw.random())):
            turns = 1 + round(draw.expovariate(1 / (mean - 1))) if mean > 1.2 else 1
            yield day * DAY + draw.uniform(*team.hours) * 3600, turns
        for number in range(6 * team.has_batch):
            yield day * DAY + 4 * 3600 + number * 600, 1


def _calls(team, seed, days):
    draw = random.Random(f"{seed} {team.name}")
    releases = sorted(draw.uniform(0, days) for _ in range(4))
    flaky = [draw.uniform(0, 0.05) for _ in range(days + 2)]
    system, used = draw.randint(3000, 8000), -inf
    for number, (time, turns) in enumerate(sorted(_conversations(team, draw, days))):
        held = system if team.shares_prefix and time - used <= LIFETIME else 0
        size, used = system + draw.randint(100, 900), time
        user = f"user-{draw.randrange(25)}"
        for _ in range(turns):
            day = time / DAY
            is_broken = team.broken[0] <= day < team.broken[1]
            unlucky, struck = draw.random(), draw.random()
            is_lost = unlucky < flaky[int(day)] or (is_broken and struck < team.misses)
            read, output = 0 if is_lost else held, draw.randint(50, 400)
            row = {
                "ts": (FIRST + timedelta(seconds=round(time))).isoformat(),
                "model": team.model,
                "prompt_tokens": size,
                "cached_tokens": read,
                "cache_write_tokens": size - 3 - read,
                "completion_tokens": output,
                "session": f"{team.name}-{number}",
                "team": team.name,
                "user": user,
                "release": f"1.{sum(each <= day for each in releases)}",
            }
            if day < days:
                yield row | team.broken_with if is_broken else row
            pause = draw.uniform(310, 900) if draw.random() < 0.04 else draw.uniform(5, 90)
            held = size - 3 if pause <= LIFETIME else 0
            size, time = size + output + round(draw.lognormvariate(6.3, 1)), time + pause


def bill(rows):
    total = 0
    for row in rows:
        prices, read, write = MODELS[row["model"]], row["cached_tokens"], row["cache_write_tokens"]
        total += (row["prompt_tokens"] - read - write) * prices.input + read * prices.read
        total += write * prices.write + row["completion_tokens"] * prices.output
    return total / 1e6


def write_csv(path, rows, without=()):
    with path.open("w", encoding="utf-8", newline="") as file:
        columns = [name for name in rows[0] if name not in without]
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path
