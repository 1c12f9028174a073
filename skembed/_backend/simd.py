"""SIMD operations on vectors of 16 float32 lanes, as numba intrinsics for the CPU.

The values are portable LLVM vectors, which take one register on AVX-512, two on AVX2 and four on
Arm NEON. The operators +, -, * and / apply lane-wise, and broadcast a scalar operand.

`cuda_simd` must implement every public function of this module under the same name.

Loads and stores do not check bounds, and require C-contiguous arrays. The first parameter of an
intrinsic is numba's typing context, which callers do not pass.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from skembed._utils.jit import inline

LANES = 16
# A bfloat16 is the high half of a float32. Adding half a unit in its last place before truncating
# rounds to the nearest value, with ties away from zero.
HIGH_HALF_MASK = 0xFFFF0000
BFLOAT16_HALF_ULP = 0x8000

_INT32 = ir.IntType(32)
_INT32_VECTOR = ir.VectorType(_INT32, LANES)
_FLOAT32_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _LanesType(types.Type):
    """The numba type of a SIMD vector."""

    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes_type = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    """Represent `_LanesType` as an LLVM vector."""

    def __init__(self, manager: Any, lanes_type: _LanesType) -> None:
        super().__init__(manager, lanes_type, _FLOAT32_VECTOR)


def _make_constant(values: Any) -> ir.Constant:
    """Make an LLVM vector of 32-bit integers from a scalar or an array of shape (LANES,)."""
    return ir.Constant(_INT32_VECTOR, np.broadcast_to(values, LANES).astype(np.int32).tolist())


def _broadcast_arguments(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Return `arguments` as LLVM vectors, with each scalar cast to float32 and broadcast."""
    vectors = []
    for value, value_type in zip(arguments, signature.args, strict=True):
        if value_type == _lanes_type:
            vectors.append(value)
        else:
            scalar = context.cast(builder, value, value_type, types.float32)
            vector = builder.insert_element(_FLOAT32_VECTOR(ir.Undefined), scalar, _INT32(0))
            vectors.append(builder.shuffle_vector(vector, vector, _make_constant(0)))
    return vectors


def _get_element_pointer(
    context: Any, builder: Any, argument_types: Any, arguments: Any, pointee_type: ir.Type
) -> Any:
    """Return the address of an array element, as a pointer to `pointee_type`.

    `arguments` starts with the array, followed by one index per dimension.
    """
    array_type = argument_types[0]
    array = context.make_array(array_type)(context, builder, arguments[0])
    indices = [
        context.cast(builder, arguments[position], argument_types[position], types.intp)
        for position in range(1, array_type.ndim + 1)
    ]
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    return builder.bitcast(pointer, pointee_type.as_pointer())


