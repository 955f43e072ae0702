"""A streaming shuffle, whose batches are taken as they arrive."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from types import TracebackType
from typing import TYPE_CHECKING, Protocol

from faro import _native, _tables
from faro._arguments import ArrowStream
from faro._errors import InvalidError, StateError

if TYPE_CHECKING:
    from faro._context import Context

# Signal handlers run between two waits.
_LONGEST_WAIT_SECONDS = 0.05


class ArrowSchema(Protocol):
    """Such as a pyarrow.Schema."""

    def __arrow_c_schema__(self) -> object: ...


class Batch:
    """Rows that one rank sent to one partition.

    Pass it once to `pyarrow.record_batch`, `polars.DataFrame` or the like.
    """

    __module__ = "faro"

    def __init__(
        self, partition: int, source: int, rows: int, capsules: tuple[object, object]
    ) -> None:
        self.partition = partition
        self.source = source
        self.num_rows = rows
        self._capsules = [capsules]

    def __arrow_c_array__(self, requested_schema: object | None = None) -> tuple[object, object]:
        if not self._capsules:
            raise StateError("the batch has been read already; a batch is read once")
        return self._capsules.pop()

    def __repr__(self) -> str:
        return f"<faro.Batch from rank {self.source} to partition {self.partition}>"


class Stream:
    """`Context.stream` makes it. Any thread may insert, and one at a time may take."""

    __module__ = "faro"

    def __init__(self, context: Context, schema: ArrowSchema | None, plan: _tables.Plan) -> None:
        self._schema: object | None = None
        self._table = _tables.create(context, plan, lambda: self._export(schema))
        self._has_finished_inserting = False

    def _export(self, schema: ArrowSchema | None) -> object | None:
        if schema is not None and not hasattr(schema, "__arrow_c_schema__"):
            raise InvalidError(f"the schema is a {type(schema).__qualname__}, and no Arrow schema")
        self._schema = None if schema is None else schema.__arrow_c_schema__()
        return self._schema

    def insert(self, data: ArrowStream, *, flush: bool = False) -> None:
        """Small batches are held back to be combined, unless `flush` is true."""
        with _tables.failing(self._table):
            if self._schema is None or self._has_finished_inserting:
                raise StateError("the stream has no schema, or this rank has finished inserting")
            source = _tables.open_stream(data)
            _native.check_schema(self._schema, _native.stream_schema(source))
            _native.table_insert(self._table.handle, source)
            if flush:
                _native.table_flush(self._table.handle)

    def take(self, timeout: float | None = 0) -> Iterator[Batch]:
        """Gives the batches that have arrived, and waits up to `timeout` seconds for the first.

        With None it gives every batch, until all ranks have finished.
        """
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while True:
            wait = max(0.0, min(deadline - time.monotonic(), _LONGEST_WAIT_SECONDS))
            taken = _native.table_take(self._table.handle, math.ceil(wait * 1000))
            if isinstance(taken, tuple):
                partition, source, rows, array = taken
                schema = _native.table_schema(self._table.handle)
                yield Batch(partition, source, rows, (schema, array))
                deadline = math.inf if timeout is None else 0.0
            elif taken or time.monotonic() >= deadline:
                return

    def finish(self) -> Iterator[Batch]:
        """This rank will insert no more. The result gives the remaining batches, to the end."""
        if not self._has_finished_inserting:
            self._has_finished_inserting = True
            _native.table_insert_finished(self._table.handle)
        return self.take(None)

    def __enter__(self) -> Stream:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        """An exception fails the shuffle on every rank. Otherwise this finishes it, and raises if
        a batch would be lost."""
        if error is not None:
            _tables.fail(self._table, error)
            return
        with _tables.failing(self._table):
            if next(self.finish(), None) is not None:
                raise StateError("the stream has batches that were not taken; loop over finish()")
