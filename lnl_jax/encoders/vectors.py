"""Rows that are vectors already. Nothing says whether those are a network's or a table's, so their numbers must."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lnl_jax.data.dataset import Dataset, Kind
from lnl_jax.encoders.base import Encoded, StoredEncoder, wrong_kind
from lnl_jax.posterior.evidence import Part
from lnl_jax.posterior.features import sample

NARROWEST_NETWORK = 64
WIDE = 256  # past this, even numbers that are not bell-shaped are a network's, such as a ReLU's


def is_mostly_yes_or_no(rows: np.ndarray) -> bool:
    """Whether most columns of `rows`, [N, D], have only two values, as those that encode categories do."""
    some = sample(rows, 1000)
    return bool(((some == some.min(0)) | (some == some.max(0))).all(0).mean() > 0.5)


def is_narrow_or_yes_or_no(rows: np.ndarray) -> bool:
    """Whether `rows`, [N, D], could be a table's."""
    return rows.shape[1] <= WIDE or is_mostly_yes_or_no(rows)


def _are_bell_shaped(rows: np.ndarray) -> bool:
    """Whether nearly every column is about normal, as each mix of many causes is that a network computes."""
    standard = (rows - rows.mean(0)) / (rows.std(0) + 1e-30)
    kurtosis = np.mean(standard**4, 0)  # 3 if normal
    return bool(np.mean((kurtosis > 2) & (kurtosis < 4.5)) > 0.9)


def are_columns(rows: np.ndarray) -> bool:
    """Whether the numbers of `rows`, [N, D], are likely to mean something one by one."""
    some = np.nan_to_num(sample(rows, 1000), posinf=0, neginf=0).astype(float)
    return is_narrow_or_yes_or_no(some) and (rows.shape[1] < NARROWEST_NETWORK or not _are_bell_shaped(some))


@dataclass(frozen=True)
class GivenEmbeddings:
    """The encoder that hands them on."""

    def encode(self, data: Dataset, *, quiet: bool) -> Encoded:
        if data.embeddings is None:
            raise wrong_kind(Kind.EMBEDDINGS, data)
        return Encoded(data.embeddings, parts=(Part(0, data.embeddings.shape[1], are_columns(data.embeddings)),))

    def for_predicting(self) -> Self:
        return self

    def describe(self) -> StoredEncoder:
        return StoredEncoder({"kind": Kind.EMBEDDINGS.value})
