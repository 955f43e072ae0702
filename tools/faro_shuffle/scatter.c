/* Appends records to partitions, through a small bin for each. */
#include "scatter.h"

#include <stdlib.h>

enum {
    /* All bins together stay in cache while there are few, and bounded when there are many. */
    CACHE_BUDGET = 1024 * 1024,
    MEMORY_BUDGET = 16 * 1024 * 1024,
    LARGEST_BIN = 32 * 1024,
    GOOD_BIN = 4096,
    SMALLEST_BIN = 256,
    /* A longer record goes in pieces, so that it need not fit under memory_limit a second time. */
    LARGEST_MESSAGE = 32 * 1024
};

static size_t choose_bin_size(size_t partitions)
{
    const size_t cached = MIN_OF(CACHE_BUDGET / partitions, (size_t)LARGEST_BIN);
    const size_t size = MIN_OF(MAX_OF(cached, (size_t)GOOD_BIN), MEMORY_BUDGET / partitions);
    return size >= SMALLEST_BIN ? size - size % 64 : 0;
}

faro_status_t scatter_open(faro_shuffler_t *shuffler, uint32_t partitions, scatter_t *scatter)
{
    *scatter = (scatter_t){
        .shuffler = shuffler, .partitions = partitions, .bin_size = choose_bin_size(partitions)};
    if (scatter->bin_size > 0) {
        scatter->bins = aligned_alloc(64, partitions * scatter->bin_size);
        scatter->filled = calloc(partitions, sizeof *scatter->filled);
        if (scatter->bins == NULL || scatter->filled == NULL) {
            return faro_fail_no_memory("gathering records");
        }
    }
    return faro_shuffler_writer(shuffler, 0, &scatter->writer);
}

void scatter_close(scatter_t *scatter)
{
    free(scatter->bins);
    free(scatter->filled);
}

static faro_status_t insert(const scatter_t *scatter, uint32_t partition, text_t bytes)
{
    faro_status_t status = FARO_OK;
    for (size_t at = 0; at < bytes.size && status == FARO_OK; at += LARGEST_MESSAGE) {
        status = faro_writer_insert(scatter->writer, partition, NULL, 0, bytes.data + at,
                                    MIN_OF(bytes.size - at, (size_t)LARGEST_MESSAGE));
    }
    return status;
}

static inline char *bin_of(const scatter_t *scatter, uint32_t partition)
{
    return scatter->bins + partition * scatter->bin_size;
}

/* Tops the bin up and sends it, then the whole bins' worth that follow; the rest starts it anew. */
static faro_status_t overflow(const scatter_t *scatter, uint32_t partition, text_t bytes)
{
    char *bin = bin_of(scatter, partition);
    const size_t room = scatter->bin_size - scatter->filled[partition];
    const size_t rest = (bytes.size - room) % scatter->bin_size;
    memcpy(bin + scatter->filled[partition], bytes.data, room);
    faro_status_t status = insert(scatter, partition, (text_t){bin, scatter->bin_size});
    if (status == FARO_OK) {
        status = insert(scatter, partition, text_slice(bytes, room, bytes.size - rest));
    }
    memcpy(bin, bytes.data + bytes.size - rest, rest);
    scatter->filled[partition] = (uint32_t)rest;
    return status;
}

static inline faro_status_t append(const scatter_t *scatter, uint64_t hash, text_t bytes)
{
    const uint32_t partition = (uint32_t)(hash % scatter->partitions);
    if (scatter->bin_size == 0) {
        return insert(scatter, partition, bytes);
    }
    const size_t filled = scatter->filled[partition];
    if (__builtin_expect(filled + bytes.size > scatter->bin_size, 0)) {
        return overflow(scatter, partition, bytes);
    }
    scatter->filled[partition] = (uint32_t)(filled + bytes.size);
    memcpy(bin_of(scatter, partition) + filled, bytes.data, bytes.size);
    return FARO_OK;
}

faro_status_t scatter_batch(scatter_t *scatter, text_t text, const batch_t *batch,
                            const char *line_end)
{
    faro_status_t status = FARO_OK;
    for (size_t i = 0; i < batch->count && status == FARO_OK; i++) {
        const record_t *record = &batch->records[i];
        status = append(scatter, record->hash, (text_t){text.data + record->offset, record->size});
    }
    if (status == FARO_OK && batch->unterminated) {
        status = append(scatter, batch->records[0].hash, text_of(line_end));
    }
    return status;
}

faro_status_t scatter_finish(scatter_t *scatter)
{
    faro_status_t status = FARO_OK;
    for (uint32_t p = 0; scatter->bin_size > 0 && p < scatter->partitions && status == FARO_OK;
         p++) {
        status = insert(scatter, p, (text_t){bin_of(scatter, p), scatter->filled[p]});
    }
    return status == FARO_OK ? faro_shuffler_insert_finished(scatter->shuffler) : status;
}
