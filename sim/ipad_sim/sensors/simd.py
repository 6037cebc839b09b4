"""Vectors of eight numbers for compiled code.

Most runs of pixels are short, and a loop that the compiler vectorises spends its time on their
ends. With these a kernel takes eight at a time and masks the rest. LLVM maps them to whatever
instructions the processor has, and each lane rounds exactly as a single number would.

Operators work lane by lane, and a single number beside a vector takes that vector's type.
Comparisons give a vector of booleans, a mask. `load` and `store` check no bounds, so arrays need
room for a whole vector from the index on.
"""

from __future__ import annotations

import operator
from typing import Any, Callable, TypeVar, cast

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 8
Vector = Any
"""Exists in compiled code alone."""

_Function = TypeVar("_Function", bound=Callable[..., Any])
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic
_INDEX = ir.IntType(32)


def inlined(function: _Function) -> _Function:
    """Compile a function as part of each compiled caller. It may take and return vectors."""
    jitable = extending.register_jitable(error_model="numpy", forceinline=True)
    return jitable(function)


class _VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@extending.register_model(_VectorType)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        content = ir.VectorType(lane, LANES)
        super().__init__(manager, vector, content)  # type: ignore[no-untyped-call]


_MASK = _VectorType(types.boolean)


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    order = ir.Constant(ir.VectorType(_INDEX, len(lanes)), lanes)
    return builder.shuffle_vector(first, second, order)


def _spread(context: Any, builder: Any, value: Any, given: Any, vector: _VectorType) -> Any:
    """`value` as a vector. A single number goes to every lane."""
    if given == vector:
        return value
    blank = context.get_value_type(vector)(ir.Undefined)
    number = context.cast(builder, value, given, vector.dtype)
    return _shuffle(builder, builder.insert_element(blank, number, _INDEX(0)), blank, [0] * LANES)


def _common_type(*operands: Any) -> _VectorType | None:
    """The one type of vector among operands that are otherwise single numbers."""
    vectors = {operand for operand in operands if not isinstance(operand, types.Number)}
    only = vectors.pop() if len(vectors) == 1 else None
    return only if isinstance(only, _VectorType) else None


def _define(function: Any, for_floats: str, for_integers: str, comparison: str = "") -> None:
    """Give vectors a binary operator, from the names of LLVM's instructions for it."""

    def result_type(left: Any, right: Any) -> _VectorType | None:
        vector = _common_type(left, right)
        return _MASK if vector and comparison else vector

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = cast("_VectorType", _common_type(*signature.args))
        operands = [
            _spread(context, builder, *pair, vector) for pair in zip(values, signature.args)
        ]
        name = for_floats if isinstance(vector.dtype, types.Float) else for_integers
        return getattr(builder, name)(*filter(None, [comparison]), *operands)

    extending.type_callable(function)(lambda _: result_type)
    extending.lower_builtin(function, _VectorType, _VectorType)(emit)
    extending.lower_builtin(function, _VectorType, types.Number)(emit)
    extending.lower_builtin(function, types.Number, _VectorType)(emit)


for _name, _instructions in {
    "add": ("fadd", "add"),
    "sub": ("fsub", "sub"),
    "mul": ("fmul", "mul"),
    "truediv": ("fdiv", ""),
    "and": ("", "and_"),
    "or": ("", "or_"),
    "xor": ("", "xor"),
    "lshift": ("", "shl"),
    "rshift": ("", "ashr"),
}.items():
    _define(getattr(operator, f"__{_name}__"), *_instructions)
    _define(getattr(operator, f"__i{_name}__"), *_instructions)
for _name, _sign in {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "ge": ">=", "gt": ">"}.items():
    _define(getattr(operator, _name), "fcmp_ordered", "icmp_signed", _sign)


@_intrinsic
def counting(_: Any) -> Any:
    """0 to 7, as 32-bit integers."""
    vector = _VectorType(types.int32)
    return vector(), lambda context, *_: context.get_value_type(vector)(list(range(LANES)))


def _address(context: Any, builder: Any, signature: Any, values: Any, content: Any) -> Any:
    """A pointer to `content` at a tuple of indices into an array, the first two `values`."""
    array_type, index_types = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    given = zip(cgutils.unpack_tuple(builder, values[1]), index_types)
    indices = [context.cast(builder, index, kind, types.intp) for index, kind in given]
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    return builder.bitcast(pointer, content.as_pointer())


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Eight neighbours in a contiguous array, from a tuple of indices on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        content = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, values, content), align=1)

    return (_VectorType(array.dtype)(array, index), emit) if array.layout == "C" else None


