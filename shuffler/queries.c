/* What a program can ask of a shuffler: its partitions, their sizes, and memory back. */
#include "opal/memory/memory.h"
#include "shuffler/shuffler.h"

#include <faro/collective.h>

/* How many partitions' sizes the ranks exchange at a time. */
enum { SIZES_AT_ONCE = 1024 };

size_t faro_shuffler_local_partitions(const faro_shuffler_t *shuffler, const uint32_t **partitions)
{
    if (partitions != NULL) {
        *partitions = shuffler != NULL ? shuffler->routes.local : NULL;
    }
    return shuffler != NULL ? shuffler->routes.num_local : 0;
}

faro_status_t faro_shuffler_partition_size(faro_shuffler_t *shuffler, uint32_t partition,
                                           uint64_t *messages, uint64_t *bytes)
{
    const faro_status_t status = faro_shuffler_check_readable(shuffler, partition);
    if (status != FARO_OK) {
        return status;
    }
    const faro_tally_t tally = faro_incoming_tally(&shuffler->incoming, partition);
    if (messages != NULL) {
        *messages = tally.messages;
    }
    if (bytes != NULL) {
        *bytes = tally.bytes;
    }
    return FARO_OK;
}

/* A partition's owners all know the same, and the other ranks say 0. */
static faro_status_t share_sizes(faro_shuffler_t *shuffler, uint32_t first, size_t count,
                                 uint64_t *messages, uint64_t *bytes)
{
    uint64_t sizes[SIZES_AT_ONCE][2] = {{0}};
    for (uint32_t i = 0; i < count; i++) {
        if (faro_routes_is_owner(&shuffler->routes, first + i, shuffler->ctx->rank)) {
            const faro_tally_t tally = faro_incoming_tally(&shuffler->incoming, first + i);
            sizes[i][0] = tally.messages;
            sizes[i][1] = tally.bytes;
        }
    }
    const faro_status_t status = faro_comm_allreduce(shuffler->ctx->engine, sizes, sizes, 2 * count,
                                                     FARO_UINT64, FARO_REDUCE_MAX);
    for (size_t i = 0; i < count && status == FARO_OK; i++) {
        if (messages != NULL) {
            messages[first + i] = sizes[i][0];
        }
        if (bytes != NULL) {
            bytes[first + i] = sizes[i][1];
        }
    }
    return status;
}

faro_status_t faro_shuffler_partition_sizes(faro_shuffler_t *shuffler, uint64_t *messages,
                                            uint64_t *bytes)
{
    faro_status_t status = faro_shuffler_check(shuffler);
    if (status != FARO_OK) {
        return status;
    }
    status = faro_agree(shuffler->ctx, faro_shuffler_check_finished(shuffler));
    const size_t total = shuffler->routes.num_partitions;
    for (size_t first = 0; first < total && status == FARO_OK; first += SIZES_AT_ONCE) {
        status = share_sizes(shuffler, (uint32_t)first, faro_min(total - first, SIZES_AT_ONCE),
                             messages, bytes);
    }
    return status;
}

static faro_status_t spill(faro_shuffler_t *shuffler, faro_memory_kind_t kind, size_t amount,
                           size_t *freed)
{
    const faro_status_t status = faro_incoming_spill(&shuffler->incoming, kind, amount, freed);
    return status == FARO_OK && *freed < amount
               ? faro_box_spill(faro_outbox_box(shuffler->outbox), kind, amount - *freed, freed)
               : status;
}

faro_status_t faro_shuffler_spill(faro_shuffler_t *shuffler, size_t amount, size_t *spilled)
{
    faro_status_t status = faro_shuffler_check(shuffler);
    /* A spill function may have interrupted that very writer. Flushing would also turn the loop,
     * and so run callbacks and the pumps, while nothing can spill. */
    const bool may_flush = amount > 0 && !faro_memory_is_in_spill_function();
    if (status != FARO_OK ||
        (may_flush && (status = faro_writers_flush_own(&shuffler->writers)) != FARO_OK)) {
        return status;
    }
    size_t on_device = 0;
    size_t on_host = 0;
    status = spill(shuffler, FARO_MEMORY_DEVICE, amount, &on_device);
    if (status != FARO_OK ||
        (status = spill(shuffler, FARO_MEMORY_HOST, amount, &on_host)) != FARO_OK) {
        return status;
    }
    if (spilled != NULL) {
        /* What left the device is mostly what then left the host. */
        *spilled = faro_max(on_host, on_device);
    }
    return FARO_OK;
}
