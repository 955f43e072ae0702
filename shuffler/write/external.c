/* Inserting messages whose payloads lie outside their block: buffers that are handed over, and
 * payloads that a stream writes. Their records go into the lane's block among the others. */
#include "shuffler/device/batch.h"
#include "shuffler/device/device.h"
#include "shuffler/write/admit.h"
#include "shuffler/write/block.h"
#include "shuffler/write/fragment.h"
#include "shuffler/write/seal.h"
#include "shuffler/write/sizes.h"

/* Like its blocks, a lane's buffers for payloads start small and grow fourfold. */
#define FIRST_BUFFER (64 * FARO_KIB)
/* Below this, a buffer that is not plain costs less to gather than to send as a chunk of its own.
 */
#define SMALLEST_HANDED_OVER (64 * FARO_KIB)

/* Adds the record of a payload at `offset` in the block's buffer, and says where its metadata goes.
 * There is room for both. */
static void *append_record(faro_fill_t *fill, const faro_batch_item_t *item, size_t offset)
{
    const faro_record_layout_t layout = faro_record_external_layout(item->metadata_size);
    const uint64_t word =
        faro_record_word(item->metadata_size, item->payload_size) | FARO_RECORD_EXTERNAL;
    char *record = faro_fill_append(fill, item->partition, word, layout.size,
                                    item->metadata_size + item->payload_size);
    faro_store_word(record + FARO_RECORD_WORD, offset);
    fill->block->external_size = offset + item->payload_size;
    return record + layout.metadata;
}

static faro_status_t hand_over(faro_writer_t *writer, const faro_batch_item_t *item,
                               faro_buffer_t *payload)
{
    faro_fill_t *fill;
    const faro_status_t status =
        faro_block_open(writer, item->partition,
                        faro_record_external_layout(item->metadata_size).size, true, &fill);
    if (status != FARO_OK) {
        return status;
    }
    fill->block->external = faro_buffer_retain(payload);
    faro_copy(append_record(fill, item, 0), item->metadata, item->metadata_size);
    return faro_block_seal(writer, fill->block);
}

/* Finding a place for a payload that a stream is to write. */

/* Copies that have their records must be queued before a block is sealed. The records are there
 * already, so a failure is the shuffle's. */
static faro_status_t flush(const faro_writer_t *writer, faro_copy_batch_t *batch)
{
    const faro_status_t status = faro_copy_batch_flush(batch);
    return status == FARO_OK ? FARO_OK : faro_writer_fail(writer, status);
}

static size_t next_offset(const faro_block_t *block, size_t payload_size)
{
    return faro_align_up(block->external_size,
                         payload_size >= FARO_LARGE_PAYLOAD ? FARO_LARGE_ALIGNMENT : 8);
}

static bool takes_record(const faro_fill_t *fill, const faro_batch_item_t *item)
{
    return faro_fill_has_room(fill, faro_record_external_layout(item->metadata_size).size);
}

static bool takes_payload(const faro_block_t *block, faro_memory_kind_t kind, size_t size)
{
    return block->external != NULL && block->external->kind == kind &&
           next_offset(block, size) + size <= block->external->size;
}

static bool has_open_buffer(faro_writer_t *writer, faro_memory_kind_t kind)
{
    FARO_LIST_FOR_EACH (link, &writer->current) {
        const faro_buffer_t *buffer = FARO_CONTAINER_OF(link, faro_block_t, link)->external;
        if (buffer != NULL && buffer->kind == kind) {
            return true;
        }
    }
    return false;
}

static faro_status_t allocate(faro_writer_t *writer, faro_memory_kind_t kind, size_t size,
                              faro_buffer_t **buffer)
{
    faro_status_t status = faro_buffer_allocate(faro_writer_buffers(writer), kind, size, buffer);
    const bool may_help = status == FARO_ERR_LIMIT
                              ? !faro_list_is_empty(&writer->current)
                              : status == FARO_ERR_NO_MEMORY && has_open_buffer(writer, kind);
    if (!may_help) {
        return status;
    }
    /* This writer's own buffers may be what is in the way. */
    status = faro_blocks_retire(writer);
    return status == FARO_OK ? faro_buffer_allocate(faro_writer_buffers(writer), kind, size, buffer)
                             : status;
}

