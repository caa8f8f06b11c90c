"""A request and its rewrites give another request, which is read back and checked."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import msgspec

from coldspot.apis.bodies import read_request
from coldspot.apis.exchange import exchange_call
from coldspot.apis.parts import MISSHAPEN
from coldspot.apis.prompts import is_default, read_prompt
from coldspot.apis.rejections import new_rejections
from coldspot.apis.rewriting.document import Document
from coldspot.apis.rewriting.editor import Editor
from coldspot.apis.rewriting.markers import write_automatic, write_markers
from coldspot.apis.rewriting.memory import MEMORY_BYTES, Memory, RememberedPart, sources
from coldspot.apis.rewriting.settings import write_model, write_setting
from coldspot.apis.rewriting.shapes import SHAPES, Unwritable
from coldspot.apis.tree import Node
from coldspot.apis.urls import endpoint
from coldspot.model.calls import Block, Call, InputError, Prompt, Sent
from coldspot.model.rewrites import Delay, Outline, Rewrite, SetField
from coldspot.providers import Catalog, Rules

_SIGNED = re.compile(r"^AWS4-|[?&]X-Amz-Signature=", re.IGNORECASE)


class Rewriter:
    """Threads can share one.

    Pass a request's `call` where a log gave one. It knows the API and the model where the request
    alone does not, and how much history the provider keeps for it.
    """

    def __init__(self, catalog: Catalog | None = None, memory_bytes: int = MEMORY_BYTES) -> None:
        self._catalog = catalog or Catalog()
        self._memory = Memory(memory_bytes)

    def remember(self, sent: Sent, call: Call | None = None) -> None:
        """Keep a request's blocks, so that Insert and Replace can put them into a later one."""
        with suppress(Unwritable, *MISSHAPEN):
            body = sent.body.strip()
            call, prompt = _read(sent, body, call)
            for source in sources(body, prompt, SHAPES[call.route.api]):
                self._memory.add(call.route.api, source)

    def apply(
        self,
        sent: Sent,
        rewrites: Sequence[Rewrite],
        call: Call | None = None,
        *,
        is_read_from_it: bool = False,
    ) -> Sent:
        """The rewritten request. Raises Unwritable unless it is just what the rewrites ask for,
        and breaks no rule of the API. To wait for a Delay is the caller's job.

        `is_read_from_it`: the call was read from this request alone, so that is not done again.
        """
        if all(isinstance(rewrite, Delay) for rewrite in rewrites):
            return sent
        authorization = _lower(sent).get("authorization", "")
        if _SIGNED.search(authorization) or _SIGNED.search(sent.url):
            raise Unwritable("the request is signed with SigV4, which any change would break")
        try:
            if endpoint(sent.url)[:2] == ("anthropic", "chat"):
                raise Unwritable("Anthropic's OpenAI-compatible endpoint caches nothing")
            known = call.prompt if call and is_read_from_it else None
            return self._apply(sent, rewrites, call, known)
        except InputError as error:
            raise Unwritable(str(error)) from None
        except MISSHAPEN as error:
            raise Unwritable("the request or a new value is not JSON as the API asks") from error

    def _apply(
        self, sent: Sent, rewrites: Sequence[Rewrite], logged: Call | None, known: Prompt | None
    ) -> Sent:
        whole = sent.body
        body = whole.strip()
        call, prompt = (logged, known) if logged and known else _read(sent, body, logged)
        api, rules = call.route.api, self._rules(call, rewrites)
        root, outline = Node(body), Outline.of(prompt)
        settings = outline.settings.copy()
        document = Document(root, prompt, SHAPES[api])
        find = partial(self._find, api, body, prompt)
        editor = Editor(document, outline, find, _stored(prompt, logged))
        for rewrite in rewrites:
            editor.apply(rewrite)

        url, headers = sent.url, dict(sent.headers)
        if (outline.automatic, outline.automatic_long) != (prompt.automatic, prompt.automatic_long):
            write_automatic(root, outline.automatic, outline.automatic_long, api, rules)
        write_markers(document, outline, call.route, rules)
        if "model" in outline.settings:
            url = write_model(root, url, outline.settings.pop("model"))
        for name in settings | outline.settings:
            if (value := outline.settings.get(name)) != settings.get(name):
                write_setting(root, url, headers, api, name, value)

        start = len(whole) - len(whole.lstrip())
        data = b"".join([whole[:start], *root.pieces(), whole[start + len(body) :]])
        root.release()
        for name in headers:
            if name.lower() == "content-length":
                headers[name] = str(len(data))
        rewritten = Sent(url, headers, data)
        result = read_prompt(api, read_request(data), _lower(rewritten), None)
        if difference := _difference(Outline.of(result), outline, rules):
            raise Unwritable(f"this API cannot hold the {difference} that the rewrites ask for")
        if rejected := new_rejections(call, prompt, result, rules):
            raise Unwritable(f"{rejected[0].path}: {rejected[0].message}")
        return rewritten

    def _rules(self, call: Call, rewrites: Sequence[Rewrite]) -> Rules:
        """Those of the model that the request will go to, once it has markers."""
        model = call.model
        for rewrite in rewrites:
            if isinstance(rewrite, SetField) and rewrite.name == "model" and rewrite.value:
                model = rewrite.value.strip('"')
        requests = ["", *sorted(self._catalog.requests(model, call.route))]
        choices = [self._catalog.rules(model, call.route, request) for request in requests]
        return next((rules for rules in choices if rules.uses_markers), choices[0])

    def _find(self, api: str, body: bytes, prompt: Prompt, block: Block) -> RememberedPart | None:
        if source := self._memory.find(api, block):
            return source
        if not any(block in part.blocks for part in prompt.parts):
            return None
        return next(own for own in sources(body, prompt, SHAPES[api]) if block in own.part.blocks)


def _lower(sent: Sent) -> dict[str, str]:
    return {name.lower(): value for name, value in sent.headers.items()}


def _read(sent: Sent, body: bytes, logged: Call | None) -> tuple[Call, Prompt]:
    """The call, and the prompt that its body alone holds."""
    if logged and logged.route.api in SHAPES:
        return logged, read_prompt(logged.route.api, read_request(body), _lower(sent), None)
    call = exchange_call(body, None, url=sent.url, headers=sent.headers)
    if not call.prompt:
        raise Unwritable("the request holds no messages")
    return call, call.prompt


def _stored(prompt: Prompt, logged: Call | None) -> range:
    """The blocks of the logged prompt that the provider keeps. If unknown: all behind the head."""
    if not prompt.follows:
        return range(0)
    head = sum(len(part.blocks) for part in prompt.parts if not part.array)
    if not logged or not logged.prompt:
        return range(head, sys.maxsize // 2)
    own, whole = (sum(len(part.blocks) for part in each.parts) for each in (prompt, logged.prompt))
    return range(head, head + whole - own)


def _difference(found: Outline, wanted: Outline, rules: Rules) -> str:
    """What differs, apart from two spellings of the provider's default."""

    def automatic(outline: Outline) -> tuple[bool, bool]:
        on = rules.implicit if outline.automatic is None else outline.automatic
        return on, outline.automatic_long and (on or rules.implicit)

    def settings(outline: Outline) -> dict[str, object]:
        stated = outline.settings.items()
        return {k: msgspec.json.decode(value) for k, value in stated if not is_default(k, value)}

    if found.blocks != wanted.blocks:
        return "blocks"
    if found.markers != wanted.markers or automatic(found) != automatic(wanted):
        return "markers"
    return "settings" if settings(found) != settings(wanted) else ""
