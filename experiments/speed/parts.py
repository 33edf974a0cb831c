"""The parts of the benchmark. Each makes one table."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lnl_jax import sweeps
from lnl_jax.errors import require
from lnl_jax.models import weights
from lnl_jax.sweeps.leaderboard import accuracy_table
from lnl_jax.sweeps.tables import Table
from speed import inputs, ours
from speed.pieces import OutOfTime, Pieces, apart

# A TPU v5e chip: its bfloat16 peak, the share of that which we suppose a step to reach, the bytes a second that we
# suppose it to receive (under half of what its links carry each way), and the seconds that we suppose any sum to take.
CHIP_FLOPS = 197e12
CHIP_SHARE = 0.4
CHIP_BANDWIDTH = 9e10
SUM_LATENCY = 1e-5

BESIDE_PEER = ["Work", "Ours", "Peer", "Times as fast"]
TURNS_FOR_AN_EPOCH = 3  # many short turns even out a machine's changing speed
OUTLIER_PASSES: dict[str, ours.Figures] = {
    "A pass of 64 rows": {"hambr.share": 0.5, "hambr.view": "weak"},
    "A pass of 16 rows": {"hambr.share": 0.125, "hambr.view": "weak"},
    "The host's mixed rows": {"hambr.view": "host"},
}


def _timed(command: list[Any], **environment: str) -> tuple[float, str]:
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=os.environ | environment)
    require(done.returncode == 0, f"{command[1]} failed: {done.stderr.strip().rpartition(chr(10))[2]}")
    return time.perf_counter() - start, done.stdout


def median_and_range(values: Sequence[float]) -> str:
    """Such as "1.14 (1.10 to 1.21)"."""
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def _ratio(runs: Sequence[ours.Figures], figure: str, other: str) -> str:
    return median_and_range([run[figure] / run[other] for run in runs])


@dataclass(frozen=True)
class Parts:
    """What the parts share.

    Attributes:
        flags: The command's.
        scripts: The folder `experiments`.
        scratch: A folder for made-up inputs, which is gone after this call.
        on_cpu: There is no accelerator, so sizes are far smaller.
        pieces: The measurements so far.
    """

    flags: argparse.Namespace
    scripts: Path
    scratch: Path
    on_cpu: bool
    pieces: Pieces

    def _rows(self, on_cpu: int, otherwise: int = 50_000) -> int:
        return self.flags.rows or (on_cpu if self.on_cpu else otherwise)

    def _beside_peer(self, work: str, our_side: Callable[[], float], script: str, *arguments: Any) -> list[str]:
        """The two sides take turns, so that a slow minute hits them alike."""
        command = [self.flags.peer_python, self.scripts / "peers" / script, *arguments]
        seconds, peers = [], []
        for run in range(self.flags.repeats):
            seconds.append(self.pieces.get(f"{work} {run}", our_side))
            if None not in command:
                peers.append(self.pieces.get(f"peer: {work} {run}", lambda: _timed(command)[1].splitlines()[-1]))
        if not peers:
            return [work, median_and_range(seconds), "no peer was given", ""]
        peer, theirs = json.loads(peers[0]), [json.loads(each)["seconds"] for each in peers]
        ratio = statistics.median(theirs) / statistics.median(seconds)
        described = f"{median_and_range(theirs)}, PyTorch {peer['torch']} on the {peer['device']}"
        return [work, median_and_range(seconds), described, f"{ratio:.2f}"]

    def dividemix(self) -> Table:
        rows, epochs, data = self._rows(1024), self.flags.epochs, self.scratch / "cifar.npz"
        source = inputs.random_source(rows, 10)
        np.savez(data, images=np.asarray(source.inputs), labels=source.labels, clean=inputs.half_clean(rows))
        settings = {"method": "dividemix", "model.name": "preact_resnet18"}

        def our_side() -> float:
            return apart(ours.epoch, "cifar10_sym50", settings, rows, epochs, False)["seconds"]

        work = f"A DivideMix epoch of {rows:,} rows"
        line = self._beside_peer(work, our_side, "time_dividemix.py", self.flags.dividemix, data, epochs)
        return Table("Beside the official code, in seconds.", BESIDE_PEER, [line])

    def winograd(self) -> Table:
        gains = self.pieces.get("winograd", apart, ours.winograd_gains, self.flags.repeats)
        lines = [[f"`{name}`", median_and_range(ratios)] for name, ratios in gains.items()]
        return Table("A gradient without Winograd's convolution, over one with it.", ["Network", "Ratio"], lines)

    def embedding(self) -> Table:
        lines = []
        count, folder, backbone = self._rows(512, 10_000), self.scratch / "photos", weights.locate("dinov2-small")
        inputs.write_jpegs(folder, count, (512, 384))
        for precision in ("float32", "bfloat16"):
            work = f"DINOv2-small on {count:,} JPEGs in {precision}"
            our_side = partial(apart, ours.embedding, backbone, folder, precision, self.scratch)
            lines.append(self._beside_peer(work, our_side, "time_dinov2.py", backbone, folder, precision))
        return Table("Beside transformers, in seconds.", BESIDE_PEER, lines)

    def _repeated(self, name: str, measure: Callable[..., Any], *arguments: Any) -> list[Any]:
        return [self.pieces.get(f"{name} {run}", apart, measure, *arguments) for run in range(self.flags.repeats)]

    def overhead(self) -> Table:
        rows = self._rows(1024)
        lines = []
        for method, config in (("rss_mgm", "cifar80no_sym50"), ("hambr", "cifar100_asym40")):
            runs = self._repeated(method, ours.epoch, config, {}, rows, self.flags.epochs, True)
            lines.append([f"An epoch of `{method}`, over its bare passes", _ratio(runs, "seconds", "alone")])
            lines.append([f"The FLOP/s of `{method}`, over those of a large product", _ratio(runs, "flops", "peak")])
        return Table(f"Overheads on {rows:,} rows, in {len(runs)} runs.", ["Ratio", "Median and range"], lines)

    def outliers(self) -> Table:
        variants = [{"method": "psscl"}, *OUTLIER_PASSES.values()]
        sizes = self._rows(128, 5000), TURNS_FOR_AN_EPOCH * self.flags.epochs
        runs = self._repeated("outliers", ours.steps_in_turn, "cifar100_sym50", variants, *sizes)
        ratios = np.transpose(runs)[1:]
        lines = [[name, median_and_range(each)] for name, each in zip(OUTLIER_PASSES, ratios, strict=True)]
        title = f"A step of `hambr` over one of `psscl`, in {len(runs)} runs."
        return Table(title, ["The outlier loss takes", "Median and range"], lines)

    def _first_and_second_start(self) -> list[float]:
        cache = self.scratch / "cache"
        command = [sys.executable, self.scripts / "run.py", "--config=digits_open40", "--epochs=2"]
        return [_timed([*command, f"--workdir={self.scratch / run}"], LNL_CACHE=str(cache))[0] for run in "ab"]

    def start(self) -> Table:
        first, second = self.pieces.get("start", self._first_and_second_start)
        helping = self.pieces.get("help", lambda: _timed([sys.executable, "-m", "lnl_jax", "--help"])[0])
        lines = [
            ["`run.py --config=digits_open40 --epochs=2`, with an empty cache", f"{first:.1f}"],
            ["The same again", f"{second:.1f}"],
            ["`lnl --help`", f"{helping:.2f}"],
        ]
        return Table("Starting.", ["Command", "Seconds"], lines)

    def _streamed(self, count: int, size: tuple[int, int], side: int, network: str) -> ours.Figures:
        folder = self.scratch / "streamed"
        shutil.rmtree(folder, ignore_errors=True)
        inputs.write_jpegs(folder, count, size, distinct=1000)
        return apart(ours.streaming, folder, count, side, network)

    def streaming(self) -> Table:
        most, lines = self.flags.rows or 200_000, []
        for count in (most // 10, most):
            work = f"{count:,} files of 64 pixels through an MLP"
            peak = self.pieces.get(work, self._streamed, count, (64, 64), 64, "mlp")["peak_bytes"]
            lines.append(
                [work, "Memory is not measured on Windows" if peak is None else f"Peak memory {peak / 1e6:,.0f} MB"]
            )
        count, side = self._rows(1024, 20_000), 64 if self.on_cpu else 224
        work = f"{count:,} photographs through ResNet-50 at {side} pixels"
        found = self.pieces.get(work, self._streamed, count, (512, 384), side, "resnet50")
        lines.append([work, f"Steps wait for input {found['seconds_waiting'] / found['seconds']:.1%} of the time"])
        return Table("Streaming.", ["An epoch of `ce`", "Result"], lines)

    def scaling(self) -> Table:
        lines = []
        for name in ("cifar100_asym40", "cifar80no_sym50", "food101", "web_bird"):
            found = self.pieces.get(f"traffic of {name}", apart, ours.traffic, name)
            computing = found["flops"] / (CHIP_FLOPS * CHIP_SHARE)
            summing = found["sums"] * SUM_LATENCY + 2 * found["gradient"] / CHIP_BANDWIDTH
            chips = computing * CHIP_BANDWIDTH / found["gathered"]
            counts = [f"{found['flops'] / 1e9:,.0f}", f"{found['gathered'] / 1e6:.2f}", str(found["sums"])]
            lines.append([f"`{name}`", *counts, f"{summing / computing:.2f}", f"{chips:,.0f}"])
        header = ["Config", "GFLOP", "MB gathered from each chip", "Sums", "Summing over computing", "Chips"]
        return Table("One step, with the config's batch on each chip.", header, lines)

    def _trained(self, config: str, entries: list[str]) -> Table:
        """The papers' own runs. A sweep that is stopped saves a checkpoint, and goes on from there in the next call."""
        out = self.flags.out / config
        command = [sys.executable, self.scripts / "sweep.py", "--configs", config, "--methods", *entries, "--out", out]
        command += ["--data", self.flags.cifar100] if self.flags.cifar100 else []
        command += [f"--limit={self.flags.rows}", f"--epochs={max(self.flags.epochs, 2)}"] if self.flags.rows else []

        def train() -> bool:
            with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
                try:
                    require(process.wait(self.pieces.seconds_left) == 0, f"the sweep in {out} failed")
                except subprocess.TimeoutExpired:
                    process.terminate()
                    raise OutOfTime from None
            return True

        self.pieces.get(f"runs of {config}", train)
        return accuracy_table(sweeps.collect(out))

    def hambr(self) -> Table:
        return self._trained("cifar100_asym40", ["hambr", "ce", "psscl", "one_pass_less=hambr,hambr.view=host"])

    def rss_mgm(self) -> Table:
        return self._trained("cifar80no_sym50", ["rss_mgm", "ce"])
