"""An audit's findings in the forms that other programs read."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lnl_jax.data import tables
from lnl_jax.data.dataset import Dataset
from lnl_jax.posterior.findings import as_cells
from lnl_jax.runtime import files
from lnl_jax.workflows.judging import Judgement


class Export(NamedTuple):
    """One export.

    Attributes:
        file: The path of its main file from the audit's folder.
        write: Takes the folder to write into, the folder that the files will then move to, the rows, and what was
            found of them.
    """

    file: str
    write: Callable[[Path, Path, Dataset, Judgement], None]


def _write_weights(staging: Path, folder: Path, data: Dataset, judgement: Judgement) -> None:
    found = judgement.findings
    header = ["id", "given_label", "split", "weight", *(f"soft_{name}" for name in found.class_names)]
    numbers = map(as_cells, (found.weight, *found.soft_labels.T))
    rows = zip(found.id, found.given_label, data.splits or [""] * len(data), *numbers, strict=True)
    tables.write_table(staging / "weights.csv", header, rows)


def _write_cleanlab(staging: Path, folder: Path, data: Dataset, judgement: Judgement) -> None:
    case, found = judgement.case, judgement.findings
    np.savez(
        staging / "cleanlab.npz",
        labels=case.evidence.labels,
        pred_probs=found.pred_probs[case.rows],
        features=case.evidence.embeddings[: len(case.rows)],
        class_names=np.array(case.class_names),
        ids=found.id[case.rows].astype(str),
        verdicts=found.verdict[case.rows].astype(str),
    )


def _write_fiftyone(staging: Path, folder: Path, data: Dataset, judgement: Judgement) -> None:
    """A FiftyOneImageClassificationDataset. Images that are no files are written out, since FiftyOne needs files."""
    from lnl_jax.data import images

    assert data.pictures is not None
    case, found = judgement.case, judgement.findings
    # Absolute paths as keys: FiftyOne ignores a data.json unless told of it, and wants this folder even if empty.
    (staging / "fiftyone/data").mkdir(parents=True)
    labels = {}
    worst_last = case.rows[np.argsort(found.p_wrong[case.rows])]  # of a file listed twice, the worse row stays
    for row in worst_last.tolist():
        picture = data.pictures[row]
        if not isinstance(picture, str):
            name = f"fiftyone/data/{row:07d}.png"
            images.decode(picture).save(staging / name)
            picture = str(folder / name)
        columns = ("verdict", "suggested_label", "p_wrong", "p_unknown")
        labels[os.path.realpath(picture)] = {
            "label": found.given_label[row] or found.suggested_label[row],
            "confidence": 1 - float(found.p_wrong[row]),
            "attributes": {name: getattr(found, name)[[row]].item() for name in columns}
            | {"audit_id": data.ids[row], "row": row},
        }
    files.write_json(staging / "fiftyone/labels.json", {"classes": case.class_names, "labels": labels})


EXPORTS = {
    "weights": Export("weights.csv", _write_weights),
    "cleanlab": Export("cleanlab.npz", _write_cleanlab),
    "fiftyone": Export("fiftyone/labels.json", _write_fiftyone),
}
