/* Writing a message in place: reserve, and then commit or discard. <faro/inline_writer.h> has the
 * common case. */
#include "shuffler/write/admit.h"
#include "shuffler/write/block.h"
#include "shuffler/write/seal.h"

#include <faro/accelerator.h>

/* A slot of this size has a block to itself, so that a reader can keep the one without the rest. */
#define SMALLEST_PRIVATE_SLOT (64 * FARO_KIB)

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
    if (status != FARO_OK) {
        return status;
    }
    faro_fill_t *fill;
    bool is_private = payload_size >= SMALLEST_PRIVATE_SLOT;
    do {
        /* Opening a block may make the writer mixed. */
        is_private = is_private || faro_slot_must_be_private(writer, partition);
        status = faro_writer_make_room(writer, partition, metadata_size, payload_size, is_private,
                                       &fill);
    } while (status == FARO_OK && fill->is_shared && writer->set->is_stream);
    if (status != FARO_OK) {
        return status;
    }
    open_slot(writer, fill, partition, metadata_size, payload_size, slot);
    if (faro_fill_is_retired(fill)) {
        writer->states[partition] = FARO_STATE_RETIRED;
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
            writer == NULL || slot == NULL || payload_size >= SMALLEST_PRIVATE_SLOT ||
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

/* Changing the record of an open slot. */

static faro_index_entry_t *entry_of(const faro_fill_t *fill, const char *record)
{
    faro_index_entry_t *entry = (void *)fill->end;
    while (fill->start + entry->offset != record) {
        entry++;
    }
    return entry;
}

static void remove_record(faro_fill_t *fill, char *record)
{
    const uint64_t word = faro_load_word(record);
    fill->count -=
        FARO_ONE_MESSAGE + faro_record_metadata_size(word) + faro_record_payload_size(word);
    if (fill->is_shared) {
        entry_of(fill, record)->partition = FARO_NO_PARTITION;
        fill->block->has_gaps = true;
    } else {
        fill->cursor = record; /* with one partition there is one slot, so it is the last record */
    }
}

static void shorten_record(faro_fill_t *fill, char *record, size_t payload_size)
{
    const uint64_t word = faro_load_word(record);
    const size_t metadata_size = faro_record_metadata_size(word);
    const size_t reserved = faro_record_payload_size(word);
    faro_store_word(record, word - (reserved - payload_size));
    fill->count -= reserved - payload_size;
    if (fill->is_shared) {
        entry_of(fill, record)->bytes = (uint32_t)(metadata_size + payload_size);
    }
    if ((word & FARO_RECORD_EXTERNAL) != 0) {
        return;
    }
    /* A payload that is no longer large loses its alignment. */
    const faro_record_layout_t from = faro_record_layout(record, metadata_size, reserved);
    const faro_record_layout_t to = faro_record_layout(record, metadata_size, payload_size);
    if (to.payload != from.payload) {
        memmove(record + to.payload, record + from.payload, payload_size);
    }
    if (fill->cursor == record + from.size) {
        fill->cursor = record + to.size;
    } else {
        fill->block->has_gaps = true;
    }
}

/* Closing. */

/* In place of a payload's size: the slot is discarded. */
#define DISCARDED SIZE_MAX

static faro_partition_state_t *state_of(const faro_slot_t *slot, bool is_on_stream)
{
    return slot->internal[is_on_stream ? FARO_SLOT_OWN_STATE : FARO_SLOT_STATE];
}

FARO_SLOW_PATH static faro_status_t close_slot(const faro_shuffler_t *shuffler, faro_slot_t *slot,
                                               size_t payload_size)
{
    const faro_partition_state_t shown = faro_slot_state(shuffler, slot);
    const bool is_on_stream = shown == FARO_STATE_ON_STREAM;
    if (shown == 0 || (*state_of(slot, is_on_stream) & FARO_STATE_OPEN) == 0) {
        return faro_fail(FARO_ERR_INVALID, "the slot is not open: it was committed or discarded "
                                           "already, or was not reserved from this shuffler");
    }
    faro_writer_t *writer = slot->internal[FARO_SLOT_WRITER];
    faro_block_t *block = slot->internal[FARO_SLOT_BLOCK];
    faro_fill_t *fill = faro_block_fill(writer, block);
    char *record = (char *)slot->metadata - (is_on_stream ? 2 : 1) * FARO_RECORD_WORD;

    /* A discarded slot may have been written too. */
    faro_status_t status =
        is_on_stream ? faro_buffer_set_ready(block->external, slot->internal[FARO_SLOT_STREAM])
                     : FARO_OK;
    if (status != FARO_OK) {
        status = faro_writer_fail(writer, status);
    }
    if (status != FARO_OK || payload_size == DISCARDED) {
        remove_record(fill, record);
    } else if (payload_size < slot->payload_size) {
        shorten_record(fill, record, payload_size);
    }
    faro_partition_state_t *state = state_of(slot, is_on_stream);
    slot->internal[FARO_SLOT_WRITER] = NULL;
    if (!faro_fill_is_retired(fill)) {
        *state -= FARO_STATE_OPEN - FARO_STATE_CLEAR;
        return status;
    }
    *state = 0;
    return --block->open_slots == 0 && status == FARO_OK ? faro_block_seal(writer, block) : status;
}

faro_status_t faro_shuffler_commit(faro_shuffler_t *shuffler, faro_slot_t *slot)
{
    return faro_slot_try_close(shuffler, slot) ? FARO_OK
                                               : close_slot(shuffler, slot, FARO_MAX_PAYLOAD_SIZE);
}

faro_status_t faro_shuffler_commit_partial(faro_shuffler_t *shuffler, faro_slot_t *slot,
                                           size_t payload_size)
{
    if (faro_slot_state(shuffler, slot) != 0 && payload_size > slot->payload_size) {
        return faro_fail(FARO_ERR_INVALID, "cannot commit %zu bytes: %zu were reserved",
                         payload_size, slot->payload_size);
    }
    return close_slot(shuffler, slot, payload_size);
}

faro_status_t faro_shuffler_discard(faro_shuffler_t *shuffler, faro_slot_t *slot)
{
    return close_slot(shuffler, slot, DISCARDED);
}
