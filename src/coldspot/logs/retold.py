"""Some logs retell an agent's calls, less exactly and often without their ids. Each counts once."""

from collections import defaultdict
from collections.abc import Hashable, Mapping

from msgspec.structs import replace

from coldspot.logs.agents.transcript import folder_of
from coldspot.logs.copies import absorb
from coldspot.logs.found import Notes
from coldspot.model.calls import Call


def merge_retold(calls: list[Call], source_ranks: Mapping[str, int], notes: Notes) -> list[Call]:
    """Without the calls that a more direct log has too. A file with no rank has 0."""
    if not source_ranks:
        return calls
    alike: dict[Hashable, list[Call]] = defaultdict(list)
    for call in calls:
        if call.usage and call.route.agent:
            alike[call.route.agent, call.usage.input, call.usage.read].append(call)

    merged: set[int] = set()
    for group in alike.values():
        group.sort(key=lambda call: source_ranks.get(call.file, 0))
        originals: dict[int, list[Call]] = {}
        """For each rank, the more direct calls that are yet to be retold."""
        for position, call in enumerate(group):
            rank = source_ranks.get(call.file, 0)
            if rank not in originals:
                originals[rank] = [each for each in group[:position] if id(each) not in merged]
            for at, original in enumerate(originals[rank]):
                if _is_same(original, call):
                    notes.merge(original.file, call.file)
                    if call.usage and original.usage:
                        call.usage = replace(call.usage, output=original.usage.output)
                    absorb(originals[rank].pop(at), call)
                    merged.add(id(call))
                    break
    return [call for call in calls if id(call) not in merged]


def _is_same(original: Call, retold: Call) -> bool:
    if original.response_id and retold.response_id:
        return original.response_id == retold.response_id
    is_beside = not retold.response_id and original.file.startswith(folder_of(retold.file))
    return is_beside or original.session == retold.session
