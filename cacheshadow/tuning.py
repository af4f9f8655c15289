"""Settings that speed up our own processes, and must not reach the user's command."""

import gc
import os
from contextlib import suppress
from pathlib import Path

from observer.allocator import keep_freed

# The arrays here are too small for BLAS threads, which spin while idle.
VARIABLES = {"OPENBLAS_NUM_THREADS": "1"}
# numpy sorts four times slower with AVX-512 than without on AMD's processors.
ON_AMD = {"NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR"}

_added: set[str] = set()


def tune() -> None:
    """Call it before numpy is imported. A value of the user's own stays."""
    wanted = VARIABLES
    with suppress(OSError), Path("/proc/cpuinfo").open("rb") as processors:
        wanted = wanted | (ON_AMD if b"AuthenticAMD" in processors.read(100) else {})
    _added.update(wanted.keys() - os.environ.keys())
    os.environ.update({name: wanted[name] for name in _added})


def tune_for_analysis() -> None:
    """It makes many objects and few cycles, and frees arrays that it soon needs again."""
    gc.set_threshold(50_000)
    keep_freed(mebibytes=256)


def users_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _added}
