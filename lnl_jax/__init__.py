"""Learning with noisy labels in JAX. `audit`, `train` and `predict` work on your own data."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from lnl_jax.errors import DataWarning, InputError

if TYPE_CHECKING:
    from lnl_jax.commands.auditing import audit
    from lnl_jax.commands.prediction import predict
    from lnl_jax.commands.training import train
    from lnl_jax.data.readers import Columns

__all__ = ["Columns", "DataWarning", "InputError", "audit", "predict", "train"]

# Read once, when Orbax is imported. Otherwise gs:// paths would load TensorFlow, which claims the accelerator.
os.environ.setdefault("EPATH_USE_TF", "0")

# Loaded on first use: Flax and Orbax take seconds to import, and an audit of embeddings needs neither.
_HOMES = {
    "audit": "commands.auditing",
    "train": "commands.training",
    "predict": "commands.prediction",
    "Columns": "data.readers",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lnl_jax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"lnl_jax.{_HOMES[name]}"), name)
