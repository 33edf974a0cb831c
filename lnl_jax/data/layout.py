"""Deciding which columns of a table hold the labels and the content, by their names and their cells."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import pyarrow as pa

from lnl_jax.data import locating
from lnl_jax.data.dataset import Kind, Layout, listed
from lnl_jax.data.formats.header import Wanted, name_key
from lnl_jax.data.formats.table import Table, is_text
from lnl_jax.data.formats.tree import IMAGE_SUFFIXES
from lnl_jax.data.labels import SEVERAL_LABELS
from lnl_jax.data.limits import MAX_FEATURES
from lnl_jax.data.options import Form, Request
from lnl_jax.data.splits import role_of
from lnl_jax.errors import InputError, require

# Usual names, as `name_key` spells them. A table that has names of several ranks is read by the first rank.
LABEL_RANKS = (
    ("label",),
    ("labels", "givenlabel"),
    ("class", "target", "category", "y"),
    ("classname", "labelname", "labeltext", "classlabel", "classid", "labelid", "classes", "categories"),
    ("sentiment", "intent", "topic", "species", "breed", "diagnosis", "outcome", "choice", "tag", "tags"),
)
LABELS = tuple(name for rank in LABEL_RANKS for name in rank)
PATHS = ("path", "filepath", "imagepath", "imgpath", "file", "filename", "image", "img", "images", "paths", "photo")
IMAGE_IDS = ("imageid", "imagename", "imgid", "fname", "name")
TEXTS = (
    *("text", "texts", "sentence", "content", "document", "review", "comment", "message", "body", "tweet"),
    *("question", "query", "utterance", "headline", "title", "abstract", "description", "prompt"),
)
EMBEDDINGS = ("embedding", "embeddings", "features", "vector")
ANNOTATORS = ("annotator", "annotatorid", "workerid", "rater", "raterid", "labeler", "labeller")
IDS = (
    *("id", "uid", "uuid", "itemid", "rowid", "sampleid", "exampleid", "taskid", "row", "index", "idx", "#"),
    *("indexlevel0", "unnamed:0"),
)
BOOKKEEPING = (
    *("answer", "accept", "score", "confidence", "prediction", "predicted", "pred", "note", "notes", "explanation"),
    *("remark", "remarks", "comments", "checked", "reviewed", "verified"),
    *("annotationid", "createdat", "updatedat", "leadtime", "timestamp", "fold", "url", "digest", "auditid"),
)
BOXES = ("bbox", "bboxes", "boxes", "xmin", "objects")
MOST_SPLITS = 20
# Cells of this many characters on average are prose, whatever their column is called.
PROSE_LENGTH = 40


def wanted_columns(request: Request) -> Wanted:
    """The columns by which a table's header is recognised."""
    columns = request.columns
    named = [[name] for name in (columns.path, *columns.texts) if name]
    of_model = [[name] for name in request.form.columns] if request.form else []
    return [*(named or [*of_model, [*PATHS, *TEXTS, *IDS]]), [columns.label] if columns.label else LABELS]


def has_labels(table: Table, request: Request) -> bool:
    """`table` has the column of labels that the user named, or one of a usual name."""
    return any(table.find(name) for name in wanted_columns(request)[-1])


