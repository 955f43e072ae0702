/*
 * The shuffler's chunk: a header, a body and perhaps a buffer of external payloads.
 *
 *     plain:      | records ...                                  |
 *     scattered:  | records ...  | run | run | ... | run entries |
 *                 0            begin              end
 *
 * A run is the records (record.h) of one partition, in commit order. A plain chunk is one run. A
 * block that partitions shared is scattered: its records lie as they were written, and its runs
 * list their places, by ascending partition. With one run it has no run entries. log.h describes
 * the chunk in which small blocks are gathered.
 *
 * In the exchange the header is the metadata, and the body the payload. With external payloads,
 * header and body are the metadata, and those are the payload.
 */
#ifndef FARO_SHUFFLER_CHUNK_H
#define FARO_SHUFFLER_CHUNK_H

#include <faro/buffer.h>
#include <faro/inline_reader.h>

/* A spill has 24 bits for the source. */
enum { FARO_MAX_RANKS = 1 << 24 };

typedef enum faro_chunk_flag {
    FARO_CHUNK_CHECKSUMMED = 1 << 0,
    /* The body holds no records, but a stretch of one message's metadata and payload. The first
     * such chunk counts the message and all of its bytes; the others count nothing. */
    FARO_CHUNK_FRAGMENT = 1 << 1,
    FARO_CHUNK_SCATTERED = 1 << 2,
    /* Its external payloads were on a device, and are likely to be wanted on one. */
    FARO_CHUNK_FROM_DEVICE = 1 << 3,
    FARO_CHUNK_LOG = 1 << 4,
    /* Its partitions belong to all ranks. */
    FARO_CHUNK_BROADCAST = 1 << 5
} faro_chunk_flag_t;

typedef struct faro_chunk_header {
    /* One writer's chunks read back in the order of their ids. */
    uint64_t id;
    uint32_t source;
    uint32_t writer;
    uint32_t flags;
    uint32_t first; /* partition */
    uint32_t last;
    uint32_t num_runs; /* in a log: stretches */
    uint32_t fragmented_metadata_size;
    /* In a stream: how many chunks its source has sent to this rank before. It wraps around. */
    uint32_t sequence;
    uint64_t begin;
    uint64_t end;
    uint64_t external_size;
    uint64_t messages;
    uint64_t bytes; /* of metadata and payloads */
    /* These two are set only on the wire. */
    uint64_t data_checksum;
    uint64_t checksum; /* of the header up to here, and all that says where a message belongs */
} faro_chunk_header_t;

typedef struct faro_run_entry {
    uint32_t partition;
    uint32_t offset; /* from `begin` */
    uint32_t messages;
    uint32_t bytes;
} faro_run_entry_t;

typedef struct faro_run {
    uint32_t partition;
    size_t begin; /* in the body */
    size_t end;
    uint64_t messages;
    uint64_t bytes;
} faro_run_t;

/* A chunk with its memory. */
typedef struct faro_sealed {
    faro_chunk_header_t header;
    faro_buffer_t *body;
    faro_buffer_t *external; /* or NULL */
} faro_sealed_t;

static inline int faro_compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static inline bool faro_chunk_is(const faro_chunk_header_t *header, faro_chunk_flag_t flag)
{
    return (header->flags & flag) != 0;
}

static inline size_t faro_chunk_entries_size(const faro_chunk_header_t *header)
{
    return faro_chunk_is(header, FARO_CHUNK_SCATTERED) && header->num_runs > 1
               ? header->num_runs * sizeof(faro_run_entry_t)
               : 0;
}

static inline size_t faro_chunk_body_size(const faro_chunk_header_t *header)
{
    return header->end + faro_chunk_entries_size(header);
}

/* A copy with references of its own. */
faro_sealed_t faro_sealed_retain(const faro_sealed_t *chunk);
void faro_sealed_release(faro_sealed_t *chunk);

/* The chunk is not a log. */
faro_run_t faro_chunk_run(const faro_chunk_header_t *header, const void *body, uint32_t number);

/* Sets the checksums. That of the data is made only `with_data`, and only once. */
void faro_chunk_stamp(faro_chunk_header_t *header, const void *body, const void *external,
                      bool with_data);

/* Checks a chunk from the wire before anything in it is believed. Records are checked as they are
 * read. `body` is 8-byte aligned. */
faro_status_t faro_chunk_validate(const faro_chunk_header_t *header, const void *body,
                                  size_t body_size, const void *external, size_t external_size);

#endif
