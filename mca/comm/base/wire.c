/* Encoding and decoding a packet header of any type. */
#include "mca/comm/base/wire.h"

#include <assert.h>

static_assert(sizeof(faro_wire_bytes_t) <= FARO_COMM_MAX_PACKET_HEADER, "components rely on this");

static size_t fixed_size(unsigned type)
{
    return type == FARO_WIRE_MESSAGE ? FARO_WIRE_WORD : FARO_WIRE_WORD + sizeof(faro_wire_body_t);
}

size_t faro_wire_encode(const faro_wire_t *wire, size_t data_size, faro_wire_bytes_t *bytes)
{
    if (wire->type != FARO_WIRE_MESSAGE) {
        memcpy(&bytes->words[1], &wire->body, sizeof wire->body);
    }
    const uint32_t fields =
        wire->type | wire->flags << FARO_WIRE_FLAGS_AT | wire->tag << FARO_WIRE_TAG_AT;
    return faro_wire_wrap(fields, fixed_size(wire->type), wire->header, wire->header_size,
                          data_size, bytes);
}

void faro_wire_seal(void *bytes, size_t size, size_t data_size)
{
    uint64_t first;
    memcpy(&first, bytes, sizeof first);
    first = faro_wire_sealed((uint32_t)first, bytes, size, data_size);
    memcpy(bytes, &first, sizeof first);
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
    if (size < FARO_WIRE_WORD || size > sizeof(faro_wire_bytes_t) || size % FARO_WIRE_WORD != 0 ||
        data_size > FARO_WIRE_MAX_SIZE) {
        return "an impossible length";
    }
    uint64_t first;
    memcpy(&first, bytes, sizeof first);
    if (first != faro_wire_sealed((uint32_t)first, bytes, size, data_size)) {
        return "a header that fails its check";
    }

    const unsigned type = (uint8_t)first;
    const faro_tag_t tag = (uint16_t)(first >> FARO_WIRE_TAG_AT);
    const size_t fixed = fixed_size(type);
    const size_t padding = (uint16_t)first >> FARO_WIRE_PADDING_AT;
    const unsigned flags = (unsigned)(first % (1U << FARO_WIRE_PADDING_AT)) >> FARO_WIRE_FLAGS_AT;
    if (type < FARO_WIRE_MESSAGE || type > FARO_WIRE_LOST || flags > FARO_WIRE_KNOWN_FLAGS ||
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
    memcpy(&wire->body, (const char *)bytes + FARO_WIRE_WORD, sizeof wire->body);
    return body_defect(wire, data_size);
}
