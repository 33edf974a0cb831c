"""Mended copies by decisions alone, without the time that an audit takes."""

import warnings
from pathlib import Path

import lnl_jax
from lnl_jax import Columns
from lnl_jax.data import readers, tables
from lnl_jax.workflows import audit_folder, leaks


def mend(source, out, labels, **flags):
    """Apply the true `labels`, by id and with "" for no class, to `source`."""
    source, out = Path(source), Path(out)
    columns = Columns().with_flags(flags)
    with warnings.catch_warnings(action="ignore"):
        data = readers.read(source, columns)
    folder = out.parent / f"audit-for-{out.name}"
    record = audit_folder.Record(source.resolve(), columns.as_flags(), audit_folder.fingerprint(data), [])
    with audit_folder.replacing_audit(folder, record, ()) as staging:
        leaks.write_copies(staging / "copies.csv", data, [])
    decided = [[name, label, "" if label else "unknown"] for name, label in labels.items()]
    tables.write_table(folder / "decisions.csv", ["id", "label", "decision"], decided)
    return lnl_jax.apply(folder, out, verified=folder / "decisions.csv", decisions_only=True)


def contents(folder):
    """Everything under `folder`: each file's bytes, and None for each folder."""
    return {
        path.relative_to(folder).as_posix(): None if path.is_dir() else path.read_bytes() for path in folder.rglob("*")
    }


def drawn_decisions(rng, given, classes):
    """Random decisions on about a third of the rows whose labels are `given`, by id. Two of each class stay."""
    spared = {name for label in classes for name in [name for name in given if given[name] == label][:2]}
    chosen = [name for name in given if name not in spared and rng.random() < 0.4]
    return {name: str(rng.choice([*classes, ""])) for name in chosen}
