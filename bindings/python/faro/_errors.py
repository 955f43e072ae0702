"""The exceptions, and what to install when something is missing."""

from __future__ import annotations

import contextlib
import re
import threading
from collections.abc import Iterator


class Error(Exception):
    """The base of all of Faro's failures."""

    __module__ = "faro"
    # Whether rank 0 raises the same, so that a command need not print it here.
    _is_repeat = False


class InvalidError(Error, ValueError):
    """An argument or a parameter is refused, such as an unknown column."""

    __module__ = "faro"


class InputError(Error):
    """This rank's data, or an input file, could not be read."""

    __module__ = "faro"


class MismatchError(Error):
    """The ranks differ in their schemas, keys, rules or partition counts."""

    __module__ = "faro"


class CancelledError(Error):
    """Another rank has given up the shuffle. The message says which, and why."""

    __module__ = "faro"


class CommunicationError(Error):
    """A rank has died, or the transport has failed. The context can only be closed."""

    __module__ = "faro"


class LimitError(Error):
    """Something does not fit in memory, or is past one of Faro's limits."""

    __module__ = "faro"


class StateError(Error):
    """The context is closed, or the part has been read."""

    __module__ = "faro"


class SystemCallError(Error, OSError):
    """A system call has failed, as on a full disk."""

    __module__ = "faro"


# By Debian's names. The development packages do not change theirs from release to release.
_SYSTEM_PACKAGES = {
    "libhwloc": "libhwloc-dev",
    "libxxhash": "libxxhash-dev",
    "libmpi": "libopenmpi-dev",
    "libmpich": "libmpich-dev",
    "libpmix": "libpmix-dev",
    "libfabric": "libfabric-dev",
    **dict.fromkeys(("libucm", "libucp", "libucs", "libuct"), "libucx-dev"),
}

_EXTRAS = {"pyarrow": "arrow", "dask": "dask", "distributed": "dask", "pandas": "dask"}


def _with_packages(message: str) -> str:
    libraries = re.findall(r"(lib\w+)\.so[.\d]*: cannot open shared object file", message)
    packages = sorted({_SYSTEM_PACKAGES[name] for name in libraries if name in _SYSTEM_PACKAGES})
    if not packages:
        return message
    return f"{message}\nOn Debian and Ubuntu, run: apt-get install {' '.join(packages)}"


@contextlib.contextmanager
def naming_packages() -> Iterator[None]:
    """Adds to a failed import the package that would mend it."""
    try:
        yield
    except ModuleNotFoundError as error:
        extra = _EXTRAS.get((error.name or "").partition(".")[0])
        if extra is None:
            raise
        message = f"{error}; it comes with the extra faro-shuffle[{extra}]"
        raise ModuleNotFoundError(message, name=error.name) from None
    except ImportError as error:
        raise ImportError(_with_packages(str(error)), name=error.name, path=error.path) from None


def from_status(status: int, message: str) -> Error:
    """The exception for a status of the C library. The extension module calls it."""
    from faro import _native  # This module must load even if that one cannot.

    kinds: dict[int, type[Error]] = {
        _native.FARO_ERR_INVALID: InvalidError,
        _native.FARO_ERR_NOT_FOUND: InvalidError,
        _native.FARO_ERR_EXISTS: InvalidError,
        _native.FARO_ERR_NOT_SUPPORTED: InvalidError,
        _native.FARO_ERR_STATE: StateError,
        _native.FARO_ERR_NO_MEMORY: LimitError,
        _native.FARO_ERR_LIMIT: LimitError,
        _native.FARO_ERR_CANCELLED: CancelledError,
        _native.FARO_ERR_TIMEOUT: CommunicationError,
        _native.FARO_ERR_PEER_LOST: CommunicationError,
        _native.FARO_ERR_TRANSPORT: CommunicationError,
        _native.FARO_ERR_SYSTEM: SystemCallError,
        _native.FARO_ERR_MISMATCH: MismatchError,
    }
    return kinds.get(status, Error)(_with_packages(message))


_pending = threading.local()


@contextlib.contextmanager
def keeping_interruptions() -> Iterator[None]:
    """For code that feeds a stream. `from_input` then gives what a signal's handler raised."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit) as interruption:
        _pending.interruption = interruption
        raise


def from_input(status: int, message: str) -> BaseException:
    """The exception for a stream that has failed. The extension module calls it.

    Arrow's interface carries only text. When Python code feeds the stream, pyarrow's text has a
    traceback, whose last line is the exception.
    """
    interruption: BaseException | None = vars(_pending).pop("interruption", None)
    if interruption is not None:
        return interruption
    if message.rstrip().endswith("\nKeyboardInterrupt"):
        return KeyboardInterrupt()
    return InputError(f"cannot read the data: {message.rstrip()}")
