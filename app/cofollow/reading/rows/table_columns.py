"""Which columns of a typed table hold the follows: Parquet, DataFrames and JSON Lines."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from cofollow.common.errors import CofollowError
from cofollow.common.units import quoted
from cofollow.options.reading import ID_ROLES, ReadingOptions, SideOptions
from cofollow.reading.rows import columns
from cofollow.reading.rows.columns import FILTER, ColumnRoles
from cofollow.reading.rows.nested import Path, inner_fields, is_list
from cofollow.reading.rows.roles import Roles
from cofollow.reading.rows.spellings import is_text


@dataclass(frozen=True)
class TableColumns:
    layout: str
    selection: ColumnRoles
    id_types: dict[str, pa.DataType | None] = field(default_factory=dict)  # None: by the values
    tested: dict[str, pa.DataType] = field(default_factory=dict)  # by role; the others are text
    paths: dict[str, Path] = field(default_factory=dict)  # by role, of the table's own columns

    def describe(self) -> str:
        return ", ".join(filter(None, [self.layout, self.selection.describe()]))


def table_columns(
    schema: pa.Schema, options: ReadingOptions, name: str, partition: Sequence[str] = ()
) -> TableColumns:
    paths: list[Path] = [(one,) for one in schema.names]
    if isinstance(options, SideOptions):
        flat = [
            path
            for path, one in zip(paths, schema.types, strict=True)
            if not pa.types.is_nested(one)
        ]
        selection = columns.every_column([name for [name] in flat])
        return TableColumns("edges", selection, paths=dict(zip(selection.roles, flat, strict=True)))
    for path, kind in inner_fields(list(schema)):
        if columns.is_asked_for(".".join(path), options) and ".".join(path) not in schema.names:
            paths.append(path)
            schema = schema.append(pa.field(".".join(path), kind))
    names, layout = columns.with_partition(schema.names, partition, options), options.layout
    free = Roles(names, name, options.ignored_columns()).free()
    is_one_list = len(free) == 1 and free[0] < len(schema) and is_list(schema[free[0]].type)
    if not layout and (is_one_list or (len(free) == 1 and options.list_separator)):
        layout = "baskets"
    selection = columns.select(names, options, name, layout)
    chosen = {role: schema[at] for role, at in selection.roles.items() if at < len(schema)}
    holds_arrays = "account" in chosen and is_list(chosen["account"].type)
    found = "lists" if holds_arrays else "edges"
    fits = layout in (None, found, "matrix") or (layout == "baskets" and holds_arrays)
    if not fits and not options.list_separator:
        raise CofollowError(
            f"{name}: column {quoted(selection.named()['account'])} holds "
            f"{'arrays' if holds_arrays else 'single IDs'}, which does not fit --layout {layout}."
        )
    for role in sorted(chosen.keys() & {"time", "order", "weight", "action", "name"}):
        kind = chosen[role].type
        if pa.types.is_nested(kind) or (role in ("order", "weight") and pa.types.is_temporal(kind)):
            raise CofollowError(
                f"{name}: column {quoted(chosen[role].name)} holds {kind}, which is no {role}."
            )
    if "name" in chosen and (holds_arrays or layout == "matrix" or options.list_separator):
        raise CofollowError(f"{name}: --name-column needs one account a row. Pass --names.")
    id_types = {
        role: _id_type(column, role, name) for role, column in chosen.items() if role in ID_ROLES
    }
    tested = {role: column.type for role, column in chosen.items() if role.startswith(FILTER)}
    own = {role: paths[selection.roles[role]] for role in chosen}
    return TableColumns(layout or found, selection, id_types, tested, own)


def refuse_text_options(options: ReadingOptions, name: str) -> None:
    given = options.given("delimiter", "header")
    if given:
        raise CofollowError(f"{name} is not delimited text, so leave out {given[0]}.", "usage")


def _id_type(column: pa.Field, role: str, name: str) -> pa.DataType | None:
    """The type that results keep."""
    kind = column.type.value_type if role == "account" and is_list(column.type) else column.type
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    if pa.types.is_signed_integer(kind) or (pa.types.is_decimal(kind) and kind.scale == 0):
        return kind
    if is_text(kind):
        return pa.string()
    if pa.types.is_floating(kind):  # pandas and StringIndexer give whole numbers so
        return pa.int64()
    if pa.types.is_unsigned_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return None
    raise CofollowError(
        f"{name}: column {quoted(column.name)} holds {kind}, and IDs must be integers or strings. "
        f"Cast it, or name another --{role}-column."
    )
