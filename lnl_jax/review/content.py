"""What the page knows of an audit, as JSON. `page/audit.js` reads it, and says what each entry holds."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lnl_jax.data import tables
from lnl_jax.data.dataset import Dataset
from lnl_jax.data.splits import Role
from lnl_jax.data.typed import as_typed
from lnl_jax.posterior.findings import VERDICTS, Findings
from lnl_jax.review import selection
from lnl_jax.review.decisions import Review
from lnl_jax.review.decisions_file import Decision
from lnl_jax.review.keeping import in_keeping_order
from lnl_jax.review.landmarks import find_landmarks
from lnl_jax.review.map import layout
from lnl_jax.review.neighbours import NEIGHBOURS, trusted_neighbours, typical_rows

FORMAT = 2
TEXT_CHARACTERS = 30_000_000  # of all texts, and again of all cells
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


def _cut(columns: list[list[str]]) -> list[list[str]]:
    """If the texts are too many for a page, the longest are cut, all to one length."""
    lengths = np.sort([len(text) for column in columns for text in column])
    totals = np.cumsum(lengths) + lengths * np.arange(len(lengths))[::-1]  # if all were cut to that text's length
    fitting = int(np.searchsorted(totals, TEXT_CHARACTERS, "right"))
    if fitting == len(lengths):
        return columns
    longest = (TEXT_CHARACTERS - lengths[:fitting].sum()) // (len(lengths) - fitting)
    return [[text if len(text) <= longest else text[:longest] + "…" for text in column] for column in columns]


def _columns(data: Dataset, rows: np.ndarray) -> dict[str, Any]:
    cells = as_typed(data, rows)
    return {"columns": list(cells), "cells": _cut(list(cells.values()))} if cells else {}


def _what_rows_hold(data: Dataset, rows: np.ndarray, folder: Path) -> dict[str, Any]:
    """Every part of the rows, and which of them the page `shows` first."""
    numbers = rows.tolist()
    parts = _columns(data, rows)
    if data.texts is not None:
        [parts["texts"]] = _cut([[data.texts[row] for row in numbers]])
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


def _distinct(decisions: list[Decision]) -> list[Decision]:
    """Each only once, as the first file that has it gives it."""
    return list({(*each.identity, each.label, each.is_withdrawn): each for each in reversed(decisions)}.values())[::-1]


def _dataset_key(data: Dataset) -> str:
    """Under which a browser keeps the decisions: the input's place and its column of labels, or else its content."""
    if data.origins:
        known_by = [str(each.resolve()) for each in data.origins], data.layout.label if data.layout else None
        return hashlib.sha256(json.dumps(known_by).encode()).hexdigest()[:16]
    return hashlib.sha256(json.dumps(sorted(zip(data.digests, data.labels, strict=True))).encode()).hexdigest()[:16]


def audit_changes(content: dict[str, Any], data: Dataset, findings: Findings, used: Review) -> dict[str, Any]:
    """The page's rows that `lnl apply` would change by the audit's word, and how many more it would."""
    is_changed = np.isin(findings.verdict, ("relabel", "unknown")) & (findings.given_label != "")
    is_changed &= data.in_role(Role.TRAINING)
    changed = [row for row in np.flatnonzero(is_changed) if data.ids[row] not in used.labels]
    marks = {(data.ids[row], data.labels[row]) for row in changed}
    on_page = enumerate(zip(content["id"], content["given"], strict=True))
    rows = [row for row, (name, given) in on_page if given >= 0 and (name, content["classes"][given]) in marks]
    return {"rows": rows, "offPage": max(len(changed) - len(rows), 0)}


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
        "toppedUp": summary["spot_check"]["topped_up_to"],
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
    mentioned = {each.id for each in review.matched}
    reviewed = [row for row, name in enumerate(data.ids) if name in mentioned]
    needed = selection.by_need(findings, spot_check + reviewed, copies, selection.capacity(data))
    rows = np.sort(needed)
    place = np.full(len(data), -1)  # a row's number on the page
    place[rows] = np.arange(len(rows))

    classes = findings.class_names
    classes = classes + sorted(set(data.labels) - {"", *classes})  # those whose rows are all unreadable
    given = _numbers(findings.given_label[rows], classes)
    ordered = in_keeping_order(data, copies, findings.p_wrong)
    groups = [place[group][place[group] >= 0].tolist() for group in ordered]
    groups = [group for group in groups if len(group) > 1]
    vectors = embeddings if len(rows) == len(data) else embeddings[rows]
    order = place[findings.order]
    content = {
        "format": FORMAT,
        "title": data.origins[0].resolve().name if data.origins else "data from Python",
        "dataset": _dataset_key(data),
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
        "answers": _distinct(review.matched),
        "unmatched": _distinct(review.unmatched),
        "renamed": review.renamed,
    }
    if data.pictures is None:
        return Page(content, [])
    from lnl_jax.review import pictures  # only now, since it loads the decoders of images

    typical = [int(rows[row]) for examples in content["typical"] for row in examples]
    wanted = dict.fromkeys(spot_check + typical + needed[findings.verdict[needed] != "unreadable"].tolist())
    made = pictures.thumbnails(data.pictures, list(wanted), quiet=quiet)
    return Page(content, [made.get(row, "") for row in rows.tolist()])
