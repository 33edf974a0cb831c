import gc
import json
import os
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import traverse_util
from safetensors.numpy import save_file
from threadpoolctl import threadpool_limits

from lnl_jax.models import weights
from lnl_jax.models.dinov2 import Dinov2


def quick_compiling():
    """XLA's flags that halve the time to compile a tiny program. It stops at a flag that it no longer knows."""
    yield "--xla_cpu_parallel_codegen_split_count=1"
    if jax.__version_info__ < (0, 11):
        yield "--xla_cpu_use_fusion_emitters=false"


@pytest.fixture(scope="session", autouse=True)
def one_core_a_worker():
    """The threads of BLAS and OpenMP spin while they wait, which slows the other workers many times over."""
    with pytest.MonkeyPatch.context() as patch:
        if "PYTEST_XDIST_WORKER" in os.environ:
            threadpool_limits(1)
            for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
                patch.setenv(name, "1")
        yield


@pytest.fixture(scope="session", autouse=True)
def rarer_garbage_collection():
    """Tracing makes many small objects, and each collection would look through all that was imported."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory):
    """Keeps the user's cache clean, and compiles each program once for all tests and their subprocesses."""
    root = tmp_path_factory.getbasetemp()
    shared = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root
    compiled = os.environ.get("LNL_TEST_COMPILED", str(shared / "jax"))  # set it to reuse programs between runs
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LNL_CACHE", str(root / "embeddings"))
        patch.setenv("LNL_PRECISION", "float32")
        patch.setenv("XLA_FLAGS", " ".join([os.environ.get("XLA_FLAGS", ""), *quick_compiling()]))
        for name, value in (
            ("compilation_cache_dir", compiled),
            ("persistent_cache_min_compile_time_secs", 0.1),
            ("disable_most_optimizations", True),  # tiny programs take far longer to compile than to run
        ):
            patch.setenv(f"JAX_{name.upper()}", str(value))
            jax.config.update(f"jax_{name}", value)
        yield


@pytest.fixture(autouse=True)
def unloaded_programs():
    """JAX keeps every program mapped, and Linux allows a process 65,530 maps."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 35_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """A tiny random DINOv2 in Hugging Face's layout. It tells colours apart, which is all that the tests need."""
    folder = tmp_path_factory.mktemp("backbone")
    sizes = {"hidden_size": 48, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 14, "image_size": 28}
    (folder / "config.json").write_text(json.dumps({"model_type": "dinov2", "mlp_ratio": 1, **sizes}))
    variables = jax.jit(Dinov2(48, 1, 2, 14, 2, 1).init, static_argnums=2)(
        jax.random.key(0), np.zeros((1, 28, 28, 3)), False
    )
    tensors = {}
    for path, value in traverse_util.flatten_dict(variables["params"]).items():
        value = np.moveaxis(value, (-1, -2), (0, 1)) if path[-1] == "kernel" else value
        tensors[".".join(weights.TORCH_NAMES.get(part, part) for part in path)] = np.ascontiguousarray(value)
    save_file(tensors, folder / "model.safetensors")
    return folder
