"""The rule `iceberg` against pyiceberg, and the rule `faro` against its definition in the manual."""

import ctypes
import math
import random
import struct
import uuid
from decimal import Decimal
from fractions import Fraction

import pyarrow as pa
import pytest
from pyiceberg import types
from pyiceberg.transforms import BucketTransform

import faro
import jobs
from random_tables import random_value

# A prime, so that every bit of a hash counts.
PARTITIONS = 251
XXH3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
XXH3.argtypes, XXH3.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64


@pytest.fixture
def rng(request):
    return random.Random(f"{jobs.SEED} {request.node.name}")


def partitions_of(ctx, *keys, rule="faro"):
    names = [f"key{i}" for i in range(len(keys))]
    table = pa.table([*keys, pa.array(range(len(keys[0])))], names=[*names, "row"])
    found = {}
    for number, part in ctx.shuffle(table, on=names, partitions=PARTITIONS, rule=rule).items():
        found.update(dict.fromkeys(pa.table(part)["row"].to_pylist(), number))
    return [found[row] for row in range(len(table))]


def signed(rng, bits):
    """Of any magnitude, often beside a power of two."""
    power = 1 << rng.randrange(bits - 1)
    return rng.choice([-1, 1]) * rng.choice([power, power - 1, rng.randrange(power)])


def decimals(rng, kind):
    bits = int(kind.precision * math.log2(10))
    return [Decimal(f"{signed(rng, bits)}e{-kind.scale}") for _ in range(300)]


def same(value):
    return value


