"""Records that kernels pass to each other by address.

Numba passes a named tuple as all its fields, and an array as seven numbers, so a graph would be several hundred
arguments of every call. Those take longer to compile than the kernels' own code does.
"""

import zlib
from typing import Any, TypeVar

from numba import extending, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, models

Record = TypeVar("Record", bound=type)


class _Reference(types.Type):
    """The address of a named tuple, which lasts until the kernel that Python called returns."""

    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(name=f"&{record}")

    @property
    def mangling_args(self) -> tuple[str, tuple[int]]:
        """A short name in compiled code, where one that spelled out every field would run to thousands of letters."""
        return self.record.instance_class.__name__, (zlib.crc32(self.name.encode()),)


def by_reference(record: Record) -> Record:
    """Decorate a named tuple that is made in Python. Kernels read its fields by name, and cannot unpack it."""
    as_tuple = extending.typeof_impl.dispatch(tuple)
    extending.typeof_impl.register(record, lambda value, context: _Reference(as_tuple(value, context)))
    return record


@extending.register_model(_Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: _Reference) -> None:
        super().__init__(manager, reference, cgutils.voidptr_t)


@extending.unbox(_Reference)
def _from_python(reference: _Reference, value: Any, unboxer: Any) -> NativeValue:
    builder = unboxer.builder
    address = cgutils.alloca_once(builder, unboxer.context.get_value_type(reference.record))
    has_failed = cgutils.false_bit
    for place, kind in enumerate(reference.record):
        field = unboxer.unbox(kind, unboxer.pyapi.tuple_getitem(value, place))
        builder.store(field.value, cgutils.gep_inbounds(builder, address, 0, place))
        has_failed = builder.or_(has_failed, field.is_error)
    return NativeValue(builder.bitcast(address, cgutils.voidptr_t), is_error=has_failed)


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:  # type: ignore[override]
        return dict(zip(reference.record.fields, reference.record, strict=True)).get(name)


@extending.lower_getattr_generic(_Reference)
def _read_field(context: Any, builder: Any, reference: _Reference, address: Any, name: str) -> Any:
    record = builder.bitcast(address, context.get_value_type(reference.record).as_pointer())
    return builder.load(cgutils.gep_inbounds(builder, record, 0, reference.record.fields.index(name)))
