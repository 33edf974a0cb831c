"""The content of a page that 0.4.0 wrote, as today's code reads it."""

from typing import Any

from lnl_jax.data.splits import Role, role_of
from lnl_jax.review.decisions_file import Decision

OTHER_FILE = "another file"


def _decisions(entries: list[list[Any]]) -> list[Decision]:
    """Each entry ends by saying whether it is from another file than the folder's own."""
    return [Decision(*entry[:5])._replace(source=OTHER_FILE if entry[-1] else "") for entry in entries]


def from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """Format 1 listed disputes apart from decisions, and did not say which rows the audit would change."""
    row_of = {name: row for row, name in enumerate(content["id"])}
    answers = _decisions(content["decided"])
    said = {(each.id, each.label) for each in answers}
    for name, of_files in content["disagreements"]:
        digest = content["digest"][row_of[name]]
        answers += [Decision(name, label, "", digest, 0, file) for file, label in of_files if (name, label) not in said]

    decided = {each.id for each in answers}
    splits = content["split"] or [""] * len(content["id"])
    changing = {content["verdicts"].index(verdict) for verdict in ("relabel", "unknown")}
    rows = enumerate(zip(content["id"], content["verdict"], content["given"], strict=True))
    changed = [
        row
        for row, (name, verdict, given) in rows
        if verdict in changing and given >= 0 and name not in decided and role_of(splits[row]) is Role.TRAINING
    ]
    return content | {
        "dataset": content["stamp"],
        "earlierStamps": [content["stamp"]],
        "answers": answers,
        "unmatched": _decisions(content["unmatched"]),
        "estimate": content["estimate"] | {"toppedUp": 0},
        "auditChanges": {"rows": changed, "offPage": 0},
    }
