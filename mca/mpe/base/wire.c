/* Encoding the exchange's messages, and checking them before they are believed. */
#include "mca/mpe/base/wire.h"

#include "opal/util/util.h"

#include <assert.h>
#include <xxhash.h>

#define BODY_OFFSET offsetof(faro_mpe_frame_t, body)

static_assert(sizeof(faro_mpe_frame_t) <= FARO_COMM_MAX_HEADER, "a frame is one header");
static_assert(sizeof(faro_mpe_control_t) <= FARO_MPE_MAX_HEADER, "a control fits a frame");
static_assert(sizeof(faro_mpe_label_t) == sizeof(faro_envelope_t), "a label fills an envelope");

uint64_t faro_mpe_checksum(const void *bytes, size_t size)
{
    return XXH3_64bits(bytes, size);
}

static uint64_t checksum(const faro_mpe_frame_t *frame)
{
    const size_t start = offsetof(faro_mpe_frame_t, route);
    return faro_mpe_checksum((const char *)frame + start, BODY_OFFSET - start + frame->size);
}

uint32_t faro_mpe_route(const char *name)
{
    return (uint32_t)XXH3_64bits(name, strlen(name)) | 1;
}

size_t faro_mpe_frame_encode(uint32_t route, const void *body, size_t size, faro_mpe_frame_t *frame)
{
    assert(size <= sizeof frame->body);
    frame->route = route;
    frame->size = (uint32_t)size;
    faro_copy(frame->body, body, size);
    frame->checksum = checksum(frame);
    return BODY_OFFSET + size;
}

bool faro_mpe_frame_decode(const void *bytes, size_t size, faro_mpe_frame_t *frame)
{
    if (size < BODY_OFFSET || size > sizeof *frame) {
        return false;
    }
    memcpy(frame, bytes, size);
    return frame->size == size - BODY_OFFSET && frame->checksum == checksum(frame);
}

bool faro_mpe_control_decode(const void *bytes, size_t size, faro_mpe_control_t *control)
{
    if (size != sizeof *control) {
        return false;
    }
    memcpy(control, bytes, size);
    if (memchr(control->signature, '\0', sizeof control->signature) == NULL ||
        memchr(control->noun, '\0', sizeof control->noun) == NULL) {
        return false;
    }
    switch (control->kind) {
    case FARO_MPE_GRANT:
        return control->number <= UINT16_MAX;
    case FARO_MPE_CANCEL:
        return control->status < 0;
    case FARO_MPE_ASK:
    case FARO_MPE_FINISH:
        return true;
    default:
        return false;
    }
}
