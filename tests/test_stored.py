"""`stored/format1` is a folder that `lnl train` wrote in release 0.1.0. Every later release must open it."""

import shutil

import numpy as np
import pytest
from helpers import ROOT, blobs, flipped

import lnl_jax

INPUTS, TRUTH = blobs([40] * 3, features=8)
SETTINGS = {"model.width": 8, "train.epochs": 20, "train.learning_rate": 0.02}
NEW = {"embeddings": np.r_[INPUTS[::40], -3 * INPUTS[:1]]}
CONFIDENCE, P_UNKNOWN = [0.9268, 0.8691, 0.939, 0.7995], [0.0, 0.0, 0.0, 0.0356]


def test_an_old_model_predicts_as_it_did():
    found = lnl_jax.predict(ROOT / "tests/stored/format1", NEW, quiet=True)
    assert found.label[:3].tolist() == ["0", "1", "2"]
    np.testing.assert_allclose([found.confidence, found.p_unknown], [CONFIDENCE, P_UNKNOWN], atol=1e-3)


def test_an_old_run_goes_on(tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/format1", tmp_path / "run")
    result = lnl_jax.train({"embeddings": INPUTS, "labels": flipped(TRUTH, 10)}, folder, settings=SETTINGS, quiet=True)
    assert result["resumed_from_epoch"] == 19
    assert lnl_jax.predict(folder, NEW, quiet=True).confidence == pytest.approx(CONFIDENCE, abs=0.01)
