"""Running the tests' jobs: on threads, through a ticket, or under the launcher."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import faro

TOP = Path(os.environ["FARO_TEST_SRCDIR"])
ENGINES = os.environ["FARO_TEST_ENGINES"].split()
SEED = int(os.environ.get("FARO_TEST_SEED") or "1", 0)
TIMEOUT = 120 * int(os.environ.get("FARO_TEST_TIME_FACTOR") or "1")
NO_LAUNCHER = 77

needs_tickets = pytest.mark.skipif("ucx" not in ENGINES, reason="a ticket needs comm/ucx")


def on_ranks(size, rank_main, params=None):
    """Calls rank_main(ctx) on `size` threads, and returns what each rank returned or raised."""
    outcomes = {}

    def run(handle):
        ctx = faro.Context(handle)
        try:
            outcomes[ctx.rank] = rank_main(ctx)
        except BaseException as error:
            outcomes[ctx.rank] = error

    faro._native.context_run(faro._arguments.settings(params), size, run)
    return [outcomes[rank] for rank in range(size)]


def results_on_ranks(size, rank_main, params=None):
    """As on_ranks, but an exception on any rank is raised."""
    outcomes = on_ranks(size, rank_main, params)
    for outcome in sorted(outcomes, key=lambda outcome: isinstance(outcome, faro.CancelledError)):
        if isinstance(outcome, BaseException):
            raise outcome
    return outcomes


def on_ticket(size, rank_main):
    """Calls rank_main(ticket, rank) on `size` threads, and returns their results."""
    with faro.Ticket(size) as ticket, ThreadPoolExecutor(size) as pool:
        return list(pool.map(rank_main, [str(ticket)] * size, range(size)))


def python(*arguments, ranks=0, engine="", **options):
    """Runs the interpreter, under the launcher if there are `ranks`."""
    if engine and engine not in ENGINES:
        pytest.skip(f"comm/{engine} is not among the engines")
    flags = [f"{flag}{value}" for flag, value in (("-n", ranks), ("-e", engine)) if value]
    done = subprocess.run(
        [os.environ["FARO_TEST_LAUNCH"], *flags, sys.executable, *map(str, arguments)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
        timeout=2 * TIMEOUT,
        **options,
    )
    if done.returncode == NO_LAUNCHER:
        pytest.skip(done.stderr.strip())
    return done


def script(source, *arguments, **options):
    """Runs source code that must succeed, and returns what it printed."""
    done = python("-c", textwrap.dedent(source), *arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout
