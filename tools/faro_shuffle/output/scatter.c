/*
 * Appends records to partitions, through an open message for each.
 *
 * Where memory is ample, that message is a slot, and records are copied once. An open slot keeps
 * its whole block from being sent or spilled, though, so otherwise it is a bin of our own.
 */
#include "scatter.h"

#include <stdlib.h>

enum {
    LIMIT_FOR_EACH_SLOT = 4 * 1024 * 1024,
    /* For all open messages together. */
    BUDGET = 16 * 1024 * 1024,
    LARGEST_MESSAGE = 16 * 1024,
    SMALLEST_MESSAGE = 256,
    CACHE_LINE = 64,
    PREFETCH_DISTANCE = 4 * CACHE_LINE
};

faro_status_t scatter_open(faro_context_t *ctx, faro_shuffler_t *shuffler, uint32_t partitions,
                           scatter_t *scatter)
{
    const size_t limit = faro_memory_limit(faro_buffer_manager(ctx), FARO_MEMORY_HOST);
    const size_t size = MIN_OF(BUDGET / partitions, (size_t)LARGEST_MESSAGE);
    *scatter = (scatter_t){.shuffler = shuffler, .partitions = partitions};
    if (size >= SMALLEST_MESSAGE) {
        scatter->message_size = size - size % CACHE_LINE;
        scatter->rooms = calloc(partitions, sizeof *scatter->rooms);
        if (size == LARGEST_MESSAGE && partitions <= limit / LIMIT_FOR_EACH_SLOT) {
            scatter->slots = calloc(partitions, sizeof *scatter->slots);
        } else {
            scatter->bins = aligned_alloc(CACHE_LINE, partitions * scatter->message_size);
        }
        if (scatter->rooms == NULL || (scatter->slots == NULL && scatter->bins == NULL)) {
            return faro_fail_no_memory("gathering records");
        }
    }
    return faro_shuffler_writer(shuffler, 0, &scatter->writer);
}

void scatter_close(scatter_t *scatter)
{
    free(scatter->rooms);
    free(scatter->slots);
    free(scatter->bins);
}

/* A long record goes in pieces, so that it need not fit under memory_limit a second time. */
static faro_status_t insert(const scatter_t *scatter, uint32_t partition, faro_text_t bytes)
{
    faro_status_t status = FARO_OK;
    for (size_t at = 0; at < bytes.size && status == FARO_OK; at += LARGEST_MESSAGE) {
        status = faro_writer_insert(scatter->writer, partition, NULL, 0, bytes.data + at,
                                    MIN_OF(bytes.size - at, (size_t)LARGEST_MESSAGE));
    }
    return status;
}

static faro_status_t open_message(const scatter_t *scatter, uint32_t partition)
{
    const size_t size = scatter->message_size;
    if (scatter->slots == NULL) {
        scatter->rooms[partition] = (room_t){scatter->bins + partition * size, size};
        return FARO_OK;
    }
    faro_slot_t *slot = &scatter->slots[partition];
    const faro_status_t status = faro_writer_reserve(scatter->writer, partition, 0, size, slot);
    if (status == FARO_OK) {
        scatter->rooms[partition] = (room_t){slot->payload, size};
    }
    return status;
}

static faro_status_t send_message(const scatter_t *scatter, uint32_t partition)
{
    const room_t room = scatter->rooms[partition];
    const size_t size = scatter->message_size - room.size;
    if (room.at == NULL) {
        return FARO_OK;
    }
    if (scatter->slots == NULL) {
        return insert(scatter, partition, (faro_text_t){room.at - size, size});
    }
    return faro_shuffler_commit_partial(scatter->shuffler, &scatter->slots[partition], size);
}

/* A block's last reader may be on another core. For x86-64 in general, the builtin only shares a
 * line with that core, and the store must then ask for it again. */
static inline void prefetch_to_write(const char *line)
{
#ifdef __x86_64__
    __asm__("prefetchw %0" : : "m"(*line));
#else
    __builtin_prefetch(line, 1);
#endif
}

/* The processor cannot follow so many streams of writes by itself. */
static inline void put(room_t *room, const char *data, size_t size)
{
    char *to = room->at;
    if (room->size > PREFETCH_DISTANCE + CACHE_LINE) {
        prefetch_to_write(to + PREFETCH_DISTANCE);
        prefetch_to_write(to + PREFETCH_DISTANCE + CACHE_LINE);
    }
    *room = (room_t){to + size, room->size - size};
    memcpy(to, data, size);
}

static faro_status_t overflow(const scatter_t *scatter, uint32_t partition, faro_text_t bytes)
{
    room_t *room = &scatter->rooms[partition];
    faro_status_t status = FARO_OK;
    while (status == FARO_OK && bytes.size > 0) {
        const size_t fits = MIN_OF(bytes.size, room->size);
        if (fits > 0) {
            put(room, bytes.data, fits);
            bytes = faro_text_from(bytes, fits);
        } else if ((status = send_message(scatter, partition)) == FARO_OK) {
            status = open_message(scatter, partition);
        }
    }
    return status;
}

/* A power of two is spared the division. */
static inline uint32_t partition_of(uint64_t hash, uint32_t partitions)
{
    const uint32_t mask = partitions - 1;
    return (uint32_t)((partitions & mask) == 0 ? hash & mask : hash % partitions);
}

static inline faro_status_t append(const scatter_t *scatter, uint64_t hash, faro_text_t bytes)
{
    const uint32_t partition = partition_of(hash, scatter->partitions);
    if (scatter->message_size == 0) {
        return insert(scatter, partition, bytes);
    }
    room_t *room = &scatter->rooms[partition];
    if (__builtin_expect(bytes.size > room->size, 0)) {
        return overflow(scatter, partition, bytes);
    }
    put(room, bytes.data, bytes.size);
    return FARO_OK;
}

faro_status_t scatter_batch(scatter_t *scatter, faro_text_t text, const batch_t *batch,
                            const char *line_end)
{
    faro_status_t status = FARO_OK;
    for (size_t i = 0; i < batch->count && status == FARO_OK; i++) {
        const record_t *record = &batch->records[i];
        status =
            append(scatter, record->hash, (faro_text_t){text.data + record->offset, record->size});
    }
    if (status == FARO_OK && batch->unterminated) {
        status = append(scatter, batch->records[batch->count - 1].hash, faro_text_of(line_end));
    }
    return status;
}

faro_status_t scatter_finish(scatter_t *scatter)
{
    faro_status_t status = FARO_OK;
    for (uint32_t p = 0; scatter->rooms != NULL && p < scatter->partitions && status == FARO_OK;
         p++) {
        status = send_message(scatter, p);
    }
    return status == FARO_OK ? faro_shuffler_insert_finished(scatter->shuffler) : status;
}
