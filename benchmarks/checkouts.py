"""Another version of coldspot, to compare this one with."""

import os
import subprocess
from argparse import ArgumentTypeError
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import CHECKOUT, WORK


def find_checkout(name):
    """The folder that `--against` names, or one that holds the source of that git revision."""
    if Path(name, "src/coldspot").is_dir():
        return Path(name).resolve()
    try:
        commit = _git("rev-parse", "--verify", f"{name}^{{commit}}").decode().strip()
        source = _git("archive", commit, "src/coldspot")
    except subprocess.CalledProcessError:
        message = f"{name} is neither a checkout of coldspot nor one of its git revisions"
        raise ArgumentTypeError(message) from None
    folder = WORK / "checkouts" / commit
    if not (folder / "src").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder) as partial:
            subprocess.run(["tar", "-x", "-C", partial], input=source, check=True)
            Path(partial, "src").rename(folder / "src")
    return folder


def importing_from(checkout):
    """An environment in which `coldspot` is that checkout's, whichever one is installed."""
    return os.environ | {
        "PYTHONPATH": str(checkout.resolve() / "src"),
        "PYTHONDONTWRITEBYTECODE": "",  # The first run compiles it, as pip would have.
    }


def _git(*arguments):
    return subprocess.run(["git", *arguments], cwd=CHECKOUT, capture_output=True, check=True).stdout
