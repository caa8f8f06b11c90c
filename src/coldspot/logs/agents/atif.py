"""ATIF, the Agent Trajectory Interchange Format, into which Harbor converts any agent's log."""

from msgspec import Raw

from coldspot.logs.agents.trajectory import Step, TrajectoryFormat, counted_call
from coldspot.logs.agents.transcript import Kind
from coldspot.logs.reader import Fields, Format, Source, elements_of, fields_of, text_at
from coldspot.logs.terms import as_stated
from coldspot.logs.traces.values import count, find
from coldspot.logs.usage_fields import UsageFields, text
from coldspot.model.calls import Call, Clues

_USAGE = UsageFields(
    input="metrics.prompt_tokens",
    read="metrics.cached_tokens metrics.extra.cache_read_input_tokens",
    write="metrics.extra.cache_creation_input_tokens "
    "metrics.extra.prompt_tokens_details.cache_creation_tokens",
    write_long="metrics.extra.cache_creation.ephemeral_1h_input_tokens",
    output="metrics.completion_tokens",
)
_AGENTS = {
    "claude-code": "Claude Code",
    "cline-cli": "Cline",
    "codex": "Codex",
    "gemini-cli": "Gemini CLI",
    "opencode": "OpenCode",
    "openhands": "OpenHands",
}
"""The agents whose own logs are read under another name."""


def _kind(step: Step) -> Kind:
    if find(step, "extra.context_management"):
        return "compaction"
    if step.get("is_copied_context"):
        return "other"
    if step.get("source") == "agent":
        return "reply"
    return "person" if step.get("source") == "user" else "input"


def _call(step: Step) -> Call | None:
    if step.get("is_copied_context") or find(step, f"{_USAGE.input} {_USAGE.output}") is None:
        return None
    model, agent = text(step, "model_name run.agent.model_name"), text(step, "run.agent.name")
    call = counted_call(step, _USAGE, model=model, agent=_AGENTS.get(agent, agent or "the agent"))
    call.route = as_stated(call.route, find(step, "metrics.extra"))
    if count(step.get("llm_call_count")) > 1:
        call.clues = Clues(summed=True)
    return call


_LAYOUT = TrajectoryFormat(
    steps="steps",
    kind=_kind,
    call=_call,
    time="timestamp",
    session="run.session_id run.outer_session",
    effort="reasoning_effort",
    labels={"agent": "run.agent.name", "version": "run.agent.version"},
)


def recognise(record: Fields) -> bool:
    return (text_at(record, "schema_version") or "").startswith("ATIF-v")


def read(raw: bytes | Raw, source: Source, outer_session: str = "") -> None:
    run = _LAYOUT.read(raw, source, outer_session=outer_session)
    if run.get("subagent_trajectories"):
        session = text(run, "session_id outer_session")
        source.each(
            lambda inner, source: read(inner, source, session),
            elements_of(fields_of(raw)["subagent_trajectories"]),
        )


FORMAT = Format(name="Harbor ATIF", recognise=recognise, read=read, source_rank=2)
