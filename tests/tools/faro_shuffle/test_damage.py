"""A file that one separator, quote or line end has damaged is refused, unless it is still valid."""

from __future__ import annotations

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass

import tap
from shuffling import assert_refused, partition_of, run, take_parts, write

PARTITIONS = 7


@dataclass
class Row:
    raw: bytes
    values: list[bytes]
    is_tidy: bool


def read_strictly(data: bytes, delimiter: bytes) -> list[Row]:
    """By RFC 4180, but a quote within a bare field is data. Blank lines are left out."""
    bare = rb"[^\r\n%s]*" % re.escape(delimiter)
    field = re.compile(rb'"((?:[^"]|"")*)"(?!")(%s)|(%s)' % (bare, bare))
    rows, at = [], 0
    while at < len(data):
        start, values, is_tidy = at, [], True
        while True:
            match = field.match(data, at)
            quoted, after, plain = match.groups()
            values.append(plain if quoted is None else quoted.replace(b'""', b'"'))
            is_tidy &= not after and not (plain or b"").startswith(b'"')
            at = match.end() + 1
            if data[at - 1:at] != delimiter:
                break
        at += data[at - 1:at + 1] == b"\r\n"
        if data[start:at].strip(b"\r\n"):
            rows.append(Row(data[start:at], values, is_tidy))
    return rows


def is_table(header: Row, rows: list[Row]) -> bool:
    widths = {len(row.values) for row in rows}
    columns = len(header.values)
    return (all(row.is_tidy for row in (header, *rows)) and len(widths) <= 1
            and all(len(row.values) >= columns and not any(row.values[columns:]) for row in rows))


def valid_outputs(data: bytes, delimiter: bytes, key: str, has_header: bool) -> Iterator[list[bytes]]:
    """Damage to the header may leave a title above a table, which is valid too."""
    rows = read_strictly(data, delimiter)
    is_title = len(rows[0].values) == 1 or not key.isdigit()
    for header, *records in [rows, rows[1:]] if has_header and is_title else [rows]:
        records = records if has_header else rows
        if is_table(header, records) and (key.isdigit() or key.encode() in header.values):
            column = int(key) - 1 if key.isdigit() else header.values.index(key.encode())
            parts = [header.raw * has_header] * PARTITIONS
            for row in records:
                parts[partition_of(row.values[column], PARTITIONS)] += row.raw
            yield [part.rstrip(b"\r\n") for part in parts]


def valid_file(chance: random.Random, delimiter: bytes, columns: int, has_header: bool) -> bytes:
    """The first row has no other candidate for the delimiter, so the file has one reading."""
    plain = [b"Oslo", b"Rome", b"7", b"1.5", b'"Lima"', b'"a%sb"' % delimiter, b'"5"" pipe"']
    awkward = [b"", b'"two\nlines"', b"x|y" if delimiter != b"|" else b"x;y"]
    first = [b"id", b'"city"', b"note", b"price"][:columns]
    rows = [first if has_header else chance.choices(plain, k=columns)]
    rows += [chance.choices(plain + awkward, k=columns) for _ in range(chance.randrange(3, 9))]
    line_end = chance.choice([b"\n", b"\r\n"])
    return b"".join(delimiter.join(row) + line_end for row in rows)


def damage(chance: random.Random, data: bytes, delimiter: bytes) -> bytes:
    byte = chance.choice([delimiter, delimiter, b'"', b'"', b"\n", b"\r"])
    places = [at for at in range(len(data)) if data[at:at + 1] == byte]
    if places and chance.random() < 0.5:
        at = chance.choice(places)
        return data[:at] + data[at + 1:]
    at = chance.randrange(len(data))
    return data[:at] + byte + data[at:]


@tap.test
def no_row_of_a_damaged_file_lands_in_a_wrong_part() -> None:
    chance = random.Random(tap.SEED)
    refused = 0
    for number in range(300):
        delimiter = chance.choice([b",", b";", b"\t", b"|"])
        columns, has_header = chance.randrange(2, 5), chance.random() < 0.7
        key = "city" if has_header and chance.random() < 0.5 else str(chance.randrange(columns) + 1)
        data = valid_file(chance, delimiter, columns, has_header)
        is_damaged = number % 10 != 0
        data = damage(chance, data, delimiter) if is_damaged else data
        done = run("-q", "-j", chance.choice([1, 3]), "-k", key, "-p", PARTITIONS,
                   *["--no-header"] * (not has_header), write("in.csv", data))
        if done.returncode != 0 and is_damaged:
            assert_refused(done, "in.csv:")
            refused += 1
        else:
            parts = [part.rstrip(b"\r\n") for part in take_parts(done)]
            assert parts in valid_outputs(data, delimiter, key, has_header), (data, done)
    assert 100 < refused < 270, refused


tap.main()
