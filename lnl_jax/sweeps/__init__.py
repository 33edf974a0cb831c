"""Methods by configs by seeds, on the same noisy labels, and the tables that compare them."""

from lnl_jax.sweeps.grid import sweep
from lnl_jax.sweeps.leaderboard import write_leaderboard
from lnl_jax.sweeps.results import Cell, collect

__all__ = ["Cell", "collect", "sweep", "write_leaderboard"]
