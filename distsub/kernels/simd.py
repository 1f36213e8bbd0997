"""Short vectors for Numba kernels, where LLVM's auto-vectoriser would not keep values in registers.

The operations are plain LLVM vector instructions, so they run on any processor. In a kernel, a vector
works with the operators + - * / (and | << for integers), and a scalar operand is repeated in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

Vector: TypeAlias = Any
#: emit(builder, floating, *vectors): writes the LLVM instructions of one operation, and returns its result.
Emit = Callable[..., Any]

_INT32 = ir.IntType(32)
#: In bytes. Loads and stores start at any item, not only at a whole vector.
_ALIGNMENT = 4


def _lanes() -> int:
    """How many float32 fit in the widest register of the processor that Numba compiles for; at least eight."""
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return 16 if "+avx512f" in features else 8


LANES = _lanes()


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, wanted: VectorType) -> Any:
    """A vector as it is, and a scalar repeated in every lane."""
    if isinstance(given, VectorType):
        return value
    scalar = context.cast(builder, value, given, wanted.dtype)
    empty = ir.Constant(context.get_value_type(wanted), ir.Undefined)
    in_first_lane = builder.insert_element(empty, scalar, _INT32(0))
    all_from_first = ir.Constant(ir.VectorType(_INT32, wanted.lanes), None)
    return builder.shuffle_vector(in_first_lane, empty, all_from_first)


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """One of LLVM's own functions, whose full name ends in the type of its vectors."""
    vector = values[0].type
    full_name = f"{name}.v{vector.count}{vector.element.intrinsic_name}"
    signature = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, full_name)
    return builder.call(function, values)


def _address(context: Any, builder: Any, array_type: Any, values: Any, vector: VectorType) -> Any:
    array, at = values[:2]
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), context.get_value_type(vector).as_pointer())


def _loader(lanes: int) -> Any:
    def typing(_: Any, array: Any, at: Any) -> Any:
        if array.layout != "C":
            return None  # Numba then reports that no signature fits
        vector = VectorType(array.dtype, lanes)

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return builder.load(_address(context, builder, array, values, vector), align=_ALIGNMENT)

        return vector(array, types.intp), generate

    return intrinsic(typing)


def _store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    if array.layout != "C" or array.dtype != vector.dtype:
        return None

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values, vector), align=_ALIGNMENT)

    return types.none(array, types.intp, vector), generate


def _vector_among(operands: tuple[Any, ...]) -> VectorType:
    """The type of the first vector; float32 lanes if all are scalars."""
    for operand in operands:
        if isinstance(operand, VectorType):
            return operand
    return VectorType(types.float32, LANES)


def _lanewise(emit: Emit, *operands: Any, result: Callable[[VectorType], Any] = lambda same: same) -> Any:
    """Signature and code of an operation, with scalar operands repeated."""
    vector = _vector_among(operands)
    floating = isinstance(vector.dtype, types.Float)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        typed_values = zip(values, operands, strict=True)
        vectors = [_as_vector(context, builder, value, given, vector) for value, given in typed_values]
        return emit(builder, floating, *vectors)

    return result(vector)(*operands), generate


def _unary(emit: Emit, **result: Any) -> Any:
    return intrinsic(lambda _, a: _lanewise(emit, a, **result))


def _binary(emit: Emit) -> Any:
    return intrinsic(lambda _, a, b: _lanewise(emit, a, b))


def _define_operator(function: Any, *, integers: str, floats: str = "") -> None:
    """Let a Python operator work on vectors, as the LLVM instructions of these names."""

    def emit(builder: Any, floating: bool, a: Any, b: Any) -> Any:
        instruction = floats if floating else integers
        return getattr(builder, instruction)(a, b)

    operation = _binary(emit)

    def choose(a: Any, b: Any) -> Any:
        if isinstance(a, VectorType) or isinstance(b, VectorType):
            return lambda a, b: operation(a, b)
        return None

    overload(function, strict=False, jit_options={"forceinline": True})(choose)


_define_operator(operator.add, integers="add", floats="fadd")
_define_operator(operator.sub, integers="sub", floats="fsub")
_define_operator(operator.mul, integers="mul", floats="fmul")
_define_operator(operator.truediv, integers="sdiv", floats="fdiv")
_define_operator(operator.or_, integers="or_")
_define_operator(operator.lshift, integers="shl")


def _if_less(builder: Any, floating: bool, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    compare = builder.fcmp_ordered if floating else builder.icmp_signed
    return builder.select(compare("<", a, b), then, otherwise)


def _lesser(builder: Any, floating: bool, a: Any, b: Any) -> Any:
    return _if_less(builder, floating, a, b, then=a, otherwise=b)


def _greater(builder: Any, floating: bool, a: Any, b: Any) -> Any:
    return _if_less(builder, floating, a, b, then=b, otherwise=a)


def _fused(builder: Any, _: bool, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, "llvm.fmuladd", a.type, a, b, c)


def _truncated(builder: Any, _: bool, a: Any) -> Any:
    return builder.fptosi(a, ir.VectorType(_INT32, a.type.count))


def _sum(builder: Any, _: bool, a: Any) -> Any:
    total = builder.extract_element(a, _INT32(0))
    for lane in range(1, a.type.count):
        total = builder.fadd(total, builder.extract_element(a, _INT32(lane)))
    return total


def _least(builder: Any, _: bool, a: Any) -> Any:
    return _call(builder, "llvm.vector.reduce.smin", a.type.element, a)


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
if_less: Any = intrinsic(lambda _, a, b, c, d: _lanewise(_if_less, a, b, c, d))
lesser: Any = _binary(_lesser)
greater: Any = _binary(_greater)
magnitude: Any = _unary(lambda builder, _, a: _call(builder, "llvm.fabs", a.type, a))
square_root: Any = _unary(lambda builder, _, a: _call(builder, "llvm.sqrt", a.type, a))
#: truncate(a): floats as int32, rounded towards zero.
truncate: Any = _unary(_truncated, result=lambda vector: VectorType(types.int32, vector.lanes))
#: The sum of the lanes of a float vector, and the least lane of an integer vector.
lane_sum: Any = _unary(_sum, result=lambda vector: vector.dtype)
least_lane: Any = _unary(_least, result=lambda vector: vector.dtype)
