"""Reading Parquet files."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from faro._files import range_index
from faro._files.pieces import Piece
from faro._files.sources import Source

_FIRST_BATCH_ROWS = 256
_MOST_BATCH_ROWS = 65536
# With a buffer for each column, a row group need not fit in memory.
_BUFFER_SIZE = 64 << 10
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())


def divide(source: Source) -> list[range | None]:
    return [None]


def survey(source: Source, span: range | None) -> list[Piece]:
    with pq.ParquetFile(source.path) as file:
        schema, metadata = file.schema_arrow, file.metadata
    names = schema.names
    texts = {f.name for f in schema if f.type in _TEXT_TYPES and names.count(f.name) == 1}
    paths = (metadata.schema.column(i).path for i in range(metadata.num_columns))
    leaves = {i: path for i, path in enumerate(paths) if path in texts and "." not in path}
    pieces = []
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        coded = frozenset(name for i, name in leaves.items() if _is_coded(group.column(i)))
        pieces.append(
            Piece(source, schema, range(number, number + 1), group.total_byte_size + 1, coded)
        )
    return range_index.make_column(
        pieces or [Piece(source, schema, range(0), 0)],
        lambda piece: sum(metadata.row_group(number).num_rows for number in piece.span or ()),
    )


def _is_coded(chunk: pq.ColumnChunkMetaData) -> bool:
    """Whether the dictionary is small beside the rows, and no page has had to do without it."""
    if not chunk.has_dictionary_page:
        return False
    rows = max(chunk.num_values, 1024)
    dictionary_size = chunk.data_page_offset - chunk.dictionary_page_offset
    return bool(dictionary_size <= rows // 16 and chunk.total_uncompressed_size <= 2 * rows)


def read(piece: Piece, batch_size: int) -> Iterator[tuple[pa.RecordBatch, float]]:
    with pq.ParquetFile(
        piece.source.path,
        read_dictionary=list(piece.coded_columns),
        buffer_size=_BUFFER_SIZE,
        pre_buffer=False,
        page_checksum_verification=True,
    ) as file:
        rows = _FIRST_BATCH_ROWS
        # One row group at a time: pyarrow cannot join those of a nested dictionary.
        groups = piece.span or ()
        for done, group in enumerate(groups):
            for batch in file.iter_batches(rows, row_groups=[group], use_threads=False):
                # The footer has only encoded sizes, so each batch tells how many rows fit the next.
                fitting = batch.num_rows * batch_size // max(1, batch.get_total_buffer_size())
                rows = max(1, min(fitting, _MOST_BATCH_ROWS), min(rows // 2, _FIRST_BATCH_ROWS))
                file.reader.set_batch_size(rows)
                yield batch, done / len(groups)
