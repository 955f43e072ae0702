"""The examples of the aggregator give the answers of serial programs, at 1 to 5 ranks."""

import functools
import random
import re
from collections import Counter
from pathlib import Path

import tap

EXAMPLES = tap.BUILDDIR / "contrib/examples"
RANKS = range(1, 6)


def run(program, ranks, *arguments):
    """On the engines in turn. An example is a process for each rank."""
    engines = [engine for engine in tap.ENGINES if engine != "self"]
    if ranks > 1 and not engines:
        raise tap.Skip("no engine at hand joins processes")
    engine = engines[ranks % len(engines)] if ranks > 1 else "self"
    return tap.run([EXAMPLES / program, *arguments], ranks=ranks, engine=engine)


@functools.cache
def serial_levels():
    seen, level, sizes = {0}, {0}, []
    while level:
        sizes.append(len(level))
        level = {(v * v + (k + 1) * v + 7 * k + 1) % 1000003 for v in level for k in range(3)} - seen
        seen |= level
    return [f"level {number}: {size} vertices" for number, size in enumerate(sizes)]


@tap.test_each(RANKS)
def the_search_finds_the_levels_of_a_serial_one(ranks):
    done = run("bfs", ranks)
    assert done.returncode == 0 and done.stdout.splitlines() == serial_levels(), done


@tap.test_each(RANKS)
def the_kmer_spectrum_is_that_of_a_serial_count(ranks):
    dice = random.Random(ranks)
    genome = "".join(dice.choices("ACGT", k=20000))
    reads = ["", "ACGT", "A" * 300]
    for start in (dice.randrange(len(genome)) for _ in range(600)):
        read = genome[start:start + 150]
        reads.append(dice.choice([read, read.lower(), read[:70] + "N" + read[71:]]))
    lines = []
    for number, read in enumerate(reads):
        lines += [f">read {number} {genome[:30]}", *re.findall(".{1,60}", read)]
    Path("reads.fa").write_bytes(("\r\n" if ranks % 2 else "\n").join(lines).encode())

    kmers = Counter(piece[at:at + 21] for read in reads for piece in read.upper().split("N")
                    for at in range(len(piece) - 20))
    spectrum = Counter(min(times, 100) for times in kmers.values())
    done = run("kmer_count", ranks, "reads.fa")
    assert done.returncode == 0, done
    assert done.stdout.splitlines() == [f"{t} {n}" for t, n in sorted(spectrum.items())], done


@tap.test
def each_example_has_under_80_lines():
    for name in ("bfs.c", "kmer_count.c"):
        assert len((tap.SRCDIR / "contrib/examples" / name).read_text().splitlines()) < 80, name


tap.main()
