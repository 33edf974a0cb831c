"""Finding wrong labels and rows of no class, and writing what a person needs to review them."""

from lnl_jax.commands.auditing.findings import Findings
from lnl_jax.commands.auditing.job import audit

__all__ = ["Findings", "audit"]
