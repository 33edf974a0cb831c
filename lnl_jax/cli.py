"""The `lnl` command: flags in, a short account out. Each flag is a keyword argument of the Python function."""

import argparse
import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import lnl_jax
from lnl_jax.errors import InputError, exit_code
from lnl_jax.runtime import hardware
from lnl_jax.runtime.host_flags import add_host_flags, has_several_hosts, without_host_flags

TOO_NOISY = 3  # the exit code of an audit that is over --max-noise; 1 is an error, and 2 a wrong use of flags
INPUT_HELP = "a folder of classes or splits, a table (CSV, TSV, parquet, JSON, xlsx) or an npz"


def _options(flags: argparse.Namespace) -> dict[str, Any]:
    """The flags that the user gave, as keyword arguments. Defaults live with the Python functions."""
    not_options = (
        "job",
        "input",
        "out",
        "model",
        "audit",
        "code",
        "distributed",
        "coordinator",
        "processes",
        "process",
    )
    return {name: value for name, value in vars(flags).items() if name not in not_options and value is not None}


def _reading_flags(flags: argparse.Namespace) -> list[str]:
    """The flags that a later command must repeat to read the input in the same way."""
    from lnl_jax.data.options import FIELD_OF_FLAG

    words = []
    for name, value in _options(flags).items():
        if name in (*FIELD_OF_FLAG, "backbone", "image_size"):
            words += [f"--{name.replace('_', '-')}={each}" for each in (value if isinstance(value, list) else [value])]
    return words


def _print_columns(flags: argparse.Namespace, roles: dict[str, list[str]]) -> None:
    from lnl_jax.workflows.prepare import describe_columns

    if roles and flags.quiet:  # otherwise they were announced at the start
        print(describe_columns(roles))


def _remind(folder: Path, verified: Sequence[str | Path] | None) -> None:
    from lnl_jax.review.decisions import reminder

    if line := reminder(folder, list(map(Path, verified or ()))):
        print(line)


def _audit(flags: argparse.Namespace) -> None:
    from lnl_jax.workflows import accounts

    summary = lnl_jax.audit(flags.input, flags.out, **_options(flags)).summary
    folder = Path(flags.out)
    _print_columns(flags, summary["columns"])
    print(*accounts.of_labels(summary, folder), *accounts.of_input(summary, folder), sep="\n")
    _remind(folder, flags.verified)

    own_file = folder / "decisions.csv"
    files = list(flags.verified or ())
    is_named = own_file.resolve() in {Path(each).resolve() for each in files}
    if not is_named and (own_file.is_file() or not files):
        files.append(str(own_file))
    verified = ["--verified", *files]
    print(f"\nNext, review. Then mend the data, or train. To send the page to someone, use {folder / 'report.html'}.")
    print(" ", shlex.join(["lnl", "review", flags.out]))
    print(" ", shlex.join(["lnl", "apply", flags.out, "--out", "mended", *verified]))
    print(" ", shlex.join(["lnl", "train", flags.input, *_reading_flags(flags), "--out", "model", *verified]))
    if not own_file.is_file():
        after_reviewing = f"After reviewing, give {shlex.quote(str(own_file))} to --verified instead."
        print(after_reviewing if flags.verified else "To go on without reviewing, leave out --verified.")
    if summary.get("too_noisy"):
        print(f"\nSurely more than {flags.max_noise:.1%} of the labels are wrong, which is over --max-noise.")
        flags.code = TOO_NOISY


def _review(flags: argparse.Namespace) -> None:
    lnl_jax.serve_review(flags.audit, port=flags.port, browser=flags.browser)


def _apply(flags: argparse.Namespace) -> None:
    from lnl_jax.workflows import accounts

    options = _options(flags)
    del options["quiet"]  # there is no progress to hide
    mended = lnl_jax.apply(flags.audit, flags.out, **options)
    print(*accounts.of_mending(mended), sep="\n")
    _remind(Path(flags.audit), mended.verified)


def _train(flags: argparse.Namespace) -> None:
    from lnl_jax.config import parse_assignments
    from lnl_jax.workflows import accounts, audit_folder

    options = _options(flags)
    options["settings"] = parse_assignments(flags.settings or [])
    result = lnl_jax.train(flags.input, flags.out, **options)
    _print_columns(flags, result["columns"])
    print(*accounts.of_training(result, Path(flags.out)), sep="\n")
    # Decisions on this input may be waiting in an audit beside the model.
    for marker in Path(flags.out).parent.glob(f"*/{audit_folder.MARKER}"):
        with suppress(InputError, OSError):
            if audit_folder.recall(marker.parent).source == Path(flags.input).resolve():
                _remind(marker.parent, flags.verified)
    print(f"\nNext:\n  {shlex.join(['lnl', 'predict', flags.out, 'NEW_DATA', '--out', 'predictions.csv'])}")


