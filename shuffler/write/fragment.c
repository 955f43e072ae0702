/* Cutting a message that is too large to travel whole into chunks that can each spill. */
#include "shuffler/write/fragment.h"

#include "shuffler/device/device.h"

#define LARGEST_FRAGMENT (8 * FARO_MIB)

/* Two ranks that each held more than this for the other could not both make room to receive. */
bool faro_is_oversize(const faro_writer_t *writer, uint32_t partition, size_t size)
{
    const faro_services_t *services = writer->set->services;
    return size > services->least_memory_limit / 4 &&
           faro_routes_owner(writer->set->routes, partition) != services->rank;
}

/* `header` is that of the next fragment. */
static faro_status_t add_fragments(faro_writer_t *writer, faro_chunk_header_t *header,
                                   const char *bytes, size_t size, faro_memory_kind_t kind)
{
    const faro_writers_t *set = writer->set;
    const size_t most = faro_min(LARGEST_FRAGMENT, set->services->least_memory_limit / 16);
    faro_status_t status = FARO_OK;
    for (size_t done = 0; done < size && status == FARO_OK; done += most) {
        faro_sealed_t chunk = {.header = *header};
        chunk.header.id = writer->next_id++;
        chunk.header.end = faro_min(most, size - done);
        header->messages = header->bytes = header->fragmented_metadata_size = 0;

        status = faro_memory_allocate(faro_writer_buffers(writer), FARO_MEMORY_HOST,
                                      chunk.header.end, FARO_NEED_TRANSIT, &chunk.body);
        if (status == FARO_OK && kind == FARO_MEMORY_DEVICE) {
            status = faro_device_copy_to_host(set->services, set->meter, chunk.body->data,
                                              bytes + done, chunk.header.end);
        } else if (status == FARO_OK) {
            memcpy(chunk.body->data, bytes + done, chunk.header.end);
        }
        if (status != FARO_OK) {
            faro_sealed_release(&chunk);
            return faro_writer_fail(writer, status);
        }
        status = set->sink->add_chunk(set->shuffler, faro_routes_owner(set->routes, header->first),
                                      &chunk);
    }
    return status;
}

faro_status_t faro_insert_fragments(faro_writer_t *writer, const faro_batch_item_t *item,
                                    faro_memory_kind_t kind)
{
    faro_chunk_header_t header = {.writer = writer->number,
                                  .flags = FARO_CHUNK_FRAGMENT,
                                  .first = item->partition,
                                  .last = item->partition,
                                  .num_runs = 1,
                                  .fragmented_metadata_size = (uint32_t)item->metadata_size,
                                  .messages = 1,
                                  .bytes = item->metadata_size + item->payload_size};
    const faro_status_t status =
        add_fragments(writer, &header, item->metadata, item->metadata_size, FARO_MEMORY_HOST);
    return status == FARO_OK
               ? add_fragments(writer, &header, item->payload, item->payload_size, kind)
               : status;
}
