/* Cutting a message that is too large to travel whole into chunks that can each spill. */
#include "mca/accelerator/base/base.h"
#include "opal/memory/memory.h"
#include "shuffler/write/writer.h"

#define LARGEST_FRAGMENT (8 * FARO_MIB)

/* Two ranks that each held more than this for the other could not both make room to receive. */
bool faro_is_oversize(const faro_writer_t *writer, uint32_t partition, size_t size)
{
    const faro_shuffler_t *shuffler = writer->shuffler;
    return size > faro_writer_memory_limit(writer) / 4 &&
           faro_routes_owner(&shuffler->routes, partition) != shuffler->ctx->rank;
}

/* `header` is that of the next fragment. */
static faro_status_t add_fragments(faro_writer_t *writer, faro_chunk_header_t *header,
                                   const char *bytes, size_t size, faro_memory_kind_t kind)
{
    faro_shuffler_t *shuffler = writer->shuffler;
    const size_t most = faro_min(LARGEST_FRAGMENT, faro_writer_memory_limit(writer) / 16);
    faro_status_t status = FARO_OK;
    for (size_t done = 0; done < size && status == FARO_OK; done += most) {
        faro_sealed_t chunk = {.header = *header};
        chunk.header.id = atomic_fetch_add(&shuffler->next_chunk, 1);
        chunk.header.end = faro_min(most, size - done);
        header->messages = header->bytes = header->fragmented_metadata_size = 0;

        status = faro_memory_allocate(shuffler->ctx->services.buffers, FARO_MEMORY_HOST,
                                      chunk.header.end, FARO_NEED_TRANSIT, &chunk.body);
        if (status == FARO_OK && kind == FARO_MEMORY_DEVICE) {
            faro_count_crossing(shuffler->store->meter, FARO_MEMORY_HOST, chunk.header.end);
            status = faro_accelerator_copy_now(shuffler->ctx->services.accelerator,
                                               chunk.body->data, bytes + done, chunk.header.end);
        } else if (status == FARO_OK) {
            memcpy(chunk.body->data, bytes + done, chunk.header.end);
        }
        if (status != FARO_OK) {
            faro_sealed_release(&chunk);
            return faro_shuffler_fail(shuffler, status);
        }
        status = faro_writer_submit(writer, &chunk);
    }
    return status;
}

faro_status_t faro_insert_fragments(faro_writer_t *writer, const faro_batch_item_t *item,
                                    faro_memory_kind_t kind)
{
    faro_chunk_header_t header = {.flags = FARO_CHUNK_FRAGMENT,
                                  .first = item->partition,
                                  .last = item->partition,
                                  .num_runs = 1,
                                  .fragmented_metadata_size = (uint32_t)item->metadata_size,
                                  .messages = 1,
                                  .bytes = item->metadata_size + item->payload_size};
    faro_status_t status = faro_lane_retire(writer, faro_writer_lane(writer, item->partition));
    if (status == FARO_OK) {
        status =
            add_fragments(writer, &header, item->metadata, item->metadata_size, FARO_MEMORY_HOST);
    }
    return status == FARO_OK
               ? add_fragments(writer, &header, item->payload, item->payload_size, kind)
               : status;
}
