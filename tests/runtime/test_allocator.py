"""The commands that train must set up glibc's allocator before any import starts a thread."""

import platform
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
HAS_ACCELERATOR = any(map(find_spec, ("jax_plugins", "libtpu")))
RUN_AND_LIST_ARENAS = """
import contextlib, ctypes, runpy, sys
del sys.argv[0]
with contextlib.suppress(SystemExit):
    runpy.run_path(sys.argv[0], run_name="__main__")
ctypes.CDLL(None).malloc_stats()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc" or HAS_ACCELERATOR, reason="the allocator is left alone here")
@pytest.mark.parametrize(
    "script", ["run", *(pytest.param(name, marks=pytest.mark.thorough) for name in ("sweep", "study", "embed"))]
)
def test_a_command_leaves_glibc_with_one_arena(script):
    command = [sys.executable, "-c", RUN_AND_LIST_ARENAS, EXPERIMENTS / f"{script}.py", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("usage:")
    assert [line for line in done.stderr.splitlines() if line.startswith("Arena")] == ["Arena 0:"]
