"""Reading a folder: images or texts in a subfolder for each class, or tables that label or hold the rows."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lnl_jax.data import labels, split_spellings
from lnl_jax.data.dataset import Dataset, Kind, listed
from lnl_jax.data.formats import text
from lnl_jax.data.formats.filing import Filing, file_by_folders, refuse_other_tasks
from lnl_jax.data.formats.tree import IMAGE_SUFFIXES, TABLE_SUFFIXES, files_under
from lnl_jax.data.limits import check_rows
from lnl_jax.data.options import Request
from lnl_jax.data.splits import Role, role_of
from lnl_jax.errors import InputError, require, warn

# Any other file counts as an image, so that one which cannot be decoded is reported and never silently dropped.
NOT_IMAGES = TABLE_SUFFIXES | {".md", ".xml", ".yaml", ".yml", ".xmp", ".py", ".ipynb", ".log"}
METADATA = re.compile(r"(.*/)?metadata\.(csv|jsonl|parquet)", re.IGNORECASE)
SHARD_NUMBER = re.compile(r"-\d{5}(-of-\d{5}.*)?$")  # as in train-00000-of-00002.parquet
# What `apply` adds to a mended folder: its list of changes, and the consensus of a table of answers.
ADDED_BY_APPLY = re.compile(r"changes(-\d+)?\.csv|.*\.consensus(-\d+)?\.\w+")


def _suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def _listing(folder: Path) -> list[str]:
    names = []
    for name in files_under(folder):
        names.append(name)
        check_rows(len(names) // 2)  # each image may have a note beside it
    return sorted(names, key=lambda name: name.split("/"))


def _printable(name: str) -> str:
    return os.fsencode(name).decode("utf-8", "backslashreplace")


def names_under(folder: Path) -> list[str]:
    """The path from `folder` of every image under it, in a fixed order."""
    return [name for name in _listing(folder) if _suffix(name) not in NOT_IMAGES]


def _samples(names: Sequence[str]) -> tuple[Kind, list[str]]:
    """The files that are rows: the images or, in a folder that has none, the text files."""
    texts = [name for name in names if _suffix(name) == ".txt"]
    images = [name for name in names if _suffix(name) not in NOT_IMAGES]
    if len(texts) > len(images) and not any(_suffix(name) in IMAGE_SUFFIXES for name in images):
        return Kind.TEXT, texts
    return Kind.IMAGES, images


def _rows_of_files(folder: Path, kind: Kind, names: Sequence[str], encoding: str | None = None) -> Dataset:
    """A row without a label for each of the files."""
    ids = list(map(_printable, names))
    problems = {row: "its name is not UTF-8; rename it" for row, name in enumerate(names) if ids[row] != name}
    paths = [os.path.join(folder.absolute(), name) for name in names]
    data = Dataset(kind, ids, [""] * len(ids), origins=(folder,), problems=problems)
    if kind is Kind.IMAGES:
        return replace(data, pictures=paths)
    texts = [""] * len(paths)
    guessed = []
    for row, path in enumerate(map(Path, paths)):
        try:
            text.check_size(path)
            codec = text.codec_of(path, encoding)
            with text.opened(path, codec) as file:
                texts[row] = re.sub(r"\r\n?", "\n", file.read()).strip()
            require(texts[row], "it has no text")
            guessed += [path] if codec == text.WESTERN and not encoding else []
        except (InputError, OSError) as error:
            problems[row] = str(error)
    if guessed:
        text.warn_of_guess(guessed[0], others=len(guessed) - 1)
    return replace(data, texts=texts, archive=folder, archive_rows=range(len(ids)))


def read_image(path: Path) -> Dataset:
    """One image, without a label."""
    return Dataset(Kind.IMAGES, [_printable(path.name)], [""], [str(path.absolute())], origins=(path,))


def filings_of(folder: Path, request: Request) -> list[Filing]:
    """Where each row of `read_folder(folder, request)` lies, if its labels come from folders."""
    return file_by_folders(folder, _samples(_listing(folder))[1], request.columns.top_folders)


def _read_classes(folder: Path, kind: Kind, samples: list[str], filings: list[Filing], request: Request) -> Dataset:
    if loose := [name for name in samples if "/" not in name]:
        warn(f"left out, since they are in no class folder: {listed(loose)}")
    splits = [_printable(filing.split) for filing in filings]
    filled = {filing.label for filing in filings} | {filing.name.partition("/")[0] for filing in filings}
    parents = {filing.above for filing in filings if filing.label}
    subfolders = {each.name for above in parents for each in folder.joinpath(*above).glob("[!._@$]*/") if each.is_dir()}
    if empty := sorted(subfolders - filled):
        warn(f"class folders without {'images' if kind is Kind.IMAGES else 'texts'}: {listed(empty)}")
    data = _rows_of_files(folder, kind, [filing.name for filing in filings], request.columns.encoding)
    names = labels.one_spelling([_printable(filing.label) for filing in filings], request.columns)
    names = split_spellings.unify(names, splits, request.columns)
    return replace(data, labels=names, splits=splits if any(splits) else None)


def _split_of_table(name: str) -> str:
    """The split that a table's name or folder stands for, or ""."""
    *folders, file = name.split("/")
    candidates = [SHARD_NUMBER.sub("", os.path.splitext(file)[0]), *reversed(folders)]
    return next((each for each in candidates if role_of(each)), "")


