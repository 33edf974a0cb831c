"""A dataset from named arrays: the content of an npz file, or a dict from Python."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from lnl_jax.data import labels, split_spellings, votes
from lnl_jax.data.dataset import Annotations, Dataset, Kind, LabelType, in_class_order, listed
from lnl_jax.data.formats import npz
from lnl_jax.data.formats.npz import Arrays
from lnl_jax.data.limits import MAX_FEATURES, check_rows
from lnl_jax.data.options import Columns, Request
from lnl_jax.data.pictures import is_pillow_image
from lnl_jax.errors import InputError, require, warn

CONTENT = ("images", "embeddings", "pred_probs")
KNOWN = (*npz.SPLIT_ARRAYS, "pred_probs", "class_names", "name_embeddings", "annotations", "ids", "split", "groups")
# A sparse matrix that is too wide to judge is folded into this many columns.
FOLDED_FEATURES = 2048
SMALLEST_PROBABILITY = 1e-6


def read_npz(path: Path, request: Request) -> Dataset:
    """The rows of an npz file."""
    arrays = npz.read_arrays(path, KNOWN if request.labelled else (*CONTENT, "ids"))
    try:
        data = _dataset(arrays, request)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if request.labelled:
        _warn_of_unread(npz.array_names(path), data)
    return replace(data, origins=(path,), archive=path, archive_rows=range(len(data)))


def holds_arrays(source: Mapping[str, Any]) -> bool:
    """`source` is a dict of arrays. In a dict of a table's columns, "images" would be paths or PIL images."""
    names = {str(name).lower(): value for name, value in source.items()}
    if "images" in names and "embeddings" not in names:
        first = next(iter(names["images"]), None)
        return not (isinstance(first, str | bytes | os.PathLike) or is_pillow_image(first))
    return not names.keys().isdisjoint(CONTENT) or names.keys() <= set(KNOWN)


def read_mapping(source: Mapping[str, Any], request: Request) -> Dataset:
    """The rows of a dict that holds what an npz would: lists, NumPy or JAX arrays, or sparse matrices."""
    arrays = {name.lower(): _as_array(value, name) for name, value in source.items() if str(name).lower() in KNOWN}
    data = _dataset(arrays, request)
    if request.labelled:
        _warn_of_unread(map(str, source), data)
    return data


def _warn_of_unread(names: Iterable[str], data: Dataset) -> None:
    read = [name for name in KNOWN if data.test or not name.startswith("test_")]
    if unread := [name for name in names if name.lower() not in read]:
        warn(f"arrays that nothing reads: {listed(unread)}")


def _as_array(value: Any, name: str) -> np.ndarray:
    if sparse.issparse(value):
        return _dense(value)
    if isinstance(value, list | tuple) and name.endswith("labels"):
        return np.fromiter(value, object) if np.ndim(value[:1]) == 1 else _rectangular(value, name)
    return _rectangular(value, name)


def _rectangular(value: Any, name: str) -> np.ndarray:
    try:
        return np.asarray(value)
    except ValueError:
        reason = labels.SEVERAL_LABELS if name.endswith("labels") else "they must all have one shape"
        raise InputError(f"the rows of {name} differ in length; {reason}") from None


def _dense(matrix: Any) -> np.ndarray:
    """A sparse matrix as float32[N, D]. Columns past the limit are added together, with signs that keep distances."""
    rows, width = matrix.shape
    check_rows(rows)
    if width > MAX_FEATURES:
        from sklearn.utils import murmurhash3_32

        # Stored models depend on this hash staying the same.
        hashes = murmurhash3_32(np.arange(width, dtype=np.int32))
        places = (np.arange(width), np.abs(hashes.astype(np.int64)) % FOLDED_FEATURES)
        matrix = matrix @ sparse.csr_array((np.where(hashes < 0, -1.0, 1.0), places), shape=(width, FOLDED_FEATURES))
    return matrix.astype(np.float32).toarray()


