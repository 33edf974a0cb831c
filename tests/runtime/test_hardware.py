"""Choices for machines that the tests do not run on, made from stand-ins for what JAX reports there."""

from types import SimpleNamespace
from unittest.mock import Mock

import jax
import jax.numpy as jnp
import pytest

from lnl_jax.errors import exit_code
from lnl_jax.runtime import hardware, hosts
from lnl_jax.runtime.compiler import Compiler


@pytest.mark.parametrize(
    ("capability", "expected"),
    [("7.5", "float32"), ("8.6", "bfloat16"), ("12.0", "bfloat16"), ("gfx942", "bfloat16"), ("gfx906", "float32")],
)
def test_a_gpu_multiplies_in_bfloat16_if_it_has_the_units(capability, expected, monkeypatch):
    monkeypatch.delenv("LNL_PRECISION")
    monkeypatch.setattr(hardware, "on_cpu", lambda: False)
    monkeypatch.setattr(jax, "local_devices", lambda: [SimpleNamespace(platform="gpu", compute_capability=capability)])
    assert hardware.precision(convolutions=True) == expected


def test_on_an_accelerator_a_runs_float32_products_ask_for_full_precision(monkeypatch):
    monkeypatch.setattr(hardware, "on_cpu", lambda: False)
    product, programs = jax.jit(lambda matrix: matrix @ matrix), []

    def lower(matrix):
        programs.append(product.lower(matrix))
        return programs[-1]

    Compiler().compiled(SimpleNamespace(lower=lower))(jnp.eye(2))
    assert "HIGHEST" in programs[0].as_text() and "HIGHEST" not in product.lower(jnp.eye(2)).as_text()


@pytest.mark.parametrize(("visible", "device_ids"), [("3", [0]), ("GPU-1f2e", [0]), ("0,1,2,3", None), ("", None)])
def test_a_process_that_is_shown_one_gpu_takes_it_whatever_its_rank(visible, device_ids, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(jax.distributed, "initialize", initialize := Mock())
    hosts.join()
    assert initialize.call_args.kwargs["local_device_ids"] == device_ids


def test_a_full_accelerator_gets_one_line(capsys):
    def command():
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8589934592 bytes.")

    assert exit_code(command) == 1
    assert capsys.readouterr().err.startswith("error: the accelerator is out of memory; lower")
