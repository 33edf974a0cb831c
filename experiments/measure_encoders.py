"""Measures the figures of docs/reference/encoders.md. Times are CPU seconds, summed over all cores."""

import argparse
import csv
import io
import json
import os
import subprocess
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score

from lnl_jax import encoders
from lnl_jax.data.dataset import Dataset, Kind
from lnl_jax.data.images import Framing
from lnl_jax.encoders.copies.neighbours import near_pairs
from lnl_jax.encoders.frozen import unit_length
from lnl_jax.encoders.pictures import PictureEncoder
from lnl_jax.errors import exit_code
from lnl_jax.models import weights
from lnl_jax.runtime import hardware

Result = TypeVar("Result")
COPY_KINDS = ("exact", "resaved", "halved", "cropped")


def _timed(job: Callable[..., Result], *arguments: object) -> tuple[Result, float]:
    start = time.process_time()
    result = job(*arguments)
    return result, time.process_time() - start


def _dataset(kind: Kind, count: int, **content: object) -> Dataset:
    return Dataset(kind, [str(row) for row in range(count)], [""] * count, **content)  # type: ignore[arg-type]


def _encode(data: Dataset) -> encoders.Encoded:
    return encoders.encode(encoders.choose(data, None, 224), data, quiet=True)


def text(flags: argparse.Namespace) -> None:
    """Embed the `text` column of a CSV beside sentence-transformers, each from loading the weights on."""
    with flags.path.open(encoding="utf-8", newline="") as file:
        texts = list(dict.fromkeys(row["text"] for row in csv.DictReader(file)))[: flags.rows]
    folder = weights.locate(encoders.DEFAULT_TEXT_BACKBONE, weights.TEXT_BACKBONES)
    for precision in ("float32", "bfloat16"):
        os.environ["LNL_PRECISION"] = precision
        with tempfile.TemporaryDirectory() as scratch:
            for name, some in (("first", texts[:64]), ("timed", texts)):
                os.environ["LNL_CACHE"] = os.path.join(scratch, name)
                start = time.perf_counter()
                _, seconds = _timed(_encode, _dataset(Kind.TEXT, len(some), texts=some))
            print(f"{len(texts):,} texts, {precision}: ours {seconds:.1f} s ({time.perf_counter() - start:.1f} s wall)")
            if flags.peer_python:
                given = Path(scratch, "texts.json")
                given.write_text(json.dumps(texts))
                command = [
                    flags.peer_python,
                    Path(__file__).parent / "peers/time_sentences.py",
                    folder,
                    given,
                    precision,
                ]
                peer = json.loads(subprocess.run(command, capture_output=True, check=True).stdout.splitlines()[-1])
                print(f"  sentence-transformers {peer['cpu_seconds']:.1f} s ({peer['seconds']:.1f} s wall)")


def table(flags: argparse.Namespace) -> None:
    """Prepare and search a made-up table of 20 columns of numbers with gaps, and 10 of 2 to 1,024 categories."""
    rng = np.random.default_rng(flags.seed)
    rows = flags.rows or 1_000_000
    features = {f"x{n}": np.where(rng.random(rows) < 0.01 * (n % 2), np.nan, rng.normal(size=rows)) for n in range(20)}
    for power in range(1, 11):
        categories = np.array([f"kind {number}" for number in range(2**power)], object)
        features[f"c{power}"] = rng.choice(categories, rows)
    data = _dataset(Kind.TABLE, rows, features=features)
    encoded, seconds = _timed(_encode, data)
    _, search_seconds = _timed(encoders.find_copies, data, encoded)
    print(f"{rows:,} rows to {encoded.embeddings.shape[1]} features: {seconds:.1f} s; copies: {search_seconds:.1f} s")
    tracemalloc.start()
    _encode(data)
    print(f"most memory beside the table, with the vectors: {tracemalloc.get_traced_memory()[1] / 1e6:,.0f} MB")


