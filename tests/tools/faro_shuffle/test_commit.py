"""Wherever a run dies, the next one finds the whole old set of parts or the whole new one."""

from __future__ import annotations

import itertools
import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import tap
from shuffling import (OUT, assert_says, expected_parts, read_parts, rows_of, run, run_in_shell,
                       run_traced, snapshot, table, take_parts, write)

DATA = table(60)
OLD = expected_parts(DATA, [1], 3)
NEW = expected_parts(table(0) + b"".join(map(rows_of, OLD)), [2], 2)
REPLACE = ("-j1", "-kcity", "-p2", "--overwrite", OUT)
# Every call that changes the folder, or makes a change durable.
CALLS = ["mkdirat", "renameat", "unlinkat", "fsync"]


def write_old_parts() -> None:
    """As release 0.1 left them, with an empty _SUCCESS."""
    shutil.rmtree(OUT, ignore_errors=True)
    write("out/_SUCCESS", b"")
    for number, part in enumerate(OLD):
        write(f"out/part-{number:05}.csv", part)


def run_with(fault: str, call: str, count: int, *arguments: object) -> subprocess.CompletedProcess:
    """Some processors have only renameat2."""
    return run_traced(f"-e 'trace=/^{call}' -e 'inject=/^{call}:{fault}:when={count}'", *arguments)


def kill_at(call: str, count: int, *arguments: object) -> bool:
    """False if the run makes fewer such calls."""
    done = run_with("signal=KILL", call, count, *arguments)
    assert done.returncode == 0 or "killed by SIGKILL" in Path("trace").read_text(), done
    return done.returncode != 0


def killed_runs(call: str) -> Iterator[int]:
    for count in itertools.count(1):
        write_old_parts()
        if not kill_at(call, count, *REPLACE):
            assert count > 1
            return
        yield count


def visible_parts() -> list[bytes]:
    return [path.read_bytes() for path in sorted(OUT.glob("part-*"))]


def assert_whole() -> None:
    """A run that refuses the folder for not being empty has recovered it first."""
    assert_says(run(*REPLACE[:3], "unread"), "is not empty")
    assert read_parts() in (OLD, NEW)


@tap.test_each(CALLS)
def a_run_may_be_killed_at_each_step_of_the_commit(call: str) -> None:
    for count in killed_runs(call):
        assert not (OUT / "_SUCCESS").exists() or visible_parts() in (OLD, NEW), count
        assert take_parts(run(*REPLACE)) == NEW, count


@tap.test_each(itertools.product([3, 7], CALLS[1:]))
def the_recovery_may_be_killed_at_each_step_too(first: int, call: str) -> None:
    """The first kill comes while old parts are set aside, or while new ones are moved in."""
    for count in itertools.count(1):
        write_old_parts()
        assert kill_at("renameat", first, *REPLACE)
        assert visible_parts() not in (OLD, NEW)
        run_with("signal=KILL", call, count, *REPLACE[:3], "unread")
        assert_whole()
        if "killed by SIGKILL" not in Path("trace").read_text():
            assert count > 1
            return


@tap.test_each(["mkdirat", "renameat", "fsync"])
def a_step_that_fails_is_undone(call: str) -> None:
    for count in itertools.count(1):
        write_old_parts()
        before = snapshot()
        done = run_with("error=EIO", call, count, *REPLACE)
        if done.returncode == 0:
            assert count > 1 and "INJECTED" not in Path("trace").read_text()
            return
        assert_says(done, "Input/output error")
        assert snapshot() == before, count


@tap.test
def a_first_run_that_is_killed_leaves_nothing_in_the_way() -> None:
    arguments = ("-j1", "-kid", "-p3", write("in.csv", DATA))
    for count in range(1, 6):
        assert kill_at("renameat", count, *arguments)
        assert take_parts(run(*arguments)) == OLD


@tap.test
def a_half_replaced_folder_is_restored_before_another_run_reads_it() -> None:
    for count in killed_runs("renameat"):
        shutil.rmtree("in", ignore_errors=True)
        OUT.rename("in")
        assert take_parts(run(*REPLACE[:3], "in")) == NEW, count


