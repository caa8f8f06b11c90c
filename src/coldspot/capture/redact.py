"""A request body without its content: the same shape and sizes, with keyed hashes for text.

Equal text gives equal hashes, so the engine reads a redacted body as it reads any other.
"""

import json
import re
from bisect import bisect
from collections.abc import Iterator
from hashlib import shake_128
from itertools import accumulate
from string import ascii_letters, digits
from typing import Any

import msgspec
from msgspec import Raw
from xxhash import xxh3_64_intdigest, xxh3_128_intdigest

from coldspot.apis.anthropic import BILLING_LINE

# Whatever these two tables do not name is hidden whole, with its keys and its numbers.
# Names are looked up in lower case and without underscores, since Gemini has two spellings.
STRUCTURE = {
    *("messages", "contents", "content", "parts", "system", "systeminstruction", "instructions"),
    *("tools", "toolconfig", "toolspec", "function", "custom", "functiondeclarations", "output"),
    *("toolcalls", "tooluse", "toolresult", "functioncall", "functionresponse", "inputschema"),
    *("source", "image", "imageurl", "document", "file", "inlinedata", "filedata", "citations"),
    *("thinking", "thinkingblocks", "reasoning", "reasoningdetails", "reasoningcontent"),
    *("reasoningtext", "summary", "cachecontrol", "cachepoint", "promptcachebreakpoint"),
    *("promptcacheoptions", "thread", "outputconfig", "text", "format", "responseformat"),
    *("toolchoice", "functioncallingconfig", "generationconfig", "thinkingconfig", "betas"),
    *("anthropicbeta", "additionalmodelrequestfields", "contextmanagement", "edits", "functions"),
}
KEYWORDS = {
    *("model", "modelid", "type", "role", "ttl", "mode", "effort", "reasoningeffort", "speed"),
    *("verbosity", "detail", "mediatype", "mimetype", "format", "toolchoice", "status", "betas"),
    *("servicetier", "inferencegeo", "promptcacheretention", "anthropicversion", "anthropicbeta"),
    *("maxtokens", "budgettokens", "thinkingbudget", "thinkinglevel"),
    *("previousresponseid", "previousmessageid", "clearat"),
}

SHORTEST = 3
"""A hash of fewer characters would too often be the same for two values."""
SHORTEST_CUT, LONGEST_PHRASE = 24, 120
MEMO_BYTES = 32 << 20

_FIELD = re.compile(r"[a-z]\w{0,40}", re.ASCII)
_KEYWORD = re.compile(r"[\w.:/@-]{1,200}", re.ASCII)
_SENTENCE = re.compile(r"[^\n]+?(?:[.!?] |[。\uff01\uff1f]|(?=<\w)|$)", re.MULTILINE)
"""Not the engine's `sentences`: stored hashes match new ones only if the cuts never change."""
_WORD = re.compile(r"[^ ,\uff0c]*[ ,\uff0c]*")
# A time, a date or a UUID is hashed apart, since the rest of its sentence tends to repeat.
_STAMP = re.compile(r"\b([\da-f]{8}-[\da-f-]{27}|\d{1,4}[:/-]\d\d[\dT:/.+-]*\b)")
_JSON_START = re.compile(r'\{\s*"|\[\s*[{"]')
_JSON_VALUE = re.compile(r'"(?:[^"\\]++|\\.)*+"|[-+.\w]+')
_LETTERS, _DIGITS = ((alphabet * 30)[:256].encode() for alphabet in (ascii_letters, digits[1:]))


