"""Real processes on loopback: sharing a run, and being stopped."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager

import chex
import jax
import numpy as np
import orbax.checkpoint as ocp
import pandas
import pytest
from helpers import ROOT, photo_folder, refusal

import lnl_jax
from lnl_jax.config import FeedConfig
from lnl_jax.errors import Terminated
from lnl_jax.experiment.cli import main
from lnl_jax.loop.feed import Draw, Feed
from lnl_jax.runtime import parallel
from lnl_jax.runtime.termination import Termination

EPOCHS = 12
FLAGS = [
    "--config=digits_open40",
    "--method=coteaching",
    f"--epochs={EPOCHS}",
    "--limit=256",
    "--set",
    "model.width=16",
]


def processes(folder, count, *flags):
    return together(count, [ROOT / "experiments/run.py", *FLAGS, *flags, f"--workdir={folder}"])


@contextmanager
def together(count, arguments, own_environment=lambda number: {}):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_COORDINATOR_BIND_ADDRESS": address}
    with ExitStack() as stack:
        children = []
        for number in range(count):
            joining = [f"--coordinator={address}", f"--processes={count}", f"--process={number}"] * (count > 1)
            command = [sys.executable, *arguments, *joining]
            child = subprocess.Popen(
                command,
                env=environment | own_environment(number),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            children.append(stack.enter_context(child))
            stack.callback(child.kill)
        yield children


def finish(children):
    outputs = [child.communicate(timeout=300) for child in children]
    assert [child.returncode for child in children] == [0] * len(children), outputs
    return ["".join(each) for each in outputs]


def weights(folder):
    """As NumPy arrays, whatever devices saved them."""
    path = folder / f"checkpoints/{EPOCHS}/state"
    loader = ocp.PyTreeCheckpointer()
    shapes = loader.metadata(path).item_metadata.tree

    return loader.restore(path, restore_args=jax.tree.map(lambda _: ocp.RestoreArgs(np.ndarray), shapes))["nets"]


def resumed_from(folder):
    return json.loads((folder / "result.json").read_text())["resumed_from_epoch"]


def test_two_processes_match_one_and_survive_a_kill(tmp_path):
    streamed, each_epoch = "feed.resident_megabytes=0", "feed.checkpoint_seconds=0"
    with processes(tmp_path / "two", 2, streamed, each_epoch) as children:
        first, second = finish(children)
    assert "epoch 1/" in first and "test accuracy" in first
    assert "epoch 1/" not in second and "test accuracy" not in second
    assert len(list((tmp_path / f"two/checkpoints/{EPOCHS}/state").glob("ocdbt.process_*"))) == 2

    with processes(tmp_path / "killed", 2, each_epoch) as children:
        next(line for line in children[0].stderr if line.startswith("epoch 4/"))
        children[1].kill()
    with processes(tmp_path / "killed", 2) as children:
        finish(children)
    assert 3 <= resumed_from(tmp_path / "killed") < EPOCHS
    chex.assert_trees_all_equal(weights(tmp_path / "killed"), weights(tmp_path / "two"))

    assert main([*FLAGS, f"--workdir={tmp_path / 'one'}"]) == 0
    chex.assert_trees_all_close(weights(tmp_path / "one"), weights(tmp_path / "two"), atol=1e-4)
    # One process takes over from two.
    (tmp_path / f"two/checkpoints/{EPOCHS}").rename(tmp_path / "last")
    assert main([*FLAGS, f"--workdir={tmp_path / 'two'}"]) == 0
    assert resumed_from(tmp_path / "two") == EPOCHS - 1
    chex.assert_trees_all_close(weights(tmp_path / "one"), weights(tmp_path / "two"), atol=1e-4)


LATE_DATASET = """
import sys, time
import jax
from lnl_jax import experiment
from lnl_jax.experiment.opening import contents

def load():
    print("loading", file=sys.stderr, flush=True)
    time.sleep({seconds} * jax.process_index())
    return contents("digits", None)

