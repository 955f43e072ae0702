"""Files as people have them give the partitions that a clean file does."""

from __future__ import annotations

import gzip
import os
import random
import shutil
import subprocess
from typing import Callable

import tap
from shuffling import (LAUNCHED_ENGINES, assert_refused, expected_parts, notes_of, partition_of,
                       rows_of, run, run_in_shell, table, take_parts, write)

# More than one buffer.
CLEAN = table(6000) + "1,Zürich,𝄞\n".encode()
PARTS = expected_parts(CLEAN, [2], 4)
BY_CITY = ("-j", 3, "-k", "city", "-p", 4)


def zstd(data: bytes) -> bytes:
    if not shutil.which("zstd"):
        raise tap.Skip("the zstd program is missing")
    return subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout


def in_members(compress: Callable[[bytes], bytes]) -> bytes:
    return compress(CLEAN[:1001]) + compress(b"") + compress(CLEAN[1001:])


SPELLINGS: dict[str, Callable[[], bytes]] = {
    "byte-order mark": lambda: b"\xef\xbb\xbf" + CLEAN,
    "two byte-order marks": lambda: b"\xef\xbb\xbf" * 2 + CLEAN,
    "blank lines": lambda: b"\n" + CLEAN.replace(b"\n", b"\n\r\n\r") + b"\n",
    "lines of spaces": lambda: CLEAN.replace(b'9"\n', b'9"\n \t \n') + b" ",
    "no last line end": lambda: CLEAN[:-1],
    "UTF-16LE": lambda: ("\ufeff" + CLEAN.decode()).encode("utf-16-le"),
    "UTF-16BE": lambda: ("\ufeff" + CLEAN.decode()).encode("utf-16-be"),
    "UTF-32": lambda: CLEAN.decode().encode("utf-32"),
    "gzip members": lambda: in_members(gzip.compress),
    "gzip padded": lambda: gzip.compress(CLEAN) + bytes(512),
    "gzip of UTF-16": lambda: gzip.compress(CLEAN.decode().encode("utf-16")),
    "zstd frames": lambda: in_members(zstd),
    "zstd skippable": lambda: b"\x50\x2a\x4d\x18\1\0\0\0x" + zstd(CLEAN),
}


def parts_unless_unbuilt(done: subprocess.CompletedProcess[str]) -> list[bytes]:
    if "was built without" in done.stderr:
        raise tap.Skip(done.stderr.strip())
    return take_parts(done)


@tap.test_each(SPELLINGS)
def another_spelling_gives_the_same_bytes(spelling: str) -> None:
    name = write("in", SPELLINGS[spelling]())
    assert parts_unless_unbuilt(run(*BY_CITY, name)) == PARTS
    # A pipe may deal out its bytes in any pieces.
    trickle = '(dd bs=1 count=40; cat) <in 2>/dev/null | "$@"'
    assert take_parts(run_in_shell(trickle, *BY_CITY, "-")) == PARTS


@tap.test
def zstd_data_that_is_cut_short_is_refused() -> None:
    parts_unless_unbuilt(run(*BY_CITY, write("in.zst", zstd(CLEAN))))
    assert_refused(run(*BY_CITY, write("in.zst", zstd(CLEAN)[:-1])), "in.zst: ", "cut short")


@tap.test_each([("semicolon", "CRLF"), ("tab", "CR"), ("bar", "LF")])
def delimiters_and_line_ends_are_detected_and_kept(delimiter: str, line_end: str) -> None:
    def respell(data: bytes) -> bytes:
        data = data.replace(b"\n", {"CRLF": b"\r\n", "CR": b"\r", "LF": b"\n"}[line_end])
        return data.replace(b",", {"semicolon": b";", "tab": b"\t", "bar": b"|"}[delimiter])

    name = write("in.csv", respell(CLEAN[:-1]))
    for how in (BY_CITY, ("-k2", "-p4"), ("-k2", "-p4", "-d", delimiter)):
        assert take_parts(run(*how, name)) == [respell(part) for part in PARTS], how


@tap.test_each([("sep=,", "sep= line"), ("Sales report", "1 title line"), ("Sales,,|,,", "2 title"),
                ("Sales,March,final", "1 title line")])
def lines_above_the_header_are_dropped_with_a_note(above: str, note: str) -> None:
    done = run("-q", *BY_CITY, write("in.csv", above.replace("|", "\n").encode() + b"\n" + CLEAN))
    assert take_parts(done) == PARTS
    assert "note: in.csv:" in done.stderr and note in done.stderr, done


@tap.test
def skip_drops_lines_that_do_not_look_like_titles() -> None:
    name = write("in.csv", b'from,"here\nx,y,z\n' + CLEAN)
    assert take_parts(run(*BY_CITY, "--skip", 2, name)) == PARTS


@tap.test
def a_header_that_may_lie_below_a_full_row_is_pointed_out() -> None:
    assert_refused(run("-k2", "-p4", write("in.csv", b"x,y,z\n" + CLEAN)), "in.csv:1: ", "--skip 1")
    assert_refused(run(*BY_CITY, write("in.csv", b"x,y\nname,city\nAnn,Oslo\n")), "--skip 1")