@_intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector, or one number eight times, where `load` would read."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = _spread(context, builder, values[2], value, _VectorType(array.dtype))
        builder.store(vector, _address(context, builder, signature, values, vector.type), align=1)

    return (types.none(array, index, value), emit) if array.layout == "C" else None


@_intrinsic
def keep_apart(_: Any) -> Any:
    """Keep the compiler from merging the loads before this with the stores after it.

    It makes a masked store of a load, a `where` and a store, which AMD's processors do slowly.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.fence("release", "singlethread")

    return types.none(), emit


@_intrinsic
def store_rgb(_: Any, array: Any, index: Any, packed: Any) -> Any:
    """Write the three low bytes of each 32-bit lane to an array of bytes, then 8 of any value."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        rgba = builder.bitcast(values[2], ir.VectorType(ir.IntType(8), 4 * LANES))
        # Within each half first, as processors shuffle bytes.
        half = sorted(range(16), key=lambda byte: byte % 4 == 3)
        halves = _shuffle(builder, rgba, rgba, half + [16 + byte for byte in half])
        words = builder.bitcast(halves, values[2].type)
        rgb = _shuffle(builder, words, words, [0, 1, 2, 4, 5, 6, 3, 7])
        builder.store(rgb, _address(context, builder, signature, values, rgb.type), align=1)

    return types.none(array, index, packed), emit


@_intrinsic
def unzip(_: Any, first: Any, second: Any) -> Any:
    """Of sixteen numbers, the even ones and the odd ones."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        one, other = values
        halves = [_shuffle(builder, one, other, list(range(odd, 2 * LANES, 2))) for odd in (0, 1)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(first, 2)(first, second), emit


@_intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """As `numpy.where`."""
    vector = _common_type(chosen, otherwise)
    if vector is None:
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values[1:], signature.args[1:])
        return builder.select(values[0], *(_spread(context, builder, *p, vector) for p in pairs))

    return vector(mask, chosen, otherwise), emit


def _extreme(sign: str) -> Callable[..., Any]:
    def extreme(_: Any, value: Any, limit: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            other = _spread(context, builder, values[1], limit, value)
            return builder.select(builder.fcmp_ordered(sign, values[0], other), values[0], other)

        return value(value, limit), emit

    return _intrinsic(extreme)


minimum = _extreme("<")
"""The lesser of floats, and the second where the first is NaN."""
maximum = _extreme(">")
"""The greater of floats, and the second where the first is NaN."""


def _conversion(dtype: Any) -> Callable[..., Any]:
    def convert(_: Any, value: Any) -> Any:
        if not isinstance(value.dtype, types.Float):
            instruction = "sitofp"
        else:
            instruction = {types.int32: "fptosi", types.float32: "fptrunc"}.get(dtype, "fpext")

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            content = context.get_value_type(signature.return_type)
            return getattr(builder, instruction)(values[0], content)

        return _VectorType(dtype)(value), emit

    return _intrinsic(convert)


int32, float32, float64 = map(_conversion, (types.int32, types.float32, types.float64))


@_intrinsic
def ceil(_: Any, value: Any) -> Any:
    """As `numpy.ceil`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[0].type])
        name = f"llvm.ceil.v{LANES}f{value.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return value(value), emit


@_intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    """One number of a vector."""
    return vector.dtype(vector, index), lambda _, builder, __, pair: builder.extract_element(*pair)


@_intrinsic
def bits(_: Any, mask: Any) -> Any:
    """An integer with a bit for each lane: 0 if none is true, and `ALL` if all are."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(mask), emit


ALL = 2**LANES - 1


@_intrinsic
def take_lowest(_: Any, chosen: Any) -> Any:
    """The first lane in an integer from `bits`, which is not 0, and the integer without it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (value,) = values
        rest = builder.and_(value, builder.sub(value, value.type(1)))
        lowest = builder.cttz(value, cgutils.true_bit)
        return context.make_tuple(builder, signature.return_type, [lowest, rest])

    return types.UniTuple(types.int64, 2)(types.int64), emit
