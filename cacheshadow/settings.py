"""Settings: one TOML file, overridden by CACHESHADOW_* variables, and those by flags."""

import os
import re
import sys
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from observer.errors import UserError
from observer.toml_files import KNOWN_KEYS_ONLY, nearest, read_toml, validated
from projections.amounts import DISCOUNT

if TYPE_CHECKING:
    from projections.pricing import PriceBook

PREFIX = "CACHESHADOW_"
FILE_NAME = "settings.toml"
_PORT = {"ge": 0, "le": 65535}


@dataclass(frozen=True, kw_only=True)
class WrittenSettings:
    """The settings of cacheshadow."""

    __pydantic_config__ = KNOWN_KEYS_ONLY

    host: str = "127.0.0.1"
    port: int = field(default=8484, metadata=_PORT)
    upstreams: dict[str, str] = field(default_factory=dict)  # added to the built-in ones
    keep_text: bool = False
    ship: str = ""  # a folder or bucket
    retention_days: float = field(default=0, metadata={"ge": 0})  # 0 keeps every call
    retention_gb: float = field(default=0, metadata={"ge": 0})
    receive_host: str = "127.0.0.1"
    receive_port: int = field(default=4318, metadata=_PORT)
    receive_token: str = field(default="", repr=False)
    prices: Path | None = None
    discount: Annotated[float, DISCOUNT] = 0
    aliases: dict[str, str] = field(default_factory=dict)  # the model behind each name
    flat_rate: bool | tuple[str, ...] = False  # all traffic, or these labels, clients or providers
    teams: Path | None = None
    api_host: str = "127.0.0.1"
    api_port: int = field(default=8485, metadata=_PORT)
    api_token: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        for name, url in self.upstreams.items():
            if not re.fullmatch(r"[\w.-]+", name) or not re.match(r"https?://[^/\s]", url):
                raise ValueError(
                    f"upstream {name!r} needs a one-word name and a URL that starts with"
                    " http:// or https://"
                )
        if not all(name.strip() and model.strip() for name, model in self.aliases.items()):
            raise ValueError("an alias needs a name and a model, as in NAME=MODEL")


@dataclass(frozen=True, kw_only=True)
class Settings(WrittenSettings):
    home: Path

    @property
    def refreshed_prices(self) -> Path:
        return self.home / "price-list.json"

    def overridden(self, **flags: Any) -> Settings:
        """These settings with the flags that were given, which are those that aren't None."""
        given = {name: value for name, value in flags.items() if value is not None}
        for name in given.keys() & TABLES:
            given[name] = getattr(self, name) | dict(given[name])
        try:
            return replace(self, **given)
        except ValueError as error:
            raise UserError(f"{str(error)[0].upper()}{str(error)[1:]}.") from None

    def price_book(self) -> PriceBook:
        from projections.pricing import PriceBook
        from projections.pricing.entries import Alias
        from projections.pricing.teams import read_teams

        return PriceBook(
            self.prices,
            self.discount,
            self.refreshed_prices if self.refreshed_prices.is_file() else None,
            aliases=tuple(Alias(name, model.strip()) for name, model in self.aliases.items()),
            flat_rate=("*",) if self.flat_rate is True else self.flat_rate or (),
            teams=read_teams(self.teams, self._fingerprints) if self.teams else None,
        )

    def _fingerprints(self, text: str) -> list[int]:
        """As it would be in files that this process reads, and in the store."""
        from observer.fingerprint.fingerprinter import Fingerprinter
        from observer.fingerprint.key import existing_key

        keys: list[bytes | None] = [file_key()]
        with suppress(UserError, OSError):
            keys.append(existing_key(self.home))
        return [Fingerprinter(key).fingerprint(text) for key in keys if key]


@cache
def file_key() -> bytes:
    """The fingerprint key for files that are read and not stored. It ends with the process."""
    return os.urandom(32)


NAMES = list(WrittenSettings.__dataclass_fields__)
TABLES = {"upstreams", "aliases"}
# A mistake in any other can't change how traffic is forwarded or recorded.
FOR_TRAFFIC = {"host", "port", "upstreams", "keep_text", "ship", "retention_days", "retention_gb"}
OTHER_VARIABLES = ["home", "config", "key", "key_file"]


def load_settings(
    *, for_traffic: bool = False, needs: Collection[str] = (), **flags: Any
) -> Settings:
    """Read the settings. Nothing is created, and a state folder that can't be read has none.

    `for_traffic` turns a mistake in a setting that only reports use into a warning, unless the
    command `needs` that setting.
    """

    def is_dispensable(key: str) -> bool:
        return for_traffic and nearest(_spelt(key), NAMES) not in {"", *FOR_TRAFFIC, *needs}

    settings = Settings(home=_home())
    named = os.environ.get(f"{PREFIX}CONFIG")
    file = Path(named).expanduser() if named else settings.home / FILE_NAME
    written: list[tuple[str, object, str, Path]] = []
    if named or file.is_file():
        for key, value in read_toml(file, is_dispensable).items():
            name = _spelt(key)
            if name == "home":
                raise UserError(f"{file}: the state folder is set by {PREFIX}HOME; remove `home`.")
            written.append((name, value, str(file), file.parent))
    written += [
        (name, value, PREFIX + name.upper(), Path()) for name, value in _variables().items()
    ]
    for name, value, where, folder in written:
        try:
            checked = getattr(validated({name: value}, WrittenSettings, where), name)
        except UserError as error:
            if not is_dispensable(name):
                raise
            print(f"Warning: {error} Traffic is not affected.", file=sys.stderr)
            continue
        if isinstance(checked, Path):
            checked = (folder / os.path.expanduser(checked)).absolute()  # noqa: PTH111 - Path's raises
        settings = settings.overridden(**{name: checked})
    return settings.overridden(**flags)


def _spelt(key: str) -> str:
    return key.lower().replace("-", "_")


def _home() -> Path:
    if folder := os.environ.get(f"{PREFIX}HOME"):
        return Path(folder).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("cacheshadow", appauthor=False)


def _variables() -> dict[str, Any]:
    values: dict[str, Any] = {}
    for variable, value in os.environ.items():
        # Kubernetes sets CACHESHADOW_PORT=tcp://... in every pod that can see a Service so named.
        if not variable.startswith(PREFIX) or not value.strip() or value.startswith("tcp://"):
            continue
        name = variable.removeprefix(PREFIX).lower()
        if name in NAMES:
            values[name] = _parsed(name, value.strip())
        elif name not in OTHER_VARIABLES and (meant := nearest(name, NAMES + OTHER_VARIABLES)):
            print(
                f"Warning: {variable} is not a setting; did you mean {PREFIX}{meant.upper()}?",
                file=sys.stderr,
            )
    return values


def _parsed(name: str, text: str) -> object:
    words = text.replace(",", " ").split()
    if name in TABLES:
        return dict(pair.partition("=")[::2] for pair in words)
    if name == "flat_rate" and text.lower() not in ("true", "false", "yes", "no", "1", "0"):
        return words
    return text
