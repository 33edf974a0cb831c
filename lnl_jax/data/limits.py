"""The most that an input may hold. docs/reference/limits.md lists these."""

from lnl_jax.errors import require

MAX_ROWS = 2_000_000
MAX_CLASSES = 5_000
MAX_ROWS_TIMES_CLASSES = 400_000_000
MAX_FEATURES = 8_192


def check_rows(count: int) -> None:
    """Refuse more rows than `MAX_ROWS`."""
    require(count <= MAX_ROWS, f"the input has more than {MAX_ROWS:,} rows, the limit")
