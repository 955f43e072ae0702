"""Joining and leaving a job, and interrupting its waits."""

import pickle
import signal
import subprocess
import sys
import threading
import time

import pyarrow as pa
import pytest

import faro
from jobs import TIMEOUT, needs_tickets, on_ranks, on_ticket, results_on_ranks, script

TABLE = pa.table({"key": range(100)})


def test_alone_a_process_is_the_only_rank_and_closing_twice_is_harmless():
    ctx = faro.init(params={"memory_limit": "2G", "checksum": True})
    assert (ctx.rank, ctx.size, ctx.memory_limit) == (0, 1, 2 << 30)
    ctx.barrier()
    ctx.close()
    ctx.close()
    for call in (ctx.barrier, lambda: ctx.shuffle(TABLE, "key")):
        with pytest.raises(faro.StateError, match="closed"):
            call()


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"params": {"memory_limit": "plenty"}}, "plenty"),
        ({"rank": 0}, "together"),
        ({"ticket": "nonsense"}, "together"),
        ({"ticket": "nonsense", "rank": -1}, "not -1"),
        ({"ticket": "nonsense", "rank": 0}, "ticket"),
    ],
)
def test_bad_arguments_are_named(arguments, text):
    with pytest.raises(faro.InvalidError, match=text):
        faro.init(**arguments)


def test_a_barrier_waits_for_every_rank():
    arrived = []

    def rank_main(ctx):
        time.sleep(0.05 * ctx.rank)
        arrived.append(ctx.rank)
        ctx.barrier()
        return len(arrived)

    assert results_on_ranks(3, rank_main) == [3, 3, 3]


@pytest.mark.parametrize("wait", [faro.Context.barrier, lambda ctx: ctx.shuffle(TABLE, "key")])
def test_a_rank_that_leaves_ends_the_others_wait(wait):
    waiter, _ = on_ranks(2, lambda ctx: wait(ctx) if ctx.rank == 0 else None)
    assert isinstance(waiter, faro.CancelledError)


@needs_tickets
def test_ranks_join_by_a_ticket():
    def rank_main(ticket, rank):
        with faro.init(ticket=ticket, rank=rank) as ctx:
            return ctx.rank, ctx.size, len(pa.table(ctx.shuffle(TABLE, "key")[rank]))

    ranks, sizes, rows = zip(*on_ticket(3, rank_main), strict=True)
    assert (ranks, sizes, sum(rows)) == ((0, 1, 2), (3, 3, 3), 300)


def test_a_ticket_travels_as_its_text_and_does_not_show_it():
    with faro.Ticket(size=2) as ticket:
        assert pickle.loads(pickle.dumps(ticket)) == str(ticket)
        assert str(ticket) not in repr(ticket)


@needs_tickets
def test_another_thread_can_close_a_context_that_is_waiting():
    has_failed = threading.Event()

    def rank_main(ticket, rank):
        with faro.init(ticket=ticket, rank=rank) as ctx:
            if rank == 1:
                assert has_failed.wait(TIMEOUT)
                return
            closer = threading.Timer(0.1, ctx.close)
            closer.start()
            with pytest.raises(faro.StateError, match="closed"):
                ctx.barrier()
            has_failed.set()
            closer.join()

    on_ticket(2, rank_main)


WAITER = """
import sys, pyarrow as pa, faro
ticket, wait = sys.argv[1:]
table = pa.table({"key": [1]})
if wait == "init":
    print(flush=True)
with faro.init(ticket=ticket, rank=1) as ctx:
    print(flush=True)
    {"barrier": ctx.barrier, "close": ctx.close, "shuffle": lambda: ctx.shuffle(table, "key")}[wait]()
"""


def start_waiter(ticket, wait):
    command = [sys.executable, "-c", WAITER, str(ticket), wait]
    return subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A background job of a shell starts with SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


@needs_tickets
@pytest.mark.parametrize("wait", ["init", "shuffle", "barrier", "close"])
def test_ctrl_c_ends_a_wait(wait):
    with faro.Ticket(2) as ticket, start_waiter(ticket, wait) as waiter:
        try:
            ctx = None if wait == "init" else faro.init(ticket=ticket, rank=0)
            waiter.stdout.readline()
            time.sleep(0.2)
            waiter.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in waiter.communicate(timeout=TIMEOUT)[1]
        finally:
            waiter.kill()
    if ctx is not None:
        with pytest.raises(faro.Error), ctx:
            ctx.shuffle(TABLE, "key")
            ctx.barrier()


@needs_tickets
def test_a_killed_rank_gives_the_others_an_error():
    with faro.Ticket(2) as ticket, start_waiter(ticket, "barrier") as waiter:
        try:
            ctx = faro.init(ticket=ticket, rank=0)
            waiter.stdout.readline()
        finally:
            waiter.kill()
    with pytest.raises(faro.CommunicationError, match="rank 1"), ctx:
        ctx.shuffle(TABLE, "key")


def test_a_forked_child_cannot_use_or_close_its_parents_context():
    script("""
        import os, sys, faro
        with faro.init() as ctx:
            if os.fork() == 0:
                try:
                    ctx.barrier()
                except faro.StateError:
                    sys.exit(0)
                sys.exit(1)
            assert os.wait()[1] == 0
            ctx.barrier()
    """)


@pytest.mark.parametrize("engine", ["mpi", "ucx"])
def test_a_launched_job_that_never_closes_ends_cleanly(engine):
    source = "import faro; ctx = faro.init(); ctx.barrier(); print(ctx.size, end='')"
    assert script(source, ranks=2, engine=engine) == "22"


def test_a_job_runs_on_a_communicator_of_mpi4py():
    source = """
        import pyarrow as pa, faro
        from mpi4py import MPI
        group = MPI.COMM_WORLD.Split(MPI.COMM_WORLD.rank // 2)
        with faro.init(mpi_comm=group) as ctx:
            assert (ctx.rank, ctx.size) == (group.rank, group.size)
            rows = len(pa.table(ctx.shuffle(pa.table({"key": range(100)}), "key")[ctx.rank]))
        assert group.allreduce(rows) == 100 * group.size
        print(ctx.size, end="")
    """
    assert sorted(script(source, ranks=3, engine="mpi")) == ["1", "2", "2"]
