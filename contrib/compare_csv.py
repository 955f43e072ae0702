#!/usr/bin/env python3
"""Times faro_shuffle beside xsv partition, DuckDB's COPY ... PARTITION_BY and a plain copy.

The input is the rows of oui.csv, repeated, with a column of 64 values added. All programs come
from PATH (conda-forge has xsv and duckdb-cli), and one that is missing is reported as such. Every
timed run starts with the input in the page cache and no dirty pages, and its output is checked.
"""

from __future__ import annotations

import argparse
import csv
import ctypes
import filecmp
import io
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

PARTS = 64
KEY = "shard"


@dataclass
class Workload:
    path: Path
    header: bytes
    # One pass over the sample: each row's key, and its bytes.
    rows: list[tuple[bytes, bytes]]
    repeats: int


@dataclass
class Contender:
    name: str
    command: list[str]
    is_right: Callable[[Workload, Path], bool]


def as_row(fields: list[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(fields)
    return text.getvalue().encode()


def make_workload(sample: Path, megabytes: int, path: Path) -> Workload:
    chance = random.Random(1)
    with sample.open(newline="", encoding="utf-8") as file:
        names, *records = csv.reader(file)
    keys = [f"s{chance.randrange(PARTS):02}" for _ in records]
    rows = [(key.encode(), as_row([*record, key])) for key, record in zip(keys, records)]
    block = b"".join(row for _, row in rows)
    workload = Workload(path, as_row([*names, KEY]), rows, max(1, round(megabytes * 1e6 / len(block))))
    with path.open("wb") as out:
        out.write(workload.header)
        out.writelines([block] * workload.repeats)
    return workload


def faro_is_right(workload: Workload, output: Path) -> bool:
    """Every byte of every part."""
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.restype, xxh3.argtypes = ctypes.c_uint64, [ctypes.c_char_p, ctypes.c_size_t]
    parts: list[list[bytes]] = [[] for _ in range(PARTS)]
    for key, row in workload.rows:
        parts[xxh3(key, len(key)) % PARTS].append(row)
    return (output / "_SUCCESS").exists() and all(
        (output / f"part-{number:05}.csv").read_bytes()
        == workload.header + b"".join(rows) * workload.repeats
        for number, rows in enumerate(parts)
    )


def rival_is_right(workload: Workload, output: Path) -> bool:
    """They requote what they write, so only its lines are counted."""
    files = list(output.rglob("*.csv"))
    lines = sum(file.read_bytes().count(b"\n") - 1 for file in files)
    return lines == sum(row.count(b"\n") for _, row in workload.rows) * workload.repeats


def copy_is_right(workload: Workload, output: Path) -> bool:
    return filecmp.cmp(workload.path, output / workload.path.name, shallow=False)


def contenders(source: str) -> list[Contender]:
    """Each runs in the folder of `source`, and writes to the empty folder `out`."""
    query = (
        f"COPY (FROM read_csv('{source}', header = true, all_varchar = true)) "
        f"TO 'out' (FORMAT csv, PARTITION_BY ({KEY}), WRITE_PARTITION_COLUMNS true)"
    )
    faro = ["faro_shuffle", "-q", "-k", KEY, "-p", str(PARTS), "-o", "out", source]
    return [
        Contender("faro_shuffle", faro, faro_is_right),
        Contender("xsv", ["xsv", "partition", KEY, "out", source], rival_is_right),
        Contender("duckdb", ["duckdb", "-c", query], rival_is_right),
        Contender("copy", ["cp", "--reflink=never", source, "out"], copy_is_right),
    ]


def time_once(contender: Contender, workload: Workload) -> float:
    output = workload.path.with_name("out")
    output.mkdir()
    os.sync()
    start = time.perf_counter()
    subprocess.run(contender.command, cwd=output.parent, stdout=subprocess.DEVNULL, check=True)
    seconds = time.perf_counter() - start
    if not contender.is_right(workload, output):
        sys.exit(f"the output of {contender.name} is wrong")
    shutil.rmtree(output)
    return seconds


def measure(workload: Workload, runs: int) -> dict[str, list[float]]:
    """They take turns, so that all meet the same conditions."""
    present = []
    for contender in contenders(workload.path.name):
        program = shutil.which(contender.command[0])
        if program:
            contender.command[0] = os.path.abspath(program)
            present.append(contender)
        else:
            print(f"{contender.name}: not on PATH, so not measured", file=sys.stderr)
    times: dict[str, list[float]] = {contender.name: [] for contender in present}
    for _ in range(runs):
        for contender in present:
            times[contender.name].append(time_once(contender, workload))
    return times


def print_table(size: int, times: dict[str, list[float]]) -> None:
    print(f"{size / 1e6:.0f} MB into {PARTS} parts\n{'':14}{'best s':>8}{'worst s':>9}{'MB/s':>8}")
    for name, seconds in times.items():
        print(f"{name:14}{min(seconds):8.2f}{max(seconds):9.2f}{size / 1e6 / min(seconds):8.0f}")
    rivals = [(min(times[name]), name) for name in ("xsv", "duckdb") if name in times]
    if rivals and "faro_shuffle" in times:
        best, name = min(rivals)
        print(f"faro_shuffle is {best / min(times['faro_shuffle']):.1f}x as fast as {name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=Path, default=Path("/usr/share/ieee-data/oui.csv"))
    parser.add_argument("--megabytes", type=int, default=600)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--folder", help="where to work; by default the temporary folder")
    parser.add_argument("--json", action="store_true", help="print every run's seconds as JSON")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs takes a number from 1")
    if not options.sample.is_file():
        parser.error(f"{options.sample} is missing; Debian's ieee-data package has oui.csv")
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        workload = make_workload(options.sample, options.megabytes, Path(folder) / "input.csv")
        size = workload.path.stat().st_size
        times = measure(workload, options.runs)
    if options.json:
        print(json.dumps({"bytes": size, "parts": PARTS, "seconds": times}))
    else:
        print_table(size, times)


if __name__ == "__main__":
    main()
