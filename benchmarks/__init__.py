"""Speed, memory and accuracy, measured. Run from the repository's root."""

from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
WORK = Path(__file__).parent / ".work"
SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
