"""Mended copies of folders keep every file, and what is left behind by a run that fails."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from mending import contents, drawn_decisions, mend

from lnl_jax.data import readers
from lnl_jax.runtime import files

OTHERS = ["changes.csv", ".gitattributes", ".git/HEAD", "README.md", "cat/.DS_Store", "dog/notes.txt"]
COMPANIONS = ["{}.txt", "{}.jpg.json", "._{}.jpg", "{}.xmp"]
pytestmark = pytest.mark.filterwarnings("ignore:class folders without")


def make(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


@pytest.mark.parametrize("seed", range(8))
def test_the_copy_differs_only_by_its_listed_changes_and_they_can_be_undone(tmp_path, seed):
    rng, source = np.random.default_rng(seed), tmp_path / "photos"
    given = {f"{label}/{number}.jpg": label for label in ("cat", "dog", "fox") for number in range(6)}
    notes = [f"{name[:3]}/{each.format(name[4])}" for name in given for each in COMPANIONS if rng.random() < 0.5]
    make(source, [*given, *notes, *OTHERS])
    (source / "owl").mkdir()
    before = contents(source)
    same = mend(source, tmp_path / "same", {})
    assert contents(same.path) == before | {"changes-2.csv": same.changes_path.read_bytes()}

    decided = drawn_decisions(rng, given, ["cat", "dog", "fox"])
    mended = mend(source, tmp_path / "new", decided)
    after = contents(mended.path)
    del after[mended.changes_path.name]
    for name, content in after.items():  # every note lies beside the image that it was written for
        if content and content.decode() in notes:
            stem = name[4:].removeprefix("._").split(".")[0]
            assert after[f"{name[:3]}/{stem}.jpg"].decode()[:5] == content.decode().replace("._", "")[:5]
    data = readers.read(mended.path)
    labels = {after[name].decode(): label for name, label in zip(data.ids, data.labels, strict=True)}
    assert labels == {name: label for name, label in (given | decided).items() if label}

    for change in mended.changes:
        after[change.file] = after.pop(change.new_path) if change.new_path else before[change.file]
    assert after == before == contents(source)


def test_a_caption_of_two_images_follows_one_and_stays_for_the_other(tmp_path):
    make(tmp_path / "photos", ["cat/1.jpg", "cat/1.png", "cat/1.txt", "cat/2.jpg", "cat/2.caption", "dog/3.jpg"])
    mended = mend(tmp_path / "photos", tmp_path / "new", {"cat/1.jpg": "dog", "cat/2.jpg": ""})
    names = {name for name, content in contents(mended.path).items() if content}
    assert names == {"cat/1.png", "cat/1.txt", "dog/1.jpg", "dog/1.txt", "dog/3.jpg", "changes.csv"}


def test_a_folder_with_metadata_keeps_all_else_and_is_never_written_through_a_link(tmp_path):
    make(tmp_path / "photos", ["pics/1.jpg", "pics/1.txt", "pics/2.jpg", "pics/3.jpg", ".gitattributes"])
    make(tmp_path, ["elsewhere/metadata.csv"])
    table = "file_name,label\n../alias/1.jpg,a\n../pics/2.jpg,b\n../pics/3.jpg,a\n"
    (tmp_path / "elsewhere/metadata.csv").write_text(table.replace("../", f"{tmp_path}/photos/"))
    (tmp_path / "photos/train").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "photos/alias").symlink_to(tmp_path / "photos/pics")
    before = contents(tmp_path / "photos"), contents(tmp_path / "elsewhere")
    ids = readers.read(tmp_path / "photos").ids
    mended = mend(tmp_path / "photos", tmp_path / "new", {ids[0]: "", ids[1]: "", ids[2]: "b"})
    assert (contents(tmp_path / "photos"), contents(tmp_path / "elsewhere")) == before
    assert (mended.path / "train/metadata.csv").read_text().endswith(f"label\n{tmp_path}/photos/pics/3.jpg,b\n")
    assert (mended.path / ".gitattributes").is_file() and not (mended.path / "pics/2.jpg").exists()


def test_a_list_of_images_is_copied_with_them_and_their_captions(tmp_path):
    make(tmp_path, ["pics/1.jpg", "pics/1.txt", "pics/2.jpg", "pics/2.txt", "pics/3.jpg", "pics/unrelated.txt"])
    (tmp_path / "list.csv").write_text("path,label\npics/1.jpg,a\npics/2.jpg,b\npics/3.jpg,b\n")
    mended = mend(tmp_path / "list.csv", tmp_path / "new", {"pics/2.jpg": ""})
    assert set(contents(tmp_path / "new")) == {
        "list.csv",
        "changes.csv",
        "pics",
        "pics/1.jpg",
        "pics/1.txt",
        "pics/3.jpg",
    }
    assert [(each.change, each.file) for each in mended.changes] == [
        ("remove", "list.csv"),
        ("remove companion", "pics/2.txt"),
    ]


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_the_next_run_removes_what_a_killed_one_left_but_not_what_a_running_one_holds(tmp_path):
    imports = "import os, pathlib; from lnl_jax.runtime import files"
    script = f"{imports}\nwith files.staging(pathlib.Path()): os.kill(os.getpid(), 9)"
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGKILL
    assert len(list(tmp_path.iterdir())) == 1
    with files.staging(tmp_path) as running, files.staging(tmp_path) as second:
        assert set(tmp_path.iterdir()) == {running.parent, second.parent}
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_disk_gives_one_line_and_leaves_nothing(tmp_path):
    import pandas

    pandas.DataFrame({"x": np.arange(900.0), "label": ["a", "b", "c"] * 300}).to_excel(tmp_path / "t.xlsx", index=False)
    mend(tmp_path / "t.xlsx", tmp_path / "first.xlsx", {"0": "b"})
    before = set(tmp_path.iterdir())
    arguments = ["apply", "audit-for-first.xlsx", "--out", "new.xlsx", "--decisions-only"]
    arguments += ["--verified", "audit-for-first.xlsx/decisions.csv"]
    limit = (
        "import resource, sys; sys.dont_write_bytecode = True; resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))"
    )
    script = f"{limit}; from lnl_jax.cli import main; exit(main({arguments}))"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n"), done.stderr[:7]) == (1, 1, "error: ")
    assert set(tmp_path.iterdir()) == before
