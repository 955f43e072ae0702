"""The extension module, whose source is in ../native. The handles are capsules."""

from collections.abc import Callable
from typing import NewType

ContextHandle = NewType("ContextHandle", object)
FolderHandle = NewType("FolderHandle", object)
PartHandle = NewType("PartHandle", object)
TableHandle = NewType("TableHandle", object)

VERSION: str

FARO_ERR_CANCELLED: int
FARO_ERR_EXISTS: int
FARO_ERR_INVALID: int
FARO_ERR_LIMIT: int
FARO_ERR_MISMATCH: int
FARO_ERR_NOT_FOUND: int
FARO_ERR_NOT_SUPPORTED: int
FARO_ERR_NO_MEMORY: int
FARO_ERR_PEER_LOST: int
FARO_ERR_STATE: int
FARO_ERR_SYSTEM: int
FARO_ERR_TIMEOUT: int
FARO_ERR_TRANSPORT: int

FARO_MAX_TABLE_ID: int
FARO_TABLE_RULE_COLUMN: int
FARO_TABLE_RULE_FARO: int
FARO_TABLE_RULE_ICEBERG: int

def context_init(
    settings: tuple[bytes, ...],
    ticket: str | None,
    rank: int,
    mpi_family: str | None,
    mpi_comm_address: int,
    /,
) -> ContextHandle: ...
def context_run(
    settings: tuple[bytes, ...], threads: int, rank_main: Callable[[ContextHandle], None], /
) -> None: ...
def context_close(context: ContextHandle, /) -> None: ...
def context_describe(context: ContextHandle, /) -> tuple[int, int, str, int]:
    """The rank, the size, the components and the memory limit."""

def context_reserve(context: ContextHandle, change: int, /) -> None:
    """Counts that many more bytes against the limit, or fewer if it is negative."""

def allgather(context: ContextHandle, data: bytes, /) -> list[tuple[int, bytes]]:
    """Every rank's data, in pieces, each with its source."""

def stream_schema(stream: object, /) -> object: ...
def table_create(
    context: ContextHandle,
    id: int,
    partitions: int,
    schema: object | None,
    keys: tuple[bytes, ...],
    rule: int,
    is_broadcast: bool,
    is_streaming: bool,
    /,
) -> TableHandle: ...
def table_insert(table: TableHandle, stream: object, /) -> None:
    """The stream must have the table's schema."""

def table_insert_finished(table: TableHandle, /) -> None: ...
def table_wait(table: TableHandle, /) -> None: ...
def table_shutdown(table: TableHandle, reason: bytes, /) -> None: ...
def table_refuse(
    context: ContextHandle, id: int, partitions: int, is_broadcast: bool, reason: bytes, /
) -> None: ...
def table_local_partitions(table: TableHandle, /) -> bytes:
    """An array of uint32."""

def table_schema(table: TableHandle, /) -> object: ...
def table_sizes(table: TableHandle, partitions: int, /) -> bytes:
    """Every partition's rows, and then their bytes, as an array of uint64."""

def table_extract(table: TableHandle, partition: int, /) -> PartHandle: ...
def part_stream(part: PartHandle, /) -> object: ...
def part_schema(part: PartHandle, /) -> object: ...
def check_schema(expected: object, given: object, /) -> None: ...
def table_flush(table: TableHandle, /) -> None: ...
def table_take(table: TableHandle, timeout_ms: int, /) -> tuple[int, int, int, object] | bool:
    """The partition, source, length and array of a batch, or else whether all has been taken."""

def table_partition(
    schema: object, array: object, keys: tuple[bytes, ...], rule: int, partitions: int, /
) -> bytes:
    """Each row's partition, as an array of uint32."""

def ticket_create(host: str | None, size: int, /) -> tuple[object, str]: ...
def folder_open(
    path: bytes,
    extension: str,
    partitions: int,
    overwrite: bool,
    sync: bool,
    inputs: tuple[bytes, ...],
    /,
) -> tuple[FolderHandle, bytes, bool]:
    """Also the hidden folder's path, and whether each part must be synced."""

def folder_commit(folder: FolderHandle, key: tuple[bytes, ...], rule: str, /) -> None: ...
def folder_close(folder: FolderHandle, /) -> None: ...
def folder_part_name(partition: int, extension: str, /) -> str: ...
