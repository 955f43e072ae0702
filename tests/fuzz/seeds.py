"""Writes the first corpus of a fuzz target: seeds.py TARGET FOLDER

The binary seeds are sound messages, built here so that they can be read and kept in step with the
formats.
"""

from __future__ import annotations

import struct
import sys
from pathlib import Path

PACKET, FRAME, CHUNKS = b"\x00", b"\x01", 2
SHARED_LANES, SPILLED = 4, 8
CHECKSUMMED, FRAGMENT, SCATTERED, LOG = 1, 2, 4, 16


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 8)


def record(metadata: bytes, payload: bytes) -> bytes:
    return struct.pack("Q", len(metadata) << 36 | len(payload)) + padded(metadata) + padded(payload)


def chunk(
    number: int, runs: dict[int, bytes], flags: int = 0, external: bytes = b"", messages: int = 1,
    size: int = 8, metadata_size: int = 0, records: bytes = b"",
) -> bytes:
    """`runs` maps a partition to its one record, or its place in `records` (shuffler/format/chunk.h)."""
    data, index = records, b""
    for partition, run in runs.items():
        index += struct.pack("4I", partition, len(data) - len(records), 1, size % 2**32)
        data += run
    body = data + (index if len(runs) > 1 else b"")
    header = struct.pack(
        "Q8I7Q", number, 0, 0, flags, min(runs), max(runs), len(runs), metadata_size, 0,
        len(records), len(data), len(external), messages * len(runs), size * len(runs), 0, 0,
    )
    return struct.pack("2H", len(body), len(external)) + header + body + external


def wire() -> list[bytes]:
    small = record(b"key", b"value")
    external = struct.pack("2Q", 1 << 63 | 3 << 36 | 5, 0) + padded(b"key")
    shuffles = [
        chunk(0, {1: small}) + chunk(1, {1: small}, CHECKSUMMED),
        chunk(0, {5: struct.pack("Q6I", 0, 1, 0, 1, 32 + len(small), 5, len(small)) + small}, LOG),
        chunk(0, {1: struct.pack("2I", len(small), 8), 2: struct.pack("2I", 0, 8)}, SCATTERED,
              records=2 * small),
        chunk(0, {3: external}, external=b"value"),
        chunk(0, {4: b"key"}, FRAGMENT, metadata_size=3)
        + chunk(1, {4: b"value"}, FRAGMENT, messages=0, size=0),
        # The room for this message would wrap around.
        chunk(0, {4: b"key"}, FRAGMENT, metadata_size=3, size=2**64 - 60)
        + chunk(1, {4: bytes(4096)}, FRAGMENT, messages=0, size=0),
    ]
    seeds = [
        bytes([CHUNKS | options]) + shuffle
        for shuffle in shuffles
        for options in (SHARED_LANES, SHARED_LANES | SPILLED)
    ]
    seeds += [
        PACKET + struct.pack("Q2BHI4Q2I8s", 0, kind, 0, 3, 0, 1, 2, 8, 64, 0, 1, b"notice")
        for kind in range(1, 8)
    ]
    seeds += [
        FRAME + struct.pack("Ii4IQ96s16s", kind, -1, 7, 0, 4, 1, 0, b"8 partitions", b"shuffle")
        for kind in range(1, 5)
    ]
    return seeds


def params() -> list[bytes]:
    return [
        b"-9223372036854775808",
        b"16777215.5TiB",
        b"Enabled",
        b"\xef\xbb\xbf# a comment\r\nmemory_limit = 1.5G # another\n",
        b"spill_dir = \"/scratch/run #2\"\nmode='auto'\n\nno value\n",
    ]


