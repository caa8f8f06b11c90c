"""Tell from an exchange whether its server may be the user's own, and what that server runs."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from ipaddress import ip_address
from typing import Any

from coldspot.model.calls import Call
from coldspot.providers.names import LLAMA_CPP, OLLAMA, VLLM, can_be_self_hosted, parse_model

_PRIVATE_NAME = re.compile(r"[\w-]+|.+\.(local|localhost|localdomain|internal|lan|svc|home\.arpa)")
_FINGERPRINTS = {
    LLAMA_CPP: re.compile(r"b\d+-[0-9a-f]{7,}$"),
    VLLM: re.compile("vllm-"),
    OLLAMA: re.compile("fp_ollama$"),
}
# Other servers' ids of this length are hexadecimal.
_LLAMA_CPP_ID = re.compile(r"(chatcmpl-|resp_)(?=.*[A-Z])[A-Za-z0-9]{32}")


@lru_cache(maxsize=1024)
def is_private(host: str) -> bool:
    """Whether the internet cannot reach this host: 127.0.0.1, 10.0.0.7, gpu-1, llm.svc."""
    try:
        return not ip_address(host).is_global
    except ValueError:
        return bool(_PRIVATE_NAME.fullmatch(host))


def is_relayed(counts: Mapping[str, Any], scope: object) -> bool:
    """Whether a gateway says where it sent the call, or what that cost."""
    return bool(scope or counts.get("cost"))


def hidden_counts(calls: Iterable[Call]) -> list[str]:
    """For each model whose server seems to hide its cached tokens, the flag that shows them."""
    silent = {
        (call.model, call.route.server): None
        for call in calls
        if (call.route.private or call.route.server) and call.usage and not call.usage.cache_known
    }
    vllm, sglang = "`--enable-prompt-tokens-details`", "`--enable-cache-report`"
    steps = {
        VLLM: f"Start vLLM with {vllm}.",
        "": f"vLLM needs {vllm} for that, and SGLang {sglang}.",
    }
    return [
        f"The server of {model} does not say what it read from its cache. "
        + steps.get(server, f"A newer {server} does.")
        for model, server in silent
        if server or can_be_self_hosted(parse_model(model).name)
    ]


def server_of(reply: Mapping[str, Any], is_near: bool) -> str:
    """The program that a reply gives away, or "". An id is a sign only from a private address."""
    if isinstance(fingerprint := reply.get("system_fingerprint"), str):
        for server, pattern in _FINGERPRINTS.items():
            if pattern.match(fingerprint):
                return server
    timings, name, model = reply.get("timings"), reply.get("id"), str(reply.get("model"))
    if (isinstance(timings, dict) and "prompt_n" in timings) or model.endswith(".gguf"):
        return LLAMA_CPP
    if "prompt_eval_count" in reply:
        return OLLAMA
    return LLAMA_CPP if is_near and _LLAMA_CPP_ID.fullmatch(str(name)) else ""
