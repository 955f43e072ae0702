"""Runs faro_shuffle, and works out what it should write with a reader that shares no code with it."""

from __future__ import annotations

import csv
import ctypes
import functools
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any, Iterator, Sequence

import tap

TOOL = str(tap.BUILDDIR / "faro_shuffle")
LIBS = tap.BUILDDIR / ".libs"
LAUNCHED_ENGINES = [engine for engine in tap.ENGINES if engine != "self"]
OUT = Path("out")

_xxhash = ctypes.CDLL("libxxhash.so.0")
_xxhash.XXH3_64bits.restype = ctypes.c_uint64
_xxhash.XXH3_64bits.argtypes = [ctypes.c_char_p, ctypes.c_size_t]
csv.field_size_limit(1 << 30)
COMPRESSORS = ["gzip", "zstd", "xz", "bzip2", "lz4"]


def partition_of(key: bytes, partitions: int) -> int:
    return int(_xxhash.XXH3_64bits(key, len(key))) % partitions


def read_records(data: bytes, delimiter: str = ",") -> Iterator[tuple[bytes, list[bytes]]]:
    """Each record that is not blank: its bytes, and its fields."""
    taken: list[bytes] = []

    def lines() -> Iterator[str]:
        for line in re.findall(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", data):
            taken.append(line)
            yield line.decode("latin-1")

    for row in csv.reader(lines(), delimiter=delimiter):
        if row:
            yield b"".join(taken), [field.encode("latin-1") for field in row]
        taken.clear()


def expected_parts(
    data: bytes, columns: Sequence[int], partitions: int, header: bool = True, delimiter: str = ","
) -> list[bytes]:
    """`columns` count from 1."""
    records = list(read_records(data, delimiter))
    found = re.search(rb"(\r\n|\r|\n)\Z", records[0][0])
    line_end = found.group() if found else b"\n"
    if not records[-1][0].endswith((b"\r", b"\n")):
        records[-1] = (records[-1][0] + line_end, records[-1][1])
    parts = [[records[0][0]] if header else [] for _ in range(partitions)]
    for raw, fields in records[header:]:
        key = b"\x1f".join(fields[column - 1] for column in columns)
        parts[partition_of(key, partitions)].append(raw)
    return [b"".join(part) for part in parts]


def table(rows: int, first: int = 0) -> bytes:
    """A clean file, whose key is `city`, column 2."""
    body = (f'{n},city {n * 7 % 101},"note, {n}"\n' for n in range(first, first + rows))
    return ("id,city,note\n" + "".join(body)).encode()


def compress(program: str, data: bytes, *flags: str) -> bytes:
    if not shutil.which(program):
        raise tap.Skip(f"the {program} program is missing")
    return subprocess.run([program, "-c", *flags], input=data, capture_output=True, check=True).stdout


def unless_unbuilt(done: subprocess.CompletedProcess[str]) -> subprocess.CompletedProcess[str]:
    if "was built without" in done.stderr:
        raise tap.Skip(done.stderr.strip())
    return done


def rows_of(data: bytes) -> bytes:
    return data.split(b"\n", 1)[1]


def write(name: str, data: bytes) -> str:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data)
    return name


def command(*arguments: object) -> list[str]:
    return [TOOL, "-o", str(OUT), *map(str, arguments)]


def run(*arguments: object, **job: Any) -> subprocess.CompletedProcess[str]:
    """Takes the keywords of tap.run."""
    if job:
        return tap.run(command(*arguments), **job)
    return _run_unwrapped([], arguments)


def _run_unwrapped(prefix: list[str], arguments: Sequence[object]) -> subprocess.CompletedProcess[str]:
    """Libtool's wrapper costs more than a small run does, and there are hundreds of those."""
    path = os.pathsep.join(filter(None, [str(LIBS), os.environ.get("LD_LIBRARY_PATH")]))
    return tap.run([*prefix, LIBS / "faro_shuffle", *command(*arguments)[1:]],
                   env={"LD_LIBRARY_PATH": path})


def run_in_shell(script: str, *arguments: object, **job: Any) -> subprocess.CompletedProcess[str]:
    """In `script`, "$@" is the command."""
    return tap.run(["sh", "-c", script, "sh", *command(*arguments)], **job)


def run_traced(options: str, *arguments: object) -> subprocess.CompletedProcess[str]:
    """Under strace, which writes the file `trace`."""
    if not _can_trace():
        raise tap.Skip("strace is missing, or may not trace")
    script = f'ASAN_OPTIONS=detect_leaks=0 strace -y -o trace {options} "$@"'
    return _run_unwrapped(["sh", "-c", script, "sh"], arguments)


@functools.cache
def _can_trace() -> bool:
    return shutil.which("strace") is not None and tap.run(["strace", "true"]).returncode == 0


def snapshot() -> dict[Path, bytes | None]:
    return {path: path.read_bytes() if path.is_file() else None for path in OUT.rglob("*")}


def read_parts(extension: str = "csv") -> list[bytes]:
    """The folder must hold a complete output and nothing else."""
    names = sorted(os.listdir(OUT))
    parts = [f"part-{number:05}.{extension}" for number in range(len(names) - 1)]
    assert names == ["_SUCCESS", *parts], names
    return [(OUT / name).read_bytes() for name in parts]


def take_parts(done: subprocess.CompletedProcess[str], extension: str = "csv") -> list[bytes]:
    """The output of a run that must have succeeded, which is then removed."""
    assert done.returncode == 0, done
    parts = read_parts(extension)
    shutil.rmtree(OUT)
    return parts


def notes_of(done: subprocess.CompletedProcess[str]) -> list[str]:
    return re.findall(r"^faro_shuffle: note: (.*)", done.stderr, re.MULTILINE)


def assert_says(done: subprocess.CompletedProcess[str], *words: str) -> None:
    """The run failed, with one message, which has all the words."""
    messages = re.findall(r"^faro_shuffle: (?!note:).*", done.stderr, re.MULTILINE)
    assert done.returncode not in (0, 124) and len(messages) == 1, done
    assert "Sanitizer" not in done.stderr and "runtime error" not in done.stderr, done.stderr
    assert all(word in messages[0] for word in words), (words, messages[0])


def assert_refused(done: subprocess.CompletedProcess[str], *words: str) -> None:
    """The same, and it left nothing behind."""
    assert_says(done, *words)
    assert not OUT.exists(), list(OUT.rglob("*"))
