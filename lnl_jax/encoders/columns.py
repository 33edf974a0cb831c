"""How one column of a feature table becomes part of a row's vector.

A column's cells are float64[N] with NaN in the gaps, or N Python strings with "" in the gaps.
"""

from collections import Counter
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from lnl_jax.data.dataset import canonical, listed
from lnl_jax.errors import warn

EXTREME_SHARE = 0.005  # at each end of a column, which must not set its centre and scale
LINEAR_RANGE = 3  # standard deviations; further out, values grow only by their logarithm


def category_of(cell: object) -> str:
    """A cell without outer spaces, and with one spelling of its accents."""
    return canonical(str(cell).strip())


def count_categories(cells: np.ndarray) -> Counter[str]:
    """How often each category occurs in a column of strings. The gaps are the category ""."""
    counts: Counter[str] = Counter()
    for cell, count in Counter(cells.tolist()).items():
        counts[category_of(cell)] += count
    return counts


class NumberColumn(BaseModel):
    """A column of numbers or dates. It gives one standardised value, and one more that marks its gaps if it had any.

    Attributes:
        name: The column's name in the table.
        centre: The value that becomes 0, and that fills the gaps.
        scale: The distance from the centre that becomes 1.
        marks_gaps: Whether there is a second value, 1 in a gap and else 0.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    holds: Literal["numbers"] = "numbers"
    centre: FiniteFloat
    scale: Annotated[FiniteFloat, Field(gt=0)]
    marks_gaps: bool

    @classmethod
    def fit(cls, name: str, numbers: np.ndarray) -> Self:
        """The preparation of `numbers`, float64[N], which are not all gaps."""
        present = np.sort(numbers[~np.isnan(numbers)])
        extremes = min(int(np.ceil(EXTREME_SHARE * len(present))), (len(present) - 1) // 2)
        usual = present.clip(present[extremes], present[-1 - extremes])
        if usual[0] == usual[-1]:  # the rare values are all that the column has to tell
            usual = present
        unit = np.abs(usual).max() or 1.0  # keeps the squares of huge values finite
        centre = (usual / unit).mean() * unit
        scale = (usual / unit).std() * unit
        return cls(name=name, centre=centre, scale=scale or 1.0, marks_gaps=len(present) < len(numbers))

    @property
    def width(self) -> int:
        return 1 + self.marks_gaps

    def write(self, cells: np.ndarray, out: np.ndarray) -> None:
        """Put the values of `cells` into `out`, float32[N, width], which holds zeros."""
        is_gap = np.isnan(cells)
        with np.errstate(over="ignore"):
            standard = np.nan_to_num((cells - self.centre) / self.scale)
        # The order is kept, which is all that trees use, while one wild value cannot outweigh the rest of its row.
        within = standard.clip(-LINEAR_RANGE, LINEAR_RANGE)
        out[:, 0] = within + np.sign(standard) * np.log1p(np.abs(standard - within))
        if self.marks_gaps:
            out[:, 1] = is_gap


class CategoryColumn(BaseModel):
    """A column of categories. It gives a value for each of `categories`: 1 for the row's own, and else 0.

    Attributes:
        name: The column's name in the table.
        categories: The categories that are told apart, with "" for a gap. Any other gives zeros.
        is_complete: The training rows had no other category.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    holds: Literal["categories"] = "categories"
    categories: tuple[str, ...]
    is_complete: bool

    @property
    def width(self) -> int:
        return len(self.categories)

    def write(self, cells: np.ndarray, out: np.ndarray) -> None:
        """Put the values of `cells` into `out`, float32[N, width], which holds zeros."""
        texts = cells.tolist()
        place_of_category = {category: place for place, category in enumerate(self.categories)}
        place_of_text = {text: place_of_category.get(category_of(text), -1) for text in set(texts)}
        places = np.fromiter(map(place_of_text.__getitem__, texts), np.int64, len(texts))
        rows = np.flatnonzero(places >= 0)
        out[rows, places[rows]] = 1
        unseen = {category_of(text) for text, place in place_of_text.items() if place < 0} - {""}
        if unseen and self.is_complete:
            warn(
                f"column {self.name!r} has values that training never met, which tell nothing: {listed(sorted(unseen))}"
            )


Column = NumberColumn | CategoryColumn