class _Chooser:
    """Hands out each column of a table at most once."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.free = [name for name in table.columns if not self._is_filler(name)]

    def _is_filler(self, name: str) -> bool:
        """Spreadsheets often save empty columns beside the real ones."""
        return name.startswith("Unnamed: ") and not any(self.table.strings(name))

    def refusal(self, reason: str) -> InputError:
        return InputError(f"{self.table.name} {reason}. Its columns are {listed(self.table.columns, 15)}")

    def take(self, name: str) -> str:
        """The column that the user, or a model, calls `name`."""
        found = self.table.find(name)
        if found is None:
            raise self.refusal(f"has no column {name!r}")
        require(found in self.free, f"the column {found!r} of {self.table.name} is named for two purposes")
        self.free.remove(found)
        return found

    def called(self, keys: Collection[str]) -> list[str]:
        """The free columns that have one of the usual names `keys`, in the order of `keys`."""
        return [name for key in keys for name in self.free if name_key(name) == key]

    def take_only(self, names: Sequence[str], what: str, flag: str) -> str | None:
        """The one column among `names`, or None if there is none."""
        if len(names) > 1:
            raise self.refusal(f"could have its {what} in {listed(names)}; say which with {flag}")
        return self.take(names[0]) if names else None

    def refuse_twins(self, names: Sequence[str | None]) -> None:
        """`header.column_names` calls the second column of a name "NAME.1"."""
        for name in names:
            require(f"{name}.1" not in self.free, f"{self.table.name} has more than one column {name!r}")

    def strings(self, name: str) -> list[str]:
        return [cell.strip() for cell in self.table.sample(name)] if is_text(self.table.columns[name]) else []

    def holds_images(self, name: str) -> bool:
        """The cells are the content of image files, or names that end as those of images do."""
        kind = self.table.columns[name].type
        if pa.types.is_struct(kind):
            return {"bytes", "path"} <= set(kind.names)
        if kind in (pa.binary(), pa.large_binary(), pa.binary_view()):
            return True
        cells = self.strings(name)
        suffixes = [os.path.splitext(re.sub(r"\?(?!d=).*", "", cell))[1].lower() for cell in cells]
        return 2 * sum(suffix in IMAGE_SUFFIXES for suffix in suffixes) > len(cells)

    def holds_vectors(self, name: str) -> bool:
        kind = self.table.columns[name].type
        return hasattr(kind, "value_type") and pa.types.is_floating(kind.value_type)

    def holds_text(self, name: str) -> bool:
        """The cells are words, and too varied to be categories."""
        cells = self.strings(name)
        worded = [cell for cell in cells if sum(map(str.isalpha, cell)) > len(cell) / 2]
        return 2 * len(worded) > len(cells) and len(set(cells)) > len(cells) / 3

    def holds_prose(self, name: str) -> bool:
        cells = self.strings(name)
        has_words = any(" " in cell or not cell.isascii() for cell in cells)
        if not (has_words and self.holds_text(name)):
            return False
        return name_key(name) in TEXTS or sum(map(len, cells)) >= PROSE_LENGTH * len(cells)

    def holds_features(self, name: str) -> bool:
        kind = self.table.columns[name].type
        return not (pa.types.is_nested(kind) or self.holds_images(name))


def _leave_out(chooser: _Chooser, names: Collection[str], *, must_exist: bool) -> None:
    for entry in names:
        for name in [entry] if chooser.table.find(entry) else entry.split(","):
            if must_exist or chooser.table.find(name):
                chooser.take(name)


def _label(chooser: _Chooser, named: str | None) -> str:
    if boxes := [name for name in chooser.called(BOXES) if any(map(chooser.holds_images, chooser.free))]:
        raise InputError(
            f"{chooser.table.name} has boxes around objects, and detection is not supported; "
            f"to classify the whole images, give --ignore-columns {boxes[0]}"
        )
    if named:
        return chooser.take(named)
    for rank in LABEL_RANKS:
        # "y" beside "x" is a coordinate.
        names = [name for name in chooser.called(rank) if name_key(name) != "y" or not chooser.called(["x"])]
        if label := chooser.take_only(names, "labels", "--label-column"):
            return label
    ticks = [name for name in chooser.free if set(map(str, chooser.table.sample(name))) == {"0", "1"}]
    note = f". If each class has a column, note that {SEVERAL_LABELS}" if len(ticks) > 1 else ""
    raise chooser.refusal(f"has no column of labels under a usual name; name it with --label-column{note}")


def _split(chooser: _Chooser, named: str | None) -> str | None:
    if named:
        return chooser.take(named)
    for name in chooser.called(("split", "set", "subset", "partition", "dataset")):
        cells = set(map(str, chooser.table.sample(name)))
        if cells and (all(map(role_of, cells)) or (name_key(name) == "split" and len(cells) <= MOST_SPLITS)):
            return chooser.take(name)
    return None


def _images(chooser: _Chooser) -> str | None:
    """The column that holds images, or their names with a suffix."""
    holding = [name for name in chooser.free if chooser.holds_images(name)]
    embedded = [name for name in holding if not is_text(chooser.table.columns[name])]
    usual = [name for name in chooser.called(PATHS) if name in holding]
    return chooser.take_only(embedded or usual[:1] or holding, "images", "--path-column")


def _bare_image_names(chooser: _Chooser, root: Path | None) -> str | None:
    """The column that names image files without their suffix, as many competitions' tables do."""
    for name in chooser.called((*PATHS, *IMAGE_IDS, "id")):
        cells = list(map(str, chooser.table.sample(name)))
        # A feature table's ids of 1, 2, 3 may match the names of unrelated files.
        is_plausible = len(chooser.free) <= 3 or not all(cell.isdecimal() for cell in cells)
        if name_key(name) == "path" or (root and is_plausible and locating.are_images_near(cells, root)):
            return chooser.take(name)
    return None


