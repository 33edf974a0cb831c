"""The further parts of a table's rows: texts beside images, and features beside images, texts or embeddings."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lnl_jax.data import items
from lnl_jax.data.dataset import Dataset
from lnl_jax.data.features import read_features, with_features, without_features
from lnl_jax.data.formats.table import Table
from lnl_jax.data.grouping import codes_of
from lnl_jax.data.options import Request
from lnl_jax.errors import InputError, warn


def joined_texts(table: Table, names: Sequence[str]) -> list[str]:
    """Each record's cells in the columns `names`, one to a line."""
    columns = [table.strings(name) for name in names]
    return ["\n".join(filter(None, cells)) for cells in zip(*columns, strict=True)]


def with_captions_and_details(data: Dataset, table: Table, request: Request) -> Dataset:
    """`data`, which holds the main part of `table`, with the other parts that its layout names."""
    layout, form = data.layout, request.form
    assert layout is not None
    if layout.captions:
        data = replace(data, texts=joined_texts(table, layout.captions))
    if not layout.details:
        return data
    if form:  # the columns may be spelled differently here, and a model knows them by their first names
        first_name = {table.find(name): name for name in form.details}
        known = {name: form.details[first_name[name]] for name in layout.details}
        features = read_features(table, layout.details, request.columns, known)
        return with_features(data, {first_name[name]: feature for name, feature in features.items()})
    try:
        return with_features(data, read_features(table, layout.details, request.columns))
    except InputError as error:
        if request.columns.keep:
            raise
        # Nobody asked for these columns, and the rows can be judged without them.
        warn(f"the columns beside the {layout.kind} are left out, since {error}")
        return replace(data, layout=replace(layout, details=(), unread=(*layout.unread, *layout.details)))


def only_of_the_items(data: Dataset, item_of_record: np.ndarray) -> Dataset:
    """`data` without the further parts that differ between the answers on one item, such as how long each took."""
    assert data.layout is not None
    columns = {name: codes_of(cells) for name, cells in (data.features or {}).items()}
    steady = items.steady(columns, item_of_record)
    data = without_features(data, [name for name in columns if name not in steady], known_by=False)
    layout = data.layout
    if layout and layout.captions and not items.steady({"": codes_of(data.texts or [])}, item_of_record):
        return replace(data, texts=None, layout=replace(layout, captions=(), unread=(*layout.unread, *layout.captions)))
    return data
