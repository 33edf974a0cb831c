"""Folders that `lnl train` wrote, which every later release must open: `format1` in 0.1.0, and `format2` in 0.3.0."""

import shutil

import numpy as np
import pytest
from helpers import ROOT, blobs, flipped

import lnl_jax

INPUTS, TRUTH = blobs([40] * 3, features=8)
SETTINGS = {"model.width": 8, "train.epochs": 20, "train.learning_rate": 0.02}
NEW = {"embeddings": np.r_[INPUTS[::40], -3 * INPUTS[:1]]}
CONFIDENCE = {"format1": [0.9268, 0.8691, 0.939, 0.7995], "format2": [0.9268, 0.8691, 0.9391, 0.6811]}
P_UNKNOWN = {"format1": [0.0, 0.0, 0.0, 0.0356], "format2": [0.0001, 0.0001, 0.0, 0.1786]}


@pytest.mark.parametrize("name", CONFIDENCE)
def test_an_old_model_predicts_as_it_did(name):
    found = lnl_jax.predict(ROOT / "tests/stored" / name, NEW, quiet=True)
    assert found.label[:3].tolist() == ["0", "1", "2"]
    np.testing.assert_allclose([found.confidence, found.p_unknown], [CONFIDENCE[name], P_UNKNOWN[name]], atol=1e-3)


def test_an_old_run_goes_on(tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/format1", tmp_path / "run")
    result = lnl_jax.train({"embeddings": INPUTS, "labels": flipped(TRUTH, 10)}, folder, settings=SETTINGS, quiet=True)
    assert result["resumed_from_epoch"] == 19
    assert lnl_jax.predict(folder, NEW, quiet=True).confidence == pytest.approx(CONFIDENCE["format2"], abs=0.01)
