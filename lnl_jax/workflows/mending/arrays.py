"""A mended copy of an npz: the same arrays, with new labels and without the rows of no class."""

import shutil
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from lnl_jax.data import labels
from lnl_jax.data.dataset import Dataset, LabelType
from lnl_jax.data.formats import npz
from lnl_jax.workflows.mending import NewLabels, Step

NOT_BY_ROW = ("class_names", "name_embeddings")


def _stored_values(names: list[str], arrays: npz.Arrays, like: np.ndarray) -> list[Any]:
    """The class names `names` as `like` holds its labels: as text, as numbers, or as places in `class_names`."""
    if like.dtype.kind in "SU":
        return [name.encode() if like.dtype.kind == "S" else name for name in names]
    if "class_names" in arrays:
        class_names, _ = labels.as_names(arrays["class_names"].ravel().tolist())
        place_of = {name: place for place, name in enumerate(class_names)}
        return [place_of.get(name, -1) for name in names]
    if like.dtype.kind == "b":
        return labels.as_values(names, LabelType.BOOLEAN).tolist()
    return [int(name or -1) for name in names]


def _mended_labels(data: Dataset, arrays: npz.Arrays, new_labels: NewLabels) -> np.ndarray:
    if "labels" not in arrays:  # only several people's answers
        names = [new_labels.get(row, label) for row, label in enumerate(data.labels)]
        return np.array(_stored_values(names, arrays, arrays["annotations"]))
    given = arrays["labels"]
    changed = {row: label for row, label in new_labels.items() if label}
    values = given.ravel().tolist()
    for row, value in zip(changed, _stored_values(list(changed.values()), arrays, given), strict=True):
        values[row] = value
    dtype = np.promote_types(given.dtype, np.array(values).dtype) if given.dtype.kind in "SU" else given.dtype
    return np.array(values, dtype).reshape(given.shape)


def write(data: Dataset, new_labels: NewLabels, out: Path) -> list[Step]:
    """Copy the npz of `data` to the file `out`."""
    source = data.origins[0]
    if not new_labels:
        shutil.copyfile(source, out)
        return []
    spelling = {name.lower(): name for name in npz.array_names(source)}
    arrays = npz.read_arrays(source, spelling)
    arrays["labels"] = _mended_labels(data, arrays, new_labels)

    kept = np.ones(len(data), bool)
    kept[[row for row, label in new_labels.items() if not label]] = False
    mended: dict[str, Any] = {}
    for name, array in arrays.items():
        is_by_row = array.shape[:1] == kept.shape and name not in NOT_BY_ROW and not name.startswith("test_")
        mended[spelling.get(name, name)] = array[kept] if is_by_row else array
    with zipfile.ZipFile(source) as archive:
        is_compressed = any(each.compress_type != zipfile.ZIP_STORED for each in archive.infolist())
    with out.open("wb") as file:
        (np.savez_compressed if is_compressed else np.savez)(file, **mended)
    return [Step(row, "relabel" if label else "remove", source.name, row) for row, label in new_labels.items()]
