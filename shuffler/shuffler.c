/* A shuffler's life: its creation, the end of its inserts, its failure and its destruction. */
#include "shuffler/shuffler.h"

#include "shuffler/device.h"

#include <stdio.h>
#include <stdlib.h>

static atomic_uint_fast64_t last_serial;

static faro_status_t check_shuffler(const faro_shuffler_t *shuffler)
{
    return shuffler != NULL ? FARO_OK : faro_fail(FARO_ERR_INVALID, "the shuffler is NULL");
}

static void schedule_pump(void *arg)
{
    faro_shuffler_t *shuffler = arg;
    faro_loop_schedule(shuffler->ctx->services.loop, &shuffler->pump);
}

static void record_failure(faro_shuffler_t *shuffler, faro_status_t status, bool is_local)
{
    faro_failure_t *failure = &shuffler->failure;
    pthread_mutex_lock(&shuffler->lock);
    if (!shuffler->has_failed && shuffler->stage < FARO_STAGE_CONCLUDED) {
        failure->status = status;
        if (is_local) {
            faro_text_append(failure->message, sizeof failure->message,
                             "shuffle %u failed on rank %d: ", shuffler->id, shuffler->ctx->rank);
        }
        shuffler->cause = failure->message + strlen(failure->message);
        faro_text_append(failure->message, sizeof failure->message, "%s", faro_error_message());
        shuffler->has_failed = true;
        faro_writers_close(shuffler);
    }
    /* Still under the lock: once it is let go, the callback may destroy the shuffler. */
    schedule_pump(shuffler);
    pthread_mutex_unlock(&shuffler->lock);
}

faro_status_t faro_shuffler_fail(faro_shuffler_t *shuffler, faro_status_t status)
{
    record_failure(shuffler, status, true);
    return shuffler->has_failed ? faro_failure_raise(&shuffler->failure) : status;
}

void faro_shuffler_fail_as_told(faro_shuffler_t *shuffler, faro_status_t status)
{
    record_failure(shuffler, status, false);
}

static void on_store_failure(void *arg, faro_status_t status)
{
    record_failure(arg, status, true);
}

faro_status_t faro_shuffler_check_inserting(faro_shuffler_t *shuffler)
{
    if (shuffler->has_failed) {
        /* With no progress thread, this may be the last chance to tell the other ranks soon. The
         * callback may run, and destroy the shuffler. */
        const faro_failure_t failure = shuffler->failure;
        faro_loop_poll(shuffler->ctx->services.loop);
        return faro_failure_raise(&failure);
    }
    return shuffler->stage == FARO_STAGE_INSERTING
               ? FARO_OK
               : faro_fail(FARO_ERR_STATE,
                           "shuffle %u takes no more messages: insert_finished has been called",
                           shuffler->id);
}

faro_status_t faro_shuffler_check_partition(const faro_shuffler_t *shuffler, uint32_t partition)
{
    return partition < shuffler->routes.num_partitions
               ? FARO_OK
               : faro_fail(FARO_ERR_INVALID, "partition %u is out of range: shuffle %u has %u",
                           partition, shuffler->id, shuffler->routes.num_partitions);
}

faro_status_t faro_shuffler_check_readable(faro_shuffler_t *shuffler, uint32_t partition)
{
    faro_status_t status = check_shuffler(shuffler);
    if (status == FARO_OK) {
        status = faro_shuffler_check_partition(shuffler, partition);
    }
    if (status != FARO_OK) {
        return status;
    }
    const int owner = faro_routes_owner(&shuffler->routes, partition);
    if (owner != shuffler->ctx->rank) {
        return faro_fail(FARO_ERR_INVALID, "partition %u belongs to rank %d, not to rank %d",
                         partition, owner, shuffler->ctx->rank);
    }
    if (shuffler->stage < FARO_STAGE_CONCLUDED && !shuffler->has_failed) {
        return faro_fail(FARO_ERR_STATE, "shuffle %u has not finished: wait for it first",
                         shuffler->id);
    }
    return faro_failure_raise(&shuffler->failure);
}

static faro_status_t check_creation(const faro_context_t *ctx, uint32_t num_partitions,
                                    const faro_shuffler_options_t *options,
                                    faro_shuffler_t *const *shuffler)
{
    if (ctx == NULL || shuffler == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the context, or the place for the shuffler, is NULL");
    }
    if (options != NULL && options->struct_size < sizeof options->struct_size) {
        return faro_fail(FARO_ERR_INVALID, "the options have no struct_size: start from "
                                           "FARO_SHUFFLER_OPTIONS_INIT");
    }
    if (num_partitions == 0) {
        return faro_fail(FARO_ERR_INVALID, "a shuffle needs at least one partition");
    }
    if (num_partitions > ctx->config.max_partitions) {
        return faro_fail(FARO_ERR_LIMIT,
                         "num_partitions is %u, more than shuffler_max_partitions, which is %lld",
                         num_partitions, (long long)ctx->config.max_partitions);
    }
    return FARO_OK;
}

