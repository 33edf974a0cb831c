"""Values that keep what they have loaded, such as a network on the devices, and can still be copied and pickled."""

from dataclasses import dataclass, fields
from typing import Any

FEW_ROWS = 16
"""Up to this many rows are a small request: it is answered in the smallest batches, and leaves nothing on disk."""


@dataclass(frozen=True)
class KeepsLoaded:
    """The base of a dataclass with cached properties. A copy of it loads them again."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
