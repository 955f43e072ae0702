/* The rule `iceberg`: the bucket transform of Apache Iceberg's specification (appendix B). */
#include "shuffler/table/rule/rule.h"

static uint32_t rotate(uint32_t word, unsigned bits)
{
    return word << bits | word >> (32 - bits);
}

static uint32_t scramble(uint32_t word)
{
    return rotate(word * UINT32_C(0xCC9E2D51), 15) * UINT32_C(0x1B873593);
}

/* The 32-bit x86 variant of MurmurHash3, with a seed of 0. */
static FARO_ALWAYS_INLINE uint32_t murmur3(const void *data, size_t size)
{
    const uint8_t *bytes = data;
    uint32_t hash = 0;
    for (size_t i = 0; i < size / 4; i++) {
        hash ^= scramble((uint32_t)faro_load_signed(bytes, 4, i));
        hash = rotate(hash, 13) * 5 + UINT32_C(0xE6546B64);
    }
    uint32_t tail = 0;
    for (size_t i = 0; i < size % 4; i++) {
        tail = tail << 8 | bytes[size - 1 - i];
    }
    hash ^= scramble(tail) ^ (uint32_t)size;
    hash = (hash ^ hash >> 16) * UINT32_C(0x85EBCA6B);
    hash = (hash ^ hash >> 13) * UINT32_C(0xC2B2AE35);
    return hash ^ hash >> 16;
}

static uint32_t hash_long(uint64_t number)
{
    return murmur3(&number, sizeof number);
}

/* Converts to another unit, rounding down. */
static uint32_t hash_time(faro_value_t value, int64_t unit_ns)
{
    const int64_t ticks = (int64_t)faro_value_integer(value);
    if (value.field->unit_ns >= unit_ns) {
        return hash_long((uint64_t)ticks * (uint64_t)(value.field->unit_ns / unit_ns));
    }
    const int64_t divisor = unit_ns / value.field->unit_ns;
    return hash_long((uint64_t)(ticks / divisor - (ticks % divisor < 0)));
}

/* The unscaled value, big-endian, in the fewest bytes that keep its sign. */
static uint32_t hash_decimal(faro_text_t unscaled)
{
    const int8_t *little = (const int8_t *)unscaled.data;
    size_t size = unscaled.size;
    while (size > 1 && little[size - 1] == (little[size - 2] < 0 ? -1 : 0)) {
        size--;
    }
    int8_t big[FARO_KEY_ROOM] = {0};
    for (size_t i = 0; i < size; i++) {
        big[i] = little[size - 1 - i];
    }
    return murmur3(big, size);
}

static uint32_t hash_value(faro_value_t value)
{
    const faro_text_t bytes = faro_array_value(value.field, value.array, value.slot);
    switch (value.field->kind) {
    case FARO_VALUE_BYTES:
        return murmur3(bytes.data, bytes.size);
    case FARO_VALUE_DECIMAL:
        return hash_decimal(bytes);
    case FARO_VALUE_DATE:
        return hash_time(value, FARO_NS_PER_DAY);
    case FARO_VALUE_INSTANT:
        return hash_time(value, FARO_NS_PER_US);
    default:
        return hash_long(faro_value_integer(value));
    }
}

void faro_rule_apply_iceberg(const faro_rule_t *rule, const struct ArrowArray *batch,
                             faro_rows_t range, uint32_t *partitions)
{
    for (size_t i = 0; i < range.count; i++) {
        faro_value_t value;
        partitions[i] = faro_key_value(rule->keys, batch, range.first + i, &value)
                            ? (hash_value(value) & INT32_MAX) % rule->num_partitions
                            : 0;
    }
}
