"""Small apps with one fault each, told in no framework's terms. `apps/serving.py` has the form."""

from dataclasses import dataclass

from tests.support.provider import GEMINI, GPT_5_4, GPT_5_6, OPUS, SONNET
from tests.support.traffic import prose, rotated

CLAUDE = [("messages", OPUS), ("converse", f"global.anthropic.{OPUS}")]
OLDER_CLAUDE = [("messages", SONNET)]
"""It takes no closing system message."""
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
    """A "chat", a "loop" of tool calls, three short "chats", or lone questions that share a
    "system" prompt, a "context" or only their "tools"."""
    habit: str = ""
    """What the app does about caching: a key of `HABITS`."""
    time: str = ""
    """Where the time stands: at the start of the "system" prompt, or of the "opening"."""
    ticks: int = 1
    """The calls after which the time has changed."""
    own: str = ""
    """What each conversation has of its own in the system prompt: an "id" at its start, or a
    "profile" at its end."""
    is_shuffled: bool = False
    pause: int = 20
    style: str = ""
    risk: str = "review"
    lacks: tuple = ()
    """The clients that have no recipe for it."""

    def calls(self, functions):
        """The calls of an app that has taken out the text which these functions are to return."""
        length = {"chat": CALLS, "loop": CALLS, "chats": 2}.get(self.shape, 1)
        size = 1200 if self.shape == "tools" else 60
        for turn in range(CALLS):
            stays, returns = self._texts(turn, turn // length, functions)
            rules = prose(("rules", turn if self.shape == "tools" else 0), 2400)
            system = [stays.get("system"), stays.get("id"), rules, stays.get("profile")]
            # An app that stamps its first message builds the whole history anew for each call.
            first = turn - turn % length
            start = first if "opening" in stays else turn
            context = prose("context", 3000) + "\n" if self.shape == "context" else ""
            yield {
                "system": "\n".join(filter(None, system)),
                "returns": returns,
                "tools": rotated(TOOLS, turn * self.is_shuffled),
                "descriptions": {name: prose(name, size).replace("\n", " ") for name in TOOLS},
                "opens": start == first,
                "context": f"{stays['opening']}\n{context}" if "opening" in stays else context,
                "news": [n for t in range(start, turn + 1) for n in self._news(t, t == first)],
                "style": self.style,
                "turn": turn,
            }

    def _texts(self, turn, conversation, functions):
        """Those that stay where they were, by place, and those that each function returns."""
        tick = turn // self.ticks
        own = {
            "id": f"Session: {conversation + 1:x}f3a9c27-5be1-4d08-9a64-71c0e2d8b5f{conversation}",
            "profile": f"{'ABCDEF'[conversation]}. {prose(('profile', conversation), 100)}",
        }
        stays = {self.time: f"Current time: 2026-12-14 09:{tick:02}:{tick * 7:02}"}
        stays |= {self.own: own.get(self.own)}
        takes = {
            "changing_text": ["system", "opening"],
            "system_tail": ["system", "id", "profile"],
            "opening_tail": ["opening"],
        }
        return stays, {
            function: "\n".join(stays.pop(place) for place in places if place in stays)
            for function, places in takes.items()
            if function in functions
        }

    def _news(self, turn, is_first):
        question = ("user", prose(("question", turn), 400), turn)
        if is_first:
            return [question]
        if self.shape == "loop":
            return [("tool", prose(("result", turn), 400), turn)]
        return [("assistant", prose(("answer", turn), 60), turn), question]


OPENAI = BREAKPOINTS + AUTOMATIC[:2]
EVERY = CLAUDE + BREAKPOINTS + AUTOMATIC
MOVED = "volatile_text"
SCENES = [
    Scene("a time in a chat", MOVED, EVERY + OLDER_CLAUDE, habit="last", time="system"),
    Scene("a time in a loop", MOVED, EVERY + OLDER_CLAUDE, "loop", "last", "system"),
    Scene("a time in a loop, at low risk", MOVED, OLDER_CLAUDE + CLAUDE[1:] + AUTOMATIC[2:], "loop",
          "last", "system", risk="low"),
    Scene("a time, and no marker", MOVED, CLAUDE, "loop", time="system"),
    Scene("a time in questions", MOVED, EVERY, "system", "system", "system"),
    Scene("a time, for an hour", MOVED, CLAUDE, habit="long", time="system", pause=900),
    Scene("a time, and no agent", MOVED, EVERY, time="system", style="no agent"),
    Scene("a slow time, and bound thinking", MOVED, CLAUDE, "loop", "last", "system", ticks=2,
          lacks=("ai",)),
    Scene("a time in the opening", MOVED, CLAUDE, "loop", "last", "opening"),
    Scene("a time in the opening", MOVED, AUTOMATIC, "loop", time="opening", lacks=("ai",)),
    Scene("a slow time in the opening", MOVED, CLAUDE[:1], "chat", "last", "opening", ticks=2,
          lacks=("ai",)),
    Scene("a time before a context", MOVED, CLAUDE + AUTOMATIC, "context", time="opening"),
    Scene("an id in chats", MOVED, CLAUDE + AUTOMATIC, "chats", "last", own="id"),
    Scene("an id and a time", MOVED, CLAUDE, "chats", "last", "system", own="id"),
    Scene("a profile", "marker_too_late", CLAUDE + BREAKPOINTS, "system", "system", own="profile",
          risk="none"),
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
        "last": '*earlier, last = request["messages"]\n'
        f'request["messages"] = [*earlier, last | {{"content": [*last["content"], {_POINT}]}}]',
        "system": f'request["system"].append({_POINT})',
    },
    "google-genai": {},
    "langchain": {
        "last": "from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware as M\n"
        'middleware.append(M(ttl="TTL"))',
        "system": "from langchain.messages import SystemMessage\n"
        f"system_prompt = SystemMessage({_MARKED})",
        "key": 'model.model_kwargs["prompt_cache_key"] = f"run-{turn}"',
    },
    "pydantic-ai": {
        "last": 'model_settings["cache"] = "TTL"',
        "system": 'model_settings["cache"] = {"messages": False}',
        "key": 'model_settings["openai_prompt_cache_key"] = f"run-{turn}"',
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
    if not scene.habit or (scene.habit != "key" and route not in CLAUDE + OLDER_CLAUDE):
        return ""
    if scene.habit == "long":
        return HABITS[client]["last"].replace("TTL", "1h")
    return HABITS[client][scene.habit].replace("TTL", "5m")
