"""Editing an xlsx workbook, which is an archive of XML files. Only the edited cells of one sheet change.

A library that loads and saves a whole workbook would drop what it does not know, such as charts and formulas' values.
"""

import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lxml import etree
from openpyxl.utils import coordinate_to_tuple, get_column_letter, range_boundaries

from lnl_jax.data.formats import xlsx
from lnl_jax.data.formats.header import column_names
from lnl_jax.data.formats.table import cell_text
from lnl_jax.data.layout import wanted_columns
from lnl_jax.data.options import Request
from lnl_jax.errors import InputError, require, warn
from lnl_jax.workflows.mending import Edits

Element = Any

WORKBOOK_PART = "xl/workbook.xml"
# The elements of a workbook and of its sheets that name no cell, and so stay right when rows move up.
PLAIN_ELEMENTS = {
    *("worksheet", "sheetPr", "tabColor", "outlinePr", "pageSetUpPr", "dimension", "sheetFormatPr", "cols", "col"),
    *("sheetViews", "sheetView", "pane", "selection", "printOptions", "pageMargins", "pageSetup", "phoneticPr"),
    *("headerFooter", "oddHeader", "oddFooter", "sheetProtection", "sheetData", "row", "c", "v", "is", "t"),
}
_TAG = re.compile(rb"<(?:\w+:)?(\w+)")


def _tags(archive: zipfile.ZipFile, part: str) -> set[str]:
    return {tag.decode() for tag in set(_TAG.findall(archive.read(part)))}


def _sheet_parts(archive: zipfile.ZipFile) -> list[str]:
    return [name for name in archive.namelist() if re.fullmatch(r"xl/\w*sheets/[^/]+\.xml", name)]


def can_remove_rows(path: Path) -> bool:
    """Nothing in the workbook refers to a cell by its place: no formula, link, merged range, chart, filter or name."""
    with zipfile.ZipFile(path) as archive:
        if WORKBOOK_PART not in archive.namelist() or {"definedName", "pivotCache"} & _tags(archive, WORKBOOK_PART):
            return False
        return all(_tags(archive, part) <= PLAIN_ELEMENTS for part in _sheet_parts(archive))


def _numbered(parent: Element, tag: str) -> Iterator[tuple[int, Element]]:
    """A sheet's rows or a row's cells, with their numbers from 1. Those that do not say theirs follow the last."""
    number = 0
    for element in parent.iterfind(f"{{*}}{tag}"):
        place = element.get("r")
        number = number + 1 if place is None else int(float(place)) if tag == "row" else coordinate_to_tuple(place)[1]
        yield number, element


def _child(parent: Element, tag: str) -> Element:
    return etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, tag))


def _cell(row: Element, row_number: int, column: int) -> Element:
    """A cell of `row`, which is made if it was blank."""
    cells = dict(_numbered(row, "c"))
    if column not in cells:
        cell = _child(row, "c")
        cell.set("r", f"{get_column_letter(column)}{row_number}")
        row.insert(sum(number < column for number in cells), cell)
        row.attrib.pop("spans", None)  # a hint on which cells the row has
        return cell
    return cells[column]


def _put(cell: Element, value: Any) -> None:
    """Give a cell a new value. Its format stays."""
    cell[:] = []
    cell.attrib.pop("t", None)
    if isinstance(value, str):
        cell.set("t", "inlineStr")  # so a class named "=x" is no formula
        _child(_child(cell, "is"), "t").text = value
    elif isinstance(value, bool):
        cell.set("t", "b")
        _child(cell, "v").text = str(int(value))
    elif value is not None:
        _child(cell, "v").text = str(value)


def _typed_values(rows: Mapping[int, Element], column: int) -> dict[str, Any]:
    """The numbers and truth values of a column, by the text that they are read as if it also holds words."""
    values: set[tuple[str, str]] = set()
    for row in rows.values():
        cell = next((cell for number, cell in _numbered(row, "c") if number == column), None)
        if cell is not None and cell.get("t", "n") in ("n", "b") and cell.findtext("{*}v"):
            values.add((cell.get("t", "n"), cell.findtext("{*}v")))
    typed = [text == "1" if kind == "b" else int(text) if text.isdecimal() else float(text) for kind, text in values]
    return {cell_text(value): value for value in typed}


