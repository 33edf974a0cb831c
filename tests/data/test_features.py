"""Numbers and dates in a table's cells, and a model that reads new rows as it read its own."""

import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lnl_jax
from lnl_jax import Columns, DataWarning, InputError
from lnl_jax.data import readers
from lnl_jax.data.options import Form


def read(folder, cells, separator=";", form=None, **columns):
    """A file with the column "x", whose `cells` may hold further columns."""
    names = ["x", "other"][: cells[0].count(separator) + 1]
    lines = [[*names, "label"], *([cell, "ab"[row % 2]] for row, cell in enumerate(cells))]
    (folder / "t.csv").write_text("\n".join(map(separator.join, lines)), "utf-8")
    return readers.read(folder / "t.csv", Columns(**columns), labelled=not form, form=form)


def seconds(*moment):
    return datetime(*moment, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("cells", "separator", "values"),
    [
        (["765", "1.003", "1.330"], ";", [765, 1003, 1330]),
        (["765", "1.003", "1.330"], ",", [765, 1.003, 1.33]),
        (["765;0.5", "1.003;2"], ";", [765, 1.003]),
        (["765\t0,5", "1.003\t2"], "\t", [765, 1003]),
        (["10,120", "1,003"], ";", [10.12, 1.003]),
        (["10.94 CHF", "1'200.50 CHF", "-3 CHF"], ";", [10.94, 1200.5, -3]),
        (["R$ 10,94", "R$ 1.200,50", "-R$ 3"], ";", [10.94, 1200.5, -3]),
        (["USD 1.5", "USD 2"], ",", [1.5, 2]),
        (["Rs. 10.5", "Rs. 20"], ",", [10.5, 20]),
        (["1,5 m²", "20 m²"], ";", [1.5, 20]),
        (["21°C", "-3°C"], ";", [21, -3]),
        (["($2.50)", "$(1.25)", "3.5-", "$.50"], ";", [-2.5, -1.25, -3.5, 0.5]),
        ([f"{number} kg" for number in range(30)], ",", range(30)),
    ],
)
def test_numbers_are_read_with_their_marks_and_units(tmp_path, cells, separator, values):
    np.testing.assert_array_equal(read(tmp_path, cells, separator).features["x"], values)


@pytest.mark.parametrize(
    "cells", [[f"A{number}" for number in range(30)], ["Lot 1", "Lot 2"], ["1.2.10", "1.3.11"], ["1.5 kg", "20 lb"]]
)
def test_names_with_digits_stay_text(tmp_path, cells):
    assert read(tmp_path, [f"{cell};1" for cell in cells]).features["x"].tolist() == cells


@pytest.mark.parametrize(("mark", "separator"), [(",", ";"), (".", "\t")])
def test_a_number_that_can_be_read_in_two_ways_needs_the_flag(tmp_path, mark, separator):
    cells = ["765", f"1{mark}003"]
    with pytest.raises(InputError, match=f"'1{mark}003' in the column 'x'.*--decimal"):
        read(tmp_path, cells, separator)
    values = {name: read(tmp_path, cells, separator, decimal=name).features["x"][1] for name in ("point", "comma")}
    assert values == ({"point": 1.003, "comma": 1003} if mark == "." else {"point": 1003, "comma": 1.003})


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["01/06/2021", "25/06/2021"], (2021, 6, 1)),
        (["01/06/2021", "6/25/21"], (2021, 1, 6)),
        (["01/06/2021;25/06/2021", "02/06/2021;"], (2021, 6, 1)),
        (["1.6.2021", "02.06.2021"], (2021, 6, 1)),
        (["2021/06/01 14:30", "2021/06/02"], (2021, 6, 1, 14, 30)),
        (["6/1/2021 2:30:05 PM", "6/25/2021"], (2021, 6, 1, 14, 30, 5)),
        (["01-Jun-21", "June 25, 2021"], (2021, 6, 1)),
        (["2021-06-01T12:00+02:00", "2021-06-02"], (2021, 6, 1, 10)),
    ],
)
def test_dates_are_read_however_they_are_spelled(tmp_path, cells, first):
    values = read(tmp_path, cells).features["x"]
    assert values[0] == seconds(*first) < values[1]


def test_a_date_that_can_be_read_in_two_ways_needs_the_flag(tmp_path):
    with pytest.raises(InputError, match="'01/06/2021' in the column 'x'.*--dates day-first"):
        read(tmp_path, ["01/06/2021", "01/07/2021"])
    assert read(tmp_path, ["01/06/2021", "01/07/2021"], dates="month-first").features["x"][0] == seconds(2021, 1, 6)


