/* Inserting messages by copy, and flushing. */
#include "shuffler/write/admit.h"
#include "shuffler/write/block.h"
#include "shuffler/write/fragment.h"
#include "shuffler/write/seal.h"

#include <assert.h>

static FARO_ALWAYS_INLINE void copy_in(faro_fill_t *fill, const faro_batch_item_t *item)
{
    const size_t metadata_size = item->metadata_size;
    const size_t payload_size = item->payload_size;
    const faro_record_layout_t layout =
        faro_record_layout(fill->cursor, metadata_size, payload_size);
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
        status = faro_lane_retire(writer, faro_writer_lane(writer, partition));
        return status == FARO_OK ? faro_insert_fragments(writer, &item, FARO_MEMORY_HOST) : status;
    }
    faro_fill_t *fill;
    status = faro_writer_make_room(writer, partition, metadata_size, payload_size, false, &fill);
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

faro_status_t faro_writer_flush(faro_writer_t *writer)
{
    const faro_status_t status = faro_writer_check(writer);
    return status == FARO_OK ? faro_blocks_flush(writer) : status;
}