def _texts(chooser: _Chooser) -> list[str]:
    """The columns of text, if that is what the table is about."""
    if plainly_named := [name for name in chooser.called(TEXTS[:2]) if is_text(chooser.table.columns[name])]:
        return [str(chooser.take_only(plainly_named, "text", "--text-column"))]
    others = [name for name in chooser.free if name_key(name) not in (*IDS, *LABELS, *PATHS)]
    others = [name for name in others if chooser.holds_features(name)]
    if len(others) == 1 and (chooser.holds_text(others[0]) or others[0] in chooser.called(TEXTS)):
        return [chooser.take(others[0])]
    return [chooser.take(name) for name in others if chooser.holds_prose(name)]


def is_named_like(name: str, label: str) -> bool:
    """The name of a column says that it holds the labels, as the column `label` does."""
    return name_key(name) in LABELS or name_key(name).startswith(name_key(label))


def _features(chooser: _Chooser) -> list[str]:
    names = [name for name in chooser.free if name_key(name) not in IDS and chooser.holds_features(name)]
    if not names:
        raise chooser.refusal("has no images, text or features; name their column with --path-column or --text-column")
    require(
        len(names) <= MAX_FEATURES, f"{chooser.table.name} has {len(names):,} columns; the limit is {MAX_FEATURES:,}"
    )
    return [chooser.take(name) for name in names]


def _vectors(chooser: _Chooser) -> str | None:
    names = [name for name in chooser.called(EMBEDDINGS) if chooser.holds_vectors(name)]
    return chooser.take(names[0]) if names else None


def _content(chooser: _Chooser, root: Path | None) -> tuple[Kind, list[str]]:
    """What a table's rows are judged by, when nobody has said."""
    for kind, find in (
        (Kind.IMAGES, _images),
        (Kind.EMBEDDINGS, _vectors),
        (Kind.IMAGES, lambda chooser: None if chooser.called(TEXTS[:2]) else _bare_image_names(chooser, root)),
    ):
        if name := find(chooser):
            return kind, [name]
    if names := _texts(chooser):
        return Kind.TEXT, names
    return Kind.TABLE, _features(chooser)


def _describes_the_row(name: str, label: str | None) -> bool:
    """The name is not that of an id, a file, another label, or a labelling tool's own record."""
    key = name_key(name)
    is_a_label = "label" in key or is_named_like(name, label or "label")
    return not (is_a_label or name.startswith("_") or key in (*IDS, *PATHS, *IMAGE_IDS, *BOOKKEEPING))