static faro_status_t open_buffer(faro_writer_t *writer, const faro_batch_item_t *item,
                                 faro_memory_kind_t kind, bool is_private, faro_fill_t **fill)
{
    faro_fill_t *current = &faro_writer_lane(writer, item->partition)->fill;
    const size_t largest = faro_sizes_largest_external(writer, kind);
    const size_t former = current->block != NULL ? current->block->external_size : 0;
    is_private = is_private || item->payload_size > largest / 2;
    size_t size =
        is_private
            ? item->payload_size
            : faro_min(largest, faro_max(FIRST_BUFFER, 4 * faro_max(former, item->payload_size)));
    faro_buffer_t *buffer;
    faro_status_t status = allocate(writer, kind, size, &buffer);
    const size_t least = faro_max(FIRST_BUFFER, item->payload_size);
    if (status == FARO_ERR_NO_MEMORY && size > least) {
        size = least;
        status = allocate(writer, kind, size, &buffer);
    }
    if (status != FARO_OK) {
        return status;
    }
    *fill = current;
    if (is_private || current->block == NULL || !takes_record(current, item) ||
        current->block->external != NULL) {
        status = faro_block_open(writer, item->partition,
                                 faro_record_external_layout(item->metadata_size).size, is_private,
                                 fill);
    }
    if (status != FARO_OK) {
        faro_buffer_release(buffer);
        return status;
    }
    faro_block_t *block = (*fill)->block;
    block->external = buffer;
    block->external_allowance = is_private ? 0 : size;
    atomic_fetch_add(&writer->set->open->external_payloads, block->external_allowance);
    return FARO_OK;
}

/* Adds the record of a message that has been checked, and says in `slot` where its parts go. The
 * writer has lanes. */
static faro_status_t place(faro_writer_t *writer, faro_copy_batch_t *batch,
                           const faro_batch_item_t *item, bool is_private, faro_fill_t **fill,
                           faro_slot_t *slot)
{
    *fill = &faro_writer_lane(writer, item->partition)->fill;
    if (is_private || (*fill)->block == NULL || !takes_record(*fill, item) ||
        !takes_payload((*fill)->block, batch->kind, item->payload_size)) {
        faro_status_t status = flush(writer, batch);
        if (status != FARO_OK ||
            (status = open_buffer(writer, item, batch->kind, is_private, fill)) != FARO_OK) {
            return status;
        }
    }
    const size_t offset = next_offset((*fill)->block, item->payload_size);
    slot->metadata = append_record(*fill, item, offset);
    slot->payload = (char *)(*fill)->block->external->data + offset;
    return FARO_OK;
}

static faro_status_t gather_item(faro_writer_t *writer, faro_copy_batch_t *batch,
                                 const faro_batch_item_t *item)
{
    if (item->payload_size == 0) {
        const faro_status_t status = flush(writer, batch);
        return status == FARO_OK ? faro_writer_insert(writer, item->partition, item->metadata,
                                                      item->metadata_size, NULL, 0)
                                 : status;
    }
    faro_fill_t *fill;
    faro_slot_t slot;
    faro_status_t status = place(writer, batch, item, false, &fill, &slot);
    if (status == FARO_ERR_NO_MEMORY && batch->kind == FARO_MEMORY_DEVICE) {
        /* Others have filled the device, so the rest goes where it would spill to. */
        batch->kind = FARO_MEMORY_PINNED;
        batch->leaves_device = true;
        status = place(writer, batch, item, false, &fill, &slot);
    }
    if (status != FARO_OK) {
        return status;
    }
    faro_copy(slot.metadata, item->metadata, item->metadata_size);
    if (batch->leaves_device) {
        faro_count_crossing(writer->set->meter, batch->kind, item->payload_size);
    }
    faro_copy_batch_add(batch, fill->block->external, slot.payload, item->payload,
                        item->payload_size);
    if (!faro_fill_is_retired(fill)) {
        return faro_copy_batch_is_full(batch) ? flush(writer, batch) : FARO_OK;
    }
    status = flush(writer, batch);
    return status == FARO_OK ? faro_block_seal(writer, fill->block) : status;
}

static faro_status_t prepare(faro_writer_t *writer, faro_memory_kind_t kind)
{
    const faro_status_t status = faro_device_start(writer->set->services, kind);
    return status == FARO_OK ? faro_blocks_need_lanes(writer) : status;
}

/* The calls. */

