"""Learning with noisy labels in JAX. `audit`, `apply`, `train` and `predict` work on your own data.

This file is the one list of public names. Each is loaded on first use, because Flax and Orbax take seconds to import
and an audit of embeddings needs neither.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from lnl_jax.errors import DataWarning, InputError

if TYPE_CHECKING:
    from lnl_jax import base, config, experiment, loop, methods, models, sweeps
    from lnl_jax.data.options import Columns
    from lnl_jax.experiment import presets
    from lnl_jax.functional import augment, gmm, langevin, losses, mixmatch, noise, ood, outliers, selection, sphere
    from lnl_jax.runtime import hardware
    from lnl_jax.workflows.apply import apply
    from lnl_jax.workflows.audit import audit
    from lnl_jax.workflows.estimator import RobustClassifier
    from lnl_jax.workflows.example import example
    from lnl_jax.workflows.onnx_export import export
    from lnl_jax.workflows.predict import predict
    from lnl_jax.workflows.review import serve_review
    from lnl_jax.workflows.stored import load_model, save_model
    from lnl_jax.workflows.train import fit, train

__version__ = "0.4.0"
__all__ = [
    "Columns",
    "DataWarning",
    "InputError",
    "RobustClassifier",
    "apply",
    "audit",
    "augment",
    "base",
    "config",
    "example",
    "experiment",
    "export",
    "fit",
    "gmm",
    "hardware",
    "langevin",
    "load_model",
    "loop",
    "losses",
    "methods",
    "mixmatch",
    "models",
    "noise",
    "ood",
    "outliers",
    "predict",
    "presets",
    "save_model",
    "selection",
    "serve_review",
    "sphere",
    "sweeps",
    "train",
]

# Read once, when Orbax is imported. Otherwise gs:// paths would load TensorFlow, which claims the accelerator.
os.environ.setdefault("EPATH_USE_TF", "0")

# The module that defines each public function or class.
_OBJECTS = {
    "Columns": "data.options",
    "RobustClassifier": "workflows.estimator",
    "apply": "workflows.apply",
    "audit": "workflows.audit",
    "example": "workflows.example",
    "export": "workflows.onnx_export",
    "fit": "workflows.train",
    "load_model": "workflows.stored",
    "save_model": "workflows.stored",
    "serve_review": "workflows.review",
    "predict": "workflows.predict",
    "train": "workflows.train",
}
# Where each public module lives.
_MODULES = {
    "base": "base",
    "config": "config",
    "experiment": "experiment",
    "loop": "loop",
    "methods": "methods",
    "models": "models",
    "sweeps": "sweeps",
    "presets": "experiment.presets",
    "hardware": "runtime.hardware",
    "augment": "functional.augment",
    "gmm": "functional.gmm",
    "langevin": "functional.langevin",
    "losses": "functional.losses",
    "mixmatch": "functional.mixmatch",
    "noise": "functional.noise",
    "ood": "functional.ood",
    "outliers": "functional.outliers",
    "selection": "functional.selection",
    "sphere": "functional.sphere",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"lnl_jax.{_MODULES[name]}")
    if name in _OBJECTS:
        module = importlib.import_module(f"lnl_jax.{_OBJECTS[name]}")
        return getattr(module, name)
    raise AttributeError(f"module 'lnl_jax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