def _read_tables(folder: Path, names: Sequence[str], request: Request) -> Dataset | None:
    """The rows of the tables `names`, or None if labels are wanted and they have none."""
    from lnl_jax.data import layout, tabular

    parts = []
    for name in names:
        inside = os.path.dirname(name) + "/" if "/" in name else ""
        parts.append(tabular.Part(tabular.load(folder / name, request), folder / name, _split_of_table(name), inside))
    if request.labelled and not any(layout.has_labels(part.table, request) for part in parts):
        return None
    # Training rows come first, as people expect to see them.
    parts.sort(key=lambda part: role_of(part.split) is not Role.TRAINING)
    return tabular.read_parts(parts, request, folder)


def _with_unlisted(data: Dataset, folder: Path, samples: Sequence[str]) -> Dataset:
    """Images that the metadata does not list become rows without a label."""
    if data.pictures is None:
        return data
    named = {os.path.normpath(picture) for picture in data.pictures if isinstance(picture, str)}
    names = [name for name in samples if _suffix(name) in IMAGE_SUFFIXES]
    unlisted = [name for name in names if os.path.normpath(os.path.join(folder.absolute(), name)) not in named]
    if not unlisted:
        return data
    warn(f"images that no metadata lists, which count as unlabelled: {listed(unlisted)}")
    more = _rows_of_files(folder, Kind.IMAGES, unlisted)
    more_splits = [_split_of_table(os.path.dirname(name) + "/metadata") for name in unlisted]
    splits = (data.splits or [""] * len(data)) + more_splits
    return replace(
        data,
        ids=data.ids + more.ids,
        labels=data.labels + more.labels,
        pictures=[*data.pictures, *(more.pictures or ())],
        splits=splits if any(splits) else None,
        problems=data.problems | {len(data) + row: reason for row, reason in more.problems.items()},
    )


def _main_tables(names: Sequence[str]) -> list[str]:
    """The tables that are a folder's data: one for each split, the shards of one table, or its only table."""
    tables = [name for name in names if _suffix(name) in TABLE_SUFFIXES - {".txt", ".json"}]
    tables = [name for name in tables if not ADDED_BY_APPLY.fullmatch(name)]
    of_splits = [name for name in tables if _split_of_table(name)]
    if any(role_of(_split_of_table(name)) is Role.TRAINING for name in of_splits):
        # The same split in two formats, or beside a table of answers, must not be read twice.
        wholes = {
            (_split_of_table(name), SHARD_NUMBER.sub("", os.path.splitext(name)[0]), _suffix(name))
            for name in of_splits
        }
        return of_splits if len(wholes) == len({role_of(split) for split, _, _ in wholes}) else []
    return tables if len({SHARD_NUMBER.sub("", os.path.splitext(name)[0]) for name in tables}) == 1 else []


def read_folder(folder: Path, request: Request) -> Dataset:
    """The rows of a folder.

    Labels come from `metadata` files beside the images, or else from the names of subfolders, or else from the
    folder's tables. Without labels, every image under the folder is a row.
    """
    names = _listing(folder)
    kind, samples = _samples(names)
    tables = _main_tables(names)
    if not request.labelled:
        holds_rows = kind is Kind.TEXT or any(_suffix(name) in IMAGE_SUFFIXES for name in samples)
        if tables and not holds_rows and (data := _read_tables(folder, tables, request)):
            return data
        require(samples, f"{folder} holds no images, texts or table")
        return _rows_of_files(folder, kind, samples, request.columns.encoding)

    if (metadata := [name for name in names if METADATA.fullmatch(name)]) and (
        data := _read_tables(folder, metadata, request)
    ):
        return _with_unlisted(data, folder, samples)
    refuse_other_tasks(folder, names)
    filings = file_by_folders(folder, samples, request.columns.top_folders)
    classes = {filing.label for filing in filings} - {""}
    if len(classes) > 1 or (classes and request.form and not tables):
        return _read_classes(folder, kind, samples, filings, request)
    if tables and (data := _read_tables(folder, tables, request)):
        return data

    if others := [name for name in names if _suffix(name) in TABLE_SUFFIXES - {".txt"}]:
        raise InputError(f"{folder} has no subfolder for each class; give the table with its labels: {listed(others)}")
    require(not classes, f"{folder} has rows only in {listed(classes)}; give the folder with one subfolder per class")
    require(
        not filings,
        f"{folder} holds splits without labels; each needs one subfolder per class, or a metadata.csv. "
        "If its subfolders are the classes, give --top-folders classes",
    )
    raise InputError(f"{folder} needs one subfolder per class, but has none; for labels in a table, give that file")
