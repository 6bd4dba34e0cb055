"""SIMD vectors for numba kernels, with Python's operators.

They are LLVM vector types, which LLVM splits to suit whatever processor it compiles for. A kernel learns its
width at compile time from a `lanes` argument: a tuple with one item a lane. `load(array, i, lanes)` is the
i-th run of that many values in a contiguous array, so row i of an array with one column a lane.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from elpgv_dist.arrays import Array, Floats

Lanes = tuple[bool, ...]
Vec = Any  # a vector, which exists inside kernels only
intrinsic: Callable[..., Any] = extending.intrinsic  # numba's annotation keeps the typing context as a parameter
MOST_LANES = 32
_CACHE_LINE = 64
_ELEMENTS = {types.float32: ir.FloatType(), types.uint32: ir.IntType(32), types.boolean: ir.IntType(1)}


def lanes_of(width: int) -> Lanes:
    """The argument that tells a kernel its width."""
    return (True,) * width


def aligned(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    spare = np.zeros(size + _CACHE_LINE // 4, np.float32)
    start = -spare.ctypes.data % _CACHE_LINE // 4
    return spare[start : start + size].reshape(shape)


def as_aligned(values: Array, rows: int, width: int) -> Floats:
    """The values as a kernel takes them, filled out with zeros. They are copied only if they must be."""
    fitting = values.shape == (rows, width) and values.dtype == np.float32
    if fitting and values.flags.carray and not values.ctypes.data % _CACHE_LINE:
        return values
    padded = aligned(rows, width)
    padded[: len(values), : values.shape[1]] = values
    return padded


class Vector(types.Type):
    """Numba's type for `width` values of float32, uint32 or boolean."""

    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(name=f"Vector({dtype}, {width})")


def _llvm_type(kind: Vector) -> Any:
    return ir.VectorType(_ELEMENTS[kind.dtype], kind.width)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, _llvm_type(kind))


def _spread(context: Any, builder: Any, value: Any, given: Any, wanted: Vector) -> Any:
    """Repeat a scalar in every lane; a vector passes through."""
    if isinstance(given, Vector):
        return value
    empty = ir.Constant(_llvm_type(wanted), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, given, wanted.dtype), ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(ir.IntType(32), wanted.width), None))


def _define(symbols: tuple[Any, ...], emit: Callable[..., Any], gives: Any = None) -> None:
    """Define an operator on two vectors of one type, or on a vector and a number."""

    def typer(left: Any, right: Any) -> Vector | None:
        vectors = {kind for kind in (left, right) if isinstance(kind, Vector)}
        return next(Vector(gives or kind.dtype, kind.width) for kind in vectors) if len(vectors) == 1 else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = next(kind for kind in signature.args if isinstance(kind, Vector))
        operands = (_spread(context, builder, *pair, kind) for pair in zip(values, signature.args, strict=True))
        return emit(builder, kind.dtype == types.float32, *operands)

    for symbol in symbols:
        type_callable(symbol)(lambda context: typer)
        for operands in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
            lower_builtin(symbol, *operands)(lower)


def _arithmetic(real: str, whole: str) -> Callable[..., Any]:
    # "contract" allows fused multiply-adds but no reordering, so a lane's result is the same at every width.
    return lambda builder, is_real, a, b: (
        getattr(builder, real)(a, b, flags=("contract",)) if is_real else getattr(builder, whole)(a, b)
    )


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, is_real, a, b: (builder.fcmp_ordered if is_real else builder.icmp_unsigned)(sign, a, b)


for _name, _real, _whole in [
    ("add", "fadd", "add"),
    ("sub", "fsub", "sub"),
    ("mul", "fmul", "mul"),
    ("truediv", "fdiv", ""),
    ("and", "", "and_"),
    ("or", "", "or_"),
    ("xor", "", "xor"),
    ("lshift", "", "shl"),
    ("rshift", "", "lshr"),
]:
    _define((getattr(operator, f"__{_name}__"), getattr(operator, f"__i{_name}__")), _arithmetic(_real, _whole))
