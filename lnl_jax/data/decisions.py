"""Reading the labels that a person has verified."""

from pathlib import Path

from lnl_jax.data import tables
from lnl_jax.data.dataset import Dataset, listed
from lnl_jax.errors import InputError, require, require_known, warn


def _match(text: str, names: dict[str, str]) -> str | None:
    return names.get(text, names.get(text.strip()))


def read_decisions(path: Path, data: Dataset) -> dict[str, str]:
    """Each reviewed id's true label, with "" for a row of no class."""
    ids = {name: name for name in data.ids}
    classes = {name: name for name in sorted(set(data.labels) - {""})}
    folded = {name.casefold(): name for name in classes}
    decisions: dict[str, str] = {}
    strangers = []
    rows = tables.read_table(path, ["id", "label"], ["decision"])
    for line, cells in rows:
        name = _match(cells["id"], ids) or _match(cells["id"].replace("\\", "/"), ids)
        if name is None:
            strangers.append(cells["id"])
            continue
        label = _match(cells["label"], classes)
        if label is None and len(folded) == len(classes):
            label = _match(cells["label"].casefold(), folded)
        try:
            if cells.get("decision", "").strip().casefold() == "unknown":
                require(not cells["label"].strip(), "a row of no class cannot have a label; clear one of the two cells")
                label = ""
            elif label is None:
                require(cells["label"].strip(), "the label is blank; for no class, put unknown in a column 'decision'")
                require_known("class", cells["label"], classes)
            require(decisions.setdefault(name, label or "") == label, f"{name!r} has two different decisions")
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    require(decisions or not rows, f"no id in {path} is in the input, such as {listed(strangers, 1)}")
    if strangers:
        warn(f"ids in {path} that are not in the input: {listed(strangers)}")
    return decisions
