"""mini-swe-agent's trajectories: the messages of one run, each reply with the API's response."""

from coldspot.apis import exchange_call
from coldspot.logs.agents.trajectory import Step, TrajectoryFormat
from coldspot.logs.agents.transcript import Kind
from coldspot.logs.captures.captured import rerouted
from coldspot.logs.reader import Fields, Format, Source, text_at
from coldspot.logs.traces.values import find
from coldspot.logs.usage_fields import text
from coldspot.model.calls import Call, InputError


def _response(message: Step) -> object:
    """A reply that the agent could not parse hangs on the user's message that complains of it."""
    if message.get("object") == "response":
        return {key: value for key, value in message.items() if key != "run"}
    return find(message, "extra.response")


def _kind(message: Step) -> Kind:
    return "input" if _response(message) is None else "reply"


def _call(message: Step) -> Call | None:
    if (response := _response(message)) is None:
        return None
    if not isinstance(response, dict):
        raise InputError("the response was saved as text, not as JSON")
    asked = text(message, "run.info.config.model.model_name")
    call = exchange_call({"model": asked}, response)
    is_routed = asked.startswith("openrouter/") or "OpenRouter" in text(
        message, "run.info.config.model_type"
    )
    provider = "openrouter" if is_routed else ""
    call.route = rerouted(call.route, agent="mini-swe-agent", provider=provider)
    # A response's own time is in whole seconds, too coarse to show a race.
    call.time, call.first_byte = None, 0.0
    return call


_LAYOUT = TrajectoryFormat(
    steps="messages",
    kind=_kind,
    call=_call,
    time="extra.response.created extra.response.created_at created_at extra.timestamp timestamp",
    labels={"version": "run.info.mini_version", "instance": "run.instance_id"},
)


def recognise(record: Fields) -> bool:
    return (text_at(record, "trajectory_format") or "").startswith("mini-swe-agent")


def read(raw: bytes, source: Source) -> None:
    before = len(source.calls)
    made = find(_LAYOUT.read(raw, source), "info.model_stats.api_calls")
    if isinstance(made, int) and made > (kept := len(source.calls) - before):
        source.warn(f"the agent made {made:,} calls, but only {kept:,} have token counts here")


FORMAT = Format(name="mini-swe-agent", recognise=recognise, read=read)
