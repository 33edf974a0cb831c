"""What the page knows of an audit, as JSON. `page/audit.js` reads it, and says what each entry holds."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lnl_jax.data import tables
from lnl_jax.data.dataset import Dataset
from lnl_jax.posterior.findings import VERDICTS, Findings
from lnl_jax.review import selection
from lnl_jax.review.decisions import Review
from lnl_jax.review.decisions_file import FILE_NAME
from lnl_jax.review.landmarks import find_landmarks
from lnl_jax.review.map import layout
from lnl_jax.review.neighbours import NEIGHBOURS, trusted_neighbours, typical_rows

FORMAT = 1
TEXT_CHARACTERS = 30_000_000
LONGEST_CELL = 200
MAP_STEPS = 10_000


class Page(NamedTuple):
    """The content of a page, and each of its rows' thumbnail in base64, or "" where there is none."""

    content: dict[str, Any]
    thumbnails: list[str]


def _whole_numbers(values: np.ndarray, steps: int) -> list[int]:
    """Values from 0 to 1 as whole numbers from 0 to `steps`, which are shorter. NaN becomes -1."""
    return np.nan_to_num(np.round(values * steps), nan=-1).astype(int).tolist()


def _numbers(names: np.ndarray, known: Sequence[str]) -> np.ndarray:
    """Each name's place in `known`, or -1."""
    number_of = {name: number for number, name in enumerate(known)}
    return np.array([number_of.get(name, -1) for name in names.tolist()])


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "…"


def _cells(column: np.ndarray) -> list[Any]:
    if column.dtype == object:
        return [_cut(cell, LONGEST_CELL) for cell in column.tolist()]
    cells = column.astype(object)
    is_whole = (np.abs(column) < 2**53) & (column == np.round(column))
    cells[is_whole] = column[is_whole].astype(np.int64)
    cells[~np.isfinite(column)] = ""
    return cells.tolist()


def _columns(data: Dataset, rows: np.ndarray) -> dict[str, Any]:
    if data.features is None:
        return {}
    columns = list(data.features)[: selection.MAX_COLUMNS]
    typed = {name: cells for name, cells in (data.cells or {}).items() if cells.dtype == object}
    shown = data.features | typed  # dates and amounts, as they were typed
    return {"columns": columns, "cells": [_cells(shown[name][rows]) for name in columns]}


def _what_rows_hold(data: Dataset, rows: np.ndarray, folder: Path) -> dict[str, Any]:
    """Every part of the rows, and which of them the page `shows` first."""
    numbers = rows.tolist()
    parts = _columns(data, rows)
    if data.texts is not None:
        longest = TEXT_CHARACTERS // len(rows)
        parts["texts"] = [_cut(data.texts[row], longest) for row in numbers]
    if data.pictures is not None:
        from lnl_jax.review import pictures

        parts["links"] = pictures.links(data.pictures, numbers, folder)
    views = {"links": "pictures", "texts": "texts", "cells": "cells"}
    return {"shows": next((view for part, view in views.items() if part in parts), "ids"), **parts}


def _geometry(
    embeddings: np.ndarray, verdicts: np.ndarray, given: np.ndarray, classes: int, copies: list[list[int]]
) -> dict[str, Any]:
    """The map, the neighbours and the typical rows. The arguments and the result number the rows as the page does."""
    readable = np.flatnonzero(verdicts != "unreadable")
    vectors = embeddings if len(readable) == len(embeddings) else embeddings[readable]
    is_trusted = (verdicts == "keep") & (given >= 0)
    is_trusted[[row for group in copies for row in group[1:]]] = False  # one of each group is enough to show
    trusted = np.flatnonzero(is_trusted[readable])
    landmarks = find_landmarks(vectors, verdicts[readable] == "unknown")

    places = np.full((len(embeddings), 2), np.nan)
    places[readable] = layout(landmarks)
    found = trusted_neighbours(vectors, landmarks, np.arange(len(vectors)), trusted)
    neighbours = np.full((len(embeddings), NEIGHBOURS), -1)
    neighbours[readable] = np.where(found >= 0, readable[found], -1)
    typical = typical_rows(landmarks.points, given[readable], classes, trusted)
    return {
        "x": _whole_numbers(places[:, 0], MAP_STEPS),
        "y": _whole_numbers(places[:, 1], MAP_STEPS),
        "neighbours": neighbours.T.tolist(),
        "typical": [readable[rows].tolist() for rows in typical],
    }


def _decisions(review: Review, folder: Path) -> dict[str, Any]:
    own_file = (folder / FILE_NAME).resolve()
    return {
        "decided": [[*each[:-1], each.file != own_file] for each in review.decided.values()],
        "unmatched": [[*each[:-1], each.file != own_file] for each in review.unmatched],
        "renamed": review.renamed,
        "disagreements": [
            [name, [[Path(answer.file).name, answer.label] for answer in answers]]
            for name, answers in review.disagreements.items()
        ],
    }


