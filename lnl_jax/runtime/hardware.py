"""Choices that follow from the machine: precision, the compilation cache and the memory allocator.

Functions here import JAX themselves, so that `keep_freed_memory` can run before JAX or NumPy is loaded.
"""

import contextlib
import ctypes
import os
import platform
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lnl_jax.errors import require_known

COMPILED_BYTES = 2**31
AMPERE = 8  # the first compute capability with units for bfloat16
AMD_WITH_BFLOAT16 = ("gfx908", "gfx90a", "gfx94", "gfx95", "gfx11", "gfx12")  # CDNA, and RDNA from its third generation


def cache_folder() -> Path:
    """Returns the folder for compiled programs and embeddings: `$LNL_CACHE`, or `lnl_jax` in the user's cache."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lnl_jax"
    return Path(os.environ.get("LNL_CACHE") or default)


def cache_compilations() -> None:
    """Keep compiled programs between runs, unless the user has given JAX a folder for them."""
    import jax

    if jax.config.jax_compilation_cache_dir is not None:  # type: ignore[attr-defined]
        return
    folder = cache_folder() / "compiled"
    with contextlib.suppress(OSError):  # a read-only home only costs time
        folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        folder.mkdir(exist_ok=True, mode=0o700)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", COMPILED_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def on_cpu() -> bool:
    """Returns whether JAX computes on the CPU, and not on an accelerator."""
    import jax

    return jax.default_backend() == "cpu"


def _is_fast_in_bfloat16(accelerator: Any) -> bool:
    if accelerator.platform == "tpu":
        return True
    # NVIDIA's GPUs give a version such as "8.6", and AMD's an architecture such as "gfx942".
    capability = str(getattr(accelerator, "compute_capability", ""))
    if capability.startswith("gfx"):
        return capability.startswith(AMD_WITH_BFLOAT16)
    generation = capability.partition(".")[0]
    return generation.isdecimal() and int(generation) >= AMPERE


def precision(*, convolutions: bool, exact: bool = False) -> str:
    """Choose the type that a backbone multiplies in.

    Args:
        convolutions: Whether the backbone has any. On a CPU, XLA has bfloat16 kernels only for matrix products.
        exact: Results should be the same on every machine, though that takes longer.

    Returns:
        `$LNL_PRECISION` if it is set. Otherwise "bfloat16" where the hardware has units for it, and else "float32".
    """
    import jax

    if chosen := os.environ.get("LNL_PRECISION"):
        require_known("LNL_PRECISION", chosen, ("float32", "bfloat16"))
        return chosen
    if exact:
        return "float32"
    if on_cpu():
        cpu_info = Path("/proc/cpuinfo")
        is_faster = not convolutions and cpu_info.exists() and "avx512_bf16" in cpu_info.read_text()
    else:
        is_faster = _is_fast_in_bfloat16(jax.local_devices()[0])
    return "bfloat16" if is_faster else "float32"


def float32_products() -> contextlib.AbstractContextManager[Any]:
    """Returns a context in which products of float32 arrays are computed in float32, as a CPU always does.

    By default a TPU rounds their inputs to bfloat16, and a GPU to 10 bits. Products in bfloat16 stay as they are.
    """
    import jax

    return contextlib.nullcontext() if on_cpu() else jax.default_matmul_precision("highest")


def keep_freed_memory() -> None:
    """Stop glibc from handing freed memory back to the system, which speeds up training on a CPU.

    XLA allocates a step's scratch space anew each time, and glibc would map it and fault it in again.

    Call this first in a program, before importing JAX, NumPy, pandas or the rest of lnl_jax. Some imports start a
    thread, glibc gives that thread an arena of its own, and such an arena hands large blocks back whatever it is told.
    So early, only the installed packages can tell that there is no accelerator.
    """
    may_have_accelerator = any(map(find_spec, ("jax_plugins", "libtpu")))
    if platform.libc_ver()[0] == "glibc" and not may_have_accelerator:
        trim_threshold, mmap_max, arena_max = -1, -4, -8  # from malloc.h
        for option, value in ((trim_threshold, -1), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)
