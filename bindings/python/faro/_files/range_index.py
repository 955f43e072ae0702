"""A named RangeIndex of pandas, which a file has only as a start and a step in its metadata."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from faro._files.pieces import Piece


def make_column(pieces: list[Piece], count_rows: Callable[[Piece], int]) -> list[Piece]:
    """Gives the pieces of one file such an index as their last column, so that it moves with
    their rows."""
    schema = pieces[0].schema
    try:
        described = schema.pandas_metadata
        (index,) = described["index_columns"]
        name, labels = index["name"], range(index["start"], index["stop"], index["step"])
        columns = described["columns"]
    except (KeyError, TypeError, ValueError):
        return pieces
    if name is None or str(name) in schema.names:
        return pieces
    counts = list(map(count_rows, pieces))
    # pyarrow, too, ignores the index of a table that has been filtered since.
    if sum(counts) != len(labels):
        return pieces

    types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    described["columns"] = [*columns, {"name": name, "field_name": str(name), **types}]
    described["index_columns"] = [str(name)]
    metadata = {**schema.metadata, b"pandas": json.dumps(described)}
    schema = schema.append(pa.field(str(name), pa.int64())).with_metadata(metadata)
    indexed = []
    for piece, count in zip(pieces, counts, strict=True):
        indexed.append(replace(piece, schema=schema, index=labels[:count]))
        labels = labels[count:]
    return indexed


def append_to(batch: pa.RecordBatch, piece: Piece, first_row: int) -> pa.RecordBatch:
    """`first_row` is the batch's place in the piece."""
    if piece.index is None:
        return batch
    labels = pa.array(piece.index[first_row : first_row + batch.num_rows], pa.int64())
    return batch.append_column(piece.schema.field(-1), labels)
