"""Jobs of processes that a plain fork and exec has started, and that join by a ticket."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import random
import re
import select
import signal
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import tap

SCRIPT = Path(__file__).resolve()
WORKER = tap.BUILDDIR / "tests" / "mca" / "bootstrap" / "worker"
TWO_HOSTS = tap.SRCDIR / "tests" / "support" / "two-hosts"
ON_HOST_B = [TWO_HOSTS, "--on-host-b"]
ENGINES = ("ucx", "ofi")
# comm/ofi is not among the default engines, and is tested here whenever comm/ucx is.
HAS_OFI = "ucx" in tap.ENGINES and (tap.BUILDDIR / ".libs" / "faro" / "mca_comm_ofi.so").exists()
TESTED = [*tap.ENGINES, *(["ofi"] if HAS_OFI else [])]
TIME_FACTOR = tap.TIMEOUT_S // 120
NOTICE_S = 10 * TIME_FACTOR
SHARING = {"mpe_base_verbose": 10, "mpe_shm_threshold": 0}
HELLO, HELLO_SIZE = 0x46520001, 80


class Worker:
    """A process of worker.c."""

    def __init__(self, prefix=(), **params):
        variables = {f"FARO_MCA_{name}": str(value) for name, value in params.items()}
        self.log = Path(f"stderr-{id(self)}")
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*prefix, WORKER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log,
                bufsize=0, env={**os.environ, "UCX_LOG_FILE": "stderr", **variables},
            )

    def send(self, command):
        self.process.stdin.write(f"{command}\n".encode())
        return self

    def has_answer(self, timeout_s=0):
        return bool(select.select([self.process.stdout], [], [], timeout_s)[0])

    def expect(self, status="OK", *parts, timeout_s=tap.TIMEOUT_S):
        assert self.has_answer(timeout_s), f"no answer in {timeout_s} s; {self.stderr()}"
        found, _, text = self.process.stdout.readline().decode().rstrip("\n").partition(" ")
        assert found == f"FARO_{status}", (found, text, self.stderr())
        assert all(part in text for part in parts), text
        return text

    def stderr(self):
        return self.log.read_text()

    def stop(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def close(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()
        self.process.stdout.close()


@contextlib.contextmanager
def processes(engine=""):
    """Gives a function that starts a worker, and ends them all."""
    built = [name for name in ENGINES if name in TESTED and engine in ("", name)]
    if not built:
        raise tap.Skip(f"comm/{engine or ' or '.join(ENGINES)} is not among the engines")
    with contextlib.ExitStack() as stack:

        def start(prefix=(), **params):
            named = {"comm": engine} if engine else {}
            return stack.enter_context(contextlib.closing(Worker(prefix, **named, **params)))

        yield start


def serve(maker, size, host=""):
    return maker.send(f"serve {size} {host}".strip()).expect()


def all_run(workers, command):
    for worker in workers:
        worker.send(command)
    return [worker.expect() for worker in workers]


def join(workers, text):
    for rank, worker in enumerate(workers):
        worker.send(f"join {rank} {text}")
    for worker in workers:
        worker.expect()


def shuffle_and_finalize(workers):
    for command in ("shuffle", "shuffle", "finalize"):
        all_run(workers, command)


def describe(workers):
    return [json.loads(text) for text in all_run(workers, "describe")]


def sharers(worker):
    """The ranks that read from the worker's shared memory, as mpe_base_verbose=10 has shown."""
    return set(map(int, re.findall(r"shares up to \d+ bytes with rank (\d+)", worker.stderr())))


def connect(text):
    _, host, port, *_ = text.split("/")
    return socket.create_connection((host, int(port)), timeout=tap.TIMEOUT_S)


def take_rank(start, text, rank, **params):
    """Gives a worker that is known to hold the rank: the winner of two that have asked for it."""
    rivals = [start(**params).send(f"join {rank} {text}") for _ in range(2)]
    ready = select.select([each.process.stdout for each in rivals], [], [], tap.TIMEOUT_S)[0]
    rivals.sort(key=lambda each: each.process.stdout in ready)
    rivals[1].expect("ERR_EXISTS", f"another worker has taken rank {rank}")
    return rivals[0]


