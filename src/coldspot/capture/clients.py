"""Which framework made a request, and how a proxy changes what some of them send."""

from functools import lru_cache
from typing import NamedTuple


class Framework(NamedTuple):
    name: str
    """Of the package that one installs."""
    modules: tuple[str, ...]
    agents: tuple[str, ...] = ()
    """How its part of the `user-agent` starts."""


# A framework stands before those that it can send through.
FRAMEWORKS = (
    Framework("aider", ("aider",)),
    Framework("mini-swe-agent", ("minisweagent",)),
    Framework("openhands", ("openhands",)),
    Framework("browser-use", ("browser_use",)),
    Framework("crewai", ("crewai",)),
    Framework("agent-framework", ("agent_framework",)),
    Framework("autogen", ("autogen", "autogen_agentchat", "autogen_ext")),
    Framework("camel-ai", ("camel",)),
    Framework("haystack-ai", ("haystack", "haystack_integrations")),
    Framework("langroid", ("langroid",)),
    Framework("mirascope", ("mirascope",)),
    Framework("semantic-kernel", ("semantic_kernel",)),
    Framework("smolagents", ("smolagents",)),
    Framework("strands-agents", ("strands",), ("strands-agents",)),
    Framework("agno", ("agno",)),
    Framework("dspy", ("dspy",)),
    Framework("llama-index", ("llama_index",)),
    Framework("langchain", ("langchain", "langchain_core", "langgraph"), ("langchain",)),
    Framework("pydantic-ai", ("pydantic_ai",), ("pydantic-ai/",)),
    Framework("openai-agents", ("agents",), ("Agents/",)),
    # ADK and google-genai are both in the package `google`. Only ADK sends through other SDKs.
    Framework("google-adk", (), ("google-adk/",)),
    Framework("google-genai", (), ("google-genai-sdk/",)),
    Framework("google-adk", ("google",)),
    Framework("litellm", ("litellm",), ("litellm/",)),
    Framework("ai", (), ("ai/", "ai-sdk")),
    Framework("anthropic", ("anthropic",), ("Anthropic", "AsyncAnthropic")),
    Framework("openai", ("openai",), ("OpenAI/", "AsyncOpenAI/", "AzureOpenAI/")),
    Framework("boto3", ("botocore",), ("Boto3/",)),
)


@lru_cache(maxsize=256)
def framework_of(packages: tuple[str, ...], user_agent: str) -> str | None:
    """Neither sign does alone: a task hides outer frames, and some keep the SDK's `user-agent`."""
    found, products = set(packages), user_agent.split()
    for name, modules, agents in FRAMEWORKS:
        if any(each.startswith(agents) for each in products) or not found.isdisjoint(modules):
            return name
    return None


def changed_by_proxy(user_agent: str, request: bytes) -> str | None:
    """A warning, where this request lacks what its client sends only to the provider's own host."""
    if user_agent.startswith("claude-cli/"):
        if b'"mcp__' in request and b'"ToolSearch"' not in request:
            return (
                "Claude Code turns tool search off under a custom ANTHROPIC_BASE_URL, such as "
                "this proxy's. It then sends every MCP tool, and can miss where it otherwise "
                "would not. Start it with ENABLE_TOOL_SEARCH=true."
            )
    elif user_agent.startswith("Agents/Python") and b'"prompt_cache_key"' not in request:
        return (
            "The OpenAI Agents SDK makes up a prompt_cache_key only for OpenAI's own host, so "
            "through this proxy it sends none. To record it unchanged, use `coldspot run`."
        )
    return None
