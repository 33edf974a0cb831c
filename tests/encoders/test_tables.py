"""Feature tables as vectors."""

import json

import numpy as np
import pytest

from lnl_jax import DataWarning, InputError, encoders
from lnl_jax.data import readers


def table(**columns):
    return readers.read(columns, labelled=False)


def test_a_stored_preparation_gives_worked_numbers(tmp_path):
    training = table(size=[1.5, 1.5, 3.5, 3.5, np.nan], shop=["a", "a ", "b", "b", "a"])
    settings = json.loads(json.dumps(encoders.choose(training, None, 28).describe().settings))
    with pytest.warns(DataWarning, match="never met.*'c'"):
        encoded = encoders.restore(settings, tmp_path).encode(table(shop=["b", "c"], size=[6.5, np.nan]), quiet=True)
    np.testing.assert_allclose(encoded.embeddings, [[0, 1, 3 + np.log(2), 0], [0, 0, 0, 1]], rtol=1e-6)
    with pytest.raises(InputError, match="lacks.*'size'"):
        encoders.restore(settings, tmp_path).encode(table(shop=["a"], other=[1]), quiet=True)


def test_columns_that_only_name_a_row_are_left_out_and_measurements_are_not():
    rng = np.random.default_rng(0)
    data = table(
        serial=np.arange(200) + 1000,
        email=[f"p{row}@example.org" for row in range(200)],
        income=rng.integers(10**6, size=200),
        day=[f"20{10 + row // 12}-{row % 12 + 1:02}-01" for row in range(200)],
    )
    with pytest.warns(DataWarning, match="only identify a row: 'serial', 'email'"):
        encoded = encoders.choose(data, None, 28).encode(data, quiet=True)
    assert encoded.columns == ("day", "income")
    assert (np.diff(encoded.embeddings[1:-1, 0]) > 0).all()
