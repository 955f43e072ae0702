/* What a program can ask of a shuffler at any time: its partitions, its state, and memory back. */
#include "shuffler/device/device.h"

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
    pthread_mutex_lock(&shuffler->store->lock);
    const faro_tally_t tally = shuffler->store->tallies[shuffler->routes.of[partition].index];
    pthread_mutex_unlock(&shuffler->store->lock);
    if (messages != NULL) {
        *messages = tally.messages;
    }
    if (bytes != NULL) {
        *bytes = tally.bytes;
    }
    return FARO_OK;
}

faro_status_t faro_shuffler_spill(faro_shuffler_t *shuffler, size_t amount, size_t *spilled)
{
    size_t freed = 0;
    faro_status_t status = faro_shuffler_check(shuffler);
    if (status == FARO_OK && amount > 0) {
        status = faro_writers_flush_own(shuffler);
    }
    size_t freed_on_device = 0;
    if (status == FARO_OK) {
        status = faro_store_spill_device(shuffler->store, amount, &freed_on_device);
    }
    if (status == FARO_OK) {
        status = faro_store_spill(shuffler->store, amount, &freed);
    }
    if (status == FARO_OK && spilled != NULL) {
        /* What left the device is mostly what then left the host. */
        *spilled = faro_max(freed, freed_on_device);
    }
    return status;
}

const char *faro_shuffler_describe(faro_shuffler_t *shuffler, size_t size, char *text)
{
    if (size == 0 || text == NULL) {
        return "";
    }
    text[0] = '\0';
    if (shuffler == NULL) {
        return text;
    }
    faro_text_append(text, size,
                     "shuffle %u on rank %d of %d, %u of %u partitions local: ", shuffler->id,
                     shuffler->ctx->rank, shuffler->ctx->size, shuffler->routes.num_local,
                     shuffler->routes.num_partitions);
    const faro_stage_t stage = shuffler->stage;
    if (shuffler->has_failed) {
        faro_text_append(text, size, "%s", shuffler->failure.message);
    } else if (stage >= FARO_STAGE_CONCLUDED) {
        faro_text_append(text, size, "finished");
    } else {
        if (stage == FARO_STAGE_INSERTING) {
            faro_text_append(text, size, "rank %d has not called insert_finished; ",
                             shuffler->ctx->rank);
        }
        const size_t used = strlen(text);
        shuffler->exchange->describe(shuffler->exchange, shuffler->channel, size - used,
                                     text + used);
    }
    return text;
}
