"""Keep freed memory for reuse. Asking the system for it again can double the cost of an array."""

from contextlib import suppress

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def keep_freed(mebibytes: int) -> None:
    import ctypes

    with suppress(AttributeError, OSError, TypeError):  # only glibc has these
        set_option = ctypes.CDLL(None).mallopt
        set_option(M_MMAP_THRESHOLD, mebibytes << 17)
        set_option(M_TRIM_THRESHOLD, mebibytes << 20)
        set_option(M_ARENA_MAX, 1)  # so that what one thread frees, another can use