def _predict(flags: argparse.Namespace) -> None:
    found = lnl_jax.predict(flags.model, flags.input, flags.out, **_options(flags))
    unreadable = (found.confidence != found.confidence).sum()
    counts = f"{(found.p_unknown > 0.5).sum():,} probably of no class, {unreadable:,} unreadable"
    print(f"wrote {len(found.id):,} rows to {flags.out}: {counts}")


def _export(flags: argparse.Namespace) -> None:
    note = lnl_jax.export(flags.model, flags.out)
    print(f"wrote {flags.out}, which also holds this note:\n\n{note}")


def _example(flags: argparse.Namespace) -> None:
    path = lnl_jax.example(flags.out)
    print(f"wrote {path}: 1,797 handwritten digits. The training rows whose id ends in 0 have a wrong label.")
    print(f"\nNext:\n  {shlex.join(['lnl', 'audit', str(path), '--out', 'audit'])}")


def _add_reading(command: argparse.ArgumentParser, *, labelled: bool) -> None:
    add = command.add_argument_group("reading the input", "What is not given is found by its usual names.").add_argument
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    add("--path-column", metavar="NAME", help="the column of images or their paths")
    add("--text-column", metavar="NAME", action="append", help="the column of texts; repeat it to join several")
    add("--id-column", metavar="NAME", help="the column that names each row in the outputs")
    add("--ignore-columns", metavar="NAME", help="columns to leave out", **several)
    add("--root", metavar="DIR", help="where a table's relative paths start (default: its folder)")
    add("--encoding", metavar="NAME", help="the encoding of text files that are not Unicode, such as cp1250")
    add("--decimal", choices=["point", "comma"], help="the mark before a number's fraction, if the cells do not tell")
    add("--dates", choices=["day-first", "month-first"], help="how to read 01/06/2021, if the cells do not tell")
    if labelled:
        add("--keep-columns", metavar="NAME", help="columns to use as features in any case", **several)
        add(
            "--group-column",
            metavar="NAME",
            help="rows that share its value, as of one patient, never judge each other",
        )
        add("--label-column", metavar="NAME", help="the column of labels")
        add("--split-column", metavar="NAME", help="the column that says train, validation or test")
        add("--annotator-column", metavar="NAME", help="who answered, in a table with a row for each answer")
        add("--label-case", choices=["keep", "merge"], help="for labels that differ only in letter case")
        add("--keep-labels", metavar="LABEL", help="real classes that look like a missing label, such as NA", **several)
        add("--top-folders", choices=["classes", "splits"], help="what a folder's subfolders are")


def _add_verified(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--verified", nargs="+", action="extend", metavar="FILE", help="a person's decisions, which are held fixed"
    )


def _add_judging(command: argparse.ArgumentParser) -> None:
    """The arguments that `audit` and `train` share."""
    add = command.add_argument
    add("input", metavar="INPUT", help=INPUT_HELP)
    add("--out", required=True, metavar="DIR", help="the folder to write")
    _add_verified(command)
    add(
        "--backbone",
        metavar="NAME",
        help="for images dinov2-small (default), dinov2-base, siglip, resnet18 or resnet50; for texts minilm "
        "(default) or multilingual; or a folder of weights",
    )
    add("--image-size", type=int, metavar="PIXELS", help="the side that an image backbone sees (default 224)")
    add("--seed", type=int, metavar="N", help="default 0")
    _add_reading(command, labelled=True)
    add_host_flags(command, "run the same command on each; all share the encoding, and the first does the rest")


def _add_audit(command: argparse.ArgumentParser) -> None:
    _add_judging(command)
    add = command.add_argument
    add(
        "--export",
        nargs="+",
        action="extend",
        choices=["weights", "cleanlab", "fiftyone"],
        help="also write each row's weight and soft label, or files for a tool",
    )
    add(
        "--max-noise", type=float, metavar="RATE", help=f"exit with {TOO_NOISY} if surely more than this share is wrong"
    )


