"""Tell from an exchange whether its server may be the user's own, and what that server runs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from ipaddress import ip_address
from typing import Any

from msgspec.structs import replace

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
    """For each model whose server seems to hide its cached tokens, the flag that shows them.

    vLLM and SGLang may leave out only a count of 0. That one is put back, in place.
    """
    alike: dict[tuple[str, str, str, bool], list[Call]] = defaultdict(list)
    for call in calls:
        if (route := call.route).private or route.server:
            alike[call.model, route.server, route.api, call.clues.streamed].append(call)
    silent = {
        (model, server): None
        for (model, server, *_), own in alike.items()
        if (server or can_be_self_hosted(parse_model(model).name)) and not _fill_in_zeros(own)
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
    ]


def _fill_in_zeros(calls: Sequence[Call]) -> bool:
    """Whether each of these calls has its count now. None is filled in beside a logged 0."""
    reads = {call.usage.read for call in calls if call.usage and call.usage.cache_known}
    for call in calls:
        if call.usage and not call.usage.cache_known:
            if not reads or 0 in reads:
                return False
            call.usage = replace(call.usage, cache_known=True)
    return True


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
