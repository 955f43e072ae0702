"""Context.stream."""

from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pyarrow as pa
import pytest

import faro
from jobs import TIMEOUT, on_ranks, results_on_ranks

SCHEMA = pa.schema({"id": pa.int64(), "text": pa.string()})


def rows(start, count=100):
    ids = range(start, start + count)
    return pa.table([ids, list(map(str, ids))], schema=SCHEMA)


def test_every_row_is_taken_once_in_order_where_a_shuffle_puts_it():
    def rank_main(ctx):
        taken = []
        with ctx.stream(SCHEMA if ctx.rank < 2 else None, on="id", partitions=5) as stream:
            for step in range(20 if ctx.rank < 2 else 0):
                stream.insert(rows(2000 * ctx.rank + 100 * step), flush=step % 3 == 0)
                taken += stream.take()
            taken += stream.finish()
        found = {number: [] for number in range(ctx.rank, 5, 3)}
        for batch in sorted(taken, key=lambda batch: batch.source):
            assert batch.num_rows > 0
            found[batch.partition] += pa.record_batch(batch).to_pylist()
        parts = ctx.shuffle(rows(0, 4000) if ctx.rank == 0 else None, "id", 5)
        assert found == {number: pa.table(part).to_pylist() for number, part in parts.items()}

    results_on_ranks(3, rank_main)


def test_a_flushed_batch_arrives_before_any_rank_finishes():
    def rank_main(ctx):
        with ctx.stream(SCHEMA, on="id", partitions=1) as stream:
            if ctx.rank == 1:
                stream.insert(rows(0), flush=True)
            taken = list(stream.take(TIMEOUT if ctx.rank == 0 else 0.01))
            ctx.barrier()
        return [(batch.source, pl.DataFrame(batch)["id"].to_list()) for batch in taken]

    assert results_on_ranks(2, rank_main) == [[(1, list(range(100)))], []]


def test_one_thread_takes_while_another_inserts(ctx):
    with ctx.stream(SCHEMA, on="id") as stream, ThreadPoolExecutor(1) as pool:
        taken = pool.submit(lambda: list(map(pa.record_batch, stream.take(timeout=None))))
        for step in range(10):
            stream.insert(rows(100 * step), flush=True)
        stream.finish()
        assert pa.Table.from_batches(taken.result()) == rows(0, 1000)


@pytest.mark.parametrize(
    ("step", "text"),
    [
        (lambda stream: stream.insert(pa.table({"id": [1], "text": [2]})), 'column "text"'),
        (lambda stream: stream.insert(rows(0).drop_columns("text")), "2 columns"),
        (lambda stream: 1 / 0, "division by zero"),
    ],
)
def test_an_exception_fails_the_stream_on_every_rank(step, text):
    def rank_main(ctx):
        with ctx.stream(SCHEMA, on="id") as stream:
            if ctx.rank == 1:
                step(stream)
            list(stream.finish())

    assert [text in str(error) for error in on_ranks(2, rank_main)] == [True, True]


def test_batches_are_not_lost_in_silence_and_are_read_once(ctx):
    with pytest.raises(faro.StateError, match="not taken"), ctx.stream(SCHEMA, "id") as stream:
        stream.insert(rows(0))
    with ctx.stream(SCHEMA, "id") as stream:
        stream.insert(rows(0))
        (batch,) = stream.finish()
    assert pa.table(batch) == rows(0)
    with pytest.raises(faro.StateError, match="read once"):
        pa.table(batch)
