"""Folders that every later release must open.

`format1` was written by 0.1.0, `format3`, `format3_table` and `audit2` by 0.4.0, and the others by 0.3.0.
"""

import shutil

import numpy as np
import pytest
from helpers import COLOURS, ROOT, blobs, flipped

import lnl_jax
from lnl_jax import sweeps
from lnl_jax.config import flatten, for_embeddings
from lnl_jax.data import readers
from lnl_jax.experiment import presets
from lnl_jax.loop import earlier_recipes
from lnl_jax.workflows import review, setups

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


def test_a_model_of_0_4_0_knows_its_strangers_as_it_did_and_can_be_saved_again(tmp_path):
    inputs, _ = blobs([40, 40, 40, 14], features=8)
    lnl_jax.save_model(lnl_jax.load_model(ROOT / "tests/stored/format3"), tmp_path)
    for folder in (ROOT / "tests/stored/format3", tmp_path):
        found = lnl_jax.predict(folder, np.r_[inputs[::40], -3 * inputs[:1]], quiet=True)
        assert found.label.tolist() == [0, 1, 2, 2, 2]
        np.testing.assert_allclose(found.confidence, [0.974, 0.9539, 0.9674, 0.0001, 0.9174], atol=1e-3)
        np.testing.assert_allclose(found.p_unknown, [0.0002, 0.0001, 0.0, 0.9999, 0.0069], atol=1e-3)


def test_an_old_run_goes_on(tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/format1", tmp_path / "run")
    result = lnl_jax.train({"embeddings": INPUTS, "labels": flipped(TRUTH, 10)}, folder, settings=SETTINGS, quiet=True)
    assert result["resumed_from_epoch"] == 19
    # The nets are the old run's. The chance of no class comes from today's audit of its rows.
    expected = np.divide(CONFIDENCE["format2"], np.subtract(1, P_UNKNOWN["format2"]))
    assert lnl_jax.predict(folder, NEW, quiet=True).probabilities.max(1) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("name", "confidence"),
    [("format2_finetuned", [0.5194, 0.6917, 0.4838]), ("format2_images", [0.9507, 0.9557, 0.9633])],
)
def test_an_old_model_of_images_still_sees_their_central_square(name, confidence):
    tall = np.zeros((3, 64, 32, 3), np.uint8)
    for kind in range(3):
        tall[kind] = COLOURS[(kind + 1) % 3]
        tall[kind, 16:48] = COLOURS[kind]
    found = lnl_jax.predict(ROOT / "tests/stored" / name, {"images": tall}, quiet=True)
    assert found.label.tolist() == ["red", "green", "blue"]
    np.testing.assert_allclose([found.confidence, found.p_unknown], [confidence, [0.0007, 0, 0.0008]], atol=1e-3)


