/* The rule `faro`: XXH3 of the keys' bytes, joined by 0x1F, modulo the number of partitions. */
#include "shuffler/table/rule/rule.h"

/* A call would cost more than hashing a short key. */
#define XXH_INLINE_ALL
#include <xxhash.h>

enum { SHORT_KEY = 512 };

static const char separator = 0x1F;

static FARO_ALWAYS_INLINE uint32_t reduce(uint64_t hash, uint32_t count)
{
    return (uint32_t)((count & (count - 1)) == 0 ? hash & (count - 1) : hash % count);
}

/* Months, days and nanoseconds, as Arrow's widest interval has them. */
static size_t interval_key(faro_text_t interval, char key[FARO_KEY_ROOM])
{
    enum { DAY_TIME_SIZE = 8, SIZE = 16 };
    memset(key, 0, SIZE);
    if (interval.size != DAY_TIME_SIZE) {
        memcpy(key, interval.data, interval.size);
        return SIZE;
    }
    const int64_t nanoseconds = faro_load_signed(interval.data, 4, 1) * FARO_NS_PER_MS;
    memcpy(key + 4, interval.data, 4);
    memcpy(key + 8, &nanoseconds, sizeof nanoseconds);
    return SIZE;
}

static size_t nanoseconds_key(faro_value_t value, char key[FARO_KEY_ROOM])
{
    __extension__ const __int128 nanoseconds =
        (__int128)(int64_t)faro_value_integer(value) * value.field->unit_ns;
    memcpy(key, &nanoseconds, sizeof nanoseconds);
    return sizeof nanoseconds;
}

/* The bytes lie in the array, or else in `room`. */
static FARO_ALWAYS_INLINE faro_text_t key_bytes(const faro_key_column_t *key,
                                                const struct ArrowArray *batch, size_t row,
                                                char room[FARO_KEY_ROOM])
{
    faro_value_t value;
    if (!faro_key_value(key, batch, row, &value)) {
        return (faro_text_t){room, 0};
    }
    const faro_value_kind_t kind = value.field->kind;
    if (kind == FARO_VALUE_SIGNED || kind == FARO_VALUE_UNSIGNED || kind == FARO_VALUE_BOOLEAN) {
        const uint64_t integer = kind == FARO_VALUE_BOOLEAN
                                     ? faro_bit(value.array->buffers[1], value.slot)
                                     : faro_value_integer(value);
        return (faro_text_t){memcpy(room, &integer, sizeof integer), sizeof integer};
    }
    const faro_text_t bytes = faro_array_value(value.field, value.array, value.slot);
    switch (kind) {
    case FARO_VALUE_BYTES:
        return bytes;
    case FARO_VALUE_FLOAT:
        return (faro_text_t){room, faro_float_key(bytes, room)};
    case FARO_VALUE_DECIMAL:
        return (faro_text_t){room, faro_decimal_key(bytes, value.field->scale, room)};
    case FARO_VALUE_INTERVAL:
        return (faro_text_t){room, interval_key(bytes, room)};
    default:
        return (faro_text_t){room, nanoseconds_key(value, room)};
    }
}

FARO_SLOW_PATH static uint64_t hash_long_keys(const faro_rule_t *rule,
                                              const struct ArrowArray *batch, size_t row)
{
    /* The calls on a state fail only for NULL. */
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    (void)XXH3_64bits_reset(&state);
    for (size_t i = 0; i < rule->num_keys; i++) {
        char room[FARO_KEY_ROOM];
        const faro_text_t bytes = key_bytes(&rule->keys[i], batch, row, room);
        (void)XXH3_64bits_update(&state, &separator, i > 0);
        (void)XXH3_64bits_update(&state, bytes.data, bytes.size);
    }
    return XXH3_64bits_digest(&state);
}

static uint64_t hash_keys(const faro_rule_t *rule, const struct ArrowArray *batch, size_t row)
{
    char joined[SHORT_KEY + 1 + FARO_KEY_ROOM];
    size_t size = 0;
    for (size_t i = 0; i < rule->num_keys; i++) {
        const faro_text_t bytes = key_bytes(&rule->keys[i], batch, row, joined + size);
        if (size + bytes.size > SHORT_KEY) {
            return hash_long_keys(rule, batch, row);
        }
        if (bytes.data != joined + size) {
            memcpy(joined + size, bytes.data, bytes.size);
        }
        size += bytes.size;
        joined[size++] = separator;
    }
    return XXH3_64bits(joined, size - 1);
}

/* The commonest key. Flattening lets the compiler use that its size is constant. */
__attribute__((flatten)) static void hash_integers(const faro_field_t *field,
                                                   const struct ArrowArray *array,
                                                   faro_rows_t slots, uint32_t num_partitions,
                                                   uint32_t *restrict partitions)
{
    const void *validity = faro_array_validity(field, array);
    const void *values = array->buffers[1];
    if (validity == NULL && field->width == sizeof(uint64_t)) {
        for (size_t i = 0; i < slots.count; i++) {
            const int64_t integer = faro_load_signed(values, sizeof integer, slots.first + i);
            partitions[i] = reduce(XXH3_64bits(&integer, sizeof integer), num_partitions);
        }
        return;
    }
    const uint32_t of_null = reduce(XXH3_64bits("", 0), num_partitions);
    for (size_t i = 0; i < slots.count; i++) {
        const uint64_t integer = faro_load_integer(field, values, slots.first + i);
        const uint32_t partition = reduce(XXH3_64bits(&integer, sizeof integer), num_partitions);
        partitions[i] = faro_is_valid(validity, slots.first + i) ? partition : of_null;
    }
}

void faro_rule_apply_faro(const faro_rule_t *rule, const struct ArrowArray *batch,
                          faro_rows_t range, uint32_t *partitions)
{
    const faro_field_t *field = rule->keys->field;
    if (rule->num_keys > 1) {
        for (size_t i = 0; i < range.count; i++) {
            partitions[i] = reduce(hash_keys(rule, batch, range.first + i), rule->num_partitions);
        }
    } else if (!field->is_dictionary &&
               (field->kind == FARO_VALUE_SIGNED || field->kind == FARO_VALUE_UNSIGNED)) {
        const struct ArrowArray *array = batch->children[rule->keys->position];
        hash_integers(field, array, faro_array_slots(array, faro_array_slots(batch, range)),
                      rule->num_partitions, partitions);
    } else {
        for (size_t i = 0; i < range.count; i++) {
            char room[FARO_KEY_ROOM];
            const faro_text_t bytes = key_bytes(rule->keys, batch, range.first + i, room);
            partitions[i] = reduce(XXH3_64bits(bytes.data, bytes.size), rule->num_partitions);
        }
    }
}
