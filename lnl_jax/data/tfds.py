"""Labelled image sets from TensorFlow Datasets. TensorFlow is needed only to prepare one."""

import importlib.util
import logging
from concurrent.futures import Future
from threading import Thread
from typing import Any

import numpy as np
import requests

from lnl_jax.errors import InputError, require

INSTEAD = "or give the data as a file with --data=FILE.npz"
SECONDS_TO_CONNECT = 5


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


def _prepare(builder: Any) -> None:
    missing = f"{builder.name} is not prepared in {builder.data_dir_root}"
    for url in list(builder.url_infos or ())[:1]:
        require(_reachable(url), f"{missing} and {url} cannot be reached; connect to the network, {INSTEAD}")
    require(
        importlib.util.find_spec("tensorflow"),
        f'{missing}, and preparing it needs TensorFlow; run pip install ".[tensorflow]", {INSTEAD}',
    )
    _hide_accelerators()
    try:
        builder.download_and_prepare(file_format="array_record")
    except Exception as error:  # downloading and extracting raise types of several libraries
        raise InputError(f"TFDS could not prepare {builder.name} ({error}); try again, {INSTEAD}") from error


def _examples(builder: Any, split: str) -> list[dict[str, Any]]:
    if builder.info.file_format.value == "array_record":
        records = builder.as_data_source(split=split)
        examples = list(records.__getitems__(range(len(records))))
    else:  # prepared by another program, in TFDS's default format
        require(
            importlib.util.find_spec("tensorflow"),
            f"reading {builder.data_dir} needs TensorFlow; install it, {INSTEAD}",
        )
        _hide_accelerators()
        examples = list(builder.as_dataset(split=split).as_numpy_iterator())
    # TFDS stores examples shuffled. Their ids restore the original order, which the noise is drawn in.
    return sorted(examples, key=lambda example: example.get("id", b""))


def load_arrays(name: str) -> dict[str, np.ndarray]:
    """The dataset in the layout of a `--data` file, prepared first if need be, under `TFDS_DATA_DIR`."""
    import tensorflow_datasets as tfds

    # Otherwise every builder first asks a Google bucket for metadata, which hangs when offline.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    logging.getLogger("absl").setLevel(logging.ERROR)  # it warns of every dataset that is not yet prepared
    try:
        builder = tfds.builder(name)
    except (tfds.core.DatasetNotFoundError, ValueError):
        raise InputError(f"TFDS has no dataset {name!r}; correct the name, {INSTEAD}") from None
    require({"image", "label"} <= set(builder.info.features), f"{name} is not a set of labelled images")
    if not builder.is_prepared():
        _prepare(builder)
    require({"train", "test"} <= set(builder.info.splits), f"{name} needs a train and a test split")
    arrays = {}
    for split, prefix in (("train", ""), ("test", "test_")):
        examples = _examples(builder, split)
        require(len({each["image"].shape for each in examples}) == 1, f"the images of {name} differ in size")
        arrays[f"{prefix}images"] = np.stack([each["image"] for each in examples])
        arrays[f"{prefix}labels"] = np.array([each["label"] for each in examples])
        if split == "train" and "coarse_label" in builder.info.features:
            arrays["superclass"] = np.full(builder.info.features["label"].num_classes, -1)
            arrays["superclass"][arrays["labels"]] = [each["coarse_label"] for each in examples]
    return arrays
