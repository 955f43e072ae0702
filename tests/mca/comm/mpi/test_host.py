"""When comm/mpi is chosen and when it declines, as a ctypes host sees it."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

import tap

HOST = Path(__file__).resolve().with_name("host.py")
LIBRARY = tap.BUILDDIR / ".libs" / "libfaro.so"
PLUGIN = tap.BUILDDIR / ".libs" / "faro" / "mca_comm_mpi.so"
MPICH_PLUGINS = tap.BUILDDIR / "tests" / "mca" / "comm" / "mpi" / "mpich" / ".libs"
ON_MPICH = {"FARO_MCA_mca_base_component_path": f"{MPICH_PLUGINS}:SYSTEM_DEFAULT"}

Done = subprocess.CompletedProcess


def run_host(
    ranks: int = 0, launcher: str = "", preload: str = "", **variables: str
) -> Done[str]:
    if "mpi" not in tap.ENGINES:
        raise tap.Skip("comm/mpi is not among the engines")
    if any(mark in LIBRARY.read_bytes() for mark in (b"__asan_init", b"__tsan_init")):
        raise tap.Skip("Python cannot load a library that was built with a sanitizer")
    command = [sys.executable, HOST, LIBRARY, *preload.split()]
    return tap.run(command, ranks=ranks, launcher=launcher, env=variables)


def need_both_libraries() -> None:
    if not (MPICH_PLUGINS / PLUGIN.name).exists():
        raise tap.Skip("configure found no MPICH")
    if not PLUGIN.exists() or b"built for Open MPI" not in PLUGIN.read_bytes():
        raise tap.Skip("comm/mpi was not built for Open MPI")


def assert_shuffled(done: Done[str], ranks: int, component: str) -> None:
    assert done.returncode == 0 and not done.stderr, done
    found = sorted(line.split(",")[0] for line in done.stdout.splitlines())
    assert found == [f"{rank} of {ranks} on {component}" for rank in range(ranks)], done


def assert_declined(done: Done[str], *reasons: str) -> None:
    assert 0 < done.returncode < 124 and not done.stdout, done
    assert all(reason in done.stderr for reason in ("comm/mpi", *reasons)), done


@tap.test
def under_a_launcher_a_python_host_shuffles_over_mpi_and_prints_no_error() -> None:
    assert_shuffled(run_host(3), 3, "comm/mpi")


@tap.test
def with_no_launcher_mpi_is_passed_over() -> None:
    assert_shuffled(run_host(), 1, "comm/self")


@tap.test
def with_no_launcher_mpi_runs_if_it_is_named() -> None:
    assert_shuffled(run_host(FARO_MCA_comm="mpi"), 1, "comm/mpi")


@tap.test
def a_world_that_is_not_the_launchers_job_is_refused() -> None:
    """MPI knows nothing of this launcher, so it starts alone."""
    done = run_host(FARO_MCA_comm="mpi", SLURM_STEP_ID="0", SLURM_PROCID="0", SLURM_STEP_NUM_TASKS="4")
    assert_declined(done, "srun", "started 4 ranks", "MPI_COMM_WORLD has 1")


@tap.test
def open_mpi_declines_under_the_launcher_of_mpich() -> None:
    need_both_libraries()
    assert_declined(run_host(2, "mpiexec.hydra", FARO_MCA_comm="mpi"), "Open MPI", "hydra", "PMIx")


@tap.test
def mpich_declines_under_the_launcher_of_open_mpi() -> None:
    need_both_libraries()
    done = run_host(2, FARO_MCA_comm="mpi", **ON_MPICH)
    if done.returncode == 0:  # an MPICH that was built with PMIx
        assert_shuffled(done, 2, "comm/mpi")
    else:
        assert_declined(done, "MPICH", "mpirun", "PMIx")


@tap.test
def a_plugin_for_open_mpi_declines_in_a_program_that_links_mpich() -> None:
    need_both_libraries()
    done = run_host(preload=str(MPICH_PLUGINS / PLUGIN.name), FARO_MCA_comm="mpi")
    assert_declined(done, "built for Open MPI", "this process runs MPICH")


@tap.test
def under_prterun_mpi_joins_the_job_or_declines() -> None:
    prterun = os.environ.get("FARO_TEST_PRTERUN")
    if not prterun:
        raise tap.Skip("FARO_TEST_PRTERUN is not set")
    done = run_host(2, prterun, FARO_MCA_comm="mpi")
    if done.returncode == 0:
        assert_shuffled(done, 2, "comm/mpi")
    else:
        assert_declined(done, "cannot join the job of this prterun")


tap.main()
