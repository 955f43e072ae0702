"""The scripts that turn faro_bench's JSON into tables and a plot."""

from __future__ import annotations

import json
import math
import sys
from pathlib import Path
from xml.etree import ElementTree

import tap

MEASURE = [sys.executable, str(tap.SRCDIR / "contrib/performance/measure.py"), "out"]
PLOT = [sys.executable, str(tap.SRCDIR / "contrib/performance/plot.py"), "-o", "plot.svg"]
SVG = "{http://www.w3.org/2000/svg}"


@tap.test
def bars_are_as_high_as_their_rates_and_a_title_stays_text() -> None:
    rows = [{"message_size": 4096, "partitions": 2, "method": method, "gib_per_s": rate}
            for method, rate in (("faro", 6), ("alltoallv", 2))]
    Path("in.json").write_text(json.dumps(
        {"benchmark": "shuffle", "settings": {"components": "<a> & b"}, "results": rows}))
    done = tap.run([*PLOT, "in.json"])
    assert done.returncode == 0, done
    (panel,) = ElementTree.parse("plot.svg").getroot().iter(f"{SVG}g")
    assert {"<a> & b", "4 KiB", "3.00x"} <= {each.text for each in panel.iter(f"{SVG}text")}
    _, faro, alltoallv = (float(each.attrib["height"]) for each in panel.iter(f"{SVG}rect"))
    assert math.isclose(faro, 3 * alltoallv, rel_tol=0.01)


@tap.test
def the_results_of_another_benchmark_are_not_plotted() -> None:
    Path("in.json").write_text('{"benchmark": "engine", "results": [{}]}')
    done = tap.run([*PLOT, "in.json"])
    assert done.returncode == 1 and "cannot plot in.json" in done.stderr, done
    assert not Path("plot.svg").exists()


@tap.test
def measurements_end_in_tables_and_a_plot() -> None:
    if "mpi" not in tap.ENGINES:
        raise tap.Skip("comm/mpi is not among the engines")
    done = tap.run([*MEASURE, "--bench", tap.BUILDDIR / "faro_bench", "--bytes", "1M",
                    "--launcher", f"{tap.SRCDIR / 'tests/support/launch'}", "--repetitions", "1",
                    "--only", "cold", "partitions", "engine-mpi"])
    assert done.returncode == 0, done
    tables = Path("out/tables.md").read_text()
    for part in ("| Message size | 4 KiB | 1 MiB |", "| faro over alltoallv | **",
                 "| faro | 4,096 |", "| 8 B latency, us |"):
        assert part in tables, tables
    assert tap.run([*PLOT, "out/cold.json", "out/partitions.json"]).returncode == 0


@tap.test
def a_measurement_that_fails_leaves_no_old_result() -> None:
    Path("out").mkdir()
    Path("out/scale.json").write_text("{}")
    done = tap.run([*MEASURE, "--bench", "false", "--only", "scale"])
    assert done.returncode == 1 and "no results for: scale" in done.stderr, done
    assert not Path("out/scale.json").exists()


tap.main()
