"""Reading Parquet files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from faro._errors import InputError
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
    unit = "ns"
    if int96 := [leaf.path for leaf in metadata.schema if leaf.physical_type == "INT96"]:
        unit = _exact_unit(source, int96)
        with _open(source, unit) as file:
            schema = file.schema_arrow
    names = schema.names
    texts = {f.name for f in schema if f.type in _TEXT_TYPES and names.count(f.name) == 1}
    paths = (metadata.schema.column(i).path for i in range(metadata.num_columns))
    leaves = {i: path for i, path in enumerate(paths) if path in texts and "." not in path}
    pieces = []
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        coded = frozenset(name for i, name in leaves.items() if _is_coded(group.column(i)))
        span, weight = range(number, number + 1), group.total_byte_size + 1
        pieces.append(Piece(source, schema, span, weight, coded, int96_unit=unit))
    return range_index.make_column(
        pieces or [Piece(source, schema, range(0), 0)],
        lambda piece: sum(metadata.row_group(number).num_rows for number in piece.span or ()),
    )


def _open(source: Source, int96_unit: str, coded_columns: Iterable[str] = ()) -> pq.ParquetFile:
    return pq.ParquetFile(
        source.path,
        read_dictionary=list(coded_columns),
        buffer_size=_BUFFER_SIZE,
        pre_buffer=False,
        coerce_int96_timestamp_unit=int96_unit,
        page_checksum_verification=True,
    )


def _exact_unit(source: Source, int96_columns: list[str]) -> str:
    """pyarrow wraps a year such as 9999 if it reads nanoseconds, and else drops the last digits."""
    has_nanoseconds = has_far_years = False
    with _open(source, "us") as coarse_file, _open(source, "ns") as fine_file:
        readers = (
            file.iter_batches(columns=int96_columns, use_threads=False)
            for file in (coarse_file, fine_file)
        )
        for coarse, fine in zip(*readers, strict=True):
            try:
                scaled = coarse.cast(fine.schema)
            except pa.ArrowInvalid:
                has_far_years = True
                scaled = coarse.cast(fine.schema, safe=False)
            has_nanoseconds |= not scaled.equals(fine)
    if has_nanoseconds and has_far_years:
        raise InputError(
            f"the timestamps of {', '.join(map(repr, int96_columns))} have both nanoseconds and "
            "years outside 1678 to 2261, which no Arrow type holds"
        )
    return "ns" if has_nanoseconds else "us"


def _is_coded(chunk: pq.ColumnChunkMetaData) -> bool:
    """Whether the dictionary is small beside the rows, and no page has had to do without it."""
    if not chunk.has_dictionary_page:
        return False
    rows = max(chunk.num_values, 1024)
    dictionary_size = chunk.data_page_offset - chunk.dictionary_page_offset
    return bool(dictionary_size <= rows // 16 and chunk.total_uncompressed_size <= 2 * rows)


def read(piece: Piece, batch_size: int) -> Iterator[tuple[pa.RecordBatch, float]]:
    with _open(piece.source, piece.int96_unit, piece.coded_columns) as file:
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
