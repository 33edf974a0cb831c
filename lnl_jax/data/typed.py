"""A table's cells as a person typed them, to show to a reviewer."""

import numpy as np

from lnl_jax.data.dataset import Dataset

MOST_CELLS = 10_000_000  # of a larger table, only the values are kept


def _spelled(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return repr(value).removesuffix(".0") if np.isfinite(value) else ""


def as_typed(data: Dataset, rows: np.ndarray) -> dict[str, list[str]]:
    """The cells of the row numbers `rows` in each column of features."""
    columns = {}
    for name, values in (data.features or {}).items():
        if data.typed and name in data.typed:
            columns[name] = data.typed[name][rows].cells.fill_null("").to_pylist()
        else:
            known_by = (data.cells or {}).get(name, values)  # which holds dates and amounts as text
            columns[name] = list(map(_spelled, (known_by if known_by.dtype == object else values)[rows].tolist()))
    return columns
