/* Creating and destroying a shuffler. */
#include "shuffler/shuffler.h"

#include "mca/mpe/base/base.h"
#include "opal/memory/disk.h"
#include "shuffler/routes.h"

#include <stdio.h>
#include <stdlib.h>

static atomic_uint_fast64_t last_serial;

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
    (void)snprintf(signature, sizeof signature, "%u partitions (owner map %08x)%s",
                   shuffler->routes.num_partitions, shuffler->routes.owners_hash,
                   shuffler->is_stream ? ", streaming" : "");
    const faro_channel_config_t config = {.struct_size = sizeof config,
                                          .id = shuffler->id,
                                          .signature = signature,
                                          .notify = faro_shuffler_schedule,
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
    faro_loan_port_close(&shuffler->loan_port, NULL);
    faro_writers_cleanup(&shuffler->writers);
    faro_outbox_destroy(shuffler->outbox);
    faro_incoming_cleanup(&shuffler->incoming);
    faro_store_close(shuffler->store);
    faro_routes_cleanup(&shuffler->routes);
    free(shuffler->pump.sequences);
    free(shuffler);
}

static faro_status_t create_store(faro_shuffler_t *shuffler)
{
    faro_context_t *ctx = shuffler->ctx;
    faro_status_t status = faro_meter_create_child(ctx->meter, shuffler->id, &shuffler->meter);
    if (status != FARO_OK) {
        return status;
    }
    status = faro_store_create(ctx->spiller, shuffler->meter, faro_shuffler_record_failure,
                               shuffler, &shuffler->store);
    if (status != FARO_OK ||
        (status = faro_outbox_create(shuffler->store, &shuffler->outbox)) != FARO_OK) {
        return status;
    }
    if (shuffler->is_stream) {
        faro_outbox_flush(shuffler->outbox);
        shuffler->pump.sequences = calloc((size_t)ctx->size, sizeof shuffler->pump.sequences[0]);
        if (shuffler->pump.sequences == NULL) {
            return faro_fail_no_memory("a shuffler");
        }
    }
    return faro_incoming_init(&shuffler->incoming, &shuffler->routes, shuffler->store,
                              shuffler->is_stream ? ctx->size : 0);
}

/* A block should take far longer to copy than an event takes to be seen. Between devices, 4 MiB
 * takes only about 10 microseconds. Through the host, smaller blocks keep all stages busy. */
static size_t device_block_size(const faro_context_t *ctx)
{
    if (ctx->config.device_block_size > 0) {
        return ctx->config.device_block_size;
    }
    const bool is_staged =
        faro_context_has_other_processes(ctx) && !faro_mpe_carries_device_memory(ctx->exchange);
    return (is_staged ? 4 : 32) * FARO_MIB;
}

static faro_status_t set_up(faro_shuffler_t *shuffler, uint32_t num_partitions,
                            const faro_shuffler_options_t *options)
{
    faro_context_t *ctx = shuffler->ctx;
    faro_status_t status = check_exchange(shuffler->exchange);
    if (status != FARO_OK) {
        return status;
    }
    status = faro_routes_init(&shuffler->routes, num_partitions, options->owner, options->owner_arg,
                              ctx->rank, ctx->size);
    if (status != FARO_OK || (status = create_store(shuffler)) != FARO_OK) {
        return status;
    }
    shuffler->writers = (faro_writers_t){.shuffler = shuffler,
                                         .sink = &faro_shuffler_sink,
                                         .services = &ctx->services,
                                         .routes = &shuffler->routes,
                                         .open = &ctx->open_memory,
                                         .meter = shuffler->meter,
                                         .id = shuffler->id,
                                         .block_size = ctx->config.block_size,
                                         .device_block_size = device_block_size(ctx),
                                         .is_stream = shuffler->is_stream};
    faro_writers_init(&shuffler->writers);
    faro_loan_port_open(&shuffler->loan_port, ctx->loans, &ctx->services, shuffler->id);
    status = ctx->config.progress_thread ? faro_loop_start_thread(ctx->services.loop) : FARO_OK;
    return status == FARO_OK ? open_channel(shuffler) : status;
}

/* Returns whether the shuffle was still running. */
static bool destroy(faro_shuffler_t *shuffler, const char *cause)
{
    faro_loop_retire(shuffler->ctx->services.loop, &shuffler->pump.task);
    const bool was_running = shuffler->stage < FARO_STAGE_CONCLUDED && !shuffler->has_failed;
    if (shuffler->stage < FARO_STAGE_CONCLUDED) {
        /* A program often destroys a shuffler between a failure and the printing of its message. */
        faro_failure_t last = {0};
        faro_failure_keep_first(&last, FARO_ERR_CANCELLED);
        faro_error_set("it was cancelled: %s", cause);
        faro_shuffler_record_failure(shuffler, FARO_ERR_CANCELLED);
        const bool is_gone = faro_pump_conclude(shuffler);
        (void)faro_failure_raise(&last);
        if (is_gone) {
            return was_running;
        }
    }
    if (shuffler->destroyed != NULL) {
        *shuffler->destroyed = true;
    }
    shuffler->exchange->close(shuffler->exchange, shuffler->channel);
    faro_context_untrack(shuffler->ctx, &shuffler->dependent);
    free_shuffler(shuffler);
    return was_running;
}

static bool destroy_at_finalize(faro_dependent_t *dependent)
{
    return destroy(FARO_CONTAINER_OF(dependent, faro_shuffler_t, dependent),
                   "faro_finalize was called before it had finished");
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
    *self =
        (faro_shuffler_t){.head.serial = atomic_fetch_add(&last_serial, 1) + 1,
                          .ctx = ctx,
                          .dependent = {.destroy = destroy_at_finalize, .task = &self->pump.task},
                          .id = op_id,
                          .is_stream = given.streaming,
                          .exchange = given.exchange != NULL ? given.exchange : ctx->exchange,
                          .on_finished = given.on_finished,
                          .finished_arg = given.finished_arg,
                          .pump.task = FARO_TASK_HELD(faro_pump_run),
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    status = set_up(self, num_partitions, &given);
    if (status != FARO_OK) {
        free_shuffler(self);
        return status;
    }
    faro_range_begin(self->meter, FARO_TIMER_SHUFFLE, &self->life);
    /* A mistake in spill_dir should not wait to show until the data has grown. It fails the
     * shuffle, and not this call, so that the other ranks hear of it. */
    status = faro_disk_check(ctx->services.disk);
    if (status != FARO_OK) {
        faro_shuffler_record_failure(self, status);
    }
    faro_context_track(ctx, &self->dependent);
    *shuffler = self;
    faro_loop_start_task(ctx->services.loop, &self->pump.task);
    return FARO_OK;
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
