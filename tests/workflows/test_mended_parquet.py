"""Mended copies of parquet files keep their schema, metadata and compression, and those of npz files their arrays."""

import json

import numpy as np
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from mending import drawn_decisions, mend

from lnl_jax import DataWarning
from lnl_jax.data import readers

LABEL_TYPES = [
    (pa.string(), ["a", "b", "c"]),
    (pa.int8(), [3, 5, -7]),
    (pa.float32(), [0.5, 1.5, 2.5]),
    (pa.bool_(), [True, False]),
    (pa.dictionary(pa.int8(), pa.string(), ordered=True), ["z", "a", "m"]),
    (pa.list_(pa.string()), [["a"], ["b"], ["c"]]),
]


def codecs_of(file):
    return [file.metadata.row_group(0).column(place).compression for place in range(file.metadata.num_columns)]


@pytest.mark.parametrize("seed", range(12))
def test_a_parquet_copy_differs_only_by_its_listed_changes_and_they_can_be_undone(tmp_path, seed):
    rng = np.random.default_rng(seed)
    kind, values = LABEL_TYPES[seed % len(LABEL_TYPES)]
    columns = {
        "id": [f"r{row}" for row in range(30)],
        "text": [f"about {number}" for number in rng.random(30)],
        "at": pa.array(rng.integers(10**18, size=30), pa.timestamp("ns")),
        "tags": [[row, None] for row in range(30)],
        "label": pa.array([values[row % len(values)] for row in range(30)], kind),
    }
    table, source = pa.table(columns, metadata={"mine": "kept"}), tmp_path / "data.parquet"
    options = {"store_schema": seed != 6, "use_compliant_nested_type": seed % 4 > 0}
    codec = ["zstd", "none", {"id": "gzip", "text": "snappy"}][seed % 3]
    with pq.ParquetWriter(source, table.schema, compression=codec, **options) as writer:
        writer.write_table(table, 8)
        writer.add_key_value_metadata({"mine": "kept"})
    original = pq.ParquetFile(source)
    assert mend(source, tmp_path / "same.parquet", {}).path.read_bytes() == source.read_bytes()

    data = readers.read(source)
    given = dict(zip(data.ids, data.labels, strict=True))
    value_of = dict(zip(data.labels, values, strict=False))
    mended = mend(source, tmp_path / "new.parquet", drawn_decisions(rng, given, list(value_of)))
    copy = pq.ParquetFile(mended.path)
    assert copy.schema.equals(original.schema) and copy.schema_arrow.equals(original.schema_arrow, check_metadata=True)
    assert copy.metadata.metadata.keys() == original.metadata.metadata.keys()
    assert (codecs_of(copy), copy.num_row_groups) == (codecs_of(original), 4)
    labels = given | {change.id: change.new_label for change in mended.changes}
    assert mended.changes and copy.read()["label"].to_pylist() == [value_of[each] for each in labels.values() if each]

    back = {change.id: change.given_label for change in mended.changes if change.change == "relabel"}
    undone = pq.ParquetFile(mend(mended.path, tmp_path / "back.parquet", back).path).read()
    assert undone.equals(original.read().filter(list(map(bool, labels.values()))))


@pytest.mark.parametrize("index", [pandas.RangeIndex(10, 18, 2, name="n"), pandas.RangeIndex(5, 9)])
def test_pandas_keeps_its_index_and_the_order_of_its_categories(tmp_path, index):
    label = pandas.Categorical(["low", "high", "low", "mid"], ["none", "low", "mid", "high"], ordered=True)
    frame = pandas.DataFrame({"text": list("wxyz"), "label": label}, index=index)
    frame.to_parquet(tmp_path / "t.parquet", compression="zstd")
    frame.iloc[0, 1] = "mid"
    relabelled = mend(tmp_path / "t.parquet", tmp_path / "a.parquet", {"0": "mid"})
    pandas.testing.assert_frame_equal(pandas.read_parquet(relabelled.path), frame, check_index_type=True)
    with pytest.warns(DataWarning, match="index as the column"):
        shorter = mend(tmp_path / "t.parquet", tmp_path / "b.parquet", {"0": "mid", "1": ""})
    pandas.testing.assert_frame_equal(pandas.read_parquet(shorter.path), frame.drop(index[1]))


@pytest.mark.filterwarnings("ignore:the split")
def test_each_split_of_hugging_face_is_read_and_mended_by_its_own_list_of_classes(tmp_path):
    (tmp_path / "data").mkdir()
    for split, names in {"train": ["cat", "dog"], "test": ["dog", "fox"]}.items():
        described = json.dumps({"info": {"features": {"label": {"_type": "ClassLabel", "names": names}}}})
        table = pa.table({"text": ["x", "y"], "label": [0, 1]}, metadata={"huggingface": described})
        pq.write_table(table, tmp_path / f"data/{split}.parquet")
    assert readers.read(tmp_path / "data").labels == ["cat", "dog", "dog", "fox"]
    with pytest.warns(DataWarning, match="list of classes lacks"):
        mended = mend(tmp_path / "data", tmp_path / "new", {"0": "dog", "1": "fox", "3": "dog"})
    assert [each.change for each in mended.changes] == ["relabel", "clear", "relabel"]
    stored = [pq.read_table(tmp_path / f"new/{split}.parquet")["label"].to_pylist() for split in ("train", "test")]
    assert stored == [[1, -1], [0, 0]]


@pytest.mark.parametrize("seed", range(4))
def test_an_npz_differs_only_by_its_listed_changes(tmp_path, seed):
    rng = np.random.default_rng(seed)
    labels = np.resize([np.array(["a", "bb", "c"], "U9"), np.array([4, 2, 9], np.uint8)][seed % 2], 20)
    arrays = {"Embeddings": rng.random((20, 3)), "labels": labels, "weights": rng.random(20), "note": np.arange(3)}
    np.savez_compressed(source := tmp_path / "data.npz", **arrays)
    assert mend(source, tmp_path / "same.npz", {}).path.read_bytes() == source.read_bytes()

    given = {str(row): str(label) for row, label in enumerate(labels)}
    mended = mend(source, tmp_path / "new.npz", drawn_decisions(rng, given, sorted(set(given.values()))))
    final = given | {change.id: change.new_label for change in mended.changes}
    kept = [int(row) for row, label in final.items() if label]
    expected = {name: array[kept] if len(array) == 20 else array for name, array in arrays.items()}
    expected["labels"] = np.array([label for label in final.values() if label]).astype(labels.dtype)
    with np.load(mended.path) as copy:
        assert copy.files == list(arrays)
        for name, array in expected.items():
            np.testing.assert_array_equal(copy[name], array, strict=True)
