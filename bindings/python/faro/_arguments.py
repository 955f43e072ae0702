"""Checking what the program passes, and putting it in the extension module's terms."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Mapping
from typing import Literal, Protocol

from faro import _native
from faro._errors import InvalidError

Params = Mapping[str, str | int | float | os.PathLike[str]]
Rule = Literal["faro", "iceberg"]

MAX_INT = 2**31 - 1
MAX_PARTITIONS = 2**32 - 1
NO_KEY: tuple[tuple[bytes, ...], int] = (), _native.FARO_TABLE_RULE_FARO
_RULES = {"faro": _native.FARO_TABLE_RULE_FARO, "iceberg": _native.FARO_TABLE_RULE_ICEBERG}


class ArrowStream(Protocol):
    """A table or a reader of pyarrow, Polars, pandas, DuckDB or any other Arrow library."""

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...


def integer(name: str, value: int, least: int, most: int = MAX_INT) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value <= most:
        raise InvalidError(f"{name} must be an integer from {least} to {most}, not {value!r}")
    return operator.index(value)


def c_string(name: str, value: str) -> bytes:
    if not isinstance(value, str) or "\0" in value:
        raise InvalidError(f"{name} must be a string with no NUL in it, not {value!r}")
    return value.encode(errors="surrogateescape")


def settings(params: Params | None) -> tuple[bytes, ...]:
    """Each parameter's name, and then its value."""
    words = []
    for name, value in (params or {}).items():
        text = str(int(value) if isinstance(value, bool) else value)
        words += [c_string("a parameter's name", name), c_string(name, text)]
    return tuple(words)


def key_names(on: str | Iterable[str]) -> list[str]:
    names = list(on) if isinstance(on, Iterable) and not isinstance(on, str) else [on]
    if not names:
        raise InvalidError("on= must name at least one column")
    return names


def keys_and_rule(
    on: str | Iterable[str] | None, rule: Rule, partition_column: str | None = None
) -> tuple[tuple[bytes, ...], int]:
    if rule not in _RULES:
        raise InvalidError(f"the rule must be 'faro' or 'iceberg', not {rule!r}")
    if on is not None and partition_column is None:
        return tuple(c_string("a key", name) for name in key_names(on)), _RULES[rule]
    if on is None and partition_column is not None and rule == "faro":
        return (c_string("partition_column", partition_column),), _native.FARO_TABLE_RULE_COLUMN
    raise InvalidError("give either on=, with any rule, or partition_column=")
