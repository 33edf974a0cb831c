"""The decisions that stand when an audit is applied. Files say what is decided, and never the audit's own record."""

from pathlib import Path
from typing import NamedTuple

from lnl_jax.data.dataset import Dataset, listed
from lnl_jax.errors import warn
from lnl_jax.review import decisions, report, store
from lnl_jax.review.decisions_file import FILE_NAME, Decision
from lnl_jax.workflows.audit_folder import Record


class Standing(NamedTuple):
    """What people have decided.

    Attributes:
        labels: The answer on each decided id, as `Review.labels` has it.
        disputed: The ids on which files disagree.
        files: The files that were read.
    """

    labels: dict[str, str]
    disputed: set[str]
    files: list[Path]


def _withdrawn_in_review(folder: Path, labels: dict[str, str], data: Dataset) -> set[str]:
    """Those of `labels` that the folder's own file has held, and no longer does. A review changes only that file."""
    if not labels or not (folder / report.REPORT_NAME).is_file():
        return set()
    content = report.read(folder / report.REPORT_NAME).content
    holds_all = store.has_adopted(folder, content)
    on_page = (Decision(*fields) for fields in content["answers"])
    held = {each.id for each in on_page if holds_all or not each.source}
    own_file = folder / FILE_NAME
    now = decisions.match_file(own_file, data, set(data.labels), strict=False).labels if own_file.is_file() else {}
    return {name for name in held & labels.keys() if now.get(name) != labels[name]}


def decisions_now(folder: Path, record: Record, verified: list[Path], data: Dataset) -> Standing:
    """The decisions in the files `verified` or, without any, in those that the audit in `folder` was given."""
    if verified:
        given = {path.resolve() for path in verified}
        if unused := [str(path) for path in record.verified if path.is_file() and path.resolve() not in given]:
            warn(f"the audit also had the decisions in {listed(unused)}; they count only if --verified names them too")
        review = decisions.load(verified, data)
        return Standing(review.labels, set(review.disputed), verified)

    files = [path for path in record.verified if path.is_file()]
    if gone := [str(path) for path in record.verified if path not in files]:
        warn(
            f"files of decisions that the audit had, and that are gone, so their rows stay as they are: {listed(gone)}"
        )
    if record.unfiled:
        warn("this audit does not say which files its decisions came from; if they have changed, give --verified")
    review = decisions.load(files, data)
    labels = record.unfiled | review.labels
    withdrawn = _withdrawn_in_review(folder, labels, data)
    labels = {name: label for name, label in labels.items() if name not in withdrawn}
    return Standing(labels, set(review.disputed) | withdrawn, files)