def _formula_rule() -> str:
    """The rule by which our CSV files guard a cell from spreadsheets, in JavaScript's dialect."""
    dialect = {r"\d": r"\p{Nd}", r"\s": r"[\p{White_Space}\x1c-\x1f]", r"\Z": "$"}
    pattern = tables.FORMULA.pattern
    for python, javascript in dialect.items():
        pattern = pattern.replace(python, javascript)
    return f"^(?:{pattern})"


def _first_storage_key(data: Dataset) -> str | None:
    """Where a page of lnl_jax 0.3.0 left its decisions in the browser. For arrays, that key could be another set's."""
    if not data.origins:
        return None
    origins = [str(each.resolve()) for each in data.origins]
    return "lnl-decisions-1-" + hashlib.sha256(json.dumps([origins, data.ids, data.labels]).encode()).hexdigest()[:24]


def _estimate(findings: Findings, rows: np.ndarray) -> dict[str, Any]:
    summary = findings.summary
    p_wrong = np.where(findings.given_label != "", np.nan_to_num(findings.p_wrong), 0)
    return {
        "rows": len(findings.id),
        "labelled": int(np.sum((findings.given_label != "") & (findings.verdict != "unreadable"))),
        "noiseRate": summary["noise_rate"],
        "unknownRate": summary["unknown_rate"],
        "range": summary["noise_rate_range"],
        "answered": summary["spot_check"]["answered"],
        "errorsOffPage": round(float(p_wrong.sum() - p_wrong[rows].sum())),
    }


def build(
    folder: Path,
    data: Dataset,
    embeddings: np.ndarray,
    findings: Findings,
    review: Review,
    copies: Sequence[np.ndarray],
    flaws: Mapping[int, str],
    quiet: bool,
) -> Page:
    """Gather a page's content. `report.render` says what the arguments are."""
    spot_check = findings.spot_check.tolist()
    reviewed = [row for row, name in enumerate(data.ids) if name in review.decided or name in review.disagreements]
    needed = selection.by_need(findings, spot_check + reviewed, copies, selection.capacity(data))
    rows = np.sort(needed)
    place = np.full(len(data), -1)  # a row's number on the page
    place[rows] = np.arange(len(rows))

    classes = findings.class_names
    classes = classes + sorted(set(data.labels) - {"", *classes})  # those whose rows are all unreadable
    given = _numbers(findings.given_label[rows], classes)
    groups = [place[group][place[group] >= 0].tolist() for group in copies]
    groups = [group for group in groups if len(group) > 1]
    vectors = embeddings if len(rows) == len(data) else embeddings[rows]
    order = place[findings.order]
    content = {
        "format": FORMAT,
        "title": data.origins[0].resolve().name if data.origins else "data from Python",
        "kind": data.kind,
        "named": data.named,
        "classes": classes,
        "verdicts": VERDICTS,
        "estimate": _estimate(findings, rows),
        "id": findings.id[rows].tolist(),
        "digest": [data.digests[row] for row in rows.tolist()],
        "split": data.splits and [data.splits[row] for row in rows.tolist()],
        "given": given.tolist(),
        "suggested": _numbers(findings.suggested_label[rows], classes).tolist(),
        "verdict": _numbers(findings.verdict[rows], VERDICTS).tolist(),
        "pWrong": _whole_numbers(findings.p_wrong[rows], 1000),
        "order": order[order >= 0].tolist(),
        "spotCheck": place[spot_check].tolist(),
        "copies": groups,
        "flaws": [[int(place[row]), flaw] for row, flaw in flaws.items() if place[row] >= 0],
        "unreadable": [[each["id"], each["reason"]] for each in findings.summary["unreadable"]],
        "doubted": findings.summary["doubted_decisions"],
        "formulaRule": _formula_rule(),
        "firstStorageKey": _first_storage_key(data),
        **_what_rows_hold(data, rows, folder),
        **_geometry(vectors, findings.verdict[rows], given, len(classes), groups),
        **_decisions(review, folder),
    }
    if data.pictures is None:
        return Page(content, [])
    from lnl_jax.review import pictures  # only now, since it loads the decoders of images

    typical = [int(rows[row]) for examples in content["typical"] for row in examples]
    wanted = dict.fromkeys(spot_check + typical + needed[findings.verdict[needed] != "unreadable"].tolist())
    made = pictures.thumbnails(data.pictures, list(wanted), quiet=quiet)
    return Page(content, [made.get(row, "") for row in rows.tolist()])
