/* Laying a workload out in flat buffers, and writing and reading those. */
#include "tools/faro_bench/layout.h"

#include <stdlib.h>

faro_status_t layout_create(const workload_t *workload, int ranks, layout_t *layout)
{
    const uint32_t partitions = workload->partitions;
    layout_t made = {
        .ranks = ranks,
        .partitions = partitions,
        .message_size = workload->message_size,
        .bytes = calloc(partitions, sizeof *made.bytes),
        .offset = calloc(partitions, sizeof *made.offset),
        .share = calloc((size_t)ranks + 1, sizeof *made.share),
        .places = calloc(partitions, sizeof *made.places),
    };
    if (made.bytes == NULL || made.offset == NULL || made.share == NULL || made.places == NULL) {
        layout_destroy(&made);
        return faro_fail_no_memory("a baseline's table of partitions");
    }

    cursor_t cursor = cursor_start(workload);
    for (size_t i = 0; i < workload->messages; i++) {
        cursor_advance(&cursor);
        made.bytes[cursor.partition] += workload->message_size;
    }
    size_t offset = 0;
    for (int owner = 0; owner < ranks; owner++) {
        for (size_t partition = (size_t)owner; partition < partitions; partition += (size_t)ranks) {
            made.offset[partition] = offset;
            offset += made.bytes[partition];
        }
        made.share[owner + 1] = offset;
    }
    *layout = made;
    return FARO_OK;
}

void layout_destroy(layout_t *layout)
{
    free(layout->bytes);
    free(layout->offset);
    free(layout->share);
    free(layout->places);
}

void layout_rewind(layout_t *layout, unsigned char *send)
{
    for (uint32_t partition = 0; partition < layout->partitions; partition++) {
        layout->places[partition] = send + layout->offset[partition];
    }
}

WORKLOAD_INLINE void fill(size_t size, const workload_t *workload, unsigned char **places)
{
    cursor_t cursor = cursor_start(workload);
    for (size_t left = workload->messages; left > 0; left--) {
        cursor_advance(&cursor);
        unsigned char *place = places[cursor.partition];
        places[cursor.partition] = place + size;
        message_fill(place, size, cursor.key);
    }
}

WORKLOAD_TUNED void layout_fill(layout_t *layout, const workload_t *workload, unsigned char *send)
{
    layout_rewind(layout, send);
    WORKLOAD_WITH_SIZE(fill, workload->message_size, workload, layout->places);
}

WORKLOAD_INLINE void read_share(size_t size, const layout_t *layout, int owner,
                                const unsigned char *share, tally_t *tally)
{
    tally_t read = *tally;
    for (size_t partition = (size_t)owner; partition < layout->partitions;
         partition += (size_t)layout->ranks) {
        for (const unsigned char *end = share + layout->bytes[partition]; share < end;
             share += size) {
            message_read(share, size, (uint32_t)partition, &read);
        }
    }
    *tally = read;
}

WORKLOAD_TUNED void layout_read_share(const layout_t *layout, int owner, const unsigned char *share,
                                      tally_t *tally)
{
    WORKLOAD_WITH_SIZE(read_share, layout->message_size, layout, owner, share, tally);
}

void layout_read_received(const layout_t *layout, int owner, const unsigned char *received,
                          tally_t *tally)
{
    const size_t share_size = layout_share_size(layout, owner);
    for (size_t source = 0; source < (size_t)layout->ranks; source++) {
        layout_read_share(layout, owner, received + source * share_size, tally);
    }
}
