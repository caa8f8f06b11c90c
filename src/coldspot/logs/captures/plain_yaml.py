"""YAML as plain data: no tag makes an object, and neither depth nor aliases can run away."""

from base64 import b64decode
from collections.abc import Iterator
from typing import Any

import yaml
from yaml.reader import Reader

from coldspot.model.calls import InputError

MAX_DEPTH = 200
MAX_ALIASED = 64 * 2**20
_NODE_BYTES = 16
_TOO_DEEP = f"the YAML is nested over {MAX_DEPTH} levels deep; the rest of the file is not read"
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TYPED = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float")}


def list_items(text: bytes) -> Iterator[tuple[int, Any]]:
    """Each item, with its line, of the lists in a top-level mapping.

    A fault ends the file, and is yielded last as an InputError.
    """
    reader = _Reader(text)
    try:
        depth = 0
        while reader.loader.check_event():
            if depth == 2 and reader.loader.check_event(yaml.MappingStartEvent, yaml.AliasEvent):
                yield reader.loader.peek_event().start_mark.line + 1, reader.value(depth)
                continue
            event = reader.loader.get_event()
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise InputError(_TOO_DEEP)
    except InputError as error:
        yield reader.line, error
    except (yaml.YAMLError, ValueError, LookupError):  # Their messages quote the file.
        yield reader.line, InputError("broken or cut-off YAML; the rest of the file is not read")


class _Reader:
    def __init__(self, text: bytes) -> None:
        self.loader: Any = _Loader(
            Reader.NON_PRINTABLE.sub("\ufffd", str(text, "utf-8", "replace"))
        )
        self.line = 1
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = 0
        """Bytes so far, with aliases expanded."""
        self._aliased_size = 0

    def value(self, depth: int) -> Any:
        event, before = self.loader.get_event(), self._size
        self.line = event.start_mark.line + 1
        if depth > MAX_DEPTH:
            raise InputError(_TOO_DEEP)
        if isinstance(event, yaml.AliasEvent):
            return self._aliased(event.anchor)
        self._size += _NODE_BYTES
        if isinstance(event, yaml.ScalarEvent):
            self._size += len(event.value)
            value = self._scalar(event)
        else:
            value = []
            while not self.loader.check_event(yaml.SequenceEndEvent, yaml.MappingEndEvent):
                value.append(self.value(depth + 1))
            if isinstance(self.loader.get_event(), yaml.MappingEndEvent):
                value = dict(zip(map(str, value[::2]), value[1::2], strict=True))
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - before
        return value

    def _aliased(self, anchor: str | None) -> Any:
        if anchor not in self._anchors:
            raise ValueError(anchor)
        value, size = self._anchors[anchor]
        self._size += size
        self._aliased_size += size
        if self._aliased_size > MAX_ALIASED:
            raise InputError(f"YAML aliases expand to over {MAX_ALIASED // 2**20} MB")
        return value

    def _scalar(self, event: Any) -> Any:
        if (event.tag or "").endswith("binary"):  # Ruby writes !binary, and Python !!binary.
            return b64decode(event.value)
        tag = event.tag or self.loader.resolve(yaml.ScalarNode, event.value, event.implicit)
        if tag not in _TYPED:
            return event.value
        return self.loader.yaml_constructors[tag](self.loader, yaml.ScalarNode(tag, event.value))
