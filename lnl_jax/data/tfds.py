"""Image sets from TensorFlow Datasets. TensorFlow is needed only to prepare one."""

import importlib.util
import logging
import math
import zlib
from concurrent.futures import Future
from pathlib import Path
from threading import Thread
from typing import Any

import numpy as np
import requests

from lnl_jax.data import tables
from lnl_jax.data.npz import Arrays
from lnl_jax.data.streams import Photos
from lnl_jax.errors import InputError, require

INSTEAD = "or give the data as a file with --data=FILE.npz"
SECONDS_TO_CONNECT = 5
MAX_RESIDENT_BYTES = 4 * 2**30
HUMAN_LABELS = {"worse_label": "human_worst", "aggre_label": "human_aggregate", "noise_label": "human_fine"}
# The number of classes, and the first version whose human labels belong to their images.
CIFAR_N = {"cifar10_n": (10, "1.0.4"), "cifar100_n": (100, "1.0.1")}


def _reachable(url: str) -> bool:
    """Whether anything answers. Left to find out for itself, TFDS retries for minutes."""
    answer: Future[bool] = Future()

    def ask() -> None:
        try:
            requests.head(url, timeout=SECONDS_TO_CONNECT)
            answer.set_result(True)
        except OSError:
            answer.set_result(False)

    # A socket's timeout does not cover looking up the name.
    Thread(target=ask, daemon=True).start()
    try:
        return answer.result(SECONDS_TO_CONNECT)
    except TimeoutError:
        return False


def _hide_accelerators() -> None:
    """TensorFlow would otherwise claim the memory that JAX needs."""
    import tensorflow as tf

    for kind in ("GPU", "TPU"):
        tf.config.set_visible_devices([], kind)


def _manual_files(builder: Any) -> list[Path]:
    """What TFDS cannot download of CIFAR-N: the labels, their order, and notes on the workers."""
    classes, folder = CIFAR_N[builder.name][0], Path(builder.data_dir_root) / "downloads" / "manual"
    names = f"CIFAR-{classes}_human_annotations.csv", f"image_order_c{classes}.npy", f"side_info_cifar{classes}N.csv"
    return [folder / name for name in names]


def _prepare(builder: Any, instead: str) -> None:
    missing = f"{builder.name} is not prepared in {builder.data_dir_root}"
    urls = list(builder.url_infos or ())
    if builder.name in CIFAR_N:
        labels, order, notes = files = _manual_files(builder)
        require(
            all(map(Path.is_file, files)),
            f"{missing}, and needs three files in {labels.parent}: {order.name} and {notes.name} from "
            f"https://github.com/UCSC-REAL/cifar-10-100n, and {labels.name}, which holds the arrays of its "
            f"{labels.name.replace('annotations.csv', 'ordered.npy')} as columns; place them there, {instead}",
        )
        urls = urls or [builder._cifar_info.url]  # TFDS lists no addresses for these two
    for url in urls[:1]:
        require(_reachable(url), f"{missing} and {url} cannot be reached; connect to the network, {instead}")
    require(
        importlib.util.find_spec("tensorflow"),
        f'{missing}, and preparing it needs TensorFlow; run pip install ".[tensorflow]", {instead}',
    )
    _hide_accelerators()
    try:
        builder.download_and_prepare(file_format="array_record")
    except Exception as error:  # downloading and extracting raise types of several libraries
        reason = " ".join(str(error).split())
        raise InputError(f"TFDS could not prepare {builder.name} ({reason}); try again, {instead}") from error


def _prepared(name: str, features: set[str], instead: str) -> Any:
    """The builder of a dataset, prepared first if need be, under `TFDS_DATA_DIR`."""
    require(importlib.util.find_spec("tensorflow_datasets"), f"{name} needs TFDS; install it, {instead}")
    import tensorflow_datasets as tfds

    # Otherwise every builder first asks a Google bucket for metadata, which hangs when offline.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    logging.getLogger("absl").setLevel(logging.ERROR)  # it warns of every dataset that is not yet prepared
    try:
        builder = tfds.builder(name)
    except (tfds.core.DatasetNotFoundError, ValueError):
        raise InputError(f"TFDS has no dataset {name!r}; correct the name, {instead}") from None
    require(features <= set(builder.info.features), f"{name} is not a set of labelled images")
    if builder.name in CIFAR_N:
        first = CIFAR_N[builder.name][1]
        require(builder.version >= first, f"{name} misplaces its human labels; use version {first} or later, {instead}")
    if not builder.is_prepared():
        _prepare(builder, instead)
    return builder


def _random_access(builder: Any) -> bool:
    """False for a set that another program prepared, in TFDS's default format."""
    return builder.info.file_format.value == "array_record"


def _undecoded() -> dict[str, Any]:
    import tensorflow_datasets as tfds

    return {"image": tfds.decode.SkipDecoding()}


