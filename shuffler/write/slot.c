/* Writing a message in place: reserve, and then commit or discard. <faro/inline_writer.h> has the
 * common case. */
#include "shuffler/device/device.h"
#include "shuffler/write/fill.h"

static FARO_ALWAYS_INLINE void open_slot(faro_writer_t *writer, faro_fill_t *fill,
                                         uint32_t partition, size_t metadata_size,
                                         size_t payload_size, faro_slot_t *slot)
{
    faro_slot_open(&writer->head, fill, partition, metadata_size, payload_size,
                   faro_record_layout(fill->cursor, metadata_size, payload_size), slot);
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
    open_slot(writer, fill, partition, metadata_size, payload_size, slot);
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
    if (FARO_UNLIKELY(
            writer == NULL || slot == NULL ||
            !faro_writer_find_room(writer, partition, metadata_size, payload_size, &fill))) {
        return reserve_slowly(writer, partition, metadata_size, payload_size, slot);
    }
    open_slot(writer, fill, partition, metadata_size, payload_size, slot);
    return FARO_OK;
}

faro_status_t faro_writer_reserve(faro_writer_t *writer, uint32_t partition, size_t metadata_size,
                                  size_t payload_size, faro_slot_t *slot)
{
    return faro_slot_try_open(writer, partition, metadata_size, payload_size, slot)
               ? FARO_OK
               : reserve_large(writer, partition, metadata_size, payload_size, slot);
}

FARO_SLOW_PATH static faro_status_t find_writer_and_reserve(faro_shuffler_t *shuffler,
                                                            uint32_t partition,
                                                            size_t metadata_size,
                                                            size_t payload_size, faro_slot_t *slot)
{
    faro_writer_t *writer;
    const faro_status_t status = faro_shuffler_thread_writer(shuffler, &writer);
    return status == FARO_OK
               ? faro_writer_reserve(writer, partition, metadata_size, payload_size, slot)
               : status;
}

faro_status_t faro_shuffler_reserve(faro_shuffler_t *shuffler, uint32_t partition,
                                    size_t metadata_size, size_t payload_size, faro_slot_t *slot)
{
    return faro_writer_is_cached(shuffler)
               ? faro_writer_reserve(faro_writer_cache[0].writer, partition, metadata_size,
                                     payload_size, slot)
               : find_writer_and_reserve(shuffler, partition, metadata_size, payload_size, slot);
}

FARO_SLOW_PATH static faro_status_t commit_slowly(const faro_shuffler_t *shuffler,
                                                  faro_slot_t *slot)
{
    const faro_way_t state = faro_slot_state(shuffler, slot);
    if (state == FARO_WAY_ON_STREAM) {
        return faro_device_close_slot(slot, false);
    }
    if (state != FARO_WAY_RETIRED) {
        return faro_fail(FARO_ERR_INVALID, "the slot is not open: it was committed or discarded "
                                           "already, or was not reserved from this shuffler");
    }
    faro_writer_t *writer = slot->internal[FARO_SLOT_WRITER];
    faro_block_t *block = slot->internal[FARO_SLOT_BLOCK];
    faro_slot_close(slot, state);
    return --block->open_slots == 0 ? faro_block_seal(writer, block) : FARO_OK;
}

faro_status_t faro_shuffler_commit(faro_shuffler_t *shuffler, faro_slot_t *slot)
{
    return faro_slot_try_close(shuffler, slot) ? FARO_OK : commit_slowly(shuffler, slot);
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
    const faro_way_t state = faro_slot_state(shuffler, slot);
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
