"""Context.shuffle: its rows, the libraries that it meets, and its failures."""

import gc

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import faro
from jobs import on_ranks, results_on_ranks, script


def rows_of(rank, count=1000):
    ids = range(rank * count, (rank + 1) * count)
    return pa.table({"id": ids, "key": [i % 37 for i in ids], "text": [f"row {i}" for i in ids]})


def read(parts):
    return {number: pa.table(part) for number, part in parts.items()}


@pytest.mark.parametrize("size", [1, 3])
def test_each_row_arrives_once_in_order_and_with_its_key(size):
    by_rank = results_on_ranks(size, lambda ctx: read(ctx.shuffle(rows_of(ctx.rank), "key", 64)))
    assert [list(parts) for parts in by_rank] == [list(range(r, 64, size)) for r in range(size)]
    tables = [table for parts in by_rank for table in parts.values()]
    assert pa.concat_tables(tables).sort_by("id") == pa.concat_tables(map(rows_of, range(size)))
    assert sum(len(table["key"].unique()) for table in tables) == 37
    assert all(table == table.sort_by("id") for table in tables)


def test_a_string_goes_where_faro_shuffle_sends_it(ctx):
    # XXH3_64bits of no bytes is 0x2D06800538D394C2.
    parts = read(ctx.shuffle(pa.table({"key": [""]}), on=["key"], partitions=1000))
    assert [number for number in parts if parts[number]] == [0x2D06800538D394C2 % 1000]


def test_the_rule_iceberg_gives_the_bucket_of_the_specification(ctx):
    parts = read(ctx.shuffle(pa.table({"key": [34]}), "key", 1000, rule="iceberg"))
    assert [number for number in parts if parts[number]] == [2017239379 % 1000]


def test_a_column_can_hold_the_partition(ctx):
    parts = read(ctx.shuffle(rows_of(0), partitions=37, partition_column="key"))
    assert [table["key"].unique().to_pylist() for table in parts.values()] == [[n] for n in parts]


def test_a_rank_may_have_no_data_and_there_is_a_partition_for_each_rank():
    def rank_main(ctx):
        return read(ctx.shuffle(rows_of(0) if ctx.rank == 1 else None, on="key"))

    by_rank = results_on_ranks(3, rank_main)
    assert [list(parts) for parts in by_rank] == [[0], [1], [2]]
    assert pa.concat_tables(by_rank[r][r] for r in range(3)).sort_by("id") == rows_of(0)


@pytest.mark.parametrize(
    ("make", "load"),
    [
        (pl.DataFrame, lambda part: pl.DataFrame(part).to_dict(as_series=False)),
        (pa.Table.to_pandas, lambda part: pd.DataFrame.from_arrow(part).to_dict("list")),
        (duckdb.from_arrow, lambda part: duckdb.sql("from part").fetchdf().to_dict("list")),
        (pa.Table.to_reader, lambda part: pa.table(part).to_pydict()),
    ],
    ids=["polars", "pandas", "duckdb", "reader"],
)
def test_another_library_gives_and_takes_tables(ctx, make, load):
    assert load(ctx.shuffle(make(rows_of(0)), "key", 1)[0]) == rows_of(0).to_pydict()


def test_a_named_range_index_moves_with_its_rows(ctx):
    frame = pd.DataFrame({"key": range(100)}, index=pd.RangeIndex(500, 600, name="id"))
    found = pd.concat(pa.table(part).to_pandas() for part in ctx.shuffle(frame, "id", 3).values())
    pd.testing.assert_frame_equal(found.sort_values("key"), frame, check_index_type=False)
    assert isinstance(frame.index, pd.RangeIndex)


def test_a_batch_that_lacks_its_readers_schema_is_refused(ctx):
    batches = [pa.record_batch({"key": [1]}), pa.record_batch({"key": [1.5]})]
    reader = pa.RecordBatchReader.from_batches(batches[0].schema, batches)
    with pytest.raises(faro.InputError, match="'key': double where its reader has 'key': int64"):
        ctx.shuffle(reader, "key")


def test_a_part_is_read_once(ctx):
    part = ctx.shuffle(rows_of(0), "key", 1)[0]
    early = pa.RecordBatchReader.from_stream(part)
    assert pa.table(part) == rows_of(0)
    assert pa.schema(part) == rows_of(0).schema
    with pytest.raises(faro.StateError, match="read once"):
        pa.table(part)
    with pytest.raises(OSError, match="read once"):
        early.read_all()


@pytest.mark.parametrize("limit", ["1G", "1M"])
def test_tables_readers_and_parts_outlive_their_context(limit):
    with faro.init(params={"memory_limit": limit}) as ctx:
        parts = ctx.shuffle(rows_of(0, 100_000), "key", 4)
        table = pa.table(parts[0])
        reader = pa.RecordBatchReader.from_stream(parts[1])
        begun = pa.Table.from_batches([reader.read_next_batch()])
    with faro.init() as other:
        expected = read(other.shuffle(rows_of(0, 100_000), "key", 4))
    assert pa.table(parts[2]) == expected[2]
    del ctx, parts
    assert pa.concat_tables([begun, reader.read_all()]) == expected[1]
    del reader
    assert table == expected[0]


