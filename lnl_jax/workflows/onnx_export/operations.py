"""The ONNX operators for each of the JAX operations that our models use."""

import string
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import helper

from lnl_jax.errors import require

Value = str | np.ndarray
"""A tensor: its name in the graph or, if it does not depend on the graph's inputs, the array itself."""
Equation = Any
"""One of JAX's traced operations, with its `params` and the types of its `invars` and `outvars`."""
TO_THE_END = 2**62


def _integers(numbers: ArrayLike) -> np.ndarray:
    return np.array(numbers, np.int64)


class Builder(ABC):
    """A graph that is being made.

    Attributes:
        sizes: For each size that only the inputs know, such as "batch", the int64[1] that holds it.
    """

    sizes: dict[str, str]

    @abstractmethod
    def add(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        """Add a node, and return its output."""

    def cast(self, x: Value, dtype: Any) -> str:
        """`x` in another type."""
        return self.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def shape(self, sizes: Sequence[Any]) -> Value:
        """`sizes` as a tensor. A product of unknown sizes becomes -1, which Reshape works out."""
        pieces = [_integers([size]) if isinstance(size, int) else self.sizes.get(str(size)) for size in sizes]
        return self.add("Concat", *(_integers([-1]) if piece is None else piece for piece in pieces), axis=0)


def _shape_of(variable: Any) -> tuple[Any, ...]:
    return variable.aval.shape


def _broadcast(graph: Builder, equation: Equation, x: Value) -> str:
    shape, kept = _shape_of(equation.outvars[0]), equation.params["broadcast_dimensions"]
    new_axes = [axis for axis in range(len(shape)) if axis not in kept]
    widened = graph.add("Unsqueeze", x, _integers(new_axes)) if new_axes else x
    return graph.add("Expand", widened, graph.shape(shape))


def _reshape(graph: Builder, equation: Equation, x: Value) -> str:
    return graph.add("Reshape", x, graph.shape(_shape_of(equation.outvars[0])))


def _count_up(graph: Builder, equation: Equation) -> str:
    shape, axis = _shape_of(equation.outvars[0]), equation.params["dimension"]
    numbers = graph.add("Range", _integers(0), graph.add("Squeeze", graph.shape([shape[axis]])), _integers(1))
    along_axis = graph.add("Reshape", numbers, _integers([-1 if each == axis else 1 for each in range(len(shape))]))
    return graph.cast(graph.add("Expand", along_axis, graph.shape(shape)), equation.params["dtype"])


def _slice(graph: Builder, equation: Equation, x: Value) -> str:
    starts, stops = equation.params["start_indices"], equation.params["limit_indices"]
    stops = [stop if isinstance(stop, int) else TO_THE_END for stop in stops]
    steps = equation.params["strides"] or [1] * len(starts)
    return graph.add("Slice", x, *map(_integers, (starts, stops, range(len(starts)), steps)))


def _window(graph: Builder, equation: Equation, x: Value, *starts: Value) -> str:
    first = graph.add("Concat", *(graph.add("Reshape", start, _integers([1])) for start in starts), axis=0)
    first = graph.cast(first, np.int64)
    return graph.add("Slice", x, first, graph.add("Add", first, graph.shape(equation.params["slice_sizes"])))


def _gather(graph: Builder, equation: Equation, x: Value, places: Value) -> str:
    """Only as slicing, `take` and `take_along_axis` use it, with every place inside `x`."""
    numbers, sizes = equation.params["dimension_numbers"], equation.params["slice_sizes"]
    if isinstance(places, np.ndarray) and places.ndim == 1:  # a single window
        stops = places + [sizes[axis] for axis in numbers.start_index_map]
        window = graph.add("Slice", x, *map(_integers, (places, stops, numbers.start_index_map)))
        return _reshape(graph, equation, window)
    is_simple = len(numbers.start_index_map) == 1 and numbers.start_index_map == numbers.collapsed_slice_dims
    require(is_simple, f"cannot export a gather of the form {numbers}")
    operator = "GatherElements" if numbers.operand_batching_dims else "Gather"
    return graph.add(operator, x, graph.add("Squeeze", places, _integers([-1])), axis=numbers.start_index_map[0])


def _product(graph: Builder, equation: Equation, left: Value, right: Value) -> str:
    (left_summed, right_summed), (left_batch, right_batch) = equation.params["dimension_numbers"]
    left_rank, right_rank = (len(_shape_of(each)) for each in equation.invars)
    left_axes = list(string.ascii_lowercase[:left_rank])
    right_axes = list(string.ascii_lowercase[left_rank : left_rank + right_rank])
    for one, other in zip([*left_summed, *left_batch], [*right_summed, *right_batch], strict=True):
        right_axes[other] = left_axes[one]
    batch = [left_axes[axis] for axis in left_batch]
    free = [letter for letter in left_axes + right_axes if (letter in left_axes) != (letter in right_axes)]
    is_matrix_product = len(left_summed) == 1 and len(free) == 2 and left_axes[:-1] == [*batch, free[0]]
    if is_matrix_product and right_axes == [*batch, left_axes[-1], free[1]]:  # which runtimes do faster
        return graph.add("MatMul", left, right)
    formula = f"{''.join(left_axes)},{''.join(right_axes)}->{''.join(batch + free)}"
    return graph.add("Einsum", left, right, equation=formula)


def _on_channels_first(graph: Builder, operator: str, x: Value, *others: Value, **attributes: Any) -> str:
    result = graph.add(operator, graph.add("Transpose", x, perm=[0, 3, 1, 2]), *others, **attributes)
    return graph.add("Transpose", result, perm=[0, 2, 3, 1])


def _convolve(graph: Builder, equation: Equation, x: Value, kernel: Value) -> str:
    strides, padding = equation.params["window_strides"], np.transpose(equation.params["padding"]).ravel().tolist()
    return _on_channels_first(graph, "Conv", x, np.transpose(kernel, (3, 2, 0, 1)), strides=strides, pads=padding)


def _max_pool(graph: Builder, equation: Equation, x: Value) -> str:
    window, strides, padding = (equation.params[key][1:3] for key in ("window_dimensions", "window_strides", "padding"))
    pads = np.transpose(padding).ravel().tolist()
    return _on_channels_first(graph, "MaxPool", x, kernel_shape=window, strides=strides, pads=pads)


def _reduction(operator: str) -> Callable[..., str]:
    def reduce(graph: Builder, equation: Equation, x: Value) -> str:
        axes = _integers(equation.params["axes"])
        return graph.add(operator, x, axes, keepdims=0, noop_with_empty_axes=1)

    return reduce


def _same(operator: str) -> Callable[..., str]:
    return lambda graph, _, *inputs: graph.add(operator, *inputs)


_SAME = {
    **{name: name.capitalize() for name in ("add", "sub", "mul", "div", "max", "min", "neg", "and", "not")},
    **{name: name.capitalize() for name in ("exp", "log", "sqrt", "erf", "tanh", "sin", "cos")},
    **{"eq": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual"},
    "stop_gradient": "Identity",
}
OPERATIONS: dict[str, Callable[..., Value]] = {
    **{name: _same(operator) for name, operator in _SAME.items()},
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda graph, equation, *parts: graph.add("Concat", *parts, axis=equation.params["dimension"]),
    "conv_general_dilated": _convolve,
    "convert_element_type": lambda graph, equation, x: graph.cast(x, equation.params["new_dtype"]),
    "dot_general": _product,
    "dynamic_slice": _window,
    "gather": _gather,
    "integer_pow": lambda graph, equation, x: graph.add("Pow", x, np.array(equation.params["y"], np.float32)),
    "iota": _count_up,
    "reduce_max": _reduction("ReduceMax"),
    "reduce_sum": _reduction("ReduceSum"),
    "reduce_window_max": _max_pool,
    "reshape": _reshape,
    "rsqrt": lambda graph, _, x: graph.add("Reciprocal", graph.add("Sqrt", x)),
    "select_n": lambda graph, _, condition, otherwise, then: graph.add("Where", condition, then, otherwise),
    "slice": _slice,
    "square": lambda graph, _, x: graph.add("Mul", x, x),
    "squeeze": lambda graph, equation, x: graph.add("Squeeze", x, _integers(equation.params["dimensions"])),
    "tile": lambda graph, equation, x: graph.add("Tile", x, graph.shape(equation.params["reps"])),
    "transpose": lambda graph, equation, x: graph.add("Transpose", x, perm=equation.params["permutation"]),
}
