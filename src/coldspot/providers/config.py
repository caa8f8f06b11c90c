"""coldspot.toml: the user's prices, models, aliases and exemptions."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from coldspot.model.calls import InputError
from coldspot.providers.names import find_family, parse_model
from coldspot.providers.table import Dollars, ListPrices

DEFAULT_PATH = Path("coldspot.toml")

Discount = Annotated[float, Meta(ge=0, lt=1)]
Factor = Annotated[float, Meta(gt=0, le=1000)]


class ModelTerms(ListPrices, frozen=True):
    like: str | None = None
    discount: Discount | None = None
    fast: Factor | None = None
    factors: dict[str, Factor] = msgspec.field(default_factory=dict)
    storage: Dollars | None = None

    def __post_init__(self) -> None:
        if self.like is not None and find_family(parse_model(self.like).name) is None:
            raise ValueError(f"like = {self.like!r} is no model that `coldspot rules` lists")


class ProviderTerms(Struct, frozen=True, forbid_unknown_fields=True):
    discount: Discount


class Exemption(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Breaks that `check` lets pass."""

    cause: str
    path: str | None = None
    source: str | None = None
    reason: str

    def __post_init__(self) -> None:
        if not self.reason.strip():
            raise ValueError("An exemption's `reason` must say why the break is acceptable")


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    version: Literal[1] = 1
    discount: Discount = 0.0
    providers: dict[str, ProviderTerms] = {}
    models: dict[str, ModelTerms] = {}
    aliases: dict[str, str] = {}
    exemptions: tuple[Exemption, ...] = ()


# What to write, by a word in the complaint. The first that fits is shown.
_ADVICE = {
    ".discount`": "A discount is a fraction: 0.15 for 15% off.",
    "$.version": "This coldspot reads version 1.",
    "$.exemptions": "Each [[exemptions]] has cause and reason, and may have path and source.",
    "$.aliases": 'Write each alias as "name in the log" = "model", with the quotes.',
    "$.providers": 'A [providers."NAME"] table has one key, discount.',
    "$.models": (
        'A [models."NAME"] table, with the quotes, takes input, read, write, write_long and output'
        " in dollars per million tokens, and like, discount, fast, factors and storage."
    ),
    "": f"The top-level keys are {', '.join(Config.__struct_fields__)}.",
}


def load_config(path: str | os.PathLike[str] | None = None) -> Config:
    """The file at `path`; with none, ./coldspot.toml if there is one."""
    if path is None and not DEFAULT_PATH.exists():
        return Config()
    file = DEFAULT_PATH if path is None else Path(path)
    try:
        document = tomllib.loads(file.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}. Check the config file's path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{file}: the config is not UTF-8. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{file}: the config is not valid TOML: {error}.") from None
    # msgspec's errors leave out the keys of tables, so each entry is checked on its own first.
    for section, entries in document.items():
        for name in entries if isinstance(entries, dict) else ():
            _convert({section: {name: entries[name]}}, file, name)
    return _convert(document, file)


def _convert(document: dict[str, Any], file: Path, name: str = "") -> Config:
    try:
        return msgspec.convert(document, Config)
    except msgspec.ValidationError as error:
        advice = next(text for word, text in _ADVICE.items() if word in str(error))
        complaint = str(error).replace("[...]", f'."{name}"').replace(" - at `$.", ", at `")
        raise InputError(f"{file}: {complaint}. {advice}") from None
