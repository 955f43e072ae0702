"""Bad input gets one message, with its file and line, and leaves no output."""

from __future__ import annotations

import gzip
import io
import tarfile
from typing import Callable

import tap
from shuffling import (COMPRESSORS, LAUNCHED_ENGINES, TOOL, assert_refused, compress, rows_of, run,
                       run_in_shell, table, unless_unbuilt, write)

JOBS = [("self", 1), ("self", 5), *((engine, 3) for engine in LAUNCHED_ENGINES)]
BY_CITY = ("-k", "city", "-p", 4)


@tap.test_each(JOBS)
def the_first_short_row_is_named_by_its_line(engine: str, ranks: int) -> None:
    lines = b'1,a,"two\r\nlines"\r\n\r\n2,b,c\r' * 10000
    name = write("in.csv", table(0) + lines + b"short\n" + lines[:55000] + b"short\n")
    done = run("-j", ranks, *BY_CITY, name, engine=engine, ranks=ranks)
    assert_refused(done, "in.csv:40002: ", "1 field,", "table has 3")


@tap.test_each([1, 3])
def lines_are_counted_across_rounds(threads: int) -> None:
    names = [write("a.csv", table(500)), write("b.csv", b"Title\n" + table(900) + b"short\n")]
    assert_refused(run("-j", threads, "--round", 333, *BY_CITY, *names), "b.csv:903: ", "'short'")


@tap.test
def a_late_fault_of_one_rank_comes_before_an_early_fault_of_the_next() -> None:
    half = rows_of(table(2000)) * 100
    name = write("in.csv", table(0) + half + b"first\n" + rows_of(table(20)) + b"second\n" + half)
    assert_refused(run("-j", 2, *BY_CITY, name), "in.csv:200002: ")


@tap.test_each([JOBS[0], JOBS[-1]])
def a_missing_file_is_named(engine: str, ranks: int) -> None:
    done = run("-j", ranks, *BY_CITY, write("in.csv", table(3)), "gone.csv", engine=engine,
               ranks=ranks)
    assert_refused(done, "faro_shuffle: gone.csv: ", "No such file")


@tap.test_each(["town", "4", "0"])
def an_unknown_column_gets_a_list_of_the_real_ones(key: str) -> None:
    done = run("-j", 3, "-k", key, "-p", 4, write("in.csv", table(3)))
    assert_refused(done, "in.csv:1: ", f"'{key}'", "'id', 'city', 'note'")


@tap.test_each([1, 4])
def an_unclosed_quote_is_named_by_the_line_where_it_opens(threads: int) -> None:
    name = write("in.csv", table(500) + b'1,"a\nb","open\n' + b"2,b,c\n" * 5000)
    assert_refused(run("-j", threads, *BY_CITY, name), "in.csv:503: ", "unclosed quote")


@tap.test
def an_unclosed_quote_in_the_header_is_named() -> None:
    assert_refused(run(*BY_CITY, write("in.csv", b'\nid,"city\n1,2\n')), "in.csv:2: ", "unclosed")


@tap.test_each([1, 4])
def lines_are_counted_from_the_top_of_each_file(threads: int) -> None:
    second = gzip.compress(b"Title\n\n" + table(7) + b"short\n")
    done = run("-j", threads, *BY_CITY, write("a.csv", table(99)), write("b.gz", second))
    assert_refused(done, "b.gz:11: ")


@tap.test
def a_record_may_reach_the_limit_but_not_pass_it() -> None:
    name = write("in.csv", table(3) + b"1,," + b"x" * 1021 + b"\r\n" + b"2,," + b"x" * 1022 + b"\n")
    assert_refused(run(*BY_CITY, "--max-record", "1K", name), "in.csv:6: ", "1024", "--max-record")


@tap.test
def an_endless_record_is_refused() -> None:
    write("start", table(30) + b'1,"')
    done = run_in_shell('(cat start; yes) | "$@"', *BY_CITY, "-")
    assert_refused(done, "standard input:32: ", "67108864", "--max-record")


@tap.test_each([1, 3])
def headers_must_agree(threads: int) -> None:
    names = [write("a.csv", table(3)), write("b.csv", b"city,id,note\nx,1,2\n"),
             write("c.csv", b"other\n")]
    done = run("-j", threads, *BY_CITY, *names)
    assert_refused(done, "b.csv:1: ", "a.csv", "'city', 'id', 'note'", "'id', 'city', 'note'")


