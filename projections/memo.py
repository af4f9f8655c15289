"""A slice's results, kept between answers under a hash of all that they depend on."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_origin

import msgspec
import numpy as np
from xxhash import xxh3_128_hexdigest

import observer
from observer.model.observation import MINUTE
from observer.model.traffic import Source, Window
from observer.store.answers import Answers, KeepsAnswers
from projections.pricing import PriceBook

_LOADED_AT = time.time()


@dataclass(frozen=True)
class Memo:
    """Without `answers` it keeps nothing."""

    answers: Answers | None = None
    key: str = ""

    @classmethod
    def of(cls, source: Source, book: PriceBook, window: Window) -> Memo:
        if isinstance(source, KeepsAnswers) and (code := _code()):
            return cls(source.answers(window, _digest(code, book.identity())))
        return cls()

    def of_calls(self, window: Window) -> Memo:
        if not self.answers:
            return self
        since, until = window.bounds()
        first, stop = np.searchsorted(self.answers.minutes, (since // MINUTE * MINUTE, until))
        return self.given(self.answers.marks[first:stop])

    def given(self, *facts: object) -> Memo:
        return replace(self, key=_digest(self.key, *facts)) if self.answers else self

    def recall[T](self, kind: type[T], make: Callable[[], T]) -> T:
        """A file is read as data of that type, and so can't run code."""
        if not self.answers:
            return make()
        from compression import zstd

        folder, key = self.answers.folder, _digest(self.key, kind.__name__)
        if packed := folder.get(key):
            with suppress(zstd.ZstdError, ValueError, TypeError, msgspec.DecodeError):
                return decoded(zstd.decompress(packed), kind)
        made = make()
        with suppress(TypeError, ValueError, OverflowError):  # such as half a character in a name
            folder.put(key, zstd.compress(encoded(made), level=1))
        return made


def encoded(value: object) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_plain)


def decoded[T](packed: bytes, kind: type[T]) -> T:
    return msgspec.msgpack.decode(packed, type=kind, dec_hook=_built)


def _plain(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        raise TypeError(f"A {type(value).__name__} can't be kept between answers.")
    return (
        value.dtype.str,
        value.shape,
        value.tolist() if value.dtype == object else value.tobytes(),
    )


def _built(kind: Any, plain: Any) -> Any:
    if get_origin(kind) is Counter:
        return Counter(msgspec.convert(plain, dict[get_args(kind)[0], int]))  # type: ignore[misc]
    dtype, shape, items = plain
    if np.dtype(dtype) == object:
        return np.fromiter(items, object).reshape(shape)
    return np.frombuffer(items, dtype).reshape(shape).copy()


def _digest(*facts: object) -> str:
    return xxh3_128_hexdigest(encoded(facts))


@cache
def _code() -> str:
    """The code and bundled data that results come from; "" if they changed under this process."""
    folders = Path(__file__).parent, Path(observer.__file__).parent
    kinds = ".py", ".toml", ".json"
    files = sorted(it for folder in folders for it in folder.rglob("*") if it.suffix in kinds)
    with suppress(OSError):
        contents = [file.read_bytes() for file in files]
        if all(file.stat().st_ctime < _LOADED_AT for file in files):
            return _digest(np.__version__, contents)
    return ""
