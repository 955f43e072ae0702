/*
 * The header of every packet that the base sends. Ranks share one byte order.
 *
 *     | type flags tag check | body, but in a MESSAGE | the caller's header or notice | padding |
 *
 * The check covers all of it and the size of the data, but not the data.
 */
#ifndef FARO_MCA_COMM_WIRE_H
#define FARO_MCA_COMM_WIRE_H

#include "opal/util/util.h"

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

/* Returns the size of the encoding. */
size_t faro_wire_encode(const faro_wire_t *wire, size_t data_size, faro_wire_bytes_t *bytes);
/* Returns NULL, or what is wrong with the bytes, which may lie anywhere. It depends on nothing but
 * its arguments. wire->header points into `bytes`. */
const char *faro_wire_decode(const void *bytes, size_t size, size_t data_size, faro_wire_t *wire);
/* Writes the check of a header of whole words, as encoding does. A fuzzer needs it to get past. */
void faro_wire_seal(void *bytes, size_t size, size_t data_size);

/* The rest is inline, since for a small message the calls cost as much as the work. */

enum {
    FARO_WIRE_WORD = sizeof(uint64_t),
    /* Where the fields lie in the first word. */
    FARO_WIRE_FLAGS_AT = 8,
    FARO_WIRE_PADDING_AT = 13, /* how many bytes of it there are */
    FARO_WIRE_TAG_AT = 16,
    FARO_WIRE_CHECK_AT = 32,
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
                                        uint64_t data_size)
{
    const uint64_t seed = faro_wire_mix(fields, data_size << 32 | data_size >> 32);
    return fields |
           faro_wire_hash(seed, (const char *)bytes + FARO_WIRE_WORD, size - FARO_WIRE_WORD)
               << FARO_WIRE_CHECK_AT;
}

/* Writes the first word and the caller's header, after `fixed` bytes. Returns the size of it all.
 */
static FARO_ALWAYS_INLINE size_t faro_wire_wrap(uint32_t fields, size_t fixed, const void *header,
                                                size_t header_size, size_t data_size,
                                                faro_wire_bytes_t *bytes)
{
    size_t size = fixed;
    if (header_size > 0) {
        size += faro_align_up(header_size, FARO_WIRE_WORD);
        fields |= (uint32_t)(size - fixed - header_size) << FARO_WIRE_PADDING_AT;
        bytes->words[size / FARO_WIRE_WORD - 1] = 0;
        memcpy((char *)bytes + fixed, header, header_size);
    }
    bytes->words[0] = faro_wire_sealed(fields, bytes, size, data_size);
    return size;
}

/* faro_wire_encode for a MESSAGE. */
static FARO_ALWAYS_INLINE size_t faro_wire_encode_message(faro_tag_t tag, const void *header,
                                                          size_t header_size, size_t data_size,
                                                          faro_wire_bytes_t *bytes)
{
    return faro_wire_wrap(FARO_WIRE_MESSAGE | tag << FARO_WIRE_TAG_AT, FARO_WIRE_WORD, header,
                          header_size, data_size, bytes);
}

/* Fills in the tag and the header of a message, whose `data_size` is set. False unless the bytes
 * are a sound MESSAGE with no flags: faro_wire_decode then tells what they are. */
static FARO_ALWAYS_INLINE bool faro_wire_decode_message(const void *bytes, size_t size,
                                                        faro_am_t *message)
{
    const size_t room = size - FARO_WIRE_WORD;
    if (room > FARO_COMM_MAX_HEADER || room % FARO_WIRE_WORD != 0) {
        return false;
    }
    uint64_t first;
    memcpy(&first, bytes, sizeof first);
    /* These are taken on trust, and sealed again with the type and flags that must be there. */
    const faro_tag_t tag = (uint32_t)first >> FARO_WIRE_TAG_AT;
    const uint32_t padding = room > 0 ? (uint16_t)first >> FARO_WIRE_PADDING_AT : 0;
    const uint32_t fields =
        FARO_WIRE_MESSAGE | padding << FARO_WIRE_PADDING_AT | tag << FARO_WIRE_TAG_AT;
    message->tag = tag;
    message->header = (const char *)bytes + FARO_WIRE_WORD;
    message->header_size = room - padding;
    return FARO_LIKELY(tag < FARO_TAG_END) &&
           FARO_LIKELY(first == faro_wire_sealed(fields, bytes, size, message->data_size));
}

#endif
