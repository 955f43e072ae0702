/* What is done with a packet header off the path of a small message. */
#include "mca/comm/base/wire.h"

#include <assert.h>

static_assert(sizeof(faro_wire_bytes_t) <= FARO_COMM_MAX_PACKET_HEADER, "components rely on this");

void faro_wire_seal(void *bytes, size_t size, size_t data_size)
{
    uint64_t first;
    memcpy(&first, bytes, sizeof first);
    first = faro_wire_sealed((uint32_t)first, bytes, size, data_size);
    memcpy(bytes, &first, sizeof first);
}

const char *faro_wire_body_defect(const faro_wire_t *wire, size_t data_size)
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
