"""The compiled loops of `sampling`, which documents their arrays.

They skip views that a query does not hit and points that fall outside a view. Numba leaves loops
over a head's few channels scalar, so these work on explicit vectors of eight floats.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from ipad_sim.core.arrays import Floats, Ints, compiled

LANES = 8

# Callers leave out an intrinsic's first parameter, which a type checker cannot know.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_HALF, _ONE, _ZERO = np.float32(0.5), np.float32(1), np.float32(0)


class _VectorType(types.Type):
    pass


_vector = _VectorType("float32x8")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


@intrinsic
def _load(_: Any, array: Any, index: Any) -> Any:
    """Eight floats from a contiguous array, starting at a flat index."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _vector(array, types.intp), emit


@intrinsic
def _store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, _vector), emit


@intrinsic
def _repeat(_: Any, number: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        vector = _VECTOR(None)
        for lane in range(LANES):
            vector = builder.insert_element(vector, arguments[0], cgutils.int32_t(lane))
        return vector

    return _vector(types.float32), emit


@intrinsic
def _add_product(_: Any, start: Any, left: Any, right: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        product = builder.fmul(arguments[1], arguments[2], flags=("contract",))
        return builder.fadd(arguments[0], product, flags=("contract",))

    return _vector(_vector, _vector, _vector), emit


@intrinsic
def _total(_: Any, vector: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        add = cgutils.get_or_insert_function(builder.module, kind, "llvm.vector.reduce.fadd.v8f32")
        return builder.call(add, [ir.FloatType()(-0.0), arguments[0]], fastmath=("reassoc",))

    return types.float32(_vector), emit


@compiled
def _neighbours(position: Any, size: int) -> tuple[int, int, Any, Any, Any, Any]:
    """The two cells around a position in (-1, size): indices, weights, and the weights' slopes."""
    floor = np.floor(position)
    first, fraction = int(floor), position - floor
    has_first = _ONE if first >= 0 else _ZERO
    has_second = _ONE if first + 1 < size else _ZERO
    return (
        max(first, 0),
        min(first + 1, size - 1),
        (_ONE - fraction) * has_first,
        fraction * has_second,
        -has_first,
        has_second,
    )


@compiled
def forward(
    windows: Ints,
    values: Floats,
    anchors: Floats,
    shares: Floats,
    offsets: Floats,
    weights: Floats,
    result: Floats,
) -> None:
    """Add the samples to `result` (B, Q, H, D)."""
    _, rows, columns, heads, depth = values.shape
    batch, views, _, queries, points = anchors.shape
    cell = heads * depth
    for item, view, query in np.ndindex(batch, views, queries):
        share = shares[item, view, query]
        if share == 0:
            continue
        height, width = windows[view, 2], windows[view, 3]
        corner = ((item * rows + windows[view, 0]) * columns + windows[view, 1]) * cell
        for point in range(points):
            anchor_x = anchors[item, view, 0, query, point] - _HALF
            anchor_y = anchors[item, view, 1, query, point] - _HALF
            for head in range(heads):
                x = anchor_x + offsets[item, query, head, point, 0]
                y = anchor_y + offsets[item, query, head, point, 1]
                if not (-_ONE < x < np.float32(width) and -_ONE < y < np.float32(height)):
                    continue
                left, right, of_left, of_right, _, _ = _neighbours(x, width)
                top, bottom, of_top, of_bottom, _, _ = _neighbours(y, height)
                weight = share * weights[item, query, head, point]
                output = ((item * queries + query) * heads + head) * depth
                for channel in range(0, depth, LANES):
                    start = corner + head * depth + channel
                    total = _load(result, output + channel)
                    for row, of_row in ((top, of_top), (bottom, of_bottom)):
                        for column, of_column in ((left, of_left), (right, of_right)):
                            value = _load(values, start + (row * columns + column) * cell)
                            total = _add_product(total, value, _repeat(weight * of_row * of_column))
                    _store(result, output + channel, total)


@compiled
def backward(
    windows: Ints,
    values: Floats,
    anchors: Floats,
    shares: Floats,
    offsets: Floats,
    weights: Floats,
    gradient: Floats,
    to_values: Floats,
    to_offsets: Floats,
    to_weights: Floats,
) -> None:
    """Add to the last three arrays their parts of the result's `gradient` (B, Q, H * D)."""
    _, rows, columns, heads, depth = values.shape
    batch, views, _, queries, points = anchors.shape
    cell = heads * depth
    for item, view, query in np.ndindex(batch, views, queries):
        share = shares[item, view, query]
        if share == 0:
            continue
        height, width = windows[view, 2], windows[view, 3]
        corner = ((item * rows + windows[view, 0]) * columns + windows[view, 1]) * cell
        for point in range(points):
            anchor_x = anchors[item, view, 0, query, point] - _HALF
            anchor_y = anchors[item, view, 1, query, point] - _HALF
            for head in range(heads):
                x = anchor_x + offsets[item, query, head, point, 0]
                y = anchor_y + offsets[item, query, head, point, 1]
                if not (-_ONE < x < np.float32(width) and -_ONE < y < np.float32(height)):
                    continue
                left, right, of_left, of_right, left_slope, right_slope = _neighbours(x, width)
                top, bottom, of_top, of_bottom, top_slope, bottom_slope = _neighbours(y, height)
                weight = share * weights[item, query, head, point]
                output = ((item * queries + query) * heads + head) * depth
                by_weight = by_x = by_y = _repeat(_ZERO)
                for channel in range(0, depth, LANES):
                    start = corner + head * depth + channel
                    incoming = _load(gradient, output + channel)
                    for row, of_row, row_slope in (
                        (top, of_top, top_slope),
                        (bottom, of_bottom, bottom_slope),
                    ):
                        along = slope = _repeat(_ZERO)
                        for column, of_column, column_slope in (
                            (left, of_left, left_slope),
                            (right, of_right, right_slope),
                        ):
                            index = start + (row * columns + column) * cell
                            value = _load(values, index)
                            along = _add_product(along, value, _repeat(of_column))
                            slope = _add_product(slope, value, _repeat(column_slope))
                            part = _repeat(weight * of_row * of_column)
                            _store(
                                to_values,
                                index,
                                _add_product(_load(to_values, index), incoming, part),
                            )
                        along = _add_product(_repeat(_ZERO), along, incoming)
                        slope = _add_product(_repeat(_ZERO), slope, incoming)
                        by_weight = _add_product(by_weight, along, _repeat(of_row))
                        by_x = _add_product(by_x, slope, _repeat(of_row))
                        by_y = _add_product(by_y, along, _repeat(row_slope))
                to_weights[item, query, head, point] += share * _total(by_weight)
                to_offsets[item, query, head, point, 0] += weight * _total(by_x)
                to_offsets[item, query, head, point, 1] += weight * _total(by_y)
