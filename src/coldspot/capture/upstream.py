"""The one place that a proxy forwards to: how it gets there, and what must not go there."""

import os
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from urllib.request import getproxies, proxy_bypass

from yarl import URL

from coldspot.capture import base_urls
from coldspot.capture.unseen import host_port
from coldspot.model.calls import InputError

CA_VARIABLES = (
    *("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE"),
    *("CODEX_CA_CERTIFICATE", "DENO_CERT"),
)
"""Beside `SSL_CERT_FILE` and `SSL_CERT_DIR`, which OpenSSL reads by itself."""

# What only one vendor's requests hold, in their path or in a line of their headers.
_SIGNS = {
    "azure": r"^path: .*/deployments/[^/]+/(chat|completions|embeddings|audio|images)|^api-key:",
    "anthropic": r"^(authorization: bearer|x-api-key:) sk-ant-",
    "openai": r"^(authorization: bearer|x-api-key:) sk-(proj|svcacct|admin)-",
    "gemini": r"^x-goog-api-key:|^authorization: bearer AIza",
    "bedrock": r"^authorization: (AWS4-|bearer ABSK)",
    "openrouter": r"^(authorization: bearer|x-api-key:) sk-or-",
    "xai": r"^(authorization: bearer|x-api-key:) xai-",
    "groq": r"^authorization: bearer gsk_",
}


def parse_url(text: str, name: str) -> URL:
    """The URL that the flag or the variable of this name holds."""
    with suppress(ValueError):
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    raise InputError(f"{name} is not a URL. Write it as in https://api.anthropic.com.")


@dataclass(frozen=True)
class Upstream:
    url: URL
    """A request's path is appended to its own."""
    via: URL | None = None
    """The HTTP proxy on the way."""

    @classmethod
    def as_a_program_reaches(cls, url: URL) -> "Upstream":
        """The host of a base URL, by way of the HTTP proxy that the environment names for it."""
        root, proxies = url.with_path("/").with_query(url.query), getproxies()
        named = proxies.get(url.scheme) or proxies.get("all")
        address = host_port(str(url))
        is_near = address is not None and address.host == "localhost"
        if not named or is_near or proxy_bypass(f"{url.host}:{url.port}"):
            return cls(root)
        if "://" in named and not named.startswith("http"):
            raise InputError(
                f"--proxy cannot reach {url.host} through a {named.partition(':')[0]} proxy. "
                f"Name an HTTP proxy in {url.scheme.upper()}_PROXY."
            )
        spelt = named if "://" in named else f"http://{named}"
        return cls(root, parse_url(spelt, f"{url.scheme.upper()}_PROXY"))

    def __str__(self) -> str:
        """Without any credential."""
        return str(self.url.origin()) + (f", by way of {self.via.origin()}" if self.via else "")

    def url_for(self, asked: URL) -> URL:
        """Of what the client asked for, only the path and query count, so the host is ours."""
        base, prefix = self.url, self.url.raw_path.rstrip("/")
        # Vercel's AI SDK takes the version for a part of Anthropic's base URL.
        if base.host == "api.anthropic.com" and not prefix and asked.path.startswith("/messages"):
            prefix = "/v1"
        return URL.build(
            scheme=base.scheme,
            authority=base.raw_authority,
            path=prefix + asked.raw_path,
            query_string="&".join(filter(None, (base.raw_query_string, asked.raw_query_string))),
            encoded=True,
        )

    def other_vendor(self, path: str, headers: Mapping[str, str]) -> str | None:
        """The vendor whose request this plainly is, if the upstream is another vendor's own host.

        A gateway takes requests of any kind, so there it is always None.
        """
        text = "\n".join(
            [f"path: {path}", *(f"{name}: {value}" for name, value in headers.items())]
        )
        for own, variable in base_urls.VARIABLES.items():
            if host_port(base_urls.DEFAULTS[variable]) == host_port(str(self.url)):
                signs = (
                    name for name, sign in _SIGNS.items() if re.search(sign, text, re.I | re.M)
                )
                return next((name for name in signs if name != own), None)
        return None


def trusting_context() -> ssl.SSLContext:
    """Trusts the system's authorities, and those in the files that the environment names."""
    context = ssl.create_default_context()
    for file in filter(None, map(os.environ.get, CA_VARIABLES)):
        with suppress(OSError):  # Their own clients go on without such a file, or never read it.
            context.load_verify_locations(file)
    return context