def _dataset(arrays: Arrays, request: Request) -> Dataset:
    require(set(CONTENT) & set(arrays), "there is no array named images or embeddings, nor one named pred_probs")
    probabilities = _probabilities(arrays["pred_probs"]) if "pred_probs" in arrays else None
    if probabilities is not None and "embeddings" not in arrays:
        arrays = arrays | {"embeddings": np.log(probabilities.clip(SMALLEST_PROBABILITY))}
    data = _content(arrays, "")
    if "ids" in arrays:
        data = replace(data, ids=_ids(arrays, len(data)), named=True)
    if not request.labelled:
        return data

    columns = request.columns
    data = _with_labels(data, arrays, columns)
    if "split" in arrays:
        splits, _ = labels.as_names(_one_per_row(arrays, "split", len(data)))
        names = data.labels if data.annotations else split_spellings.unify(data.labels, splits, columns)
        data = replace(data, labels=names, splits=splits)
    if "groups" in arrays:
        data = replace(data, groups=labels.as_names(_one_per_row(arrays, "groups", len(data)).tolist())[0])
    if probabilities is not None:
        require(len(probabilities) == len(data), f"pred_probs has {len(probabilities):,} rows, not {len(data):,}")
        data = replace(data, pred_probs=_by_class(probabilities.T, "pred_probs", arrays, data))
    if "name_embeddings" in arrays:
        data = replace(data, name_embeddings=_name_embeddings(arrays, data))
    if "test_labels" in arrays:
        test = _content(arrays, "test_")
        test_labels, _ = _label_names(_one_per_row(arrays, "test_labels", len(test)), "test_labels", arrays, columns)
        data = replace(data, test=replace(test, labels=test_labels))
    return data


def _content(arrays: Arrays, prefix: str) -> Dataset:
    """The images or embeddings whose names start with `prefix`, as rows without labels."""
    inputs = npz.inputs_of(arrays, prefix)
    if inputs is None:
        raise InputError(f"there is no array named {prefix}{'embeddings' if 'embeddings' in arrays else 'images'}")
    check_rows(len(inputs))
    ids = list(map(str, range(len(inputs))))
    no_labels = [""] * len(inputs)
    pictures: Any = inputs
    if inputs.ndim != 2:
        return Dataset(Kind.IMAGES, ids, no_labels, pictures=pictures)
    name = f"{prefix}images"
    pictures = npz.as_images(arrays[name], name) if name in arrays else None
    require(pictures is None or len(pictures) == len(inputs), "images and embeddings differ in their number of rows")
    return Dataset(Kind.EMBEDDINGS, ids, no_labels, pictures=pictures, embeddings=inputs)


def _one_per_row(arrays: Arrays, name: str, rows: int) -> np.ndarray:
    require(name in arrays, f"there is no array named {name}")
    values = arrays[name]
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if name.endswith("labels") and values.ndim != 1:
        raise InputError(
            f"{name} must hold one label per row, but has shape {values.shape}; {labels.SEVERAL_LABELS}. "
            "For one-hot rows give their argmax, and name the answers of several people 'annotations'"
        )
    require(values.shape == (rows,), f"{name} has shape {values.shape}, but there are {rows:,} rows")
    return values


def _ids(arrays: Arrays, rows: int) -> list[str]:
    ids, _ = labels.as_names(_one_per_row(arrays, "ids", rows).tolist())
    require(len(set(ids) - {""}) == rows, "ids must name each row once, but some are blank or repeated")
    return ids


def _class_names(arrays: Arrays) -> list[str]:
    names, _ = labels.as_names(arrays["class_names"].ravel().tolist())
    require(len(set(names) - {""}) == len(names), "class_names holds a blank name, or one name twice")
    return names


