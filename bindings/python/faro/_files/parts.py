"""Writing a part as Parquet or Arrow IPC, with no more than a row group in memory."""

from __future__ import annotations

import base64
import os
import tempfile
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from faro._errors import InvalidError
from faro._repartition import OutputFormat

_MOST_ROWS_IN_GROUP = 1 << 20
_LEAST_DICTIONARY_SIZE = 16 << 10


class PartWriter:
    def __init__(
        self, schema: pa.Schema, format: OutputFormat, compression: str, row_group_size: int
    ) -> None:
        self._schema = schema
        self._format = format
        self._codec = None if compression == "none" else compression
        self._row_group_size = row_group_size

    @staticmethod
    def check(schema: pa.Schema, format: OutputFormat) -> None:
        """Refuses a column that the format cannot hold, before any work is done."""
        for field in schema if format == "parquet" else ():
            try:
                pq.ParquetWriter(pa.MockOutputStream(), pa.schema([field])).close()
            except pa.ArrowException as error:
                raise InvalidError(
                    f"Parquet cannot hold the column {field.name!r}, but the format arrow can: "
                    f"{error}"
                ) from error

    def write(self, batches: Iterable[pa.RecordBatch], path: str, must_sync: bool) -> int:
        """Returns the file's size. For Parquet, columns of text may come as dictionaries."""
        with pa.OSFile(os.fsencode(path), "wb") as file:
            if self._format == "parquet":
                self._write_parquet(batches, file)
            elif any(_has_dictionary(field.type) for field in self._schema):
                self._write_arrow(_with_one_dictionary(batches, self._schema, path), file)
            else:
                self._write_arrow(batches, file)
        if must_sync:
            with open(path, "rb") as written:
                os.fsync(written.fileno())
        return os.path.getsize(path)

    def _write_parquet(self, batches: Iterable[pa.RecordBatch], file: pa.NativeFile) -> None:
        batches = iter(batches)
        group = self._next_row_group(batches)
        with pq.ParquetWriter(
            file,
            group.schema,
            compression=self._codec or "none",
            store_schema=False,
            store_decimal_as_integer=True,
            # Once a dictionary outgrows a byte for each row, it costs time and saves little.
            dictionary_pagesize_limit=max(group.num_rows, _LEAST_DICTIONARY_SIZE),
        ) as writer:
            # Readers get the input's types, and not those of the coded columns.
            stored = base64.b64encode(self._schema.serialize())
            writer.add_key_value_metadata(
                {**(self._schema.metadata or {}), b"ARROW:schema": stored}
            )
            while group.num_rows > 0:
                writer.write_table(group, group.num_rows)
                del group
                group = self._next_row_group(batches)

    def _next_row_group(self, batches: Iterator[pa.RecordBatch]) -> pa.Table:
        taken = []
        size = rows = 0
        for batch in batches:
            taken.append(batch)
            size += batch.get_total_buffer_size()
            rows += batch.num_rows
            if size >= self._row_group_size or rows >= _MOST_ROWS_IN_GROUP:
                break
        group = pa.Table.from_batches(taken, None if taken else self._schema)
        # The writer spells a coded column out if its dictionary changes.
        columns = [
            column if column.type == field.type else pa.concat_arrays(column.chunks)
            for column, field in zip(group.columns, self._schema, strict=True)
        ]
        return pa.Table.from_arrays(columns, schema=group.schema)

    def _write_arrow(self, batches: Iterable[pa.RecordBatch], file: pa.NativeFile) -> None:
        options = pa.ipc.IpcWriteOptions(compression=self._codec, use_threads=False)
        with pa.ipc.new_file(file, self._schema, options=options) as writer:
            for batch in batches:
                writer.write_batch(batch)


def _has_dictionary(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.BaseExtensionType):
        return _has_dictionary(kind.storage_type)
    children = (kind.field(i).type for i in range(kind.num_fields))
    return pa.types.is_dictionary(kind) or any(map(_has_dictionary, children))


def _with_one_dictionary(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, path: str
) -> Iterator[pa.RecordBatch]:
    """An Arrow file has one dictionary for each column, which only the last batch completes. So the
    batches wait in a file beside `path`."""
    with tempfile.TemporaryFile(dir=os.path.dirname(path)) as waiting:
        dictionaries = None
        with pa.ipc.new_stream(waiting, schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
                unified = batch if dictionaries is None else _unified(dictionaries, batch)
                dictionaries = unified.slice(0, 0)
        waiting.seek(0)
        for batch in pa.ipc.open_stream(waiting):
            yield _unified(dictionaries, batch)


def _unified(earlier: pa.RecordBatch, batch: pa.RecordBatch) -> pa.RecordBatch:
    """The batch, with dictionaries that begin with those of the earlier one."""
    pairs = zip(earlier.columns, batch.columns, strict=True)
    columns = [pa.chunked_array(pair).unify_dictionaries().chunk(1) for pair in pairs]
    return pa.RecordBatch.from_arrays(columns, schema=batch.schema)