@pytest.mark.parametrize(
    ("kind", "bits", "iceberg_type", "convert"),
    [
        (pa.int8(), 8, types.IntegerType(), same),
        (pa.int32(), 32, types.IntegerType(), same),
        (pa.int64(), 64, types.LongType(), same),
        (pa.date32(), 32, types.DateType(), same),
        (pa.date64(), 50, types.DateType(), lambda ms: ms // 86_400_000),
        (pa.time32("ms"), 26, types.TimeType(), lambda ms: ms * 1000),
        (pa.time64("us"), 36, types.TimeType(), same),
        (pa.timestamp("s"), 36, types.TimestampType(), lambda s: s * 10**6),
        (pa.timestamp("us", "Asia/Tokyo"), 64, types.TimestamptzType(), same),
        (pa.timestamp("ns"), 64, types.TimestampNanoType(), same),
    ],
    ids=lambda value: str(value) if isinstance(value, pa.DataType) else "",
)
def test_iceberg_agrees_on_integers_and_times(ctx, rng, kind, bits, iceberg_type, convert):
    values = [signed(rng, bits) for _ in range(300)]
    bucket = BucketTransform(PARTITIONS).transform(iceberg_type)
    found = partitions_of(ctx, pa.array([*values, None], kind), rule="iceberg")
    assert found == [bucket(convert(value)) for value in values] + [0]


@pytest.mark.parametrize("kind", [pa.decimal32(9, 2), pa.decimal128(38, 10)], ids=str)
def test_iceberg_agrees_on_decimals(ctx, rng, kind):
    values = decimals(rng, kind)
    bucket = BucketTransform(PARTITIONS).transform(types.DecimalType(kind.precision, kind.scale))
    assert partitions_of(ctx, pa.array(values, kind), rule="iceberg") == list(map(bucket, values))


@pytest.mark.parametrize(
    ("kind", "iceberg_type", "make"),
    [
        (pa.string(), types.StringType(), lambda rng: "ü€x"[: rng.randrange(4)] * rng.randrange(9)),
        (pa.string_view(), types.StringType(), lambda rng: random_value(rng, pa.string())),
        (pa.dictionary(pa.int16(), pa.string()), types.StringType(), lambda rng: str(rng.random())),
        (pa.large_binary(), types.BinaryType(), lambda rng: rng.randbytes(rng.randrange(20))),
        (pa.binary(7), types.FixedType(7), lambda rng: rng.randbytes(7)),
        (pa.uuid(), types.UUIDType(), lambda rng: uuid.UUID(bytes=rng.randbytes(16)).bytes),
    ],
    ids=lambda value: str(value) if isinstance(value, pa.DataType) else "",
)
def test_iceberg_agrees_on_bytes(ctx, rng, kind, iceberg_type, make):
    values = [make(rng) for _ in range(300)]
    bucket = BucketTransform(PARTITIONS).transform(iceberg_type)
    assert partitions_of(ctx, pa.array(values, kind), rule="iceberg") == list(map(bucket, values))


@pytest.mark.parametrize("kind", [pa.bool_(), pa.float64(), pa.duration("s")], ids=str)
def test_iceberg_refuses_what_its_specification_leaves_out(ctx, kind):
    with pytest.raises(faro.Error, match='column "key0" cannot be a key'):
        partitions_of(ctx, pa.nulls(1, kind), rule="iceberg")


def little(number, size):
    return (number % (1 << 8 * size)).to_bytes(size, "little")


def number_bytes(number):
    if isinstance(number, float) and not math.isfinite(number):
        return little(0x7FF8 << 48, 8) if math.isnan(number) else struct.pack("<d", number)
    exact = Fraction(number)
    if exact.denominator == 1 and -(2**63) <= exact < 2**64:
        return little(exact.numerator, 8)
    if Fraction(float(exact)) == exact:
        return struct.pack("<d", float(exact))
    exponent = -100
    while (exact / Fraction(10) ** (exponent + 1)).denominator == 1:
        exponent += 1
    return little(int(exact / Fraction(10) ** exponent), 32) + little(exponent, 8)


def partition_of(*parts):
    key = b"\x1f".join(parts)
    return XXH3(key, len(key)) % PARTITIONS


@pytest.mark.parametrize(
    "kind",
    [pa.decimal32(9, 3), pa.decimal64(18, 4), pa.decimal128(38, 0), pa.decimal256(76, 30)],
    ids=str,
)
def test_faro_hashes_a_decimal_by_its_value(ctx, rng, kind):
    values = decimals(rng, kind)
    if kind.scale > 0:
        values += [Decimal(rng.randint(-9999, 9999)) / 8 for _ in range(50)]
    expected = [partition_of(number_bytes(value)) for value in values]
    assert partitions_of(ctx, pa.array(values, kind)) == expected


@pytest.mark.parametrize("kind", [pa.float16(), pa.float32(), pa.float64()], ids=str)
def test_faro_hashes_a_float_by_its_value(ctx, rng, kind):
    noise = pa.py_buffer(rng.randbytes(500 * kind.byte_width))
    edges = [0.0, -0.0, 1.0, -math.nan, math.inf, 2.0**63, -(2.0**63), 2.0**64, -(2.0**64)]
    values = pa.concat_arrays(
        [pa.Array.from_buffers(kind, 500, [None, noise]), pa.array(edges).cast(kind, safe=False)]
    )
    expected = [partition_of(number_bytes(value)) for value in values.cast(pa.float64()).tolist()]
    assert partitions_of(ctx, values) == expected


@pytest.mark.parametrize(
    ("kind", "unit_ns"),
    [
        (pa.date32(), 86_400 * 10**9),
        (pa.date64(), 10**6),
        (pa.time32("s"), 10**9),
        (pa.timestamp("s", "UTC"), 10**9),
        (pa.timestamp("ns"), 1),
        (pa.duration("us"), 10**3),
    ],
    ids=str,
)
def test_faro_hashes_a_time_as_nanoseconds(ctx, rng, kind, unit_ns):
    values = [signed(rng, kind.bit_width) for _ in range(100)]
    expected = [partition_of(little(value * unit_ns, 16)) for value in values]
    assert partitions_of(ctx, pa.array(values, kind)) == expected


def test_faro_joins_keys_of_any_length_and_encoding(ctx, rng):
    texts = [rng.choice([None, "x" * rng.randrange(700)]) for _ in range(300)]
    numbers = sorted(rng.randrange(-9, 9) for _ in texts)
    flags = [rng.choice([None, False, True]) for _ in texts]
    found = partitions_of(
        ctx,
        pa.array(texts).dictionary_encode(),
        pa.array(numbers, pa.run_end_encoded(pa.int32(), pa.int8())),
        pa.array(flags),
    )
    assert found == [
        partition_of(
            (text or "").encode(), little(number, 8), b"" if flag is None else little(flag, 8)
        )
        for text, number, flag in zip(texts, numbers, flags)
    ]