def _label_names(values: np.ndarray, name: str, arrays: Arrays, columns: Columns) -> tuple[list[str], LabelType]:
    """The class name of each of `values`, which are places in `class_names` if they are numbers and it is given."""
    names, label_type = labels.as_names(values.tolist())
    if label_type is LabelType.FLOAT:
        are_whole = all(each.lstrip("-").isdecimal() for each in set(names) - {""})
        require(are_whole, f"{name} must be whole numbers or text; {labels.REGRESSION}")
    if label_type is LabelType.TEXT or "class_names" not in arrays:
        return labels.tidy(names, columns), label_type

    class_names = _class_names(arrays)
    places = np.nan_to_num(values.astype(float), nan=-1).astype(np.int64)
    require(
        places.min() >= -1 and places.max() < len(class_names),
        f"{name} run from {places.min()} to {places.max()}, but class_names covers 0 to {len(class_names) - 1}",
    )
    return np.array([*class_names, ""], object)[places].tolist(), labels.as_names(arrays["class_names"].flat)[1]


def _with_labels(data: Dataset, arrays: Arrays, columns: Columns) -> Dataset:
    if "annotations" in arrays:
        answers, label_type = _annotations(arrays, len(data), columns)
        data = replace(data, annotations=answers, labels=votes.vote(answers, len(data)), label_type=label_type)
        if "labels" not in arrays:
            return data
    names, label_type = _label_names(_one_per_row(arrays, "labels", len(data)), "labels", arrays, columns)
    return replace(data, labels=names, label_type=label_type)


def _annotations(arrays: Arrays, rows: int, columns: Columns) -> tuple[Annotations, LabelType]:
    grid = arrays["annotations"]
    require(
        grid.ndim == 2 and len(grid) == rows,
        f"annotations must have a row for each of the {rows:,} rows and a column for each person, not {grid.shape}",
    )
    answered = (grid != -1) & (grid == grid) if grid.dtype.kind in "if" else np.ones(grid.shape, bool)
    require(answered.any(), "annotations holds no answer")
    row, person = np.nonzero(answered)
    names, label_type = _label_names(grid[answered], "annotations", arrays, columns)
    return votes.collect(row, person, names), label_type


def _probabilities(array: np.ndarray) -> np.ndarray:
    """float32[N, C]. One number for each row is the probability of the second of two classes."""
    require(array.dtype.kind in "buif" and array.size, "pred_probs must hold numbers")
    if array.ndim == 1:
        array = np.stack([1 - array, array], axis=1)
    require(array.ndim == 2, f"pred_probs must have shape (rows, classes), not {array.shape}")
    array = array.astype(np.float32)
    is_distribution = (array >= 0).all(1) & (np.abs(array.sum(1) - 1) < 0.05)
    require(
        is_distribution.all(),
        f"row {np.argmin(is_distribution)} of pred_probs must be probabilities that sum to 1, not logits",
    )
    return array / array.sum(1, keepdims=True)


def _by_class(values: np.ndarray, name: str, arrays: Arrays, data: Dataset) -> dict[str, np.ndarray]:
    """`values`, which has one entry for each class, by class name. Classes come in the order of `class_names`."""
    used = in_class_order([*data.labels, *(data.annotations.label_names if data.annotations else ())])
    numbered = list(map(str, range(len(values))))
    if "class_names" in arrays:
        names = _class_names(arrays)
    elif data.label_type is not LabelType.TEXT and set(used) <= set(numbered):
        names = numbered  # some of the classes may have no rows
    else:
        names = sorted(used) if data.label_type is LabelType.TEXT else used
    require(len(names) == len(values), f"{name} is for {len(values):,} classes, but there are {len(names):,}")
    require(set(used) <= set(names), f"class_names lacks {listed(sorted(set(used) - set(names)))}, which {name} needs")
    return dict(zip(names, values, strict=True))


def _name_embeddings(arrays: Arrays, data: Dataset) -> dict[str, np.ndarray]:
    vectors = arrays["name_embeddings"]
    if data.embeddings is None:
        raise InputError("name_embeddings needs the rows' own embeddings, from the same model")
    width = data.embeddings.shape[1]
    require(
        vectors.ndim == 2 and vectors.shape[1] == width,
        f"name_embeddings must have shape (classes, {width}), like the embeddings, not {vectors.shape}",
    )
    require(vectors.dtype.kind in "uif" and np.isfinite(vectors).all(), "name_embeddings must hold finite numbers")
    return _by_class(vectors.astype(np.float32), "name_embeddings", arrays, data)