def test_an_old_sweep_keeps_its_finished_run_and_finishes_the_others(tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/sweep1", tmp_path / "sweep")
    settings = {"train.epochs": 3, "model.width": 4, "data.limit": 200, "hambr.sampler.chains": 2}
    assert sweeps.sweep(["ce", "dividemix+hambr", "rss_mgm"], ["digits_open40"], folder, settings=settings) == []
    results = {cell.label: cell.read()[0] for cell in sweeps.collect(folder)}
    resumed_from = {label: result["resumed_from_epoch"] for label, result in results.items()}
    assert resumed_from == {"ce": 0, "dividemix+hambr": 2, "rss_mgm": 2}
    accuracies = {label: result["test_accuracy"] for label, result in results.items()}
    assert accuracies == pytest.approx({"ce": 0.23, "dividemix+hambr": 0.27, "rss_mgm": 0.18}, abs=0.006)


def test_an_old_run_of_hambr_on_images_keeps_its_larger_pass():
    on_images = presets.get("cifar100_asym40")
    assert (on_images.hambr.share, for_embeddings(on_images).hambr.share) == (0.125, 0.5)
    stored = flatten(on_images) | {"hambr.share": 0.5}
    assert earlier_recipes.old_defaults(1, stored, flatten(on_images)) == {"hambr.share": 0.5}


@pytest.mark.parametrize("stored_format", [1, 2])
def test_an_old_run_of_the_main_config_keeps_its_size_and_its_mixup(stored_format):
    today = flatten(presets.get("cifar100_asym40"))
    then = {"model.input_size": None, "dividemix.mixup_alpha": 4.0}
    assert earlier_recipes.old_defaults(stored_format, today | then, today) == then
    # A size that its user chose was no default.
    enlarged = {"dividemix.mixup_alpha": 4.0}
    assert earlier_recipes.old_defaults(stored_format, today | enlarged, today) == enlarged


@pytest.mark.parametrize(("stored_format", "anchor"), [(1, {}), (2, {"auto.anchor": 0.5})])
def test_an_old_run_of_auto_refines_as_it_began(stored_format, anchor):
    stored = {"auto.refine_from": 1 / 6, "auto.label_weight": 2.0} | anchor
    kept = earlier_recipes.old_defaults(stored_format, stored, flatten(presets.get("cifar100_asym40")))
    added_since = {"auto.anchor": 0.0, "auto.follow_habits": False, "auto.least_habit_to_refine": 1.0}
    added_since["auto.refine_with_backbone"] = False
    assert {key: value for key, value in kept.items() if key.startswith("auto.")} == added_since | stored


@pytest.mark.parametrize("refine_from", [1.0, 1 / 6])
def test_an_old_run_of_lnl_train_refines_as_it_began_with_or_without_finetuning(refine_from, backbone):
    today = flatten(setups.for_own_data(20_000, backbone if refine_from == 1 else None))
    assert today["auto.refine_from"] == 0.1
    kept = earlier_recipes.old_defaults(2, today | {"auto.refine_from": refine_from}, today)
    assert kept == {"auto.refine_from": refine_from}


def test_an_old_model_of_a_table_predicts_as_it_did():
    found = lnl_jax.predict(ROOT / "tests/stored/format3_table", ROOT / "tests/stored/audit2/trees.csv", quiet=True)
    assert found.label[:4].tolist() == ["ash", "birch", "cedar", "ash"]
    np.testing.assert_allclose(found.confidence[:4], [0.6972, 0.4551, 0.8537, 0.6295], atol=1e-3)
    np.testing.assert_allclose(found.p_unknown[:4], [0.0025, 0.0112, 0.001, 0.0021], atol=1e-3)


@pytest.mark.filterwarnings("ignore:this audit does not say")
def test_an_old_audit_is_applied_as_it_was_but_for_what_is_withdrawn(tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/audit2", tmp_path / "project") / "audit"

    def applied(name):
        return {change.id: change.new_label for change in lnl_jax.apply(folder, tmp_path / name).changes}

    by_audit = {"15": "ash", "30": "ash", "45": "ash"}
    assert applied("a.csv") == {"0": "ash", "1": "", "2": "birch", "4": "cedar"} | by_audit
    review._session(folder, None).store.decide({"1": None, "4": None})
    assert applied("b.csv") == {"0": "ash", "2": "birch"} | by_audit
    with pytest.warns(lnl_jax.DataWarning, match="restate the label"):
        lnl_jax.audit(folder.parent / "trees.csv", folder, quiet=True)


@pytest.mark.filterwarnings("ignore::lnl_jax.DataWarning")
@pytest.mark.parametrize(
    ("table", "digests"),
    [
        ((ROOT / "tests/stored/audit2/trees.csv").read_text("utf-8"), ["df6e0f49cef57f3e", "dadcad63098367aa"]),
        ("n;label\n765;a\n1.003;b\n1.330;a\n", ["da4a817230139a9e", "d68b081e262a38e0"]),
        ("n;label\n10,120;a\n1,003;b\n", ["d5faef720ce9e583", "d3c2a90a406c2b90"]),
        (
            "x,label_id,code,label\n"
            + "".join(f"{i * 0.37:.2f},{i % 2},{'pq'[i % 2]},{'ab'[i % 2]}\n" for i in range(40)),
            ["def0ea4d0209eedc", "d4922b8d06deb044"],
        ),
    ],
    ids=["dates and units", "thousands", "decimal commas", "twins"],
)
def test_rows_that_are_now_read_better_keep_the_digests_that_0_4_0_gave_them(tmp_path, table, digests):
    (tmp_path / "t.csv").write_text(table, "utf-8")
    assert readers.read(tmp_path / "t.csv").digests[:2] == digests


def test_decisions_on_utf8_that_0_4_0_garbled_still_hold_and_can_be_withdrawn(tmp_path):
    rows = "".join(f"{row % 2 * 50 + row}.5,{('under €50', 'over €50')[row % 2]},€{row}\n" for row in range(40))
    (tmp_path / "t.csv").write_text(f"x,label,price\n{rows}", "utf-8")
    garbled = readers.read(tmp_path / "t.csv", lnl_jax.Columns(encoding="cp1252"))
    (tmp_path / "audit").mkdir()
    lines = [f"{row},over â‚¬50,under â‚¬50,{garbled.digests[row]}\n" for row in (0, 2)]
    (stored := tmp_path / "audit/decisions.csv").write_text("id,label,given_label,digest\n" + "".join(lines), "utf-8")
    found = lnl_jax.audit(tmp_path / "t.csv", tmp_path / "audit", verified=stored, quiet=True)
    assert found.decided[:3].tolist() == ["relabel", "", "relabel"]
    store = review._session(tmp_path / "audit", None).store
    with pytest.warns(lnl_jax.DataWarning, match="kept in"):
        store.decide({"0": None})
    changes = lnl_jax.apply(tmp_path / "audit", tmp_path / "new.csv", decisions_only=True).changes
    assert [(change.id, change.new_label) for change in changes] == [("2", "over €50")]