static faro_status_t check_exchange(const faro_exchange_t *exchange)
{
    const bool is_complete =
        exchange->struct_size >= offsetof(faro_exchange_t, close) + sizeof exchange->close &&
        exchange->open != NULL && exchange->allocate != NULL && exchange->can_send != NULL &&
        exchange->send != NULL && exchange->progress != NULL && exchange->receive != NULL &&
        exchange->finish != NULL && exchange->cancel != NULL && exchange->is_idle != NULL &&
        exchange->describe != NULL && exchange->close != NULL;
    return is_complete ? FARO_OK
                       : faro_fail(FARO_ERR_INVALID,
                                   "the exchange lacks its struct_size, or one of its slots");
}

/* The channel is opened last, since the use of an id cannot be taken back. */
static faro_status_t open_channel(faro_shuffler_t *shuffler)
{
    char signature[FARO_MPE_MAX_SIGNATURE];
    (void)snprintf(signature, sizeof signature, "%u partitions (owner map %08x)",
                   shuffler->routes.num_partitions, shuffler->routes.owners_hash);
    const faro_channel_config_t config = {.struct_size = sizeof config,
                                          .id = shuffler->id,
                                          .signature = signature,
                                          .notify = schedule_pump,
                                          .arg = shuffler};
    faro_channel_t *channel;
    const faro_status_t status = shuffler->exchange->open(shuffler->exchange, &config, &channel);
    if (status == FARO_OK) {
        shuffler->channel = channel;
    }
    return status;
}

static void free_shuffler(faro_shuffler_t *shuffler)
{
    faro_writers_destroy(shuffler);
    if (shuffler->store != NULL) {
        faro_store_close(shuffler->store);
        faro_store_release(shuffler->store);
    }
    faro_routes_cleanup(&shuffler->routes);
    free(shuffler);
}

faro_status_t faro_shuffler_create(faro_context_t *ctx, uint32_t op_id, uint32_t num_partitions,
                                   const faro_shuffler_options_t *options,
                                   faro_shuffler_t **shuffler)
{
    faro_status_t status = check_creation(ctx, num_partitions, options, shuffler);
    if (status != FARO_OK) {
        return status;
    }
    faro_shuffler_options_t given = {0};
    if (options != NULL) {
        faro_copy_sized(&given, sizeof given, options);
    }
    faro_shuffler_t *self = malloc(sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("a shuffler");
    }
    *self = (faro_shuffler_t){.serial = atomic_fetch_add(&last_serial, 1) + 1,
                              .ctx = ctx,
                              .id = op_id,
                              .exchange = given.exchange != NULL ? given.exchange : ctx->exchange,
                              .on_finished = given.on_finished,
                              .finished_arg = given.finished_arg,
                              .next_chunk = (uint64_t)ctx->rank << FARO_CHUNK_COUNTER_BITS,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .pump = FARO_TASK_HELD(faro_pump_run)};
    faro_list_init(&self->writers);

    status = check_exchange(self->exchange);
    if (status == FARO_OK) {
        status = faro_routes_init(&self->routes, num_partitions, given.owner, given.owner_arg,
                                  ctx->rank, ctx->size);
    }
    if (status == FARO_OK) {
        status = faro_store_create(ctx, &self->routes, on_store_failure, self, &self->store);
    }
    if (status == FARO_OK) {
        status = faro_meter_create_child(ctx->meter, op_id, &self->store->meter);
    }
    if (status == FARO_OK && ctx->config.progress_thread) {
        status = faro_loop_start_thread(ctx->services.loop);
    }
    if (status == FARO_OK) {
        status = open_channel(self);
    }
    if (status != FARO_OK) {
        free_shuffler(self);
        return status;
    }
    faro_range_begin(self->store->meter, FARO_TIMER_SHUFFLE, &self->life);
    /* A mistake in it should not wait to show until the data has grown. It fails the shuffle, and
     * not this call, so that the other ranks hear of it. */
    status = ctx->config.spill_dir[0] != '\0' ? faro_disk_check(ctx->services.disk) : FARO_OK;
    if (status != FARO_OK) {
        record_failure(self, status, true);
    }
    faro_context_track(ctx, &ctx->shufflers, &self->link);
    *shuffler = self;
    faro_loop_start_task(ctx->services.loop, &self->pump);
    return FARO_OK;
}

