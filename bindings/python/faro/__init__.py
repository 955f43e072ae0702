"""Faro shuffles Arrow tables between the processes of a job.

    with faro.init() as ctx:
        for number, part in ctx.shuffle(table, on="key", partitions=64).items():
            rows = pyarrow.table(part)

`faro.repartition` does the same for files, and `faro.dask.shuffle` for a Dask DataFrame.
"""

from __future__ import annotations

import importlib
from types import ModuleType

from faro._errors import (
    CancelledError,
    CommunicationError,
    Error,
    InputError,
    InvalidError,
    LimitError,
    MismatchError,
    StateError,
    SystemCallError,
    naming_packages,
)

with naming_packages():
    from faro._native import VERSION as __version__

from faro._context import Context, Ticket, init
from faro._repartition import Summary, repartition
from faro._stream import Batch, Stream
from faro._tables import Part, PartitionSize, Parts

__all__ = [
    "Batch",
    "CancelledError",
    "CommunicationError",
    "Context",
    "Error",
    "InputError",
    "InvalidError",
    "LimitError",
    "MismatchError",
    "Part",
    "PartitionSize",
    "Parts",
    "StateError",
    "Stream",
    "Summary",
    "SystemCallError",
    "Ticket",
    "__version__",
    "init",
    "repartition",
]


def __getattr__(name: str) -> ModuleType:
    """`faro.dask` is imported on its first use, since Dask is optional."""
    if name != "dask":
        raise AttributeError(f"module 'faro' has no attribute {name!r}")
    return importlib.import_module("faro.dask")
