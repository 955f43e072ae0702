"""python -m faro."""

import json
import os
import pty
import resource
import signal
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jobs import TIMEOUT, python

TABLE = pa.table({"id": range(5000), "Last, First": [f"name {i % 50}" for i in range(5000)]})
USUAL = ["-m", "faro", "-k", "id", "-p", "4", "-o", "out", "a.parquet"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(TABLE, "a.parquet", row_group_size=500)
    return tmp_path


def parts_in(path):
    return [pq.read_table(f"{path}/part-{number:05}.parquet") for number in range(4)]


def test_with_no_launcher_it_uses_every_core_and_sums_up():
    done = python(*USUAL)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert done.stderr.startswith("5000 rows, ")
    assert "\r" not in done.stderr
    assert ("on 1 rank " in done.stderr) == (len(os.sched_getaffinity(0)) == 1)
    assert pa.concat_tables(parts_in("out")).sort_by("id") == TABLE


@pytest.mark.parametrize("engine", ["mpi", "ucx"])
def test_a_launched_job_writes_the_same_parts_and_speaks_once(engine):
    assert python(*USUAL, "-o", "alone", "-q", "-j1").stderr == ""
    done = python(*USUAL, ranks=3, engine=engine)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count(f"on 3 ranks (comm/{engine}") == 1
    assert parts_in("out") == parts_in("alone")


def test_a_launched_job_reports_a_failure_once(folder):
    (folder / "b.jsonl").write_text('{"id": 1}\n{"id" 2}\n')
    done = python(*USUAL, "b.jsonl", ranks=2, engine="mpi")
    assert done.returncode != 0
    assert done.stderr.count("b.jsonl: line 2") == 1
    assert not (folder / "out").exists()


def test_the_flags_reach_the_output(folder):
    flags = ["--format", "arrow", "--compression", "zstd", "--rule", "iceberg", "--sync"]
    done = python("-m", "faro", "-k", '"last, first"', "-p2", "-o", "out", "a.parquet", *flags)
    assert done.returncode == 0, done.stderr
    success = json.loads((folder / "out/_SUCCESS").read_text())
    assert success == {"key": ["Last, First"], "rule": "iceberg", "partitions": 2}
    tables = [pa.ipc.open_file(f"out/part-0000{number}.arrow").read_all() for number in range(2)]
    assert sum(len(table["Last, First"].unique()) for table in tables) == 50


@pytest.mark.parametrize(
    ("flags", "status", "text"),
    [
        (["-p", "0"], 2, "not '0'"),
        (["--format", "arrow", "--compression", "gzip"], 2, "cannot use gzip"),
        (["-k", "3"], 1, "no column '3'"),
        (["--mca", "memory_limit", "plenty"], 1, "plenty"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(folder, flags, status, text):
    done = python(*USUAL, *flags)
    assert done.returncode == status
    assert text in done.stderr
    assert "Traceback" not in done.stderr
    assert not (folder / "out").exists()


def test_a_failed_write_leaves_nothing(folder):
    done = python(*USUAL, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999)))
    assert done.returncode == 1
    assert "File too large" in done.stderr
    assert not (folder / "out").exists()


def test_a_terminal_shows_progress_and_a_signal_leaves_nothing(folder):
    terminal, its_end = pty.openpty()
    # So many parts take long enough for the signal to arrive.
    with subprocess.Popen([sys.executable, *USUAL, "-p", "200000"], stderr=its_end) as command:
        os.close(its_end)
        shown = b""
        while b"writing" not in shown:
            shown += os.read(terminal, 4096)
        command.terminate()
        assert command.wait(TIMEOUT) == -signal.SIGTERM
    os.close(terminal)
    assert not (folder / "out").exists()
