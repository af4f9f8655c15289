"""Keep freed memory for reuse. Asking the system for it again can double the cost of an array."""

from contextlib import suppress

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def keep_freed(mebibytes: int) -> None:
    import ctypes

    with suppress(AttributeError, OSError, TypeError):  # only glibc has these
        set_option = ctypes.CDLL(None).mallopt
        set_option(M_MMAP_THRESHOLD, mebibytes << 17)
        set_option(M_TRIM_THRESHOLD, mebibytes << 20)
