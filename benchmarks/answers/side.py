"""One side of a comparison: the answers of whichever coldspot this process imports.

It is run as a script, takes a JSON list of [command, log] on stdin, and prints "started", then a
line of JSON for each. It uses only the command line's entry point, so it works with any version.
"""

import faulthandler
import gc
import io
import json
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from coldspot.cli import main

HUNG_AFTER_SECONDS = 120
"""Far more than any of the logs needs, even on a busy machine."""
KEYS = {"report": ("totals", "findings"), "plan": ("current_usd", "floor_usd", "policies")}


def answer(command, log):
    """The command's figures, or why it `refused` the log, or how it `crashed`."""
    sys.argv = ["coldspot", command, log, "--format", "json", "--jobs", "1"]
    output, errors = io.BytesIO(), io.BytesIO()
    stdout, stderr = (io.TextIOWrapper(b, "utf-8", write_through=True) for b in (output, errors))
    try:
        with redirect_stdout(stdout), redirect_stderr(stderr):
            status = exit_status()
        if status:
            return {"refused": errors.getvalue().decode().strip().rpartition("error: ")[2]}
        document = json.loads(output.getvalue())
        return {key: document[key] for key in KEYS[command]}
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return {"crashed": f"{Path(frame.filename).name}:{frame.lineno} {error!r}"}


def exit_status():
    try:
        return main()
    except SystemExit as end:
        return end.code
    finally:
        gc.unfreeze()  # `main` expects the process to end, and leaves its garbage.


if __name__ == "__main__":
    print("started", flush=True)
    for command, log in json.load(sys.stdin):
        faulthandler.dump_traceback_later(HUNG_AFTER_SECONDS, exit=True)
        print(json.dumps(answer(command, log)), flush=True)
