"""Decide each question of one app, from the ballots of all the shards that have its calls."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import fsum
from typing import NamedTuple

from coldspot.causes.ballot import Ballot, Decisions, Option
from coldspot.engine.levers import Owner, Pulled
from coldspot.engine.settings import Prospects, Settings
from coldspot.link.steps import App


class Result(NamedTuple):
    """Only of the apps and agents that lie in several shards."""

    decided: dict[App, Decisions]
    settings: dict[Owner, Settings]
    dissenters: set[int]
    """The shards that chose otherwise, and must be judged again."""


class Election:
    def __init__(self) -> None:
        self._ballots: dict[App, dict[int, list[Ballot]]] = defaultdict(dict)
        """Of each shard that owns calls of the app: one for each time that it was judged."""
        self._pulled: dict[Owner, dict[int, Pulled]] = defaultdict(dict)

    def take(
        self, shard: int, ballots: Mapping[App, Ballot], pulled: Mapping[Owner, Pulled]
    ) -> None:
        for app, ballot in ballots.items():
            self._ballots[app].setdefault(shard, []).append(ballot)
        for owner, own in pulled.items():
            self._pulled[owner][shard] = own

    def hold(self, is_final: bool) -> Result:
        result = Result({}, {}, set())
        for app, ballots in self._ballots.items():
            if len(ballots) > 1:
                decided = result.decided[app] = decide(ballots, is_final)
                result.dissenters.update(
                    shard for shard, own in ballots.items() if not agrees(own[-1], decided)
                )
        for owner, pulled in self._pulled.items():
            if len(pulled) > 1:
                settings = result.settings[owner] = _settings(owner, pulled.values())
                result.dissenters.update(
                    shard
                    for shard, own in pulled.items()
                    if any(taken != settings[key] for key, taken in own.settings.items())
                )
        return result


def _settings(owner: Owner, pulled: Iterable[Pulled]) -> Settings:
    whole = Prospects(owner[0])
    for own in pulled:
        whole.add(own.prospects)
    return whole.lifetimes() | whole.cover()


def decide(ballots: Mapping[int, Sequence[Ballot]], is_final: bool) -> Decisions:
    """For each question, the option that gains most in all, of those that some shard chose.

    A shard that has not priced an option counts as gaining nothing by it, until it is asked.
    A final decision takes only what all have priced.
    """
    options: dict[str, dict[str, Option]] = defaultdict(dict)
    gains: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    for shard, own in ballots.items():
        for ballot in own:
            for question, option in ballot.taken.items():
                options[question] |= {option.name: option} if option else {}
            # Priced again beside a rival that mends the same misses, it would seem to gain nothing.
            for key, gain in ballot.gains.items():
                gains[key].setdefault(shard, gain)

    def is_priced(question: str, option: Option) -> bool:
        return all(
            any(agrees(each, {question: option}) for each in own) for own in ballots.values()
        )

    decisions: dict[str, Option | None] = {}
    for question, chosen in options.items():
        totals = {
            name: total
            for name, option in chosen.items()
            if (total := fsum(gains[question, name].values())) > 0
            if not is_final or is_priced(question, option)
        }
        decisions[question] = chosen[max(totals, key=totals.__getitem__)] if totals else None
    return decisions


def agrees(ballot: Ballot, decisions: Decisions) -> bool:
    """Whether to judge the shard again with these decisions would change nothing."""
    for question, option in decisions.items():
        if question in ballot.taken:
            if _name(ballot.taken[question]) != _name(option):
                return False
        elif _costs_everywhere(option):
            return False
    return True


def _name(option: Option | None) -> str | None:
    return option.name if option else None


def _costs_everywhere(option: Option | None) -> bool:
    """A marker or a lifetime costs also where it mends nothing. An edit finds nothing to edit."""
    return bool(option and option.offer and not any(f.edits_content for f in option.offer.fixes))
