"""One shuffle of a table, and the parts that it gives."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from faro import _arguments, _native, _sources
from faro._arguments import ArrowStream, Rule
from faro._errors import Error, InputError, InvalidError

if TYPE_CHECKING:
    from faro._context import Context
    from faro._native import PartHandle, TableHandle


@dataclass(frozen=True)
class Table:
    """A table shuffler. It keeps its context from being closed as garbage."""

    context: Context
    handle: TableHandle
    partitions: int


class Part:
    """The rows of one partition, by source rank and then in input order.

    Pass it to `pyarrow.table`, `polars.DataFrame` or anything else that takes an Arrow stream. It
    is read once. Both the part and what has been read stay valid after the context is closed.
    """

    __module__ = "faro"
    __slots__ = ("__weakref__", "_handle", "_number", "_table")

    def __init__(self, table: Table, number: int) -> None:
        self._table = table
        self._number = number
        self._handle: PartHandle | None = None
        table.context._parts.add(self)

    def _extract(self) -> PartHandle:
        """Only when it is needed, since an extracted partition costs more memory."""
        if self._handle is None:
            self._handle = _native.table_extract(self._table.handle, self._number)
        return self._handle

    def __arrow_c_schema__(self) -> object:
        return _native.part_schema(self._extract())

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        return _native.part_stream(self._extract())

    def __repr__(self) -> str:
        return f"<faro.Part {self._number}>"


class PartitionSize(NamedTuple):
    rows: int
    bytes: int


class Parts(dict[int, Part]):
    """This rank's partitions by their numbers, ascending, the empty ones too."""

    __module__ = "faro"

    def __init__(self, table: Table) -> None:
        numbers = memoryview(_native.table_local_partitions(table.handle)).cast("I")
        super().__init__((number, Part(table, number)) for number in numbers)
        self._table = table

    def sizes(self) -> list[PartitionSize]:
        """The sizes of all the shuffle's partitions, whichever rank owns them. It is collective."""
        table, count = self._table, self._table.partitions
        # The library's own wait cannot be interrupted. After this it is short.
        table.context.barrier()
        numbers = memoryview(_native.table_sizes(table.handle, count)).cast("Q")
        return list(map(PartitionSize, numbers[:count], numbers[count:]))


@dataclass(frozen=True)
class Plan:
    """The arguments of a shuffle, not yet checked."""

    partitions: int = 1
    on: str | Iterable[str] | None = None
    rule: Rule = "faro"
    partition_column: str | None = None
    is_broadcast: bool = False
    is_streaming: bool = False


def shuffle(context: Context, data: ArrowStream | None, plan: Plan) -> Parts:
    stream = None

    def open_data() -> object | None:
        nonlocal stream
        stream = None if data is None else open_stream(data)
        return None if stream is None else _native.stream_schema(stream)

    table = create(context, plan, open_data)
    with failing(table):
        if stream is not None:
            _native.table_insert(table.handle, stream)
        _native.table_insert_finished(table.handle)
        _native.table_wait(table.handle)
    return Parts(table)


def create(context: Context, plan: Plan, get_schema: Callable[[], object | None]) -> Table:
    """If the plan is refused, or there is no schema, the other ranks hear why."""
    table_id = context._next_table_id()
    count = 1
    try:
        count = _arguments.integer("partitions", plan.partitions, 1, _arguments.MAX_PARTITIONS)
        keys, rule = (
            _arguments.NO_KEY
            if plan.is_broadcast
            else _arguments.keys_and_rule(plan.on, plan.rule, plan.partition_column)
        )
        schema = get_schema()
    except BaseException as error:
        with contextlib.suppress(Error):
            reason = _reason(error)
            _native.table_refuse(context._handle, table_id, count, plan.is_broadcast, reason)
        raise
    handle = _native.table_create(
        context._handle, table_id, count, schema, keys, rule, plan.is_broadcast, plan.is_streaming
    )
    return Table(context, handle, count)


def open_stream(data: ArrowStream) -> object:
    if not hasattr(data, "__arrow_c_stream__"):
        raise InvalidError(
            f"the data is a {type(data).__qualname__}, which has no __arrow_c_stream__; pass a "
            "table of pyarrow, Polars, pandas or DuckDB, or a pyarrow.RecordBatchReader"
        )
    try:
        return _sources.export(data)
    except Exception as error:
        raise InputError(f"cannot read the data: {_describe(error)}") from error


@contextlib.contextmanager
def failing(table: Table) -> Iterator[None]:
    """An exception fails the shuffle on every rank, with its text."""
    try:
        yield
    except BaseException as error:
        fail(table, error)
        raise


def fail(table: Table, cause: BaseException) -> None:
    with contextlib.suppress(Error):
        _native.table_shutdown(table.handle, _reason(cause))


def _describe(error: BaseException) -> str:
    if isinstance(error, Error):
        return str(error)
    return "".join(traceback.format_exception_only(error)).strip()


def _reason(error: BaseException) -> bytes:
    return _describe(error).replace("\0", "\\0").encode(errors="backslashreplace")
