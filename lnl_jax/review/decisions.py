"""Matching a person's decisions to the rows of a dataset, and merging those of several files."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from lnl_jax.data.dataset import canonical, listed
from lnl_jax.data.identity import Mark, Rows, find_rows
from lnl_jax.errors import InputError, require, require_known, warn
from lnl_jax.review import decisions_file
from lnl_jax.review.decisions_file import CANNOT_TELL, FILE_NAME, LEFT_OUT, NO_CLASS, WORD_OF_ANSWER, Decision, Line
from lnl_jax.review.renaming import new_class_names


def agreed(answers: Iterable[str]) -> str | None:
    """What several people's answers on one row come to, or None if they are disputed. `page/answers.js` agrees.

    Leaving a row out contradicts no label, and neither does one who cannot tell.
    """
    distinct = set(answers)
    if LEFT_OUT in distinct:
        return LEFT_OUT
    claims = distinct - {CANNOT_TELL}
    return None if len(claims) > 1 else min(claims, default=CANNOT_TELL)


@dataclass(frozen=True)
class Review:
    """What people have decided about a dataset.

    Attributes:
        matched: The decisions on its rows, the withdrawn ones too. Each has the id that its row has now.
        unmatched: The decisions whose row, or whose class, is not in the dataset.
        renamed: Today's ids, labels and digests for those in the files that an earlier release had misread.
        new_classes: Today's name of each class that has been renamed or merged.
    """

    matched: list[Decision] = field(default_factory=list)
    unmatched: list[Decision] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    new_classes: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, labels: Mapping[str, str]) -> "Review":
        """The review in which each id has that answer."""
        return cls([Decision(name, label, "", "", 0) for name, label in labels.items()])

    @cached_property
    def answers(self) -> dict[str, list[Decision]]:
        """By id, the decisions that nobody has withdrawn, each only once."""
        withdrawn = {each.identity for each in self.matched if each.is_withdrawn}
        by_id: dict[str, dict[tuple[str, int], Decision]] = defaultdict(dict)
        for each in self.matched:
            if each.identity not in withdrawn:
                by_id[each.id].setdefault((each.label, each.decided_at), each)
        return {name: list(distinct.values()) for name, distinct in by_id.items()}

    @cached_property
    def labels(self) -> dict[str, str]:
        """The answer on each id that is not disputed: its true label, or one of `WORD_OF_ANSWER`."""
        outcomes = {name: agreed(each.label for each in answers) for name, answers in self.answers.items()}
        return {name: label for name, label in outcomes.items() if label is not None}

    @cached_property
    def true_labels(self) -> dict[str, str]:
        """Those of `labels` that say what a row is, with "" for a row of no class."""
        return {name: label for name, label in self.labels.items() if label not in (LEFT_OUT, CANNOT_TELL)}

    @property
    def left_out(self) -> set[str]:
        """The ids of the rows that nothing may learn from."""
        return {name for name, label in self.labels.items() if label == LEFT_OUT}

    @property
    def disputed(self) -> dict[str, list[Decision]]:
        """The answers on each id that people decide differently."""
        return {name: answers for name, answers in self.answers.items() if name not in self.labels}

    @property
    def spared(self) -> set[str]:
        """The ids of the rows that people have looked at without settling them. The audit must not change those."""
        return self.answers.keys() - self.true_labels.keys() - self.left_out

    @property
    def found_nothing_wrong(self) -> bool:
        """Every decision is known to have kept the label that it met, so applying them would have changed nothing."""
        claims = (each for each in (*self.matched, *self.unmatched) if each.label not in (LEFT_OUT, CANNOT_TELL))
        return all(each.is_withdrawn or each.label == each.given_label != "" for each in claims)

    def summary(self) -> dict[str, Any]:
        """The decisions that could not be used, as entries of `summary.json`."""
        lost = (each for each in self.unmatched if not each.is_withdrawn)
        return {
            "unmatched_decisions": [{"id": each.id, "label": each.class_name} for each in lost],
            "disagreements": [
                {"id": name, "answers": [{"file": each.source, "label": each.class_name} for each in answers]}
                for name, answers in self.disputed.items()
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
    given_labels: dict[tuple[str, str], str] = {}  # several lines on one row must seek it as one
    for each in decisions:
        given_labels[each.id, each.digest] = given_labels.get((each.id, each.digest)) or each.given_label
    marks = [Mark(each.id, each.digest, given_labels[each.id, each.digest]) for each in decisions if each.digest]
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
    used = {name for line in lines for name in line.decision[:4]} - {*WORD_OF_ANSWER, *classes}
    strange = used.difference(data.ids)
    if any(line.decision.digest for line in lines):
        strange = strange.difference(data.digests)
    today = data.former_names() if strange else {}
    return {name: today[name] for name in strange if name in today}


def _with_names(line: Line, renamed: Mapping[str, str], names: Sequence[str]) -> Line:
    changed: dict[str, Any] = {name: renamed[old] for name in names if (old := getattr(line.decision, name)) in renamed}
    return line._replace(decision=line.decision._replace(**changed))


def match_file(path: Path, data: Rows, classes: Collection[str], *, strict: bool = True) -> Review:
    """Read one file of decisions, and find their rows.

    Args:
        path: The file.
        data: The rows as they are now.
        classes: The labels that a decision may give.
        strict: Whether to refuse a label that is not in `classes`, unless it was a class once. Otherwise its decision
            counts as unmatched.

    Returns:
        The decisions. Those that found a row now carry its present id and digest.
    """
    lines = decisions_file.read(path)
    renamed = _renamed(lines, data, classes)
    lines = [_with_names(line, renamed, ("id", "label", "given_label", "digest")) for line in lines]
    rows = _find_rows([line.decision for line in lines], data)
    new_classes = new_class_names([line.decision for line in lines], rows, data, classes)
    lines = [_with_names(line, new_classes, ("label", "given_label")) for line in lines]
    were_classes = {line.decision.given_label for line in lines}
    find_class = _name_finder(classes, str.casefold)
    given_labels: dict[str, set[str]] = {data.ids[row]: set() for row in rows if row is not None}
    for name, given in zip(data.ids, data.labels, strict=True):
        if name in given_labels:  # a list may hold one file twice, under two labels
            given_labels[name].add(given)

    review = Review(renamed=renamed, new_classes=new_classes)
    own_answers: dict[str, str] = {}
    for line, row in zip(lines, rows, strict=True):
        decision = line.decision
        label = find_class(decision.label) if decision.class_name else decision.label
        is_typed = not decision.decided_at and decision.label not in were_classes
        try:
            if row is not None and label is None and strict and is_typed:
                require_known("class", decision.label, sorted(classes))
            if row is None or label is None:
                review.unmatched.append(decision)
                continue
            name = data.ids[row]
            _check_kept_label(line, label, given_labels[name])
            if not decision.source and not decision.is_withdrawn:
                require(own_answers.setdefault(name, label) == label, f"{name!r} has two different decisions")
        except InputError as error:
            raise InputError(f"{path}, line {line.number}: {error}") from None
        review.matched.append(decision._replace(id=name, label=label, digest=data.digests[row]))
    return review


def merge(reviews: Mapping[Path, Review]) -> Review:
    """The decisions of several files together, each with the name of its file as its source unless it has one."""
    names = [path.name for path in reviews]
    merged = Review()
    for path, review in reviews.items():
        source = path.name if names.count(path.name) == 1 else str(path)
        merged.matched.extend(each._replace(source=each.source or source) for each in review.matched)
        merged.unmatched.extend(each._replace(source=each.source or source) for each in review.unmatched)
        merged.renamed.update(review.renamed)
    return merged


def _warn_of_disputes(disputed: dict[str, list[Decision]], most: int = 5) -> None:
    lines = [f"rows on which the files of decisions disagree, which stay undecided: {len(disputed):,}"]
    for name, answers in list(disputed.items())[:most]:
        words = {NO_CLASS: "no class", CANNOT_TELL: "cannot tell"}
        said = ", ".join(f"{words.get(each.label, repr(each.label))} in {each.source}" for each in answers)
        lines.append(f"  {name!r}: {said}")
    if len(disputed) > most:
        lines.append("  an audit lists them all, in summary.json and on its page")
    warn("\n".join(lines))


def _warn_of_changes(path: Path, review: Review, classes: Collection[str]) -> None:
    for old, new in review.new_classes.items():
        warn(f"the class {old!r} in {path} is now called {new!r}, and its decisions follow it")
    lost = [each for each in review.unmatched if not each.is_withdrawn]
    if gone := sorted({each.class_name for each in lost} - {"", *classes}):
        ids = listed(each.id for each in lost if each.class_name in gone)
        warn(f"decisions in {path} that name a class which is gone, {listed(gone)}, and are not used: {ids}")
    if others := [each.id for each in lost if each.class_name not in gone]:
        require(review.matched, f"no decision in {path} is about a row of this input: {listed(others, 1)}")
        warn(f"decisions in {path} whose rows are gone or have changed, which are not used: {listed(others)}")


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
        _warn_of_changes(path, review, classes)
    merged = merge(reviews)
    if merged.disputed:
        _warn_of_disputes(merged.disputed)
    return merged


def reminder(folder: Path, verified: Collection[Path]) -> str:
    """A line that says how to use the decisions in an audit's `folder`, or "" if there are none or they were used."""
    path = folder / FILE_NAME
    if not path.is_file() or path.resolve() in {each.resolve() for each in verified}:
        return ""
    return f"The decisions in {path} were kept but not used. To use them, add --verified {shlex.quote(str(path))}"
