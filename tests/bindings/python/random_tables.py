"""Random Arrow types, and arrays of them that are sliced at every level."""

from decimal import Decimal

import pyarrow as pa

INTEGERS = [pa.int8(), pa.int16(), pa.int32(), pa.int64()]
INTEGERS += [pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()]
TEXTS = [pa.string(), pa.large_string(), pa.string_view()]
BINARIES = [pa.binary(), pa.large_binary(), pa.binary_view()]
DECIMALS = [pa.decimal32(7, 2), pa.decimal64(15, 0), pa.decimal128(30, 5), pa.decimal256(60, 20)]
TIMES = [pa.date32(), pa.time32("s"), pa.time64("us"), pa.timestamp("ms", "UTC"), pa.duration("s")]
OTHERS = [pa.null(), pa.bool_(), pa.float16(), pa.float32(), pa.float64(), pa.binary(0)]
OTHERS += [pa.binary(3), pa.binary(37), pa.month_day_nano_interval(), pa.uuid(), pa.json_()]
LISTS = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view]


def random_type(rng, depth):
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(rng.choice([INTEGERS, TEXTS, BINARIES, DECIMALS, TIMES, OTHERS, OTHERS]))

    def child():
        return random_type(rng, depth - 1)

    def children(least):
        return [pa.field(f"f{i}", child()) for i in range(rng.randint(least, 3))]

    def union(mode):
        fields = children(1)
        return pa.union(fields, mode, rng.sample(range(128), len(fields)))

    def unlike_itself(is_kind):
        """Arrow does not let an encoding hold itself."""
        while is_kind(kind := child()):
            pass
        return kind

    return rng.choice(
        [
            lambda: rng.choice(LISTS)(child()),
            lambda: rng.choice(LISTS)(child()),
            lambda: pa.list_(child(), rng.randint(0, 3)),
            lambda: pa.struct(children(0)),
            lambda: pa.map_(rng.choice([pa.int32(), pa.string()]), child()),
            lambda: union("sparse"),
            lambda: union("dense"),
            lambda: pa.dictionary(
                rng.choice(INTEGERS), unlike_itself(pa.types.is_dictionary), rng.random() < 0.5
            ),
            lambda: pa.run_end_encoded(
                rng.choice(INTEGERS[1:4]), unlike_itself(pa.types.is_run_end_encoded)
            ),
        ]
    )()


def random_value(rng, kind):
    if kind in INTEGERS:
        low = -(1 << kind.bit_width - 1) if pa.types.is_signed_integer(kind) else 0
        return low + rng.getrandbits(kind.bit_width)
    if kind in TEXTS or kind in BINARIES:
        size = rng.choice([0, 1, 2, 8, 12, 13, 31, 33, 64, 65, rng.randrange(200)])
        return rng.randbytes(size).hex()[:size]
    if kind in DECIMALS:
        bound = 10**kind.precision - 1
        return Decimal(f"{rng.randint(-bound, bound)}e{-kind.scale}")
    if kind in TIMES:
        return rng.randrange(86400)
    if pa.types.is_floating(kind):
        return rng.randint(-2000, 2000) / 8
    if pa.types.is_fixed_size_binary(kind):
        return rng.randbytes(kind.byte_width)
    if pa.types.is_interval(kind):
        return (rng.randrange(99), rng.randrange(99), rng.getrandbits(50))
    return None if pa.types.is_null(kind) else rng.random() < 0.5


def random_array(rng, kind, length, nullable=True):
    before, after = rng.choice([(0, 0), (0, 2), (3, 0), (9, 5)])
    null_share = rng.choice([0, 0, 0.2, 1]) if nullable else 0
    valid = [rng.random() >= null_share for _ in range(before + length + after)]
    return whole_array(rng, kind, valid).slice(before, length)


def buffer_of(values, kind):
    return pa.array(values, kind).buffers()[1]


def ascending(rng, count, steps):
    numbers = [rng.choice(steps)]
    for _ in range(count):
        numbers.append(numbers[-1] + rng.choice(steps))
    return numbers


def whole_array(rng, kind, valid):
    count = len(valid)
    validity = None if all(valid) else buffer_of(valid, pa.bool_())

    def nested(buffers, children):
        return pa.Array.from_buffers(kind, count, buffers, children=children)

    def each_child(length):
        return [random_array(rng, field.type, length) for field in kind]

    if isinstance(kind, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(kind, whole_array(rng, kind.storage_type, valid))
    if pa.types.is_dictionary(kind):
        values = random_array(rng, kind.value_type, rng.randint(1, 12))
        indices = [rng.randrange(len(values)) if is_valid else None for is_valid in valid]
        return pa.DictionaryArray.from_arrays(
            pa.array(indices, kind.index_type), values, ordered=kind.ordered
        )
    if pa.types.is_run_end_encoded(kind):
        ends = [end for end in ascending(rng, count, [1, 1, 2, 30]) if end < count] + [count + 1]
        values = random_array(rng, kind.value_type, len(ends))
        return nested([None], [pa.array([0, *ends], kind.run_end_type)[1:], values])
    if pa.types.is_struct(kind):
        return nested([validity], each_child(count))
    if pa.types.is_union(kind):
        type_ids = buffer_of(rng.choices(kind.type_codes, k=count), pa.int8())
        if kind.mode == "sparse":
            return nested([None, type_ids], each_child(count))
        offsets = ascending(rng, count, [0, 1, 1, 2])
        return nested([None, type_ids, buffer_of(offsets, pa.int32())], each_child(offsets[-1] + 1))
    if pa.types.is_fixed_size_list(kind):
        return nested([validity], [random_array(rng, kind.value_type, count * kind.list_size)])
    if not pa.types.is_nested(kind):
        return pa.array([random_value(rng, kind) if is_valid else None for is_valid in valid], kind)

    is_large = pa.types.is_large_list(kind) or pa.types.is_large_list_view(kind)
    offset_type = pa.int64() if is_large else pa.int32()
    offsets = ascending(rng, count, [0, 0, 1, 1, 2, 2, 3, 10])
    if pa.types.is_map(kind):
        keys = pa.array(map(str, range(offsets[-1])), pa.string()).cast(kind.key_type)
        items = random_array(rng, kind.item_type, offsets[-1])
        child = pa.StructArray.from_arrays([keys, items], fields=[kind.key_field, kind.item_field])
    else:
        child = random_array(rng, kind.value_type, offsets[-1])
    if not (pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind)):
        return nested([validity, buffer_of(offsets, offset_type)], [child])
    # Views are out of order, and overlap.
    starts = rng.choices(offsets, k=count)
    sizes = [min(rng.choice([0, 1, 3, 10]), len(child) - start) for start in starts]
    return nested(
        [validity, buffer_of(starts, offset_type), buffer_of(sizes, offset_type)], [child]
    )