faro_status_t faro_shuffler_insert_finished(faro_shuffler_t *shuffler)
{
    faro_status_t status = check_shuffler(shuffler);
    if (status == FARO_OK) {
        status = faro_shuffler_check_inserting(shuffler);
    }
    if (status != FARO_OK) {
        return status;
    }
    pthread_mutex_lock(&shuffler->lock);
    status = faro_writers_check_no_open_slot(shuffler);
    const bool may_seal =
        status == FARO_OK && shuffler->stage == FARO_STAGE_INSERTING && !shuffler->has_failed;
    if (may_seal) {
        shuffler->stage = FARO_STAGE_SEALING;
        faro_writers_close(shuffler);
    }
    pthread_mutex_unlock(&shuffler->lock);
    if (!may_seal) {
        return status != FARO_OK ? status : faro_shuffler_check_inserting(shuffler);
    }

    status = faro_writers_seal(shuffler);
    faro_loop_t *loop = shuffler->ctx->services.loop;
    pthread_mutex_lock(&shuffler->lock);
    if (shuffler->stage == FARO_STAGE_SEALING) {
        shuffler->stage = FARO_STAGE_DRAINING;
    }
    /* Still under the lock: once it is let go, the callback may destroy the shuffler. */
    schedule_pump(shuffler);
    pthread_mutex_unlock(&shuffler->lock);

    faro_failure_t failure = {0};
    faro_failure_keep_first(&failure, status);
    faro_loop_poll(loop);
    return faro_failure_raise(&failure);
}

static bool is_reported(void *arg)
{
    const faro_shuffler_t *shuffler = arg;
    return shuffler->stage == FARO_STAGE_REPORTED;
}

static bool is_in_own_callback(faro_shuffler_t *shuffler)
{
    pthread_mutex_lock(&shuffler->lock);
    const bool inside =
        shuffler->destroyed != NULL && pthread_equal(shuffler->reporter, pthread_self());
    pthread_mutex_unlock(&shuffler->lock);
    return inside;
}

faro_status_t faro_shuffler_wait(faro_shuffler_t *shuffler, int64_t timeout_ms)
{
    faro_status_t status = check_shuffler(shuffler);
    if (status == FARO_OK && !is_in_own_callback(shuffler)) {
        status = FARO_TIMED(
            shuffler->store->meter, FARO_TIMER_WAIT,
            faro_loop_wait(shuffler->ctx->services.loop, is_reported, shuffler, timeout_ms));
    }
    if (status == FARO_ERR_TIMEOUT) {
        char text[FARO_FAILURE_SIZE];
        return faro_fail(status, "timed out after %lld ms: %s", (long long)timeout_ms,
                         faro_shuffler_describe(shuffler, sizeof text, text));
    }
    return status == FARO_OK ? faro_failure_raise(&shuffler->failure) : status;
}

bool faro_shuffler_finished(const faro_shuffler_t *shuffler)
{
    if (shuffler == NULL) {
        return false;
    }
    if (shuffler->stage < FARO_STAGE_CONCLUDED) {
        faro_loop_progress(shuffler->ctx->services.loop);
    }
    return shuffler->stage >= FARO_STAGE_CONCLUDED;
}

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
    faro_status_t status = check_shuffler(shuffler);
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

faro_status_t faro_shuffler_shutdown(faro_shuffler_t *shuffler, const char *reason)
{
    const faro_status_t status = check_shuffler(shuffler);
    if (status == FARO_OK) {
        faro_loop_t *loop = shuffler->ctx->services.loop;
        faro_error_set("it was cancelled%s%s", reason != NULL ? ": " : " by faro_shuffler_shutdown",
                       reason != NULL ? reason : "");
        record_failure(shuffler, FARO_ERR_CANCELLED, true);
        faro_loop_poll(loop);
    }
    return status;
}

/* Returns whether the shuffle was still running. */
static bool destroy(faro_shuffler_t *shuffler, const char *cause)
{
    faro_loop_retire(shuffler->ctx->services.loop, &shuffler->pump);
    const bool was_running = shuffler->stage < FARO_STAGE_CONCLUDED && !shuffler->has_failed;
    if (shuffler->stage < FARO_STAGE_CONCLUDED) {
        /* A program often destroys a shuffler between a failure and the printing of its message. */
        faro_saved_error_t saved;
        faro_error_save(&saved);
        faro_error_set("it was cancelled: %s", cause);
        record_failure(shuffler, FARO_ERR_CANCELLED, true);
        const bool is_gone = faro_pump_conclude(shuffler);
        faro_error_restore(&saved);
        if (is_gone) {
            return was_running;
        }
    }
    if (shuffler->destroyed != NULL) {
        *shuffler->destroyed = true;
    }
    shuffler->exchange->close(shuffler->exchange, shuffler->channel);
    faro_context_untrack(shuffler->ctx, &shuffler->link);
    free_shuffler(shuffler);
    return was_running;
}

faro_status_t faro_shuffler_destroy(faro_shuffler_t *shuffler)
{
    if (shuffler == NULL) {
        return FARO_OK;
    }
    if (faro_loop_is_locked_by_me(shuffler->ctx->services.loop)) {
        return faro_fail(FARO_ERR_STATE, "a callback of the engine cannot destroy a shuffler");
    }
    destroy(shuffler, "its shuffler was destroyed before it had finished");
    return FARO_OK;
}

size_t faro_shuffler_destroy_all(faro_context_t *ctx)
{
    size_t cancelled = 0;
    while (!faro_list_is_empty(&ctx->shufflers)) {
        cancelled += destroy(FARO_CONTAINER_OF(ctx->shufflers.next, faro_shuffler_t, link),
                             "faro_finalize was called before it had finished");
    }
    return cancelled;
}
