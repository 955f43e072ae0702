/* A shuffler's writers, and the calls that use the calling thread's own. */
#include "shuffler/shuffler.h"

static faro_status_t check_arguments(const faro_shuffler_t *shuffler, faro_writer_t *const *writer)
{
    return shuffler != NULL && writer != NULL
               ? FARO_OK
               : faro_fail(FARO_ERR_INVALID, "the shuffler, or the place for the writer, is NULL");
}

faro_status_t faro_shuffler_writer(faro_shuffler_t *shuffler, uint32_t number,
                                   faro_writer_t **writer)
{
    if (number > FARO_MAX_WRITER) {
        return faro_fail(FARO_ERR_INVALID, "writer %u is past FARO_MAX_WRITER, which is %u", number,
                         FARO_MAX_WRITER);
    }
    const faro_status_t status = check_arguments(shuffler, writer);
    return status == FARO_OK ? faro_writers_get(&shuffler->writers, number, writer) : status;
}

faro_status_t faro_shuffler_thread_writer(faro_shuffler_t *shuffler, faro_writer_t **writer)
{
    const faro_status_t status = check_arguments(shuffler, writer);
    return status == FARO_OK
               ? faro_writers_get_own(&shuffler->writers, shuffler->head.serial, writer)
               : status;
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
