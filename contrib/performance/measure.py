#!/usr/bin/env python3
"""Runs the measurements of docs/performance.md with faro_bench, on this host, which should be idle.

Each leaves NAME.json in the output folder. tables.md is then written from all that lie there, so
one measurement can be repeated alone. With several passes each figure is their median, and a ratio
has its range beside it.
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Sequence

Report = Dict[str, Any]
Row = Dict[str, Any]

COLD_SIZES = ("4K", "1M")
TIMEOUT_S = 600
LOOPBACK = {"UCX_NET_DEVICES": "lo", "OMPI_MCA_btl_tcp_if_include": "lo",
            "OMPI_MCA_oob_tcp_if_include": "lo", "PRTE_MCA_oob_tcp_if_include": "lo"}
TCP = "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp UCX_TLS=self,tcp"


def size_text(size: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size % (1 << shift) == 0:
            return f"{size >> shift} {unit}"
    return f"{size} B"


def figure(value: float | None, form: str = "{:.2f}") -> str:
    return "" if value is None else form.format(value)


def ratio(row: Row, key: str, form: str = "{:.2f}x") -> str:
    low, high = row.get(f"{key}_range", (None, None))
    return figure(row[key], form) + ("" if low is None else f" ({low:.2f}-{high:.2f})")


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heading, ["---"] + ["---:"] * (len(heading) - 1), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def shuffle_table(report: Report) -> str:
    rows = report["results"]
    sizes = list(dict.fromkeys(row["message_size"] for row in rows))
    methods = list(dict.fromkeys(row["method"] for row in rows))
    cell = {(row["method"], row["message_size"]): row for row in rows}
    rates = [[f"{method}, GiB/s", *(figure(cell[method, size]["gib_per_s"]) for size in sizes)]
             for method in methods]
    for ours, theirs in (("faro", "alltoallv"), ("faro", "steps"), ("stream", "steps")):
        if ours in methods and theirs in methods:
            ratios = (ratio(cell[theirs, size], f"{ours}_ratio", "**{:.2f}x**") for size in sizes)
            rates.append([f"{ours} over {theirs}", *ratios])
    return table(["Message size", *map(size_text, sizes)], rates)


def partitions_table(report: Report) -> str:
    return table(["Method", "Partitions", "GiB/s", "Over the first count"],
                 ([row["method"], f"{row['partitions']:,}", figure(row["gib_per_s"]),
                   ratio(row, "first_count_ratio")] for row in report["results"]))


def engine_table(report: Report) -> str:
    libraries = list(dict.fromkeys(row["library"] for row in report["results"]))
    lines: dict[str, dict[str, str]] = {}
    for row in report["results"]:
        memory = f", {row['memory']} memory" if row["memory"] else ""
        title = f"{size_text(row['size'])} {row['test']}{memory}, {row['unit']}"
        lines.setdefault(title, {})[row["library"]] = (
            figure(row["value"], "{:.3g}") + ratio(row, "faro_ratio", ": {:.2f}x"))
    return table(["After the colon, Faro's over it", *libraries],
                 ([title, *(cells.get(name, "") for name in libraries)]
                  for title, cells in lines.items()))


def columns(**titles: str) -> Callable[[Report], str]:
    """A table with a line for each result, and these of its fields."""

    def text(row: Row, key: str) -> str:
        if key.endswith("_ratio"):
            return ratio(row, key)
        is_whole = isinstance(row[key], int) or (row[key] or 0) >= 100
        return figure(row[key], "{:,.0f}" if is_whole else "{:.2f}")

    return lambda report: table(list(titles.values()),
                                ([text(row, key) for key in titles] for row in report["results"]))


@dataclass(frozen=True)
class Measurement:
    name: str
    title: str
    arguments: str
    tabulate: Callable[[Report], str] = shuffle_table
    environment: str = ""
    launched: bool = True
    cold: bool = False


ENGINES = ("mpi", "ucx")
BESIDE_MPI = "shuffle --baselines stream,alltoallv,steps"
MEASUREMENTS = [
    Measurement("default", "Shuffles within a host", f"{BESIDE_MPI},local"),
    *(Measurement(f"tcp-{engine}", f"Shuffles over TCP, on comm/{engine}",
                  f"{BESIDE_MPI} --sizes 4K,1M --mca mpe tag --mca comm {engine}", environment=TCP)
      for engine in ENGINES),
    *(Measurement(f"tag-{engine}", f"Shuffles without mpe/shm, on comm/{engine}",
                  f"{BESIDE_MPI} --mca mpe tag --mca comm {engine}") for engine in ENGINES),
    Measurement("cold", "A process's first shuffle", "shuffle --baselines alltoallv,steps --cold",
                cold=True),
    Measurement("sequence", "The shuffles after the first", "shuffle --sizes 4K --sequence 6",
                columns(shuffle="Shuffle", ms="ms", first_ratio="Over the first")),
    Measurement("partitions", "Many partitions, with messages of 256 B",
                "shuffle --baselines alltoallv --sizes 256 --partitions 2,4096", partitions_table),
    *(Measurement(f"engine-{engine}", f"The engine on comm/{engine}", f"engine --mca comm {engine}",
                  engine_table) for engine in ENGINES),
    Measurement("scale", "Many ranks, with one message each",
                "scale --ranks 16,256,1024 --peers 1", launched=False,
                tabulate=columns(ranks="Ranks", shuffle_packets="Packets in a rank's shuffle",
                                 context_bytes="Bytes of its context",
                                 shuffle_bytes="Bytes of its shuffle",
                                 job_seconds="The whole job, s", job_peak_mib="Its peak, MiB")),
    Measurement("spill", "Spilling, with a limit of 64 MiB", "spill",
                columns(factor="Data over limit", best_ms="ms", gib_per_s="GiB/s",
                        file_gib_per_s="Plain file, GiB/s", faro_ratio="Faro over file",
                        peak_growth_mib="Peak growth, MiB")),
]


def run(measurement: Measurement, options: argparse.Namespace, *more: str) -> Report:
    arguments = [*measurement.arguments.split(), *more]
    if arguments[0] == "shuffle" and options.bytes:
        arguments += ["--bytes", options.bytes]
    if not measurement.cold and options.repetitions:
        arguments += ["--repetitions", str(options.repetitions)]
    variables = measurement.environment.split()
    launcher = [*shlex.split(options.launcher), "-n", "2"] if measurement.launched else []
    # timeout(1) asks the launcher to end, so that it takes its ranks with it.
    done = subprocess.run(
        ["timeout", str(TIMEOUT_S), "env", *variables, *launcher, options.bench, *arguments,
         "--json"],
        env={**os.environ, **LOOPBACK}, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
        check=True)
    report: Report = json.loads(done.stdout)
    shown = [Path(launcher[0]).name, *launcher[1:]] if launcher else []
    report["title"] = measurement.title
    report["commands"] = [shlex.join([*variables, *shown, "faro_bench", *arguments])]
    return report


def run_cold(measurement: Measurement, options: argparse.Namespace) -> Report:
    """A process has one first shuffle, so each repetition is a job. They take turns to go first."""
    reports = [run(measurement, options, "--sizes", size, *(["--baselines-first"] * (job % 2)))
               for size in COLD_SIZES for job in range(options.repetitions or 6)]
    runs: dict[tuple[int, str], list[Row]] = {}
    for row in (row for report in reports for row in report["results"]):
        runs.setdefault((row["message_size"], row["method"]), []).append(row)
    best = {key: {**min(rows, key=lambda row: row["best_ms"]),
                  "worst_ms": max(row["worst_ms"] for row in rows)} for key, rows in runs.items()}
    for (size, method), row in best.items():
        if method != "faro":
            row["faro_ratio"] = best[size, "faro"]["gib_per_s"] / row["gib_per_s"]
    merged = reports[0]
    merged["settings"]["repetitions"] = len(reports) // len(COLD_SIZES)
    merged["commands"] = list(dict.fromkeys(report["commands"][0] for report in reports))
    merged["results"] = list(best.values())
    return merged


def median_row(rows: Sequence[Row]) -> Row:
    merged = dict(rows[0])
    for key in rows[0]:
        values = [row[key] for row in rows if isinstance(row[key], (int, float))]
        if values:
            merged[key] = statistics.median_low(values)
        if key.endswith("_ratio") and len(set(values)) > 1:
            merged[f"{key}_range"] = [min(values), max(values)]
    return merged


def median_report(reports: Sequence[Report]) -> Report:
    """The passes of one measurement have the same rows, in the same order."""
    rows = zip(*(report["results"] for report in reports))
    return {**reports[0], "results": [median_row(each) for each in rows]}


def measure(chosen: Sequence[Measurement], options: argparse.Namespace) -> dict[str, list[Report]]:
    """A pass runs them all, so that each meets the host at several times. One that fails is left
    out."""
    passes: dict[str, list[Report]] = {each.name: [] for each in chosen}
    for _ in range(options.passes):
        for each in [each for each in chosen if each.name in passes]:
            print(f"measuring {each.name}", file=sys.stderr)
            try:
                passes[each.name].append((run_cold if each.cold else run)(each, options))
            except (subprocess.CalledProcessError, json.JSONDecodeError) as error:
                print(f"{each.name} failed: {error}", file=sys.stderr)
                del passes[each.name]
    return passes


def section(measurement: Measurement, report: Report) -> str:
    settings = report["settings"]
    commands = "\n".join(report["commands"])
    facts = [f"{settings['components']}, on {settings['processors']} x {settings['processor']}",
             *report["notes"]]
    return (f"## {measurement.title}\n\n```\n{commands}\n```\n\n"
            f"{measurement.tabulate(report)}\n\n{'; '.join(facts)}.\n")


def parse_options() -> argparse.Namespace:
    names = [each.name for each in MEASUREMENTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the results go")
    parser.add_argument("--only", nargs="*", choices=names, default=names, metavar="NAME",
                        help=f"run just these, or none: {', '.join(names)}")
    parser.add_argument("--bench", default="faro_bench", help="the program (faro_bench)")
    parser.add_argument("--launcher", default="mpirun", help="with any options (mpirun)")
    parser.add_argument("--bytes", help="that each rank writes in a shuffle")
    parser.add_argument("--repetitions", type=int,
                        help="timed rounds of each measurement; for a first shuffle, jobs")
    parser.add_argument("--passes", type=int, default=1, help="how often to run them all (1)")
    options = parser.parse_args()
    if options.passes < 1:
        parser.error("--passes must be at least 1")
    return options


def main() -> int:
    options = parse_options()
    options.folder.mkdir(parents=True, exist_ok=True)
    paths = {each.name: options.folder / f"{each.name}.json" for each in MEASUREMENTS}
    chosen = [each for each in MEASUREMENTS if each.name in options.only]
    for each in chosen:
        paths[each.name].unlink(missing_ok=True)  # an old result must not pass for this run's
    passes = measure(chosen, options)
    for name, reports in passes.items():
        paths[name].write_text(json.dumps(median_report(reports), indent=1) + "\n")
    sections = [section(each, json.loads(paths[each.name].read_text()))
                for each in MEASUREMENTS if paths[each.name].exists()]
    failed = [each.name for each in chosen if each.name not in passes]
    (options.folder / "tables.md").write_text("\n".join(sections), encoding="utf-8")
    if failed:
        print(f"no results for: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