def _unmerge(sheet: Element, rows: Mapping[int, Element], column: int, edited: set[int], path: Path) -> None:
    """Part each merged cell of `column` that spans an `edited` row, and write its value into each of its rows."""
    for merged in sheet.findall("{*}mergeCells/{*}mergeCell"):
        left, top, _, bottom = range_boundaries(merged.get("ref"))
        if left != column or top == bottom or top not in rows or edited.isdisjoint(range(top, bottom + 1)):
            continue
        first = _cell(rows[top], top, column)
        for number in range(top + 1, bottom + 1):
            if number in rows:
                cell = _cell(rows[number], number, column)
                cell[:] = [etree.fromstring(etree.tostring(part)) for part in first if not part.tag.endswith("}f")]
                cell.attrib.update({key: value for key, value in first.attrib.items() if key != "r"})
        warn(f"in {path.name}, the merged label of {merged.get('ref')} is parted, and written into each of its rows")
        everything = merged.getparent()
        everything.remove(merged)
        everything.set("count", str(len(everything)))
        if not len(everything):
            sheet.remove(everything)


def _remove_rows(sheet: Element, rows: Mapping[int, Element], removed: set[int]) -> None:
    gone = 0
    for number, row in rows.items():
        if number in removed:
            row.getparent().remove(row)
            gone += 1
        elif gone:
            row.set("r", str(number - gone))
            for column, cell in list(_numbered(row, "c")):
                cell.set("r", f"{get_column_letter(column)}{number - gone}")
    for dimension in sheet.iterfind("{*}dimension"):
        dimension.set("ref", re.sub(r"(?<=[A-Z])\d+$", str(max(rows) - gone), dimension.get("ref")))


def _edited_sheet(content: bytes, column_of: Mapping[str, int], edits: Edits, path: Path) -> bytes:
    sheet = etree.fromstring(content, etree.XMLParser(resolve_entities=False, huge_tree=True))
    rows = dict(_numbered(sheet.find("{*}sheetData"), "row"))
    for name in {name for edit in edits.values() for name in edit or ()}:
        new_cells = {number: edit[name] for number, edit in edits.items() if edit and name in edit}
        _unmerge(sheet, rows, column_of[name], set(new_cells), path)
        typed = _typed_values(rows, column_of[name])
        for number, value in new_cells.items():
            cell = _cell(rows[number], number, column_of[name])
            require(
                cell.find("{*}f") is None,
                f"{path}, row {number}: {name!r} is a formula, which would be lost; "
                "paste that column as values, and audit again",
            )
            try:
                _put(cell, typed.get(value, value))
            except ValueError:
                raise InputError(f"a workbook cannot hold the label {value!r}") from None
    if removed := {number for number, edit in edits.items() if edit is None}:
        _remove_rows(sheet, rows, removed)
    return etree.tostring(sheet, xml_declaration=True, encoding="UTF-8", standalone=True)


def _recalculating(content: bytes) -> bytes:
    """The workbook's own part, which now tells Excel that the stored values of formulas may be out of date."""
    return re.sub(rb"<((?:\w+:)?calcPr)(?![^>]*fullCalcOnLoad)", rb'<\1 fullCalcOnLoad="1"', content)


def rewrite(path: Path, out: Path, request: Request, edits: Edits) -> None:
    """Copy the workbook `path` to `out` with the `edits`. They may leave out rows only if `can_remove_rows`."""
    with xlsx.opened(path) as workbook:
        place = xlsx.find_tables(workbook, wanted_columns(request))[0]
    column_of = {name: column for column, name in enumerate(column_names(place.header), 1)}
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(out, "w") as copy:
        has_formulas = any("f" in _tags(archive, part) for part in _sheet_parts(archive))
        for part in archive.infolist():
            content = archive.read(part)
            if part.filename == place.part:
                content = _edited_sheet(content, column_of, edits, path)
            elif part.filename == WORKBOOK_PART and has_formulas:
                content = _recalculating(content)
            copy.writestr(part, content)
