"""TAP for Python tests. A test is a function, whose name is the sentence that it proves:

    import tap

    @tap.test
    def a_missing_file_is_named() -> None:
        done = tap.run([tap.BUILDDIR / "faro_shuffle", "-k", "a", "-p", "2", "-o", "out", "nowhere"])
        assert done.returncode != 0 and "nowhere" in done.stderr, done

    tap.main()

Each runs in an empty folder. Arguments, or $FARO_TEST_ONLY, choose tests by glob pattern.
"""

from __future__ import annotations

import fnmatch
import functools
import os
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Callable, Iterable, Mapping, NoReturn, Sequence

SRCDIR = Path(os.environ["FARO_TEST_SRCDIR"])
BUILDDIR = Path(os.environ["FARO_TEST_BUILDDIR"])
ENGINES = os.environ["FARO_TEST_ENGINES"].split()
SEED = int(os.environ.get("FARO_TEST_SEED") or "1", 0)
TIMEOUT_S = 120 * int(os.environ.get("FARO_TEST_TIME_FACTOR") or "1")

_NO_LAUNCHER = 77
_tests: list[tuple[str, Callable[[], None]]] = []


class Skip(Exception):
    """Raise it, with the reason, to report a test as skipped."""


def test(function: Callable[[], None]) -> Callable[[], None]:
    _tests.append((function.__name__, function))
    return function


def test_each(cases: Iterable[object]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Makes one test of each case, which is an argument or a tuple of them."""

    def register(function: Callable[..., None]) -> Callable[..., None]:
        for case in cases:
            arguments = case if isinstance(case, tuple) else (case,)
            title = f"{function.__name__} [{', '.join(map(str, arguments))}]"
            _tests.append((title, functools.partial(function, *arguments)))
        return function

    return register


def run(
    command: Sequence[str | Path],
    *,
    ranks: int = 0,
    engine: str = "",
    launcher: str = "",
    env: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[str]:
    """Runs a command under a timeout, as a job if `ranks` is given. `env` adds variables."""
    options = {"-n": ranks, "-e": engine, "-l": launcher}
    flags = [f"{flag}{value}" for flag, value in options.items() if value]
    done = subprocess.run(
        [os.environ["FARO_TEST_LAUNCH"], *flags, *map(str, command)],
        stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", check=False,
        env={**os.environ, **(env or {})}, timeout=None if ranks else TIMEOUT_S,
    )
    if done.returncode == _NO_LAUNCHER:
        raise Skip(done.stderr.strip())
    return done


def _passes(number: int, title: str, function: Callable[[], None]) -> bool:
    with tempfile.TemporaryDirectory(prefix="faro-test-") as folder:
        os.chdir(folder)
        try:
            function()
            print(f"ok {number} - {title}", flush=True)
        except Skip as reason:
            print(f"ok {number} - {title} # SKIP {reason}", flush=True)
        except Exception:  # whatever went wrong, the other tests still run
            print(f"not ok {number} - {title}")
            for line in [*traceback.format_exc().splitlines(), f"FARO_TEST_SEED={SEED}"]:
                print(f"# {line}", flush=True)
            return False
        finally:
            os.chdir(BUILDDIR)
    return True


def main() -> NoReturn:
    patterns = sys.argv[1:] or os.environ.get("FARO_TEST_ONLY", "").split() or ["*"]
    chosen = [
        (title, function)
        for title, function in _tests
        if any(fnmatch.fnmatchcase(title.split()[0], pattern) for pattern in patterns)
    ]
    print(f"1..{len(chosen)}", flush=True)
    results = [_passes(number, *each) for number, each in enumerate(chosen, 1)]
    sys.exit(0 if all(results) else 1)
