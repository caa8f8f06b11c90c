"""Which of the connections that went past the tap led to a model."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from coldspot.apis.urls import endpoint, is_generation
from coldspot.capture.exchange import short_origin

VARIABLES = (
    "(ANTHROPIC|OPENAI|AZURE_OPENAI|GOOGLE_GEMINI|GOOGLE_VERTEX|GEMINI|OPENROUTER|LITELLM|LLM)"
    "[A-Z_]*_(BASE_URL|API_BASE|ENDPOINT)|AWS_ENDPOINT_URL_BEDROCK_RUNTIME"
)
"""The names of the variables that hold a model's address. Both taps read this pattern too."""
MOST_NAMED = 5

# Beside those that `endpoint` knows. For it, any host of Azure's is one, even a database's.
_MODEL_HOSTS = re.compile(
    r".+\.(openai|cognitiveservices|ai)\.azure\.(com|us)|.+\.api\.cognitive\.microsoft\.com"
    r"|api\.(groq\.com|fireworks\.ai|together\.(ai|xyz)|cerebras\.ai|moonshot\.(ai|cn)|z\.ai)"
    r"|api\.(minimaxi?\.(io|com)|kimi\.com)|open\.bigmodel\.cn|dashscope.*\.aliyuncs\.com"
    r"|chatgpt\.com|cloudcode-pa\.googleapis\.com"
)
_LOOPBACK = re.compile(r"localhost|127\.0\.0\.1|::1|0\.0\.0\.0")
_PORTS = {"http": 80, "ws": 80}
_WAYS = {
    "socket": "connected to {} by a client that coldspot cannot read",
    "client": "sent a request to {} by a client that coldspot cannot read",
    "upgrade": "opened a WebSocket to {}",
    "stream": "sent a request to {} as a one-shot stream",
    "native": "sent a request from the native code of {}",
}


class HostPort(NamedTuple):
    host: str
    port: int


class Bypass(NamedTuple):
    address: HostPort
    way: str
    origin: str | None


class UnseenTraffic:
    """It is judged at the end, since a later call can show that an address is a model's."""

    def __init__(self) -> None:
        self._models: set[HostPort] = set()
        self._bypasses: dict[Bypass, str] = {}
        """With the address as the program spelt it."""

    def add_models(self, urls: Iterable[str]) -> None:
        """These are addresses of models."""
        self._models.update(filter(None, map(host_port, urls)))

    def add(self, url: str, way: str, origin: str | None) -> None:
        is_request = way in ("client", "stream")
        if (address := host_port(url)) and (is_generation(url) or not is_request):
            spelt = urlsplit(url).netloc.rpartition("@")[2].removesuffix(":443")
            self._bypasses.setdefault(Bypass(address, way, origin), spelt)
            if is_request and endpoint(url).api in ("chat", "gemini", "converse"):
                self._models.add(address)  # No other service has such a path.

    def warnings(self) -> list[str]:
        """A sentence for each line of code that reached a model past the tap."""
        said: dict[object, str] = {}
        for (address, way, origin), spelt in self._bypasses.items():
            if way == "native" or address in self._models or _is_known(address.host):
                who = short_origin(origin) or "A process"
                sentence = f"{who} {_WAYS[way].format(spelt)}. Those calls are not recorded."
                said.setdefault(origin or address, sentence)
        sentences = list(said.values())
        if more := len(sentences[MOST_NAMED:]):
            sentences[MOST_NAMED:] = [f"And {more:,} more of that kind."]
        return sentences


def host_port(url: str) -> HostPort | None:
    """Where a URL leads, with one name for loopback. None if it leads nowhere."""
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        if host := (parts.hostname or "").rstrip("."):
            port = parts.port or _PORTS.get(parts.scheme, 443)
            return HostPort("localhost" if _LOOPBACK.fullmatch(host) else host, port)
    return None


def _is_known(host: str) -> bool:
    provider = "" if ":" in host else endpoint(f"https://{host}").provider
    return provider not in ("", "azure", host) or bool(_MODEL_HOSTS.fullmatch(host))
