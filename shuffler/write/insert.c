/* Inserting a message whole: by copy, in a batch, or by handing over its buffer. */
#include "opal/memory/memory.h"
#include "shuffler/device/device.h"
#include "shuffler/write/fill.h"

#include <assert.h>

static FARO_ALWAYS_INLINE void copy_in(faro_fill_t *fill, const faro_batch_item_t *item)
{
    const size_t metadata_size = item->metadata_size;
    const size_t payload_size = item->payload_size;
    const faro_record_t layout = faro_record_layout(fill->cursor, metadata_size, payload_size);
    char *record =
        faro_fill_append(fill, item->partition, faro_record_word(metadata_size, payload_size),
                         layout.size, metadata_size + payload_size);
    faro_copy(record + layout.metadata, item->metadata, metadata_size);
    faro_copy(record + layout.payload, item->payload, payload_size);
}

FARO_SLOW_PATH static faro_status_t insert_slowly(faro_writer_t *writer, uint32_t partition,
                                                  const void *metadata, size_t metadata_size,
                                                  const void *payload, size_t payload_size)
{
    const faro_batch_item_t item = {partition, metadata, metadata_size, payload, payload_size};
    faro_status_t status = faro_writer_check_item(writer, &item);
    if (status != FARO_OK) {
        return status;
    }
    if (faro_is_oversize(writer, partition, faro_record_size(metadata_size, payload_size))) {
        return faro_insert_fragments(writer, &item, FARO_MEMORY_HOST);
    }
    faro_fill_t *fill;
    status = faro_writer_make_room(writer, partition, metadata_size, payload_size, &fill);
    if (status != FARO_OK) {
        return status;
    }
    assert(faro_has_its_bytes(metadata, metadata_size, payload, payload_size));
    copy_in(fill, &item);
    return faro_fill_is_retired(fill) ? faro_block_seal(writer, fill->block) : FARO_OK;
}

faro_status_t faro_writer_insert(faro_writer_t *writer, uint32_t partition, const void *metadata,
                                 size_t metadata_size, const void *payload, size_t payload_size)
{
    faro_fill_t *fill;
    if (FARO_UNLIKELY(
            writer == NULL || !faro_has_its_bytes(metadata, metadata_size, payload, payload_size) ||
            !faro_writer_find_room(writer, partition, metadata_size, payload_size, &fill))) {
        return insert_slowly(writer, partition, metadata, metadata_size, payload, payload_size);
    }
    copy_in(fill, &(faro_batch_item_t){partition, metadata, metadata_size, payload, payload_size});
    return FARO_OK;
}

FARO_SLOW_PATH static faro_status_t find_writer_and_insert(faro_shuffler_t *shuffler,
                                                           uint32_t partition, const void *metadata,
                                                           size_t metadata_size,
                                                           const void *payload, size_t payload_size)
{
    faro_writer_t *writer;
    const faro_status_t status = faro_shuffler_thread_writer(shuffler, &writer);
    return status == FARO_OK ? faro_writer_insert(writer, partition, metadata, metadata_size,
                                                  payload, payload_size)
                             : status;
}

faro_status_t faro_shuffler_insert(faro_shuffler_t *shuffler, uint32_t partition,
                                   const void *metadata, size_t metadata_size, const void *payload,
                                   size_t payload_size)
{
    return FARO_LIKELY(faro_writer_is_cached(shuffler))
               ? faro_writer_insert(faro_writer_cache[0].writer, partition, metadata, metadata_size,
                                    payload, payload_size)
               : find_writer_and_insert(shuffler, partition, metadata, metadata_size, payload,
                                        payload_size);
}

faro_status_t faro_writer_insert_batch(faro_writer_t *writer, const faro_batch_item_t *items,
                                       size_t count, size_t item_size, size_t *inserted)
{
    faro_status_t status = faro_writer_check_batch(writer, items, count, item_size);
    size_t done = 0;
    while (done < count && status == FARO_OK) {
        const faro_batch_item_t *item = &items[done];
        status = faro_writer_insert(writer, item->partition, item->metadata, item->metadata_size,
                                    item->payload, item->payload_size);
        done += status == FARO_OK;
    }
    if (inserted != NULL) {
        *inserted = done;
    }
    return status;
}

void *faro_fill_append_external(faro_fill_t *fill, const faro_batch_item_t *item, size_t offset)
{
    const faro_record_t layout = faro_record_external_layout(item->metadata_size);
    const uint64_t word =
        faro_record_word(item->metadata_size, item->payload_size) | FARO_RECORD_EXTERNAL;
    char *record = faro_fill_append(fill, item->partition, word, layout.size,
                                    item->metadata_size + item->payload_size);
    faro_store_word(record + FARO_RECORD_WORD, offset);
    fill->block->annex_size = offset + item->payload_size;
    return record + layout.metadata;
}

faro_status_t faro_writer_hand_over(faro_writer_t *writer, const faro_batch_item_t *item,
                                    faro_buffer_t *payload)
{
    faro_fill_t *fill;
    const faro_status_t status =
        faro_block_open(writer, item->partition,
                        faro_record_external_layout(item->metadata_size).size, true, &fill);
    if (status != FARO_OK) {
        return status;
    }
    fill->block->annex = faro_buffer_retain(payload);
    faro_copy(faro_fill_append_external(fill, item, 0), item->metadata, item->metadata_size);
    return faro_block_seal(writer, fill->block);
}

faro_status_t faro_writer_insert_buffer(faro_writer_t *writer, uint32_t partition,
                                        const void *metadata, size_t metadata_size,
                                        faro_buffer_t *payload)
{
    if (writer == NULL || payload == NULL ||
        payload->manager != writer->shuffler->ctx->services.buffers) {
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
        return faro_device_insert_buffer(writer, &item, payload);
    }
    if (payload->size < FARO_LARGE_PAYLOAD ||
        (uintptr_t)payload->data % FARO_LARGE_ALIGNMENT != 0 ||
        faro_is_oversize(writer, partition, faro_record_size(metadata_size, payload->size))) {
        return faro_writer_insert(writer, partition, metadata, metadata_size, payload->data,
                                  payload->size);
    }
    return faro_writer_hand_over(writer, &item, payload);
}

faro_status_t faro_writer_flush(faro_writer_t *writer)
{
    const faro_status_t status = writer != NULL ? faro_shuffler_check_inserting(writer->shuffler)
                                                : faro_fail(FARO_ERR_INVALID, "the writer is NULL");
    return status == FARO_OK ? faro_blocks_retire(writer) : status;
}
