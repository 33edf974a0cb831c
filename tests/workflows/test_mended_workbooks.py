"""Mended copies of workbooks keep their formulas, links, formats and other sheets."""

import zipfile

import numpy as np
import openpyxl
import pytest
from mending import drawn_decisions, mend
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font

from lnl_jax import DataWarning, InputError
from lnl_jax.data import readers

SHEET = "xl/worksheets/sheet1.xml"
CLASSES = ["=ash", "birch & <co>", 7]


def parts(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rows_of(path):
    """All that each record has, in order: values or formulas, links, formats, and whether it is hidden."""
    sheet = openpyxl.load_workbook(path).worksheets[0]
    return [
        [sheet.row_dimensions[cells[0].row].hidden]
        + [(cell.value, cell.data_type == "f", cell.hyperlink and cell.hyperlink.target, cell.font.b) for cell in cells]
        for cells in sheet.iter_rows(min_row=3)
    ]


def write_book(path, rng, *, is_plain):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.append(["Trees"])
    sheet.append(["id", "a", "label", "total"])
    for row in range(3, 27):
        sheet.append([f"t{row}", rng.random(), CLASSES[row % 3], row if is_plain else f"=B{row}*2"])
        sheet.cell(row, 3).font = Font(b=bool(rng.integers(2)))
        sheet.cell(row, 3).data_type = "n" if row % 3 == 2 else "s"
        sheet.row_dimensions[row].hidden = bool(rng.random() < 0.2)
        if not is_plain:
            sheet.cell(row, 1).hyperlink = f"https://example.org/{row}"
    other = book.create_sheet("counts")
    other.append(["ash", 8 if is_plain else '=COUNTIF(Sheet!C:C,"ash")'])
    if not is_plain:
        chart = BarChart()
        chart.add_data(Reference(sheet, 2, 3, 2, 26))
        other.add_chart(chart)
    book.save(path)
    return {f"t{row}": str(CLASSES[row % 3]) for row in range(3, 27)}


@pytest.mark.filterwarnings("ignore:.*blank label")
@pytest.mark.parametrize("seed", range(8))
def test_the_copy_differs_only_by_its_listed_changes_and_they_can_be_undone(tmp_path, seed):
    rng, is_plain, source = np.random.default_rng(seed), seed % 2, tmp_path / "data.xlsx"
    given = write_book(source, rng, is_plain=is_plain)
    assert mend(source, tmp_path / "same.xlsx", {}).path.read_bytes() == source.read_bytes()

    mended = mend(source, tmp_path / "new.xlsx", drawn_decisions(rng, given, list(map(str, CLASSES))) | {"t26": ""})
    assert {name for name, _ in parts(source).items() ^ parts(mended.path).items()} == {SHEET}
    assert {each.change for each in mended.changes if not each.new_label} == {"remove" if is_plain else "clear"}
    change_of = {change.id: change for change in mended.changes}
    original = [row for row in rows_of(source) if row[1][0] not in change_of or change_of[row[1][0]].change != "remove"]
    for before, after in zip(original, rows_of(mended.path), strict=True):
        label = change_of[before[1][0]].new_label if before[1][0] in change_of else str(before[3][0])
        assert (str(after[3][0] or ""), after[3][1:]) == (label, before[3][1:])
        assert after[:3] + after[4:] == before[:3] + before[4:]

    back = {change.id: change.given_label for change in mended.changes if change.change != "remove"}
    assert rows_of(mend(mended.path, tmp_path / "back.xlsx", back).path) == original


def test_stored_values_of_formulas_stay_and_are_recalculated_on_opening(tmp_path):
    write_book(tmp_path / "fresh.xlsx", np.random.default_rng(0), is_plain=False)
    with zipfile.ZipFile(tmp_path / "data.xlsx", "w") as archive:  # as Excel leaves it
        for name, content in parts(tmp_path / "fresh.xlsx").items():
            content = content.replace(b"</f><v></v>", b"</f><v>42</v>").replace(b"</f><v/>", b"</f><v>42</v>")
            archive.writestr(name, content.replace(b'fullCalcOnLoad="1"', b""))
    with pytest.warns(DataWarning, match="1 rows stay in data.xlsx with a blank label, since formulas"):
        mended = mend(tmp_path / "data.xlsx", tmp_path / "new.xlsx", {"t3": "7", "t4": ""})
    assert set(readers.read(mended.path).features["total"]) == {42}
    assert b'<calcPr fullCalcOnLoad="1"' in parts(mended.path)["xl/workbook.xml"]


def test_a_merged_label_is_every_rows_and_only_the_decided_row_loses_it(tmp_path):
    book = openpyxl.Workbook()
    for cells in (["text", "label"], ["u", "a"], ["v"], ["w"], ["x", "b"], ["y"], ["z"]):
        book.active.append(cells)
    book.active.merge_cells("B2:B4")
    book.active.merge_cells("B5:B6")
    book.save(tmp_path / "t.xlsx")
    assert readers.read(tmp_path / "t.xlsx").labels == ["a", "a", "a", "b", "b", ""]
    with pytest.warns(DataWarning, match="B2:B4 is parted"):
        mended = mend(tmp_path / "t.xlsx", tmp_path / "new.xlsx", {"0": "b", "5": "a"})
    assert readers.read(mended.path).labels == ["b", "a", "a", "b", "b", "a"]
    assert str(openpyxl.load_workbook(mended.path).active.merged_cells) == "B5:B6"


def test_a_label_that_is_a_formula_is_never_written_over(tmp_path):
    book = openpyxl.Workbook()
    for cells in (["text", "label"], ["x", "=B3"], ["y", "a"], ["z", "b"]):
        book.active.append(cells)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="row 2: 'label' is a formula"):
        mend(tmp_path / "t.xlsx", tmp_path / "new.xlsx", {"0": "b"})
    assert not list(tmp_path.glob("new*")) + list(tmp_path.glob(".partial*"))
