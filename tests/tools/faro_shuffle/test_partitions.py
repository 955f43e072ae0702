"""faro_shuffle writes what a serial reader would, at any rank count and on any transport."""

from __future__ import annotations

import functools
import os
import random
from pathlib import Path

import tap
from shuffling import (LAUNCHED_ENGINES, expected_parts, partition_of, read_records, rows_of, run,
                       run_in_shell, table, take_parts, write)

OUI = Path("/usr/share/ieee-data/oui.csv")

AWKWARD_HEADER = b'id,"the\nkey",rest\r\n'
AWKWARD_ROWS = (
    b'1,"a, ""b""",c\r\n'
    b'2,5" wide,"\r\n3,no,row\r\n"\r'
    b"\n\n"
    b'4,"x"y",z\r'
    b'"\n",",\n",""\n'
    b',"\n""\n,"\n'
    b'5,\xff\xc3\xa9,"\n"\n'
)


@functools.cache
def oui_parts() -> list[bytes]:
    if not OUI.exists():
        raise tap.Skip(f"{OUI} is missing (Debian's ieee-data)")
    return expected_parts(OUI.read_bytes(), [3], 16)


def check_oui(*arguments: object, **job: object) -> None:
    expected = oui_parts()
    done = run("-q", "-k", "Organization Name", "-p", 16, *arguments, OUI, **job)
    assert take_parts(done) == expected
    assert done.stdout + done.stderr == "", done


@tap.test_each([1, 2, 5])
def oui_is_shuffled_with_no_launcher(threads: int) -> None:
    check_oui("-j", threads)


@tap.test_each((engine, ranks) for engine in ("mpi", "ucx") for ranks in (1, 2, 5))
def oui_is_shuffled_under_mpirun(engine: str, ranks: int) -> None:
    if engine not in LAUNCHED_ENGINES:
        raise tap.Skip(f"comm/{engine} is not among the engines")
    check_oui(engine=engine, ranks=ranks)


@tap.test
def oui_is_shuffled_under_a_tight_memory_limit() -> None:
    check_oui("-j", 2, "--mca", "memory_limit", "4M")


@tap.test_each(tap.ENGINES)
def oui_is_shuffled_in_many_rounds(engine: str) -> None:
    check_oui("-j", 3, "--round", "0.1M", engine=engine, ranks=3)


@tap.test_each([0, 2, 4])
def a_rank_that_writes_everything_may_read_nothing(owner: int) -> None:
    key = next(n for n in range(99) if partition_of(b"%d" % n, 5) == owner)
    data = table(0) + b"".join(b'%d,%d,"a\nb"\r\n' % (n, key) for n in range(3000))
    done = run("-j", 5, "--round", 999, "-k", "city", "-p", 5, write("in.csv", data), "in.csv")
    assert take_parts(done) == expected_parts(data + rows_of(data), [2], 5)


@tap.test
def oui_is_shuffled_under_prterun() -> None:
    launcher = os.environ.get("FARO_TEST_PRTERUN")
    if not launcher or "ucx" not in LAUNCHED_ENGINES:
        raise tap.Skip("it needs FARO_TEST_PRTERUN and comm/ucx")
    check_oui(launcher=launcher, ranks=3)


@tap.test
def an_awkward_file_may_be_split_at_every_byte() -> None:
    """Two ranks meet in the middle, and blank lines at one end move the middle a byte at a time."""
    size = len(AWKWARD_ROWS)
    expected = expected_parts(AWKWARD_HEADER + AWKWARD_ROWS, [2], 3)
    for middle in range(size + 1):
        before, after = b"\n" * (size - 2 * middle), b"\n" * (2 * middle - size)
        name = write("in.csv", AWKWARD_HEADER + before + AWKWARD_ROWS + after)
        assert take_parts(run("-j", 2, "-k", 2, "-p", 3, "--ragged", name)) == expected, middle


@tap.test
def an_awkward_file_may_be_split_at_all_its_bytes_at_once() -> None:
    data = AWKWARD_HEADER + AWKWARD_ROWS + b"6,no line end"
    done = run("-j", len(data), "-k", "2,id", "-p", 3, "--ragged", write("in.csv", data))
    assert take_parts(done) == expected_parts(data, [2, 1], 3)


def closed(text: bytes) -> bytes:
    """Ends the last record, and first its last field if that is still in quotes."""
    *_, (last, _) = read_records(text + b"\nend")
    return text + (b"\n" if last == b"end" else b'\n"\n')


@tap.test
def random_quoting_reads_as_it_does_serially() -> None:
    chance = random.Random(tap.SEED)
    pieces = [b'"', b'""', b",", b',"', b"\n", b"\r\n", b"\r", b"a", b"bc"]
    for _ in range(30):
        texts = [closed(b"".join(chance.choices(pieces, k=chance.randrange(60)))) for _ in "ab"]
        names = [write(f"{n}.csv", b"k,v\n" + text) for n, text in enumerate(texts)]
        sharing = ("-j", chance.randrange(1, 6), "--round", chance.choice([1, 9, 20, 999]))
        done = run(*sharing, "-k", "k", "-p", 3, "--skip", 0, "-d,", "--ragged", *names)
        assert take_parts(done) == expected_parts(b"k,v\n" + b"".join(texts), [1], 3), texts


def with_a_field_of_rows() -> bytes:
    inner = b"".join(b"%d,looks like,a row\n" % n + b"short\n" * (n % 2) for n in range(30000))
    return table(50) + b'50,big,"' + inner + b'"\n' + rows_of(table(50, 51))


@tap.test_each([("self", 2), ("self", 7), *((engine, 4) for engine in LAUNCHED_ENGINES)])
def a_quoted_field_of_rows_may_span_several_shares(engine: str, ranks: int) -> None:
    data = with_a_field_of_rows()
    done = run("-j", ranks, "-k", "city", "-p", 5, write("in.csv", data), engine=engine, ranks=ranks)
    assert take_parts(done) == expected_parts(data, [2], 5)


@tap.test_each([1, 3])
def a_quoted_field_of_rows_may_span_several_rounds(threads: int) -> None:
    data = with_a_field_of_rows()
    done = run("-j", threads, "--round", 99, "-k", "city", "-p", 5, write("in.csv", data))
    assert take_parts(done) == expected_parts(data, [2], 5)


@tap.test
def a_wrong_guess_does_not_lose_standard_input() -> None:
    data = with_a_field_of_rows()
    write("first.csv", table(9))
    done = run_in_shell('cat first.csv | "$@"', "-j4", "-kcity", "-p5", "-", write("in.csv", data))
    assert take_parts(done) == expected_parts(table(9) + rows_of(data), [2], 5)


@tap.test
def a_key_may_be_longer_than_any_buffer() -> None:
    data = b"k,v\n" + b"".join(b'"%s""",%d\n' % (b"x" * 7**n, n) for n in range(8))
    done = run("-j", 3, "-k", "k,v", "-p", 7, write("in.csv", data))
    assert take_parts(done) == expected_parts(data, [1, 2], 7)


@tap.test
def ranks_may_outnumber_the_partitions() -> None:
    done = run("-j", 5, "--no-header", "-k", 2, "-p", 1, write("in.csv", table(99)))
    assert take_parts(done) == [table(99)]


tap.main()
