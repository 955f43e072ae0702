/* Encoding packet headers, and validating those that arrive. */
#include "mca/comm/base/wire.h"

#include "opal/util.h"

#include <assert.h>

enum { WORD = sizeof(uint64_t), PADDING_SHIFT = 5, KNOWN_FLAGS = (FARO_WIRE_DEVICE << 1) - 1 };

/* Where the fields lie in the first word. The flags have the number of padding bytes above them. */
enum { FLAGS_AT = 8, TAG_AT = 16, CHECK_AT = 32 };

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

/* The first word, given the fields below its check. */
static inline uint64_t sealed(uint32_t fields, const void *bytes, size_t size, size_t data_size)
{
    const uint64_t seed = mix(mix(0, fields | (uint64_t)size << CHECK_AT), data_size);
    return fields | faro_wire_hash(seed, (const char *)bytes + WORD, size - WORD) << CHECK_AT;
}

static size_t fixed_size(unsigned type)
{
    return type == FARO_WIRE_MESSAGE ? WORD : WORD + sizeof(faro_wire_body_t);
}

void faro_wire_seal(void *bytes, size_t size, size_t data_size)
{
    uint64_t first;
    memcpy(&first, bytes, sizeof first);
    first = sealed((uint32_t)first, bytes, size, data_size);
    memcpy(bytes, &first, sizeof first);
}

size_t faro_wire_encode(const faro_wire_t *wire, size_t data_size, faro_wire_bytes_t *bytes)
{
    const size_t fixed = fixed_size(wire->type);
    const size_t size = faro_align_up(fixed + wire->header_size, WORD);
    const size_t padding = size - fixed - wire->header_size;
    const uint32_t flags = wire->flags | (uint32_t)padding << PADDING_SHIFT;
    const uint32_t fields = wire->type | flags << FLAGS_AT | wire->tag << TAG_AT;

    bytes->words[size / WORD - 1] = 0;
    if (wire->type != FARO_WIRE_MESSAGE) {
        memcpy(&bytes->words[1], &wire->body, sizeof wire->body);
    }
    faro_copy((char *)bytes + fixed, wire->header, wire->header_size);
    bytes->words[0] = sealed(fields, bytes, size, data_size);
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
    uint64_t first;
    memcpy(&first, bytes, sizeof first);
    if (first != sealed((uint32_t)first, bytes, size, data_size)) {
        return "a header that fails its check";
    }

    const unsigned type = (uint8_t)first;
    const faro_tag_t tag = (uint16_t)(first >> TAG_AT);
    const size_t fixed = fixed_size(type);
    const size_t padding = (uint8_t)(first >> FLAGS_AT) >> PADDING_SHIFT;
    const unsigned flags = (first >> FLAGS_AT) & ((1U << PADDING_SHIFT) - 1);
    if (type < FARO_WIRE_MESSAGE || type > FARO_WIRE_LOST || flags > KNOWN_FLAGS ||
        tag >= FARO_TAG_END) {
        return "an unknown type, flag or tag";
    }
    if (size < fixed + padding || size - fixed - padding > FARO_COMM_MAX_HEADER) {
        return "a header of the wrong length";
    }

    wire->type = (faro_wire_type_t)type;
    wire->flags = flags;
    wire->tag = tag;
    wire->header = (const char *)bytes + fixed;
    wire->header_size = size - fixed - padding;
    if (wire->type == FARO_WIRE_MESSAGE) {
        return NULL;
    }
    memcpy(&wire->body, (const char *)bytes + WORD, sizeof wire->body);
    return body_defect(wire, data_size);
}
