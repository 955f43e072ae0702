/*
 * The shuffler's chunk: a header, a body and perhaps an annex.
 *
 *     body:       | slack        | run | run | ... | index |
 *     scattered:  | records ...  | run | run | ... | index |
 *                 0            begin              end
 *
 * A run is the records (record.h) of one partition, in commit order; runs ascend by partition. A
 * chunk of one run has no index. Any stretch of runs, with its stretch of the index, is a chunk
 * again. A block that partitions shared is scattered: its records lie as they were written, its
 * runs list their places, and it must be regrouped before it is split. The annex holds the payloads
 * of external records.
 *
 * In the exchange the header is the metadata, and the body the payload; with an annex, header and
 * body are the metadata, and the annex is the payload.
 */
#ifndef FARO_SHUFFLER_CHUNK_H
#define FARO_SHUFFLER_CHUNK_H

#include "opal/memory/disk.h"

#include <faro/buffer.h>
#include <faro/inline_reader.h>

enum { FARO_CHUNK_COUNTER_BITS = 38, FARO_MAX_RANKS = 1 << 24 };

typedef enum faro_chunk_flag {
    FARO_CHUNK_CHECKSUMMED = 1 << 0,
    /* The body holds no records, but a stretch of one message's metadata and payload. The first
     * such chunk counts the message and all of its bytes; the others count nothing. */
    FARO_CHUNK_FRAGMENT = 1 << 1,
    FARO_CHUNK_SCATTERED = 1 << 2,
    /* Its annex was on a device, and is likely to be wanted on one. */
    FARO_CHUNK_FROM_DEVICE = 1 << 3
} faro_chunk_flag_t;

typedef struct faro_chunk_header {
    /* The source rank above a counter. One writer's chunks read back in the order of their ids. */
    uint64_t id;
    uint32_t writer;
    uint32_t flags;
    uint32_t first; /* partition */
    uint32_t last;
    uint32_t num_runs;
    uint32_t fragmented_metadata_size;
    uint64_t begin;
    uint64_t end;
    uint64_t annex_size;
    uint64_t messages;
    uint64_t bytes; /* of metadata and payloads */
    /* These two are set only on the wire. */
    uint64_t data_checksum;
    uint64_t checksum; /* of the header up to here, the index, and the places */
} faro_chunk_header_t;

/* An entry of the index. Offsets count from anywhere: only their differences matter. */
typedef struct faro_index_entry {
    uint32_t partition;
    uint32_t offset;
    uint32_t messages;
    uint32_t bytes;
} faro_index_entry_t;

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
    faro_buffer_t *annex; /* or NULL */
} faro_sealed_t;

static inline int faro_compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static inline int faro_chunk_source(const faro_chunk_header_t *header)
{
    return (int)(header->id >> FARO_CHUNK_COUNTER_BITS);
}

static inline size_t faro_chunk_index_size(const faro_chunk_header_t *header)
{
    return header->num_runs > 1 ? header->num_runs * sizeof(faro_index_entry_t) : 0;
}

static inline size_t faro_chunk_body_size(const faro_chunk_header_t *header)
{
    return header->end + faro_chunk_index_size(header);
}

static inline bool faro_chunk_is_scattered(const faro_chunk_header_t *header)
{
    return (header->flags & FARO_CHUNK_SCATTERED) != 0;
}

void faro_sealed_release(faro_sealed_t *chunk);

faro_run_t faro_chunk_run(const faro_chunk_header_t *header, const void *body, uint32_t number);
bool faro_chunk_find_run(const faro_chunk_header_t *header, const void *body, uint32_t partition,
                         faro_run_t *run);

/* Describes the chunk made of the runs from `first` that reach `size` bytes together, or of all
 * that are left. Its body is the item's two stretches, back to back. */
void faro_chunk_split(const faro_chunk_header_t *header, void *body, uint32_t first, size_t size,
                      faro_chunk_header_t *piece, faro_disk_item_t *item);

/* Copies a scattered chunk that has no annex into one that is not scattered, whose body needs at
 * most faro_chunk_regrouped_size. False if a record is damaged. */
size_t faro_chunk_regrouped_size(const faro_chunk_header_t *header);
bool faro_chunk_regroup(const faro_chunk_header_t *header, const void *body,
                        faro_chunk_header_t *new_header, void *new_body);

/* Sets the checksums. `annex` is NULL if the data checksum is not to cover it. */
void faro_chunk_stamp(faro_chunk_header_t *header, const void *body, const void *annex,
                      bool with_data);

/* Checks a chunk from the wire before anything in it is believed. Records are checked as they are
 * read. `body` is 8-byte aligned. */
faro_status_t faro_chunk_validate(const faro_chunk_header_t *header, const void *body,
                                  size_t body_size, const void *annex, size_t annex_size);

#endif
