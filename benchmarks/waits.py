"""Hold `saving_seconds` against a real llama-server's own clock, before and after each fix.

Run `make test-server` once, then: LLAMA_FOLDER=$PWD/.venv-llama python -m benchmarks.waits
"""

from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.server.recorder import record
from tests.support.command import coldspot_json

ROUNDS = 5
TRAFFIC = {"conversations": 3, "turns": 7, "words": 600}
# The faulty set-up, and what following the advice changes. With nothing, `run --fix` is used.
FAULTS = {
    "A clock opens the system text": ({"fault": "clock first"}, {}),
    "Three conversations at once": ({"interleaved": True}, {"flags": ["-np", "3"], "slots": 3}),
    "Two replicas take turns": ({"replicas": 2}, {"routing": "sticky"}),
}


def promised_and_saved(scratch, faulty, mended):
    before, fixes = record(scratch, **TRAFFIC | faulty), scratch / "fixes.toml"
    if mended:
        promised = coldspot_json("report", before.log)["totals"]["saving_seconds"]
    else:
        result = coldspot_json("fix", before.log, "--risk", "review", "--output", fixes)
        promised, mended = result["saving_seconds"], {"fixes": fixes}
    return promised, before.seconds - record(scratch, **TRAFFIC | faulty | mended).seconds


def main():
    print("| Fault | Runs with a promise | Promised | Saved |\n|---|---|---|---|")
    for name, setups in FAULTS.items():
        with TemporaryDirectory() as scratch:
            runs = [promised_and_saved(Path(scratch), *setups) for _ in range(ROUNDS)]
        timed = [run for run in runs if run[0] is not None]
        medians = [f"{median(each):.2f} s" for each in zip(*timed, strict=True)] or ["", ""]
        print(f"| {name} | {len(timed)} of {ROUNDS} | {' | '.join(medians)} |", flush=True)


if __name__ == "__main__":
    main()
