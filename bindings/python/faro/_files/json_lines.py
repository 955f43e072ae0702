"""Reading JSON Lines. A first pass finds the types, since the last line may bring a new column."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from typing import NoReturn

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from faro._errors import InputError
from faro._files.pieces import Piece
from faro._files.schemas import map_leaves, unify
from faro._files.sources import Source

_SPAN_SIZE = 4 << 20
_BLOCK_SIZE = 1 << 20
_EXACT_IN_A_DOUBLE = 2**53


def divide(source: Source) -> list[range | None]:
    if source.is_compressed or not source.encoding.startswith("utf-8"):
        return [None]
    return [range(start, start + _SPAN_SIZE) for start in range(0, source.size, _SPAN_SIZE)]


def survey(source: Source, span: range | None) -> list[Piece]:
    schemas: dict[str, pa.Schema] = {}
    weight = 0
    for offset, block in _blocks(source, span):
        # pyarrow takes text that looks like a date for one. Text stays text.
        schema = pa.schema(
            map_leaves(field, lambda leaf: pa.string() if pa.types.is_timestamp(leaf) else leaf)
            for field in _parse(source, offset, block, None).schema
        )
        if schema not in schemas.values():
            schemas[f"the lines from byte {offset}"] = schema
        weight += len(block)
    return [Piece(source, unify(schemas), span, weight)] if schemas else []


def read(piece: Piece, batch_size: int) -> Iterator[tuple[pa.RecordBatch, float]]:
    done = 0
    for offset, block in _blocks(piece.source, piece.span):
        table = _parse(piece.source, offset, block, piece.schema)
        table.validate(full=True)
        if any(_has_huge_double(column.combine_chunks()) for column in table.columns):
            _check_integers(piece.source, offset, block, table)
        for batch in table.to_batches():
            yield batch, done / piece.weight
        done += len(block)


def _open(source: Source) -> pa.NativeFile:
    stream = pa.input_stream(source.path)
    if source.encoding.startswith("utf-8"):
        return stream
    return pa.transcoding_input_stream(stream, source.encoding, "utf-8")


def _blocks(source: Source, span: range | None) -> Iterator[tuple[int, bytes]]:
    """Whole lines with their offset. A span has the lines that start within it."""
    if span is None:
        yield from _blocks_of_stream(source)
        return
    with open(source.path, "rb") as file:
        if span.start > 0:
            file.seek(span.start - 1)
            file.readline(len(span) + 1)
        while (offset := file.tell()) < min(span.stop, source.size):
            block = file.read(min(_BLOCK_SIZE, span.stop - offset))
            if not block:
                return
            if not block.endswith(b"\n"):
                block += file.readline()
            if not block.isspace():
                yield offset, block


def _blocks_of_stream(source: Source) -> Iterator[tuple[int, bytes]]:
    offset = 0
    pending = bytearray()
    with _open(source) as stream:
        while True:
            more = stream.read(_BLOCK_SIZE)
            pending += more
            end = pending.rfind(b"\n", len(pending) - len(more)) + 1 if more else len(pending)
            if pending[:end].strip():
                yield offset, bytes(pending[:end])
            if not more:
                return
            del pending[:end]
            offset += end


def _parse(source: Source, offset: int, block: bytes, schema: pa.Schema | None) -> pa.Table:
    # Files that were joined have a byte-order mark each.
    block = block.replace(b"\n" + codecs.BOM_UTF8, b"\n")
    try:
        return pyarrow.json.read_json(
            pa.BufferReader(block),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema),
        )
    except pa.ArrowInvalid as error:
        fault = _find_fault(block, str(error))
        if fault is None:
            raise
        row, problem = fault
        raise InputError(f"line {_line_of_row(source, offset, block, row)}: {problem}") from error


def _find_fault(block: bytes, message: str) -> tuple[int, str] | None:
    """The row and its problem. pyarrow's message has a row only for some, as a changed type."""
    for row, line in enumerate(_rows(block)):
        try:
            record = json.loads(line, parse_constant=_refuse_constant)
            if not isinstance(record, dict):
                return row, "it is not a JSON object"
            json.dumps(record, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            return row, "a string has half of a surrogate pair, which is no character"
        except json.JSONDecodeError as error:
            return row, f"it is not one JSON object: {error.msg} at column {error.pos + 1}"
        except ValueError as error:
            return row, str(error)
    place = re.fullmatch(r"(.*) in row (\d+)", message, re.DOTALL)
    return None if place is None else (int(place[2]), place[1])


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"JSON has no {name}; write null")


def _rows(block: bytes) -> Iterator[bytes]:
    return (line for line in block.split(b"\n") if line.strip())


def _line_of_row(source: Source, offset: int, block: bytes, row: int) -> int:
    line = 1
    with _open(source) as stream:
        for start in range(0, offset, _BLOCK_SIZE):
            line += stream.read(min(_BLOCK_SIZE, offset - start)).count(b"\n")
    rows = [number for number, text in enumerate(block.split(b"\n")) if text.strip()]
    return line + rows[min(row, len(rows) - 1)]


def _has_huge_double(array: pa.Array) -> bool:
    if pa.types.is_struct(array.type):
        return any(map(_has_huge_double, array.flatten()))
    if pa.types.is_list(array.type):
        return _has_huge_double(array.flatten())
    if not pa.types.is_floating(array.type):
        return False
    return bool((pc.max(pc.abs(array)).as_py() or 0) >= _EXACT_IN_A_DOUBLE)


def _check_integers(source: Source, offset: int, block: bytes, table: pa.Table) -> None:
    """pyarrow rounds an integer that is beyond int64, or shares its column with fractions."""
    for row, (line, parsed) in enumerate(zip(_rows(block), table.to_pylist(), strict=True)):
        for column, written in json.loads(line).items():
            for integer in _rounded(written, parsed[column]):
                raise InputError(
                    f"line {_line_of_row(source, offset, block, row)}: the column {column!r} needs "
                    f"floating point, which would round {integer}; write such numbers in quotes"
                )


def _rounded(written: object, parsed: object) -> Iterator[int]:
    if isinstance(written, dict) and isinstance(parsed, dict):
        for name, value in written.items():
            yield from _rounded(value, parsed[name])
    elif isinstance(written, list) and isinstance(parsed, list):
        for pair in zip(written, parsed, strict=True):
            yield from _rounded(*pair)
    elif isinstance(written, int) and written != parsed:
        yield written
