"""Several processes that run one command together."""

import os
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from itertools import count
from threading import Thread

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, PartitionSpec

from lnl_jax.base import Tree
from lnl_jax.errors import InputError

BYTES_AT_ONCE = 2**23  # from each process
SECONDS_TO_JOIN = 1800  # covers hosts that start, or import their libraries, late
SECONDS_TO_LOAD = 24 * 3600  # covers a first download. A host that dies is noticed much sooner, by its heartbeat.


def _only_visible_gpu() -> list[int] | None:
    """The device to use if the scheduler shows this process a single GPU, as Slurm's `--gpus-per-task=1` does.

    Left alone, JAX takes the GPU whose number is the process's rank on its host, and here only number 0 exists.
    """
    if "JAX_LOCAL_DEVICE_IDS" in os.environ:
        return None
    visible = os.environ.get("CUDA_VISIBLE_DEVICES") or os.environ.get("ROCR_VISIBLE_DEVICES")
    return [0] if visible and "," not in visible else None


def join(coordinator: str | None = None, processes: int | None = None, process: int | None = None) -> None:
    """Connect to the other processes, before any other use of JAX. Cloud TPU, Slurm and Open MPI need no arguments.

    Args:
        coordinator: The first process's address, as HOST:PORT.
        processes: How many there are.
        process: Which one this is, from 0.
    """
    is_fully_described = None not in (coordinator, processes, process)
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process,
            local_device_ids=_only_visible_gpu(),
            cluster_detection_method="deactivate" if is_fully_described else None,
            initialization_timeout=SECONDS_TO_JOIN,
        )
    except (ValueError, IndexError) as error:
        raise InputError(
            f"cannot join the other processes ({error}); outside Cloud TPU, Slurm and Open MPI, "
            "give --coordinator=HOST:PORT, --processes=N and --process=0 to N-1"
        ) from error
    # Backends wait only two minutes for each other, so they must start before anything slow, such as loading data.
    jax.devices()


def wait_for_all(name: str) -> None:
    """Return once every process has called this with the same `name`, however long the slowest takes.

    An exchange between the devices would not do, because it gives up within minutes.
    """
    if jax.process_count() == 1:
        return
    from orbax.checkpoint.multihost import get_barrier_sync_fn

    barrier = get_barrier_sync_fn()
    outcome: Future[None] = Future()

    def wait() -> None:
        try:
            outcome.set_result(barrier(key=name, timeout_ms=1000 * SECONDS_TO_LOAD))
        except Exception as error:
            outcome.set_exception(error)

    # The barrier blocks in native code, where the main thread could not answer SIGTERM or Ctrl-C.
    waiter = Thread(target=wait, daemon=True)
    waiter.start()
    while waiter.is_alive():
        waiter.join(timeout=1)  # a signal that comes just as a wait begins is answered only when that wait ends
    outcome.result()


def exit_together(command: Callable[[], int]) -> int:
    """Run `command`, and return its exit code.

    After a failure among several processes, this exits at once, since JAX's own shutdown would wait minutes for them.
    """
    try:
        code = command()
    except Exception:  # such as a peer that has gone
        if not jax.distributed.is_initialized():
            raise
        traceback.print_exc()
        code = 1
    if code and jax.distributed.is_initialized():
        sys.stderr.flush()
        os._exit(code)
    return code


def is_first() -> bool:
    """Returns whether this is the process that writes logs and results."""
    return jax.process_index() == 0


def from_first(tree: Tree) -> Tree:
    """Returns the first process's arrays. Accelerators round unevenly, and hosts whose plans differ would hang."""
    if jax.process_count() == 1:
        return tree
    shared = multihost_utils.broadcast_one_to_all(jax.device_get(tree))
    return jax.tree.map(lambda received, own: np.asarray(received, own.dtype), shared, tree)


def to_first(content: bytes) -> list[bytes]:
    """Returns every process's `content` in the first process, and nothing in the others."""
    pieces: list[list[np.ndarray]] = [[] for _ in range(jax.process_count())]
    for start in count(0, BYTES_AT_ONCE):
        own = np.frombuffer(content[start : start + BYTES_AT_ONCE], np.uint8)
        lengths = multihost_utils.process_allgather(np.int32(len(own)))
        if not lengths.any():
            break
        received = multihost_utils.process_allgather(np.pad(own, (0, BYTES_AT_ONCE - len(own))))
        for of_process, piece, length in zip(pieces if is_first() else (), received, lengths, strict=False):
            of_process.append(piece[:length])
    return [b"".join(map(np.ndarray.tobytes, each)) for each in pieces if each]


def go_on_alone(arguments: list[str]) -> None:
    """Part from the other processes. They return, and the first becomes a new Python with these `arguments`.

    JAX cannot leave a group that it has joined, and a TPU's hosts cannot work apart, so there the first takes its CPU.
    """
    was_first = is_first()
    alone = {"JAX_PLATFORMS": "cpu"} if jax.default_backend() == "tpu" else {}
    wait_for_all("ready to part")
    jax.distributed.shutdown()
    if was_first:
        sys.stderr.flush()
        os.execve(sys.executable, [sys.executable, *arguments], os.environ | alone)


def spanning(tree: Tree) -> Tree:
    """Returns arrays that every process holds whole as global ones, so that Orbax shares out the writing."""
    if jax.process_count() == 1:
        return tree
    return multihost_utils.host_local_array_to_global_array(tree, Mesh(jax.devices(), ("all",)), PartitionSpec())
