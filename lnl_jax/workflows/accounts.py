"""What the commands say when they are done, as lines of text."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lnl_jax.data.dataset import listed

if TYPE_CHECKING:
    from lnl_jax.workflows.apply import Mended

MOST_CLASSES_SHOWN = 30
MEANINGS = {
    "keep": "the label is probably right",
    "relabel": "probably of the suggested class",
    "unknown": "probably of no class",
    "unsure": "worth a look",
    "unreadable": "listed in summary.json",
    "left_out": "by a person's decision",
}


def _how_many_wrong(summary: dict[str, Any], folder: Path) -> list[str]:
    estimate, (low, high), spot_check = summary["noise_rate"], summary["noise_rate_range"], summary["spot_check"]
    if high is not None:
        still_open = spot_check["rows"] - spot_check["answered"]
        more = f"  more rows have joined it; answer them in the review, or in {folder / 'spot_check_more.csv'}"
        return [
            f"{low:.1%} to {high:.1%} of the labels are wrong, probably {estimate:.1%}: "
            f"a 95% range from {spot_check['answered']} answers of the spot check",
            *([more] if spot_check["topped_up_to"] and still_open else []),
        ]
    found = "the audit cannot tell how many labels are wrong"
    if estimate is not None:
        found = f"at least {low:.1%} of the labels are wrong; our estimate, which may be far off, is {estimate:.1%}"
    advice = f"to settle it, answer the {spot_check['rows']} random rows of the spot check, which the review opens on"
    hard = "  the labels may also be hard to predict, and not wrong; nothing but a person's answers can tell"
    return [
        found,
        *([hard] if summary["may_be_hard"] else []),
        f"  {advice}",
        f"  or fill in the column 'label' of {folder / 'spot_check.csv'}, and give it as --verified",
    ]


def of_labels(summary: dict[str, Any], folder: Path) -> list[str]:
    """What the audit in `folder` found of the labels."""
    lines = [f"{summary['rows']:,} rows in {len(summary['classes']):,} classes", *_how_many_wrong(summary, folder)]
    counts = {verdict: count for verdict, count in summary["verdicts"].items() if count or verdict != "left_out"}
    lines += [f"{verdict:10} {count:9,}  {MEANINGS[verdict]}" for verdict, count in counts.items()]
    changes = summary["changes"]
    if changes["rows"]:
        lines.append(
            f"of the audit's {changes['rows']:,} changes, about {changes['expected_right']:,} "
            f"are expected to be right, and {changes['expected_spoiled']:,} to spoil a right label"
        )
    for pair in summary["confused_pairs"][:3]:
        lines.append(f"labelled {pair['given']!r} but probably {pair['true']!r}: about {pair['rows']:,}")
    for pair in summary["misnamed_classes"]:
        lines.append(f"the whole class {pair['given']!r} looks like {pair['true']!r}; its name may be wrong")
    if summary["doubted_decisions"]:
        lines.append(f"decisions that look like slips, and hold all the same: {listed(summary['doubted_decisions'])}")
    if summary["annotators"]:
        lines.append(f"{summary['annotators']:,} annotators are rated in {folder / 'annotators.csv'}")
    if summary["names_would_help"]:
        lines.append("with so few images a class, try --backbone siglip, which also judges by the classes' names")
    return lines


def of_input(summary: dict[str, Any], folder: Path) -> list[str]:
    """What an audit found of the splits and the copies."""
    lines = []
    for name, split in summary["splits"].items():
        flagged = sum(split["verdicts"].get(verdict, 0) for verdict in ("relabel", "unknown", "unsure"))
        lines.append(f"split {name!r}: {split['rows']:,} rows, {split['labelled']:,} labelled, {flagged:,} flagged")
    if summary["unlabelled"]:
        lines.append(f"rows without a label: {summary['unlabelled']:,}; {folder / 'audit.csv'} suggests one for each")
    copies = summary["copies"]
    if copies["groups"]:
        lines.append(
            f"groups of copies: {copies['groups']:,}, with {copies['rows']:,} rows; see {folder / 'copies.csv'}"
        )
    if copies["groups_across_splits"]:
        lines.append(
            f"  groups that cross splits: {copies['groups_across_splits']:,}; "
            f"held-out rows that leak from the training split: {copies['leaked_rows']:,}"
        )
    if summary["conflicts"]:
        lines.append(f"sets of copies with conflicting labels: {len(summary['conflicts']):,}")
    for flaw, count in Counter(each["flaw"] for each in summary["flaws"]).items():
        lines.append(f"images that look {flaw}: {count:,}; listed in summary.json")
    return lines


def _of_test(result: dict[str, Any]) -> list[str]:
    splits = " and ".join(map(repr, result["test_splits"]))
    rows = f"{result['test_rows']:,} rows" + (f" of the split {splits}" if splits else "")
    lines = [f"test accuracy {result['test_accuracy']:.1%} on {rows}, against their labels as given"]
    if result["test_accuracy_without_leaks"] is None:
        lines.append("  all of them are copies of training rows, so this leak leaves nothing to judge the model by")
    elif result["leaked_test_rows"]:
        lines.append(
            f"  {result['test_accuracy_without_leaks']:.1%} without the {result['leaked_test_rows']:,} "
            "leaked rows, which are copies of training rows"
        )
    return lines


def _of_cross_validation(report: dict[str, Any]) -> list[str]:
    return [
        f"cross-validated accuracy {report['accuracy']:.1%} on {report['rows']:,} training rows, "
        "against their labels as given, wrong ones too",
        f"  against the true classes the audit expects {report['expected_true_accuracy']:.1%}, which may be too high",
    ]


def _of_classes(classes: dict[str, dict[str, Any]]) -> list[str]:
    """A table of precision and recall. Of many classes, it shows those with the lowest recall."""
    names = [name for name, figures in classes.items() if figures["rows"]]
    others = []
    if len(names) > MOST_CLASSES_SHOWN:
        others = [f"  the other {len(names) - MOST_CLASSES_SHOWN:,} classes have a higher recall; see result.json"]
        names = sorted(names, key=lambda name: classes[name]["recall"])[:MOST_CLASSES_SHOWN]
    lines = ["     rows  precision  recall  class"]
    for name in names:
        figures = classes[name]
        precision = "-" if figures["precision"] is None else f"{figures['precision']:.1%}"
        lines.append(f"{figures['rows']:9,}  {precision:>9}  {figures['recall']:6.1%}  {name!r}")
    return lines + others


def of_training(result: dict[str, Any], folder: Path) -> list[str]:
    """What training did, from the content of `result.json`."""
    lines = [f"distrusted {result['distrusted']:,} of {result['rows']:,} rows: see {folder / 'distrusted.csv'}"]
    if "method_noise_rate" in result:
        lines.append(
            f"{result['config']['method']} went by a noise rate of {result['method_noise_rate']:.0%}; "
            "to give another, add --set assumed_noise_rate=RATE"
        )
    parts = sorted(result["model"].items(), key=lambda part: -part[1])
    lines.append("the model goes by: " + ", ".join(f"{name} {share:.0%}" for name, share in parts))
    report = result["report"]
    if report is None:
        return [*lines, "the model was not scored, since no rows could be held out; to score it, give --test"]
    lines += _of_test(result) if report["scored_on"] == "test" else _of_cross_validation(report)
    lines.append(f"  always the commonest class: {report['commonest_class_accuracy']:.1%}")
    lines.append(f"  plain {report['plain_classifier']} on the labels as given: {report['plain_accuracy']:.1%}")
    lines += _of_classes(report["classes"])
    return [*lines, f"for a confusion matrix and a reliability plot, see {folder / 'report-*.png'}"]


def of_mending(mended: "Mended") -> list[str]:
    """What `apply` did."""
    of_rows = [change for change in mended.changes if not change.change.endswith("companion")]
    counts = Counter(change.change for change in of_rows)
    by_person = sum(change.decided_by == "person" for change in of_rows)
    blanked = f", {counts['clear']:,} blanked" if counts["clear"] else ""
    done = (
        f"{counts['relabel']:,} rows relabelled{blanked} and {counts['remove'] + counts['leave out']:,} left out, "
        f"{by_person:,} of these by a person's decision; see {mended.changes_path}"
    )
    lines = [f"wrote {mended.path}: {done}"]
    if mended.consensus_paths:
        lines = [
            f"wrote {mended.path}, which keeps every answer as it was given",
            f"wrote {', '.join(map(str, mended.consensus_paths))}, with one label for each item: {done}",
        ]
    if mended.leaks_left:
        lines.append(f"groups of copies that still leak between splits: {mended.leaks_left:,}; see --leave-out leaks")
    elif counts["leave out"] and any(change.split for change in of_rows):
        lines.append("no leak between splits remains")
    if mended.held_out_spared:
        lines.append(
            f"rows outside the training split that the audit doubts, but that are left for a person to decide: "
            f"{mended.held_out_spared:,}; --include-held-out changes them too"
        )
    return lines
