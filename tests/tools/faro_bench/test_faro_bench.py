"""faro_bench runs, reports what it ran, and fails on wrong data. Nothing here looks at a speed."""

from __future__ import annotations

import json
import math
import os
import re
import subprocess
from typing import Any

import tap

BENCH = tap.BUILDDIR / "faro_bench"
ONCE = ["--repetitions", "1"]
SMALL = {
    "shuffle": ["--bytes", "64K", "--sizes", "72", "--warmups", "0", *ONCE],
    "engine": ["--sizes", "4104", "--warmups", "0", *ONCE],
    "items": ["--items", "5000,3", "--rounds", "4", "--warmups", "0", *ONCE],
    "writers": ["--bytes", "64K", *ONCE],
    "scale": ["--ranks", "3", *ONCE],
    "spill": ["--limit", "1M", "--factors", "3", "--spill-dir", ".", *ONCE],
}
MPI_BASELINES = ["alltoallv", "steps", "packed", "pairs"]


def bench(command: str, *options: str, engine: str = "self", ranks: int = 2
          ) -> subprocess.CompletedProcess[str]:
    if engine not in tap.ENGINES:
        raise tap.Skip(f"comm/{engine} is not among the engines")
    threads = ["-j", str(ranks)] if command not in ("scale", "writers") else []
    return tap.run([BENCH, command, *threads, *options], ranks=ranks, engine=engine)


def report_of(done: subprocess.CompletedProcess[str]) -> dict[str, Any]:
    assert done.returncode == 0, done
    report: dict[str, Any] = json.loads(done.stdout)
    return report


def is_left_out(report: dict[str, Any], what: str) -> bool:
    return any(note.startswith(f"no {what} baseline") for note in report["notes"])


@tap.test_each(tap.ENGINES)
def a_device_shuffle_stands_beside_bare_copies_and_is_checked(engine: str) -> None:
    path = f"{tap.BUILDDIR}/tests/mca/accelerator/mock/.libs:{tap.BUILDDIR}/.libs/faro"
    options = [*SMALL["shuffle"], "--memory", "device", "--mca", "mca_base_component_path", path]
    report = report_of(bench("shuffle", *options, "--json", engine=engine))
    assert [row["method"] for row in report["results"]] == [
        "faro", "copy-on-device", "copy-to-host", "copy-to-device"], report
    spoiled = bench("shuffle", *options, "--spoil", "faro", engine=engine)
    assert spoiled.returncode != 0 and "checksum" in spoiled.stderr, spoiled


