"""Several click options as one decorator."""

from collections.abc import Callable, Sequence
from typing import Any

type Command = Callable[..., Any]
type Option = Callable[[Command], Command]


def with_options(options: Sequence[Option]) -> Option:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate
