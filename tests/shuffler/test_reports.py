"""The table, the JSON file, the trace and the NVTX ranges of the job in reported_job.c."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any, Sequence

import tap

JOB = tap.BUILDDIR / "tests/shuffler/reported_job"
LAUNCHED = [engine for engine in tap.ENGINES if engine != "self"]
BYTES = 100 * 1008  # from rank 0 to each rank
PHASES = {
    f"metadata-payload-exchange-{phase}"
    for phase in ("send-messages", "progress", "receive-metadata", "setup-data-receives",
                  "complete-data-transfers")
}
EVERYTHING = {"statistics": "1", "statistics_json": "s.json", "statistics_trace": "t.json"}

Done = subprocess.CompletedProcess


def run(
    engine: str, parameters: dict[str, str], *arguments: str,
    wrapper: Sequence[str] = (), launcher: str = "", ranks: int = 3,
) -> Done[str]:
    env = {f"FARO_MCA_{name}": value for name, value in parameters.items()}
    return tap.run([*wrapper, JOB, *arguments], ranks=ranks, engine=engine, launcher=launcher, env=env)


def succeed(done: Done[str]) -> Done[str]:
    outcomes = {line for line in done.stdout.splitlines() if line.startswith("outcome")}
    assert done.returncode == 0 and outcomes == {"outcome: success"}, done
    return done


def on_rank(rank: int, prefix: str) -> list[str]:
    """A wrapper that puts `prefix` before one rank's command."""
    return ["sh", "-c", f'[ "$PMIX_RANK" != {rank} ] || exec {prefix} "$@"; exec "$@"', "sh"]


def need(*command: str) -> None:
    if tap.run(["env", *command]).returncode != 0:
        raise tap.Skip(f"cannot run {' '.join(command)}")


def load(path: str) -> Any:
    return json.loads(Path(path).read_text(encoding="utf-8"))


def table_of(done: Done[str]) -> dict[str, list[str]]:
    assert done.stderr.count("faro: statistics of") == 1, done
    rows = [line.split() for line in done.stderr.partition("maximum\n")[2].splitlines()]
    return {row[0]: row[-3:] for row in rows if row}


def ranges_of(trace: Any, rank: int) -> Counter[str]:
    events = trace["traceEvents"]
    return Counter(event["name"] for event in events if event["pid"] == rank and event["ph"] in "Xb")


def check_nesting(trace: Any) -> None:
    """Viewers drop a range that overlaps another of its thread, or lies before time 0."""
    slices = sorted(
        ((event["pid"], event["tid"]), round(event["ts"] * 1000), -round(event["dur"] * 1000))
        for event in trace["traceEvents"] if event["ph"] == "X"
    )
    stacks: dict[tuple[int, int], list[int]] = {}
    for thread, begin, minus_length in slices:
        ends = stacks.setdefault(thread, [])
        while ends and ends[-1] <= begin:
            ends.pop()
        assert begin >= 0 and (not ends or begin - minus_length <= ends[-1]), (thread, begin)
        ends.append(begin - minus_length)


@tap.test_each(tap.ENGINES)
def the_table_the_json_and_the_trace_agree_with_the_workload(engine: str) -> None:
    for name in ("s.json", "t.json"):
        Path(name).write_text("stale" * 100_000)
    done = succeed(run(engine, EVERYTHING))
    table = table_of(done)
    assert table["sent-bytes"] == [f"{3 * BYTES}", f"{6 * BYTES}.000", f"{9 * BYTES}"], table
    assert table["received-messages"] == ["600", "600.000", "600"] and PHASES <= set(table), table

    report, trace = load("s.json"), load("t.json")
    assert report["summary"]["sent-bytes-local"] == {
        "minimum": BYTES, "mean": 2 * BYTES, "maximum": 3 * BYTES, "total": 6 * BYTES
    }
    assert [each["rank"] for each in report["ranks"]] == [0, 1, 2]
    assert report["missing_ranks"] == trace["otherData"]["missing_ranks"] == []
    for rank, each in enumerate(report["ranks"]):
        line = done.stderr.splitlines()[rank - len(table) - 4]
        assert f"comm/{engine}" in each["components"] and "CPU" in each["binding"], each
        assert all(each[key] in line for key in ("host", "components", "transports", "binding")), line
        moved: Counter[tuple[str, int]] = Counter()
        for flow in each["traffic"]:
            moved[flow["direction"], flow["peer"]] += flow["bytes"]
            assert (flow["path"] == "local") == (flow["peer"] == rank), flow
        for peer in range(3):
            assert moved["sent", peer] == (rank + 1) * BYTES, moved
            assert moved["received", peer] == (peer + 1) * BYTES, moved
        assert ranges_of(trace, rank) == +Counter(each["ranges"])
        assert PHASES <= set(ranges_of(trace, rank))
    check_nesting(trace)


@tap.test
def nothing_is_printed_unless_the_table_is_asked_for() -> None:
    assert succeed(run("self", {"statistics_collect": "1"})).stderr == ""
    assert succeed(run("self", {"statistics_json": "s.json"})).stderr == ""
    assert os.listdir() == ["s.json"]


@tap.test_each(LAUNCHED)
def one_rank_with_the_parameters_reports_for_all(engine: str) -> None:
    settings = " ".join(f"FARO_MCA_{name}={value}" for name, value in EVERYTHING.items())
    done = succeed(run(engine, {}, wrapper=on_rank(1, f"env {settings}")))
    assert table_of(done)["sent-messages"] == ["300", "600.000", "900"]
    assert sorted(each["rank"] for each in load("s.json")["ranks"]) == [0, 1, 2]
    assert all(ranges_of(load("t.json"), rank)["shuffle"] == 1 for rank in range(3))


@tap.test_each(
    (engine, *case) for engine in tap.ENGINES
    for case in (("cancel", "as the script says", "2"), ("barrier", "barrier", "1"))
)
def a_job_that_fails_is_reported_whole(engine: str, ending: str, cause: str, shuffles: str) -> None:
    done = run(engine, EVERYTHING, ending)
    assert done.returncode == 0 and cause in done.stdout, done
    assert table_of(done)["shuffles"][0] == shuffles
    assert load("s.json")["missing_ranks"] == load("t.json")["otherData"]["missing_ranks"] == []


@tap.test
def the_survivors_of_a_killed_rank_are_reported() -> None:
    prterun = os.environ.get("FARO_TEST_PRTERUN")
    if not prterun or "ucx" not in tap.ENGINES:
        raise tap.Skip("it needs comm/ucx and FARO_TEST_PRTERUN")
    done = run("ucx", {**EVERYTHING, "comm_ucx_survive": "1"}, "die",
               launcher=f"{prterun} --runtime-options recoverable,notifyerrors")
    assert "are left out: 2\n" in done.stderr and done.stdout.count("outcome") == 2, done
    assert load("s.json")["missing_ranks"] == load("t.json")["otherData"]["missing_ranks"] == [2], done


@tap.test_each((0, 2))
def a_rank_whose_transport_fails_leaves_documents_that_parse(victim: int) -> None:
    plugins = f"{tap.BUILDDIR}/tests/mca/comm/chaos/.libs:{tap.BUILDDIR}/.libs/faro"
    chaos = {"mca_base_component_path": plugins, "comm_chaos_corrupt_header": "1000",
             "comm_chaos_rank": str(victim), "comm_chaos_after": "40"}
    done = run("chaos,self", {**EVERYTHING, **chaos}, "endless")
    assert done.returncode == 0 and "success" not in done.stdout, done
    assert "did not report" in done.stderr and "shuffles" in table_of(done), done
    report = load("s.json")
    assert report["ranks"][0]["rank"] == 0 and 2 in report["missing_ranks"], report
    assert ranges_of(load("t.json"), 0)["shuffle"] > 0


@tap.test_each((engine, "statistics_trace" if engine == "ucx" else "statistics_json") for engine in tap.ENGINES)
def an_unwritable_path_fails_the_start_on_every_rank(engine: str, parameter: str) -> None:
    done = run(engine, {parameter: "no/such %s folder/out.json"})
    message = f"{parameter}: rank 0 cannot write no/such %s folder/out.json: No such file"
    assert done.stdout.count(message) == (1 if engine == "self" else 3), done


