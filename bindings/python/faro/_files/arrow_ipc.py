"""Reading Arrow IPC files and streams."""

from __future__ import annotations

import mmap
from collections.abc import Iterator

import pyarrow as pa

from faro._files import range_index
from faro._files.pieces import Piece
from faro._files.sources import Format, Source


def divide(source: Source) -> list[range | None]:
    return [None]


def survey(source: Source, span: range | None) -> list[Piece]:
    return range_index.make_column(_pieces_of(source), _count_rows)


def _count_rows(piece: Piece) -> int:
    with pa.memory_map(piece.source.path) as file:
        return sum(batch.num_rows for batch in _batches(file.read_buffer(), piece.span))


def _pieces_of(source: Source) -> list[Piece]:
    with pa.OSFile(source.path) as file:
        if source.format is Format.ARROW_STREAM:
            return [Piece(source, pa.ipc.open_stream(file).schema, None, source.size)]
        reader = pa.ipc.open_file(file)
        schema, count = reader.schema, reader.num_record_batches
    if count == 0:
        return [Piece(source, schema, range(0), 0)]
    return [Piece(source, schema, range(i, i + 1), source.size // count) for i in range(count)]


def read(piece: Piece, batch_size: int) -> Iterator[tuple[pa.RecordBatch, float]]:
    """A file may be one huge batch. So it is mapped, and its pages are let go after each slice."""
    with open(piece.source.path, "rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    done = 0
    for batch in _batches(pa.py_buffer(mapping), piece.span):
        batch.validate()
        rows = max(1, batch.num_rows * batch_size // max(1, batch.get_total_buffer_size()))
        for start in range(0, batch.num_rows, rows):
            part = batch.slice(start, rows)
            part.validate(full=True)
            yield part, min(1.0, done / (piece.weight + 1))
            done += batch.get_total_buffer_size() * part.num_rows // batch.num_rows
            mapping.madvise(mmap.MADV_DONTNEED)


def _batches(content: pa.Buffer, span: range | None) -> Iterator[pa.RecordBatch]:
    if span is None:
        yield from pa.ipc.open_stream(content)
    else:
        yield from map(pa.ipc.open_file(content).get_batch, span)
