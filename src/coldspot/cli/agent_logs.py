"""What `report` reads when it is given no path."""

from coldspot.cli.output import warn
from coldspot.model.calls import InputError

_ADVICE = (
    "Give the PATH of a log, or - for stdin. To record one: coldspot run -- COMMAND. "
    "To see an example: coldspot demo"
)


def find_agent_logs() -> list[str]:
    """A glob for each folder that holds a coding agent's logs. Says which they are."""
    from coldspot.logs.agents.locations import locations

    try:
        counts = {location: location.count_logs() for location in locations()}
    except RuntimeError:
        raise InputError(f"There is no home folder to look for logs in. {_ADVICE}") from None
    found = {location: count for location, count in counts.items() if count}
    if not found:
        places = dict.fromkeys(f"  {location.agent}: {location.folder}" for location in counts)
        raise InputError("No coding agent's logs were found in:", *places, _ADVICE)
    for location, count in found.items():
        files = f"{count:,} file{'s' * (count > 1)}"
        warn([f"{location.agent}, {files} in {location.folder}"], "found")
    return [location.pattern for location in found]
