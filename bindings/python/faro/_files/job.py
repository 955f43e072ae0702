"""What each rank does to repartition files.

    rank 0     opens the output folder, and lists the inputs
    all ranks  survey a share of the inputs, for their schemas and pieces
    all ranks  read a share of the pieces into one shuffle, and write the parts that they own
    rank 0     commits the folder

After each step the ranks exchange their results, so a failure on one is raised on all.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import pyarrow as pa

from faro import _native
from faro._context import Context
from faro._errors import CancelledError, Error, SystemCallError
from faro._files import arrow_ipc, parquet, range_index
from faro._files.parts import PartWriter
from faro._files.pieces import Piece, blaming, keep_coded, share_of
from faro._files.progress import Progress
from faro._files.schemas import common_schema, conform, find_column, with_dictionaries
from faro._files.sources import Format, Source, find_sources
from faro._repartition import Request, Summary
from faro._tables import Parts

T = TypeVar("T")


class Reader(Protocol):
    """The module that reads a format."""

    def divide(self, source: Source) -> list[range | None]:
        """The spans of a file that different ranks can survey."""

    def survey(self, source: Source, span: range | None) -> list[Piece]: ...

    def read(self, piece: Piece, batch_size: int) -> Iterator[tuple[pa.RecordBatch, float]]:
        """Batches of about that many bytes, each with the fraction of the piece that is done."""


def _reader_of(source: Source) -> Reader:
    if source.format is Format.JSON_LINES:
        from faro._files import json_lines  # Pyarrow.compute is slow to import.

        return json_lines
    return parquet if source.format is Format.PARQUET else arrow_ipc


@dataclass(frozen=True)
class _Start:
    """What rank 0 tells the others."""

    staging: str
    must_sync: bool
    sources: list[Source]


@dataclass(frozen=True)
class _Written:
    rows: int
    bytes: int
    largest_part_rows: int


class Job:
    """What the ranks of one process share."""

    def __init__(self, request: Request) -> None:
        self.request = request
        # Only the main thread hears of a signal. This tells the others.
        self.is_abandoned = threading.Event()

    def run(self, context: Context) -> Summary:
        try:
            with contextlib.ExitStack() as cleanups:
                return _Rank(self, context, cleanups).run()
        except BaseException as error:
            self.is_abandoned.set()
            if isinstance(error, Error):
                error._is_repeat = context.rank != 0
            raise


class _Rank:
    def __init__(self, job: Job, context: Context, cleanups: contextlib.ExitStack) -> None:
        self._job = job
        self._request = job.request
        self._context = context
        self._cleanups = cleanups
        self._extension = f".{job.request.format}"
        self._progress = cleanups.enter_context(
            Progress(job.request.progress and context.rank == 0)
        )
        # What pyarrow holds: a batch that is being read, or the rows that are being written.
        self._batch_size = min(context.memory_limit // 32, 4 << 20)
        self._row_group_size = min(context.memory_limit // 8, 128 << 20)
        self._input_error: Error | None = None

    def run(self) -> Summary:
        context = self._context
        start = self._together(self._start)[0]
        assert start is not None
        surveys = self._together(lambda: self._survey(start.sources))
        pieces = [piece for survey in surveys for piece in survey]
        # All ranks have the same pieces, so these refuse on all or on none.
        schema = common_schema(pieces)
        keys = [find_column(key, schema) for key in self._request.keys]
        PartWriter.check(schema, self._request.format)
        written = self._together(
            lambda: self._write(self._shuffle(pieces, schema, keys), schema, start)
        )
        self._together(lambda: self._commit(keys))
        return Summary(
            rows=sum(each.rows for each in written),
            bytes=sum(each.bytes for each in written),
            largest_part_rows=max(each.largest_part_rows for each in written),
            rank=context.rank,
            ranks=context.size,
            components=context.components,
        )

    def _together(self, step: Callable[[], T]) -> list[T]:
        """Every rank's result of the step. Or every rank raises the first rank's own failure."""
        outcome: T | Error
        try:
            outcome = step()
        except Error as error:
            outcome = self._input_error or error
        except OSError as error:
            outcome = SystemCallError(str(error))
        except Exception as error:
            outcome = Error(f"{type(error).__name__}: {error}")
            outcome.__cause__ = error

        received = [bytearray() for _ in range(self._context.size)]
        for rank, piece in _native.allgather(self._context._handle, pickle.dumps(outcome)):
            received[rank] += piece
        outcomes = [pickle.loads(each) for each in received]
        outcomes[self._context.rank] = outcome
        errors = [each for each in outcomes if isinstance(each, Error)]
        if errors:
            raise min(errors, key=lambda error: isinstance(error, CancelledError))
        return outcomes

    def _advance(self, verb: str, fraction: float) -> None:
        if self._job.is_abandoned.is_set():
            raise CancelledError("another rank has been interrupted")
        self._progress.show(verb, fraction)

    def _start(self) -> _Start | None:
        if self._context.rank != 0:
            return None
        request = self._request
        self._folder, staging, must_sync = _native.folder_open(
            os.fsencode(request.output),
            self._extension,
            request.partitions,
            request.overwrite,
            request.sync,
            tuple(map(os.fsencode, request.inputs)),
        )
        self._cleanups.callback(_native.folder_close, self._folder)
        return _Start(os.fsdecode(staging), must_sync, find_sources(request.inputs, request.output))

    def _survey(self, sources: Sequence[Source]) -> list[Piece]:
        spans = [(source, span) for source in sources for span in _reader_of(source).divide(source)]
        rank, size = self._context.rank, self._context.size
        share = spans[len(spans) * rank // size : len(spans) * (rank + 1) // size]
        pieces = []
        for done, (source, span) in enumerate(share):
            self._advance("surveying", done / len(share))
            with blaming(source):
                source.check_unchanged()
                pieces += _reader_of(source).survey(source, span)
        return pieces

    def _shuffle(self, pieces: Sequence[Piece], schema: pa.Schema, keys: list[str]) -> Parts:
        context, request = self._context, self._request
        reserved = self._row_group_size + 2 * self._batch_size
        _native.context_reserve(context._handle, reserved)
        self._cleanups.callback(_native.context_reserve, context._handle, -reserved)
        # From Parquet to Parquet, a column that both files code is never spelled out.
        pieces = keep_coded(pieces, request.format == "parquet")
        sent = with_dictionaries(schema, pieces[0].coded_columns)
        batches = self._read(share_of(pieces, context.rank, context.size), sent)
        reader = pa.RecordBatchReader.from_batches(sent, batches)
        return context.shuffle(reader, keys, request.partitions, rule=request.rule)

    def _read(self, share: Sequence[Piece], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        total = sum(piece.weight for piece in share) + 1
        done = 0.0
        try:
            for piece in share:
                rows = 0
                with blaming(piece.source):
                    for batch, part_of_piece in _reader_of(piece.source).read(
                        piece, self._batch_size
                    ):
                        self._advance("reading", (done + piece.weight * part_of_piece) / total)
                        whole = range_index.append_to(batch, piece, rows)
                        yield conform(whole, piece.source, schema)
                        rows += batch.num_rows
                    piece.source.check_unchanged()
                done += piece.weight
        except Error as error:
            # Arrow's stream would carry only its text, within a traceback.
            self._input_error = error
            raise

    def _write(self, parts: Parts, schema: pa.Schema, start: _Start) -> _Written:
        request = self._request
        writer = PartWriter(schema, request.format, request.compression, self._row_group_size)
        rows, size = [0], 0
        numbers = list(parts)
        for done, number in enumerate(numbers):
            path = os.path.join(start.staging, _native.folder_part_name(number, self._extension))
            rows.append(0)

            def counted(
                batch: pa.RecordBatch, fraction: float = done / len(numbers)
            ) -> pa.RecordBatch:
                self._advance("writing", fraction)
                rows[-1] += batch.num_rows
                return batch

            batches = map(counted, pa.RecordBatchReader.from_stream(parts.pop(number)))
            try:
                size += writer.write(batches, path, start.must_sync)
            except (OSError, pa.ArrowException) as error:
                kind = SystemCallError if isinstance(error, OSError) else Error
                raise kind(f"cannot write part {number} in {request.output}: {error}") from error
        return _Written(sum(rows), size, max(rows))

    def _commit(self, keys: list[str]) -> None:
        if self._context.rank == 0:
            _native.folder_commit(self._folder, tuple(map(str.encode, keys)), self._request.rule)
