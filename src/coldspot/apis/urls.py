"""What a URL tells: the provider, the API, the model. Its query and userinfo are never kept."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from coldspot.apis.servers import is_private
from coldspot.model.calls import InputError
from coldspot.providers.names import host_region

_PROVIDERS = {
    r"localhost|127\.[\d.]+|::1|0\.0\.0\.0|": "",
    r"api\.anthropic\.com": "anthropic",
    r"(.+\.)?api\.openai\.com": "openai",
    r".+\.azure\.(com|us)|.+\.api\.cognitive\.microsoft\.com": "azure",
    r"(.+\.)?bedrock-(runtime|mantle).*\.(amazonaws\.com|api\.aws)": "bedrock",
    r"generativelanguage\.googleapis\.com": "gemini",
    r"(.+-)?aiplatform\.(.+\.)?googleapis\.com": "vertex",
    r"(.+\.)?openrouter\.ai": "openrouter",
    r"api\.deepseek\.com": "deepseek",
    r"(.+\.)?api\.x\.ai": "xai",
    r"(api|codestral)\.mistral\.ai": "mistral",
}
_INVOKE = r"/invoke(-with-response-stream)?"
_OLLAMA = r"/api/(chat|generate)"
_STREAMS = re.compile(r"(-stream|:stream\w+)$", re.I)
# How the path of a request for a generation ends. An empty API: the body's shape tells.
_APIS = {
    r"/v1/messages|/anthropic/.*(?<!count-tokens):(stream)?rawpredict": "messages",
    r"/chat/completions": "chat",
    r"/responses(/compact)?": "responses",
    r"/converse(-stream)?": "converse",
    r":(stream)?generatecontent": "gemini",
    r"/v1(alpha|beta)\d*/(.*/)?interactions": "interactions",
    r"/cachedcontents": "cachedContents",
    rf"{_INVOKE}|(?<!count-tokens):(stream)?rawpredict|/messages": "",
    _OLLAMA: "",
}
# How the path of another job ends, or how its model is named.
_NO_GENERATION = re.compile(
    r"(count[-_]?tokens(:\w+)?|/input_tokens|[/:]\w*embed(dings?|contents?|text)?|/moderations"
    r"|/rerank|/(audio|images)/(?!chat)\w+|/batches(/.*)?)$"
    r"|/models?/.*(embed(?!ded)|rerank)",
    re.I,
)
_MODEL = re.compile(r"/model/(.+)/[^/]+$|/models/([^/]+):\w+$|/deployments/([^/]+)/")
_REGION = re.compile(r"/locations/([^/]+)/|bedrock-[\w-]+\.([^.]+)\.")


class Endpoint(NamedTuple):
    provider: str = ""
    api: str | None = None
    """None: the path is not one that is known to generate."""
    model: str = ""
    scope: str = ""
    region: str = ""
    other_job: bool = False
    """It counts tokens, embeds, or does something else that has no prompt cache."""
    invokes: bool = False
    """It is Bedrock's InvokeModel."""
    streams: bool = False
    may_be_an_app: bool = False
    """The path is Ollama's, but many a web app names its own route so too."""
    private: bool = False


def is_generation(url: str) -> bool:
    """Whether a request among a capture's other traffic may be a call to a model."""
    where = endpoint(url)
    return where.api is not None and not where.other_job


def endpoint(url: str) -> Endpoint:
    return _endpoint(url.partition("?")[0])


@lru_cache(maxsize=1024)
def _endpoint(url: str) -> Endpoint:
    try:
        parts = urlsplit(url)
    except ValueError:
        raise InputError("the URL is not valid") from None
    host, path = parts.hostname or "", unquote(parts.path).rstrip("/")
    provider = next((name for hosts, name in _PROVIDERS.items() if re.fullmatch(hosts, host)), host)
    api = next((api for end, api in _APIS.items() if re.search(f"(?:{end})$", path, re.I)), None)
    model, region = _found(_MODEL, path), _found(_REGION, host + path) or host_region(host)
    scope = f"{host.partition('.')[0]}/{model}".rstrip("/") if provider == "azure" else ""
    if provider == "bedrock":
        scope = region
    other_job = not api and bool(_NO_GENERATION.search(path))
    invokes = bool(re.search(f"{_INVOKE}$", path))
    streams, may_be_an_app = bool(_STREAMS.search(path)), bool(re.search(f"{_OLLAMA}$", path))
    return Endpoint(
        provider,
        api,
        model,
        scope,
        region,
        other_job,
        invokes,
        streams,
        may_be_an_app,
        is_private(host),
    )


def _found(pattern: re.Pattern[str], text: str) -> str:
    match = pattern.search(text)
    return match[match.lastindex or 0] if match else ""
