"""The audit: read, encode, judge, and only then write."""

import os
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from lnl_jax import encoders
from lnl_jax.data import corrected, readers
from lnl_jax.data.dataset import Dataset, Kind
from lnl_jax.data.options import Columns, ReadingFlags
from lnl_jax.data.readers import Input
from lnl_jax.data.splits import Role
from lnl_jax.encoders import Encoded
from lnl_jax.errors import require, require_known
from lnl_jax.posterior.findings import Findings
from lnl_jax.review import report
from lnl_jax.review.decisions import Review
from lnl_jax.runtime import files
from lnl_jax.workflows import audit_folder, leaks, prepare, results
from lnl_jax.workflows.audit_folder import SPOT_CHECKS
from lnl_jax.workflows.exports import EXPORTS
from lnl_jax.workflows.judging import Judgement, judge
from lnl_jax.workflows.prepare import PathLike, Verified
from lnl_jax.workflows.results import AuditResult

OUTPUTS = ("audit.csv", "labels.csv", "copies.csv", *SPOT_CHECKS, "summary.json", "report.html")
FEW_ROWS_A_CLASS = 100  # with fewer, the labels alone teach a head too little to judge them well


@dataclass(frozen=True)
class _Audit:
    """All that an audit found, before anything is written."""

    data: Dataset
    review: Review
    encoded: Encoded
    judgement: Judgement

    @property
    def copies(self) -> list[np.ndarray]:
        return self.judgement.case.copies


def _splits_summary(data: Dataset, findings: Findings) -> dict[str, Any]:
    splits = np.array(data.splits or [], object)
    summary = {}
    for name in dict.fromkeys(data.splits or ()):
        is_labelled = (splits == name) & (findings.given_label != "")
        summary[name] = {
            "rows": int((splits == name).sum()),
            "labelled": int(is_labelled.sum()),
            "verdicts": dict(Counter(findings.verdict[is_labelled].tolist())),
        }
    return summary


def _summary_of_input(done: _Audit) -> dict[str, Any]:
    """The entries of `summary.json` that are not about the labels' truth."""
    data, case = done.data, done.judgement.case
    is_small = len(case.rows) < FEW_ROWS_A_CLASS * len(case.class_names)
    return {
        "kind": data.kind.value,
        "unlabelled": data.labels.count(""),
        "splits": _splits_summary(data, done.judgement.findings),
        "copies": leaks.summary(data, leaks.without(done.copies, done.judgement.findings.verdict == "left_out")),
        "flaws": [{"id": data.ids[row], "flaw": flaw} for row, flaw in sorted(done.encoded.flaws.items())],
        "names_would_help": data.kind is Kind.IMAGES and is_small and not done.encoded.name_embeddings,
        **done.review.summary(),
    }


def _corrected_labels(data: Dataset, findings: Findings, review: Review) -> dict[int, str]:
    """The label that `labels.csv` gives each row that it lists. Rows of no class and unreadable ones are left out.

    Outside the training split only a person changes a row: a test set that a model had corrected would flatter models.
    """
    decided = review.labels
    is_protected = ~data.in_role(Role.TRAINING) & np.array([name not in decided for name in data.ids])
    verdict = np.where(is_protected & (findings.verdict != "unreadable"), "keep", findings.verdict)
    names = np.where(verdict == "relabel", findings.suggested_label, findings.given_label)
    is_listed = np.isin(verdict, ("keep", "relabel", "unsure")) & (names != "")
    # Of an image that the input lists twice, the more credible row comes last, and stays.
    row_of_id = {data.ids[row]: row for row in findings.order[is_listed[findings.order]].tolist()}
    return {row: names[row] for row in row_of_id.values()}


def _write(done: _Audit, staging: Path, folder: Path, export: Collection[str], *, quiet: bool) -> None:
    """Write the audit's files into `staging`. Their paths start from `folder`, where they will stand."""
    data, review, findings = done.data, done.review, done.judgement.findings
    results.write_rows(staging / "audit.csv", data, findings, review.labels, findings.order)
    corrected.write(staging / "labels.csv", folder, data, _corrected_labels(data, findings, review))
    leaks.write_copies(staging / "copies.csv", data, done.copies)
    results.write_spot_check(staging / SPOT_CHECKS[0], folder, data, findings.spot_check)
    still_open = np.array([row for row in findings.spot_check if data.ids[row] not in review.answers], int)
    if findings.summary["spot_check"]["topped_up_to"] and len(still_open):
        results.write_spot_check(staging / SPOT_CHECKS[1], folder, data, still_open)
    if findings.annotators:
        results.write_annotators(staging / "annotators.csv", findings.annotators)
    files.write_json(staging / "summary.json", findings.summary)
    page = report.render(
        folder,
        data,
        done.encoded.main_part,
        findings,
        review,
        copies=done.copies,
        flaws=done.encoded.flaws,
        quiet=quiet,
    )
    files.write_text(staging / "report.html", page)
    for name in export:
        EXPORTS[name].write(staging, folder, data, done.judgement)


