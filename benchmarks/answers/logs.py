"""The logs on which answers are compared, by name."""

from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import accumulate, cycle

from benchmarks import workloads
from tests.support import fleets, months
from tests.support.provider import OPUS, Provider
from tests.support.traffic import agent_loop, exchanges, lone_calls, write_lines
from tests.support.wire import convert

NOT_LOGS = {".jinja", ".md", ".mjs", ".py", ".pyc", ".toml", ".truth", ".tsv"}
WORKLOADS = {
    workloads.bodies: 6,
    workloads.chats: 150,
    workloads.one_conversation: 60,
    workloads.short_conversations: 150,
    workloads.small_files: 60,
    workloads.tenants: 60,
    workloads.spans: 1200,
    workloads.usage_rows: 3000,
    workloads.session_rows: 3000,
}
PAUSES = {
    "short": [20],
    "minutes": [420],
    "rarely-long": [20] * 5 + [420],
    "mixed": [20, 20, 200, 420, 900, 2400],
    "over-an-hour": [20, 4200],
    "hours": [20, 20, 9000],
}
"""The seconds between turns, over and over. They call for no change, a lifetime, or pings."""
MONTHS = {
    "healthy": months.TEAMS,
    "broken": months.with_fault("support", 6, misses=1 / 3),
    "mended": months.with_fault("docs", 4, 8),
}


def shared_logs(shared, only):
    """Each file that may be a log, and each folder that holds several, to be read together."""
    paths = (path for part in ("cases", "data") for path in (shared / part).rglob("*"))
    files = [path for path in paths if path.is_file() and path.suffix not in NOT_LOGS]
    folders = [folder for folder, count in Counter(f.parent for f in files).items() if count > 1]
    logs = {path.relative_to(shared).as_posix(): path for path in sorted(files + folders)}
    return {name: path for name, path in logs.items() if only in name}


def generated_logs(folder, only):
    """The generated logs, each written now unless an earlier run left it."""
    logs = {}
    for file, write in _writers():
        name = f"generated/{file.replace(' ', '-')}"
        if only in name:
            logs[name] = path = folder / name
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                write(path.with_suffix(".partial")).replace(path)
    for generate, size in WORKLOADS.items():
        if only in (name := f"workloads/{generate.__name__}"):
            logs[name] = workloads.prepare(generate, size).path
    return logs


def _writers():
    """Each log's file name, and a function that writes it to a path."""
    for name, make in _traffic():
        yield f"bodies/{name}.jsonl", partial(_write_exchanges, make, bodies=True)
        yield f"counts/{name}.jsonl", partial(_write_exchanges, make, bodies=False)
    some_fleet = partial(_fleet, 0)
    yield "bodies/no-usage.jsonl", partial(_write_exchanges, some_fleet, usage=False)
    yield "bodies/unpriced.jsonl", partial(_write_unpriced, bodies=True)
    yield "counts/unpriced.jsonl", partial(_write_unpriced, bodies=False)
    yield "bodies/unreliable.jsonl", _write_unreliable
    for name, teams in MONTHS.items():
        yield f"months/{name}.csv", partial(_write_month, teams, ())
        yield f"months/{name}-no-sessions.csv", partial(_write_month, teams, ("session",))


def _traffic():
    """Each kind of traffic by name, and a function that makes it."""
    for fault in (*fleets.LOOP_FAULTS, *fleets.QUESTION_FAULTS):
        yield f"fault-{fault}", partial(_app, [fault], "messages")
    for way in fleets.WAYS:
        yield f"healthy-{way}", partial(_app, [], way)
    for seed in range(6):
        yield f"fleet-{seed}", partial(_fleet, seed)
    for name, pauses in PAUSES.items():
        for way, ttl in ("messages", "5m"), ("messages", "1h"), ("responses", "5m"):
            yield f"pauses-{name}-{way}-{ttl}", partial(_paused, pauses, way, ttl)
        yield f"pauses-{name}-automatic", partial(_paused, pauses, "automatic", "5m")
        yield f"pauses-{name}-agent", partial(_paused_agent, pauses)
    yield "lone-calls", lone_calls


def _app(faults, way):
    return fleets.app("shop", faults, way).faulty


def _fleet(seed):
    return [request for app in fleets.fleet(seed) for request in app.faulty]


def _paused(pauses, way, ttl):
    traffic = []
    for number in range(2):
        loop = agent_loop(10, seed=number, ttl=ttl, result_tokens=400)
        times = accumulate(cycle(pauses), initial=7 * number)
        traffic += [replace(request, time=next(times)) for request in loop]
    return convert(traffic, *fleets.WAYS[way])


def _paused_agent(pauses):
    """Aider's user can turn pings on, but cannot choose a lifetime."""
    line = {"labels": {"client": "Aider"}}
    return [replace(request, line=line) for request in _paused(pauses, "messages", "5m")]


def _write_exchanges(make, path, **kept):
    return write_lines(path, exchanges(make(), **kept))


def _write_unpriced(path, bodies):
    _write_exchanges(partial(_app, ["start", "pauses"], "messages"), path, bodies=bodies)
    path.write_text(path.read_text().replace(OPUS, "claude-unheard-of"))
    return path


def _write_unreliable(path):
    return write_lines(path, exchanges(_app([], "automatic"), Provider(reliability=0.6)))


def _write_month(teams, without, path):
    return months.write_csv(path, months.month(teams, days=12), without)
