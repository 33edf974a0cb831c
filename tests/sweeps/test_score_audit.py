"""The benchmark of the audit."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import blobs, flipped, refusal

from lnl_jax.posterior.constants import CONSTANTS
from lnl_jax.sweeps.audits import tuning
from lnl_jax.sweeps.audits.cli import main
from lnl_jax.sweeps.audits.draws import Draw


def test_it_scores_each_case_beside_its_peers_and_tries_other_constants(tmp_path):
    embeddings, truth = blobs([100] * 3)
    for case, labels in {"flipped": flipped(truth, 5), "clean": truth}.items():
        folder = tmp_path / "cases/made" / case / "0"
        folder.mkdir(parents=True)
        np.savez(folder / "data.npz", embeddings=embeddings, labels=labels)
        (folder / "truth.csv").write_text("row,label\n" + "".join(f"{n},{true}\n" for n, true in enumerate(truth)))
        (folder.parent / "source.txt").write_text(f"{case} blobs\n")

    def figures(*flags):
        assert main([str(tmp_path / "cases"), "--out", str(tmp_path / "out"), *flags]) == 0
        return json.loads((tmp_path / "out/figures.json").read_text())["made/flipped/0"]

    found = figures("--with", "heads", "cleanlab", "--leave-out")
    assert (found["wrong"], found["f1"], found["mended_checked"]) == (0.2, 1, 1)
    assert min(found[name] for name in ("mended", "cleanlab_f1", "best_head_precision", "f1_left_out")) > 0.9
    assert "| flipped " in (tmp_path / "out/tables.md").read_text()
    assert figures("--only", "flipped", "--with", "model")["accuracy"] > 0.95
    assert figures("--set", "sure_from=1.1")["mended"] == 0 and CONSTANTS.sure_from < 1


def test_a_source_has_no_say_in_its_own_constants():
    merits = {
        Draw("g", source, "0", source, Path()): np.array(each) for source, each in {"a": [9, 0], "b": [1, 2]}.items()
    }
    assert [tuning.choose(merits, without) for without in (None, "a", "b")] == [0, 1, 0]


@pytest.mark.parametrize(("flags", "cause"), [([], "truth.csv"), (["--set", "nothing=1"], "constant")])
def test_bad_input_gets_one_message(tmp_path, capsys, flags, cause):
    assert cause in refusal(main, [tmp_path, "--out", tmp_path / "out", *flags], capsys)
