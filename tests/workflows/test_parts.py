"""Rows of several parts: an image or a text with columns beside it."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import flipped, swatch
from sklearn.metrics import f1_score

import lnl_jax
from lnl_jax import DataWarning, InputError
from lnl_jax.data import readers
from lnl_jax.data.options import Columns

ROWS = 160
COLOUR, SIZE = np.arange(ROWS) % 2, np.arange(ROWS) // 2 % 2
TRUTH = 2 * COLOUR + SIZE  # neither the picture nor the column tells it alone
LABELS = flipped(TRUTH, 7, 4)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("parts"), np.random.default_rng(0)
    for row in range(ROWS):
        swatch(rng, COLOUR[row]).save(folder / f"{row}.png")
    paths = [f"{row}.png" for row in range(ROWS)]
    frame = pd.DataFrame({"path": paths, "grams": rng.normal(10 + 8 * SIZE).round(2), "label": LABELS})
    frame.to_csv(folder / "data.csv", index=False)
    return folder / "data.csv"


def test_pictures_and_columns_together_find_what_neither_can(table, backbone):
    def f1(**flags):
        found = lnl_jax.audit(table, backbone=backbone, image_size=28, quiet=True, **flags)
        return f1_score(LABELS != TRUTH, found.verdict != "keep")

    assert f1() > 0.95
    assert f1(path_column="path") < 0.85
    assert f1(ignore_columns="path") < 0.85


def test_a_stored_model_reads_both_parts_and_does_without_the_columns(table, backbone, tmp_path):
    model = lnl_jax.fit(table, backbone=backbone, image_size=28, quiet=True)
    lnl_jax.save_model(model, tmp_path)
    assert np.mean(lnl_jax.predict(tmp_path, table, quiet=True).label.astype(int) == TRUTH) > 0.97
    with pytest.warns(DataWarning, match="lacks columns .* 'grams'"):
        bare = lnl_jax.predict(tmp_path, [str(table.parent / f"{row}.png") for row in range(8)], quiet=True)
    assert (bare.label.astype(int) // 2).tolist() == COLOUR[:8].tolist()


def test_a_run_of_0_4_0_goes_on_without_the_columns_that_it_did_not_read(table, backbone, tmp_path):
    options = {"backbone": backbone, "image_size": 28, "epochs": 1, "quiet": True}
    lnl_jax.train(table, tmp_path, path_column="path", **options)
    run = json.loads((tmp_path / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(run | {"format": 2}))
    assert lnl_jax.train(table, tmp_path, **options)["resumed_from_epoch"] == 1


def test_rows_are_known_by_their_main_part_with_or_without_other_columns_and_groups():
    frame = {"text": ["good", "bad", "fine"], "stars": [5, 1, 3], "shop": list("xxy"), "label": list("aba")}
    both, alone = readers.read(frame), readers.read(frame, Columns(text="text"))
    assert (list(both.features), alone.features) == (["stars", "shop"], None) and both.digests == alone.digests
    assert list(readers.read(frame, Columns(text="text", keep=["stars"])).features) == ["stars"]

    del frame["text"]
    grouped = readers.read(frame, Columns(group="shop"))
    assert (list(grouped.features), grouped.groups) == (["stars"], list("xxy"))
    assert grouped.digests == readers.read(frame).digests
    with pytest.raises(InputError, match="one group"):
        readers.read(frame | {"shop": list("xxx")}, Columns(group="shop"))


def test_a_column_that_nobody_asked_for_never_refuses_a_table():
    frame = {"text": ["good", "bad"], "day": ["01/02/2021", "03/04/2021"], "label": list("ab")}
    with pytest.warns(DataWarning, match="left out, since .* --dates"):
        assert readers.read(frame).features is None
    assert list(readers.read(frame, Columns(dates="day-first")).features) == ["day"]


def test_columns_about_the_answers_are_no_part_of_an_item():
    frame = {"text": list("ppqq"), "words": [1, 1, 2, 2], "seconds": [3, 4, 5, 6], "annotator": list("xyxy")}
    assert list(readers.read(frame | {"label": list("abbb")}).features) == ["words"]


def test_one_picture_with_different_columns_is_not_outvoted_as_a_copy(table, backbone):
    frame = pd.read_csv(table).assign(label=TRUTH)
    frame.loc[:39:2, "path"] = "0.png"
    frame["image"] = [(table.parent / name).read_bytes() for name in frame.pop("path")]
    found = lnl_jax.audit(frame, backbone=backbone, image_size=28, quiet=True)
    assert found.summary["copies"]["rows"] == 20 and not found.summary["conflicts"]
    assert set(found.verdict) == {"keep"}
