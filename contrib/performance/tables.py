#!/usr/bin/env python3
"""Times the Python package against Polars, Dask and DuckDB, on TPC-H's lineitem.

usage: tables.py [--runs N] [--scale S] FOLDER [memory] [dask] [parquet]

It needs the package and bindings/python/requirements-test.txt. FOLDER keeps the data between runs.
Each contender gets the same two cores, and they take turns. The figures are medians, and every
result's rows are counted. Dask's scheduler is on loopback.
"""

from __future__ import annotations

import argparse
import contextlib
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import faro

CORES, PARTITIONS, KEY = 2, 64, "l_partkey"


@dataclass(frozen=True)
class Case:
    key: str = KEY
    partitions: int = PARTITIONS
    batch_rows: int | None = None


CASES = {
    "Faro": Case(),
    "Faro, string key": Case(key="l_comment"),
    "Faro, 4,096 partitions": Case(partitions=4096),
    "Faro, batches of 1,000": Case(batch_rows=1000),
}


def compare(title: str, runs: int, contenders: Mapping[str, Callable[[], float]]) -> None:
    """Each contender returns its seconds. The first is the one to compare with."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(runs + 1):
        for name, contender in contenders.items():
            times[name].append(contender())
    print(f"{title:30} {'median':>8} {'best':>8} {'first':>8}   over {next(iter(times))}")
    base = statistics.median(next(iter(times.values()))[1:])
    for name, (first, *later) in times.items():
        median = statistics.median(later)
        print(f"  {name:28} {median:8.3f} {min(later):8.3f} {first:8.3f} {median / base:8.2f}x")


def check_rows(found: int, path: Path) -> None:
    expected = pq.read_metadata(path).num_rows
    if found != expected:
        raise SystemExit(f"a result has {found} rows, not {expected}")


def memory_rank(path: Path, ticket: str, rank: int, parent: Connection) -> None:
    with pq.ParquetFile(path) as file:
        whole = file.read()
    start, end = (len(whole) * number // CORES for number in (rank, rank + 1))
    table = whole[start:end]
    with faro.init(ticket=ticket, rank=rank) as ctx:
        while case := parent.recv():
            batches = table.to_batches(case.batch_rows)
            reader = pa.RecordBatchReader.from_batches(table.schema, batches)
            ctx.barrier()
            begun = time.perf_counter()
            parts = ctx.shuffle(reader, on=case.key, partitions=case.partitions)
            tables = [pa.RecordBatchReader.from_stream(part).read_all() for part in parts.values()]
            ctx.barrier()
            result = time.perf_counter() - begun, sum(map(len, tables))
            del parts, tables
            parent.send(result)


def in_memory(path: Path, runs: int) -> None:
    import polars as pl

    frame = pl.read_parquet(path)

    def polars(source: pl.DataFrame) -> float:
        begun = time.perf_counter()
        numbered = source.with_columns(partition=pl.col(KEY).hash() % PARTITIONS)
        parts = numbered.partition_by("partition", maintain_order=False, include_key=False)
        seconds = time.perf_counter() - begun
        check_rows(sum(map(len, parts)), path)
        return seconds

    def shuffle(case: Case) -> float:
        for pipe in pipes:
            pipe.send(case)
        seconds, rows = zip(*(pipe.recv() for pipe in pipes), strict=True)
        check_rows(sum(rows), path)
        return float(max(seconds))

    spawn = multiprocessing.get_context("spawn")
    pipes = []
    with faro.Ticket(CORES) as ticket:
        for rank in range(CORES):
            ours, theirs = spawn.Pipe()
            spawn.Process(target=memory_rank, args=(path, str(ticket), rank, theirs)).start()
            theirs.close()
            pipes.append(ours)
        one_chunk = frame.rechunk()
        contenders = {name: lambda case=case: shuffle(case) for name, case in CASES.items()}
        contenders["Polars"] = lambda: polars(frame)
        contenders["Polars, rechunked before"] = lambda: polars(one_chunk)
        try:
            compare("In memory", runs, contenders)
        finally:
            for pipe in pipes:
                with contextlib.suppress(BrokenPipeError):
                    pipe.send(None)


def read_frame(groups: range, path: Path) -> object:
    """With the dtypes that suit Dask best: floats and datetimes, and no Python objects."""
    table = pq.ParquetFile(path).read_row_groups(groups)
    changes = {
        "decimal128": pa.float64(),
        "date32": pa.timestamp("ms"),
        "string": pa.large_string(),
    }
    fields = (
        field.with_type(next((changes[k] for k in changes if k in str(field.type)), field.type))
        for field in table.schema
    )
    return table.cast(pa.schema(fields)).combine_chunks().to_pandas()


def on_dask(path: Path, runs: int) -> None:
    import dask.dataframe as dd
    import distributed

    def timed(shuffle: Callable[[], dd.DataFrame]) -> float:
        held = set(client.who_has())
        begun = time.perf_counter()
        result = shuffle().persist()
        distributed.wait(result)
        seconds = time.perf_counter() - begun
        check_rows(int(result.map_partitions(len).sum().compute()), path)
        del result
        while not set(client.who_has()) <= held:
            time.sleep(0.05)
        return seconds

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=CORES, silence_logs=40, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        count, inputs = pq.read_metadata(path).num_row_groups, 8
        shares = [range(count * i // inputs, count * (i + 1) // inputs) for i in range(inputs)]
        frame = dd.from_map(read_frame, shares, args=[path]).persist()
        distributed.wait(frame)
        contenders = {"Faro": lambda: timed(lambda: faro.dask.shuffle(frame, KEY, PARTITIONS))}
        for method in ("tasks", "p2p"):
            contenders[f"Dask, {method}"] = lambda method=method: timed(
                lambda: frame.shuffle(KEY, npartitions=PARTITIONS, shuffle_method=method)
            )
        compare("Dask DataFrame", runs, contenders)


POLARS = f"""
import sys, polars as pl
key = {{"partition": pl.col("{KEY}").hash() % {PARTITIONS}}}
output = pl.PartitionBy(sys.argv[2], key=key, include_key=False)
pl.scan_parquet(sys.argv[1]).sink_parquet(output, compression="snappy", mkdir=True)
"""

DUCKDB = f"""
import sys, duckdb
duckdb.sql("set threads = {CORES}; set preserve_insertion_order = false")
duckdb.sql("set enable_progress_bar = false")
duckdb.execute(
    "copy (select *, hash({KEY}) % {PARTITIONS} as part from read_parquet($1)) to $2"
    " (format parquet, compression snappy, partition_by part)", sys.argv[1:])
