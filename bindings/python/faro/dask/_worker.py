"""A worker's side of a shuffle: one rank, on a thread beside those of Dask's tasks."""

from __future__ import annotations

import asyncio
import contextlib
import os
import threading
from collections.abc import Coroutine, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import pandas as pd
import pyarrow as pa
from dask.typing import Key
from distributed import Worker
from distributed.utils_comm import gather_from_workers

from faro._arguments import Params
from faro._context import Ticket, init
from faro._errors import CancelledError, CommunicationError, Error
from faro._tables import Parts
from faro.dask._frames import PARTITION_COLUMN, Layout

T = TypeVar("T")

# The part of a worker's memory that a shuffle may use. Dask begins to spill at 60%.
_MEMORY_SHARE = 0.25
# Partitions go to the worker, which can spill them, whenever this many bytes are ready.
_HANDOVER_SIZE = 128 << 20


@dataclass(frozen=True)
class Job:
    name: str
    client_id: str
    layout: Layout
    params: Params

    def output_key(self, number: int) -> Key:
        return self.name, number


# By the job's name and the worker's address, since workers may share a process.
_tickets: dict[tuple[str, str], Ticket] = {}
_ranks: dict[tuple[str, str], _Rank] = {}


def open_ticket(name: str, size: int, dask_worker: Worker) -> str:
    """A worker serves the ticket, because the others may be unable to reach the client."""
    host = None if dask_worker.address.startswith("inproc:") else dask_worker.ip
    ticket = _tickets[name, dask_worker.address] = Ticket(size, host)
    return str(ticket)


async def run_rank(
    job: Job, ticket: str, rank: int, inputs: Mapping[Key, list[str]], dask_worker: Worker
) -> None:
    """`inputs` has the workers that hold each of this rank's partitions."""
    name = job.name, dask_worker.address
    running = _ranks[name] = _Rank(job, dask_worker, inputs)
    try:
        await running.run(ticket, rank)
    finally:
        del _ranks[name]
        _tickets.pop(name, None)


async def stop(name: str, dask_worker: Worker) -> None:
    """Returns once this worker will make no more of the job's outputs."""
    _tickets.pop((name, dask_worker.address), None)
    if running := _ranks.get((name, dask_worker.address)):
        await running.stop()


class _Rank:
    def __init__(self, job: Job, worker: Worker, inputs: Mapping[Key, list[str]]) -> None:
        self._job = job
        self._worker = worker
        self._inputs = inputs
        self._loop = asyncio.get_running_loop()
        self._is_stopped = threading.Event()
        self._handover = asyncio.Lock()
        self._input_error: Error | None = None

    async def run(self, ticket: str, rank: int) -> None:
        # A shared pool might be full of ranks that wait for other jobs.
        thread = ThreadPoolExecutor(1, thread_name_prefix="faro")
        try:
            await self._loop.run_in_executor(thread, self._shuffle, ticket, rank)
        finally:
            thread.shutdown(wait=False)

    async def stop(self) -> None:
        async with self._handover:
            self._is_stopped.set()

    def _shuffle(self, ticket: str, rank: int) -> None:
        layout = self._job.layout
        with init(self._params(), ticket=ticket, rank=rank) as context:
            reader = pa.RecordBatchReader.from_batches(layout.schema, self._batches())
            try:
                parts = context.shuffle(
                    reader, partitions=layout.partitions, partition_column=PARTITION_COLUMN
                )
            except Error as error:
                raise self._input_error or error from None
        # With the context closed, no pool keeps the memory that reading frees.
        self._deliver(parts)

    def _params(self) -> Params:
        defaults: dict[str, str | int] = {"spill_dir": self._worker.local_directory}
        if limit := self._worker.memory_manager.memory_limit:
            defaults["memory_limit"] = int(limit * _MEMORY_SHARE)
        unset = {name: defaults[name] for name in defaults if f"FARO_MCA_{name}" not in os.environ}
        return {**unset, **self._job.params}

    def _on_loop(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def _check_not_stopped(self) -> None:
        if self._is_stopped.is_set():
            raise CancelledError("the client has stopped the shuffle")

    def _batches(self) -> Iterator[pa.RecordBatch]:
        try:
            for key in self._inputs:
                self._check_not_stopped()
                yield from self._job.layout.to_arrow(self._load(key))
        except Error as error:
            # Arrow's stream would carry only its text, within a traceback.
            self._input_error = error
            raise

    def _load(self, key: Key) -> pd.DataFrame:
        with contextlib.suppress(KeyError):
            return self._worker.data[key]
        # The scheduler drops spare copies whenever it likes.
        found, *_ = self._on_loop(gather_from_workers({key: self._inputs[key]}, self._worker.rpc))
        if key not in found:
            raise CommunicationError(f"no worker holds {key} any more")
        return found[key]

    def _deliver(self, parts: Parts) -> None:
        frames: dict[Key, object] = {}
        size = 0
        for number, part in parts.items():
            table = pa.RecordBatchReader.from_stream(part).read_all()
            frames[self._job.output_key(number)] = self._job.layout.to_pandas(table)
            size += table.get_total_buffer_size()
            if size >= _HANDOVER_SIZE:
                self._on_loop(self._hand_over(frames))
                frames, size = {}, 0
        self._on_loop(self._hand_over(frames))

    async def _hand_over(self, frames: dict[Key, object]) -> None:
        """As if the client had scattered them. So if one is lost, Dask raises and does not wait."""
        async with self._handover:
            self._check_not_stopped()
            sizes = self._worker.update_data(frames)["nbytes"]
            await self._worker.scheduler.update_data(
                who_has={key: [self._worker.address] for key in frames},
                nbytes=sizes,
                client=self._job.client_id,
            )
