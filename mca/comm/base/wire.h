/*
 * The header of every packet that the base sends. Ranks share one byte order.
 *
 *     | type flags tag check | body, but in a MESSAGE | the caller's header or notice | padding |
 *
 * The check covers all of it and the size of the data, but not the data.
 */
#ifndef FARO_MCA_COMM_WIRE_H
#define FARO_MCA_COMM_WIRE_H

#include "opal/util.h"

#include <faro/comm_plugin.h>

enum {
    /* Faro's own tags follow the program's. */
    FARO_TAG_COLLECTIVE = FARO_COMM_NUM_TAGS,
    FARO_TAG_END = FARO_COMM_NUM_TAGS + 32
};

typedef enum faro_wire_type {
    FARO_WIRE_MESSAGE = 1, /* a whole active message */
    FARO_WIRE_FRAGMENT,    /* the piece at `offset` of message `id`, which has `size` bytes */
    FARO_WIRE_GET,         /* transfer `id` asks for `size` bytes at `offset` of `region` */
    FARO_WIRE_DATA,        /* the piece at `offset` of the `size` bytes that get `id` asked for */
    FARO_WIRE_PUT,         /* a piece of transfer `id`, for `offset` of `region` */
    FARO_WIRE_ACK,         /* `size` bytes of put `id` are in place, or transfer `id` is refused */
    FARO_WIRE_LOST         /* `rank` is out of the job; the caller's header is the cause */
} faro_wire_type_t;

typedef enum faro_wire_flag {
    FARO_WIRE_NOTIFY = 1 << 0, /* the caller's header is a notice on `tag` */
    FARO_WIRE_STAGED = 1 << 1, /* the data's target is not contiguous: keep the pieces small */
    FARO_WIRE_DEVICE = 1 << 2  /* the data's target is device memory */
} faro_wire_flag_t;

typedef enum faro_refusal {
    FARO_REFUSAL_NONE = 0,
    FARO_REFUSAL_NO_REGION,
    FARO_REFUSAL_OUT_OF_BOUNDS
} faro_refusal_t;

typedef struct faro_wire_body {
    uint64_t id;
    uint64_t region;
    uint64_t offset;
    uint64_t size;
    uint32_t refusal; /* faro_refusal_t */
    uint32_t rank;
} faro_wire_body_t;

typedef struct faro_wire {
    faro_wire_type_t type;
    unsigned flags;
    faro_tag_t tag;
    const void *header;
    size_t header_size;
    faro_wire_body_t body; /* not looked at in a MESSAGE */
} faro_wire_t;

typedef struct faro_wire_bytes {
    uint64_t words[1 + (sizeof(faro_wire_body_t) + FARO_COMM_MAX_HEADER) / sizeof(uint64_t)];
} faro_wire_bytes_t;

/* No message or region is larger: it is more than a process can address. */
#define FARO_WIRE_MAX_SIZE (UINT64_C(1) << 56)

/* Writes the check of a header of whole words, as encoding does. A fuzzer gets past it with this.
 */
void faro_wire_seal(void *bytes, size_t size, size_t data_size);
/* Returns NULL, or what is wrong with the body of a header that has one. */
const char *faro_wire_body_defect(const faro_wire_t *wire, size_t data_size);

/* The rest is inline, since for a small message the calls cost as much as the work. */

enum {
    FARO_WIRE_WORD = sizeof(uint64_t),
    /* Where the fields lie in the first word. */
    FARO_WIRE_FLAGS_AT = 8,
    FARO_WIRE_TAG_AT = 16,
    FARO_WIRE_CHECK_AT = 32,
    /* The flags have the number of padding bytes above them. */
    FARO_WIRE_PADDING_SHIFT = 5,
    FARO_WIRE_KNOWN_FLAGS = (FARO_WIRE_DEVICE << 1) - 1
};

static inline uint64_t faro_wire_mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ (hash >> 32);
}

/* Mixes whole words into `seed`. It finds damage; it does not stop a forger. */
static inline uint64_t faro_wire_hash(uint64_t seed, const void *bytes, size_t size)
{
    for (size_t at = 0; at + FARO_WIRE_WORD <= size; at += FARO_WIRE_WORD) {
        uint64_t word;
        memcpy(&word, (const char *)bytes + at, FARO_WIRE_WORD);
        seed = faro_wire_mix(seed, word);
    }
    return seed;
}

/* The first word, given the fields below its check. */
static inline uint64_t faro_wire_sealed(uint32_t fields, const void *bytes, size_t size,
                                        size_t data_size)
{
    const uint64_t seed =
        faro_wire_mix(faro_wire_mix(0, fields | (uint64_t)size << FARO_WIRE_CHECK_AT), data_size);
    return fields |
           faro_wire_hash(seed, (const char *)bytes + FARO_WIRE_WORD, size - FARO_WIRE_WORD)
               << FARO_WIRE_CHECK_AT;
}

static inline size_t faro_wire_fixed_size(unsigned type)
{
    return type == FARO_WIRE_MESSAGE ? FARO_WIRE_WORD : FARO_WIRE_WORD + sizeof(faro_wire_body_t);
}

/* Returns the size of the encoding. */
static FARO_ALWAYS_INLINE size_t faro_wire_encode(const faro_wire_t *wire, size_t data_size,
                                                  faro_wire_bytes_t *bytes)
{
    const size_t fixed = faro_wire_fixed_size(wire->type);
    const size_t size = faro_align_up(fixed + wire->header_size, FARO_WIRE_WORD);
    const size_t padding = size - fixed - wire->header_size;
    const uint32_t flags = wire->flags | (uint32_t)padding << FARO_WIRE_PADDING_SHIFT;
    const uint32_t fields =
        wire->type | flags << FARO_WIRE_FLAGS_AT | wire->tag << FARO_WIRE_TAG_AT;

    bytes->words[size / FARO_WIRE_WORD - 1] = 0;
    if (wire->type != FARO_WIRE_MESSAGE) {
        memcpy(&bytes->words[1], &wire->body, sizeof wire->body);
    }
    faro_copy((char *)bytes + fixed, wire->header, wire->header_size);
    bytes->words[0] = faro_wire_sealed(fields, bytes, size, data_size);
    return size;
}

/* Returns NULL, or what is wrong with the bytes, which may lie anywhere. It depends on nothing but
 * its arguments. wire->header points into `bytes`. */
static FARO_ALWAYS_INLINE const char *faro_wire_decode(const void *bytes, size_t size,
                                                       size_t data_size, faro_wire_t *wire)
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
    const size_t fixed = faro_wire_fixed_size(type);
    const size_t padding = (uint8_t)(first >> FARO_WIRE_FLAGS_AT) >> FARO_WIRE_PADDING_SHIFT;
    const unsigned flags = (first >> FARO_WIRE_FLAGS_AT) & ((1U << FARO_WIRE_PADDING_SHIFT) - 1);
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
    return faro_wire_body_defect(wire, data_size);
}

#endif
