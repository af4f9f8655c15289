"""A replay is held for long, and most of its columns have the same value for every call."""

from dataclasses import is_dataclass
from typing import Any

import numpy as np

from observer.model.arrays import constant


def thinned[T](replay: T) -> T:
    """Holds each such column as one value. It changes the dataclasses that it is given."""
    seen: set[int] = set()

    def thin(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            is_column = value.ndim == 1 and len(value) > 1 and value.dtype.kind in "biuf"
            is_constant = is_column and value[0] == value[-1] and (value == value[0]).all()
            return constant(value, len(value)) if is_constant else value
        if type(value) in (list, tuple):
            return type(value)(map(thin, value))
        if isinstance(value, tuple):  # with named fields
            return value._make(map(thin, value))  # type: ignore[attr-defined]
        if type(value) is dict:
            return {key: thin(inner) for key, inner in value.items()}
        if is_dataclass(value) and id(value) not in seen:
            seen.add(id(value))
            vars(value).update(thin(vars(value)))
        return value

    thin(replay)
    return replay
