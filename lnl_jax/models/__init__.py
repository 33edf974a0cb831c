"""Flax Linen networks."""

from lnl_jax.models.classifier import Classifier, ModelConfig, build_model, initialize

__all__ = ["Classifier", "ModelConfig", "build_model", "initialize"]
