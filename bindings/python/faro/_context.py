"""Joining a job, and what its ranks do together."""

from __future__ import annotations

import contextlib
import itertools
import threading
import weakref
from collections.abc import Iterable
from concurrent.futures import Future
from types import TracebackType
from typing import TYPE_CHECKING

from faro import _arguments, _native, _tables
from faro._arguments import ArrowStream, Params, Rule
from faro._errors import Error, InvalidError
from faro._stream import ArrowSchema, Stream
from faro._tables import Part, Parts

if TYPE_CHECKING:
    from mpi4py import MPI

    from faro._native import ContextHandle

# How long a rank that is leaving after Ctrl-C waits for the others.
_INTERRUPTED_CLOSE_SECONDS = 1.0


class Ticket:
    """Lets `size` processes that no launcher started form one job.

    Send `str(ticket)` to each, for `faro.init(ticket=text, rank=r)`, and keep the ticket until they
    have joined. `host` is an address of this host that they can reach; the default is loopback.
    Whoever has the text can take a rank.
    """

    __module__ = "faro"

    def __init__(self, size: int, host: str | None = None) -> None:
        self.size = _arguments.integer("size", size, 1)
        self._server: object | None
        self._server, self._text = _native.ticket_create(host, self.size)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"<faro.Ticket for {self.size} ranks>"

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        """Another process gets the text."""
        return str, (self._text,)

    def close(self) -> None:
        """Ranks that are still waiting to join get an error. A job that has begun goes on."""
        self._server = None

    def __enter__(self) -> Ticket:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Context:
    """One rank's membership of a job. `faro.init` makes it.

    Its methods are collective: every rank calls the same ones, in the same order.
    """

    __module__ = "faro"

    rank: int
    size: int
    components: str
    """The components in use, such as "comm/ucx, mpe/shm, mpe/tag"."""
    memory_limit: int
    """In bytes, for this rank."""

    def __init__(self, handle: ContextHandle) -> None:
        self._handle = handle
        self.rank, self.size, self.components, self.memory_limit = _native.context_describe(handle)
        self._shuffles = itertools.count()
        self._parts: weakref.WeakSet[Part] = weakref.WeakSet()
        self._close_at_last = weakref.finalize(self, _close_quietly, handle)

    def shuffle(
        self,
        data: ArrowStream | None,
        on: str | Iterable[str] | None = None,
        partitions: int | None = None,
        *,
        rule: Rule = "faro",
        partition_column: str | None = None,
    ) -> Parts:
        """Sends each row to its partition, and returns the partitions that this rank owns.

        Rows with equal values in the columns `on` meet in one partition. Or the integer column
        `partition_column` holds each row's partition. Partition p belongs to rank p % size, and by
        default there is one for each rank. A rank that has no data may pass None.
        """
        count = self.size if partitions is None else partitions
        return _tables.shuffle(self, data, _tables.Plan(count, on, rule, partition_column))

    def broadcast(self, data: ArrowStream | None) -> Part:
        """Gives every rank the rows of all ranks, by rank. A rank that has none may pass None."""
        return _tables.shuffle(self, data, _tables.Plan(is_broadcast=True))[0]

    def stream(
        self,
        schema: ArrowSchema | None,
        on: str | Iterable[str] | None = None,
        partitions: int | None = None,
        *,
        rule: Rule = "faro",
        partition_column: str | None = None,
    ) -> Stream:
        """Begins a shuffle whose batches can be taken as they arrive.

        The arguments are those of `shuffle`. A rank that will insert nothing may pass no schema.
        """
        count = self.size if partitions is None else partitions
        plan = _tables.Plan(count, on, rule, partition_column, is_streaming=True)
        return Stream(self, schema, plan)

    def barrier(self) -> None:
        """Returns once every rank has called it."""
        _native.allgather(self._handle, b"")

    def close(self) -> None:
        """Leaves the job, and waits for the other ranks to leave. Closing again does nothing.

        Parts can still be read. Any shuffle that still needs this rank fails.
        """
        self._close(timeout=None)

    def _close(self, timeout: float | None) -> None:
        if self._close_at_last.detach() is None:
            return
        try:
            # What is extracted outlives the context.
            for part in list(self._parts):
                part._extract()
        finally:
            self._finalize(timeout)

    def _finalize(self, timeout: float | None) -> None:
        # MPI must end on the thread that started it, and its launcher deals with Ctrl-C.
        if self.size == 1 or "comm/mpi" in self.components:
            _native.context_close(self._handle)
            return
        outcome: Future[None] = Future()
        closer = threading.Thread(target=_close_into, args=(self._handle, outcome), daemon=True)
        closer.start()
        closer.join(timeout)
        if outcome.done():
            outcome.result()

    def __enter__(self) -> Context:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None:
            self.close()
            return
        # The first failure is the one to report.
        with contextlib.suppress(Error):
            self._close(_INTERRUPTED_CLOSE_SECONDS if kind is KeyboardInterrupt else None)

    def __repr__(self) -> str:
        return f"<faro.Context, rank {self.rank} of {self.size} on {self.components}>"

    def _next_table_id(self) -> int:
        return 1 + next(self._shuffles) % _native.FARO_MAX_TABLE_ID


def _close_quietly(handle: ContextHandle) -> None:
    with contextlib.suppress(Error):
        _native.context_close(handle)


def _close_into(handle: ContextHandle, outcome: Future[None]) -> None:
    try:
        _native.context_close(handle)
    except Error as error:
        outcome.set_exception(error)
    else:
        outcome.set_result(None)


def init(
    params: Params | None = None,
    *,
    ticket: Ticket | str | None = None,
    rank: int | None = None,
    mpi_comm: MPI.Intracomm | None = None,
) -> Context:
    """Joins a job, and waits for its other ranks.

    The job is that of the `ticket`, or the ranks of mpi4py's `mpi_comm`, or else the launcher's.
    With none of them, this process is the only rank. `params` sets parameters, as in
    {"memory_limit": "2G"}.
    """
    settings = _arguments.settings(params)
    if (ticket is None) != (rank is None) or (ticket is not None and mpi_comm is not None):
        raise InvalidError("give ticket= and rank= together, or mpi_comm=, or none of them")
    if ticket is not None and rank is not None:
        rank = _arguments.integer("rank", rank, 0)
        return Context(_native.context_init(settings, str(ticket), rank, None, 0))
    family, address = (None, 0) if mpi_comm is None else _describe_communicator(mpi_comm)
    return Context(_native.context_init(settings, None, 0, family, address))


def _describe_communicator(comm: MPI.Intracomm) -> tuple[str, int]:
    """The MPI's family as <faro/adopt_mpi.h> names it, and the address of the MPI_Comm."""
    from mpi4py import MPI  # It is optional, and importing it starts MPI.

    if not isinstance(comm, MPI.Comm):
        raise InvalidError(f"mpi_comm must be a communicator of mpi4py, not {comm!r}")
    families = {"Open MPI": "Open MPI", **dict.fromkeys(("MPICH", "Intel MPI", "MVAPICH"), "MPICH")}
    return families.get(MPI.get_vendor()[0], "another MPI"), MPI._addressof(comm)
