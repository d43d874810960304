"""Dotted paths, such as actor.id, which reach into structs and arrays of them."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from cofollow.common.arrays import to_arrow, to_numpy

Path = tuple[str, ...]


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def inner_fields(fields: Sequence[pa.Field]) -> Iterator[tuple[Path, pa.DataType]]:
    """At any depth. A field of an array of structs is an array."""
    for field in fields:
        kind = field.type.value_type if is_list(field.type) else field.type
        if pa.types.is_struct(kind):
            inside = [((one.name,), one.type) for one in kind] + list(inner_fields(list(kind)))
            for path, own in inside:
                yield (field.name, *path), pa.list_(own) if is_list(field.type) else own


def reach(column: pa.Array, path: Path) -> pa.Array:
    if not path:
        return column
    if not is_list(column.type):
        return reach(column.flatten()[column.type.get_field_index(path[0])], path[1:])
    lengths = to_numpy(column.value_lengths().fill_null(0).cast(pa.int64()))
    offsets = pa.concat_arrays([pa.array([0]), to_arrow(lengths.cumsum())])
    return pa.LargeListArray.from_arrays(offsets, reach(column.flatten(), path))
