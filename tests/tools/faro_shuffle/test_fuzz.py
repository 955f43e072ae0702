"""Builds the libFuzzer target of the parsers, and runs it for $FARO_TEST_FUZZ_SECONDS.

By default it makes a fixed number of seeded runs instead, which takes a few seconds.
"""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path

import tap

CLANG = ["clang", "-g", "-O1", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
PARSERS = ["csv", "head", "key", "names", "records", "scan", "table"]
SEEDS = [
    b'a,b,c\r\n1,"x, ""y""\r\nz",5" wide\r\n\r\n2,"closed"more,\r3,4,5',
    b'\xef\xbb\xbfsep=;\nTitle;;\n;;\n"a";B ;c\n1,5;2;\xff\n  \n',
    b"# note\na\tb\tc\n" + b'1\t"' + b"long," * 30 + b'"\t3\n',
]


def build() -> None:
    Path("probe.c").write_text("int LLVMFuzzerTestOneInput(void) { return 0; }\n")
    if not shutil.which("clang") or tap.run([*CLANG, "probe.c"]).returncode != 0:
        raise tap.Skip("it needs clang with libFuzzer")
    here = Path(__file__).resolve().parent
    sources = [here / "fuzz_csv.c", here / "properties.c", tap.SRCDIR / "opal/error.c",
               *(tap.SRCDIR / f"tools/faro_shuffle/{name}.c" for name in PARSERS)]
    includes = [f"-I{path}" for path in (tap.SRCDIR, tap.SRCDIR / "include", tap.BUILDDIR / "include")]
    done = tap.run([*CLANG, "-D_GNU_SOURCE", *includes, *sources, "-lxxhash", "-o", "fuzzer"])
    assert done.returncode == 0, done.stderr


@tap.test
def the_parsers_keep_their_promises_on_any_bytes() -> None:
    build()
    os.mkdir("corpus")
    for number, seed in enumerate(SEEDS):
        for options in (0, 34, 41, 116):
            Path(f"corpus/{number}-{options}").write_bytes(bytes([options, 100]) + seed)
    seconds = os.environ.get("FARO_TEST_FUZZ_SECONDS")
    extent = f"-max_total_time={seconds}" if seconds else "-runs=15000"
    done = subprocess.run(["./fuzzer", "corpus", extent, f"-seed={tap.SEED}", "-max_len=600",
                           "-timeout=60"], capture_output=True, text=True, errors="replace", check=False)
    assert done.returncode == 0, done.stderr[-4000:]


tap.main()
