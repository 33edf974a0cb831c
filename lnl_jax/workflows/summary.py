"""What an audit found of the labels as a whole: the first entries of `summary.json`, and the annotators' ratings."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lnl_jax.data.dataset import Dataset
from lnl_jax.encoders import Encoded
from lnl_jax.posterior import UNVERIFIED, Posterior, counting, crowd, verdicts
from lnl_jax.posterior.findings import FORMAT, VERDICTS, Annotator, Findings
from lnl_jax.workflows.gathering import Case

MOST_CONFUSED_PAIRS = 20
HARD_SHARE = 0.1  # of the rows; if so many more labels may be right than is estimated, the summary says so


def annotators(case: Case, inferred: Posterior) -> list[Annotator]:
    """Each annotator's rating, the least accurate first."""
    if case.evidence.answers is None:
        return []
    rated = []
    for number, rating in crowd.rate(case.evidence.answers, inferred.truth).items():
        if number < len(case.annotators):
            confusions = [(case.class_names[said], case.class_names[true], n) for said, true, n in rating.confusions]
            rated.append(Annotator(case.annotators[number], rating.answers, float(rating.accuracy), confusions))
    return sorted(rated, key=lambda annotator: annotator.accuracy)


def _how_many_wrong(case: Case, inferred: Posterior, findings: Findings) -> dict[str, Any]:
    evidence = case.evidence
    low, high = counting.noise_range(evidence, inferred, case.skipped)
    estimate = float(np.clip(findings.p_wrong[case.rows].mean(), low, 1 if high is None else high))
    is_answered = evidence.verified[np.searchsorted(case.rows, case.spot_check)] != UNVERIFIED
    can_estimate = inferred.informative or evidence.sample is not None or evidence.answers is not None
    return {
        "noise_rate": round(estimate, 4) if can_estimate else None,
        "noise_rate_range": [round(low, 4), None if high is None else round(high, 4)],
        "may_be_hard": bool(can_estimate and high is None and estimate - inferred.least_wrong > HARD_SHARE),
        "unknown_rate": round(float(findings.p_unknown[case.rows].mean()), 4),
        "spot_check": {
            "rows": len(case.spot_check),
            "answered": int(is_answered.sum()) if evidence.sample is None else len(evidence.sample),
            "topped_up_to": case.topped_up_to,
        },
    }


def _changes(case: Case, findings: Findings, inferred: Posterior) -> dict[str, int]:
    """How many labels the audit changes by itself, and how many of those are expected to be right before and after."""
    verdict, is_open = findings.verdict[case.rows], case.evidence.verified == UNVERIFIED
    rows = np.flatnonzero(is_open & ((verdict == "relabel") | (verdict == "unknown")))
    column_of = {name: column for column, name in enumerate([*case.class_names, ""])}
    suggested = [column_of[name] for name in findings.suggested_label[case.rows[rows]]]
    return {
        "rows": len(rows),
        "expected_right": round(float(inferred.truth[rows, suggested].sum())),
        "expected_spoiled": round(float(inferred.truth[rows, case.evidence.labels[rows]].sum())),
    }


def _per_class(case: Case, findings: Findings, *, can_estimate: bool) -> dict[str, Any]:
    labels, classes = case.evidence.labels, case.evidence.classes
    sizes = np.bincount(labels, minlength=classes)
    kept = np.bincount(labels[findings.verdict[case.rows] == "keep"], minlength=classes)
    rates = np.bincount(labels, findings.p_wrong[case.rows], classes) / np.maximum(sizes, 1)
    return {
        name: {"rows": size, "kept": kept_rows, "noise_rate": round(rate, 4) if can_estimate else None}
        for name, size, kept_rows, rate in zip(
            case.class_names, *(each.tolist() for each in (sizes, kept, rates)), strict=True
        )
    }


def _confused_pairs(names: list[str], counts: np.ndarray) -> list[dict[str, Any]]:
    """The commonest errors, from the expected rows of each true class under each label, [C + 1, C]."""
    errors = counts[:-1] * (1 - np.eye(len(names)))
    commonest = np.argsort(-errors, axis=None, kind="stable")[:MOST_CONFUSED_PAIRS]
    return [
        {"given": names[given], "true": names[true], "rows": round(errors[true, given])}
        for true, given in zip(*np.unravel_index(commonest, errors.shape), strict=True)
        if errors[true, given] >= 1
    ]


def of_labels(
    data: Dataset,
    encoded: Encoded,
    case: Case,
    inferred: Posterior,
    findings: Findings,
    decided_labels: Mapping[str, str],
) -> dict[str, Any]:
    """The entries of `summary.json` that concern the labels. docs/reference/audit-outputs.md lists them."""
    names = case.class_names
    how_many = _how_many_wrong(case, inferred, findings)
    conflicts = [case.rows[group] for group in verdicts.conflicts(case.evidence)]
    has_pairs = inferred.informative or case.evidence.answers is not None
    return {
        "format": FORMAT,
        "rows": len(data),
        "verdicts": {name: int(np.sum(findings.verdict == name)) for name in VERDICTS},
        "changes": _changes(case, findings, inferred),
        "verified": sum(name in decided_labels for name in data.ids),
        **how_many,
        "classes": _per_class(case, findings, can_estimate=how_many["noise_rate"] is not None),
        "confused_pairs": _confused_pairs(names, findings.noise_counts) if has_pairs else [],
        "misnamed_classes": [{"given": names[given], "true": names[true]} for given, true in case.misnamed.items()],
        "doubted_decisions": findings.id[case.rows[inferred.doubted]].tolist(),
        "annotators": len(findings.annotators),
        "conflicts": [
            {"ids": findings.id[rows].tolist(), "labels": findings.given_label[rows].tolist()} for rows in conflicts
        ],
        "unreadable": [{"id": data.ids[row], "reason": reason} for row, reason in encoded.problems.items()],
    }
