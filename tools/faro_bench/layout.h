/*
 * Where a baseline's messages lie. It knows every size beforehand, which is its best case.
 *
 *     send buffer      for each owner:   for each of its partitions:  the messages
 *     receive buffer   for each source:  for each partition of ours:  the messages
 */
#ifndef FARO_BENCH_LAYOUT_H
#define FARO_BENCH_LAYOUT_H

#include "tools/faro_bench/workload.h"

typedef struct layout {
    int ranks;
    uint32_t partitions;
    size_t message_size;
    size_t *bytes;          /* [partition] what one rank writes to it */
    size_t *offset;         /* [partition] where that begins in the send buffer */
    size_t *share;          /* [owner + 1] where an owner's part of the send buffer begins */
    unsigned char **places; /* [partition] where its next message goes */
} layout_t;

/* Partitions are owned round robin. A layout that is all zeros may be destroyed. */
faro_status_t layout_create(const workload_t *workload, int ranks, layout_t *layout);
void layout_destroy(layout_t *layout);

/* The bytes that each rank has for `owner`. */
static inline size_t layout_share_size(const layout_t *layout, int owner)
{
    return layout->share[owner + 1] - layout->share[owner];
}

/* Points `places` at the start of each partition in a send buffer. */
void layout_rewind(layout_t *layout, unsigned char *send);

/* Writes the whole workload straight into a send buffer. */
void layout_fill(layout_t *layout, const workload_t *workload, unsigned char *send);

/* Reads what one rank had for `owner`. */
void layout_read_share(const layout_t *layout, int owner, const unsigned char *share,
                       tally_t *tally);

/* Reads the whole receive buffer of `owner`. */
void layout_read_received(const layout_t *layout, int owner, const unsigned char *received,
                          tally_t *tally);

#endif