@tap.test_each([("-j1",), ("-j5",), ("-j3", "--round=9K")])
def the_first_lost_quote_and_repeated_header_get_a_note(*sharing: str) -> None:
    doubtful = b'1,"Oslo,a\n2,Rome,"b"\n' + b"\xef\xbb\xbf" * len(sharing[1:]) + table(900)
    data = table(2000) + doubtful * 2
    done = run(*sharing, "-kcity", "-p4", write("a.csv", table(9)), write("b.csv", data))
    assert take_parts(done) == expected_parts(table(9) + rows_of(data), [2], 4)
    quote, header = notes_of(done)
    assert quote.startswith("b.csv:2002: ") and "closing quote" in quote, done
    assert header.startswith("b.csv:2004: ") and "repeats the header" in header, done


@tap.test
def a_lost_quote_is_noted_before_the_fault_that_it_causes() -> None:
    done = run(*BY_CITY, write("in.csv", CLEAN + b'1,"Oslo\n2,Rome,"two\nlines"\n'))
    assert_refused(done, "in.csv:6005: ", "too short")
    assert [note.split()[0] for note in notes_of(done)] == ["in.csv:6003:"], done


@tap.test_each([(b'city,"note\n1,"a"\n2,b\n', "closing quote"),
                (b"city,n\nrow 1,Oslo,2\nrow 2,Rome,3\n", "more fields"),
                (b"city,n\nOslo,2,\nRome,3,\n", ""), (b"city,n\nOslo,2,x\nRome,3\n", "")])
def a_header_that_does_not_suit_its_rows_gets_a_note(data: bytes, words: str) -> None:
    done = run(*BY_CITY, write("in.csv", data))
    assert take_parts(done) == expected_parts(data, [1], 4)
    assert [words in note for note in notes_of(done)] == ([True] if words else []), done


@tap.test
def a_byte_order_mark_may_precede_a_quoted_header() -> None:
    data = b'"i,d",x\n1,2\n3,4\n'
    done = run("-k", '" I,D"', "-p", 2, write("in.csv", b"\xef\xbb\xbf" + data))
    assert take_parts(done) == expected_parts(data, [1], 2)


@tap.test_each([(b"id,city", b"id,city\n"), (b"id,city\r\n", b"id,city\r\n"), (b"", b""),
                (b"\xef\xbb\xbf\n", b""), (b"Title\r\nid,city", b"id,city\r\n")])
def a_file_with_no_rows_gives_parts_with_none(data: bytes, part: bytes) -> None:
    assert take_parts(run(*BY_CITY, write("in.csv", data))) == [part] * 4


@tap.test_each([1, 2, 7])
def a_folder_is_its_files_in_order(threads: int) -> None:
    write("in/a-empty.csv", b"")
    write("in/b.csv", table(3000)[:-1])
    write("in/c.gz", gzip.compress(b"Title\n" + table(500, 3000)))
    write("in/d.csv", b'ID,"City",note \n' + rows_of(table(2000, 3500)))
    write("in/e.csv", table(0))
    for ignored in ("in/_SUCCESS", "in/.hidden", "in/deeper/f.csv"):
        write(ignored, b"something,else\n")
    done = run("-j", threads, "-k", "city", "-p", 4, "in", write("last.csv", table(9, 5500)))
    assert parts_unless_unbuilt(done) == expected_parts(table(5509), [2], 4)
    assert "in/deeper" in done.stderr, done


@tap.test
def pipes_keep_their_place_among_files() -> None:
    names = [write(f"{n}.csv", table(100, 100 * n)) for n in range(4)]
    os.mkfifo("fifo")
    script = 'cat 2.csv >fifo & cat 1.csv | "$@"'
    done = run_in_shell(script, *BY_CITY, names[0], "-", "fifo", names[3])
    assert take_parts(done) == expected_parts(table(400), [2], 4)


@tap.test_each(LAUNCHED_ENGINES[-1:])
def under_a_launcher_rank_0_reads_standard_input(engine: str) -> None:
    write("in.csv", CLEAN)
    script = '[ "${PMIX_RANK-$PMI_RANK}" != 0 ] || exec <in.csv; exec "$@"'
    assert take_parts(run_in_shell(script, *BY_CITY, "-", engine=engine, ranks=2)) == PARTS


@tap.test_each([1, 4])
def with_lines_the_whole_line_is_the_key(threads: int) -> None:
    lines = [b'"%d,"' % (n % 50) + b'"' * (n % 3) for n in range(999)]
    name = write("in", b"\xef\xbb\xbf" + b"\r\n\r\n".join(lines))
    expected = [b"".join(line + b"\r\n" for line in lines if partition_of(line, 5) == part)
                for part in range(5)]
    assert take_parts(run("-j", threads, "--format", "lines", "-p", 5, name), "txt") == expected


@tap.test_each(["", "1-10", "100,3-4"])
def with_fixed_records_a_range_of_bytes_is_the_key(ranges: str) -> None:
    chance = random.Random(tap.SEED)
    records = [b'\xff\xfe"\n' + chance.randbytes(96) for _ in range(5000)]
    keys = {"": lambda r: r, "1-10": lambda r: r[:10], "100,3-4": lambda r: r[99:] + b"\x1f" + r[2:4]}
    expected = [b"".join(r for r in records if partition_of(keys[ranges](r), 3) == part)
                for part in range(3)]
    key = ["-k", ranges] if ranges else []
    name = write("in", b"".join(records))
    done = run("-j", 7, "--round", 7777, "--format", "fixed:100", *key, "-p", 3, name)
    assert take_parts(done, "bin") == expected


@tap.test
def raw_reads_what_only_looks_compressed() -> None:
    name = write("in", b"\x1f\x8b\x08\x01")
    done = run("--raw", "--format", "fixed:2", "-p", 1, name)
    assert take_parts(done, "bin") == [b"\x1f\x8b\x08\x01"]


tap.main()
