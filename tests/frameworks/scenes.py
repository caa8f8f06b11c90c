"""Small apps with one fault each, told in no framework's terms. `apps/serving.py` has the form."""

from dataclasses import dataclass

from tests.support.provider import GEMINI, GPT_5_4, GPT_5_6, OPUS
from tests.support.traffic import prose, rotated

CLAUDE = [("messages", OPUS), ("converse", f"global.anthropic.{OPUS}")]
BREAKPOINTS = [("chat", GPT_5_6), ("responses", GPT_5_6)]
AUTOMATIC = [("chat", GPT_5_4), ("responses", GPT_5_4), ("gemini", GEMINI)]
TOOLS = ["cancel", "find", "refund", "track"]
CALLS = 6


@dataclass(frozen=True)
class Scene:
    name: str
    cause: str
    routes: list
    shape: str = "chat"
    """A "chat", a "loop" of tool calls, or lone questions that share a "system" prompt, a
    "context" or only their "tools"."""
    habit: str = ""
    """What the app does about caching: a key of `HABITS`."""
    is_stamped: bool = False
    is_shuffled: bool = False
    thinks: bool = False
    pause: int = 20
    style: str = ""

    def calls(self, is_stamped):
        history, size = [], 1200 if self.shape == "tools" else 60
        for turn in range(CALLS):
            changing = f"Current time: 2026-12-14 09:{turn:02}:{turn * 7:02}"
            system = prose(("rules", turn if self.shape == "tools" else 0), 2400)
            is_tool_turn = self.shape == "loop" and turn
            question = None if is_tool_turn else prose(("question", turn), 400)
            if is_tool_turn:
                history.append(("tool", prose(("result", turn), 400)))
            yield {
                "system": f"{changing}\n{system}" if is_stamped else system,
                "changing": changing,
                "tools": rotated(TOOLS, turn * self.is_shuffled),
                "descriptions": {name: prose(name, size).replace("\n", " ") for name in TOOLS},
                "history": history,
                "context": prose("context", 3000) + "\n" if self.shape == "context" else None,
                "question": question,
                "style": self.style,
                "turn": turn,
            }
            if self.shape == "chat":
                said = f"{question}\n\n{changing}" if self.thinks and not is_stamped else question
                history += [("user", said), ("assistant", prose(("answer", turn), 60))]
            elif self.shape == "loop" and question:
                history.append(("user", question))


OPENAI = BREAKPOINTS + AUTOMATIC[:2]
EVERY = CLAUDE + BREAKPOINTS + AUTOMATIC
SCENES = [
    Scene("a time in a chat", "volatile_text", EVERY, habit="last", is_stamped=True),
    Scene("a time in a loop", "volatile_text", EVERY, "loop", "last", is_stamped=True),
    Scene("a time, and no marker", "volatile_text", CLAUDE, "loop", is_stamped=True),
    Scene("a time in questions", "volatile_text", CLAUDE, "system", "system", is_stamped=True),
    Scene("a time, for an hour", "volatile_text", CLAUDE, habit="long", is_stamped=True, pause=900),
    Scene("a time, and thinking", "volatile_text", CLAUDE, "chat", "last", True, thinks=True),
    Scene("a time, and no agent", "volatile_text", EVERY, is_stamped=True, style="no agent"),
    Scene("shuffled tools", "tools_reordered", EVERY, habit="last", is_shuffled=True),
    Scene("an unmarked loop", "no_marker", CLAUDE, "loop"),
    Scene("an unmarked system prompt", "no_marker", CLAUDE, "system"),
    Scene("an unmarked context", "no_marker", CLAUDE, "context"),
    Scene("unmarked tools", "no_marker", CLAUDE, "tools"),
    Scene("an unmarked history", "marker_too_early", CLAUDE, "loop", "system"),
    Scene("a late marker", "marker_too_late", CLAUDE[:1] + BREAKPOINTS, "context", "last"),
    Scene("a marker behind a question", "marker_too_late", BREAKPOINTS, "system"),
    Scene("long pauses", "expired", CLAUDE, habit="last", pause=900),
    Scene("longer pauses", "expired", BREAKPOINTS[1:], pause=3000),
    Scene("short pauses", "ttl_too_long", CLAUDE, habit="long"),
    Scene("a key for each call", "setting_changed", OPENAI, habit="key"),
]  # fmt: skip

_ROOT = 'request["cache_control"] = {"type": "ephemeral", "ttl": "TTL"}'
_KEY = 'request["prompt_cache_key"] = f"run-{turn}"'
_MARKED = '[{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}]'
_POINT = '{"cachePoint": {"type": "default", "ttl": "TTL"}}'
_CONTROL = '{ anthropic: { cacheControl: { type: "ephemeral", ttl: "TTL" } } }'

# The code with which each framework's user marks the last block or the system prompt for Claude,
# or gives OpenAI a new key with each call.
HABITS = {
    "anthropic": {"last": _ROOT, "system": f'request["system"] = {_MARKED}'},
    "openai": {"key": _KEY},
    "litellm": {
        "last": 'request["cache_control_injection_points"] = [{"location": "message", "index": -1,'
        ' "control": {"type": "ephemeral", "ttl": "TTL"}}]',
        "system": f'request["messages"][0]["content"] = {_MARKED}',
        "key": _KEY,
    },
    "boto3": {
        "last": f'request["messages"][-1]["content"].append({_POINT})',
        "system": f'request["system"].append({_POINT})',
    },
    "google-genai": {},
    "langchain": {
        "last": "from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware as M\n"
        'middleware.append(M(ttl="TTL"))',
        "system": "from langchain.messages import SystemMessage\n"
        f"system = SystemMessage({_MARKED})",
        "key": 'model.model_kwargs["prompt_cache_key"] = f"run-{turn}"',
    },
    "pydantic-ai": {
        "last": 'settings["cache"] = "TTL"',
        "system": 'settings["cache"] = {"messages": False}',
        "key": 'settings["openai_prompt_cache_key"] = f"run-{turn}"',
    },
    "openai-agents": {"key": 'agent.model_settings.extra_args = {"prompt_cache_key": f"r{turn}"}'},
    "ai": {
        "last": f"options.providerOptions = {_CONTROL};",
        "system": f'options.system = {{ role: "system", content: system, '
        f"providerOptions: {_CONTROL} }};",
        "key": "options.providerOptions = { openai: { promptCacheKey: `run-${turn}` } };",
    },
}
APIS = {
    "anthropic": ["messages"],
    "openai": ["chat", "responses"],
    "litellm": ["messages", "converse", "chat"],
    "boto3": ["converse"],
    "google-genai": ["gemini"],
    "langchain": ["messages", "chat", "responses"],
    "pydantic-ai": ["messages", "chat", "responses"],
    "openai-agents": ["responses"],
    "ai": ["messages", "chat", "responses"],
}


def habit_code(scene, client, route):
    if not scene.habit or (scene.habit != "key" and route not in CLAUDE):
        return ""
    if scene.habit == "long":
        return HABITS[client]["last"].replace("TTL", "1h")
    return HABITS[client][scene.habit].replace("TTL", "5m")