def test_a_broadcast_gives_every_rank_all_rows_by_rank():
    def rank_main(ctx):
        with pytest.raises(faro.Error, match="the tape has snapped"):
            ctx.broadcast(BrokenTable() if ctx.rank == 2 else rows_of(ctx.rank))
        return pa.table(ctx.broadcast(None if ctx.rank == 1 else rows_of(ctx.rank)))

    assert results_on_ranks(3, rank_main) == [pa.concat_tables([rows_of(0), rows_of(2)])] * 3


def test_every_rank_gets_the_sizes_of_all_partitions():
    def rank_main(ctx):
        parts = ctx.shuffle(rows_of(ctx.rank), "key", 64)
        return read(parts), parts.sizes()

    by_rank, sizes = zip(*results_on_ranks(3, rank_main), strict=True)
    tables = [by_rank[number % 3][number] for number in range(64)]
    assert sizes[0] == sizes[1] == sizes[2]
    assert [size.rows for size in sizes[0]] == list(map(len, tables))
    assert all(size.bytes >= 16 * size.rows for size in sizes[0])


def test_a_part_keeps_its_context_open():
    part = faro.init().shuffle(rows_of(0), "key", 1)[0]
    gc.collect()
    assert pa.table(part) == rows_of(0)


def test_a_part_can_be_shuffled_again(ctx):
    again = read(ctx.shuffle(ctx.shuffle(rows_of(0), "key", 1)[0], "id", 4))
    assert pa.concat_tables(again.values()).sort_by("id") == rows_of(0)


class BrokenTable:
    def __arrow_c_stream__(self, requested_schema=None):
        raise RuntimeError("the tape has snapped")


def broken_reader(error):
    def batches():
        yield from rows_of(1).to_batches()
        raise error

    return pa.RecordBatchReader.from_batches(rows_of(1).schema, batches())


@pytest.mark.parametrize(
    ("arguments", "kind", "text"),
    [
        (lambda: {"data": BrokenTable()}, faro.InputError, "the tape has snapped"),
        (lambda: {"data": broken_reader(KeyError("no tape"))}, faro.InputError, "no tape"),
        (lambda: {"data": [1, 2]}, faro.InvalidError, "__arrow_c_stream__"),
        (lambda: {"data": rows_of(1).drop_columns("key")}, faro.InvalidError, "key"),
        (lambda: {"data": rows_of(1).drop_columns("text")}, faro.MismatchError, "text"),
        (lambda: {"on": "id"}, faro.MismatchError, "id"),
        (lambda: {"on": []}, faro.InvalidError, "at least one column"),
        (lambda: {"on": [1]}, faro.InvalidError, "must be a string"),
        (lambda: {"partitions": -1}, faro.InvalidError, "partitions"),
        (lambda: {"rule": "dice"}, faro.InvalidError, "dice"),
        (lambda: {"partition_column": "id"}, faro.InvalidError, "either"),
    ],
)
def test_one_ranks_mistake_fails_all_with_its_text_and_the_context_lives(arguments, kind, text):
    def rank_main(ctx):
        usual = {"data": rows_of(ctx.rank), "on": "key", "partitions": 8}
        with pytest.raises(faro.Error, match=text) as failure:
            ctx.shuffle(**{**usual, **(arguments() if ctx.rank == 1 else {})})
        return failure.value, sum(map(len, read(ctx.shuffle(**usual)).values()))

    errors, counts = zip(*results_on_ranks(3, rank_main), strict=True)
    assert isinstance(errors[1], kind)
    assert sum(counts) == 3000


def test_ctrl_c_in_the_input_stays_ctrl_c():
    def rank_main(ctx):
        ctx.shuffle(broken_reader(KeyboardInterrupt()) if ctx.rank == 0 else rows_of(1), "key")

    assert list(map(type, on_ranks(2, rank_main))) == [KeyboardInterrupt, faro.CancelledError]


def test_an_exit_that_a_signal_asks_for_in_the_input_stays_one(ctx):
    def batches():
        yield pa.record_batch({"key": [1]})
        raise SystemExit(143)

    reader = pa.RecordBatchReader.from_batches(pa.schema({"key": pa.int64()}), batches())
    with pytest.raises(SystemExit, match="143"):
        ctx.shuffle(reader, "key")


def test_ten_times_the_limit_stays_within_the_promise():
    grown = script("""
        import re, pyarrow as pa, faro
        peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        batch = pa.record_batch({"key": range(4096), "text": ["x" * 244] * 4096})
        before = peak()
        with faro.init(params={"memory_limit": "32M"}) as ctx:
            reader = pa.RecordBatchReader.from_batches(batch.schema, [batch] * 320)
            parts = ctx.shuffle(reader, on="key", partitions=2).values()
            rows = sum(len(b) for part in parts for b in pa.RecordBatchReader.from_stream(part))
        assert rows == 320 * 4096
        print(peak() - before << 10)
    """)
    assert int(grown) <= (32 + 64) << 20