def table() -> list[bytes]:
    """A column of each layout (shuffler/table/arrow/schema.c and format/message.h)."""

    def field(form: str, *below: bytes, is_dictionary: bool = False) -> bytes:
        header = struct.pack("4Q", 2, len(below) - is_dictionary, is_dictionary, 0)
        return header + f"{form}\0c{len(form)}\0".encode() + b"".join(below)

    def array(length: int, values: bytes = b"", data: bytes = b"", validity: bytes = b"") -> tuple:
        buffers = b"".join(part + bytes(-len(part) % 16) for part in (validity, values, data))
        return struct.pack("2Q", length | bool(validity) << 63, len(data)), buffers

    def message(index: int, *arrays: tuple) -> bytes:
        return struct.pack("2I", index, 0) + b"".join(b"".join(parts) for parts in zip(*arrays))

    def ints(*numbers: int, code: str = "i") -> bytes:
        return struct.pack(f"{len(numbers)}{code}", *numbers)

    text, words = field("u"), array(3, ints(0, 1, 1, 40), b"a" + b"b" * 39, b"\x05")
    views = ints(2) + b"ab" + bytes(10) + ints(20) + b"cccc" + ints(0, 1) + bytes(16)
    columns = [
        (field("n"), [array(3)]),
        (field("b"), [array(3, b"\x06", validity=b"\x03")]),
        (field("e"), [array(3, ints(0x3C00, 1, 0x7C01, code="h"))]),
        (field("d:30,2"), [array(3, ints(150, 0, -1, -1, 7, 7, code="q"))]),
        (field("tsn:UTC"), [array(3, ints(-1, 0, 1 << 60, code="q"))]),
        (text, [words]),
        (field("Z"), [array(3, ints(0, 2, 2, 3, code="q"), b"xyz")]),
        (field("vu"), [array(3, views, b"c" * 21, b"\x03")]),
        (field("+l", text), [array(3, ints(0, 2, 2, 3)), words]),
        (field("+vl", text), [array(3, ints(1, 0, 0), ints(2, 3, 0)), words]),
        (field("+w:1", field("+s", text)), [array(3), array(3, validity=b"\x06"), words]),
        (field("+us:4,9", text, field("n")), [array(3, b"\4\x09\4"), words, array(3)]),
        (field("+ud:0,1", text, text), [array(3, b"\1\0\1", ints(0, 2, 2)), words, words]),
        (field("+r", field("s"), text), [array(3), array(3, ints(1, 3, 4, code="h")), words]),
    ]
    tables = [[field("+s", column), *[message(0, array(3), *arrays)] * 2] for column, arrays in columns]

    encoded, indices = field("c", text, is_dictionary=True), array(3, b"\2\0\2")
    rows = message(0, array(3), indices)
    tables.append([field("+s", encoded), message(2, words), rows, message(2, words), rows])
    nested = field("+s", field("C", field("+s", encoded), is_dictionary=True))
    tables.append([nested, message(4, words), message(2, array(3), indices), rows])
    return [
        bytes([options]) + b"".join(struct.pack("H", len(piece)) + piece for piece in pieces)
        for pieces in tables for options in (0, 1)
    ]


def ticket() -> list[bytes]:
    """The frames are those of mca/bootstrap/tcp/wire.h."""

    def frame(number: int, body: bytes) -> bytes:
        return struct.pack("2I", 0x46520000 + number, len(body)) + body

    secret = b"0123456789abcdef"
    hello = frame(1, struct.pack("16s32s3i16s2H", secret, b"0.1.0", 1, 4, 9, b"", 80, 0))
    entry = struct.pack("3I", 2, 3, 5) + b"keyvalue"
    return [
        b"faro/127.0.0.1/40123/4/" + b"0f" * 16,
        b" faro/2001:db8::1/65535/2147483647/" + b"a9" * 16 + b"\r\n",
        hello + frame(3, b"") + frame(6, 2 * entry),
        frame(2, bytes(20)) + frame(5, struct.pack("i", -9) + b"late") + frame(8, bytes(4)),
    ]


def csv() -> list[bytes]:
    texts = [
        b'a,b,c\r\n1,"x,""y""\n2,3",z\r\n\r\n4,5,6',
        b'\xef\xbb\xbf"a"\tb\n1\t2\n' + b'"' + b"long\n" * 30 + b'"\t3\n',
        b'sep=;\ra;b\r1;2\r3;"open',
        b'a,b,c\r\n1,2,5" wide\r\n2,"closed"more,\xff\r  \n',
        b"A title\n\n A , B \n1,2\n3\n",
        b'##c\n#a\tb\n1\t"\n2\t"\n',
        b'a, b\n1, "x\\", y",\n\xef\xbb\xbfa, b\n',
    ]
    choices = (0x80, 4, 0x223, 0x139, 0x260, 0x7121)
    return [struct.pack("<HB", choice, 128) + text for text in texts for choice in choices]


def main() -> None:
    target, folder = sys.argv[1:]
    Path(folder).mkdir(parents=True, exist_ok=True)
    makers = {"csv": csv, "params": params, "table": table, "ticket": ticket, "wire": wire}
    for number, seed in enumerate(makers[target]()):
        Path(folder, f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    main()
