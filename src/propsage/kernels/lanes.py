"""Short float32 vectors that stay in registers.

Left alone, LLVM runs a loop over 16 or 32 channels as scalar code, because it vectorises for long loops. These
intrinsics name the vectors outright, and LLVM maps them to whatever instructions the processor has.
A kernel takes a `block`, a tuple whose length fixes the vector's size when the kernel is compiled.
"""

from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

LANES = 16  # channels come in multiples of this

intrinsic: Any = extending.intrinsic  # Numba's own hints count the typing context as an argument

# Four accumulators of the largest block must fit in the vector registers.
_LARGEST = 4 if binding.get_host_cpu_features().get("avx512f") else 1


def block_for(width: int) -> tuple[int, ...]:
    """The largest block that divides `width`."""
    return next((0,) * units for units in (4, 2, 1) if units <= _LARGEST and width % (units * LANES) == 0)


class _Vector(types.Type):
    def __init__(self, size: int) -> None:
        self.size = size
        super().__init__(name=f"float32x{size}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), vector.size))


def _broadcast(builder: Any, scalar: Any, vector: ir.VectorType) -> Any:
    first = builder.insert_element(vector(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


def _address(context: Any, builder: Any, kinds: Any, values: Any, vector: ir.VectorType) -> Any:
    """Where matrix[row, column] starts, for the first three arguments of an intrinsic."""
    matrix = context.make_array(kinds[0])(context, builder, values[0])
    index = [context.cast(builder, values[axis], kinds[axis], types.intp) for axis in (1, 2)]
    return builder.bitcast(cgutils.get_item_pointer(context, builder, kinds[0], matrix, index), vector.as_pointer())


@intrinsic
def zeros(_: Any, block: Any) -> Any:
    """A vector of zeros."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    return _Vector(LANES * len(block))(block), emit


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any, block: Any) -> Any:
    """The vector that starts at matrix[row, column]."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature.args, values, vector), align=4, typ=vector)

    return _Vector(LANES * len(block))(matrix, row, column, block), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """Write the vector from matrix[row, column] on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, signature.args, values, values[3].type), align=4)

    return types.void(matrix, row, column, vector), emit


@intrinsic
def add_scaled(_: Any, total: Any, scale: Any, vector: Any) -> Any:
    """total + scale * vector."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        scalar = context.cast(builder, values[1], signature.args[1], types.float32)
        product = builder.fmul(_broadcast(builder, scalar, values[2].type), values[2], flags=["contract"])
        return builder.fadd(values[0], product, flags=["contract"])

    return vector(total, scale, vector), emit


@intrinsic
def leak(_: Any, vector: Any, sign: Any, slope: Any) -> Any:
    """`vector` where `sign` is positive, and slope * vector elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        scalar = context.cast(builder, values[2], signature.args[2], types.float32)
        scaled = builder.fmul(_broadcast(builder, scalar, values[0].type), values[0])
        return builder.select(builder.fcmp_ordered(">", values[1], values[1].type(None)), values[0], scaled)

    return vector(vector, sign, slope), emit


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    """The dot product, summed by adding the two halves of a vector until one number is left."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        terms = builder.fmul(*values)
        while (half := terms.type.count // 2) > 0:
            picks = (ir.VectorType(ir.IntType(32), half)(list(range(at, at + half))) for at in (0, half))
            terms = builder.fadd(*(builder.shuffle_vector(terms, terms, pick) for pick in picks))
        return builder.extract_element(terms, ir.IntType(32)(0))

    return types.float32(left, right), emit


@intrinsic
def where_larger(_: Any, left: Any, right: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen if left > right else otherwise`, for float32 numbers, with no branch to mispredict."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *values[:2]), *values[2:])

    return types.float32(*[types.float32] * 4), emit
