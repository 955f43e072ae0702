"""The output appears complete or not at all, within the limits that the system and the user set."""

from __future__ import annotations

import contextlib
import os
import pty
import re
import signal
import subprocess
import time
from pathlib import Path
from typing import Iterator

import tap
from shuffling import (LAUNCHED_ENGINES, LIBS, OUT, assert_refused, assert_says, command, compress,
                       expected_parts, partition_of, read_parts, rows_of, run, run_in_shell,
                       run_traced, snapshot, table, take_parts, unless_unbuilt, write)

DATA = table(3000)
BY_CITY = ("-j", 3, "-k", "city", "-p", 4)


def fill_output() -> dict[Path, bytes | None]:
    assert run("-k", "id", "-p", 9, write("in.csv", DATA)).returncode == 0
    return snapshot()


@contextlib.contextmanager
def stalled_run(*launch: str) -> Iterator[subprocess.Popen[str]]:
    """A run that has made its hidden folder, and waits for more input."""
    os.mkfifo("fifo")
    with subprocess.Popen([*launch, *command(*BY_CITY, "fifo")], stdin=subprocess.DEVNULL,
                          stderr=subprocess.PIPE, text=True) as process:
        try:
            with open(os.open("fifo", os.O_RDWR), "wb", buffering=0) as fifo:
                with subprocess.Popen(["cat", write("start", table(9000))], stdout=fifo) as feeder:
                    deadline = time.monotonic() + tap.TIMEOUT_S
                    while (not list(OUT.glob(".*-*")) and process.poll() is None
                           and time.monotonic() < deadline):
                        time.sleep(0.01)
                    feeder.kill()
                yield process
        finally:
            process.terminate()


def result_of(process: subprocess.Popen[str]) -> subprocess.CompletedProcess[str]:
    _, stderr = process.communicate(timeout=tap.TIMEOUT_S)
    return subprocess.CompletedProcess(process.args, process.returncode, "", stderr)


@tap.test
def a_folder_that_is_not_empty_is_refused() -> None:
    before = fill_output()
    assert_says(run(*BY_CITY, "in.csv"), "out is not empty", "--overwrite")
    assert snapshot() == before


@tap.test
def overwrite_replaces_our_files_and_no_others() -> None:
    fill_output()
    write("out/part-00077.txt", b"of another format")
    others = [write(f"out/{name}", b"mine") for name in ("notes", "part-1.csv", "part-00001.csv~")]
    done = run(*BY_CITY, "--overwrite", "in.csv")
    for name in others:
        assert Path(name).read_bytes() == b"mine"
        os.remove(name)
    assert take_parts(done) == expected_parts(DATA, [2], 4)


@tap.test
def the_input_may_be_the_output_that_is_replaced() -> None:
    fill_output()
    joined = table(0) + b"".join(map(rows_of, read_parts()))
    assert take_parts(run(*BY_CITY, "--overwrite", OUT)) == expected_parts(joined, [2], 4)


@tap.test
def a_failed_overwrite_keeps_the_old_output() -> None:
    before = fill_output()
    assert_says(run(*BY_CITY, "--overwrite", write("bad.csv", DATA + b"short\n")), "bad.csv:3002")
    assert snapshot() == before


@tap.test
def a_commit_that_fails_half_way_is_undone() -> None:
    fill_output()
    write("out/part-00011.csv/in the way", b"")
    before = snapshot()
    assert_says(run("-k", "city", "-p", 16, "--overwrite", "in.csv"), "out/part-00011.csv")
    assert snapshot() == before


@tap.test_each(["out/a//b/", "out/./x/../y", "out/x/../../out/y/."])
def missing_parents_are_made_and_removed_again(path: str) -> None:
    assert_refused(run(*BY_CITY, "-o", path, write("in.csv", DATA + b"short\n")), "in.csv:3002")
    assert run(*BY_CITY, "--sync", "-o", path, write("in.csv", DATA)).returncode == 0
    assert Path(path, "_SUCCESS").exists()


@tap.test
def an_output_that_is_a_file_is_refused() -> None:
    assert_says(run(*BY_CITY, write("out", DATA)), "out", "Not a directory")
    assert OUT.read_bytes() == DATA


