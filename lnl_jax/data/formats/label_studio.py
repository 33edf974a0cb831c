"""Label Studio's JSON export, in which a *task* holds its content under "data" and its answers under "annotations".

An annotation has a result for each *control*, which is one question of the labelling form.
"""

from dataclasses import replace
from typing import Any

from lnl_jax.data.formats.table import Table
from lnl_jax.errors import require

LABEL = "label"
ANNOTATOR = "annotator"
_CONTROL = "control:"  # marks a control's column until the whole file is read
_OTHER_TASK = "other task:"
CHOICES = "choices"


def is_task(record: dict[str, Any]) -> bool:
    """`record` is a task of Label Studio."""
    return isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list)


def results_of(annotation: Any) -> list[dict[str, Any]]:
    """An annotation's results."""
    results = (annotation.get("result") or []) if isinstance(annotation, dict) else None
    is_sound = isinstance(results, list) and all(isinstance(each, dict) for each in results)
    require(is_sound, f"an annotation of Label Studio must be an object with a list of results, not {annotation!r:.60}")
    return results or []


def is_choice(result: dict[str, Any]) -> bool:
    """`result` is a choice on the whole task. One on a box or a span of text also says where that is."""
    value = result.get("value")
    return isinstance(value, dict) and list(value) == [CHOICES] and isinstance(value[CHOICES], list)


def counted(task: dict[str, Any]) -> list[int]:
    """The places of the annotations that count: those marked as the ground truth, or else all that were not skipped."""
    annotations = task["annotations"]
    given = [place for place, each in enumerate(annotations) if results_of(each) and not each.get("was_cancelled")]
    return [place for place in given if annotations[place].get("ground_truth")] or given


def _answer(annotation: dict[str, Any]) -> dict[str, Any]:
    person = annotation.get("completed_by")
    cells = {_CONTROL + ANNOTATOR: person.get("email") or person.get("id") if isinstance(person, dict) else person}
    if annotation.get("ground_truth"):
        cells[_CONTROL + ANNOTATOR] = "ground truth"
    for result in results_of(annotation):
        if is_choice(result):
            cells[f"{_CONTROL}{result.get('from_name')}"] = result["value"][CHOICES]
        else:
            cells[f"{_OTHER_TASK}{result.get('type')}"] = True
    return cells


def answers(task: dict[str, Any]) -> list[dict[str, Any]]:
    """A flat record for each answer on `task`, or one without a label if it has none."""
    content = task["data"] | ({"id": task["id"]} if "id" in task else {})
    return [content | _answer(task["annotations"][place]) for place in counted(task)] or [content]


def with_usual_names(table: Table) -> Table:
    """Name the columns that `answers` made. The only control is the label; several keep their own names."""
    other_tasks = [name.removeprefix(_OTHER_TASK) for name in table.columns if name.startswith(_OTHER_TASK)]
    made = {name.removeprefix(_CONTROL): cells for name, cells in table.columns.items() if name.startswith(_CONTROL)}
    if not made:
        return table
    annotators = made.pop(ANNOTATOR)
    require(made, f"{table.name} holds Label Studio's {', '.join(other_tasks)}; only its choices are class labels")
    if len(made) == 1:
        made = {LABEL: next(iter(made.values()))}
    if len(set(table.lines.tolist())) < len(table):
        made[ANNOTATOR] = annotators
    # A label that was imported with the data is older than the annotations.
    content = {
        f"data.{name}" if name.lower() in map(str.lower, made) else name: cells
        for name, cells in table.columns.items()
        if not name.startswith((_CONTROL, _OTHER_TASK))
    }
    return replace(table, columns=content | made)
