"""Short vectors for Numba kernels, where LLVM's auto-vectoriser would not keep values in registers.

The operations are plain LLVM vector instructions, so they run on any processor. In a kernel, a vector
works with the operators + - * | <<, and a scalar operand is repeated in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

Vector: TypeAlias = Any
Emit = Callable[..., Any]

_FEATURES = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, wanted: VectorType) -> Any:
    if isinstance(given, VectorType):
        return value
    empty = ir.Constant(context.get_value_type(wanted), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, given, wanted.dtype), ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(ir.IntType(32), wanted.lanes), None))


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    vector = values[0].type
    suffix = f"v{vector.count}{vector.element.intrinsic_name}"
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"{name}.{suffix}"), values)


def _address(context: Any, builder: Any, array_type: Any, values: Any, vector: VectorType) -> Any:
    array, at = values[:2]
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), context.get_value_type(vector).as_pointer())


def _loader(lanes: int) -> Any:
    def typing(_: Any, array: Any, at: Any) -> Any:
        vector = VectorType(array.dtype, lanes)

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return builder.load(_address(context, builder, array, values, vector), align=4)

        return (vector(array, types.intp), generate) if array.layout == "C" else None

    return intrinsic(typing)


def _store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values, vector), align=4)

    fits = array.layout == "C" and array.dtype == vector.dtype
    return (types.none(array, types.intp, vector), generate) if fits else None


def _lanewise(emit: Emit, *operands: Any, result: Callable[[VectorType], Any] = lambda same: same) -> Any:
    """Signature and code of `emit(builder, floating, *vectors)`, with scalar operands repeated."""
    vectors = (operand for operand in operands if isinstance(operand, VectorType))
    vector = next(vectors, None) or VectorType(types.float32, LANES)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        spread = [_as_vector(context, builder, *pair, vector) for pair in zip(values, operands, strict=True)]
        return emit(builder, isinstance(vector.dtype, types.Float), *spread)

    return result(vector)(*operands), generate


def _binary(function: Any, emit: Emit) -> None:
    operation = intrinsic(lambda _, a, b: _lanewise(emit, a, b))

    def choose(a: Any, b: Any) -> Any:
        vectorial = isinstance(a, VectorType) or isinstance(b, VectorType)
        return (lambda a, b: operation(a, b)) if vectorial else None

    overload(function, strict=False, jit_options={"forceinline": True})(choose)


def _pick_less(builder: Any, floating: bool, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    less = builder.fcmp_ordered("<", a, b) if floating else builder.icmp_signed("<", a, b)
    return builder.select(less, then, otherwise)


_binary(operator.add, lambda builder, floating, a, b: (builder.fadd if floating else builder.add)(a, b))
_binary(operator.sub, lambda builder, floating, a, b: (builder.fsub if floating else builder.sub)(a, b))
_binary(operator.mul, lambda builder, floating, a, b: (builder.fmul if floating else builder.mul)(a, b))
_binary(operator.or_, lambda builder, _, a, b: builder.or_(a, b))
_binary(operator.lshift, lambda builder, _, a, b: builder.shl(a, b))


def _unary(emit: Emit, **result: Any) -> Any:
    return intrinsic(lambda _, a: _lanewise(emit, a, **result))


def _integers(builder: Any, _: bool, a: Any) -> Any:
    return builder.fptosi(a, ir.VectorType(ir.IntType(32), a.type.count))


def _sum(builder: Any, _: bool, a: Any) -> Any:
    total = builder.extract_element(a, ir.IntType(32)(0))
    for lane in range(1, a.type.count):
        total = builder.fadd(total, builder.extract_element(a, ir.IntType(32)(lane)))
    return total


def _fused(builder: Any, _: bool, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, "llvm.fmuladd", a.type, a, b, c)


#: load(array, at): LANES items from flat position `at` of a C-contiguous array. Bounds are not checked.
load: Any = _loader(LANES)
load8: Any = _loader(8)
#: store(array, at, vector): the reverse of load.
store: Any = intrinsic(_store)
#: splat(x): float32 x in every lane.
splat: Any = _unary(lambda _, __, a: a)
#: fma(a, b, c): a * b + c.
fma: Any = intrinsic(lambda _, a, b, c: _lanewise(_fused, a, b, c))
#: if_less(a, b, then, otherwise): lane by lane.
if_less: Any = intrinsic(lambda _, a, b, c, d: _lanewise(_pick_less, a, b, c, d))
lesser: Any = intrinsic(lambda _, a, b: _lanewise(lambda *given: _pick_less(*given, *given[2:]), a, b))
greater: Any = intrinsic(lambda _, a, b: _lanewise(lambda *given: _pick_less(*given, *given[:1:-1]), a, b))
magnitude: Any = _unary(lambda builder, _, a: _call(builder, "llvm.fabs", a.type, a))
square_root: Any = _unary(lambda builder, _, a: _call(builder, "llvm.sqrt", a.type, a))
truncate: Any = _unary(_integers, result=lambda vector: VectorType(types.int32, vector.lanes))
#: The sum of the lanes of a float vector, and the least lane of an integer vector.
lane_sum: Any = _unary(_sum, result=lambda vector: vector.dtype)
least_lane: Any = _unary(
    lambda builder, _, a: _call(builder, "llvm.vector.reduce.smin", a.type.element, a),
    result=lambda vector: vector.dtype,
)
