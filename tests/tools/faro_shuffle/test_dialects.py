"""Each rule of delimited text: what it accepts, what it refuses, and the flag that settles it."""

from __future__ import annotations

import tap
from shuffling import assert_refused, notes_of, partition_of, run, take_parts, write

FLAGS = "try -d CHAR, --quote CHAR|none, --escape CHAR, --skip LINES or --ragged"
MARK = b"\xef\xbb\xbf"

# The options, the header, and each row with its key.
Case = tuple[str, bytes, list[tuple[bytes, bytes]]]

ACCEPTED: dict[str, Case] = {
    "extra empty fields": ("-k1", b"a,b\n", [(b"x,1,,\n", b"x"), (b'y,,"",\n', b"y")]),
    "unnamed columns": ("-k1", b"town,,\n", [(b"Oslo,NA,low\n", b"Oslo"), (b"Rome,4,hi\n", b"Rome")]),
    "control-A": ("-k2 --no-header", b"", [(b"1\1x,y\n", b"x,y"), (b"2\1z,w\n", b"z,w")]),
    "spaces": ("-kb", b"a, b\n", [(b'"1,", "x, y"\n', b"x, y"), (b"2,  z\n", b" z"), (b"3,w\n", b"w")]),
    "spaces and no header": ("-k2 --no-header", b"", [(b"1; x\n", b"x"), (b"2; y\n", b"y")]),
    "kept spaces": ("-kb --keep-spaces", b"a, b\n", [(b"1, x\n", b" x"), (b'2, "y"\n', b' "y"')]),
    "a space in one row": ("-kb", b"a,b\n", [(b"1, x\n", b" x"), (b"2,x\n", b"x")]),
    "lines in a tab-separated field": ("-ka", b"a\tb\n", [(b'x\t"1\n2"\n', b"x"), (b'"y\tz"\t3\n', b"y\tz")]),
    "one column that repeats its name": ("-kword", b"word\n", [(b"word\n", b"word"), (b" \n", b" ")]),
    "a row that has the key's name": ("-ka", b"a,b\n", [(b"1,2\n", b"1"), (b"a,c\n", b"a")]),
    "names in brackets": ("-k2", b"[a],[b]\n", [(b"{x},y\n", b"y")]),
    "JSON in a column": ("-k2 --no-header -dtab", b"", [(b'{"a":1}\tx\n', b"x")]),
}

# The line and the words of the refusal, the flags that settle it, and the case.
SETTLED: dict[str, tuple[int, str, str, Case]] = {
    "an extra separator": (3, "has 3 fields, and the table has 2", "--ragged",
                           ("-kb", b"a,b\n", [(b"1,x\n", b"x"), (b"2,y,z\n", b"y")])),
    "an empty field in one row": (2, "has 3 fields, and the table has 2", "--ragged",
                                  ("-kb", b"a,b\n", [(b"1,x,\n", b"x"), (b"2,y\n", b"y")])),
    "text in an extra field": (3, "text beyond the header's 2 fields", "--ragged",
                               ("-kb", b"a,b\n", [(b"1,x,\n", b"x"), (b"2,y,z\n", b"y")])),
    "a lone CR": (3, "has 1 field, and the table has 2", "--ragged",
                  ("-ka", b"a,b\r\n", [(b"1,x\r", b"1"), (b"y\r\n", b"y")])),
    "text after a quote": (2, "after a closing quote", "--ragged",
                           ("-ka", b"a,b\n", [(b'"x"y,1\n', b"xy"), (b"z,2\n", b"z")])),
    "text after a quote in the header": (1, "after a closing quote", "--ragged",
                                         ("-kb", b'"a"x,b\n', [(b"1,y\n", b"y")])),
    "a comment above no header": (1, "has 1 field", "--ragged",
                                  ("-k1 --no-header", b"", [(b"#c\n", b"#c"), (b"x;1\n", b"x")])),
    "backslashes": (2, "after a closing quote", "--escape \\",
                    ("-kb", b"a,b\n", [(b'1,"5\\" \\\\"\n', b'5" \\'), (b"2,x\\,\\\ny\n", b"x,\ny")])),
    "single quotes": (2, "has 3 fields", "--quote '",
                      ("-kb", b"a,b\n", [(b"1,'x, ''y'''\n", b"x, 'y'"), (b'2,"z"\n', b'"z"')])),
    "an open quote among tabs": (1, "unclosed quote", "--quote none",
                                 ("-k2 --no-header", b"", [(b'a\t"x\n', b'"x'), (b"b\ty\n", b"y")])),
    "quotes that are data": (2, "swallow whole rows", "--quote none",
                             ("-kb", b"a\tb\n", [(b'"\tx\n', b"x"), (b'"\ty\n', b"y"), (b"1\tz\n", b"z")])),
    "quotes around rows": (2, "swallow whole rows", '--quote "',
                           ("-kb", b"a\tb\n", [(b'"\tx\n"\ty\n', b"y"), (b"1\tz\n", b"z")])),
    "no header": (1, "a number or a date", "--no-header",
                  ("-k2", b"", [(b"1,x\n", b"x"), (b"2,y\n", b"y")])),
    "years in the header": (1, "a number or a date", "--header",
                            ("-k1", b"land,2024\n", [(b"Peru,1\n", b"Peru")])),
}


