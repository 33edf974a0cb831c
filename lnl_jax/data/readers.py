"""Reading whatever a user gives. `READERS` lists every form of input, and the first that fits reads it."""

import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from lnl_jax.data import corrected, folders
from lnl_jax.data.dataset import Dataset, Kind
from lnl_jax.data.formats import arrays, text
from lnl_jax.data.formats.tree import TABLE_SUFFIXES
from lnl_jax.data.options import Columns, Form, Request
from lnl_jax.errors import InputError, require

Input = Any
"""A path, a table of pandas, Polars, Arrow or Hugging Face, or a dict of arrays, of columns or of such tables."""

FORMS = "a folder, a table (CSV, TSV, parquet, JSON Lines or xlsx) or an npz"
OTHER_FILES = {
    (".zip", ".gz", ".tgz", ".tar", ".bz2", ".xz", ".zst", ".7z", ".rar"): "unpack it",
    (".xls", ".xlsm", ".xlsb", ".ods", ".numbers"): "save it as xlsx or CSV",
    (".arrow", ".feather", ".h5", ".hdf5", ".sqlite", ".db", ".arff", ".sav", ".dta"): "save it as parquet or CSV",
    (".npy", ".pt", ".pth", ".pkl", ".pickle"): "save it with numpy.savez(path, embeddings=..., labels=...)",
}


class Reader(NamedTuple):
    """One form of input.

    Attributes:
        fits: Tells whether an input has this form.
        read: Reads such an input.
    """

    fits: Callable[[Any], bool]
    read: Callable[[Any, Request], Dataset]


def _has_suffix(*suffixes: str) -> Callable[[Any], bool]:
    return lambda source: isinstance(source, Path) and source.suffix.lower() in suffixes


# The readers of tables import Arrow only when they are used, since an audit of arrays is over in about a second.
def _read_table(path: Path, request: Request) -> Dataset:
    from lnl_jax.data import tabular

    return tabular.read_file(path, request)


def _is_frame(source: Any) -> bool:
    from lnl_jax.data.formats import frames

    return isinstance(source, Mapping) or frames.is_frame(source)


def _read_frame(source: Any, request: Request) -> Dataset:
    from lnl_jax.data import tabular

    return tabular.read_frames(source, request)


def _read_other_file(path: Path, request: Request) -> Dataset:
    takes_images = request.form is None or request.form.kind is Kind.IMAGES
    suffix = path.suffix.lower()
    if advice := next((advice for suffixes, advice in OTHER_FILES.items() if suffix in suffixes), None):
        raise InputError(f"{path} is a {suffix} file, which cannot be read; {advice}")
    require(takes_images and not request.labelled, f"{path} is not {FORMS}, by the end of its name")
    return folders.read_image(path)


def _read_bare_rows(rows: Any, request: Request) -> Dataset:
    """A list or array of nothing but content: new rows for a model, which says what they are."""
    if request.labelled or request.form is None:
        raise InputError('these rows need their labels: give a dict, such as {"embeddings": rows, "labels": labels}')
    form = request.form
    if form.kind is Kind.TABLE:
        require(getattr(rows, "shape", ())[1:] == (len(form.columns),), "give the rows as a table with named columns")
        return _read({name: rows[:, place] for place, name in enumerate(form.columns)}, request)
    return _read({form.kind.value: rows}, request)


READERS = (
    Reader(lambda source: isinstance(source, Path) and source.is_dir(), folders.read_folder),
    Reader(_has_suffix(".npz"), arrays.read_npz),
    Reader(
        lambda source: isinstance(source, Path) and corrected.is_list(source),
        lambda path, request: corrected.read(path, request, _read_remembering),
    ),
    Reader(_has_suffix(*TABLE_SUFFIXES), _read_table),
    Reader(lambda source: isinstance(source, Path), _read_other_file),
    Reader(lambda source: isinstance(source, Mapping) and arrays.holds_arrays(source), arrays.read_mapping),
    Reader(_is_frame, _read_frame),
    Reader(lambda source: isinstance(source, list | tuple) or hasattr(source, "shape"), _read_bare_rows),
)


def _read(source: Input, request: Request) -> Dataset:
    for reader in READERS:
        if reader.fits(source):
            return reader.read(source, request)
    raise InputError(
        f"cannot read a {type(source).__name__}; give the path of {FORMS}, a DataFrame or a dict of arrays"
    )


def _former_names(data: Dataset, source: Path, request: Request) -> dict[str, str]:
    """Release 0.4.0 took some UTF-8 for Windows-1252, and what people decided then names rows and classes so."""
    try:
        with warnings.catch_warnings(action="ignore"):
            garbled = _read(source, replace(request, columns=replace(request.columns, encoding=text.WESTERN)))
    except InputError:  # then it cannot have been read so
        return {}
    if len(garbled) != len(data):
        return {}
    then = chain(garbled.ids, garbled.labels, garbled.digests)
    today = chain(data.ids, data.labels, data.digests)
    return {former: name for former, name in zip(then, today, strict=True) if former != name and not former.isdecimal()}


def _read_remembering(source: Input, request: Request) -> Dataset:
    data = _read(source, request)
    is_from_text = isinstance(source, Path) and (data.records is not None or data.kind is Kind.TEXT)
    if not is_from_text or request.columns.encoding:
        return data
    return replace(data, former_names=cache(partial(_former_names, data, source, request)))


def read(source: Input, columns: Columns = Columns(), *, labelled: bool = True, form: Form | None = None) -> Dataset:
    """Read the rows of `source`. No image is decoded yet.

    Args:
        source: The input.
        columns: The user's options.
        labelled: Whether to read labels.
        form: The form that the rows must have, if they are for a model that exists.

    Raises:
        InputError: If the input cannot be read, or could be read in more than one way.
    """
    if isinstance(source, str | os.PathLike):
        source = Path(source)
        require(source.exists(), f"no such file or folder: {source}")
        require(source.is_dir() or source.is_file(), f"{source} is a pipe or a device; save it as a file")
    data = _read_remembering(source, Request(columns, labelled, form))
    if form is None and labelled:
        require(data.groups or not columns.group, "--group-column needs a table; in an npz, name the array 'groups'")
        require(
            not data.groups or "" in data.groups or len(set(data.groups)) > 1,
            "all rows are of one group, so none can judge another",
        )
    return data
