"""A traced JAX function as an ONNX graph, one operation at a time.

jax2onnx would do this, but it needs an older Orbax than ours, and it fails on our backbones.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any

import jax
import numpy as np
import onnx
from jax import ShapeDtypeStruct
from jax.extend import core
from jax.interpreters.partial_eval import dce_jaxpr
from onnx import helper, numpy_helper

from lnl_jax import __version__
from lnl_jax.errors import require
from lnl_jax.workflows.onnx_export.operations import OPERATIONS, Builder, Value

OPSET = 18
IR_VERSION = 8  # the oldest that has this opset, so that old runtimes open the file
CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr"}  # the operations that only hold others


class _Graph(Builder):
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.sizes = {}
        self._numbers = count()
        self._known: dict[int, tuple[str, Value]] = {}  # holds the arrays too, so that no id is used twice

    def _name_of(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        if id(value) not in self._known:
            self.constants.append(numpy_helper.from_array(np.asarray(value), f"constant{next(self._numbers)}"))
            self._known[id(value)] = self.constants[-1].name, value
        return self._known[id(value)][0]

    def add(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        output = f"{operator}{next(self._numbers)}"
        self.nodes.append(helper.make_node(operator, list(map(self._name_of, inputs)), [output], **attributes))
        return output

    def _apply(self, equation: core.JaxprEqn, inputs: list[Value]) -> Sequence[Value]:
        primitive, options = equation.primitive, equation.params
        if primitive.name in CALLS:
            inner = options[CALLS[primitive.name]]
            return self.run(inner.jaxpr, inner.consts, inputs)
        sizes = [size for output in equation.outvars for size in output.aval.shape]  # type: ignore[attr-defined]
        if not any(isinstance(each, str) for each in inputs) and not any(map(jax.export.is_symbolic_dim, sizes)):
            known = primitive.bind(*inputs, **options)
            return list(map(np.asarray, known if primitive.multiple_results else [known]))
        require(primitive.name in OPERATIONS, f"cannot export JAX {jax.__version__}'s operation {primitive.name}")
        return [OPERATIONS[primitive.name](self, equation, *inputs)]

    def run(self, program: core.Jaxpr, constants: Sequence[Any], inputs: Sequence[Value]) -> list[Value]:
        """Add the operations of `program`. Those that do not depend on the graph's inputs are done at once."""
        values = dict(zip([*program.constvars, *program.invars], [*map(np.asarray, constants), *inputs], strict=True))

        def read(atom: Any) -> Value:
            is_literal = isinstance(atom, core.Literal)
            return np.asarray(atom.val, atom.aval.dtype) if is_literal else values[atom]

        for equation in program.eqns:
            values.update(zip(equation.outvars, self._apply(equation, list(map(read, equation.invars))), strict=True))
        return list(map(read, program.outvars))


def _declared(name: str, shape: Sequence[Any], dtype: Any) -> onnx.ValueInfoProto:
    sizes = [size if isinstance(size, int) else str(size) for size in shape]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), sizes)


def translate(function: Callable[..., Any], inputs: Mapping[str, ShapeDtypeStruct], output: str) -> onnx.ModelProto:
    """`function` of arrays of the types `inputs`, whose sizes may be symbolic. It returns one array, named `output`."""
    traced = jax.make_jaxpr(function)(*inputs.values())
    graph = _Graph()
    declared, arguments = [], []
    for name, kind in inputs.items():
        is_integer = kind.dtype == np.int32  # JAX has no wider ones, and callers have no narrower ones
        declared.append(_declared(name, kind.shape, np.int64 if is_integer else kind.dtype))
        arguments.append(graph.cast(name, np.int32) if is_integer else name)
        for axis, size in enumerate(kind.shape):
            if jax.export.is_symbolic_dim(size) and str(size) not in graph.sizes:
                graph.sizes[str(size)] = graph.add("Shape", name, start=axis, end=axis + 1)

    needed, _ = dce_jaxpr(traced.jaxpr, [True], instantiate=True)
    [result] = graph.run(needed, traced.consts, arguments)
    graph.nodes.append(helper.make_node("Identity", [str(result)], [output]))
    outputs = [_declared(output, traced.out_avals[0].shape, traced.out_avals[0].dtype)]
    return helper.make_model(
        helper.make_graph(graph.nodes, "lnl_jax", declared, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="lnl_jax",
        producer_version=__version__,
    )
