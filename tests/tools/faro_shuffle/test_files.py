"""Files as people have them give the partitions that a clean file does."""

from __future__ import annotations

import functools
import gzip
import os
import random
from typing import Callable

import tap
from shuffling import (COMPRESSORS, LAUNCHED_ENGINES, assert_refused, compress, expected_parts,
                       notes_of, partition_of, rows_of, run, run_in_shell, table, take_parts,
                       unless_unbuilt, write)

# More than one buffer.
CLEAN = table(6000) + "1,Zürich,𝄞\n".encode()
PARTS = expected_parts(CLEAN, [2], 4)
BY_CITY = ("-j", 3, "-k", "city", "-p", 4)


def in_members(program: str) -> bytes:
    """libarchive cannot read on after an empty lz4 frame."""
    empty = compress(program, b"") if program != "lz4" else b""
    return compress(program, CLEAN[:1001]) + empty + compress(program, CLEAN[1001:])


SPELLINGS: dict[str, Callable[[], bytes]] = {
    "byte-order mark": lambda: b"\xef\xbb\xbf" + CLEAN,
    "two byte-order marks": lambda: b"\xef\xbb\xbf" * 2 + CLEAN,
    "blank lines": lambda: b"\n" + CLEAN.replace(b"\n", b"\n\r\n\r") + b"\n",
    "lines of spaces": lambda: CLEAN.replace(b'9"\n', b'9"\n \t \n') + b" ",
    "no last line end": lambda: CLEAN[:-1],
    "UTF-16LE": lambda: ("\ufeff" + CLEAN.decode()).encode("utf-16-le"),
    "UTF-16BE": lambda: ("\ufeff" + CLEAN.decode()).encode("utf-16-be"),
    "UTF-32": lambda: CLEAN.decode().encode("utf-32"),
    **{f"{name} members": functools.partial(in_members, name) for name in COMPRESSORS},
    "gzip padded": lambda: gzip.compress(CLEAN) + bytes(512),
    "gzip of UTF-16": lambda: gzip.compress(CLEAN.decode().encode("utf-16")),
    "zstd skippable": lambda: b"\x50\x2a\x4d\x18\1\0\0\0x" + compress("zstd", CLEAN),
}


@tap.test_each(SPELLINGS)
def another_spelling_gives_the_same_bytes(spelling: str) -> None:
    name = write("in", SPELLINGS[spelling]())
    assert take_parts(unless_unbuilt(run(*BY_CITY, name))) == PARTS
    # A pipe may deal out its bytes in any pieces.
    trickle = '(dd bs=1 count=40; cat) <in 2>/dev/null | "$@"'
    assert take_parts(run_in_shell(trickle, *BY_CITY, "-")) == PARTS


@tap.test_each(COMPRESSORS)
def compressed_data_may_be_large_or_empty(program: str) -> None:
    chance = random.Random(tap.SEED)
    data = table(0) + b"".join(b"1,%s,\n" % chance.randbytes(500).hex().encode() for _ in range(900))
    done = run(*BY_CITY, write("a", compress(program, b"")), write("b", compress(program, data)))
    assert take_parts(unless_unbuilt(done)) == expected_parts(data, [2], 4)


@tap.test_each([("latin1", "Zürich"), ("cp1252", "5 €"), ("shift_jis", "表示"), ("utf-16le", "𝄞"),
                ("cp1255", "שלום")])
def an_encoding_is_converted_before_the_rows_are_read(encoding: str, city: str) -> None:
    """Shift JIS has a backslash inside a letter, and iconv holds back the last letter of Hebrew."""
    text = "id,city\n" + f"1,{city}\n" * 30000 + f"2,{city}"
    names = [write("a", text.encode(encoding)), write("b", text.encode("utf-8-sig"))]
    done = run(*BY_CITY, "--encoding", encoding, "--escape=\\", *names)
    assert take_parts(done) == expected_parts(text.encode() + b"\n" + rows_of(text.encode()), [2], 4)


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
def hundreds_of_empty_inputs_get_one_note() -> None:
    for number in range(300):
        write(f"in/{number:03}.csv", b"")
    done = run(*BY_CITY, "in", write("last.csv", CLEAN))
    assert take_parts(done) == PARTS
    assert notes_of(done) == ["in/000.csv: it is empty; likewise 299 more inputs"], done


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
    assert take_parts(unless_unbuilt(done)) == expected_parts(table(5509), [2], 4)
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


@tap.test_each(LAUNCHED_ENGINES[-1:])
def standard_input_that_goes_to_another_rank_is_an_error(engine: str) -> None:
    write("in.csv", CLEAN)
    script = '[ "${PMIX_RANK-$PMI_RANK}" != 1 ] || exec <in.csv; exec "$@"'
    done = run_in_shell(script, *BY_CITY, "-", engine=engine, ranks=2)
    assert_refused(done, "standard input is empty on rank 0")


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
