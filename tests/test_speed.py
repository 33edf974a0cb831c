"""The benchmark's bookkeeping. No test is timed."""

import flax.linen as nn
import pytest
from helpers import ROOT, refusal
from loop.test_accelerators import last_step

from lnl_jax import InputError, methods
from lnl_jax.config import Setup, override
from lnl_jax.models import ModelConfig, build_model, layers
from speed import cli, passes
from speed.pieces import OutOfTime, Pieces


@pytest.mark.parametrize("method", ["dividemix", "psscl", "hambr", "rss_mgm"])
def test_the_passes_timed_alone_are_those_of_the_step(method, monkeypatch):
    seen, build = [], methods.recipe

    def watched(*arguments):
        *earlier, last = build(*arguments)

        def loss(key, params, memory, batch, context):
            def forward(params, slot, inputs, train=True):
                outputs = context.forward(params, slot, inputs, train)
                seen.append((len(outputs.logits), train))
                return outputs

            return last.method.loss(key, params, memory, batch, context._replace(forward=forward))

        return (*earlier, last._replace(method=last.method._replace(loss=loss)))

    monkeypatch.setattr(methods, "recipe", watched)
    step, arguments = last_step(method, **{"model.name": "mlp"})
    step.lower(*arguments)
    assert seen == [
        each[:2] for each in passes.passes_of(override(Setup(), {"method": method, "train.batch_size": 16}))
    ]


def test_flops_count_a_backward_pass_twice():
    model = build_model(ModelConfig("mlp", width=100), 10)
    found = passes.flops_of_passes(model, (300,), [passes.Pass(4), passes.Pass(2, backward=False)])
    assert found == pytest.approx((4 * 3 + 2) * 2 * (300 * 100 + 100 * 10), rel=0.05)


def test_flops_are_those_of_a_plain_convolution_where_a_cpu_takes_winograds():
    class OneConvolution(nn.Module):
        @nn.compact
        def __call__(self, x, train):
            return layers.conv(x, 32, 3)

    found = passes.flops_of_passes(OneConvolution(), (8, 8, 16), [passes.Pass(5, backward=False)])
    taps_inside_the_map = (3 * 8 - 2) ** 2
    assert found == pytest.approx(5 * 2 * 16 * 32 * taps_inside_the_map, rel=0.05)


def test_a_wrong_checkout_is_refused(tmp_path, capsys):
    assert "no checkout" in refusal(lambda flags: cli.main(ROOT, flags), [f"--dividemix={tmp_path}"], capsys)


def test_pieces_are_measured_once_and_only_while_there_is_time(tmp_path):
    assert Pieces(tmp_path, {"rows": 1}, seconds=60).get("first", sum, [1, 2]) == 3
    late = Pieces(tmp_path, {"rows": 1}, seconds=0)
    assert late.get("first", sum, [5]) == 3
    with pytest.raises(OutOfTime):
        late.get("second", sum, [5])
    with pytest.raises(InputError, match="another --out"):
        Pieces(tmp_path, {"rows": 2}, seconds=60)
