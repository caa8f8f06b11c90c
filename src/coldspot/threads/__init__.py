"""Which earlier call each call follows, and which of their differences are the client's doing."""

from collections.abc import Sequence

from coldspot.compare.edits import Difference, difference, last_reply
from coldspot.compare.rendering import Rendered
from coldspot.threads.blame import blame, excuse_rare, is_other_job
from coldspot.threads.index import Index
from coldspot.threads.link import Link

__all__ = ["Link", "thread"]


def thread(prompts: Sequence[Rendered]) -> list[Link]:
    """One link for each prompt. The prompts are of one world, earliest first."""
    index = Index(prompts)
    links: list[Link] = []
    latest: dict[int, int] = {}
    for number, prompt in enumerate(prompts):
        link = Link(None, number)
        if (previous := index.add(number)) is not None:
            before, origin = prompts[previous], links[previous].conversation
            found = difference(before, prompt)
            if found.continues and is_other_job(found):
                found.continues, found.edits = False, ()
            link = Link(previous, number, found.continues, found.runs)
            again = latest[origin] == previous or origin != previous
            if found.continues or (again and _returns(found, before, prompt, prompts[origin])):
                link.conversation = origin
            blame(link, found, before, prompt)
        latest[link.conversation] = number
        links.append(link)
    excuse_rare(links, prompts)
    return links


def _returns(found: Difference, before: Rendered, after: Rendered, first: Rendered) -> bool:
    """Whether a call is a retry, or a rewind to a turn of the conversation that `first` began."""
    if found.parting is None:
        return len(before.blocks) == len(after.blocks) and last_reply(after) < len(after.blocks)
    return found.parting.old - before.messages > len(first.blocks) - first.messages