def text_of(case: Case) -> bytes:
    _, header, rows = case
    return header + b"".join(row for row, _ in rows)


def check(case: Case, *flags: str) -> None:
    """The last rows of a file are read by the plain grammar, and the others by the scan."""
    options, header, rows = case
    rows = rows * 50
    name = write("in.csv", text_of((options, header, rows)))
    expected = [header + b"".join(row for row, key in rows if partition_of(key, 23) == part)
                for part in range(23)]
    for sharing in (["-j1"], ["-j3", "--round=40"]):
        assert take_parts(run(*sharing, "-p23", *options.split(), *flags, name)) == expected


@tap.test_each(ACCEPTED)
def rows_keep_their_bytes_and_get_the_right_key(what: str) -> None:
    check(ACCEPTED[what])


@tap.test_each(SETTLED)
def a_file_is_refused_until_a_flag_settles_it(what: str) -> None:
    line, words, flags, case = SETTLED[what]
    done = run("-j2", "-p2", *case[0].split(), write("in.csv", text_of(case)))
    assert_refused(done, f"in.csv:{line}: ", words, flags if "header" in flags else FLAGS)
    check(case, *flags.split())


@tap.test
def a_ragged_row_must_still_reach_the_key() -> None:
    done = run("-kb", "-p2", "--ragged", write("in.csv", b"a,b\n1,2,3\n4\n"))
    assert_refused(done, "in.csv:3: ", "has 1 field, and the key needs 2")


@tap.test
def among_ragged_rows_no_line_is_dropped_for_its_width() -> None:
    name = write("in.csv", b"name\nSmith,John\nDoe,Jane\n")
    assert_refused(run("-k1", "-p1", "--ragged", name), "in.csv:1: ", "--skip")
    assert take_parts(run("-k1", "-p1", "--ragged", "--skip=0", name)) == [b"name\nSmith,John\nDoe,Jane\n"]


@tap.test
def an_escape_may_not_end_the_input() -> None:
    assert_refused(run("-ka", "-p2", "--escape=\\", write("in.csv", b"a,b\n1,x\\")), "in.csv:2: ", "escape")


@tap.test_each(["1", "POS"])
def any_number_of_comments_may_precede_the_header(key: str) -> None:
    comments = b"".join(b'##INFO=<ID=%d,Description="a; b">\n' % n for n in range(9000))
    rest = b"#CHROM\tPOS\tINFO\nc1\t7\tA=1;B=2\n"
    done = run("-k", key, "-p1", write("in.vcf", comments + rest))
    assert take_parts(done) == [rest]
    assert "dropped 9000 title lines" in notes_of(done)[0], done
    assert_refused(run("-k", key, "-p1", "--max-record=1K", "in.vcf"), "only # lines", "--max-record")


