"""An API answers in pages. A log that lacks some of them must not pass for the whole."""

from typing import NamedTuple


class ExportPage(NamedTuple):
    file: str
    has_more: bool
    number: int | None = None
    """Counted from 1, where the API numbers its pages."""
    total: int | None = None


def missing_pages(pages: list[ExportPage]) -> str | None:
    """What is missing from the pages of one API, if anything is."""
    numbers = {page.number for page in pages if page.number}
    total = max(page.total or 0 for page in pages)
    if numbers and len(numbers) < total:
        return f"only {len(numbers):,} of {total:,} pages were given"
    if all(page.has_more for page in pages):
        return "there are more pages than were given"
    return None