def _beside(chooser: _Chooser, kind: Kind, label: str | None) -> tuple[list[str], list[str]]:
    """The columns of text and of features that count beside content of this `kind`, when nobody has said."""
    if kind not in (Kind.IMAGES, Kind.TEXT):
        return [], []
    names = [name for name in chooser.free if _describes_the_row(name, label) and chooser.holds_features(name)]
    prose = [name for name in names if chooser.holds_prose(name)]
    # Prose beside a column called "text" is as likely to be a note on the label as more of the text.
    return prose if kind is Kind.IMAGES else [], [name for name in names if name not in prose]


def _content_like(chooser: _Chooser, form: Form, root: Path | None) -> list[str]:
    """The columns that a model reads: those that it was trained on, or else the usual ones of its kind."""
    missing = [name for name in form.columns if chooser.table.find(name) not in chooser.free]
    if form.columns and not missing:
        return [chooser.take(name) for name in form.columns]
    if form.kind is Kind.TABLE:
        raise chooser.refusal(f"lacks the columns {listed(missing)}, which the model was trained on")
    name, flag = None, ""
    if form.kind is Kind.IMAGES:
        name, flag = _images(chooser) or _bare_image_names(chooser, root), "; name their column with --path-column"
    elif form.kind is Kind.TEXT:
        flag = "; name its column with --text-column"
        name = chooser.take_only(chooser.called(TEXTS[:2]) or chooser.called(TEXTS), "text", "--text-column")
    else:
        name = _vectors(chooser)
    if name is None:
        raise chooser.refusal(f"has no {form.kind} under a usual name, and the model was trained on {form.kind}{flag}")
    return [name]


def choose_layout(table: Table, request: Request, root: Path | None) -> Layout:
    """Which columns of `table` hold what.

    Args:
        table: The cells.
        request: The user's options, which come before any guess.
        root: The folder near which images may lie, or None if the table is no file.

    Raises:
        InputError: If a column is missing, or several would do. The message names the flag that settles it.
    """
    columns, form = request.columns, request.form
    chooser = _Chooser(table)
    visible = list(chooser.free)
    for name in columns.keep:
        if form is None and not table.find(name):
            raise chooser.refusal(f"has no column {name!r}")
    _leave_out(chooser, columns.ignore, must_exist=form is None)
    named = [chooser.take(name) for name in ([columns.path] if columns.path else columns.texts)]
    captions = [chooser.take(name) for name in columns.texts] if columns.path and form is None else []
    id_column = chooser.take(columns.id) if columns.id else None
    group = chooser.take(columns.group) if columns.group and form is None else None

    # A test set or a set to predict takes the training set's flags, but need not have its annotators or splits.
    label = split = annotator = None
    if request.labelled:
        label = _label(chooser, columns.label)
        if form is None or table.find(columns.split or "split"):
            split = _split(chooser, columns.split)
        if columns.annotator and (form is None or table.find(columns.annotator)):
            annotator = chooser.take(columns.annotator)
        else:
            annotator = chooser.take_only(chooser.called(ANNOTATORS)[:1], "annotators", "--annotator-column")

    if named:
        kind, content = Kind.IMAGES if columns.path else Kind.TEXT, named
    elif form:
        kind, content = form.kind, _content_like(chooser, form, root)
    else:
        kind, content = _content(chooser, root)
    chooser.refuse_twins([label, *(content if kind is not Kind.TABLE else ())])

    details: list[str] = []
    if form:
        captions = [found for name in form.captions if (found := table.find(name)) in chooser.free and found]
        details = [found for name in form.details if (found := table.find(name)) in chooser.free and found]
    elif kind is not Kind.TABLE:
        if not named:
            captions, details = _beside(chooser, kind, label)
        kept = [name for name in chooser.called(list(map(name_key, columns.keep))) if name not in captions]
        details = list(dict.fromkeys([*details, *kept]))
    id_column = id_column or next((name for name in chooser.called(IDS) if name not in details), None)
    taken = {*content, *captions, *details, label, split, annotator, id_column, group}
    unread = tuple(name for name in visible if name not in taken)
    return Layout(
        kind, tuple(content), label, split, annotator, id_column, group, tuple(captions), tuple(details), unread
    )
