"""faro.dask.shuffle on a cluster of two worker processes."""

import datetime
import decimal
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import faro
from jobs import TIMEOUT, needs_tickets

pytestmark = [
    needs_tickets,
    pytest.mark.skipif(
        "FARO_TEST_IS_ISOLATED" not in os.environ,
        reason="Dask needs a network namespace to stay on loopback",
    ),
]

ROWS = 600


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        dask.config.set({"dataframe.convert-string": False}),
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def repeated(values, dtype):
    return pd.Series(values * (ROWS // len(values)), dtype=dtype)


def every_dtype():
    ids = np.arange(ROWS)
    times = pd.Series(pd.date_range("2020-03-28", periods=ROWS, freq="h")).where(ids % 7 > 0)
    return pd.DataFrame(
        {
            "id": ids,
            "key": (ids % 23).astype("uint8"),
            "float": np.where(ids % 5, ids / 3, np.nan).astype("float32"),
            "bool": ids % 2 == 0,
            "complex": ids * 1j,
            "time": times,
            "zoned": times.dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo"),
            "duration": times - times[1],
            "period": times.dt.to_period("D"),
            "interval": pd.interval_range(0, ROWS),
            "nullable": repeated([1, None, 2**62 + 1], "Int64"),
            "string": repeated(["a", None, "longer than twelve bytes"], "string[pyarrow]"),
            "python string": repeated(["b", None], "string[python]"),
            "arrow": repeated([[1], None, []], pd.ArrowDtype(pa.list_(pa.int8()))),
            "category": repeated(["L", None, "S"], pd.CategoricalDtype(list("SML"), ordered=True)),
            "sparse": repeated([0, 0, 5], pd.SparseDtype("int64")),
            "text object": repeated(["x", None, "y"], object),
            "decimal": repeated([decimal.Decimal("1.50"), None], object),
            "date": repeated([datetime.date(2020, 2, 29), None], object),
            7: repeated([{"a": 1}, (1, 2), 2**70, "1", None, [3]], object),
        }
    )


def partitions_of(frame):
    return dask.compute(*frame.to_delayed())


def assert_is_shuffle(result, frame, on):
    partitions = partitions_of(result)
    for partition in partitions:
        pd.testing.assert_series_equal(partition.dtypes, frame.dtypes)
    pd.testing.assert_frame_equal(pd.concat(partitions).sort_values("id"), frame, check_exact=True)
    groups = [
        part.groupby(on, dropna=False, observed=True).ngroups for part in (frame, *partitions)
    ]
    assert sum(groups[1:]) == groups[0]
    assert sum(count > 0 for count in groups[1:]) > 1 or groups[0] < 4


@pytest.mark.parametrize(
    "on", ["key", ["string", "float"], "zoned", "category", "text object", "decimal", "nullable"]
)
def test_equal_keys_meet_and_every_dtype_survives(client, on):
    frame = every_dtype()
    result = faro.dask.shuffle(dd.from_pandas(frame, npartitions=3), on=on, npartitions=5)
    assert result.npartitions == 5
    assert_is_shuffle(result, frame, on)


@pytest.mark.parametrize("index", ["string", "zoned", "category", "date", ["key", "string"]])
def test_the_index_survives_and_can_be_the_key(client, index):
    frame = every_dtype()[["id", "key", "string", "zoned", "category", "date"]].set_index(index)
    pieces = [frame[:0], frame[:100], frame[100:]]
    source = dd.from_delayed(client.scatter(pieces), meta=frame[:0], verify_meta=False)
    assert_is_shuffle(faro.dask.shuffle(source, on=index, npartitions=40), frame, index)


def test_categories_may_differ_between_partitions(client):
    frame = pd.DataFrame({"id": range(ROWS), "hundreds": np.arange(ROWS) // 100})
    source = dd.from_pandas(frame, npartitions=4).astype({"hundreds": "category"})
    partitions = partitions_of(faro.dask.shuffle(source, on="id"))
    assert [part["hundreds"].dtype.name for part in partitions] == ["category"] * 4
    result = pd.concat(part.astype({"hundreds": "int64"}) for part in partitions)
    pd.testing.assert_frame_equal(result.sort_index(), frame)


def test_a_row_goes_where_a_table_shuffle_sends_it_and_can_be_changed(client, ctx):
    frame = pd.DataFrame({"id": range(ROWS)})
    result = faro.dask.shuffle(dd.from_pandas(frame, npartitions=2), "id", 7, rule="iceberg")
    parts = ctx.shuffle(frame, "id", 7, rule="iceberg").values()
    expected = [pa.table(part)["id"].to_pylist() for part in parts]
    assert [sorted(part["id"]) for part in partitions_of(result)] == expected

    def change(part):
        part.iloc[0, 0] = -1
        return part

    assert (result.map_partitions(change, meta=frame)["id"] == -1).sum().compute() == 7


class Unwatched:
    """Fails if it is unpickled anywhere but on a worker."""

    def __reduce__(self):
        return arrive, (os.getppid(),)


def arrive(parent):
    assert os.getpid() != parent
    return Unwatched()


def test_no_data_passes_through_the_client_and_nothing_is_left(client):
    def make(number):
        return pd.DataFrame({"id": range(number, 40, 4), "guarded": [Unwatched()] * 10})

    result = faro.dask.shuffle(dd.from_map(make, range(4), meta=make(0)[:0]), "id", 6)
    assert result["id"].sum().compute() == sum(range(40))
    keys = {future.key for future in distributed.futures_of(result.persist())}
    held = client.run(lambda dask_worker: [key for key in dask_worker.data if "faro" in str(key)])
    assert all(held.values())
    keys.update(*held.values())
    del result
    wait_until(lambda: not keys & set(client.who_has()))


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_result_is_an_ordinary_frame(client):
    frame = every_dtype()[["id", "key"]]
    first = faro.dask.shuffle(dd.from_pandas(frame, npartitions=3).persist(), "id", 4)
    result = faro.dask.shuffle(first, "key", 6)
    del first
    assert_is_shuffle(result.persist(), frame, "key")
    assert result.groupby("key")["id"].sum().compute().sum() == frame["id"].sum()
    assert len(result.partitions[[1, 4]]) + len(result.partitions[[0, 2, 3, 5]]) == ROWS
    assert len(result.merge(result[result["id"] < 10], on="id")) == 10
    assert len(result.head(3, npartitions=-1)) == 3


def test_two_shuffles_can_run_at_once(client):
    frame = every_dtype()[["id", "key"]]
    source = dd.from_pandas(frame, npartitions=4)
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda on: faro.dask.shuffle(source, on, client=client), frame.columns)
        for result, on in zip(results, frame.columns, strict=True):
            assert_is_shuffle(result, frame, on)


def test_failures_name_their_cause(client):
    frame = dd.from_pandas(pd.DataFrame({"id": [1, 2, 3], "mixed": [1, "a", 2.5]}), npartitions=1)
    with pytest.raises(faro.InvalidError, match="no column 'nothing'"):
        faro.dask.shuffle(frame, on="nothing")
    with pytest.raises(faro.Error, match="cannot hash the key 'mixed'"):
        faro.dask.shuffle(frame, on="mixed")
    with pytest.raises(faro.Error, match="'id': it is float64 in a partition, but int64"):
        faro.dask.shuffle(frame.map_partitions(lambda p: p.assign(id=0.5), meta=frame._meta), "id")
    with pytest.raises(ZeroDivisionError):
        faro.dask.shuffle(frame.map_partitions(lambda part: 1 / 0, meta=frame._meta), "id")
    with pytest.raises(faro.InvalidError, match="plenty"):
        faro.dask.shuffle(frame, on="id", params={"memory_limit": "plenty"})


class Deadly:
    """Kills the worker that shuffles it."""

    def __reduce__(self):
        os.kill(os.getpid(), signal.SIGKILL)


def test_a_killed_worker_gives_an_exception_and_the_cluster_goes_on(client):
    def make(number):
        return pd.DataFrame({"id": [number], "thing": [Deadly() if number == 0 else None]})

    meta = pd.DataFrame({"id": [0], "thing": [None]})[:0]
    before = set(client.nthreads())
    with pytest.raises(faro.CommunicationError):
        faro.dask.shuffle(dd.from_map(make, range(4), meta=meta), on="id")
    wait_until(lambda: len(client.nthreads()) == 2 and set(client.nthreads()) != before)

    result = faro.dask.shuffle(dd.from_map(make, range(1, 9), meta=meta), on="id")
    assert len(result) == 8
    os.kill(next(iter(client.run(os.getpid).values())), signal.SIGKILL)
    with pytest.raises(Exception, match=r"(?i)lost|cancel"):
        result.compute()