@tap.test
def a_full_disk_a_deaf_pipe_and_one_file_for_both_are_errors() -> None:
    done = run("self", {"statistics_trace": "/dev/full"})
    assert "statistics_trace: rank 0 cannot write /dev/full: No space" in done.stdout, done
    os.mkfifo("pipe")
    assert "cannot write pipe" in run("self", {"statistics_json": "pipe"}).stdout
    done = run("self", {"statistics_json": "both", "statistics_trace": "./both"})
    assert "both name ./both" in done.stdout, done


@tap.test
def any_host_name_stays_text() -> None:
    need("unshare", "-ru", "true")
    name = b'a"\\\n%s\xc3\xa9\xf0\x9f\x90\x9f\xff\xc0\x80\xed\xa0\x80\xe2\x82'
    rename = f"import os, socket, sys; socket.sethostname({name!r}); os.execv(sys.argv[1], sys.argv[1:])"
    succeed(run("self", EVERYTHING, wrapper=["unshare", "-ru", sys.executable, "-c", rename]))
    text = 'a"\\\n%s\u00e9\U0001f41f' + "\ufffd" * 8
    assert load("s.json")["ranks"][0]["host"] == text
    assert load("t.json")["traceEvents"][0]["args"]["name"] == f"rank 0 on {text}"


@tap.test_each(tap.ENGINES)
def a_long_trace_keeps_its_latest_ranges_and_counts_the_rest(engine: str) -> None:
    done = succeed(run(engine, {**EVERYTHING, "statistics_trace_ranges": "2500"}, "well", "400", ranks=2))
    assert done.stderr.count("raise statistics_trace_ranges") == 2, done
    trace = load("t.json")
    dropped = [event["args"]["dropped_ranges"] for event in trace["traceEvents"] if event["ph"] == "M"]
    for rank, each in enumerate(load("s.json")["ranks"]):
        assert sum(ranges_of(trace, rank).values()) == 2500
        assert dropped[rank] == sum(each["ranges"].values()) - 2500
    assert trace["traceEvents"][-1]["name"] == "wait"
    check_nesting(trace)


@tap.test_each((engine, rank) for rank, engine in enumerate(LAUNCHED))
def a_rank_with_another_clock_lies_beside_the_others(engine: str, rank: int) -> None:
    a_day_ahead = "unshare --time --monotonic 86400 --fork"
    need(*a_day_ahead.split(), "true")
    succeed(run(engine, {"statistics_trace": "t.json"}, wrapper=on_rank(rank, a_day_ahead)))
    times = [event["ts"] for event in load("t.json")["traceEvents"] if event["name"] == "shuffle"]
    assert len(times) == 6 and 0 <= min(times) and max(times) < tap.TIMEOUT_S * 1e6, times


@tap.test
def a_profiler_gets_the_ranges_of_the_trace_and_none_when_they_are_off() -> None:
    profiler = tap.BUILDDIR / "tests/shuffler/.libs/profiler.so"
    if not profiler.exists():
        raise tap.Skip("built without NVTX")
    wrapper = ["env", f"NVTX_INJECTION64_PATH={profiler}"]
    assert "nvtx" not in succeed(run("self", {}, wrapper=wrapper)).stdout

    done = succeed(run("self", {"statistics_trace": "t.json"}, wrapper=wrapper))
    calls = [line.split()[1:] for line in done.stdout.splitlines() if line.startswith("nvtx")]
    verbs = Counter(call[0] for call in calls)
    assert calls[0] == ["domain", "faro"] and verbs["push"] == verbs["pop"], verbs
    started = sorted(call[2] for call in calls if call[0] == "start")
    assert started == sorted(call[1] for call in calls if call[0] == "end")
    traced = sum((ranges_of(load("t.json"), rank) for rank in range(3)), Counter[str]())
    assert Counter(call[1] for call in calls if call[0] in ("push", "start")) == traced


tap.main()
