"""The programs in the examples folder, the README and the manual."""

import re

import pytest

from jobs import TOP, needs_tickets, python, script

EXAMPLES = TOP / "bindings/python/examples"


@pytest.mark.parametrize(("ranks", "engine"), [(0, ""), (3, "mpi")])
def test_the_join_gives_the_serial_answer(ranks, engine):
    totals = [sum(i for i in range(100_000) if i * 7 % 1000 % 5 == r) for r in range(5)]
    done = python(EXAMPLES / "join.py", ranks=ranks, engine=engine)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [f"region {r}: {total}" for r, total in enumerate(totals)]


@needs_tickets
def test_processes_count_distinct_values():
    done = python(EXAMPLES / "processes.py")
    assert (done.returncode, done.stdout) == (0, "2000 distinct users\n"), done.stderr


def test_the_readme_prints_what_it_says():
    readme = (TOP / "README.md").read_text()
    source, printed = re.search(r"<<'END'\n(.*?)END\n```\s+```\n(.*?)```", readme, re.S).groups()
    assert script(source) == printed
