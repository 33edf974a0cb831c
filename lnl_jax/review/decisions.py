"""Matching a person's decisions to the rows of a dataset, and merging those of several files."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from lnl_jax.data.dataset import canonical, listed
from lnl_jax.data.identity import Mark, Rows, find_rows
from lnl_jax.errors import InputError, require, require_known, warn
from lnl_jax.review import decisions_file
from lnl_jax.review.decisions_file import FILE_NAME, NO_CLASS, Decision, Line, word

__all__ = ["Answer", "Review", "load", "match_file", "reminder", "word"]


class Answer(NamedTuple):
    """One file's label for a row on which files disagree."""

    file: str
    label: str


@dataclass(frozen=True)
class Review:
    """What people have decided about a dataset.

    Attributes:
        decided: The decisions by the id that their row has now.
        unmatched: The decisions whose row is not in the dataset.
        disagreements: For each id that files decide differently, every file's answer.
        renamed: Today's ids, labels and digests for those in the files that an earlier release had misread.
    """

    decided: dict[str, Decision] = field(default_factory=dict)
    unmatched: list[Decision] = field(default_factory=list)
    disagreements: dict[str, list[Answer]] = field(default_factory=dict)
    renamed: dict[str, str] = field(default_factory=dict)

    @property
    def labels(self) -> dict[str, str]:
        """Each decided id's true label, with "" for a row of no class."""
        return {name: decision.label for name, decision in self.decided.items()}

    def summary(self) -> dict[str, Any]:
        """The decisions that could not be used, as entries of `summary.json`."""
        return {
            "unmatched_decisions": [{"id": each.id, "label": each.label} for each in self.unmatched],
            "disagreements": [
                {"id": name, "answers": [answer._asdict() for answer in answers]}
                for name, answers in self.disagreements.items()
            ],
        }


def _name_finder(names: Iterable[str], loosen: Callable[[str], str]) -> Callable[[str], str | None]:
    """A function that finds the name that a cell means: itself, or else the only one that it loosely equals."""
    exact = set(names)
    by_loose_form: dict[str, str | None] = {}

    def loose_form(name: str) -> str:
        return loosen(canonical(name).strip().lstrip("'"))

    def find(cell: str) -> str | None:
        if cell in exact:
            return cell
        if not by_loose_form:
            for name in exact:
                form = loose_form(name)
                by_loose_form[form] = None if form in by_loose_form else name
        return by_loose_form.get(loose_form(cell))

    return find


def _find_rows(decisions: Sequence[Decision], data: Rows) -> list[int | None]:
    """Each decision's row: by its content where the file has a digest, and otherwise by its id."""
    marks = [Mark(each.id, each.digest, each.given_label) for each in decisions if each.digest]
    by_content = iter(find_rows(marks, data))
    if len(marks) == len(decisions):
        return list(by_content)
    row_of: dict[str | None, int] = {name: row for row, name in enumerate(data.ids)}
    find_id = _name_finder(data.ids, lambda name: name.replace("\\", "/"))
    return [next(by_content) if each.digest else row_of.get(find_id(each.id)) for each in decisions]


def _check_kept_label(line: Line, label: str, given_labels: Collection[str]) -> None:
    """Refuse a `keep` of a label that the row does not have."""
    decision = line.decision
    if line.word != "keep" or label in given_labels:
        return
    if decision.digest:  # the row is certain, and its label may well have changed since
        require(
            decision.given_label in ("", decision.label, label),
            f"the decision is keep, but the label {label!r} is not the given {decision.given_label!r}; "
            "write relabel, or put the label back",
        )
        return
    raise InputError(
        f"{decision.id!r} is kept as {label!r}, but the input labels it {min(given_labels)!r}. "
        "The rows have changed since this file was made, so its decisions could land on the wrong ones"
    )


def _renamed(lines: Sequence[Line], data: Rows, classes: Collection[str]) -> dict[str, str]:
    """Those of `data.former_names` that `lines` use. Finding them takes time, so only a strange name is a reason to."""
    used = {name for line in lines for name in line.decision[:4]} - {"", *classes}
    strange = used.difference(data.ids)
    if any(line.decision.digest for line in lines):
        strange = strange.difference(data.digests)
    today = data.former_names() if strange else {}
    return {name: today[name] for name in strange if name in today}


