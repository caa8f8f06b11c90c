"""What the `prompt_cache` fixture gives a test."""

import warnings
from collections.abc import Mapping
from contextlib import suppress

import pytest

from coldspot.apis import Body, exchange_call, follow_chains
from coldspot.apis.bodies import as_bytes
from coldspot.capture.exchange import Exchange
from coldspot.capture.recorder import Client, tap
from coldspot.diagnose.breaks import prefix_breaks
from coldspot.guard.breaks import offences, require_known
from coldspot.model.calls import Call, InputError
from coldspot.providers import Catalog, load_config
from coldspot.render import verdict
from coldspot.render.figures import count


class PromptCache:
    def __init__(self) -> None:
        self._sent: list[Call | Exchange] = []
        self._allowed: set[str] = set()

    def add(self, request: Body) -> None:
        """Take a request as it is now: its body, or the keyword arguments of an SDK call."""
        __tracebackhide__ = True
        if isinstance(request, Mapping) and request.get("extra_body"):
            request = {**request, **request["extra_body"]}
        try:
            self._sent.append(exchange_call(as_bytes(request), None))
        except InputError as error:
            raise InputError(f"Give add() a whole request body, with messages: {error}.") from None

    def watch(self, client: Client) -> Client:
        """A copy of an Anthropic or OpenAI SDK client whose requests are all added."""
        return tap(client, on_start=self._sent.append)

    def allow(self, cause: str, *, reason: str) -> None:
        """Accept this test's breaks of one cause."""
        __tracebackhide__ = True
        require_known(cause)
        if not (reason and reason.strip()):
            raise InputError(f"Give the reason why {cause} is acceptable in this test.")
        self._allowed.add(cause)

    def _verify(self, item: pytest.Item) -> None:
        calls = self._calls()
        config = item.config.rootpath / "coldspot.toml"  # for its aliases
        breaks = prefix_breaks(calls, Catalog(load_config(config if config.exists() else None)))
        if failed := offences(each for each in breaks.found if each.cause not in self._allowed):
            advice = f'To accept it: prompt_cache.allow("{failed[0].cause}", reason="...")'
            headline = ", ".join(offence.heading for offence in failed)
            details = "\n\n".join(map(verdict.offence_text, failed))
            pytest.fail(f"Prompt cache broken: {headline}\n\n{details}\n\n{advice}", pytrace=False)
        if not breaks.compared:
            message = (
                f"prompt_cache compared nothing: it got {count(len(calls), 'request')}. "
                "Add two that share a prefix, or use the client that watch() returns."
            )
            line = (item.location[1] or 0) + 1
            warnings.warn_explicit(message, pytest.PytestWarning, str(item.path), line)

    def _calls(self) -> list[Call]:
        calls = []
        for number, sent in enumerate(self._sent, 1):
            with suppress(InputError):  # A test may well send a bad request on purpose.
                call = _call(sent) if isinstance(sent, Exchange) else sent
                call.file, call.line = "request", number
                calls.append(call)
        follow_chains(calls)
        return calls


def _call(sent: Exchange) -> Call:
    """A mock's counts mean nothing, but a later request may name its response's id."""
    response = {"id": sent.outline().get("id")}
    return exchange_call(sent.request, response, url=sent.url, headers=sent.headers)