@tap.test_each([("-j1",), ("-j5",), ("-j3", "--round=99")])
def files_that_were_joined_give_the_parts_of_the_separate_files(*sharing: str) -> None:
    rows = b"".join(b"%d,x\n" % n for n in range(200))
    texts = [MARK + b'"a,1",b\n' + rows, b'"a,1","b"\r\n' + rows, MARK, MARK + b'"a,1",b\n' + rows]
    options = (*sharing, "-k1", "-p5")
    expected = take_parts(run(*options, *(write(f"{n}.csv", text) for n, text in enumerate(texts))))
    done = run(*options, write("joined.csv", b"".join(texts)))
    assert take_parts(done) == expected
    assert notes_of(done) == ["dropped 2 repeated headers"], done


@tap.test_each([("a",), ("c",), ("b,c",)])
def joined_files_whose_columns_are_in_another_order_are_refused(key: str) -> None:
    name = write("joined.csv", b'a,b,c\n1,2,3\na,a,b\n"b",a,c\n2,1,3\n')
    assert_refused(run("-k", key, "-p3", name), "joined.csv", "4", "in another order", FLAGS)
    assert len(take_parts(run("-k", key, "-p3", "--ragged", name))) == 3


@tap.test_each(["ID,CITYNAME", "id, cityName", 'Id,"CityName "'])
def joined_files_that_spell_the_key_differently_are_refused(header: str) -> None:
    name = write("joined.csv", b"id,cityName\n1,Oslo\n%s\n2, Oslo\n3,Rome\n" % header.encode())
    assert_refused(run("-k", "cityName", "-p3", name), "joined.csv:3: ", "spelling", FLAGS)


@tap.test_each(["a;b", "a;b;c"])
def joined_files_may_each_have_a_sep_line(header: str) -> None:
    row = b"%d" + b";x" * header.count(";") + b"\n"
    clean = header.encode() + b"\n" + b"".join(row % n for n in range(50))
    expected = take_parts(run("-ka", "-p3", write("clean.csv", clean), write("too.csv", clean)))
    joined = b"sep=;\n" + clean + MARK + b'"sep=;"\r\n' + clean + b"sep=;\n" + clean[: len(header) + 1]
    assert take_parts(run("-ka", "-p3", write("joined.csv", joined))) == expected


@tap.test_each(["<TICKER>,<NOTE>", "<18 or >65,note", "<b>Hello</b> there,greeting"])
def fields_with_angle_brackets_are_not_xml(first_row: str) -> None:
    text = first_row.encode() + b"\nA,<b>up</b>\n"
    assert take_parts(run("-k1", "-p1", write("in.csv", text))) == [text]


@tap.test_each([("--no-header", "csv"), ("--format=lines", "txt")])
def a_byte_order_mark_within_a_file_is_no_part_of_a_key(option: str, extension: str) -> None:
    parts = take_parts(run("-k1", "-p9", option, write("in", (MARK + b"x\n") * 3)), extension)
    assert parts[partition_of(b"x", 9)] == b"x\n" * 3


@tap.test
def each_input_may_be_spaced_or_not() -> None:
    done = run("-kb", "-p9", write("a", b"a,b\n1,x\n"), write("b", b"a, b\n2, x\na, b\n3, x\n"))
    assert take_parts(done)[partition_of(b"x", 9)] == b"a,b\n1,x\n2, x\n3, x\n"


@tap.test
def inputs_with_no_header_must_have_one_width() -> None:
    done = run("-k1", "-p2", "--no-header", write("a", b"1,2\n"), write("b", b"1,2,3\n"))
    assert_refused(done, "b:1: ", "has 3 fields, and the table has 2")


tap.main()
