/* Writing a message in place: reserve, and then commit or discard. */
#include "shuffler/device.h"
#include "shuffler/fill.h"

FARO_SLOW_PATH static faro_status_t note_slot(faro_fill_t *fill, uint32_t partition,
                                              const faro_slot_t *slot)
{
    faro_fill_note(fill, partition, (char *)slot->metadata - FARO_RECORD_WORD,
                   slot->metadata_size + slot->payload_size);
    return FARO_OK;
}

/* It cannot fail: the status lets callers end in a jump, and save no registers. */
static FARO_ALWAYS_INLINE faro_status_t open_slot(faro_writer_t *writer, faro_fill_t *fill,
                                                  uint32_t partition, size_t metadata_size,
                                                  size_t payload_size, faro_slot_t *slot)
{
    writer->ways[partition] += FARO_WAY_OPEN - FARO_WAY_CLEAR;
    slot->internal[FARO_SLOT_WRITER] = writer;
    slot->internal[FARO_SLOT_WAY] = &writer->ways[partition];
    slot->internal[FARO_SLOT_BLOCK] = fill->block;
    slot->metadata_size = metadata_size;
    slot->payload_size = payload_size;
    faro_fill_append(fill, metadata_size, payload_size, &slot->metadata, &slot->payload);
    return FARO_UNLIKELY(fill->is_shared) ? note_slot(fill, partition, slot) : FARO_OK;
}

FARO_SLOW_PATH static faro_status_t reserve_slowly(faro_writer_t *writer, uint32_t partition,
                                                   size_t metadata_size, size_t payload_size,
                                                   faro_slot_t *slot)
{
    faro_status_t status =
        slot != NULL ? faro_writer_check_message(writer, partition, metadata_size, payload_size)
                     : faro_fail(FARO_ERR_INVALID, "the slot is NULL");
    faro_fill_t *fill;
    if (status == FARO_OK) {
        status = faro_writer_make_room(writer, partition, metadata_size, payload_size, &fill);
    }
    if (status != FARO_OK) {
        return status;
    }
    (void)open_slot(writer, fill, partition, metadata_size, payload_size, slot);
    if (faro_fill_is_retired(fill)) {
        writer->ways[partition] |= FARO_WAY_RETIRED;
        fill->block->open_slots = 1;
    }
    return FARO_OK;
}

FARO_SLOW_PATH static faro_status_t reserve_large(faro_writer_t *writer, uint32_t partition,
                                                  size_t metadata_size, size_t payload_size,
                                                  faro_slot_t *slot)
{
    faro_fill_t *fill;
    if (slot == NULL || (metadata_size | payload_size) > FARO_MAX_METADATA_SIZE ||
        !faro_fill_find(writer, partition, metadata_size, payload_size, &fill)) {
        return reserve_slowly(writer, partition, metadata_size, payload_size, slot);
    }
    return open_slot(writer, fill, partition, metadata_size, payload_size, slot);
}

/* The same, but compiled for small messages alone. */
static FARO_ALWAYS_INLINE faro_status_t reserve(faro_writer_t *writer, uint32_t partition,
                                                size_t metadata_size, size_t payload_size,
                                                faro_slot_t *slot)
{
    faro_fill_t *fill;
    if (FARO_UNLIKELY(slot == NULL || !faro_message_is_small(metadata_size, payload_size) ||
                      !faro_fill_find(writer, partition, metadata_size, payload_size, &fill))) {
        return reserve_large(writer, partition, metadata_size, payload_size, slot);
    }
    return open_slot(writer, fill, partition, metadata_size, payload_size, slot);
}

faro_status_t faro_writer_reserve(faro_writer_t *writer, uint32_t partition, size_t metadata_size,
                                  size_t payload_size, faro_slot_t *slot)
{
    return FARO_LIKELY(writer != NULL)
               ? reserve(writer, partition, metadata_size, payload_size, slot)
               : reserve_slowly(writer, partition, metadata_size, payload_size, slot);
}