def _add_review(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("audit", metavar="AUDIT_DIR", help="the folder that lnl audit wrote")
    add("--port", type=int, default=0, metavar="N", help="the port to listen on, at 127.0.0.1 (default: any free one)")
    add("--no-browser", dest="browser", action="store_false", help="only print the link")


def _add_apply(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("audit", metavar="AUDIT_DIR", help="the folder that lnl audit wrote")
    add("--out", required=True, metavar="NEW", help="a new folder or, for a table or an npz, a new file of its kind")
    _add_verified(command)
    add("--decisions-only", action="store_true", help="make only the changes that a person has decided")
    add("--leave-out", choices=["leaks", "copies"], help="keep one row of each group of copies, or of each that leaks")
    add("--include-held-out", action="store_true", help="let the audit change rows outside the training split")


def _add_train(command: argparse.ArgumentParser) -> None:
    _add_judging(command)
    add = command.add_argument
    add("--method", help="auto (default), ce, hambr, rss_mgm, or any other in docs/reference/methods.md")
    add("--finetune", action="store_true", help="train the image backbone too; slow without an accelerator")
    add("--class-weight", choices=["balanced"], help="predict as if all classes were equally common")
    add("--test", metavar="INPUT", help="held-out data to score the model on")
    add("--epochs", metavar="N", help="passes over the rows")
    add("--set", "--settings", dest="settings", nargs="+", action="extend", metavar="KEY=VALUE", help="change settings")
    add("--replace", action="store_true", help="if DIR holds another run, put this one in its place once it is done")


def _add_predict(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL_DIR", help="the folder that lnl train, or a benchmark run, wrote")
    add("input", metavar="INPUT", help="rows of the kind that the model was trained on: a folder, table, npz or image")
    add("--out", required=True, metavar="FILE.csv", help="the predictions to write")
    add("--probabilities", action="store_true", help="also write each class's probability")
    _add_reading(command, labelled=False)


def _add_export(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL_DIR", help="the folder that lnl train wrote")
    command.add_argument("--out", required=True, metavar="FILE.onnx", help="the file to write")


def _add_example(command: argparse.ArgumentParser) -> None:
    command.add_argument("out", nargs="?", default="digits.csv", metavar="FILE.csv", help="default digits.csv")


COMMANDS = {
    "audit": ("find wrong labels, rows of no class, and copies", _add_audit, _audit),
    "review": ("decide on an audit's rows in your browser", _add_review, _review),
    "apply": ("write a mended copy of an audit's input", _add_apply, _apply),
    "train": ("train a classifier that resists wrong labels", _add_train, _train),
    "predict": ("classify new data", _add_predict, _predict),
    "export": ("write a model as ONNX, to run it without JAX", _add_export, _export),
    "example": ("write a small table to try the other commands on", _add_example, _example),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lnl", description="Find wrong labels, and train classifiers that resist them."
    )
    parser.add_argument("--version", action="version", version=f"lnl {lnl_jax.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (summary, add_arguments, job) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        add_arguments(command)
        command.add_argument("--quiet", action="store_true", help="show no progress")
        command.set_defaults(job=job, code=0)
    return parser


def _on_several_hosts(flags: argparse.Namespace, arguments: list[str]) -> None:
    from lnl_jax.runtime import hosts

    hosts.join(flags.coordinator, flags.processes, flags.process)
    from lnl_jax.data.options import FIELD_OF_FLAG, Columns
    from lnl_jax.workflows import prepare, sharing

    reading: Any = {name: value for name, value in _options(flags).items() if name in FIELD_OF_FLAG}
    image_size = flags.image_size or prepare.DEFAULT_IMAGE_SIZE
    sharing.encode_together(flags.input, Columns().with_flags(reading), flags.backbone, image_size, flags.quiet)
    hosts.go_on_alone(["-P", "-m", "lnl_jax", *without_host_flags(arguments)])


def main(argv: list[str] | None = None) -> int:
    """Run the command that `argv`, or else the process's arguments, name. Returns its exit code."""
    arguments = sys.argv[1:] if argv is None else argv
    flags = _parser().parse_args(arguments)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX would claim three quarters of a GPU
    if has_several_hosts(flags):
        from lnl_jax.runtime import hosts

        return hosts.exit_together(lambda: exit_code(lambda: _on_several_hosts(flags, arguments)))
    if getattr(flags, "finetune", False):
        hardware.keep_freed_memory()  # before anything imports JAX
    hardware.cache_compilations()
    return exit_code(lambda: flags.job(flags)) or flags.code