def framing(flags: argparse.Namespace) -> None:
    """Score a linear head on a folder with a subfolder for each class, under each framing."""
    paths = sorted(flags.path.glob("*/*.jpg"))
    labels = [path.parent.name for path in paths]
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=3, random_state=flags.seed)
    for each in Framing:
        encoder = PictureEncoder(weights.locate(encoders.DEFAULT_IMAGE_BACKBONE), 224, each)
        vectors = unit_length(encoder.embed(list(map(str, paths)), quiet=True).embeddings)
        accuracy = cross_val_score(LogisticRegression(C=10), vectors, labels, cv=folds).mean()
        print(f"{each}: {accuracy:.2%} on {len(paths):,} pictures")


def _copy(path: Path, kind: str, rng: np.random.Generator) -> bytes:
    if kind == "exact":
        return path.read_bytes()
    image = Image.open(path).convert("RGB")
    if kind == "halved":
        image = image.resize((image.width // 2, image.height // 2))
    if kind == "cropped":
        left, top, right, bottom = (rng.uniform(0, 0.08, 4) * np.tile(image.size, 2)).round().astype(int).tolist()
        image = image.crop((left, top, image.width - right, image.height - bottom))
    file = io.BytesIO()
    image.save(file, "JPEG", quality=int(rng.integers(30, 71)) if kind == "resaved" else 75)
    return file.getvalue()


def copies(flags: argparse.Namespace) -> None:
    """Plant 100 copies among the JPEGs under a folder. Any other row found to be a copy counts as false."""
    rng = np.random.default_rng(flags.seed)
    paths = sorted(flags.path.rglob("*.jpg"))
    paths = [paths[row] for row in rng.permutation(len(paths))[: flags.rows]]
    planted = [_copy(paths[row], COPY_KINDS[row % 4], rng) for row in range(100)]
    data = _dataset(Kind.IMAGES, len(paths) + 100, pictures=[*map(str, paths), *planted])
    groups, seconds = _timed(encoders.find_copies, data, _encode(data))
    found = [row for group in groups for row in group if row < 100 and row + len(paths) in group]
    by_kind = ", ".join(f"{sum(row % 4 == n for row in found)} {kind}" for n, kind in enumerate(COPY_KINDS))
    false = sum(len(group) - 1 for group in groups) - len(found)
    print(f"among {len(paths):,}: {len(found)} of 100 found ({by_kind}), {false} false, in {seconds:.1f} s")
    for group in groups:
        if len(originals := group[group < len(paths)]) > 1:
            print("  not planted:", *(paths[row].relative_to(flags.path) for row in originals))


def search(flags: argparse.Namespace) -> None:
    """Seek 1,000 planted pairs, at a cosine of about 0.9, among made-up embeddings in 1,000 clusters."""
    rng = np.random.default_rng(flags.seed)
    spread = np.arange(1, 385, dtype=np.float32) ** -0.5  # as in real embeddings, a few directions vary most
    centres = rng.standard_normal((1000, 384), np.float32)
    for rows in (50_000, flags.rows or 500_000):
        vectors = rng.standard_normal((rows, 384), np.float32)
        for start in range(0, rows, 1000):
            vectors[start : start + 1000] += centres[: rows - start]
        vectors[1000:2000] = vectors[:1000] + 0.68 * rng.standard_normal((1000, 384), np.float32)
        vectors *= spread
        pairs, seconds = _timed(near_pairs, vectors, np.arange(rows))
        found = np.sum((pairs[:, 0] < 1000) & (pairs[:, 1] == pairs[:, 0] + 1000))
        print(f"{rows:,} rows: {seconds:.1f} s, {found} of 1,000 pairs proposed")


def main() -> None:
    parts = {part.__name__: part for part in (text, table, framing, copies, search)}
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="part", required=True)
    for name, part in parts.items():
        command = commands.add_parser(name, help=part.__doc__)
        if part in (text, framing, copies):
            command.add_argument("path", type=Path)
        if part is text:
            command.add_argument("--peer-python", help="an interpreter with sentence-transformers")
        if part is not framing:
            command.add_argument("--rows", type=int)
        command.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    hardware.cache_compilations()
    parts[flags.part](flags)


if __name__ == "__main__":
    raise SystemExit(exit_code(main))
