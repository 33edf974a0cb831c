"""Named runs, the figures published for them, and the setups for embeddings and a user's own data."""

from lnl_jax.presets.benchmarks import PRESETS, get
from lnl_jax.presets.setups import for_embeddings, for_own_data

__all__ = ["PRESETS", "for_embeddings", "for_own_data", "get"]
