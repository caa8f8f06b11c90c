"""Replace methods of modules that are loaded already, and of others as they are imported."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from typing import Any, NamedTuple


class Patch(NamedTuple):
    module: str
    owner: str
    """A class. Empty for a function of the module itself."""
    method: str
    wrap: Callable[[Any], Any]


class Patches:
    """It is a finder on `sys.meta_path`, so that nothing is imported only to be patched."""

    def __init__(self, patches: list[Patch]) -> None:
        self._patches = patches
        self._modules = {patch.module for patch in patches}
        self._finding: set[str] = set()
        self._replaced: list[tuple[Any, str, Any, Any]] = []

    def apply(self) -> None:
        sys.meta_path.insert(0, self)
        for name in self._modules & sys.modules.keys():
            self._patch(name, sys.modules[name])

    def undo(self) -> None:
        with suppress(ValueError):
            sys.meta_path.remove(self)
        while self._replaced:
            owner, method, original, replacement = self._replaced.pop()
            if getattr(owner, method) is replacement:  # Else someone has patched it since.
                setattr(owner, method, original)

    def _patch(self, name: str, module: Any) -> None:
        for patch in self._patches:
            if patch.module == name:
                with suppress(AttributeError, TypeError):  # Another version, or a stranger.
                    owner = getattr(module, patch.owner) if patch.owner else module
                    original = getattr(owner, patch.method)
                    replacement = patch.wrap(original)
                    setattr(owner, patch.method, replacement)
                    self._replaced.append((owner, patch.method, original, replacement))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._modules or name in self._finding or name in sys.modules:
            return None
        self._finding.add(name)
        try:
            spec: Any = find_spec(name)
        finally:
            self._finding.remove(name)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _PatchingLoader(spec.loader, lambda module: self._patch(name, module))
        return spec


class _PatchingLoader:
    def __init__(self, loader: Any, then: Callable[[Any], None]) -> None:
        self._loader, self._then = loader, then

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._then(module)
