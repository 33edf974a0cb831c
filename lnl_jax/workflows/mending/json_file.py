"""Editing a JSON list, JSON Lines, or an export of Label Studio. Only the text of the edited values changes."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from lnl_jax.data.formats import json_files, label_studio, text
from lnl_jax.data.formats.label_studio import CHOICES
from lnl_jax.data.formats.table import cell_text
from lnl_jax.data.options import Request
from lnl_jax.workflows.mending import Edits
from lnl_jax.workflows.mending.json_text import members, with_value
from lnl_jax.workflows.mending.text_files import rewriting

_COULD_BE_TYPED = re.compile(r"[-\d\[]|True$|False$")


class _Whole:
    """What an edit needs to know of the file's other records. Few need anything, so it is looked up on demand."""

    def __init__(self, path: Path, codec: str) -> None:
        self._records = lambda: (record for _, record in json_files.records(path, codec))
        self._typed: dict[str, dict[str, Any]] = {}

    @cached_property
    def controls(self) -> dict[str, dict[str, Any]]:
        """For each control of Label Studio that offers choices, one of its results."""
        tasks = filter(label_studio.is_task, self._records())
        annotations = (task["annotations"][place] for task in tasks for place in label_studio.counted(task))
        results = (result for annotation in annotations for result in label_studio.results_of(annotation))
        return {str(result.get("from_name")): result for result in results if label_studio.is_choice(result)}

    def typed(self, key: str, value: Any) -> Any:
        """`value` in the type that it has under `key`. Values of several types are all read as text."""
        if not (isinstance(value, str) and _COULD_BE_TYPED.match(value)):
            return value
        if key not in self._typed:
            values = (record.get(key) for record in self._records())
            self._typed[key] = {cell_text(each): each for each in values if not isinstance(each, str)}
        return self._typed[key].get(value, value)


def _edited_task(record: str, task: dict[str, Any], control: str, example: dict[str, Any], choices: list[Any]) -> str:
    """One person's answer is corrected. Those of several all stay, and a new annotation is marked as the truth."""
    counted = label_studio.counted(task)
    result = {key: example.get(key) for key in ("from_name", "to_name", "type")} | {"value": {CHOICES: choices}}
    if len(counted) == 1:
        results = label_studio.results_of(task["annotations"][counted[0]])
        path: list[str | int] = ["annotations", counted[0], "result"]
        for place, old in reversed(list(enumerate(results))):
            if old.get("from_name") == control and label_studio.is_choice(old):
                if old["value"][CHOICES]:
                    return with_value(record, [*path, place, "value", CHOICES, 0], choices[0])
                return with_value(record, [*path, place, "value", CHOICES], choices)
        return with_value(record, [*path, len(results)], result)

    for place in counted:
        if task["annotations"][place].get("ground_truth"):
            record = with_value(record, ["annotations", place, "ground_truth"], False)
    return with_value(record, ["annotations", len(task["annotations"])], {"result": [result], "ground_truth": True})


def _edited(record: str, edit: Mapping[str, Any], whole: _Whole) -> str:
    old = json.loads(record)
    for name, value in edit.items():
        if label_studio.is_task(old) and whole.controls and (name in whole.controls or name == label_studio.LABEL):
            control = name if name in whole.controls else next(iter(whole.controls))
            record = _edited_task(record, old, control, whole.controls[control], value)
        elif label_studio.is_task(old):
            record = with_value(record, ["data", name.removeprefix("data.")], value)
        elif isinstance(value, list) and isinstance(old.get(name), list) and len(value) == len(old[name]) == 1:
            record = with_value(record, [name, 0], value[0])
        else:
            record = with_value(record, [name], whole.typed(name, value))
    return record


def _pieces_of_list(content: str, edits: Edits, whole: _Whole) -> Iterator[str]:
    """The text of a JSON list with the `edits`. A record that is left out takes one comma with it."""
    records = list(members(content))
    yield content[: records[0].start]
    is_first = True
    for number, record in enumerate(records, 1):
        edit = edits.get(number, {})
        if edit is not None:
            yield "" if is_first else content[records[number - 2].end : record.start]
            written = content[record.start : record.end]
            yield _edited(written, edit, whole) if edit else written
            is_first = False
    yield content[records[-1].end :]


def rewrite(path: Path, out: Path, request: Request, edits: Edits) -> None:
    """Copy `path` to `out` with the `edits`."""
    codec = text.codec_of(path, request.columns.encoding)
    whole = _Whole(path, codec)
    with text.opened(path, codec) as file:
        is_list = next(filter(str.strip, file)).lstrip().startswith("[")
    with rewriting(path, codec, out) as (file, copy):
        if is_list:
            copy.writelines(_pieces_of_list(file.read(), edits, whole))
            return
        for number, line in enumerate(file, 1):
            edit = edits.get(number, {})
            if edit is not None:
                copy.write(_edited(line, edit, whole) if edit else line)
