/* Encoding packet headers, and validating those that arrive. */
#include "mca/comm/base/wire.h"

#include "opal/util.h"

#include <assert.h>

enum { WORD = sizeof(uint64_t), PADDING_SHIFT = 5, KNOWN_FLAGS = (FARO_WIRE_DEVICE << 1) - 1 };

typedef struct prefix {
    uint8_t type;
    uint8_t flags; /* with the number of padding bytes above them */
    uint16_t tag;
    uint32_t check;
} prefix_t;

static_assert(sizeof(prefix_t) == WORD, "the prefix is one word");
static_assert(sizeof(faro_wire_bytes_t) <= FARO_COMM_MAX_PACKET_HEADER, "components rely on this");

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ (hash >> 32);
}

uint64_t faro_wire_hash(uint64_t seed, const void *bytes, size_t size)
{
    for (size_t at = 0; at + WORD <= size; at += WORD) {
        uint64_t word;
        memcpy(&word, (const char *)bytes + at, WORD);
        seed = mix(seed, word);
    }
    return seed;
}

static uint32_t check_of(prefix_t prefix, const void *bytes, size_t size, size_t data_size)
{
    const uint64_t first = prefix.type | (uint64_t)prefix.flags << 8 | (uint64_t)prefix.tag << 16 |
                           (uint64_t)size << 32;
    const uint64_t seed = mix(mix(0, first), data_size);
    return (uint32_t)faro_wire_hash(seed, (const char *)bytes + WORD, size - WORD);
}

static size_t fixed_size(unsigned type)
{
    return type == FARO_WIRE_MESSAGE ? WORD : WORD + sizeof(faro_wire_body_t);
}

void faro_wire_seal(void *bytes, size_t size, size_t data_size)
{
    prefix_t prefix;
    memcpy(&prefix, bytes, sizeof prefix);
    prefix.check = check_of(prefix, bytes, size, data_size);
    memcpy(bytes, &prefix, sizeof prefix);
}

size_t faro_wire_encode(const faro_wire_t *wire, size_t data_size, faro_wire_bytes_t *bytes)
{
    const size_t fixed = fixed_size(wire->type);
    const size_t size = faro_align_up(fixed + wire->header_size, WORD);
    const size_t padding = size - fixed - wire->header_size;
    prefix_t prefix = {.type = (uint8_t)wire->type,
                       .flags = (uint8_t)(wire->flags | padding << PADDING_SHIFT),
                       .tag = (uint16_t)wire->tag};

    bytes->words[size / WORD - 1] = 0;
    if (wire->type != FARO_WIRE_MESSAGE) {
        memcpy(&bytes->words[1], &wire->body, sizeof wire->body);
    }
    faro_copy((char *)bytes + fixed, wire->header, wire->header_size);
    prefix.check = check_of(prefix, bytes, size, data_size);
    memcpy(bytes, &prefix, sizeof prefix);
    return size;
}

static const char *body_defect(const faro_wire_t *wire, size_t data_size)
{
    const faro_wire_body_t *body = &wire->body;
    if (body->offset > FARO_WIRE_MAX_SIZE || body->size > FARO_WIRE_MAX_SIZE) {
        return "an impossible size";
    }
    if (body->refusal > FARO_REFUSAL_OUT_OF_BOUNDS) {
        return "an unknown refusal";
    }
    switch (wire->type) {
    case FARO_WIRE_FRAGMENT:
    case FARO_WIRE_DATA:
        return body->offset + data_size > body->size ? "a piece outside its whole" : NULL;
    case FARO_WIRE_GET:
    case FARO_WIRE_ACK:
    case FARO_WIRE_LOST:
        return data_size > 0 ? "data where none belongs" : NULL;
    case FARO_WIRE_MESSAGE:
    case FARO_WIRE_PUT:
        break;
    }
    return NULL;
}

const char *faro_wire_decode(const void *bytes, size_t size, size_t data_size, faro_wire_t *wire)
{
    if (size < WORD || size > sizeof(faro_wire_bytes_t) || size % WORD != 0 ||
        data_size > FARO_WIRE_MAX_SIZE) {
        return "an impossible length";
    }
    prefix_t prefix;
    memcpy(&prefix, bytes, sizeof prefix);
    if (prefix.check != check_of(prefix, bytes, size, data_size)) {
        return "a header that fails its check";
    }

    const size_t fixed = fixed_size(prefix.type);
    const size_t padding = prefix.flags >> PADDING_SHIFT;
    const unsigned flags = prefix.flags & ((1U << PADDING_SHIFT) - 1);
    if (prefix.type < FARO_WIRE_MESSAGE || prefix.type > FARO_WIRE_LOST || flags > KNOWN_FLAGS ||
        prefix.tag >= FARO_TAG_END) {
        return "an unknown type, flag or tag";
    }
    if (size < fixed + padding || size - fixed - padding > FARO_COMM_MAX_HEADER) {
        return "a header of the wrong length";
    }

    wire->type = (faro_wire_type_t)prefix.type;
    wire->flags = flags;
    wire->tag = prefix.tag;
    wire->header = (const char *)bytes + fixed;
    wire->header_size = size - fixed - padding;
    if (wire->type == FARO_WIRE_MESSAGE) {
        return NULL;
    }
    memcpy(&wire->body, (const char *)bytes + WORD, sizeof wire->body);
    return body_defect(wire, data_size);
}
