"""Building a wheel with pip, installing it, and what is said when something is missing."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import faro
from jobs import TOP

PIP = [sys.executable, "-m", "pip", "--no-cache-dir"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation"]
# Without optimisation, the build takes half the time.
ENVIRONMENT = {"CFLAGS": "-O0", **os.environ, "PYTHONPATH": ""}


def run(*command, **variables):
    return subprocess.run(
        command,
        cwd="/",
        env={**ENVIRONMENT, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def succeed(*command):
    done = run(*command)
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The source as it is now, committed."""
    copy = tmp_path_factory.mktemp("source") / "faro"
    shutil.copytree(TOP, copy, ignore=shutil.ignore_patterns(".git", ".venv", "build", "build-*"))
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        succeed(*git, *arguments)
    return copy


@pytest.fixture(scope="module")
def installed(repository, tmp_path_factory):
    """The interpreter of an environment that has nothing but a wheel, built from a git URL."""
    folder = tmp_path_factory.mktemp("installed")
    succeed(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, f"git+file://{repository}")
    (wheel,) = folder.glob(f"faro_shuffle-{faro.__version__}-cp310-abi3-linux_*.whl")
    venv.create(folder / "venv", symlinks=True)
    python = folder / "venv/bin/python"
    succeed(*PIP, "--python", python, "install", "--no-index", wheel)
    return python


def package_of(python):
    return Path(succeed(python, "-c", "import faro; print(faro.__path__[0], end='')"))


def test_the_package_needs_nothing_else_and_has_the_components(installed):
    source = "import faro; ctx = faro.init(); ctx.barrier(); print(open('/proc/self/maps').read())"
    package = package_of(installed)
    assert f"{package}/lib/faro/mca_comm_self.so" in succeed(installed, "-c", source)
    assert (package / "py.typed").exists()
    for library in package.rglob("*.so*"):
        assert "faro-build-" not in succeed("readelf", "--dynamic", library)


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        (["-m", "faro", "-k", "a", "-p", "2", "-o", "out", "in"], "arrow"),
        (["-c", "import faro; faro.dask"], "dask"),
    ],
)
def test_a_missing_extra_is_named(installed, arguments, extra):
    done = run(installed, *arguments)
    assert done.returncode == 1
    assert f"faro-shuffle[{extra}]" in done.stdout


@pytest.mark.parametrize(
    ("file", "library", "package"),
    [
        ("lib/libfaro.so.*", b"libhwloc", "libhwloc-dev"),
        ("lib/faro/mca_comm_ucx.so", b"libucp", "libucx-dev"),
    ],
)
def test_a_missing_library_is_named_with_its_package(installed, tmp_path, file, library, package):
    shutil.copytree(package_of(installed), tmp_path / "faro")
    path = next((tmp_path / "faro").glob(file), None)
    if path is None:
        pytest.skip(f"{file} was not built")
    # It now needs a version that no host has.
    content = path.read_bytes()
    digit = content.index(library + b".so.") + len(library + b".so.")
    path.write_bytes(content[:digit] + b"9" + content[digit + 1 :])
    source = "import faro; faro.init(params={'comm': 'ucx'})"
    said = run(installed, "-c", source, PYTHONPATH=str(tmp_path)).stdout
    assert f"{library.decode()}.so.9" in said
    assert f"apt-get install {package}" in said


def test_a_build_names_the_packages_that_it_lacks(repository, tmp_path):
    done = run(*PIP, "wheel", *OFFLINE, "-w", tmp_path, repository, PKG_CONFIG_LIBDIR=str(tmp_path))
    assert done.returncode != 0
    assert "apt-get install libhwloc-dev libxxhash-dev" in done.stdout
