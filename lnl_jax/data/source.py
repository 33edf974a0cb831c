"""What the training loop asks of a dataset."""

import hashlib
from dataclasses import dataclass
from typing import Protocol

import numpy as np


class Inputs(Protocol):
    """uint8[N, H, W, 3] images or float32[N, D] vectors. A NumPy array will do."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, index: np.ndarray, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Source:
    inputs: Inputs
    labels: np.ndarray  # from 0 to classes - 1
    classes: int
    verified: np.ndarray | None = None  # bool[N]: a person has confirmed this label
    refuted: np.ndarray | None = None  # int[N]: a class that a person has ruled out for this row, or -1

    def __len__(self) -> int:
        return len(self.labels)


def fingerprint(*arrays: np.ndarray) -> str:
    """A digest of the arrays' contents, to tell whether stored work belongs to them."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