@tap.test_each(ENGINES)
def four_processes_shuffle_and_outlive_the_ticket_and_its_maker(engine):
    with processes(engine) as start:
        maker = start(bootstrap_base_verbose=100)
        verbose = {"bootstrap_base_verbose": 100, "comm_base_verbose": 100}
        workers = [start(**verbose, **SHARING) for _ in range(4)]
        text = serve(maker, 4)
        join(workers, text)
        maker.process.kill()
        for rank, found in enumerate(describe(workers)):
            assert (found["rank"], found["size"], found["hosts"]) == (rank, 4, [0] * 4), found
            assert found["components"].startswith(f"comm/{engine}, mpe/shm"), found
        shuffle_and_finalize(workers)
        assert [sharers(each) for each in workers] == [{0, 1, 2, 3} - {rank} for rank in range(4)]
        for each in (maker, *workers):
            assert "bootstrap/tcp" in each.stderr() and text.split("/")[-1] not in each.stderr()


@tap.test
def the_default_memory_limit_is_shared_and_a_limit_of_ones_own_stays():
    with processes() as start:
        alone = start()
        all_run([alone], "init")
        whole = describe([alone])[0]["memory_limit"]
        workers = [start(), start(memory_limit="8M"), start()]
        join(workers, serve(workers[2], 3))
        limits = [found["memory_limit"] for found in describe(workers)]
        assert limits == [whole // 3, 8 << 20, whole // 3], limits
        shuffle_and_finalize(workers)


@tap.test
def a_job_of_one_and_one_whose_tree_has_three_levels_join():
    with processes() as start:
        workers = [start() for _ in range(11)]
        for job in (workers[:1], workers):
            join(job, serve(job[0], len(job)))
            job[0].send("destroy").expect()
            all_run(job, "finalize")
        # Rank 1 stands between ranks 9 and 10 and all the others.
        join(workers, serve(workers[0], 11))
        workers.pop(1).process.kill()
        for worker in workers:
            worker.send("finalize")
        for worker in workers:
            worker.expect("ERR_PEER_LOST", "rank 1", timeout_s=NOTICE_S)


@tap.test
def wrong_tickets_and_strangers_are_turned_away_without_disturbing_the_job():
    with processes() as start, contextlib.ExitStack() as strangers:
        text = serve(start(), 2)
        first, second = take_rank(start, text, 0), start()
        secret = text.split("/")[-1]
        wrong = text[:-1] + ("1" if text.endswith("0") else "0")
        for rank, given, reason in [
            (1, wrong, "secret is wrong"),
            (1, text[:-1], "not a whole ticket"),
            (1, text.replace("/2/", "/3/"), "is for 2 ranks"),
            (1, secret, "not a whole ticket"),
            (1, "", "not a whole ticket"),
            (2, text, "no rank 2"),
            (-1, text, "no rank -1"),
        ]:
            message = second.send(f"join {rank} {given}").expect("ERR_INVALID", reason)
            assert secret[:-1] not in message

        noise = random.Random(tap.SEED).randbytes(4096)
        for data in (b"GET / HTTP/1.1\r\n\r\n", noise, struct.pack("2I", HELLO, 2**32 - 1)):
            with connect(text) as stranger, contextlib.suppress(ConnectionResetError):
                stranger.sendall(data)
                assert stranger.recv(1) == b""
        strangers.enter_context(connect(text)).sendall(struct.pack("2I", HELLO, HELLO_SIZE) + b"x")
        silent = [strangers.enter_context(connect(text)) for _ in range(200)]
        assert silent[0].recv(1) == b"", "there is no bound on silent connections"

        assert not first.has_answer()
        second.send(f"join 1 \t{text} \r").expect()
        first.expect()
        start().send(f"join 1 {text}").expect("ERR_EXISTS", "taken rank 1")
        shuffle_and_finalize([first, second])


@tap.test
def workers_that_never_come_are_named_after_the_timeout():
    with processes() as start:
        text = serve(start(), 4)
        patient = take_rank(start, text, 0)
        hasty = start(bootstrap_base_timeout=1).send(f"join 2 {text}")
        for worker in (patient, hasty):
            worker.expect("ERR_TIMEOUT", "after 1 s", "ranks 1, 3 of 4 never came")
        hasty.send(f"join 1 {text}").expect("ERR_TIMEOUT", "has already failed")


@tap.test
def a_worker_that_dies_before_the_job_begins_is_named():
    with processes() as start:
        text = serve(start(), 3)
        waiting, victim = take_rank(start, text, 0), take_rank(start, text, 1)
        victim.process.kill()
        waiting.expect("ERR_PEER_LOST", "rank 1 has died", timeout_s=NOTICE_S)


@tap.test
def the_program_can_cancel_its_wait_and_join_another_job():
    with processes() as start:
        text = serve(start(), 3)
        other, cancelled = take_rank(start, text, 0), take_rank(start, text, 1)
        cancelled.process.send_signal(signal.SIGINT)
        cancelled.expect("ERR_CANCELLED", timeout_s=NOTICE_S)
        other.expect("ERR_PEER_LOST", "rank 1", timeout_s=NOTICE_S)
        join([other, cancelled], serve(other, 2))
        shuffle_and_finalize([other, cancelled])


@tap.test_each(["destroyed", "killed"])
def waiting_workers_fail_when_the_ticket_goes_though_its_maker_has_forked(how):
    with processes() as start:
        maker = start()
        text = serve(maker, 2)
        maker.send("fork").expect()
        waiting = take_rank(start, text, 0)
        if how == "killed":
            maker.process.kill()
        else:
            maker.send("destroy").expect()
        for _ in range(2):
            waiting.expect("ERR_PEER_LOST", "has been destroyed", timeout_s=NOTICE_S)
            waiting.send(f"join 0 {text}")


@tap.test_each([(engine, *case) for engine in ENGINES for case in [(0, "reaped"), (3, "zombie")]])
def the_others_survive_a_death_and_join_a_new_job(engine, rank, how):
    with processes(engine) as start:
        workers = [start() for _ in range(4)]
        join(workers, serve(workers[1], 4))
        workers[1].send("destroy").expect()
        all_run(workers, "shuffle")
        if how == "zombie":
            workers[rank].send("fork").expect()
        for worker in workers:
            worker.send("churn")
        time.sleep(0.1)
        victim = workers.pop(rank)
        victim.process.kill()
        if how == "reaped":
            victim.process.wait()
        for worker in workers:
            worker.expect("ERR_PEER_LOST", f"rank {rank}", timeout_s=NOTICE_S)
        for worker in workers:
            worker.send("finalize")
        for worker in workers:
            worker.expect("ERR_PEER_LOST")
        join(workers, serve(workers[0], 3))
        shuffle_and_finalize(workers)


@tap.test_each([(engine, thread) for engine in ENGINES for thread in (0, 1)])
def a_death_ends_the_wait_of_an_aggregator_in_shared_memory(engine, progress_thread):
    with processes(engine) as start:
        workers = [start(progress_thread=progress_thread) for _ in range(3)]
        join(workers, serve(workers[0], 3))
        all_run(workers, "aggregate 20")
        victim = workers.pop(1)
        assert "faro-shm" in Path(f"/proc/{victim.process.pid}/maps").read_text()
        for worker in workers:
            worker.send("aggregate 1")
        assert not workers[0].has_answer(0.1)
        victim.process.kill()
        for worker in workers:
            worker.expect("ERR_PEER_LOST", "rank 1", timeout_s=NOTICE_S)
        for worker in workers:
            worker.send("finalize")
        for worker in workers:
            worker.expect("ERR_PEER_LOST")


@tap.test_each([(engine, kind) for engine in ENGINES for kind in ("get", "put")])
def a_transfer_ends_though_a_child_of_the_dead_rank_keeps_its_connections_open(engine, kind):
    with processes(engine) as start:
        victim, starter, other = workers = [start() for _ in range(3)]
        join(workers, serve(starter, 3))
        all_run(workers, "share")
        victim.send("fork").expect()
        victim.stop()
        starter.send(f"start {kind}").expect()
        victim.process.kill()
        starter.send("await").expect("ERR_PEER_LOST", timeout_s=NOTICE_S)
        for worker in (starter, other):
            worker.send("finalize").expect("ERR_PEER_LOST", "rank 0", timeout_s=NOTICE_S)
        join([starter, other], serve(starter, 2))
        shuffle_and_finalize([starter, other])


@tap.test_each(ENGINES)
def a_failed_job_leaves_nothing_open_though_a_put_was_under_way(engine):
    with processes(engine) as start:
        owner, starter, victim = workers = [start() for _ in range(3)]
        starter.send("destroy").expect()
        before = starter.descriptors()
        join(workers, serve(owner, 3))
        all_run(workers, "share")
        # Outside the library, the owner passes on the news of a death but serves no put.
        starter.send("start put").expect()
        victim.process.kill()
        starter.send("finalize").expect("ERR_PEER_LOST", "rank 2", timeout_s=NOTICE_S)
        assert starter.descriptors() == before


@tap.test
def a_maker_that_runs_out_of_descriptors_says_so():
    with processes() as start:
        text = serve(start(prefix=["prlimit", "--nofile=7"]), 3)
        workers = [start().send(f"join {rank} {text}") for rank in range(3)]
        assert any("ulimit -n" in worker.process.stdout.readline().decode() for worker in workers)


@tap.test
def bad_sizes_hosts_and_engines_are_refused_with_the_reason():
    with processes() as start:
        maker = start()
        maker.send("serve 0").expect("ERR_INVALID", "not 0")
        maker.send(f"serve {2**30}").expect("ERR_INVALID", f"not {2**30}")
        maker.send("serve 2 0.0.0.0").expect("ERR_INVALID", "every address")
        text = serve(maker, 1, "localhost")
        start(comm="self").send(f"join 0 {text}").expect("ERR_PLUGIN", "cannot join a ticket's job")


@tap.test
def a_provider_on_which_a_death_hangs_the_others_is_refused():
    with processes("ofi") as start:
        workers = [start(["env", "FI_PROVIDER=shm"]) for _ in range(2)]
        text = serve(workers[0], 2)
        for rank, worker in enumerate(workers):
            worker.send(f"join {rank} {text}")
        for worker in workers:
            worker.expect("ERR_TRANSPORT", "must survive each other", "such as tcp")


@tap.test
def a_ticket_outranks_the_launcher_that_started_the_worker():
    with processes() as start:
        step = ["env", "SLURM_STEP_ID=0", "SLURM_STEP_NUM_TASKS=9", "SLURM_PROCID=7", "PMIX_RANK=7"]
        workers = [start(prefix=step) for _ in range(2)]
        join(workers, serve(workers[0], 2))
        assert [(each["rank"], each["size"]) for each in describe(workers)] == [(0, 2), (1, 2)]
        shuffle_and_finalize(workers)


def on_host_a(function):
    """Makes a test's body run on host-a of two hosts, in a second run of this script."""

    @functools.wraps(function)
    def run(engine=""):
        with processes(engine):
            inside = [sys.executable, SCRIPT, "--inside", function.__name__, engine]
            done = tap.run([TWO_HOSTS, "--command", *inside])
        assert done.returncode == 0, done.stderr

    return run


def join_across_hosts(start):
    """The ranks alternate between the hosts."""
    maker = start()
    maker.send("serve 4 host-b").expect("ERR_SYSTEM", "must be this host")
    workers = [start(ON_HOST_B if rank % 2 else (), **SHARING) for rank in range(4)]
    join(workers, serve(maker, 4, "host-a"))
    maker.send("destroy").expect()
    for found in describe(workers):
        assert (found["hosts"], found["local_size"]) == ([0, 1, 0, 1], 2), found
    return workers


@tap.test_each(ENGINES)
@on_host_a
def four_processes_shuffle_across_two_hosts(engine):
    with processes(engine) as start:
        workers = join_across_hosts(start)
        shuffle_and_finalize(workers)
        assert [sharers(each) for each in workers] == [{2}, {3}, {0}, {1}]


@tap.test_each(ENGINES)
@on_host_a
def a_host_that_falls_silent_in_a_shuffle_is_noticed(engine):
    with processes(engine) as start:
        workers = join_across_hosts(start)
        all_run(workers, "shuffle")
        for worker in workers:
            worker.send("churn")
        time.sleep(0.5)
        subprocess.run([*ON_HOST_B, "ip", "address", "flush", "dev", "wire"], check=True)
        for worker in workers:
            worker.expect("ERR_PEER_LOST", timeout_s=NOTICE_S)
            worker.send("finalize")
        for worker in workers:
            worker.expect("ERR_PEER_LOST", timeout_s=NOTICE_S)


@tap.test_each(ENGINES)
@on_host_a
def the_job_of_a_ticket_on_loopback_listens_nowhere_else(engine):
    with processes(engine) as start:
        any_interface = ["env", "-u", "UCX_NET_DEVICES", "-u", "FI_TCP_IFACE"]
        workers = [start(any_interface) for _ in range(2)]
        join(workers, serve(workers[0], 2))
        sockets = subprocess.check_output(["ss", "--listening", "-tnH"], text=True).splitlines()
        hosts = {line.split()[3].rpartition(":")[0] for line in sockets}
        assert len(sockets) >= 3 and hosts <= {"127.0.0.1", "[::1]"}, sockets
        shuffle_and_finalize(workers)


if sys.argv[1:2] == ["--inside"]:
    globals()[sys.argv[2]].__wrapped__(sys.argv[3])
else:
    tap.main()
