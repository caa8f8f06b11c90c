"""Count false alarms on healthy generated months, and how often a planted drop is found.

Exits 1 if more healthy months have a change than the target allows.
"""

import argparse
import random
from pathlib import Path
from tempfile import TemporaryDirectory

import coldspot
from tests.support.months import TEAMS, month, with_fault, write_csv

MOST_FALSE = 0.02
"""The share of healthy months that may have a change."""
LOGS = {"with sessions": (), "without": ("session",)}
"""The columns that each kind of log lacks."""
DROPS = {
    "all calls miss, 5% team": ("legal", None, 1.0),
    "all calls miss, 5% team, two days old": ("legal", 28, 1.0),
    "all calls miss, 30% team, two days old": ("support", 28, 1.0),
    "1 call in 3 misses, 5% team": ("legal", None, 1 / 3),
    "1 call in 3 misses, 30% team, two days old": ("support", 28, 1 / 3),
    "all calls miss, single-call team": ("search", None, 1.0),
}
"""The team, the day of the drop (None: any time from day 7 to 23), and the share of misses."""


def changes_in(rows, without):
    with TemporaryDirectory() as folder:
        return coldspot.analyze(write_csv(Path(folder, "month.csv"), rows, without)).changes


def false_alarms(months, without):
    return sum(bool(changes_in(month(TEAMS, seed), without)) for seed in range(months))


def finds(months, without, team, day, misses):
    """For each month in which the drop is found, the release that it names, if any."""
    releases = []
    for seed in range(months):
        start = day or random.Random(seed).uniform(7, 23)
        teams = [each for each in with_fault(team, start, misses=misses) if each.name == team]
        drops = [each for each in changes_in(month(teams, seed), without) if each.is_open]
        releases += [drop.labels.get("release") for drop in drops[:1]]
    return releases


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.changes", description=__doc__)
    parser.add_argument("--months", type=int, default=100, help="for each row (default: 100)")
    months, failed = parser.parse_args().months, False
    for log, without in LOGS.items():
        alarms = false_alarms(months, without)
        failed |= alarms > MOST_FALSE * months
        print(f"\nLogs {log}: {alarms} of {months} healthy months have a change", flush=True)
        for name, drop in DROPS.items():
            releases = finds(months, without, *drop)
            right, none = releases.count("bad"), releases.count(None)
            wrong = len(releases) - right - none
            print(f"  {name:44}{len(releases):4} found,{right:4} right release,{wrong:3} wrong")
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