class Redactor:
    def __init__(self, key: bytes) -> None:
        self._key = key
        self._memo: dict[int, Raw] = {}
        self._memo_bytes = 0

    def body(self, fields: dict[str, Raw]) -> bytes:
        """The redacted JSON of a request, given its top-level fields."""
        hidden: dict[str, Raw | list[Raw]] = {}
        for name, raw in fields.items():
            # At the root, `input` is a list of messages. Anywhere else it is a tool's input.
            kind = "messages" if name == "input" else name
            if kind in ("messages", "contents") and bytes(memoryview(raw)[:1]) == b"[":
                items = msgspec.json.decode(raw, type=list[Raw])
                hidden[self._name(name)] = [self._remembered(kind, item) for item in items]
            else:
                hidden[self._name(name)] = self._remembered(kind, raw)
        return msgspec.json.encode(hidden)

    def _remembered(self, name: str, raw: Raw) -> Raw:
        """An agent sends its whole history with each request, so hide each message only once."""
        digest = xxh3_128_intdigest(memoryview(raw), hash(name) % 2**64)
        hidden = self._memo.get(digest)
        if hidden is None:
            hidden = Raw(msgspec.json.encode(self._field(name, json.loads(bytes(raw)))))
            if self._memo_bytes > MEMO_BYTES:
                self._memo, self._memo_bytes = {}, 0
            self._memo[digest] = hidden
            self._memo_bytes += len(hidden) + 200
        return hidden

    def _field(self, name: str, value: Any) -> Any:
        if isinstance(value, bool | None):
            return value
        # Anthropic's schema sits right under its name, and Converse's one level further down.
        known = "" if name == "input_schema" else name.lower().replace("_", "")
        if known in STRUCTURE and isinstance(value, list):
            return [self._field(name, item) for item in value]
        if known in STRUCTURE and isinstance(value, dict):
            return {self._name(key): self._field(key, item) for key, item in value.items()}
        if known in KEYWORDS and _KEYWORD.fullmatch(str(value)):
            return value
        if isinstance(value, str):
            return self._string(value)
        return Raw(self._json(json.dumps(value, separators=(",", ":"))))

    def _name(self, name: str) -> str:
        return name if _FIELD.fullmatch(name) else self._string(name)

    def _string(self, text: str) -> str:
        if text.startswith(BILLING_LINE):  # The engine has to know the block that is ignored.
            return BILLING_LINE + self._string(text.removeprefix(BILLING_LINE))
        return "".join(self._stretches(text))

    def _stretches(self, text: str) -> Iterator[str]:
        """JSON inside a string keeps its punctuation, so that reordered keys can still be told."""
        done = searched = 0
        while opening := _JSON_START.search(text, searched):
            try:
                _, searched = json.JSONDecoder().raw_decode(text, opening.start())
            except json.JSONDecodeError as error:
                searched = max(error.pos, opening.end())
            except (ValueError, RecursionError):
                break
            else:
                yield _SENTENCE.sub(self._sentence, text[done : opening.start()])
                yield self._json(text[opening.start() : searched])
                done = searched
        yield _SENTENCE.sub(self._sentence, text[done:])

    def _json(self, text: str) -> str:
        return _JSON_VALUE.sub(self._json_value, text)

    def _json_value(self, match: re.Match[str]) -> str:
        value = match[0]
        if value.startswith('"'):
            return json.dumps(self._string(json.loads(value)))
        return self._hash(value, len("false" if value.isalpha() else value), _DIGITS)

    def _sentence(self, match: re.Match[str]) -> str:
        """Hash a phrase at a time: hashed words would fall to a count of their frequencies."""
        sentence = match[0]
        if len(sentence) <= LONGEST_PHRASE:
            return self._phrase(sentence)
        words = _WORD.findall(sentence)
        ends = list(accumulate(map(len, words)))
        ranks = [xxh3_64_intdigest(self._key + _utf8(word)) for word in words]
        phrases, start = [], 0
        while len(sentence) - start > LONGEST_PHRASE:
            # The words choose the cuts, so those behind an insertion soon fall as they did.
            first, stop = (bisect(ends, start + n) for n in (SHORTEST_CUT, LONGEST_PHRASE))
            nearest = max(stop - 1, bisect(ends, start))
            end = ends[min(range(first, stop), key=ranks.__getitem__, default=nearest)]
            phrases.append(sentence[start:end])
            start = end
        return "".join(map(self._phrase, [*phrases, sentence[start:]]))

    def _phrase(self, phrase: str) -> str:
        return "".join(map(self._piece, _STAMP.split(phrase)))

    def _piece(self, piece: str) -> str:
        """Prose ends in a full stop, where the engine cuts it to find what repeats."""
        text = piece.removesuffix(" ")
        stop = "." if " " in text else ""
        return (text and self._hash(text, len(text) - len(stop))) + stop + piece[len(text) :]

    def _hash(self, text: str, length: int, alphabet: bytes = _LETTERS) -> str:
        digest = shake_128(self._key + _utf8(text)).digest(max(length, SHORTEST))
        return digest.translate(alphabet).decode()


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")