@pytest.mark.parametrize(
    ("training", "new", "separator", "value"),
    [
        (["10,5", "2,25"], "10,120", "\t", 10.12),
        (["1,200.5", "2.25"], "10,120", ";", 10120),
        (["1.200,5", "2,25"], "10.120", ",", 10120),
        (["10,5", "2,25"], "10.120", ",", 10.12),  # the model never met a point, and a program wrote this one
        (["10,5", "2,25"], "10.5", ";", 10.5),
        (["10.5", "2.25"], "10,120", ";", 10.12),
        (["10.5 CHF", "2.25 CHF"], "7 CHF", ",", 7),
        (["10.5 CHF", "2.25 CHF"], "7", ",", 7),
        (["25/06/2021", "01/07/2021"], "01/06/2021", ",", seconds(2021, 6, 1)),
        (["06/25/2021", "07/01/2021"], "01/06/2021", ",", seconds(2021, 1, 6)),
        (["06/25/2021", "07/01/2021"], "2021-06-01", ",", seconds(2021, 6, 1)),
    ],
)
def test_new_rows_are_read_as_the_training_rows_were(tmp_path, training, new, separator, value):
    form = Form.of(read(tmp_path, training))
    assert read(tmp_path, [new], separator, form).features["x"].tolist() == [value]


@pytest.mark.parametrize(
    ("training", "new"), [(["1.5 kg", "2 kg"], "3 lb"), (["€1", "€2"], "$3"), (["0.5", "1"], "3%")]
)
def test_another_unit_is_never_taken_for_the_models(tmp_path, training, new):
    form = Form.of(read(tmp_path, training))
    with pytest.raises(InputError, match="must hold numbers"):
        read(tmp_path, [new], form=form)


def test_mixed_currencies_are_named(tmp_path):
    with pytest.warns(DataWarning, match="mixes the units '\\$', '€'"):
        read(tmp_path, ["$1", "€2"])


def test_a_stored_model_keeps_how_each_column_was_written(tmp_path):
    cells = [f"{10 + row % 2 * 9000},{row}5 CHF\t{13 + row % 9}/06/2021" for row in range(60)]
    read(tmp_path, cells, "\t")
    model = lnl_jax.fit(tmp_path / "t.csv", epochs=40, settings={"model.width": 8}, quiet=True)
    lnl_jax.save_model(model, tmp_path / "model")
    assert lnl_jax.load_model(tmp_path / "model").form == model.form
    (tmp_path / "new.csv").write_text("x\tother\n10,120 CHF\t01/06/2021\n")
    assert lnl_jax.predict(tmp_path / "model", tmp_path / "new.csv", quiet=True).label.tolist() == ["a"]


def test_ranges_that_pandas_cut_are_labels(tmp_path):
    frame = pandas.DataFrame({"x": [1.0, 2, 9, 5], "label": pandas.cut([1, 2, 9, np.nan], [0, 5, 10])})
    frame.to_csv(tmp_path / "t.csv", index=False)
    for source in (frame, tmp_path / "t.csv"):
        assert readers.read(source).labels == ["(0, 5]", "(0, 5]", "(5, 10]", ""]


def test_a_polars_frame_with_a_type_that_arrow_lacks():
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame({"x": polars.Series([1, 2**70], dtype=polars.Int128), "label": ["a", "b"]})
    for source in (frame, frame.lazy()):
        assert readers.read(source).features["x"].tolist() == [1, 2.0**70]


def test_a_table_with_nanoseconds_needs_neither_pandas_nor_a_decoder_of_images(tmp_path):
    moments = pa.array(np.arange(30) * 10**15 + 1, pa.timestamp("ns"))
    columns = {"at": moments, "log": [[1]] * 30, "x": np.arange(30) % 2 + np.arange(30) / 99, "label": [0, 1] * 15}
    columns["log"] = pa.array(columns["log"], pa.list_(pa.timestamp("ns")))
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    for library in ("pandas", "PIL", "pillow_heif"):  # the working folder is searched first
        (tmp_path / f"{library}.py").write_text("raise ImportError")
    script = (
        "from lnl_jax.cli import main; from lnl_jax.workflows import predict, review;"
        "exit(main(['audit', 't.parquet', '--out', 'audit']) or main(['apply', 'audit', '--out', 'new.parquet']))"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "features: 'at', 'x'" in done.stderr
