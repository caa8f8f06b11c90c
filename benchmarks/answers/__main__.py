"""List where this checkout's `report` and `plan` differ from another's, as other -> this.

Bills and counts must be equal, and other dollars within 1%. Exits 1 if there is a difference.
Generated logs and the other side's answers are kept in benchmarks/.work/answers/; delete it to
start afresh.
"""

import argparse

from benchmarks import CHECKOUT, SHARED_DATA, WORK
from benchmarks.answers.asking import Question, ask, ask_once
from benchmarks.answers.differences import differences
from benchmarks.answers.logs import generated_logs, shared_logs
from benchmarks.checkouts import find_checkout


def compare(logs, other, kept):
    """Print the differences on these logs, which are given by name, and return how many."""
    questions = {
        Question(command, path): name
        for name, path in logs.items()
        for command in (["report"] if path.is_dir() else ["report", "plan"])
    }
    theirs = ask_once(other, questions, kept)
    answered = [question for question in questions if "refused" not in theirs[question]]
    count, differing = 0, set()
    for question, ours in ask(CHECKOUT, answered):
        for line in differences(question.command, theirs[question], ours):
            print(f"{questions[question]}: {line}", flush=True)
            count += 1
            differing.add(question.log)
    compared = len({question.log for question in answered})
    unread = len(logs) - compared
    left_out = f"; {unread} more left out, which the other side refuses" if unread else ""
    print(f"Differences: {count}, in {len(differing)} of {compared} logs{left_out}")
    return count


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.answers", description=__doc__)
    parser.add_argument(
        "--against",
        type=find_checkout,
        required=True,
        metavar="OTHER",
        help="a checkout's folder, or a git revision",
    )
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="only the logs with this in their name"
    )
    options = parser.parse_args()
    if not SHARED_DATA.is_dir():
        print("Skipping the shared logs: they are not in ../shared")
    kept = WORK / "answers"
    logs = shared_logs(SHARED_DATA.parent, options.only) | generated_logs(kept, options.only)
    if not logs:
        parser.error(f"no log has {options.only!r} in its name")
    return int(compare(logs, options.against, kept) > 0)


if __name__ == "__main__":
    raise SystemExit(main())
