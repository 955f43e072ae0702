/* Part of <faro/inline.h>, and not for programs: opening and closing a slot, with no lock, no
 * allocation and no call. */
#ifndef FARO_INLINE_WRITER_H
#define FARO_INLINE_WRITER_H

#include <faro/inline_record.h>
#include <faro/writer.h>

FARO_BEGIN_DECLS

/* In a block that partitions share: whose a record is, and where it lies. */
typedef struct faro_index_entry {
    uint32_t partition;
    uint32_t offset;
    uint32_t bytes; /* of its message */
} faro_index_entry_t;

/* Messages above bytes, so that one addition counts both. */
#define FARO_ONE_MESSAGE (UINT64_C(1) << 40)

/* How far a block is filled. Records grow from its start; index entries, if it is shared, from
 * its end.
 *
 *     | record | record | ...          ... | entry | entry |
 *     start           cursor              end
 */
typedef struct faro_fill {
    char *cursor;
    char *end;
    uint64_t count; /* see FARO_ONE_MESSAGE */
    char *start;
    uint32_t ahead; /* how far past the cursor to prefetch */
    bool is_shared;
    struct faro_block *block;
} faro_fill_t;

/* What a writer knows of a partition: the offset in `fills` of the fill that takes its records,
 * plus one of these. */
typedef uint32_t faro_partition_state_t;
enum {
    FARO_STATE_CLEAR = 1, /* that fill may take a record */
    FARO_STATE_OPEN = 2,  /* a slot is open in that fill */
    FARO_STATE_MASK = 7   /* a mask: the library has other states */
};

/* What a slot keeps in `internal`. */
enum { FARO_SLOT_WRITER, FARO_SLOT_STATE, FARO_SLOT_BLOCK };

typedef struct faro_writer_head {
    uint32_t bound; /* atomic: the number of partitions, or 0 once the shuffler takes no more */
    const faro_shuffler_t *shuffler;
    faro_partition_state_t *states; /* by partition */
    char *fills;
} faro_writer_head_t;

typedef struct faro_shuffler_head {
    uint64_t serial; /* never 0, and never the same twice in a process */
} faro_shuffler_head_t;

typedef struct faro_cached_writer {
    uint64_t serial; /* of its shuffler */
    faro_writer_t *writer;
} faro_cached_writer_t;

/* The writers that this thread used last as its own, the latest first. */
FARO_API extern __thread faro_cached_writer_t faro_writer_cache[]
    __attribute__((tls_model("initial-exec")));

FARO_INLINE bool faro_writer_is_cached(const faro_shuffler_t *shuffler)
{
    return FARO_LIKELY(shuffler != NULL &&
                       ((const faro_shuffler_head_t *)(const void *)shuffler)->serial ==
                           faro_writer_cache[0].serial);
}

/* Returns false if the writer is closed, or the partition is out of range, has an open slot, or has
 * not been given a fill. */
FARO_INLINE bool faro_fill_find(faro_writer_head_t *writer, uint32_t partition, faro_fill_t **fill)
{
    if (FARO_UNLIKELY(partition >= __atomic_load_n(&writer->bound, __ATOMIC_RELAXED) ||
                      (writer->states[partition] & FARO_STATE_CLEAR) == 0)) {
        return false;
    }
    *fill = (faro_fill_t *)(void *)(writer->fills + writer->states[partition] - FARO_STATE_CLEAR);
    return true;
}

FARO_INLINE bool faro_fill_has_room(const faro_fill_t *fill, size_t size)
{
    return FARO_LIKELY((uintptr_t)fill->cursor + size + sizeof(faro_index_entry_t) <=
                       (uintptr_t)fill->end);
}

