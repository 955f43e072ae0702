"""`faro.repartition`, which checks its arguments and starts the ranks."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from faro import _arguments, _native
from faro._arguments import Params, Rule
from faro._context import Context
from faro._errors import InvalidError, naming_packages

PathName = str | os.PathLike[str]
OutputFormat = Literal["parquet", "arrow"]

MAX_PARTITIONS = 1 << 24
MAX_THREADS = 1024
# The first of each is the default.
CODECS = {
    "parquet": ("snappy", "zstd", "lz4", "gzip", "brotli", "none"),
    "arrow": ("none", "zstd", "lz4"),
}


@dataclass(frozen=True)
class Summary:
    """What `repartition` did. Every rank gets the same, but for `rank`."""

    __module__ = "faro"

    rows: int
    bytes: int
    """The size of all the parts."""
    largest_part_rows: int
    rank: int
    ranks: int
    components: str


@dataclass(frozen=True)
class Request:
    inputs: tuple[Path, ...]
    output: Path
    keys: tuple[str, ...]
    partitions: int
    rule: Rule
    format: OutputFormat
    compression: str
    overwrite: bool
    sync: bool
    progress: bool


def repartition(
    inputs: PathName | Iterable[PathName],
    output: PathName,
    on: str | Iterable[str],
    partitions: int,
    *,
    rule: Rule = "faro",
    format: OutputFormat = "parquet",
    compression: str | None = None,
    overwrite: bool = False,
    sync: bool = False,
    progress: bool = True,
    threads: int | None = None,
    params: Params | None = None,
    context: Context | None = None,
) -> Summary:
    """Repartitions files by key, into `output`/part-00000.parquet and so on, and then _SUCCESS.

    The inputs are files, folders or Hive trees of Parquet, Arrow IPC or JSON Lines. The output is
    complete or absent. `progress` shows a bar if standard error is a terminal.

    It is collective over the ranks of `context`. Without one it joins the launcher's job, or else
    runs `threads` ranks, by default one for each core.
    """
    names = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not names or not all(map(os.fspath, [*names, output])):
        raise InvalidError("there must be an input and an output, and no name may be empty")
    if context is not None and (threads is not None or params is not None):
        raise InvalidError("threads= and params= are for a new job, and cannot go with context=")
    request = Request(
        inputs=tuple(map(Path, names)),
        output=Path(output),
        keys=tuple(_arguments.key_names(on)),
        partitions=_arguments.integer("partitions", partitions, 1, MAX_PARTITIONS),
        rule=rule,
        format=format,
        compression=_codec(format, compression),
        overwrite=overwrite,
        sync=sync,
        progress=progress,
    )
    _arguments.keys_and_rule(request.keys, rule)

    with naming_packages():
        from faro._files.job import Job  # It needs pyarrow, which is optional.

    job = Job(request)
    if context is not None:
        return job.run(context)
    summaries: list[Summary] = []
    _native.context_run(
        _arguments.settings(params),
        0 if threads is None else _arguments.integer("threads", threads, 1, MAX_THREADS),
        lambda handle: summaries.append(job.run(Context(handle))),
    )
    return min(summaries, key=lambda summary: summary.rank)


def _codec(format: OutputFormat, compression: str | None) -> str:
    if format not in CODECS:
        raise InvalidError(f"the format must be 'parquet' or 'arrow', not {format!r}")
    codecs = CODECS[format]
    codec = codecs[0] if compression is None else compression.lower()
    if codec not in codecs:
        raise InvalidError(
            f"the compression of {format} must be one of {', '.join(codecs)}, not {compression!r}"
        )
    return codec
