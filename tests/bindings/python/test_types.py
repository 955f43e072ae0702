"""Every Arrow type goes through unchanged, as pyarrow sees it."""

import os
import random

import pyarrow as pa
import pytest

import jobs
from random_tables import random_array, random_type

ROUNDS = int(os.environ.get("FARO_TEST_ROUNDS") or "60")


def shuffle_all(inputs, schema, params=None, **arguments):
    """Shuffles each rank's list of batches, and returns all partitions' batches by number."""

    def rank_main(ctx):
        batches = inputs[ctx.rank]
        data = None if batches is None else pa.RecordBatchReader.from_batches(schema, batches)
        parts = {}
        for number, part in ctx.shuffle(data, **arguments).items():
            reader = pa.RecordBatchReader.from_stream(part)
            assert reader.schema.equals(schema, check_metadata=True)
            parts[number] = list(reader)
        return parts

    results = jobs.results_on_ranks(len(inputs), rank_main, params)
    parts = {number: batches for result in results for number, batches in result.items()}
    for batch in (batch for batches in parts.values() for batch in batches):
        batch.validate(full=True)
        assert batch.num_rows > 0
    return parts


def rows_of(batches):
    return [row for batch in batches for row in batch.to_pylist()]


def random_batches(rng, schema, partitions):
    batches = []
    for _ in range(rng.randint(0, 3)):
        length = rng.choice([0, 1, 2, 7, 40, 150])
        columns = [random_array(rng, field.type, length) for field in list(schema)[1:]]
        targets = pa.array([rng.randrange(partitions) for _ in range(length)], pa.int32())
        batch = pa.RecordBatch.from_arrays([targets, *columns], schema=schema)
        cut = rng.randint(0, length)
        batches += rng.choice([[batch], [batch.slice(0, cut), batch.slice(cut)]])
    return batches


@pytest.mark.parametrize("number", range(ROUNDS))
def test_rows_of_a_random_schema_arrive_unchanged_and_in_order(number):
    rng = random.Random(f"{jobs.SEED} {number}")
    fields = [
        pa.field(f"c{i}", random_type(rng, 3), metadata=rng.choice([None, {"unit": "m\0s"}]))
        for i in range(rng.randint(1, 4))
    ]
    schema = pa.schema([("to", pa.int32()), *fields], metadata={"round": str(number)})
    partitions = rng.choice([1, 2, 5, 300])
    inputs = [random_batches(rng, schema, partitions) for _ in range(rng.randint(1, 3))]
    inputs.insert(rng.randint(0, len(inputs)), None)
    # The small limit cuts batches into rounds; the large one stages them.
    params = {"memory_limit": rng.choice(["512K", "1G"])}

    parts = shuffle_all(inputs, schema, params, partition_column="to", partitions=partitions)

    expected = {partition: [] for partition in range(partitions)}
    for row in rows_of(batch for batches in inputs for batch in batches or []):
        expected[row["to"]].append(row)
    assert {number: rows_of(batches) for number, batches in parts.items()} == expected, schema


@pytest.mark.parametrize("number", range(ROUNDS // 10))
def test_large_batches_of_a_random_type_arrive_unchanged(number):
    """Their messages are read where they lie, and their rows span several stretches."""
    rng = random.Random(f"{jobs.SEED} large {number}")
    values = random_array(rng, random_type(rng, 1), 10_000)
    targets = pa.array([rng.randrange(3) for _ in range(len(values))])
    padding = pa.repeat(pa.scalar(bytes(32), pa.binary(32)), len(values))
    batch = pa.record_batch({"to": targets, "value": values, "padding": padding})

    parts = shuffle_all([[batch], []], batch.schema, partition_column="to", partitions=3)

    rows = batch.to_pylist()
    for partition, batches in parts.items():
        assert rows_of(batches) == [row for row in rows if row["to"] == partition], batch.schema


def numbered(values):
    return pa.record_batch({"key": pa.array(range(len(values))), "value": values})


def by_key(parts):
    rows = rows_of(batch for batches in parts.values() for batch in batches)
    return sorted(rows, key=lambda row: row["key"])


def test_views_carry_only_the_values_that_their_rows_use():
    batch = numbered(pa.array([f"{i:0100}" for i in range(5000)], pa.string_view()))[100:200]
    parts = shuffle_all([[batch]], batch.schema, on="key", partitions=4)
    columns = [batch["value"] for batches in parts.values() for batch in batches]
    assert sum(data.size for column in columns for data in column.buffers()[2:]) == 100 * 100
    assert by_key(parts) == batch.to_pylist()


def encoded(num_rows, num_values, ordered):
    values = pa.array([f"category number {i}" for i in range(num_values)])
    indices = [None if i % 7 == 0 else i * 13 % 90 % num_values for i in range(num_rows)]
    return numbered(pa.DictionaryArray.from_arrays(indices, values, ordered=ordered))


@pytest.mark.parametrize(
    ("num_rows", "num_values", "ordered"),
    [(3, 100, False), (9000, 9000, False), (100, 9000, True)],
    ids=["small", "no longer than its batch", "ordered"],
)
def test_a_dictionary_stays_whole(num_rows, num_values, ordered):
    batch = encoded(num_rows, num_values, ordered)
    parts = shuffle_all([[batch], []], batch.schema, on="key", partitions=4)
    for received in (received for batches in parts.values() for received in batches):
        assert received["value"].dictionary == batch["value"].dictionary
    assert by_key(parts) == batch.to_pylist()


@pytest.mark.parametrize(
    ("num_rows", "limit"), [(500, "1G"), (20_000, "512K")], ids=["batch", "limit"]
)
def test_an_unordered_dictionary_is_pruned_if_it_is_larger_than_its(num_rows, limit):
    batch = encoded(num_rows, 20_000, ordered=False)
    parts = shuffle_all(
        [[batch], []], batch.schema, {"memory_limit": limit}, on="key", partitions=4
    )
    for column in (received["value"] for batches in parts.values() for received in batches):
        assert set(column.dictionary.to_pylist()) == set(column.to_pylist()) - {None}
    assert by_key(parts) == batch.to_pylist()


def test_batches_with_equal_dictionaries_are_combined_across_ranks():
    inputs = [[encoded(10, 50, ordered=True) for _ in range(40)] for _ in range(3)]
    parts = shuffle_all(inputs, inputs[0][0].schema, on="key", partitions=2)
    assert [len(batches) for batches in parts.values()] == [1, 1]
    assert len(by_key(parts)) == 3 * 40 * 10


def test_combined_batches_keep_within_narrow_run_ends():
    values = pa.RunEndEncodedArray.from_arrays(pa.array([700, 1000], pa.int16()), ["a", "b"])
    batch = pa.record_batch({"value": values})
    parts = shuffle_all([[batch] * 40] * 2, batch.schema, on="value", partitions=1)
    assert 2 < len(parts[0]) < 10
    assert rows_of(parts[0]) == batch.to_pylist() * 80