@tap.test
def five_thousand_partitions_need_few_descriptors() -> None:
    done = run_in_shell('ulimit -n 256 && exec "$@"', "-j8", "-kid", "-p5000", write("in", DATA))
    assert take_parts(done) == expected_parts(DATA, [1], 5000)


def rows_for_part_1(size: int) -> bytes:
    """Of two, by id. Long rows are quick to read under a sanitizer."""
    key = next(n for n in range(99) if partition_of(b"%d" % n, 2) == 1)
    return table(0) + b"%d,Oslo,%s\n" % (key, b"x" * 1000) * (size // 1000)


@tap.test
def a_rank_with_more_to_write_reads_less() -> None:
    data = rows_for_part_1(12_000_000)
    done = run_traced("-ff -e trace=pread64,writev", "-j2", "-kid", "-p2", "--round", "1M",
                      write("in.csv", data))
    assert take_parts(done) == expected_parts(data, [1], 2)
    threads = [path.read_text() for path in Path().glob("trace.*")]
    [writer] = [calls for calls in threads if "part-00001.csv>" in calls]
    read = sum(map(int, re.findall(r"^pread64.*in\.csv>.* = (\d+)$", writer, re.MULTILINE)))
    assert 0 < read < len(data) * 0.4, read


@tap.test_each([1, 3])
def a_failure_to_write_comes_before_a_fault_of_the_next_round(threads: int) -> None:
    done = run_in_shell('ulimit -f 50 && exec "$@"', "-j", threads, "--round", 60000 // threads,
                        "-kcity", "-p1", write("in.csv", DATA + b"short\n"))
    assert_refused(done, "rank 0: ", "out/part-00000.csv", "File too large")


@tap.test
def a_file_size_limit_is_an_error_that_names_the_part() -> None:
    done = run_in_shell('ulimit -f 50 && exec "$@"', "-j2", "-kid", "-p1", write("in.csv", DATA))
    assert_refused(done, "rank 0: ", "out/part-00000.csv", "File too large")


@tap.test_each(LAUNCHED_ENGINES)
def a_file_size_limit_on_one_rank_fails_them_all(engine: str) -> None:
    """The limit, in blocks of 512 or 1024 bytes, leaves room for the transport's own files."""
    script = '[ "${PMIX_RANK-$PMI_RANK}" != 1 ] || ulimit -f 20000; exec "$@"'
    done = run_in_shell(script, "-kid", "-p2", write("in.csv", rows_for_part_1(21_000_000)),
                        engine=engine, ranks=2)
    assert_refused(done, "rank 1: ", "out/part-00001.csv", "File too large")


@tap.test
def a_full_disk_is_an_error_that_names_the_part() -> None:
    os.mkdir("small")
    mount = ["unshare", "-rm", "sh", "-c"]
    if tap.run([*mount, "mount -t tmpfs none small"]).returncode != 0:
        raise tap.Skip("a small file system cannot be mounted here")
    script = 'mount -t tmpfs -o size=32k none small && { "$@" || { ls -A small; exit 1; }; }'
    done = tap.run([*mount, script, "sh", *command(*BY_CITY, "-o", "small/out", write("in", DATA))])
    assert_says(done, "rank ", "small/out/part-0000", "No space left")
    assert done.stdout == "", done


@tap.test
def a_spill_folder_that_is_no_folder_is_named() -> None:
    name = write("in.csv", rows_for_part_1(12_000_000))
    done = run("-j2", "-kid", "-p4", "--round", "1G", "--mca", "memory_limit", "8M", "--mca",
               "spill_dir", name, name)
    assert_refused(done, "in.csv", "Not a directory")


@tap.test_each(["SIGINT", "SIGTERM"])
def a_signal_stops_the_run_and_cleans_up(name: str) -> None:
    with stalled_run() as process:
        process.send_signal(signal.Signals[name])
        done = result_of(process)
    assert_refused(done, f"interrupted by {name}")
    assert done.returncode == -signal.Signals[name], done


@tap.test_each(LAUNCHED_ENGINES)
def a_signal_to_the_launcher_leaves_nothing(engine: str) -> None:
    tap.run(["true"], ranks=1, engine=engine)  # skips if there is no launcher
    with stalled_run(os.environ["FARO_TEST_LAUNCH"], "-n2", f"-e{engine}") as process:
        assert OUT.exists()
        process.terminate()
        done = result_of(process)
    # A launcher may kill its ranks before they have had a turn.
    assert done.returncode != 0 and not list(OUT.glob("[!.]*")), done
    assert "interrupted by" not in done.stderr or not OUT.exists(), done


@tap.test
def a_running_job_keeps_its_folder_and_a_killed_one_does_not() -> None:
    write("in.csv", DATA)
    with stalled_run() as process:
        assert_says(run(*BY_CITY, "--overwrite", "in.csv"), "another run")
        process.kill()
        process.wait()
    assert os.listdir(OUT), "the killed run should have left its hidden folder"
    assert take_parts(run(*BY_CITY, "in.csv")) == expected_parts(DATA, [2], 4)


def peak_kib(*arguments: object) -> int:
    """A small shell's children, so that the figure does not start from Python's own."""
    done = tap.run(["/usr/bin/time", "-f", "%M", *command("-q", *arguments)])
    assert done.returncode == 0, done
    return int(done.stderr)


@tap.test_each(["8M", "1G"])
def memory_stays_within_the_limit_at_ten_times_the_data(round_size: str) -> None:
    if not os.path.exists("/usr/bin/time"):
        raise tap.Skip("GNU time is missing")
    if re.search(rb"__[at]san_init", (LIBS / "faro_shuffle").read_bytes()):
        raise tap.Skip("a sanitizer's memory is not ours")
    block = rows_of(table(1000)) + b"0,skewed,%s\n" % (b"x" * 90) * 2700
    repeats = 160 * 2**20 // len(block)
    options = ("-j1", "-kcity", "-p8", "--round", round_size, "--mca", "memory_limit", "16M",
               "--mca", "spill_dir", ".")
    idle = peak_kib(*options, write("in.csv", table(1)))
    peak = peak_kib(*options, "--overwrite", write("in.csv", table(0) + block * repeats))
    assert peak - idle <= (16 + 64) * 1024, (idle, peak)
    for part, once in zip(read_parts(), expected_parts(table(0) + block, [2], 8)):
        assert part == table(0) + rows_of(once) * repeats


@tap.test_each(["xz --lzma2=preset=0,dict=%dM", "xz -T2 --block-size=99M --lzma2=preset=0,dict=%dM",
                "zstd -1 --zstd=wlog=2%d"])
def the_window_of_a_decompressor_counts_as_far_as_it_is_filled(packer: str) -> None:
    def read(rows: int, is_large: bool, limit: str) -> subprocess.CompletedProcess[str]:
        program, *flags = (packer % ((1, 64) if "xz" in packer else (0, 6))[is_large]).split()
        data = table(0) + b"1,Oslo,%s\n" % (b"x" * 1016) * rows
        return unless_unbuilt(run("-j1", "-kcity", "-p1", "--mca", "memory_limit", limit, "--mca",
                                  "spill_dir", ".", write("in", compress(program, data, *flags))))

    assert_refused(read(20_000, True, "8M"), "in: ", "window of its decompressor", "memory_limit")
    for rows, is_large, limit in (20_000, True, "32M"), (20_000, False, "8M"), (99, True, "8M"):
        assert take_parts(read(rows, is_large, limit))[0].count(b"\n") == rows + 1


@tap.test
def the_summary_tells_what_was_done_and_a_log_gets_no_bar() -> None:
    done = run(*BY_CITY, write("in.csv", DATA))
    for words in ("3000 rows", f"{len(rows_of(DATA))} bytes", "4 partitions", "/s", "comm/self"):
        assert words in done.stderr, (words, done)
    counts = re.findall(r"^ .* to .* (\d+)$", done.stderr, re.MULTILINE)
    assert sum(map(int, counts)) == 4 and "\033" not in done.stderr and not done.stdout, done


@tap.test_each([False, True])
def a_terminal_gets_a_bar_unless_quiet(quiet: bool) -> None:
    ours, theirs = pty.openpty()
    arguments = command(*BY_CITY, *["--quiet"] * quiet, write("in.csv", DATA))
    subprocess.run(arguments, stderr=theirs, check=True, timeout=tap.TIMEOUT_S)
    os.write(theirs, b"end")
    shown = b""
    while not shown.endswith(b"end"):
        shown += os.read(ours, 4096)
    assert shown == b"end" if quiet else b"\rreading [" in shown, shown


tap.main()