for _symbol, _sign in (operator.lt, "<"), (operator.gt, ">"), (operator.eq, "=="):
    _define((_symbol,), _comparison(_sign), types.boolean)


def _address(context: Any, builder: Any, kind: Any, array: Any, row: Any, width: int) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    first = builder.gep(data, [builder.mul(row, row.type(width))])
    return builder.bitcast(first, ir.VectorType(context.get_data_type(kind.dtype), width).as_pointer())


def _call(builder: Any, name: str, result: Any, kind: Vector, *values: Any) -> Any:
    element = "f32" if kind.dtype == types.float32 else "i1"
    declared = ir.FunctionType(result, [value.type for value in values])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, declared, f"llvm.{name}.v{kind.width}{element}"), values
    )


@intrinsic
def load(typing: Any, array: Any, row: Any, lanes: Any) -> Any:
    """Read a vector from an array of float32, uint32 or uint8; bytes widen to uint32."""
    result = Vector(types.float32 if array.dtype == types.float32 else types.uint32, lanes.count)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = builder.load(_address(context, builder, array, values[0], values[1], lanes.count), align=1)
        return builder.zext(value, _llvm_type(result)) if array.dtype == types.uint8 else value

    return (result(array, types.intp, lanes), lower) if array.layout == "C" else None


@intrinsic
def store(typing: Any, array: Any, row: Any, value: Any) -> Any:
    """Write a vector where `load` would read it."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, array, values[0], values[1], value.width), align=1)
        return context.get_dummy_value()

    return (types.void(array, types.intp, value), lower) if array.layout == "C" and array.dtype == value.dtype else None


@intrinsic
def full(typing: Any, value: Any, lanes: Any) -> Any:
    """One number in every lane: float32 for a float, uint32 for an integer."""
    result = Vector(types.float32 if isinstance(value, types.Float) else types.uint32, lanes.count)
    return result(value, lanes), lambda context, builder, _, values: _spread(context, builder, values[0], value, result)


@intrinsic
def where(typing: Any, mask: Any, yes: Any, no: Any) -> Any:
    """Choose lane by lane. A choice between two scalars gives float32."""
    result = next((kind for kind in (yes, no) if isinstance(kind, Vector)), Vector(types.float32, mask.width))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        choices = (_spread(context, builder, *pair, result) for pair in zip(values[1:], (yes, no), strict=True))
        return builder.select(values[0], *choices)

    return result(mask, yes, no), lower


@intrinsic
def to_float(typing: Any, value: Any) -> Any:
    """Convert whole numbers, read as signed, to float32."""
    result = Vector(types.float32, value.width)
    return result(value), lambda context, builder, _, values: builder.sitofp(values[0], _llvm_type(result))


@intrinsic
def reinterpret(typing: Any, value: Any) -> Any:
    """The same bits as the other of float32 and uint32."""
    result = Vector(types.uint32 if value.dtype == types.float32 else types.float32, value.width)
    return result(value), lambda context, builder, _, values: builder.bitcast(values[0], _llvm_type(result))


@intrinsic
def sqrt(typing: Any, value: Any) -> Any:
    """The square root of each lane."""
    return value(value), lambda context, builder, _, values: _call(builder, "sqrt", _llvm_type(value), value, *values)


@intrinsic
def every(typing: Any, mask: Any) -> Any:
    """True if the mask holds in all lanes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, "vector.reduce.and", ir.IntType(1), mask, *values)

    return types.boolean(mask), lower


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum over the lanes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = _call(builder, "vector.reduce.fadd", ir.FloatType(), value, ir.FloatType()(0), *values)
        result.fastmath.add("reassoc")
        return result

    return types.float32(value), lower


def _population_count(_context: Any, word: Any) -> Any:
    """The number of bits set in a 64-bit word."""
    return types.int64(types.uint64), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


popcount: Any = intrinsic(_population_count)