"""


def between_files(path: Path, runs: int) -> None:
    output = path.with_name("parts")
    sizes = {}

    def timed(name: str, *arguments: object) -> float:
        begun = time.perf_counter()
        subprocess.run([sys.executable, *map(str, arguments)], check=True)
        seconds = time.perf_counter() - begun
        files = list(output.rglob("*.parquet"))
        check_rows(sum(pq.read_metadata(file).num_rows for file in files), path)
        sizes[name] = f"{name} {sum(file.stat().st_size for file in files) >> 20} MiB"
        shutil.rmtree(output)
        return seconds

    shutil.rmtree(output, ignore_errors=True)
    flags = ["-q", "-k", KEY, "-p", PARTITIONS, "--compression", "snappy", "-o", output]
    contenders = {
        "Faro": lambda: timed("Faro", "-m", "faro", *flags, path),
        "Polars": lambda: timed("Polars", "-c", POLARS, path, output),
        "DuckDB": lambda: timed("DuckDB", "-c", DUCKDB, path, output),
    }
    compare("Parquet to Parquet", runs, contenders)
    print("  written:", ", ".join(sizes.values()))


def main() -> None:
    rows = {"memory": in_memory, "dask": on_dask, "parquet": between_files}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--scale", default="0.5", help="TPC-H's scale factor")
    parser.add_argument("folder", type=Path)
    parser.add_argument("rows", nargs="*", choices=[*rows, "all"], default="all")
    arguments = parser.parse_args()

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    folder = arguments.folder.resolve() / f"scale-{arguments.scale}"
    generator = Path(sys.executable).with_name("tpchgen-cli")
    if not (folder / "lineitem.parquet").exists():
        flags = ["-s", arguments.scale, "--tables=lineitem", "-o", folder]
        subprocess.run([generator, "parquet", *flags], check=True)
    for name, measure in rows.items():
        if name in arguments.rows or "all" in arguments.rows:
            measure(folder / "lineitem.parquet", arguments.runs)


if __name__ == "__main__":
    main()
