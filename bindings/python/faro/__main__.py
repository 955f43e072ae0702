"""The command `python -m faro`, which repartitions Parquet, Arrow IPC and JSON Lines files."""

from __future__ import annotations

import argparse
import csv
import signal
import sys
import time
from collections.abc import Callable
from types import FrameType

import faro
from faro._repartition import CODECS, MAX_PARTITIONS, MAX_THREADS

_NAME = "python -m faro"

_DESCRIPTION = """\
Repartitions files by key, into DIR/part-NNNNN.parquet: all rows with one key end up in one
file, in their input order. An INPUT is a file, a folder or a Hive tree, of Parquet, Arrow IPC
or JSON Lines. For CSV and text there is faro_shuffle."""

_EXAMPLES = f"""\
examples:
  {_NAME} -k customer -p 16 -o by_customer orders.parquet
  {_NAME} -k country,city -p 256 -o out --compression zstd --mca memory_limit 2G exports/
  mpirun -n 32 {_NAME} -k id -p 1024 --rule iceberg -o out events/"""


class _Signalled(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.number = number


def _count(most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isascii() and text.isdigit() and 1 <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"it takes a number from 1 to {most}, not {text!r}")
        return int(text)

    return parse


def _key(text: str) -> list[str]:
    try:
        names = next(csv.reader([text], strict=True))
    except csv.Error as error:
        raise argparse.ArgumentTypeError(f"{text!r}: {error}") from error
    if not names:
        raise argparse.ArgumentTypeError("it takes at least one column")
    return names


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog=_NAME,
        usage="[mpirun -n N] %(prog)s -k KEY -p PARTITIONS -o DIR [OPTION]... INPUT...",
        description=_DESCRIPTION,
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="a file or a folder")
    add(
        "-k",
        "--key",
        required=True,
        type=_key,
        action="extend",
        help="column names or numbers from 1, separated by commas",
    )
    add(
        "-p",
        "--partitions",
        required=True,
        type=_count(MAX_PARTITIONS),
        metavar="N",
        help="how many parts to write",
    )
    add("-o", "--output", required=True, metavar="DIR", help="where; _SUCCESS comes last")
    add("--overwrite", action="store_true", help="replace the parts in DIR, once all are complete")
    add("--sync", action="store_true", help="make the parts durable before _SUCCESS")
    add("--format", choices=CODECS, default="parquet", help="of the parts (default: parquet)")
    add(
        "--compression",
        type=str.lower,
        choices=CODECS["parquet"],
        help="by default snappy for Parquet, and none for Arrow, which also has zstd and lz4",
    )
    add("--rule", choices=("faro", "iceberg"), default="faro", help="from key to partition")
    add(
        "-j",
        "--threads",
        type=_count(MAX_THREADS),
        metavar="N",
        help="ranks to run with no launcher (default: one for each core)",
    )
    add(
        "--mca",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="set a parameter, such as memory_limit or spill_dir",
    )
    add("-q", "--quiet", action="store_true", help="no progress bar and no summary")
    add("--version", action="version", version=f"Faro {faro.__version__}")
    arguments = parser.parse_intermixed_args()
    if arguments.compression not in (None, *CODECS[arguments.format]):
        parser.error(f"--format {arguments.format} cannot use {arguments.compression}")
    return arguments


def _stop(number: int, frame: FrameType | None) -> None:
    raise _Signalled(number)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _print_summary(summary: faro.Summary, partitions: int, output: str, seconds: float) -> None:
    lines = [
        f"{_counted(summary.rows, 'row')}, {summary.bytes} bytes, "
        f"into {_counted(partitions, 'partition')} in {output}",
        f"{seconds:.2f} s on {_counted(summary.ranks, 'rank')} ({summary.components})",
    ]
    if summary.rows > 0:
        skew = summary.largest_part_rows * partitions / summary.rows
        largest = _counted(summary.largest_part_rows, "row")
        lines.append(f"the largest partition has {largest} ({skew:.2f}x the mean)")
    print(*lines, sep="\n", file=sys.stderr)


def main() -> int:
    arguments = _parse_arguments()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _stop)
    # pyarrow would import NumPy, which nothing here uses, and which is half of the start-up time.
    sys.modules.setdefault("numpy", None)  # type: ignore[arg-type]
    start = time.monotonic()
    try:
        summary = faro.repartition(
            arguments.inputs,
            arguments.output,
            on=arguments.key,
            partitions=arguments.partitions,
            rule=arguments.rule,
            format=arguments.format,
            compression=arguments.compression,
            overwrite=arguments.overwrite,
            sync=arguments.sync,
            progress=not arguments.quiet,
            threads=arguments.threads,
            params=dict(arguments.mca),
        )
    except (faro.Error, ImportError) as error:
        if isinstance(error, ImportError) or not error._is_repeat:
            print(f"{_NAME}: {error}", file=sys.stderr)
        return 1
    except _Signalled as signalled:
        # Dying of the signal is what shells expect.
        signal.signal(signalled.number, signal.SIG_DFL)
        signal.raise_signal(signalled.number)
        return 1
    if summary.rank == 0 and not arguments.quiet:
        _print_summary(summary, arguments.partitions, arguments.output, time.monotonic() - start)
    return 0


if __name__ == "__main__":
    sys.exit(main())
