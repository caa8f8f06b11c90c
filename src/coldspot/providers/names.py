"""One name for each model and platform, out of the many that logs use."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from coldspot.providers.table import Family, Platform, Target, table

GATEWAY = "gateway"
SELF_HOSTED = "self-hosted"
LLAMA_CPP, VLLM, OLLAMA = "llama.cpp", "vLLM", "Ollama"
OPEN = "open"
"""The family of models that anyone can host, and of any model of which nothing is known."""

_BEDROCK = re.compile(
    r"(?:(global|us-gov|us|eu|apac|au|jp|ca|in)\.)?(?:anthropic|amazon|openai|xai)\.(.+)"
    r"|(global|us-gov|us|eu|apac|au|jp|ca|in)\.([a-z]+\..+)"
)
_MEDIUM = re.compile(r"(.*) \((audio|image)\)", re.IGNORECASE | re.DOTALL)
_OPAQUE_ARN = re.compile(r"arn:[\w-]+:bedrock:[\w:-]+/[^.]+$")
_ZONE = re.compile(r"us|eu|apac|global|[a-z]{2}(-gov)?-[a-z]+-\d")
_REGIONAL_HOST = re.compile(r"(?:^|-)([a-z]{2}(?:-[a-z]+-\d)?)\.api\.(?:openai\.com|x\.ai)$")
_STANDARD = re.compile(
    r"default|auto|normal|standard(_only)?|on[-_]demand|(\w+_)?unspecified|none|null|not_available"
)
_TIER_AFFIXES = re.compile(r"^(on_demand|service_tier)_|_(on_demand|discount)$|[-_ ]tier$")
_RESPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(-v\d+)?@.*|-v\d+(:\d+k?)+$|:(beta|thinking|batch|nitro|floor|online|exacto)$", ""),
        (r"^(claude-.*?)(-v\d|-latest)$", r"\1"),
        (r"-20\d\d-?[01]\d-?[0-3]\d$", ""),
        (r"^(claude-.*\d)\.(\d)", r"\1-\2"),
        (r"^claude-([4-9](?:-\d+)?)-([a-z]+)", r"claude-\2-\1"),
        (r"^claude-([a-z]+)-(3(?:-\d)?)$", r"claude-\2-\1"),
        (r"^(claude-[a-z]+-\d+)-0$", r"\1"),
        (r"^(gpt|gemini|grok)-(\d)-(\d)(?=-|$)", r"\1-\2.\3"),
        (r"^(gemini-.*)-00\d$", r"\1"),
    )
]


class ModelId(NamedTuple):
    name: str
    """The same for every id of one model."""
    path: str
    """The id as a price list would have it: in lower case, without a router's prefixes."""
    platform: str
    """The platform that the id's own form gives away, if any."""
    region: str


def parse_model(model: str) -> ModelId:
    text = unquote(model).strip().lower().removesuffix("[1m]")
    if hidden := _OPAQUE_ARN.search(text):
        return ModelId(hidden[0], hidden[0], "bedrock", "")
    segments = text.split("/")
    platform = ""
    while len(segments) > 1 and (host := find_platform(segments[0])) and host.hosts_others:
        platform = platform if host.name == "litellm" else host.name
        del segments[0]
    name = segments[-1]
    region = segments[0] if len(segments) > 1 and _ZONE.fullmatch(segments[0]) else ""
    if bedrock := _BEDROCK.fullmatch(name):
        platform, name = "bedrock", bedrock[2] or bedrock[4]
        region = bedrock[1] or bedrock[3] or region
    elif re.fullmatch(r"claude-.*@.+", name) or "publishers" in segments:
        platform = "vertex"
    for pattern, replacement in _RESPELLINGS:
        name = pattern.sub(replacement, name)
    return ModelId(table().aliases.get(name, name), "/".join(segments), platform, region)


def with_medium(model: str, medium: str) -> str:
    """The name under which a model's audio or images are priced: "gpt-audio (audio)"."""
    return f"{model} ({medium})" if medium else model


def split_medium(name: str) -> tuple[str, str]:
    """The model and the medium that `with_medium` joined. The medium is empty for text."""
    found = _MEDIUM.fullmatch(name)
    return (found[1], found[2].lower()) if found else (name, "")


def find_platform(provider: str) -> Platform | None:
    provider = provider.strip().lower()
    return next((p for p in table().platform if re.search(p.spelled, provider)), None)


def platform_name(provider: str) -> str:
    """The table's name for a provider; one that it lacks keeps its own."""
    platform = find_platform(provider)
    return platform.name if platform else provider.strip().lower()


@lru_cache(maxsize=256)
def tier_name(tier: str) -> str:
    """One spelling for a service tier or a speed, such as "flex". Empty for the standard one."""
    name = _TIER_AFFIXES.sub("", tier.strip().lower())
    return "" if _STANDARD.fullmatch(name) else name


def geo_name(geo: str) -> str:
    """Empty where no region was asked for."""
    name = geo.strip().lower()
    return "" if name == "global" or _STANDARD.fullmatch(name) else name


def host_region(host: str) -> str:
    """The "eu" of eu.api.openai.com."""
    if host.lower() == "dashscope.aliyuncs.com":
        return "cn"
    found = _REGIONAL_HOST.search(host.lower())
    return found[1] if found else ""


def find_family(name: str) -> Family | None:
    return next((f for f in table().family if re.fullmatch(f.models, name)), None)


def can_be_self_hosted(name: str) -> bool:
    """Whether a model's weights are open, or nothing is known of it."""
    family = find_family(name)
    return family is None or bool(re.fullmatch(family.open_weights, name))


def locate(name: str, provider: str, api: str) -> Target:
    """Fill in what a log leaves out: the platform from the model, the family from the API."""
    family = find_family(name)
    platform = platform_name(provider)
    if platform == SELF_HOSTED:
        return Target(name, OPEN, platform, api)  # Whatever it is called, its maker has no say.
    if family is None:
        likely = (f for f in table().family if api in f.apis or platform in f.platforms)
        family = next(likely, None)
    if not platform:
        maker = find_platform(family.maker) if family and family.maker else None
        if api == "converse":
            platform = "bedrock"
        elif maker and (not api or api in maker.apis):
            platform = maker.name
        else:
            platform = GATEWAY
    return Target(name, family.name if family else OPEN, platform, api)
