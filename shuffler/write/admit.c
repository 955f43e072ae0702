/* Checking a message, and finding a block for it. */
#include "shuffler/write/admit.h"

#include "shuffler/write/block.h"

static faro_status_t check_sizes(const faro_writer_t *writer, size_t metadata_size,
                                 size_t payload_size)
{
    const size_t limit = faro_memory_limit(faro_writer_buffers(writer), FARO_MEMORY_HOST);
    if (metadata_size > limit || payload_size > limit ||
        faro_record_size(metadata_size, payload_size) > limit) {
        return faro_fail(FARO_ERR_LIMIT,
                         "a message with %zu bytes of metadata and %zu of payload does not fit in "
                         "memory_limit, which is %zu",
                         metadata_size, payload_size, limit);
    }
    if (metadata_size > FARO_MAX_METADATA_SIZE) {
        return faro_fail(FARO_ERR_LIMIT, "metadata_size is %zu, more than FARO_MAX_METADATA_SIZE",
                         metadata_size);
    }
    if (payload_size > FARO_MAX_PAYLOAD_SIZE) {
        return faro_fail(FARO_ERR_LIMIT, "payload_size is %zu, more than FARO_MAX_PAYLOAD_SIZE",
                         payload_size);
    }
    return FARO_OK;
}

faro_status_t faro_writer_check(const faro_writer_t *writer)
{
    return writer != NULL ? writer->set->sink->check(writer->set->shuffler)
                          : faro_fail(FARO_ERR_INVALID, "the writer is NULL");
}

faro_status_t faro_writer_check_message(const faro_writer_t *writer, uint32_t partition,
                                        size_t metadata_size, size_t payload_size)
{
    faro_status_t status = faro_writer_check(writer);
    if (status != FARO_OK) {
        return status;
    }
    status = faro_routes_check(writer->set->routes, writer->set->id, partition);
    if (status != FARO_OK ||
        (status = check_sizes(writer, metadata_size, payload_size)) != FARO_OK) {
        return status;
    }
    if (faro_writer_has_slot(writer, partition)) {
        return faro_fail(FARO_ERR_STATE,
                         "this writer has a slot open for partition %u: commit or discard it first",
                         partition);
    }
    return FARO_OK;
}

faro_status_t faro_writer_check_item(const faro_writer_t *writer, const faro_batch_item_t *item)
{
    return faro_has_its_bytes(item->metadata, item->metadata_size, item->payload,
                              item->payload_size)
               ? faro_writer_check_message(writer, item->partition, item->metadata_size,
                                           item->payload_size)
               : faro_fail(FARO_ERR_INVALID, "the metadata or the payload is NULL, but not empty");
}

faro_status_t faro_writer_check_batch(const faro_writer_t *writer, const faro_batch_item_t *items,
                                      size_t count, size_t item_size)
{
    if (item_size != sizeof items[0]) {
        return faro_fail(FARO_ERR_INVALID,
                         "item_size is %zu, but a faro_batch_item_t has %zu bytes", item_size,
                         sizeof items[0]);
    }
    faro_status_t status = writer != NULL && (items != NULL || count == 0)
                               ? FARO_OK
                               : faro_fail(FARO_ERR_INVALID, "the writer or the batch is NULL");
    for (size_t i = 0; i < count && status == FARO_OK; i++) {
        status = faro_writer_check_item(writer, &items[i]);
        if (status != FARO_OK) {
            faro_error_prefix("item %zu of the batch", i);
        }
    }
    return status;
}

faro_status_t faro_writer_make_room(faro_writer_t *writer, uint32_t partition, size_t metadata_size,
                                    size_t payload_size, bool is_private, faro_fill_t **fill)
{
    *fill = &faro_writer_lane(writer, partition)->fill;
    const size_t size = faro_record_layout((*fill)->cursor, metadata_size, payload_size).size;
    const faro_status_t status =
        !is_private && faro_fill_has_room(*fill, size)
            ? FARO_OK
            : faro_block_open(writer, partition, faro_record_size(metadata_size, payload_size),
                              is_private, fill);
    /* The inline calls cannot tell a slot that must be private, so they are kept from its fill. */
    if (status == FARO_OK && !faro_slot_must_be_private(writer, partition)) {
        writer->states[partition] = faro_writer_offset(writer, partition) + FARO_STATE_CLEAR;
    }
    return status;
}