/* Adds a record of `size` bytes that starts with `word`, for a message of `bytes`. */
FARO_INLINE char *faro_fill_append(faro_fill_t *fill, uint32_t partition, uint64_t word,
                                   size_t size, size_t bytes)
{
    char *record = fill->cursor;
    faro_record_look_ahead(record + size + fill->ahead, size, true);
    fill->cursor = record + size;
    fill->count += FARO_ONE_MESSAGE | bytes;
    if (FARO_UNLIKELY(fill->is_shared)) {
        const faro_index_entry_t entry = {partition, (uint32_t)(record - fill->start),
                                          (uint32_t)bytes};
        faro_index_entry_t *place = (faro_index_entry_t *)(void *)fill->end - 1;
        faro_prefetch(fill->end - FARO_INLINE_LINE, true);
        fill->end = (char *)place;
        *place = entry;
    }
    faro_store_word(record, word);
    return record;
}

/* The fill has room for the record. */
FARO_INLINE void faro_slot_open(faro_writer_head_t *writer, faro_fill_t *fill, uint32_t partition,
                                size_t metadata_size, size_t payload_size,
                                faro_record_layout_t layout, faro_slot_t *slot)
{
    faro_partition_state_t *state = &writer->states[partition];
    *state += FARO_STATE_OPEN - FARO_STATE_CLEAR;
    slot->internal[FARO_SLOT_WRITER] = writer;
    slot->internal[FARO_SLOT_STATE] = state;
    slot->internal[FARO_SLOT_BLOCK] = fill->block;
    slot->internal[3] = slot->internal[4] = slot->internal[5] = NULL;
    slot->reserved[0] = slot->reserved[1] = NULL;
    char *record = faro_fill_append(fill, partition, faro_record_word(metadata_size, payload_size),
                                    layout.size, metadata_size + payload_size);
    slot->metadata = record + layout.metadata;
    slot->payload = record + layout.payload;
    slot->metadata_size = metadata_size;
    slot->payload_size = payload_size;
}

FARO_INLINE bool faro_slot_try_open(faro_writer_t *writer, uint32_t partition, size_t metadata_size,
                                    size_t payload_size, faro_slot_t *slot)
{
    faro_writer_head_t *head = (faro_writer_head_t *)(void *)writer;
    const faro_record_layout_t layout = faro_record_small_layout(metadata_size, payload_size);
    faro_fill_t *fill;
    if (FARO_UNLIKELY(
            head == NULL || slot == NULL || !faro_message_is_small(metadata_size, payload_size) ||
            !faro_fill_find(head, partition, &fill) || !faro_fill_has_room(fill, layout.size))) {
        return false;
    }
    faro_slot_open(head, fill, partition, metadata_size, payload_size, layout, slot);
    return true;
}

/* The state of the slot's partition; 0 if the slot is closed, or is not this shuffler's. */
FARO_INLINE faro_partition_state_t faro_slot_state(const faro_shuffler_t *shuffler,
                                                   const faro_slot_t *slot)
{
    const faro_writer_head_t *writer =
        slot != NULL ? (const faro_writer_head_t *)slot->internal[FARO_SLOT_WRITER] : NULL;
    return FARO_UNLIKELY(writer == NULL || writer->shuffler != shuffler)
               ? 0
               : *(const faro_partition_state_t *)slot->internal[FARO_SLOT_STATE] & FARO_STATE_MASK;
}

FARO_INLINE void faro_slot_close(faro_slot_t *slot, faro_partition_state_t state)
{
    *(faro_partition_state_t *)slot->internal[FARO_SLOT_STATE] -= state - FARO_STATE_CLEAR;
    slot->internal[FARO_SLOT_WRITER] = NULL;
}

FARO_INLINE bool faro_slot_try_close(const faro_shuffler_t *shuffler, faro_slot_t *slot)
{
    if (FARO_UNLIKELY(faro_slot_state(shuffler, slot) != FARO_STATE_OPEN)) {
        return false;
    }
    faro_slot_close(slot, FARO_STATE_OPEN);
    return true;
}

FARO_END_DECLS

#endif
