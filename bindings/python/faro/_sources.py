"""Mending what pandas and pyarrow would put into an Arrow stream. Neither need be installed."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from faro._arguments import ArrowStream
from faro._errors import keeping_interruptions

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


def export(data: ArrowStream) -> object:
    """The capsule of the data's stream."""
    pandas, pyarrow = sys.modules.get("pandas"), sys.modules.get("pyarrow")
    # Another thread may still be importing them.
    if isinstance(data, getattr(pandas, "DataFrame", ())):
        data = _without_range_index(data)
    elif isinstance(data, getattr(pyarrow, "RecordBatchReader", ())):
        data = _checked(data)
    return data.__arrow_c_stream__()


def _without_range_index(frame: pd.DataFrame) -> pd.DataFrame:
    """A RangeIndex would travel as metadata, and so part from its rows."""
    import pandas as pd

    if not isinstance(frame.index, pd.RangeIndex):
        return frame
    frame = frame.copy(deep=False)
    name = frame.index.name
    frame.index = (
        pd.RangeIndex(len(frame)) if name is None else pd.Index(frame.index.to_numpy(), name=name)
    )
    return frame


def _checked(reader: pa.RecordBatchReader) -> pa.RecordBatchReader:
    """pyarrow lets a reader give batches of another schema, whose bytes would be misread."""
    import pyarrow as pa

    schema = reader.schema

    def batches() -> Iterator[pa.RecordBatch]:
        with keeping_interruptions():
            for batch in reader:
                found = batch.schema
                if found != schema and _columns(found) != _columns(schema):
                    raise TypeError(_difference(found, schema))
                yield batch

    return pa.RecordBatchReader.from_batches(schema, batches())


def _columns(schema: pa.Schema) -> list[tuple[str, pa.DataType]]:
    return list(zip(schema.names, schema.types, strict=True))


def _difference(found: pa.Schema, promised: pa.Schema) -> str:
    for (name, kind), other in zip(_columns(found), _columns(promised), strict=False):
        if (name, kind) != other:
            return f"a batch has {name!r}: {kind} where its reader has {other[0]!r}: {other[1]}"
    return f"a batch has the columns {found.names}, but its reader has {promised.names}"