def _with_names(line: Line, renamed: Mapping[str, str]) -> Line:
    names = ("id", "label", "given_label", "digest")
    changed: dict[str, Any] = {name: renamed[old] for name in names if (old := getattr(line.decision, name)) in renamed}
    return line._replace(decision=line.decision._replace(**changed))


def match_file(path: Path, data: Rows, classes: Collection[str], *, strict: bool = True) -> Review:
    """Read one file of decisions, and find their rows.

    Args:
        path: The file.
        data: The rows as they are now.
        classes: The labels that a decision may give.
        strict: Whether to refuse a label that is not in `classes`. Otherwise its decision counts as unmatched.

    Returns:
        The decisions. Those that found a row now carry its present id, given label and digest.
    """
    lines = decisions_file.read(path)
    renamed = _renamed(lines, data, classes)
    lines = [_with_names(line, renamed) for line in lines]
    rows = _find_rows([line.decision for line in lines], data)
    find_class = _name_finder(classes, str.casefold)
    given_labels: dict[str, set[str]] = {data.ids[row]: set() for row in rows if row is not None}
    for name, given in zip(data.ids, data.labels, strict=True):
        if name in given_labels:  # a list may hold one file twice, under two labels
            given_labels[name].add(given)

    review = Review(renamed=renamed)
    for line, row in zip(lines, rows, strict=True):
        label = NO_CLASS if line.decision.label == NO_CLASS else find_class(line.decision.label)
        try:
            if row is not None and label is None and strict:
                require_known("class", line.decision.label, sorted(classes))
            if row is None or label is None:
                review.unmatched.append(line.decision)
                continue
            name = data.ids[row]
            _check_kept_label(line, label, given_labels[name])
            now = line.decision._replace(id=name, label=label, given_label=data.labels[row], digest=data.digests[row])
            require(review.decided.setdefault(name, now).label == label, f"{name!r} has two different decisions")
        except InputError as error:
            raise InputError(f"{path}, line {line.number}: {error}") from None
    return review


def _merge(reviews: dict[Path, Review]) -> Review:
    """Rows on which all files agree are decided. The others are left for a person to settle."""
    by_id: dict[str, dict[Path, Decision]] = defaultdict(dict)
    for path, review in reviews.items():
        for name, decision in review.decided.items():
            by_id[name][path] = decision
    merged = Review(unmatched=[decision for review in reviews.values() for decision in review.unmatched])
    for name, by_file in by_id.items():
        if len({decision.label for decision in by_file.values()}) == 1:
            merged.decided[name] = max(by_file.values(), key=lambda decision: decision.decided_at)
        else:
            merged.disagreements[name] = [Answer(str(path), decision.label) for path, decision in by_file.items()]
    return merged


def _warn_of_disagreements(disagreements: dict[str, list[Answer]], most: int = 5) -> None:
    lines = [f"rows on which the files of decisions disagree, which stay undecided: {len(disagreements):,}"]
    for name, answers in list(disagreements.items())[:most]:
        said = ", ".join(f"{repr(answer.label) if answer.label else 'no class'} in {answer.file}" for answer in answers)
        lines.append(f"  {name!r}: {said}")
    if len(disagreements) > most:
        lines.append("  an audit lists them all, in summary.json and on its page")
    warn("\n".join(lines))


def load(paths: Sequence[Path], data: Rows) -> Review:
    """Read the files given as `--verified`, and warn of each decision that cannot be used.

    Args:
        paths: Any number of files.
        data: The rows as they are now.

    Returns:
        Their decisions, merged.
    """
    classes = set(data.labels) - {""}
    reviews = {path: match_file(path, data, classes) for path in paths}
    for path, review in reviews.items():
        lost = [decision.id for decision in review.unmatched]
        require(review.decided or not lost, f"no decision in {path} is about a row of this input: {listed(lost, 1)}")
        if lost:
            warn(f"decisions in {path} whose rows are gone or have changed, which are not used: {listed(lost)}")
    merged = _merge(reviews)
    if merged.disagreements:
        _warn_of_disagreements(merged.disagreements)
    return merged


def reminder(folder: Path, verified: Collection[Path]) -> str:
    """A line that says how to use the decisions in an audit's `folder`, or "" if there are none or they were used."""
    path = folder / FILE_NAME
    if not path.is_file() or path.resolve() in {each.resolve() for each in verified}:
        return ""
    return f"The decisions in {path} were kept but not used. To use them, add --verified {shlex.quote(str(path))}"
