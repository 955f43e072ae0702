"""Which job a process joins under each launcher, and when it is no rank at all."""

from __future__ import annotations

import json
import os
import shlex

import tap

WORKER = tap.BUILDDIR / "tests" / "mca" / "bootstrap" / "worker"
MPI_RANK = tap.BUILDDIR / "tests" / "mca" / "bootstrap" / "mpi_rank"
MPICH_PLUGINS = tap.BUILDDIR / "tests" / "mca" / "comm" / "mpi" / "mpich" / ".libs"
JOB = [WORKER, "init", "describe", "shuffle", "finalize"]
SHELL_JOB = shlex.join(map(str, JOB))

# What srun gives a step of one task, by Slurm's manual.
SLURM_STEP = {
    "SLURM_JOB_ID": "77", "SLURM_JOBID": "77", "SLURM_STEP_ID": "0", "SLURM_STEPID": "0",
    "SLURM_NODELIST": "localhost", "SLURM_STEP_NODELIST": "localhost", "SLURM_NNODES": "1",
    "SLURM_NODEID": "0", "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NTASKS": "1",
    "SLURM_STEP_NUM_TASKS": "1", "SLURM_TASKS_PER_NODE": "1", "SLURM_STEP_TASKS_PER_NODE": "1",
}


def need(engine):
    if engine not in tap.ENGINES:
        raise tap.Skip(f"comm/{engine} is not among the engines")


def prterun():
    if not os.environ.get("FARO_TEST_PRTERUN"):
        raise tap.Skip("FARO_TEST_PRTERUN is not set")
    return os.environ["FARO_TEST_PRTERUN"]


def descriptions(done):
    assert done.returncode == 0, done
    lines = [line.partition(" ")[2] for line in done.stdout.splitlines()]
    return [json.loads(line) for line in lines if line.startswith("{")]


def jobs(done):
    """The size and the engine of each process that has described itself."""
    return sorted((each["size"], each["components"].split(",")[0]) for each in descriptions(done))


@tap.test_each(["mpirun", "prterun", "srun"])
def the_ranks_of_a_host_share_its_memory_under(launcher):
    need("ucx")
    whole = descriptions(tap.run(JOB))[0]["memory_limit"]
    # For srun, mpirun stands in as the PMIx server, and its own variables are hidden.
    as_srun = (
        "unset OMPI_COMM_WORLD_SIZE PRTE_LAUNCHED; "
        "export SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=3 SLURM_PROCID=$PMIX_RANK; "
    )
    done = tap.run(
        ["sh", "-c", (as_srun if launcher == "srun" else "") + f"exec {SHELL_JOB}"],
        ranks=3, engine="ucx", launcher=prterun() if launcher == "prterun" else "",
    )
    assert [each["memory_limit"] for each in descriptions(done)] == [whole // 3] * 3, done


@tap.test_each(
    [("pmix", "", "no launcher"), ("pmix", "ucx", "no launcher"), ("pmix", "mpi", "no launcher"),
     ("tcp", "", "no ticket")]
)
def a_named_bootstrap_that_has_no_job_is_not_a_job_of_one(bootstrap, engine, reason):
    need(engine or "ucx")
    done = tap.run(JOB, engine=engine, env={"FARO_MCA_bootstrap": bootstrap})
    assert done.returncode == 1 and reason in done.stdout, done


@tap.test_each(["", "mpi", "ucx"])
def a_slurm_step_of_one_task_needs_no_pmix(engine):
    need(engine or "self")
    assert jobs(tap.run(JOB, engine=engine, env=SLURM_STEP)) == [(1, f"comm/{engine or 'self'}")]


@tap.test
def a_slurm_step_of_several_tasks_without_pmix_is_refused_with_the_remedy():
    need("mpi")
    done = tap.run(JOB, env={**SLURM_STEP, "SLURM_STEP_NUM_TASKS": "2"})
    assert done.returncode == 1 and "srun --mpi=pmix" in done.stdout and not done.stderr, done


@tap.test
def a_rank_that_waits_in_mpi_init_for_one_that_never_comes_exits_with_the_cause():
    need("mpi")
    absent = '[ "${PMIX_RANK-$PMI_RANK}" = 0 ] || exec sleep 1000'
    script = f"{absent}; {SHELL_JOB}; echo $? >code; exit 3"
    done = tap.run(
        ["sh", "-c", script], ranks=2, engine="mpi", env={"FARO_MCA_bootstrap_base_timeout": "1"}
    )
    assert "gave up after 1 s (bootstrap_base_timeout): MPI_Init" in done.stderr, done
    with open("code") as file:
        assert file.read() == "1\n"


@tap.test_each(["mpi", "ucx"])
def a_program_that_a_rank_starts_is_a_job_of_its_own(engine):
    """The launcher's settings are not for it, but plain variables are. The rank has a wrapper."""
    need(engine)
    steps = [
        "init", "describe", f"system {SHELL_JOB}", f"system FARO_MCA_comm={engine} {SHELL_JOB}",
        f"system env -u FARO_RANK_PROCESS {SHELL_JOB}", "shuffle", "finalize",
        f"system {SHELL_JOB}",
    ]
    done = tap.run(
        ["sh", "-c", '"$@"; exit $?', "sh", WORKER, *steps], ranks=2,
        env={"OMPI_MCA_faro_comm": engine, "PMIX_MCA_faro_memory_limit": "64M"},
    )
    children = [(1, f"comm/{engine}")] * 2 + [(1, "comm/self")] * 6
    assert jobs(done) == sorted(children) + [(2, f"comm/{engine}")] * 2, done
    for each in descriptions(done):
        assert (each["memory_limit"] == 64 << 20) == (each["size"] == 2), each


@tap.test
def a_program_that_a_rank_of_plain_mpi_starts_is_a_job_of_its_own():
    need("mpi")
    assert jobs(tap.run([MPI_RANK, SHELL_JOB], ranks=2)) == [(1, "comm/self")] * 2


@tap.test
def under_hydra_a_ranks_child_is_alone_and_a_launcher_that_it_starts_has_ranks():
    if not (MPICH_PLUGINS / "mca_comm_mpi.so").exists():
        raise tap.Skip("configure found no MPICH")
    inner = f"system mpiexec.hydra -iface lo -n 2 {SHELL_JOB}"
    done = tap.run(
        [WORKER, "init", f"system {SHELL_JOB}", inner, "finalize"],
        ranks=1, launcher="mpiexec.hydra",
        env={"FARO_MCA_mca_base_component_path": f"{MPICH_PLUGINS}:SYSTEM_DEFAULT"},
    )
    assert jobs(done) == [(1, "comm/self"), (2, "comm/mpi"), (2, "comm/mpi")], done


tap.main()