def _overload_operator(python_operator: Any, instruction: str) -> None:
    """Implement the binary `python_operator` on SIMD vectors by the LLVM `instruction`."""

    @intrinsic
    def apply_instruction(typing_context: Any, left: Any, right: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = _broadcast_arguments(context, builder, signature, arguments)
            return getattr(builder, instruction)(*operands)

        return _lanes_type(left, right), codegen

    # No annotations: numba requires the same signature as that of the returned lambda.
    @overload(python_operator, jit_options={"forceinline": True})
    def select_implementation(left, right):  # type: ignore[no-untyped-def]
        if _lanes_type in (left, right):
            return lambda left, right: apply_instruction(left, right)
        return None


_overload_operator(operator.add, "fadd")
_overload_operator(operator.sub, "fsub")
_overload_operator(operator.mul, "fmul")
_overload_operator(operator.truediv, "fdiv")


@intrinsic
def broadcast_scalar(typing_context: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _broadcast_arguments(context, builder, signature, arguments)[0]

    return _lanes_type(scalar), codegen


@intrinsic
def multiply_add(typing_context: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return `left * right + addend`, as a fused multiply-add if the processor has one."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        prototype = ir.FunctionType(_FLOAT32_VECTOR, [_FLOAT32_VECTOR] * 3)
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.fmuladd.v16f32")
        return builder.call(function, _broadcast_arguments(context, builder, signature, arguments))

    return _lanes_type(left, right, addend), codegen


@intrinsic
def select_less(typing_context: Any, left: Any, right: Any, if_less: Any, otherwise: Any) -> Any:
    """Return `if_less` in the lanes where `left < right`, and `otherwise` in the other lanes."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right, *choices = _broadcast_arguments(context, builder, signature, arguments)
        return builder.select(builder.fcmp_ordered("<", left, right), *choices)

    return _lanes_type(left, right, if_less, otherwise), codegen


@intrinsic
def load(typing_context: Any, array: Any, row: Any, column: Any) -> Any:
    """Load `array[row, column : column + LANES]` from a float32 array."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _get_element_pointer(context, builder, signature.args, arguments, _FLOAT32_VECTOR)
        return builder.load(pointer, align=4)

    return _lanes_type(array, row, column), codegen


@intrinsic
def store(typing_context: Any, array: Any, row: Any, column: Any, values: Any) -> Any:
    """Store `values` to `array[row, column : column + LANES]` in a float32 array."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _get_element_pointer(context, builder, signature.args, arguments, _FLOAT32_VECTOR)
        builder.store(arguments[3], pointer, align=4)

    return types.void(array, row, column, values), codegen


@intrinsic
def load_packed(typing_context: Any, table: Any, row: Any, column: Any) -> Any:
    """Load the words `table[row, column : column + LANES]`, which hold two bfloat16 each.

    Returns two float32 vectors: the high halves and the low halves.
    """

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _get_element_pointer(context, builder, signature.args, arguments, _INT32_VECTOR)
        words = builder.load(pointer, align=4)
        high = builder.and_(words, _make_constant(HIGH_HALF_MASK))
        low = builder.shl(words, _make_constant(16))
        halves = [builder.bitcast(half, _FLOAT32_VECTOR) for half in (high, low)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(_lanes_type, 2)(table, row, column), codegen


@intrinsic
def load_packed_unmasked(typing_context: Any, table: Any, row: Any, column: Any) -> Any:
    """Like `load_packed`, but with half the instructions: the high halves are the whole words.

    The low half of a word thus perturbs its high half by less than one unit in the last place.
    """

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _get_element_pointer(context, builder, signature.args, arguments, _INT32_VECTOR)
        words = builder.load(pointer, align=4)
        low = builder.shl(words, _make_constant(16))
        halves = [builder.bitcast(half, _FLOAT32_VECTOR) for half in (words, low)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(_lanes_type, 2)(table, row, column), codegen


@intrinsic
def store_packed(
    typing_context: Any, table: Any, row: Any, column: Any, high: Any, low: Any
) -> Any:
    """Round `high` and `low` to bfloat16, and store them in the layout of `load_packed`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        high_bits, low_bits = (
            builder.add(builder.bitcast(half, _INT32_VECTOR), _make_constant(BFLOAT16_HALF_ULP))
            for half in arguments[3:]
        )
        words = builder.or_(
            builder.and_(high_bits, _make_constant(HIGH_HALF_MASK)),
            builder.lshr(low_bits, _make_constant(16)),
        )
        pointer = _get_element_pointer(context, builder, signature.args, arguments, _INT32_VECTOR)
        builder.store(words, pointer, align=4)

    return types.void(table, row, column, high, low), codegen


@intrinsic
def copy_indices(
    typing_context: Any, source: Any, row: Any, column: Any, target: Any, offset: Any
) -> Any:
    """Copy int32 `source[row, column : column + LANES]` to `target[offset : offset + LANES]`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source_pointer = _get_element_pointer(
            context, builder, signature.args[:3], arguments[:3], _INT32_VECTOR
        )
        target_pointer = _get_element_pointer(
            context, builder, signature.args[3:], arguments[3:], _INT32_VECTOR
        )
        builder.store(builder.load(source_pointer, align=4), target_pointer, align=4)

    return types.void(source, row, column, target, offset), codegen


@intrinsic(prefer_literal=True)
def butterfly_add(typing_context: Any, left: Any, right: Any, lane_mask: Any) -> Any:
    """Apply one stage of a butterfly reduction to two vectors, and interleave the results.

    Lane i of the result is `x[i] + x[i ^ lane_mask]`, where x is `right` if `i & lane_mask` is
    nonzero, and otherwise `left`. `lane_mask` must be the literal 1, 2, 4 or 8.
    """
    if not isinstance(lane_mask, types.IntegerLiteral):
        return None
    # A shuffle indexes the concatenation of `left` and `right`.
    lanes = np.arange(LANES)
    local_indices = np.where(lanes & lane_mask.literal_value, lanes + LANES, lanes)
    partner_indices = local_indices ^ lane_mask.literal_value

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(
            builder.shuffle_vector(*arguments[:2], _make_constant(local_indices)),
            builder.shuffle_vector(*arguments[:2], _make_constant(partner_indices)),
        )

    return _lanes_type(left, right, lane_mask), codegen


@intrinsic
def extract_lane(typing_context: Any, values: Any, lane: Any) -> Any:
    """Return `values[lane]` as a float32 scalar."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return types.float32(values, lane), codegen


def _generate_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """Emit a prefetch of one array element. It does not fault on an out-of-bounds index."""
    pointer = _get_element_pointer(context, builder, signature.args, arguments, ir.IntType(8))
    prototype = ir.FunctionType(ir.VoidType(), [pointer.type, _INT32, _INT32, _INT32])
    function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
    read_access, max_locality, data_cache = _INT32(0), _INT32(3), _INT32(1)
    builder.call(function, [pointer, read_access, max_locality, data_cache])


@intrinsic
def prefetch_1d(typing_context: Any, array: Any, index: Any) -> Any:
    """Prefetch the cache line of `array[index]`."""
    return types.void(array, index), _generate_prefetch


@intrinsic
def prefetch_2d(typing_context: Any, array: Any, row: Any, column: Any) -> Any:
    """Prefetch the cache line of `array[row, column]`."""
    return types.void(array, row, column), _generate_prefetch


@intrinsic
def insert_scheduling_barrier(typing_context: Any) -> Any:
    """Keep the compiler from moving memory accesses across this point. It emits no instruction.

    LLVM otherwise hoists the loads of an unrolled loop, and then spills accumulators on AVX2.
    """

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "~{memory}", [], side_effect=True)

    return types.void(), codegen


@intrinsic
def specialize_width(typing_context: Any, array: Any, static_width: Any) -> Any:
    """Return `array` with `shape[1]` as a compile-time constant, so that loops over it unroll.

    `static_width` is a tuple of length `array.shape[1] // LANES`: numba encodes a tuple's length
    in its type. An empty tuple leaves the width as a run-time value.
    """

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        if len(static_width) > 0:
            n_columns = context.get_constant(types.intp, len(static_width) * LANES)
            view.shape = builder.insert_value(view.shape, n_columns, 1)
        return view._getvalue()

    return array(array, static_width), codegen


@inline
def get_lane_range(stop: int) -> range:
    """Return the indices of `range(stop)` that the calling thread processes in a scalar loop.

    On the CPU, this is the whole range. On CUDA, lane i takes i, i + LANES, and so on.
    """
    return range(stop)


@inline
def synchronize_lanes() -> None:
    """Make the writes of a `get_lane_range` loop visible to all lanes. A no-op on the CPU."""


@inline
def get_scratch_offset(first_entry: int) -> int:
    """Return where a row's scratch space starts, given the index of the row's first CSR entry.

    On the CPU, each thread has its own scratch arrays, and reuses their start for every row. On
    CUDA, all threads share one set of arrays, in which each row has its own range.
    """
    return 0


@intrinsic
def atomic_add(typing_context: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """Atomically add the float64 `value` to `array[row, column]`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _get_element_pointer(context, builder, signature.args, arguments, ir.DoubleType())
        builder.atomic_rmw("fadd", pointer, arguments[3], "monotonic")

    return types.void(array, row, column, types.float64), codegen