def _check_folder(folder: Path, data: Dataset, export: Collection[str], verified: list[Path]) -> None:
    names = [*OUTPUTS, *(EXPORTS[name].file for name in export), *(["annotators.csv"] if data.annotations else [])]
    prepare.protect_inputs(data.origins, [folder / name for name in names])
    # A person may well write their answers into spot_check.csv, which then stays. These two must be written anew.
    prepare.protect_inputs(verified, [folder / "audit.csv", folder / "labels.csv"])
    audit_folder.check(folder, names, verified)


def _record(
    data: Dataset, verified: list[Path], backbone: str | Path | None, options: dict[str, Any]
) -> audit_folder.Record:
    """What `apply` and the review server need to read the input again, from any working folder."""
    if backbone is not None:
        options = options | {"backbone": os.path.abspath(backbone) if os.path.isdir(backbone) else str(backbone)}
    verified = [path.resolve() for path in verified]
    if not data.origins:
        return audit_folder.Record(None, options, "", verified)
    return audit_folder.Record(data.origins[0].resolve(), options, audit_folder.fingerprint(data), verified)


def audit(
    source: Input,
    out: PathLike | None = None,
    *,
    verified: Verified = None,
    export: Collection[str] = (),
    max_noise: float | None = None,
    backbone: str | Path | None = None,
    image_size: int = prepare.DEFAULT_IMAGE_SIZE,
    seed: int = 0,
    quiet: bool = False,
    columns: Columns = Columns(),
    **reading: Unpack[ReadingFlags],
) -> AuditResult:
    """Find the wrong labels, the rows of no class and the copies in a dataset.

    Args:
        source: A folder, a table or an npz; a DataFrame or a Hugging Face dataset; or a dict of arrays or columns.
        out: The folder to write the results to. Without one, nothing is written.
        verified: A file of a person's decisions, or a list of such files.
        export: Also write each row's "weights" and soft label, or the findings for "cleanlab" or "fiftyone".
        max_noise: A share of wrong labels. `summary["too_noisy"]` then says whether more are surely wrong.
        backbone: The name or folder of the pretrained network that embeds images or texts.
        image_size: The side, in pixels, of the square that an image backbone sees.
        seed: Decides how rows are divided into folds.
        quiet: Show no progress.
        columns: How to read `source`, as one value.
        **reading: How to read `source`, by the names of the flags, such as `label_column` or `root`.

    Returns:
        A verdict on every row, and a summary.

    Raises:
        InputError: If the input or an option is wrong, or writing to `out` would lose something.
    """
    export = [export] if isinstance(export, str) else list(dict.fromkeys(export))
    for name in export:
        require_known("export", name, EXPORTS)
    require(out is not None or not export, "exports need an output folder")
    require(max_noise is None or 0 <= max_noise <= 1, f"--max-noise must be a share from 0 to 1, not {max_noise}")
    folder = None if out is None else prepare.output_path(out)
    columns = columns.with_flags(reading)

    data = readers.read(source, columns)
    require("fiftyone" not in export or data.pictures is not None, "the FiftyOne export needs images")
    review = prepare.check(data, verified, seed)
    spared = prepare.verified_paths(verified)
    if folder:
        _check_folder(folder, data, export, spared)
        options = {"export": export, "max_noise": max_noise, "image_size": image_size, "seed": seed}
        record = _record(data, spared, backbone, columns.as_flags() | options)
    encoder = encoders.choose(data, backbone, image_size)
    prepare.announce_columns(data, encoder, quiet=quiet)

    encoded = encoders.encode(encoder, data, quiet=quiet)
    judgement = judge(data, encoded, review, seed=seed, quiet=quiet)
    done = _Audit(data, review, encoded, judgement)
    summary = judgement.findings.summary
    summary |= _summary_of_input(done) | {"columns": prepare.column_roles(data, encoder)}
    if max_noise is not None:
        summary["too_noisy"] = bool(summary["noise_rate_range"][0] > max_noise)

    if folder:
        with audit_folder.replacing_audit(folder, record, spared) as staging:
            _write(done, staging, folder, export, quiet=quiet)
    return results.audit_result(data, judgement.findings, review.labels, done.copies)
