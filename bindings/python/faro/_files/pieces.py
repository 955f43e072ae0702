"""Pieces of files, such as row groups, and sharing them out among the ranks."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from faro._errors import InputError
from faro._files.sources import Source


@dataclass(frozen=True)
class Piece:
    """What one rank reads of a file."""

    source: Source
    schema: pa.Schema
    # Row groups, record batches or bytes, by the format. None is the whole file.
    span: range | None
    # About how many bytes it has before compression.
    weight: int
    # Its columns of text that the file keeps as a small dictionary and indices.
    coded_columns: frozenset[str] = frozenset()
    # The values of the schema's last column, if that is a RangeIndex of pandas.
    index: range | None = None
    # What Parquet's INT96 timestamps are read as.
    int96_unit: str = "ns"


def keep_coded(pieces: Sequence[Piece], is_wanted: bool) -> list[Piece]:
    """Leaves only the coded columns that all pieces have, and none unless they are wanted."""
    sets = [piece.coded_columns for piece in pieces if piece.weight > 0]
    common = frozenset.intersection(*sets) if sets and is_wanted else frozenset()
    return [replace(piece, coded_columns=common) for piece in pieces]


def share_of(pieces: Sequence[Piece], rank: int, size: int) -> list[Piece]:
    """A run of consecutive pieces, so that rows keep their order at any number of ranks."""
    total = sum(piece.weight for piece in pieces) + 1
    share: list[Piece] = []
    before = 0
    for piece in pieces:
        if (before + piece.weight // 2) * size // total == rank:
            joined = _joined(share[-1], piece) if share else None
            if joined is None:
                share.append(piece)
            else:
                share[-1] = joined
        before += piece.weight
    return share


def _joined(first: Piece, second: Piece) -> Piece | None:
    """One piece for two that adjoin, so that a file's footer is read once."""
    if first.source != second.source or first.span is None or second.span is None:
        return None
    if first.span.stop != second.span.start or first.schema is not second.schema:
        return None
    span = range(first.span.start, second.span.stop)
    index = first.index
    if index is not None and second.index is not None:
        index = range(index.start, second.index.stop, index.step)
    return replace(first, span=span, weight=first.weight + second.weight, index=index)


@contextlib.contextmanager
def blaming(source: Source) -> Iterator[None]:
    """Puts the file's name in front of what goes wrong with it."""
    try:
        yield
    except (InputError, OSError, ValueError, pa.ArrowException) as error:
        raise InputError(f"{source.path}: {error}") from error