FARO_SLOW_PATH static faro_status_t find_writer_and_reserve(faro_shuffler_t *shuffler,
                                                            uint32_t partition,
                                                            size_t metadata_size,
                                                            size_t payload_size, faro_slot_t *slot)
{
    faro_writer_t *writer;
    const faro_status_t status = faro_shuffler_thread_writer(shuffler, &writer);
    return status == FARO_OK ? reserve(writer, partition, metadata_size, payload_size, slot)
                             : status;
}

faro_status_t faro_shuffler_reserve(faro_shuffler_t *shuffler, uint32_t partition,
                                    size_t metadata_size, size_t payload_size, faro_slot_t *slot)
{
    return FARO_LIKELY(faro_writer_is_cached(shuffler))
               ? reserve(faro_writer_cache[0].writer, partition, metadata_size, payload_size, slot)
               : find_writer_and_reserve(shuffler, partition, metadata_size, payload_size, slot);
}

/* The state of the slot's partition; FARO_WAY_UNUSED if the slot is not this shuffler's. */
static FARO_ALWAYS_INLINE faro_way_t state_of(const faro_shuffler_t *shuffler,
                                              const faro_slot_t *slot)
{
    const faro_writer_t *writer =
        FARO_LIKELY(slot != NULL) ? slot->internal[FARO_SLOT_WRITER] : NULL;
    return FARO_LIKELY(writer != NULL && writer->shuffler == shuffler)
               ? *(const faro_way_t *)slot->internal[FARO_SLOT_WAY] & FARO_WAY_STATE
               : FARO_WAY_UNUSED;
}

static FARO_ALWAYS_INLINE void close_slot(faro_slot_t *slot, faro_way_t state)
{
    *(faro_way_t *)slot->internal[FARO_SLOT_WAY] -= state - FARO_WAY_CLEAR;
    slot->internal[FARO_SLOT_WRITER] = NULL;
}

FARO_SLOW_PATH static faro_status_t commit_slowly(const faro_shuffler_t *shuffler,
                                                  faro_slot_t *slot)
{
    const faro_way_t state = state_of(shuffler, slot);
    if (state == FARO_WAY_ON_STREAM) {
        return faro_device_close_slot(slot, false);
    }
    if (state != FARO_WAY_RETIRED) {
        return faro_fail(FARO_ERR_INVALID, "the slot is not open: it was committed or discarded "
                                           "already, or was not reserved from this shuffler");
    }
    faro_writer_t *writer = slot->internal[FARO_SLOT_WRITER];
    faro_block_t *block = slot->internal[FARO_SLOT_BLOCK];
    close_slot(slot, state);
    return --block->open_slots == 0 ? faro_block_seal(writer, block) : FARO_OK;
}

faro_status_t faro_shuffler_commit(faro_shuffler_t *shuffler, faro_slot_t *slot)
{
    if (FARO_UNLIKELY(state_of(shuffler, slot) != FARO_WAY_OPEN)) {
        return commit_slowly(shuffler, slot);
    }
    close_slot(slot, FARO_WAY_OPEN);
    return FARO_OK;
}

static void remove_record(faro_fill_t *fill, char *record)
{
    const uint64_t word = faro_load_word(record);
    fill->count -=
        FARO_ONE_MESSAGE + faro_record_metadata_size(word) + faro_record_payload_size(word);
    if (!fill->is_shared) {
        fill->cursor = record; /* with one partition there is one slot, so it is the last record */
        return;
    }
    faro_note_t *note = (void *)fill->end;
    while (fill->start + note->offset != record) {
        note++;
    }
    note->partition = FARO_NO_PARTITION;
}

faro_status_t faro_shuffler_discard(faro_shuffler_t *shuffler, faro_slot_t *slot)
{
    const faro_way_t state = state_of(shuffler, slot);
    if (state == FARO_WAY_ON_STREAM) {
        return faro_device_close_slot(slot, true);
    }
    if ((state & FARO_WAY_OPEN) != 0) {
        remove_record(
            faro_block_fill(slot->internal[FARO_SLOT_WRITER], slot->internal[FARO_SLOT_BLOCK]),
            (char *)slot->metadata - FARO_RECORD_WORD);
    }
    return faro_shuffler_commit(shuffler, slot);
}
