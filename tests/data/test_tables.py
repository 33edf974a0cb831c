"""Tables in every format, and the choice of their columns."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from lnl_jax import Columns, DataWarning, InputError
from lnl_jax.data import limits, readers
from lnl_jax.data.dataset import Kind
from lnl_jax.data.formats import text
from lnl_jax.data.options import Form

FRAME = pd.DataFrame(
    {
        "id": ["007", "008", "x"],
        "zip": ["01234", "01234", "99999"],
        "weight": [1.5, None, 1200.25],
        "town": ["Köln", None, "Nice, Côte d'Azur"],
        "label": ["crème", "thé", "crème"],
    }
)
SAVERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "windows.csv": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=",", encoding="cp1252"),
    "unicode.txt": lambda frame, path: frame.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "a.parquet": lambda frame, path: frame.astype({"label": "category"}).to_parquet(path),
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.json": lambda frame, path: frame.to_json(path, orient="records"),
    "a.xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2, startcol=1),
}


def read_text(folder, content, name="t.csv", **columns):
    (folder / name).write_text(content, "utf-8")
    return readers.read(folder / name, Columns(**columns))


@pytest.mark.parametrize("form", [*SAVERS, "pandas", "arrow", "dict"])
def test_every_format_gives_the_same_rows(tmp_path, form):
    if form in SAVERS:
        SAVERS[form](FRAME, tmp_path / form)
    in_memory = {"pandas": FRAME, "arrow": pa.table(FRAME), "dict": FRAME.to_dict("list")}
    data = readers.read(in_memory.get(form, tmp_path / form))
    assert (data.kind, data.ids, data.labels) == (Kind.TABLE, ["007", "008", "x"], ["crème", "thé", "crème"])
    assert list(data.features) == ["zip", "weight", "town"]
    assert data.features["zip"].tolist() == ["01234", "01234", "99999"]
    assert data.features["town"].tolist() == ["Köln", "", "Nice, Côte d'Azur"]
    np.testing.assert_array_equal(data.features["weight"], [1.5, np.nan, 1200.25])


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,200.5", "$3", "(2)", "NA"], [1200.5, 3, -2, np.nan]),
        (["1.200,5", "3 €", "1\u00a0000", "?"], [1200.5, 3, 1000, np.nan]),
        (["1,234", "987", "12%", "−1e2"], [1234, 987, 12, -100]),
        (["0,125", "1,234", "+2", ""], [0.125, 1.234, 2, np.nan]),
    ],
)
def test_numbers_are_read_however_they_are_spelled(cells, values):
    np.testing.assert_array_equal(readers.read({"x": cells, "label": list("abab")}).features["x"], values)


def test_a_stray_word_among_numbers_is_a_gap():
    with pytest.warns(DataWarning, match="1 cells of the column 'x'.*'unknown'"):
        data = readers.read({"x": [*range(19), "unknown"], "label": [0, 1] * 10})
    np.testing.assert_array_equal(data.features["x"], [*range(19), np.nan])


def test_new_rows_take_the_columns_and_types_of_the_training_rows():
    form = Form.of(readers.read(FRAME))
    new = readers.read({"Town": ["Köln"], "weight": [None], "ZIP": ["99999"], "other": [1]}, labelled=False, form=form)
    assert {name: cells.dtype for name, cells in new.features.items()} == {
        "zip": object,
        "weight": float,
        "town": object,
    }
    with pytest.raises(InputError, match="lacks the columns 'zip'"):
        readers.read({"town": ["Köln"], "weight": [1]}, labelled=False, form=form)
    with pytest.raises(InputError, match="'weight' must hold numbers"):
        readers.read({"town": ["Köln"], "weight": ["heavy"], "zip": [1]}, labelled=False, form=form)


@pytest.mark.parametrize(
    ("text", "roles"),
    [
        ("text,source,label\nhi,web,a", {"text": ["text"], "features": ["source"], "labels": ["label"]}),
        ("title,body,label\nthe news,all is well,a", {"text": ["title", "body"], "labels": ["label"]}),
        ("review,stars,label\nvery good,5,a", {"text": ["review"], "features": ["stars"], "labels": ["label"]}),
        (
            "text,old_label,_id,label\nhi,b,7,a",
            {"text": ["text"], "labels": ["label"], "not read": ["old_label"], "ids": ["_id"]},
        ),
        (",Review,Sentiment\n0,good,a", {"text": ["Review"], "labels": ["Sentiment"], "ids": ["Unnamed: 0"]}),
        ("blurb,class,Set\nall is well,a,dev", {"text": ["blurb"], "labels": ["class"], "splits": ["Set"]}),
        ("x,y,target\n1,2,a", {"features": ["x", "y"], "labels": ["target"]}),
        ("x,label_id,label\n1,0,a\n2,1,b", {"features": ["x"], "labels": ["label"], "not read": ["label_id"]}),
    ],
)
def test_usual_columns_are_found(tmp_path, text, roles):
    assert read_text(tmp_path, text).layout.roles() == roles


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("text,class,category\nhi,a,b", "'class', 'category'; say which with --label-column"),
        ("left,right,label\na.jpg,b.jpg,a", "--path-column"),
        ("text,toxic,rude\nhi,0,1\nho,1,0", "several labels a row"),
        ("text,label\nhi,\"['a', 'b']\"\nho,['a']", "several labels a row"),
        ("path,xmin,label\na.jpg,3,cat", "detection"),
        ("x,label\n" + "\n".join(f"1,{number}.5" for number in range(30)), "regression"),
    ],
)
def test_an_ambiguous_table_names_the_flag(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_text(tmp_path, text)


def test_flags_settle_it(tmp_path):
    text = "title,body,stars,kind\nthe news,all is well,5,a"
    assert read_text(tmp_path, text, text=["title", "body"], label="kind").texts == ["the news\nall is well"]
    assert list(read_text(tmp_path, text, ignore=["title,body"], label="kind").features) == ["stars"]


def test_quotes_in_a_programs_tsv_are_ordinary_characters(tmp_path):
    data = read_text(tmp_path, 'text\tlabel\n"no end\ta\n"Hi" he said\tb\n', "t.tsv")
    assert data.texts == ['"no end', '"Hi" he said']


def test_a_row_for_each_answer_becomes_a_row_for_each_item(tmp_path):
    answers = "row,text,who,label\n0,hi,ann,a\n1,hi,ann,b\n0,hi,bob,b\n0,hi,cy,b\n2,ho,bob,a"
    data = read_text(tmp_path, answers, annotator="who")
    assert (data.ids, data.texts, data.labels) == (["0", "1", "2"], ["hi", "hi", "ho"], ["b", "b", "a"])
    assert data.annotations.row.tolist() == data.records.row.tolist() == [0, 1, 0, 0, 2]
    assert [data.annotations.annotators[each] for each in data.annotations.annotator] == [
        "ann",
        "ann",
        "bob",
        "cy",
        "bob",
    ]


def test_images_listed_once_for_each_unnamed_person_get_one_label(tmp_path):
    for name in "xy":
        (tmp_path / f"{name}.png").touch()
    with pytest.warns(DataWarning, match="several people"):
        data = read_text(tmp_path, "path,label\nx.png,a\nx.png,b\nx.png,b\ny.png,a\ny.png,a\ny.png,b")
    assert (data.ids, data.labels) == (["x.png", "y.png"], ["b", "a"])


def test_parquet_shards_of_hugging_face(tmp_path):
    content = io.BytesIO()
    Image.new("RGB", (2, 2)).save(content, "PNG")
    described = '{"info": {"features": {"label": {"_type": "ClassLabel", "names": ["cat", "dog"]}}}}'
    (tmp_path / "data").mkdir()
    for name, number in (("train-00000-of-00002", 1), ("train-00001-of-00002", 0), ("test-00000-of-00001", -1)):
        columns = {"image": [{"bytes": content.getvalue(), "path": None}], "label": [number]}
        pq.write_table(pa.table(columns, metadata={"huggingface": described}), tmp_path / f"data/{name}.parquet")
    data = readers.read(tmp_path)
    assert (data.labels, data.splits) == (["dog", "cat", ""], ["train", "train", "test"])
    assert data.pictures == [content.getvalue()] * 3


def test_a_frame_for_each_split_and_a_column_of_vectors():
    frame = pd.DataFrame({"embedding": [np.array([1.0, 2]), np.array([3.0, 4])], "label": [5, 7]}, index=["p", "q"])
    data = readers.read({"train": frame, "test": frame})
    assert (data.ids, data.label_type) == (["train/p", "train/q", "test/p", "test/q"], "integer")
    assert data.embeddings[data.held_out].tolist() == [[1, 2], [3, 4]]


def test_too_many_records_are_refused_before_decoding(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 200)
    monkeypatch.setattr(text, "MAX_ROWS", 200)
    assert len(read_text(tmp_path, "text,label\n" + '"a\nb\nc",x\n' * 200)) == 200
    monkeypatch.delattr(text, "codec_of")
    with pytest.raises(InputError, match="more than 200 rows"):
        read_text(tmp_path, "text,label\n" + "a,x\n" * 400)


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "t.jsonl", "t.json", "t.xls"])
def test_a_damaged_file_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=name):
        read_text(tmp_path, "text,label\nhi,a", name)