@tap.test_each(tap.ENGINES)
def shuffle_reports_every_method_at_every_size_and_count(engine: str) -> None:
    report = report_of(bench("shuffle", *SMALL["shuffle"], "--sizes", "72,128K", "--partitions",
                             "2,7", "--skew", "0.3", "--json", engine=engine, ranks=3))
    assert report["settings"]["ranks"] == 3 and f"comm/{engine}" in report["settings"]["components"]
    if engine in ("self", "mpi"):
        assert is_left_out(report, "MPI") == (engine == "self"), report["notes"]
    methods = ["faro", "local", *([] if is_left_out(report, "MPI") else MPI_BASELINES)]
    methods = [method for method in methods if method != "steps"]  # it takes no skew
    rows = {(r["message_size"], r["partitions"], r["method"]): r for r in report["results"]}
    assert list(rows) == [(s, p, m) for s in (72, 131072) for p in (2, 7) for m in methods], rows
    for (size, count, method), row in rows.items():
        moved = 3 * max(65536 // size, 1) * size
        assert math.isclose(row["gib_per_s"] * row["best_ms"] / 1e3, moved / 2**30, rel_tol=1e-4)
        first = rows[size, 2, method]["gib_per_s"]
        assert math.isclose(row["first_count_ratio"], row["gib_per_s"] / first, rel_tol=1e-4)
        if method != "faro":
            faro = rows[size, count, "faro"]["gib_per_s"]
            assert math.isclose(row["faro_ratio"], faro / row["gib_per_s"], rel_tol=1e-4)


@tap.test_each(tap.ENGINES)
def items_stand_beside_every_step_of_the_baseline(engine: str) -> None:
    report = report_of(bench("items", *SMALL["items"], "--json", engine=engine, ranks=3))
    rows = {(row["items"], row["step"]): row for row in report["results"]}
    steps = [(5000, None), (5000, 5000), (5000, 4096), (3, None), (3, 3)]
    assert list(rows) == [s for s in steps if s[1] is None or not is_left_out(report, "MPI")], rows
    for (items, step), row in rows.items():
        if step is not None:
            faro = rows[items, None]["median_us"]
            assert math.isclose(row["faro_ratio"], row["median_us"] / faro, rel_tol=1e-4)


@tap.test
def a_cold_shuffle_runs_once_and_prints_a_table() -> None:
    done = bench("shuffle", "--cold", "--bytes", "64K", "--sizes", "4K", "--writer", "explicit",
                 "--baselines", "local", "--baselines-first")
    assert done.returncode == 0 and "start cold; writer explicit; repetitions 1" in done.stdout, done
    table = [line.split() for line in done.stdout.splitlines() if not line.startswith("#")]
    assert [row[2] for row in table] == ["method", "faro", "local"], table


@tap.test
def steps_add_up_to_the_whole_when_the_last_is_short() -> None:
    report = report_of(bench("shuffle", *SMALL["shuffle"], "--bytes", "700K", "--sizes", "64,72",
                             "--partitions", "7", "--baselines", "stream,steps", "--json",
                             engine="mpi"))
    assert [row["method"] for row in report["results"]] == ["faro", "stream", "steps"] * 2, report


@tap.test
def a_sequence_has_each_shuffle_beside_the_first() -> None:
    rows = report_of(bench("shuffle", *SMALL["shuffle"], "--sequence", "3", "--json"))["results"]
    assert [row["shuffle"] for row in rows] == [1, 2, 3], rows
    assert math.isclose(rows[2]["first_ratio"], rows[2]["ms"] / rows[0]["ms"], rel_tol=1e-4)


@tap.test_each(tap.ENGINES)
def engine_reports_each_library_or_says_why_not(engine: str) -> None:
    report = report_of(bench("engine", *SMALL["engine"], "--json", engine=engine))
    rows = report["results"]
    assert [(row["test"], row["memory"]) for row in rows if row["library"] == "faro"] == [
        ("latency", None), ("rate", None), ("get", "ordinary"), ("put", "ordinary"),
        ("get", "allocated"), ("put", "allocated")], rows
    assert all(row["value"] > 0 for row in rows), rows
    timed = {row["library"] for row in rows}
    assert engine == "self" or {"mpi": "mpi", "ucx": "ucp"}.get(engine, "faro") in timed, report
    for library in ("mpi", "ucp", "ucp-multi"):
        assert library in timed or is_left_out(report, library), report


@tap.test
def the_packets_of_a_rank_grow_no_faster_than_its_peers() -> None:
    report = report_of(bench("scale", "--ranks", "4,16", *ONCE, "--json"))
    assert report["settings"]["repetitions"] == 1, report
    small, large = report["results"]
    assert (small["ranks"], large["ranks"]) == (4, 16)
    for row in (small, large):
        peers = row["ranks"] - 1
        assert peers <= row["shuffle_packets"] <= 8 * peers, row


@tap.test
def with_one_peer_the_packets_of_a_rank_grow_as_the_logarithm_of_the_job() -> None:
    report = report_of(bench("scale", "--ranks", "16,64", "--peers", "1", *ONCE, "--json"))
    small, large = (row["shuffle_packets"] for row in report["results"])
    assert 0 < large - small <= 4, report


@tap.test
def every_pattern_of_writers_stands_beside_one_writer() -> None:
    rows = report_of(bench("writers", *SMALL["writers"], "--json"))["results"]
    assert len({row["pattern"] for row in rows}) == 8, rows
    for row in rows:
        assert abs(row["slowdown"] * row["one_writer_ms"] / row["best_ms"] - 1) < 0.01, row


@tap.test
def spill_leaves_no_file_and_its_folder_stays_text_in_the_json() -> None:
    folder = 'a "b"\\c\t\u00e9\U0001f4be'
    os.mkdir(folder)
    report = report_of(bench("spill", *SMALL["spill"], "--spill-dir", folder, "--json"))
    assert report["settings"]["spill_dir"] == folder and not os.listdir(folder), report
    (row,) = report["results"]
    assert row["bytes_per_rank"] == 3 << 20 and row["file_gib_per_s"] > 0, row
    assert row["peak_growth_mib"] > 0, row


@tap.test_each([
    ("shuffle", "faro", "self"), ("shuffle", "stream", "self"), ("shuffle", "local", "self"),
    *(("shuffle", method, "mpi") for method in MPI_BASELINES),
    ("engine", "faro", "self"), ("engine", "mpi", "mpi"), ("engine", "ucp", "ucx"),
    ("writers", "faro", "self"),
    ("items", "faro", "self"), ("items", "alltoallv", "mpi"),
    ("scale", "faro", "self"), ("spill", "faro", "self"), ("spill", "file", "self"),
])
def a_wrong_checksum_fails_the_run(command: str, method: str, engine: str) -> None:
    done = bench(command, *SMALL[command], "--spoil", method, "--json", engine=engine)
    assert done.returncode != 0 and "results" not in done.stdout, done
    assert f"wrong checksum from {method} " in done.stderr, done


@tap.test_each([
    ("", "begin with a command"),
    ("shuffle --sizes 12", "not a multiple of 8"),
    ("shuffle --sizes 64,", "--sizes '64,'"),
    ("shuffle --bytes -1", "--bytes '-1'"),
    ("shuffle --bytes 99999999999G", "expected a whole number"),
    ("shuffle --skew nan", "from 0 to 1"),
    ("shuffle --baselines faro", "some of stream,local"),
    ("shuffle --spoil file", "--spoil 'file'"),
    ("shuffle --cold", "only one first shuffle"),
    ("shuffle --sequence 3", "give --sizes one size"),
    ("shuffle --partitions", "needs a value"),
    ("shuffle --fast", "unknown option --fast"),
    ("shuffle --help=1", "--help takes no value"),
    ("shuffle --threads 0", "--threads '0'"),
    ("shuffle --memory device --baselines local", "--baselines is all or none"),
    ("shuffle extra", "unexpected argument"),
    ("scale --cold", "scale does not take --cold"),
])
def a_mistake_on_the_command_line_is_named(arguments: str, message: str) -> None:
    done = tap.run([BENCH, *arguments.split()])
    assert done.returncode == 2 and message in done.stderr and not done.stdout, done


@tap.test
def engine_refuses_other_than_two_ranks() -> None:
    done = bench("engine", ranks=3)
    assert done.returncode == 1 and "engine needs 2 ranks" in done.stderr, done


@tap.test
def the_manual_has_every_option_of_the_help() -> None:
    done = tap.run([BENCH, "--help"])
    options = re.findall(r"--[a-z-]+", done.stdout)
    manual = (tap.SRCDIR / "tools/faro_bench/faro_bench.1").read_text().replace("\\-", "-")
    assert done.returncode == 0 and "--json" in options, done
    assert [option for option in options if option not in manual] == []


tap.main()