experiment.register_dataset("late", load)
"""


def late_processes(folder, seconds):
    (folder / "late.py").write_text(LATE_DATASET.format(seconds=seconds))
    return processes(folder / "run", 2, "data.dataset=late", "--method=ce", f"--import={folder / 'late.py'}")


# JAX's own exchanges give up after two minutes.
@pytest.mark.parametrize("seconds", [3, pytest.param(150, marks=pytest.mark.thorough)])
def test_a_process_that_loads_its_data_late_is_waited_for(tmp_path, seconds):
    with late_processes(tmp_path, seconds) as children:
        assert "test accuracy" in finish(children)[0]


def test_sigterm_stops_processes_that_are_loading_or_waiting(tmp_path):
    with late_processes(tmp_path, 600) as children:
        for child in children:
            next(line for line in child.stderr if line.startswith("loading"))
        for child in children:
            child.terminate()
        assert [child.wait(timeout=60) for child in children] == [143, 143]


def test_sigterm_keeps_every_finished_epoch(tmp_path):
    with processes(tmp_path, 1) as (child,):
        next(line for line in child.stderr if line.startswith("epoch 4/"))
        child.terminate()
        rest = child.stderr.read()
        assert child.wait() == 143 and "Traceback" not in rest
    assert max(int(each.name) for each in (tmp_path / "checkpoints").iterdir()) >= 4 + rest.count("epoch ")


def test_sigterm_waits_for_a_save_to_begin():
    termination, steps = Termination(), []
    with pytest.raises(Terminated), termination.watched():
        with termination.put_off():
            signal.raise_signal(signal.SIGTERM)
            time.sleep(0.01)
            steps.append("saved")
        steps.append("went on")
    assert steps == ["saved"]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_sigterm_is_not_lost_where_python_drops_exceptions():
    class Garbage:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(Terminated), Termination().watched():
        Garbage()
        time.sleep(30)


def test_a_second_sigterm_lets_the_way_out_finish():
    termination, steps = Termination(), []
    with pytest.raises(Terminated), termination.watched():
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            signal.raise_signal(signal.SIGTERM)
            with termination.put_off():
                steps.append("saved")
            try:
                raise FileNotFoundError
            except FileNotFoundError:
                signal.raise_signal(signal.SIGTERM)
            steps.append("tidied")
    assert steps == ["saved", "tidied"]


def test_a_process_reads_only_its_share(monkeypatch):
    class Recorded:
        shape, read = (12, 1), []

        def __getitem__(self, index):
            self.read += index.tolist()
            return index[:, None]

    monkeypatch.setattr(parallel.jax, "process_count", lambda: 3)
    monkeypatch.setattr(parallel.jax, "process_index", lambda: 1)
    table, inputs = np.arange(12).reshape(2, 6), Recorded()
    calls = list(Feed(inputs, FeedConfig()).calls({"all": Draw(table, table >= 0)}))
    assert inputs.read == [2, 3, 8, 9]
    assert calls[1][1]["all"].inputs.ravel().tolist() == [8, 9]


def test_several_hosts_need_a_shared_folder(capsys):
    assert "--workdir that all" in refusal(main, ["--config=digits_open40", "--distributed"], capsys)


def test_two_hosts_share_the_encoding_and_find_what_one_does(tmp_path, backbone):
    photo_folder(tmp_path / "photos")
    lnl_jax.audit(tmp_path / "photos", tmp_path / "one", backbone=backbone, image_size=28, quiet=True)
    command = ["-m", "lnl_jax", "audit", tmp_path / "photos", "--backbone", backbone, "--image-size=28"]

    def own_host(number):
        return {"LNL_CACHE": str(tmp_path / f"cache{number}"), "JAX_NUM_CPU_DEVICES": "2"}

    with together(2, [*command, "--out", tmp_path / "two"], own_host) as children:
        first, second = finish(children)
    assert "90 rows in 3 classes" in first and "rows in" not in second
    assert "of 45 images" in first and "of 90 images" not in first
    found = [pandas.read_csv(tmp_path / name / "audit.csv").set_index("id").sort_index() for name in ("one", "two")]
    pandas.testing.assert_frame_equal(*found, atol=1e-3)
    with closing(sqlite3.connect(next((tmp_path / "cache1").glob("*.sqlite")))) as kept:
        assert kept.execute("SELECT count(*) FROM entries").fetchone() == (45,)
