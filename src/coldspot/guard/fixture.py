"""What the `prompt_cache` fixture gives a test."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from http import HTTPStatus
from itertools import islice
from pathlib import Path
from typing import overload

import pytest

from coldspot.apis import Body, exchange_call, follow_chains
from coldspot.apis.bodies import as_bytes
from coldspot.capture.exchange import Exchange, asks_a_model
from coldspot.capture.recorder import Client, tapped
from coldspot.capture.tap.flight import Flight, Listener
from coldspot.capture.tap.hooks import Tap
from coldspot.engine import Verdicts, judge
from coldspot.guard.breaks import offences, require_known
from coldspot.guard.uncached import repeats, uncached
from coldspot.model.calls import Call, InputError
from coldspot.providers import Catalog, load_config
from coldspot.render import verdict
from coldspot.render.figures import count
from coldspot.views.checked import is_compared


class PromptCache:
    def __init__(self, root: Path = Path()) -> None:
        self._config = root / "coldspot.toml"  # for its aliases
        self._sent: list[Call | Flight] = []
        self._tap: Tap | None = None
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

    @overload
    def watch(self) -> None: ...
    @overload
    def watch(self, client: Client) -> Client: ...

    def watch(self, client: Client | None = None) -> Client | None:
        """Add every request that any client sends from now on, until the test ends.

        Given an Anthropic or OpenAI SDK client, it returns a copy, and adds only what that sends.
        """
        if client is not None:
            return tapped(client, _Adder(self._add_unless_tapped))
        if not self._tap:
            self._tap = Tap(_Adder(self._sent.append))
            self._tap.install()
        return None

    def _add_unless_tapped(self, sent: Flight) -> None:
        if not self._tap:
            self._sent.append(sent)

    def _stop_watching(self) -> None:
        if self._tap:
            self._tap.remove()

    def allow(self, cause: str, *, reason: str) -> None:
        """Accept this test's breaks of one cause."""
        __tracebackhide__ = True
        require_known(cause)
        if not (reason and reason.strip()):
            raise InputError(f"Give the reason why {cause} is acceptable in this test.")
        self._allowed.add(cause)

    def expect_cached(self) -> None:
        """Fail unless the provider would read from its cache what the requests so far repeat."""
        verdicts = self._unbroken()
        if not (repeated := repeats(verdicts)):
            pytest.fail(
                f"Prompt not cached: of {count(len(verdicts.steps), 'request')}, none repeats the "
                "start of another with the same model and cache key. Call watch() before they "
                "are sent, and expect_cached() after.",
                pytrace=False,
            )
        found = [each for each in uncached(verdicts, repeated) if each.cause not in self._allowed]
        if found:
            step, tokens, cause, advice = found[0]
            calls = count(sum(each.cause == cause for each in found), "call")
            pytest.fail(
                f"Prompt not cached: {cause} ({calls})\n\n"
                f"{step.call.origin or step.call.source}: about {tokens:,} tokens repeat an "
                f"earlier request, and would be paid for again.\n{advice}\n\n{_to_accept(cause)}",
                pytrace=False,
            )

    def _unbroken(self) -> Verdicts:
        """Fails the test on a break that is not allowed."""
        config = load_config(self._config if self._config.exists() else None)
        verdicts = judge(self._calls(), Catalog(config))
        if failed := offences(each for each in verdicts.faults if each.cause not in self._allowed):
            advice = _to_accept(failed[0].cause)
            headline = ", ".join(offence.heading for offence in failed)
            details = "\n\n".join(map(verdict.offence_text, failed))
            pytest.fail(f"Prompt cache broken: {headline}\n\n{details}\n\n{advice}", pytrace=False)
        return verdicts

    def _verify(self, item: pytest.Item) -> None:
        steps = self._unbroken().steps
        if not is_compared(steps.table).any():
            message = (
                f"prompt_cache compared nothing: it got {count(len(steps), 'request')}. "
                "Add two that share a prefix, or call watch() before they are sent."
            )
            line = (item.location[1] or 0) + 1
            warnings.warn_explicit(message, pytest.PytestWarning, str(item.path), line)

    def _calls(self) -> list[Call]:
        calls = []
        for number, sent in enumerate(self._sent, 1):
            if _is_retried(sent, islice(self._sent, number, None)):
                continue
            with suppress(InputError):  # A test may well send a bad request on purpose.
                call = _call(Exchange.of(sent)) if isinstance(sent, Flight) else sent
                call.file, call.line = "request", number
                calls.append(call)
        follow_chains(calls)
        return calls


class _Adder(Listener):
    def __init__(self, add: Callable[[Flight], None]) -> None:
        self._add = add

    def started(self, url: str, headers: Mapping[str, str], body: bytes) -> Flight | None:
        if not asks_a_model(url, body):
            return None
        self._add(flight := Flight(url, headers, body))
        return flight


def _is_retried(sent: Call | Flight, later: Iterable[Call | Flight]) -> bool:
    """A failed attempt and its retry are one request, and show nothing about the next."""
    if not isinstance(sent, Flight) or 0 < sent.status < HTTPStatus.BAD_REQUEST:
        return False
    return any(isinstance(each, Flight) and each.request == sent.request for each in later)


def _to_accept(cause: str) -> str:
    return f'To accept it: prompt_cache.allow("{cause}", reason="...")'


def _call(sent: Exchange) -> Call:
    """A mock's counts mean nothing, but a later request may name its response's id."""
    response = {"id": sent.outline().get("id")}
    call = exchange_call(sent.request, response, url=sent.url, headers=sent.headers)
    call.origin, call.framework = sent.short_origin, sent.framework
    return call
