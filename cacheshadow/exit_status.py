"""What the process tells its caller."""

from enum import IntEnum


class ExitStatus(IntEnum):
    OK = 0
    FAILED = 1
    GUARD = 4  # the guard failed; 2 is click's, for a wrong command line
    INTERRUPTED = 130