@tap.test
def columns_that_differ_only_in_case_may_not_change_places() -> None:
    done = run("-kx", "-p2", write("a", b"x,X\n1,2\n"), write("b", b"X,x\n2,1\n"))
    assert_refused(done, "b:1: ", "the header differs")


@tap.test
def delimiters_must_agree() -> None:
    done = run("--no-header", "-k1", "-p2", write("a", b"1,2\n"), write("b", b"1;2\n"))
    assert_refused(done, "b: ", "semicolons", "commas")


@tap.test_each(COMPRESSORS)
def damaged_compressed_data_is_refused(program: str) -> None:
    first, second = compress(program, table(5000)), compress(program, rows_of(table(99)))
    assert unless_unbuilt(run(*BY_CITY, "-o", "sound", write("in", first + second))).returncode == 0

    def flipped(data: bytes, at: int) -> bytes:
        return data[:at] + bytes([data[at] ^ 4]) + data[at + 1:]

    checksum = {"gzip": -6, "xz": -25}.get(program, -2)
    for bad in (first[:-3], first[:len(first) // 2], first + second[:3], first + b"1,2,3\n",
                flipped(first, len(first) // 2), flipped(first, checksum), first + flipped(second, 0)):
        done = run("--format=lines", "-p1", write("in", bad))
        assert_refused(done, "in: ", f"cannot decompress its {program} data")


@tap.test
def text_that_is_not_in_its_encoding_is_refused() -> None:
    done = run(*BY_CITY, "--encoding=ascii", write("in.csv", b"id,city\n1,Z\xfcrich\n"))
    assert_refused(done, "in.csv: ", "not ascii at byte 11")


@tap.test_each(["no mark", "odd size", "lone surrogate"])
def doubtful_utf16_is_refused(how: str) -> None:
    text = table(3).decode().encode("utf-16-le")
    data = {"no mark": text, "odd size": b"\xff\xfe" + text + b"x",
            "lone surrogate": b"\xff\xfe" + text + b"\0\xd8a\0"}
    assert_refused(run("-k1", "-p2", write("in.csv", data[how])), "in.csv: ", "UTF-16", "--encoding")


def tar_of(data: bytes, flavour: int) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", format=flavour) as tar:
        tar.add(write("member.csv", data))
    return archive.getvalue()


FOREIGN: dict[str, Callable[[], bytes]] = {
    "zip archive": lambda: b"PK\3\4\x14\0\n1\n",
    "Excel workbook": lambda: b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\n1\n",
    "7z": lambda: b"7z\xbc\xaf\x27\x1c\0\4\n1\n",
    "Parquet file; python -m faro": lambda: b"PAR1\x15\4\n1\n",
    "Arrow file; python -m faro": lambda: b"ARROW1\0\0\xff\xff\xff\xff",
    "Arrow stream; python -m faro": lambda: b"\xff\xff\xff\xff\x78\0\0\0",
    "python -m faro repartitions JSON Lines": lambda: b'{"a":1,"b":2}\n{"a":3,"b":4}\n',
    "is JSON": lambda: b'\xef\xbb\xbf[\n  {\n    "a": 1\n  }\n]\n',
    "JSON or": lambda: b"[1, 2]\n[3, 4]\n",
    "XML": lambda: b'<?xml version="1.0"?>\n<a/>\n',
    "is XML": lambda: b'<rows>\n  <row id="1"/>\n  <row id="2"/>\n</rows>\n',
    "Avro": lambda: b"Obj\1\4\n1\n",
    "binary data": lambda: b"\x7fELF\2\1\1\0\n1\n",
    "tar archive": lambda: tar_of(table(3), tarfile.PAX_FORMAT),
    "tar": lambda: gzip.compress(tar_of(table(3), tarfile.GNU_FORMAT)),
    "twice": lambda: gzip.compress(gzip.compress(table(3))),
}


@tap.test_each(FOREIGN)
def what_is_not_delimited_text_is_refused_by_name(what: str) -> None:
    assert_refused(unless_unbuilt(run("-k1", "-p2", write("in", FOREIGN[what]()))), "in: ", what, "--raw")


CHANGES = {
    "from 18 to 22 bytes": "echo 2,, >>in.csv",
    "was replaced": "sed -i s/Os/Ro/ in.csv",
    "was changed": "touch -r in.csv then; printf ID | dd of=in.csv conv=notrunc; touch -r then in.csv",
}


@tap.test_each((words, when) for words in CHANGES for when in ("before", "after"))
def a_file_that_changes_before_or_after_its_rows_are_read_is_refused(words: str, when: str) -> None:
    """The pipe holds less than is sent, so the change comes while its rows are being read."""
    write("start", table(30000))
    names = ["-", write("in.csv", b"id,city,note\n1,Os,")]
    done = run_in_shell(f'(cat start; {CHANGES[words]}) 2>/dev/null | "$@"', "-j1", *BY_CITY,
                        *(names if when == "before" else reversed(names)))
    assert_refused(done, "in.csv: ", words)


@tap.test_each([1, 3])
def a_partial_fixed_record_is_refused(threads: int) -> None:
    done = run("-j", threads, "--format", "fixed:10", "-p2", write("in.bin", b"x" * 1003))
    assert_refused(done, "in.bin: record 101: ", "3 of the 10")


@tap.test_each((engine, how) for engine in LAUNCHED_ENGINES[-1:] for how in ("other", "missing"))
def ranks_must_see_the_same_input(engine: str, how: str) -> None:
    write("0/in.csv", table(9))
    write("1/in.csv" if how == "other" else "1/else.csv", table(9).replace(b"note, 8", b"note, 9"))
    done = run_in_shell('cd "${PMIX_RANK-$PMI_RANK}" && exec "$@"', *BY_CITY, "-o", "../out", "in.csv",
                        engine=engine, ranks=2)
    assert_refused(done, "rank 1: in.csv: ", "shared file system")


@tap.test_each(LAUNCHED_ENGINES[-1:])
def ranks_must_be_given_the_same_key(engine: str) -> None:
    done = run_in_shell('exec "$@" -k $((${PMIX_RANK-$PMI_RANK} + 1))', "-p2",
                        write("in.csv", table(9)), engine=engine, ranks=2)
    assert_refused(done, "different options")


@tap.test_each([
    ("-k1 -p0 in", "-p takes a number from 1"),
    ("-k1 -p2x in", "'2x'"),
    ("-k1 -p2 -j-1 in", "-j takes"),
    ("-p2 in", "-k KEY is missing"),
    ("-k1 in", "-p PARTITIONS is missing"),
    ("-k1 -p2", "no INPUT"),
    ("-k1, -p2 in", "empty item"),
    ("-kid --no-header -p2 in", "column numbers"),
    ("-k1 -p2 -dab in", "-d takes one byte"),
    ("-k1 -p2 --quote=ab in", "--quote takes one byte"),
    ("-k1 -p2 -d; --escape=; in", "cannot be the quote or the escape"),
    ("-k1 -p2 --header --no-header in", "not both"),
    ("-k1 -p2 --encoding=klingon in", "no encoding 'klingon'"),
    ("-p2 --format lines --ragged in", "--ragged is only for --format csv"),
    ("-k2 -p2 --format lines in", "whole line"),
    ("-k0-4 -p2 --format fixed:9 in", "within 1-9"),
    ("-k5-10 -p2 --format fixed:9 in", "within 1-9"),
    ("-p2 --format json in", "'json'"),
    ("-k1 -p2 --max-record 3G in", "up to 2G"),
    ("-k1 -p2 --frob in", "unknown option --frob"),
    ("-k1 -p2 -xq in", "unknown option -x"),
    ("-k1 -p2 --quiet=1 in", "--quiet takes no value"),
    ("-p2 in -k", "-k needs a value"),
])
def a_mistake_on_the_command_line_is_explained(arguments: str, words: str) -> None:
    done = run(*arguments.split())
    assert_refused(done, words)
    assert done.returncode == 2, done


@tap.test
def a_bad_parameter_is_named() -> None:
    done = run(*BY_CITY, "--mca", "memory_limit", "lots", write("in.csv", table(3)))
    assert_refused(done, "memory_limit", "lots")


@tap.test
def help_has_examples_and_the_version_has_a_number() -> None:
    assert "Examples:" in tap.run([TOOL, "--help"]).stdout
    assert any(letter.isdigit() for letter in tap.run([TOOL, "--version"]).stdout)


tap.main()
