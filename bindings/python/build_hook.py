"""Builds the C library, its components and the extension module, for hatchling to put in a wheel.

FARO_CONFIGURE_FLAGS holds more arguments for `configure`, such as --with-mpi=mpich.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

TOP = Path(__file__).resolve().parents[2]

# Each with its Debian package.
PROGRAMS = {
    "make": "build-essential",
    "pkg-config": "pkg-config",
    "autoreconf": "autoconf",
    "automake": "automake",
    "libtoolize": "libtool",
}
LIBRARIES = {"hwloc": "libhwloc-dev", "libxxhash": "libxxhash-dev"}

SOURCES = "bindings config contrib docs include mca opal shuffler tests tools".split()
BUILD_FILES = ("Makefile.am", "autogen.sh", "configure.ac")


def read_version() -> str:
    text = (TOP / "configure.ac").read_text(encoding="utf-8")
    return ".".join(re.findall(r"m4_define\(\[faro_(?:major|minor|patch)\], \[(\d+)\]\)", text))


def check_prerequisites(python_headers: Path) -> None:
    compiler = shlex.split(os.environ.get("CC") or "cc")[0]
    programs = {compiler: "build-essential", **PROGRAMS}
    missing = {name: package for name, package in programs.items() if not shutil.which(name)}
    for name, package in LIBRARIES.items():
        if "pkg-config" in missing or subprocess.call(["pkg-config", "--exists", name]) != 0:
            missing[name] = package
    if not (python_headers / "Python.h").exists():
        missing["Python.h"] = "python3-dev"
    if missing:
        raise SystemExit(
            f"Faro cannot be built without {', '.join(missing)}. On Debian and Ubuntu, run:\n"
            f"    apt-get install {' '.join(dict.fromkeys(missing.values()))}\n"
            "For more than one process, add libucx-dev libpmix-dev libopenmpi-dev openmpi-bin."
        )


def build(folder: Path, python_headers: Path) -> Path:
    """Works on a copy, since the source may be read-only, configured, or at a path with a space."""
    for name in SOURCES:
        shutil.copytree(TOP / name, folder / name, ignore=shutil.ignore_patterns("aux", "*.pyc"))
    for name in BUILD_FILES:
        shutil.copy(TOP / name, folder)
    objects = folder / "build"
    objects.mkdir()
    flags = shlex.split(os.environ.get("FARO_CONFIGURE_FLAGS", ""))
    flags.append(f"--with-python={describe_python(folder / 'python', python_headers)}")
    flags.append(f"CFLAGS={os.environ.get('CFLAGS', '-O2')}")
    for command in (
        ["sh", "../autogen.sh"],
        ["../configure", "--disable-dependency-tracking", *flags],
        ["make", f"-j{len(os.sched_getaffinity(0))}", "python-package"],
    ):
        subprocess.run(command, cwd=objects, check=True)
    return objects / "python" / "faro"


def describe_python(prefix: Path, headers: Path) -> Path:
    """Makes a prefix in which pkg-config finds this interpreter, which it may not know."""
    (prefix / "lib/pkgconfig").mkdir(parents=True)
    (prefix / "include").symlink_to(headers)
    fields = f"Name: Python\nDescription: Python\nVersion: 3\nCflags: -I{prefix}/include\n"
    (prefix / "lib/pkgconfig/python3.pc").write_text(fields, encoding="utf-8")
    return prefix


class NativeParts(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        python_headers = Path(sysconfig.get_path("include"))
        check_prerequisites(python_headers)
        self._folder = tempfile.TemporaryDirectory(prefix="faro-build-")
        package = build(Path(self._folder.name), python_headers)

        for file in package.rglob("*.so*"):
            name = file.relative_to(package.parent)
            if version == "editable":
                in_place = TOP / "bindings" / "python" / name
                in_place.parent.mkdir(parents=True, exist_ok=True)
                in_place.unlink(missing_ok=True)
                shutil.copy(file, in_place)
            else:
                build_data["force_include"][str(file)] = str(name)
        build_data["pure_python"] = False
        build_data["tag"] = "cp310-abi3-" + re.sub(r"[-.]", "_", sysconfig.get_platform())

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()