def _examples(
    builder: Any, split: str, instead: str, *, limit: int | None = None, decoders: Any = None
) -> list[dict[str, Any]]:
    if _random_access(builder):
        records = builder.as_data_source(split=split, decoders=decoders)
        return list(records.__getitems__(range(len(records))[:limit]))
    require(
        importlib.util.find_spec("tensorflow"), f"reading {builder.data_dir} needs TensorFlow; install it, {instead}"
    )
    _hide_accelerators()
    return list(builder.as_dataset(split=split, decoders=decoders).take(limit or -1).as_numpy_iterator())


class Records:
    """The encoded images of a split, read from its ArrayRecord files on demand."""

    def __init__(self, builder: Any, split: str) -> None:
        self._records = builder.as_data_source(split=split, decoders=_undecoded())
        # One pass finds the labels, and keeps no image.
        examples = [each | {"image": zlib.crc32(each["image"])} for each in self._records]
        self._order = np.array(_original_order(examples))
        self._checksums = np.array([each["image"] for each in examples])[self._order]
        self.arrays = _label_arrays(builder, [examples[row] for row in self._order], split)

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, row: int) -> bytes:
        return self._records[self._order[row]]["image"]

    def name(self, row: int) -> str:
        return f"record {self._order[row]} of {self._records.split}"

    def marks(self, rows: np.ndarray) -> np.ndarray:
        return self._checksums[rows]


def _original_order(examples: list[dict[str, Any]]) -> list[int]:
    """TFDS stores examples shuffled. Their ids restore the original order, which the noise is drawn in."""
    return sorted(range(len(examples)), key=lambda row: examples[row].get("id", b""))


def _label_arrays(builder: Any, examples: list[dict[str, Any]], split: str) -> Arrays:
    def column(feature: str) -> np.ndarray:
        return np.array([each[feature] for each in examples])

    if split != "train":
        return {"test_labels": column("label")}
    features = builder.info.features
    arrays = {"labels": column("label")} | {new: column(old) for old, new in HUMAN_LABELS.items() if old in features}
    if "coarse_label" in features:
        arrays["superclass"] = np.full(features["label"].num_classes, -1)
        arrays["superclass"][arrays["labels"]] = column("coarse_label")
    return arrays


def _own_clean_labels(builder: Any) -> Arrays:
    """CIFAR-N's copy of the clean labels, which TFDS drops. They show whether its rows are in the images' order."""
    labels, order, _ = _manual_files(builder)
    if not (labels.is_file() and order.is_file()):
        return {}
    rows = tables.read_table(labels, ["clean_label"])
    try:
        clean = np.array([cells["clean_label"] for _, cells in rows], float)
        return {"clean_label": clean[np.argsort(np.load(order, allow_pickle=False))]}
    except (ValueError, IndexError, EOFError) as error:
        raise InputError(f"{labels} and {order.name} do not hold one number for each image") from error


def load(name: str, instead: str = INSTEAD) -> Arrays | Photos:
    """The dataset in the layout of a `--data` file, or streamed if its images differ in size or are too many."""
    builder = _prepared(name, {"image", "label"}, instead)
    splits, shape = builder.info.splits, builder.info.features["image"].shape
    tests = [each for each in ("test", "validation") if each in splits]
    require("train" in splits and tests, f"{name} needs a train split, and a test or validation split")
    # Where a set has both, the labels of its test split may be secret.
    test = tests[-1] if _examples(builder, tests[0], instead, limit=1)[0]["label"] < 0 else tests[0]
    rows = splits["train"].num_examples + splits[test].num_examples
    if None in shape or rows * math.prod(shape) > MAX_RESIDENT_BYTES:
        require(
            _random_access(builder),
            f"{name} must be streamed, but {builder.data_dir} is not in the ArrayRecord format; "
            f"set TFDS_DATA_DIR to another folder to prepare it anew, {instead}",
        )
        train, held_out = Records(builder, "train"), Records(builder, test)
        classes, side = builder.info.features["label"].num_classes, None if None in shape[:2] else min(shape[:2])
        return Photos(train, held_out, train.arrays | held_out.arrays, classes, side)
    arrays = _own_clean_labels(builder) if builder.name in CIFAR_N else {}
    for split, prefix in (("train", ""), (test, "test_")):
        examples = _examples(builder, split, instead)
        examples = [examples[row] for row in _original_order(examples)]
        arrays[f"{prefix}images"] = np.stack([each["image"] for each in examples])
        arrays |= _label_arrays(builder, examples, split)
    return arrays


def encoded_images(name: str, split: str, limit: int | None) -> list[bytes]:
    """The first images of a split, as files' contents. TFDS stores them shuffled, so they are a fair sample."""
    instead = "or give a folder of images or an npz"
    builder = _prepared(name, {"image"}, instead)
    return [each["image"] for each in _examples(builder, split, instead, limit=limit, decoders=_undecoded())]
