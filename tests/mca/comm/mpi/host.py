"""A program that knows Faro only through ctypes, and links no MPI: host.py LIBFARO [LIBRARY...]

It shuffles, checks what it got, and prints its rank, the job's size and the components. Each
further LIBRARY is loaded first, as if the program were linked with it.
"""

from __future__ import annotations

import ctypes
import sys
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_void_p

FOREVER = c_int64(-1)
END = 1
SIZES = (5, 300_000)


class Message(ctypes.Structure):
    _fields_ = [
        ("source", c_int),
        ("metadata", c_void_p),
        ("metadata_size", c_size_t),
        ("payload", c_void_p),
        ("payload_size", c_size_t),
        ("reserved", c_void_p * 3),
    ]


def payloads(source: int, owner: int) -> list[bytes]:
    return [bytes([source, owner]) * size for size in SIZES]


def call(faro: ctypes.CDLL, name: str, *arguments: object) -> int:
    status: int = getattr(faro, f"faro_{name}")(*arguments)
    if status < 0:
        sys.exit(f"faro_{name}: {faro.faro_error_message().decode()}")
    return status


def shuffle(faro: ctypes.CDLL, ctx: c_void_p, rank: int, size: int) -> list[bytes]:
    shuffler, reader, message = c_void_p(), c_void_p(), Message()
    call(faro, "shuffler_create", ctx, c_uint32(0), c_uint32(size), None, byref(shuffler))
    for owner in range(size):
        for data in payloads(rank, owner):
            no_metadata = (None, c_size_t(0))
            call(faro, "shuffler_insert", shuffler, owner, *no_metadata, data, c_size_t(len(data)))
    call(faro, "shuffler_insert_finished", shuffler)
    call(faro, "shuffler_wait", shuffler, FOREVER)

    received = []
    call(faro, "shuffler_extract", shuffler, c_uint32(rank), byref(reader))
    while call(faro, "reader_next", reader, byref(message)) != END:
        received.append(ctypes.string_at(message.payload, message.payload_size))
    faro.faro_reader_close(reader)
    call(faro, "shuffler_destroy", shuffler)
    return received


def main() -> None:
    for library in sys.argv[2:]:
        ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
    faro = ctypes.CDLL(sys.argv[1])
    faro.faro_error_message.restype = faro.faro_components.restype = c_char_p

    ctx = c_void_p()
    call(faro, "init", None, byref(ctx))
    rank, size = faro.faro_rank(ctx), faro.faro_size(ctx)
    expected = [data for source in range(size) for data in payloads(source, rank)]
    if shuffle(faro, ctx, rank, size) != expected:
        sys.exit(f"rank {rank} got the wrong bytes")
    sys.stdout.write(f"{rank} of {size} on {faro.faro_components(ctx).decode()}\n")
    call(faro, "finalize", ctx)


if __name__ == "__main__":
    main()
