"""Eight numbers as one value in compiled code.

The compiler will not vectorise a search for the place of a maximum, which is most of an SVM's work. These
are LLVM's portable vectors, so they suit any processor. Nothing here checks bounds.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 8
_PLACES = ir.VectorType(ir.IntType(32), WIDTH)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        super().__init__(f"Lanes({dtype})")
        self.vector = ir.VectorType(ir.FloatType() if dtype == types.float32 else ir.DoubleType(), WIDTH)


register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))
_SINGLES = _Lanes(types.float32)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(
        builder.gep(data, [values[1]]), _Lanes(signature.args[0].dtype).vector.as_pointer()
    )


@intrinsic  # type: ignore[untyped-decorator]
def load(typing: Any, array: Any, start: Any) -> Any:
    """From `start` on, in a contiguous array of floats."""
    return _Lanes(array.dtype)(array, types.intp), lambda *call: call[1].load(_address(*call), align=4)


@intrinsic  # type: ignore[untyped-decorator]
def store(typing: Any, array: Any, start: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(array, types.intp, _Lanes(array.dtype)), build


def _repeat(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    first = builder.insert_element(signature.return_type.vector(None), values[0], ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _PLACES(None))


@intrinsic  # type: ignore[untyped-decorator]
def spread(typing: Any, number: Any) -> Any:
    """One number in every lane, in single precision."""
    return _SINGLES(types.float32), _repeat


@intrinsic  # type: ignore[untyped-decorator]
def spread_double(typing: Any, number: Any) -> Any:
    return _Lanes(types.float64)(types.float64), _repeat


@intrinsic  # type: ignore[untyped-decorator]
def where_above(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where left > right."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *values[:2]), *values[2:])

    return _SINGLES(*[_SINGLES] * 4), build


@intrinsic  # type: ignore[untyped-decorator]
def greatest(typing: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (best,) = values
        for distance in (4, 2, 1):
            other = builder.shuffle_vector(best, best, _PLACES([lane ^ distance for lane in range(WIDTH)]))
            best = builder.select(builder.fcmp_ordered(">", best, other), best, other)
        return builder.extract_element(best, ir.IntType(32)(0))

    return types.float32(_SINGLES), build


def _define(function: Any, instruction: str) -> None:
    @intrinsic  # type: ignore[untyped-decorator]
    def apply(typing: Any, left: Any, right: Any) -> Any:
        return left(left, left), lambda _, builder, __, values: getattr(builder, instruction)(*values)

    @overload(function)  # type: ignore[untyped-decorator]
    def choose(left: Any, right: Any) -> Any:
        def implement(left: Any, right: Any) -> Any:
            return apply(left, right)

        return implement if left == right and isinstance(left, _Lanes) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
