"""The posterior over each row's true class, from embeddings and noisy labels. Both the audit and `auto` rest on it."""

from lnl_jax.posterior.calibration import NO_CLASS, UNVERIFIED
from lnl_jax.posterior.infer import FITS, Posterior, infer

__all__ = ["FITS", "NO_CLASS", "UNVERIFIED", "Posterior", "infer"]
