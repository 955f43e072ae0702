"""One schema for all the inputs, and bringing each batch into it."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence

import pyarrow as pa

from faro._errors import InputError
from faro._files.pieces import Piece
from faro._files.sources import Format, Source

# Only these come back as they were written, so "007" stays text.
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def common_schema(pieces: Sequence[Piece]) -> pa.Schema:
    """Every column of any file, and then those of the Hive tree."""
    if not pieces:
        raise InputError("the inputs are empty, and so have no columns")
    schemas: dict[str, pa.Schema] = {}
    for piece in pieces:
        if piece.schema not in schemas.values():
            name = piece.source.path
            if name in schemas and piece.span is not None:
                name += f" from byte {piece.span.start}"
            schemas[name] = piece.schema
    schema = unify(schemas)
    if _may_have_several_dictionaries(pieces):
        schema = pa.schema((map_leaves(field, _with_room) for field in schema), schema.metadata)

    sources = [piece.source for piece in pieces]
    for name in dict.fromkeys(name for source in sources for name in source.hive_values):
        if name not in schema.names:
            values = (source.hive_values.get(name) for source in sources)
            schema = schema.append(pa.field(name, _hive_type(values)))
    return schema


def _may_have_several_dictionaries(pieces: Sequence[Piece]) -> bool:
    source = pieces[0].source
    if source.format is Format.ARROW_FILE:
        return any(piece.source != source for piece in pieces)
    return len(pieces) > 1 or source.format is Format.ARROW_STREAM


def _with_room(leaf: pa.DataType) -> pa.DataType:
    """A part joins the dictionaries of its rows, which may then outgrow narrow indices."""
    if pa.types.is_dictionary(leaf) and leaf.index_type.bit_width < 32:
        return pa.dictionary(pa.int32(), leaf.value_type, leaf.ordered)
    return leaf


def _hive_type(values: Iterable[str | None]) -> pa.DataType:
    texts = {value for value in values if value is not None}
    if not texts or not all(map(_PLAIN_INTEGER.fullmatch, texts)):
        return pa.string()
    return pa.int32() if all(abs(int(text)) < 2**31 for text in texts) else pa.int64()


def unify(schemas: Mapping[str, pa.Schema]) -> pa.Schema:
    """Matches columns by name, and widens their types. The keys say where each schema is from."""
    first, *others = schemas.values()
    if not others:
        return first
    columns: dict[str, dict[str, pa.Field]] = {}
    for origin, schema in schemas.items():
        for field in schema:
            if origin in columns.setdefault(field.name, {}):
                raise InputError(f"{origin} has two columns named {field.name!r}")
            columns[field.name][origin] = field
    fields = (
        _widest(found) if len(found) == len(schemas) else _widest(found).with_nullable(True)
        for found in columns.values()
    )
    # pandas' metadata names each column's dtype, and so does not fit a wider table.
    metadata = {key: value for key, value in (first.metadata or {}).items() if key != b"pandas"}
    return pa.schema(fields, metadata)


def _widest(found: Mapping[str, pa.Field]) -> pa.Field:
    (first_origin, first), *others = found.items()
    widest = first
    for origin, field in others:
        widest = _merged(widest, field) or _merged(_plain(widest), _plain(field))
        if widest is None:
            raise InputError(
                f"the column {field.name!r} is {first.type} in {first_origin}, "
                f"but {field.type} in {origin}"
            )
    return widest


def _merged(one: pa.Field, other: pa.Field) -> pa.Field | None:
    try:
        schemas = [pa.schema([one]), pa.schema([other])]
        merged = pa.unify_schemas(schemas, promote_options="permissive").field(0)
    except (pa.ArrowTypeError, pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
    return None if any(_rounds_decimals(old.type, merged.type) for old in (one, other)) else merged


def _rounds_decimals(old: pa.DataType, new: pa.DataType) -> bool:
    """Even pyarrow's safe cast does that without a word."""
    if pa.types.is_dictionary(old) and pa.types.is_dictionary(new):
        return _rounds_decimals(old.value_type, new.value_type)
    if pa.types.is_struct(old):
        types = {child.name: child.type for child in new}
        return any(_rounds_decimals(child.type, types.get(child.name, child.type)) for child in old)
    if old.num_fields > 0:
        pairs = ((old.field(i).type, new.field(i).type) for i in range(old.num_fields))
        return any(_rounds_decimals(*pair) for pair in pairs)
    return bool(pa.types.is_decimal(old) and pa.types.is_floating(new))


def _plain(field: pa.Field) -> pa.Field:
    """Without dictionaries and views, which are only other layouts of the same values."""

    def plain_leaf(leaf: pa.DataType) -> pa.DataType:
        if pa.types.is_dictionary(leaf):
            leaf = leaf.value_type
        if pa.types.is_string_view(leaf):
            return pa.large_string()
        return pa.large_binary() if pa.types.is_binary_view(leaf) else leaf

    return map_leaves(field, plain_leaf)


def map_leaves(field: pa.Field, change: Callable[[pa.DataType], pa.DataType]) -> pa.Field:
    """Changes the types within lists and structs."""
    kind = field.type
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct([map_leaves(child, change) for child in kind]))
    if pa.types.is_list(kind):
        return field.with_type(pa.list_(map_leaves(kind.value_field, change)))
    if pa.types.is_large_list(kind):
        return field.with_type(pa.large_list(map_leaves(kind.value_field, change)))
    return field.with_type(change(kind))


def with_dictionaries(schema: pa.Schema, names: Container[str]) -> pa.Schema:
    coded = pa.dictionary(pa.int32(), pa.string())
    fields = (field.with_type(coded) if field.name in names else field for field in schema)
    return pa.schema(fields, schema.metadata)


def conform(batch: pa.RecordBatch, source: Source, schema: pa.Schema) -> pa.RecordBatch:
    if batch.schema.equals(schema):
        return batch
    if batch.schema.names == schema.names[: batch.num_columns]:
        found = batch.columns + [None] * (len(schema) - batch.num_columns)
    else:
        by_name = dict(zip(batch.schema.names, batch.columns, strict=True))
        found = [by_name.get(name) for name in schema.names]
    columns = [
        _constant(source.hive_values.get(field.name), field, batch.num_rows)
        if column is None
        else _cast(column, field)
        for column, field in zip(found, schema, strict=True)
    ]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _constant(text: str | None, field: pa.Field, rows: int) -> pa.Array:
    if text is None:
        return pa.nulls(rows, field.type)
    return pa.repeat(_cast(pa.array([text]), field)[0], rows)


def _cast(column: pa.Array, field: pa.Field) -> pa.Array:
    try:
        return column if column.type == field.type else column.cast(field.type, safe=True)
    except pa.ArrowException as error:
        raise InputError(
            f"the column {field.name!r} is {field.type} elsewhere in the input: {error}"
        ) from error


def find_column(key: str, schema: pa.Schema) -> str:
    """A key is a name, a name in another letter case if only one fits, or a number from 1."""
    names: list[str] = schema.names
    if key in names:
        return key
    alike = [name for name in names if name.strip().casefold() == key.strip().casefold()]
    if len(alike) == 1:
        return alike[0]
    if re.fullmatch(r"\+?[0-9]{1,9}", key) and 1 <= int(key) <= len(names):
        return names[int(key) - 1]
    raise InputError(f"there is no column {key!r}; the columns are {', '.join(map(repr, names))}")
