"""Benchmark runs: a clean dataset, synthetic noise, and scores against the true labels."""

from lnl_jax.experiment.benchmark import Benchmark, load_benchmark
from lnl_jax.experiment.run import run

__all__ = ["Benchmark", "load_benchmark", "run"]
