"""Number types for config fields. `config.override` enforces the range in each annotation."""

from collections.abc import Callable
from typing import Annotated, NamedTuple


class Bound(NamedTuple):
    holds: Callable[[float], bool]
    text: str


Count = Annotated[int, Bound(lambda x: 1 <= x < 2**31, "at least 1")]
Seed = Annotated[int, Bound(lambda x: 0 <= x < 2**31, "from 0 to 2147483647")]
Positive = Annotated[float, Bound(lambda x: x > 0, "above 0")]
NonNegative = Annotated[float, Bound(lambda x: x >= 0, "at least 0")]
Share = Annotated[float, Bound(lambda x: 0 <= x <= 1, "from 0 to 1")]