faro_status_t faro_writer_insert_device(faro_writer_t *writer, const faro_batch_item_t *items,
                                        size_t count, size_t item_size, faro_stream_t stream,
                                        size_t *inserted)
{
    size_t done = 0;
    faro_status_t status = faro_writer_check_batch(writer, items, count, item_size);
    if (status == FARO_OK && (status = prepare(writer, FARO_MEMORY_DEVICE)) == FARO_OK) {
        faro_copy_batch_t batch;
        faro_copy_batch_init(&batch, writer->set->services, FARO_MEMORY_DEVICE, stream);
        while (done < count && (status = gather_item(writer, &batch, &items[done])) == FARO_OK) {
            done++;
        }
        /* Whatever fails has flushed first. */
        status = status == FARO_OK ? flush(writer, &batch) : status;
    }
    if (inserted != NULL) {
        *inserted = done;
    }
    return status;
}

/* For a buffer that is on the device, or that a stream is still writing. */
static faro_status_t insert_from_stream(faro_writer_t *writer, const faro_batch_item_t *item,
                                        faro_buffer_t *payload)
{
    faro_status_t status = prepare(writer, payload->kind);
    if (status != FARO_OK) {
        return status;
    }
    if (payload->size >= SMALLEST_HANDED_OVER &&
        (uintptr_t)payload->data % FARO_LARGE_ALIGNMENT == 0) {
        return hand_over(writer, item, payload);
    }
    faro_copy_batch_t batch;
    status = faro_copy_batch_init_from(&batch, writer->set->services, payload);
    if (status != FARO_OK || (status = gather_item(writer, &batch, item)) != FARO_OK) {
        return status;
    }
    return flush(writer, &batch);
}

faro_status_t faro_writer_insert_buffer(faro_writer_t *writer, uint32_t partition,
                                        const void *metadata, size_t metadata_size,
                                        faro_buffer_t *payload)
{
    if (writer == NULL || payload == NULL || payload->manager != faro_writer_buffers(writer)) {
        return faro_fail(FARO_ERR_INVALID,
                         "the writer or the buffer is NULL, or they are of different contexts");
    }
    const faro_batch_item_t item = {partition, metadata, metadata_size, payload->data,
                                    payload->size};
    const faro_status_t status = faro_writer_check_item(writer, &item);
    if (status != FARO_OK) {
        return status;
    }
    if (!faro_buffer_is_plain(payload)) {
        return insert_from_stream(writer, &item, payload);
    }
    if (payload->size < FARO_LARGE_PAYLOAD ||
        (uintptr_t)payload->data % FARO_LARGE_ALIGNMENT != 0 ||
        faro_is_oversize(writer, partition, faro_record_size(metadata_size, payload->size))) {
        return faro_writer_insert(writer, partition, metadata, metadata_size, payload->data,
                                  payload->size);
    }
    return hand_over(writer, &item, payload);
}

/* Such a slot shows this state in place of its own, which sends it down the slow path. */
static const faro_partition_state_t on_stream = FARO_STATE_ON_STREAM;

faro_status_t faro_writer_reserve_in(faro_writer_t *writer, uint32_t partition,
                                     size_t metadata_size, size_t payload_size,
                                     faro_memory_kind_t kind, faro_stream_t stream,
                                     faro_slot_t *slot)
{
    if (kind == FARO_MEMORY_HOST || slot == NULL) {
        return faro_writer_reserve(writer, partition, metadata_size, payload_size, slot);
    }
    faro_status_t status =
        faro_writer_check_message(writer, partition, metadata_size, payload_size);
    if (status != FARO_OK || (status = prepare(writer, kind)) != FARO_OK) {
        return status;
    }
    if (payload_size == 0) {
        return faro_writer_reserve(writer, partition, metadata_size, 0, slot);
    }
    const faro_batch_item_t item = {partition, NULL, metadata_size, NULL, payload_size};
    faro_copy_batch_t batch;
    faro_copy_batch_init(&batch, writer->set->services, kind, stream);
    faro_fill_t *fill;
    status =
        place(writer, &batch, &item, faro_slot_must_be_private(writer, partition), &fill, slot);
    if (status != FARO_OK) {
        return status;
    }
    const bool is_retired = faro_fill_is_retired(fill);
    writer->states[partition] =
        is_retired ? FARO_STATE_RETIRED : faro_writer_offset(writer, partition) + FARO_STATE_OPEN;
    fill->block->open_slots += is_retired;
    slot->metadata_size = metadata_size;
    slot->payload_size = payload_size;
    slot->internal[FARO_SLOT_WRITER] = writer;
    slot->internal[FARO_SLOT_STATE] = (void *)(uintptr_t)&on_stream;
    slot->internal[FARO_SLOT_BLOCK] = fill->block;
    slot->internal[FARO_SLOT_OWN_STATE] = &writer->states[partition];
    slot->internal[FARO_SLOT_STREAM] = stream;
    return FARO_OK;
}
