"""Finding the input files, their formats, and the columns that a Hive tree keeps in its paths."""

from __future__ import annotations

import codecs
import enum
import itertools
import json
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from faro._errors import InputError

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_HEAD_SIZE = 4096


class Format(enum.Enum):
    PARQUET = enum.auto()
    ARROW_FILE = enum.auto()
    ARROW_STREAM = enum.auto()
    JSON_LINES = enum.auto()


_MAGIC = {
    b"PAR1": Format.PARQUET,
    b"ARROW1": Format.ARROW_FILE,
    b"\xff\xff\xff\xff": Format.ARROW_STREAM,
}


@dataclass(frozen=True)
class Source:
    """One input file."""

    path: str
    format: Format
    size: int
    modified_ns: int
    hive_values: dict[str, str | None]
    encoding: str
    is_compressed: bool

    def check_unchanged(self) -> None:
        now = os.stat(self.path)
        if (now.st_size, now.st_mtime_ns) != (self.size, self.modified_ns):
            raise InputError("it changed while it was being read, or differs between the hosts")


def find_sources(inputs: Iterable[Path], output: Path) -> list[Source]:
    """Lists the files in order. The output folder is left out of any tree that contains it."""
    sources = []
    for top in inputs:
        if str(top) == "-":
            raise InputError("standard input cannot be read twice; save it to a file first")
        files = list(_walk(top, output.resolve(), ())) if top.is_dir() else [top]
        if not files:
            raise InputError(f"{top}: the folder has no files to read")
        base = top if top.is_dir() else top.parent
        above = list(itertools.takewhile(lambda name: "=" in name, reversed(base.parts)))[::-1]
        for path in files:
            sources.append(_describe(path, [*above, *path.parent.relative_to(base).parts]))
    return sources


def _walk(folder: Path, output: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
    real = folder.resolve()
    if real in ancestors:
        raise InputError(f"{folder}: the link leads back to a folder that contains it")
    if (folder / "_delta_log").is_dir() or any(folder.glob("metadata/*.metadata.json")):
        raise InputError(
            f"{folder}: this is a Delta Lake or Iceberg table, whose files may hold deleted rows; "
            "read it with that format's library, and pass the result to Context.shuffle"
        )
    for path in sorted(folder.iterdir(), key=os.fsencode):
        is_folder = path.is_dir()
        is_hive_folder = is_folder and "=" in path.name
        if path.name.startswith(".") or (path.name.startswith("_") and not is_hive_folder):
            continue
        if not is_folder:
            yield path
        elif path.resolve() != output:
            yield from _walk(path, output, (*ancestors, real))


def _describe(path: Path, folders: Sequence[str]) -> Source:
    facts = path.stat()
    if not stat.S_ISREG(facts.st_mode):
        raise InputError(
            f"{path}: a pipe or a device cannot be read twice; save it to a file first"
        )
    try:
        # Names such as x.parquet.gz often tell only the codec of the pages.
        with path.open("rb") as file:
            is_columnar = file.read(max(map(len, _MAGIC))).startswith(tuple(_MAGIC))
        with pa.input_stream(str(path), None if is_columnar else "detect") as stream:
            is_compressed = isinstance(stream, pa.CompressedInputStream)
            head = stream.read(_HEAD_SIZE)
        hive_values = _hive_values(folders)
    except UnicodeError as error:
        raise InputError(f"{path}: its name, or a value that it escapes, is not UTF-8") from error
    except OSError as error:
        raise InputError(f"{path}: {error}") from error
    encoding = json.detect_encoding(head)
    return Source(
        path=str(path),
        format=_recognise(path, head, encoding, is_compressed),
        size=facts.st_size,
        modified_ns=facts.st_mtime_ns,
        hive_values=hive_values,
        encoding=encoding,
        is_compressed=is_compressed,
    )


def _recognise(path: Path, head: bytes, encoding: str, is_compressed: bool) -> Format:
    for magic, format in _MAGIC.items():
        if not head.startswith(magic):
            continue
        if is_compressed:
            raise InputError(f"{path}: Parquet and Arrow files must be decompressed first")
        return format
    if not head and path.suffix in (".parquet", ".arrow", ".feather"):
        raise InputError(f"{path}: the file is empty, so it was not written completely")
    text = codecs.decode(head, encoding, errors="replace").lstrip()
    first = text[:1]
    if first in ("{", ""):
        return Format.JSON_LINES
    if first == "[":
        raise InputError(
            f"{path}: this is a JSON array, and not one object a line; `jq -c '.[]'` converts it"
        )
    raise InputError(
        f"{path}: it starts with {text[:20]!r}, so it is not Parquet, Arrow IPC or JSON Lines; "
        "faro_shuffle takes CSV and text"
    )


def _hive_values(folders: Sequence[str]) -> dict[str, str | None]:
    pairs = (name.partition("=") for name in folders)
    return {
        unquote(column): None if value == _HIVE_NULL else unquote(value, errors="strict")
        for column, equals, value in pairs
        if column and equals
    }
