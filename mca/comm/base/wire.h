/*
 * The header of every packet that the base sends. Ranks share one byte order.
 *
 *     | type flags tag check | body, but in a MESSAGE | the caller's header or notice | padding |
 *
 * The check covers all of it and the size of the data, but not the data.
 */
#ifndef FARO_MCA_COMM_WIRE_H
#define FARO_MCA_COMM_WIRE_H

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

/* Writes the check of a header of whole words, as encoding does; a fuzzer gets past it with this.
 */
void faro_wire_seal(void *bytes, size_t size, size_t data_size);

/* Mixes whole words into `seed`. It finds damage; it does not stop a forger. */
uint64_t faro_wire_hash(uint64_t seed, const void *bytes, size_t size);

#endif
