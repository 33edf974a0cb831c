"""The posterior over each row's true class, from embeddings and noisy labels. Both the audit and `auto` rest on it."""

from lnl_jax.posterior.crossfit import FITS
from lnl_jax.posterior.evidence import NO_CLASS, UNVERIFIED, Evidence, Part
from lnl_jax.posterior.infer import Posterior, infer

__all__ = ["FITS", "NO_CLASS", "UNVERIFIED", "Evidence", "Part", "Posterior", "infer"]