@tap.test
def parts_that_the_shell_listed_in_a_half_replaced_folder_are_refused() -> None:
    write_old_parts()
    assert kill_at("renameat", 3, *REPLACE)
    assert_says(run(*REPLACE[:4], *OUT.glob("part-*")), "may lack", "run the command again")
    assert read_parts() == OLD


@tap.test
def a_file_that_the_shell_found_alone_there_does_not_replace_the_parts() -> None:
    """The fifth rename comes when all old parts are set aside, so out/*.csv is one file."""
    write_old_parts()
    write("out/more.csv", table(1))
    assert kill_at("renameat", 5, *REPLACE) and not visible_parts()
    assert_says(run(*REPLACE[:4], *OUT.glob("*.csv")), "may lack", "run the command again")
    assert visible_parts() == OLD


@tap.test
def a_pipe_that_may_come_from_a_half_replaced_folder_is_refused() -> None:
    write_old_parts()
    assert kill_at("renameat", 3, *REPLACE)
    assert_says(run_in_shell('cat out/part-* | "$@"', *REPLACE[:4], "-"), "run the command again")
    assert read_parts() == OLD


@tap.test_each([3, 7])
def what_was_written_after_a_kill_is_not_replaced_by_the_recovery(count: int) -> None:
    write_old_parts()
    assert kill_at("renameat", count, *REPLACE)
    write("out/_SUCCESS", b"another program's")
    assert_says(run(*REPLACE), "out/_SUCCESS has been written since")
    kept = snapshot().values()
    assert all(data in kept for data in (*OLD, b"another program's"))


@tap.test
def parts_that_release_0_1_had_set_aside_are_not_swept_away() -> None:
    write("out/part-00000.csv", OLD[0])
    write("out/.faro_shuffle-abcdef/old-part-00001.csv", OLD[1])
    before = snapshot()
    assert_says(run(*REPLACE), "out/.faro_shuffle-abcdef/old-*")
    assert snapshot() == before


@tap.test
def what_release_0_1_left_beside_a_whole_folder_is_removed() -> None:
    write_old_parts()
    write("out/.faro_shuffle-abcdef/new-00000", b"half")
    assert take_parts(run(*REPLACE)) == NEW


@tap.test_each(["--sync", "--overwrite"])
def every_part_is_durable_before_anything_is_moved(flag: str) -> None:
    if flag == "--overwrite":
        write_old_parts()
    done = run_traced("-f -e trace=fsync,/^renameat", "-j3", "-kid", "-p3", "--round=99", flag,
                      write("in.csv", DATA))
    assert take_parts(done) == OLD
    trace = Path("trace").read_text()
    before = trace[:trace.index("renameat")]
    assert len(set(re.findall(r"fsync\(\d+<.*/(part-\d+.csv|_SUCCESS)>", before))) == 4, before
    assert flag != "--sync" or re.search(rf"fsync\(\d+<{re.escape(os.getcwd())}>", before), before
    assert re.search(r"fsync\(\d+<.*/out>", trace[trace.rindex("renameat"):]), trace


@tap.test
def where_there_are_no_locks_the_lock_file_alone_keeps_a_second_run_out() -> None:
    no_locks = "-P $PWD/out/.faro_shuffle.lock -e inject=fcntl:error=ENOSYS"
    write_old_parts()
    assert take_parts(run_traced(no_locks, *REPLACE)) == NEW
    write_old_parts()
    write("out/.faro_shuffle.lock", b"")
    write("out/.faro_shuffle-abcdef/part-00000.csv", b"a live run's")
    before = snapshot()
    assert_says(run_traced(no_locks, *REPLACE), "no locks", "remove out/.faro_shuffle.lock")
    assert snapshot() == before


@tap.test
def success_records_the_key_the_rule_and_the_partition_count() -> None:
    done = run("-k", '"a,""\\",2', "-p5", write("in.csv", b'"a,""\\",b\n1,2\n'))
    assert done.returncode == 0, done
    assert json.loads((OUT / "_SUCCESS").read_text()) == {
        "key": ['a,"\\', "2"], "rule": "faro-text", "partitions": 5}


tap.main()
