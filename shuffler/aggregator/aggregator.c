/* Creating, failing and destroying an aggregator. */
#include "shuffler/aggregator/aggregator.h"

#include "opal/memory/disk.h"
#include "opal/progress/loop.h"

#include <stdio.h>
#include <stdlib.h>

/* A ring gives the size of a record in 32 bits, and larger items are better sent as messages. */
#define LARGEST_ITEM (16 * FARO_MIB)

/* A rank that has ended a round may fail or leave while others are still ending it, and that round
 * must succeed for them too. So a failure is labelled with the parity of its round. */
static uint32_t failure_label(const faro_round_t *round)
{
    return 1 + round->parity;
}

faro_status_t faro_aggregator_fail(faro_aggregator_t *aggregator, faro_status_t status)
{
    if (aggregator->failure.status != FARO_OK) {
        return faro_failure_raise(&aggregator->failure);
    }
    faro_pipes_t *pipes = aggregator->pipes;
    faro_failure_keep_first(&aggregator->failure,
                            faro_pipes_fail(pipes, status, failure_label(&aggregator->current)));
    aggregator->fails_next_round =
        faro_pipes_failure_label(pipes) == failure_label(&aggregator->next);
    return aggregator->failure.status;
}

faro_status_t faro_aggregator_check(const faro_aggregator_t *aggregator)
{
    if (aggregator == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the aggregator is NULL");
    }
    if (faro_loop_is_locked_by_me(aggregator->ctx->services.loop)) {
        return faro_fail(FARO_ERR_STATE, "a callback of the engine cannot use an aggregator");
    }
    return aggregator->failure.status == FARO_OK ? FARO_OK
                                                 : faro_failure_raise(&aggregator->failure);
}

/* Each rank may have two open blocks, which cannot spill. */
static size_t largest_block(const faro_context_t *ctx)
{
    return ctx->services.least_memory_limit / 8 / (size_t)ctx->size;
}

static faro_status_t check_creation(const faro_context_t *ctx, size_t item_size,
                                    faro_items_fn on_items,
                                    const faro_aggregator_options_t *options,
                                    faro_aggregator_t *const *aggregator)
{
    if (ctx == NULL || on_items == NULL || aggregator == NULL) {
        return faro_fail(FARO_ERR_INVALID,
                         "the context, on_items, or the place for the aggregator, is NULL");
    }
    if (options != NULL && options->struct_size < sizeof options->struct_size) {
        return faro_fail(FARO_ERR_INVALID, "the options have no struct_size: start from "
                                           "FARO_AGGREGATOR_OPTIONS_INIT");
    }
    if (item_size == 0 || item_size > LARGEST_ITEM) {
        return faro_fail(FARO_ERR_INVALID, "item_size is %zu, but an item has from 1 to %zu bytes",
                         item_size, LARGEST_ITEM);
    }
    if (item_size > largest_block(ctx)) {
        return faro_fail(FARO_ERR_LIMIT,
                         "item_size is %zu, but on %d ranks memory_limit allows only %zu",
                         item_size, ctx->size, largest_block(ctx));
    }
    return FARO_OK;
}

static faro_status_t init_round(const faro_aggregator_t *aggregator, unsigned parity,
                                faro_round_t *round)
{
    const size_t ranks = (size_t)aggregator->ctx->size;
    *round = (faro_round_t){.parity = parity,
                            .spaces = calloc(ranks, sizeof *round->spaces),
                            .buckets = calloc(ranks, sizeof *round->buckets),
                            .waiting = calloc(ranks, sizeof *round->waiting)};
    return round->spaces != NULL && round->buckets != NULL && round->waiting != NULL
               ? faro_outbox_create(aggregator->store, &round->backlogs)
               : faro_fail_no_memory("an aggregator");
}

static void cleanup_round(faro_round_t *round, int ranks)
{
    for (int rank = 0; round->buckets != NULL && rank < ranks; rank++) {
        faro_buffer_release(round->buckets[rank].buffer);
    }
    faro_outbox_destroy(round->backlogs);
    free(round->spaces);
    free(round->buckets);
    free(round->waiting);
}

static void free_aggregator(faro_aggregator_t *aggregator)
{
    faro_outbox_destroy(aggregator->held);
    cleanup_round(&aggregator->current, aggregator->ctx->size);
    cleanup_round(&aggregator->next, aggregator->ctx->size);
    faro_store_close(aggregator->store);
    faro_buffer_release(aggregator->own_block);
    free(aggregator->counts);
    free(aggregator);
}

/* Returns whether items were lost that no failure has accounted for. */
static bool destroy(faro_aggregator_t *aggregator, const char *cause)
{
    const bool had_items = aggregator->failure.status == FARO_OK &&
                           (aggregator->current.pushed > 0 || aggregator->next.pushed > 0);

    /* A program often destroys an aggregator between a failure and the printing of its message. */
    faro_failure_t earlier = {0};
    faro_failure_keep_first(&earlier, FARO_ERR_CANCELLED);
    (void)faro_aggregator_fail(aggregator,
                               faro_fail(FARO_ERR_CANCELLED, "it was cancelled: %s", cause));
    faro_pipes_close(aggregator->pipes);
    faro_context_untrack(aggregator->ctx, &aggregator->dependent);
    free_aggregator(aggregator);
    (void)faro_failure_raise(&earlier);
    return had_items;
}

static bool destroy_at_finalize(faro_dependent_t *dependent)
{
    return destroy(FARO_CONTAINER_OF(dependent, faro_aggregator_t, dependent),
                   "faro_finalize was called before the round had ended");
}

static faro_status_t open_pipes(faro_aggregator_t *aggregator, size_t max_block_size)
{
    const faro_context_t *ctx = aggregator->ctx;
    char signature[FARO_MPE_MAX_SIGNATURE];
    (void)snprintf(signature, sizeof signature, "an aggregator of %zu-byte items",
                   aggregator->item_size);
    const faro_pipes_config_t config = {
        .id = aggregator->id,
        .noun = "aggregator",
        .signature = signature,
        .least_capacity = faro_max(aggregator->item_size, sizeof(faro_round_count_t)),
        .most_capacity = faro_min(largest_block(ctx) / 2, max_block_size)};
    return faro_pipes_open(ctx->exchange, &config, &aggregator->pipes);
}

/* A spill that fails loses nothing, so the aggregator fails only if it then lacks room. */
static faro_status_t create_queues(faro_aggregator_t *aggregator)
{
    faro_status_t status =
        faro_store_create(aggregator->ctx->spiller, NULL, NULL, NULL, &aggregator->store);
    if (status != FARO_OK) {
        return status;
    }
    status = init_round(aggregator, 0, &aggregator->current);
    if (status != FARO_OK) {
        return status;
    }
    status = init_round(aggregator, 1, &aggregator->next);
    return status == FARO_OK ? faro_outbox_create(aggregator->store, &aggregator->held) : status;
}

/* The channel is opened last, since the use of an id cannot be taken back. */
static faro_status_t start(faro_aggregator_t *aggregator, const faro_aggregator_options_t *options)
{
    const faro_context_t *ctx = aggregator->ctx;
    aggregator->counts = calloc((size_t)ctx->size, sizeof *aggregator->counts);
    if (aggregator->counts == NULL) {
        return faro_fail_no_memory("an aggregator");
    }
    faro_status_t status = create_queues(aggregator);
    if (status != FARO_OK) {
        return status;
    }
    status = ctx->config.progress_thread ? faro_loop_start_thread(ctx->services.loop) : FARO_OK;
    if (status != FARO_OK) {
        return status;
    }
    return open_pipes(aggregator, options->max_block_size > 0 ? options->max_block_size : SIZE_MAX);
}

faro_status_t faro_aggregator_create(faro_context_t *ctx, uint32_t op_id, size_t item_size,
                                     faro_items_fn on_items, void *arg,
                                     const faro_aggregator_options_t *options,
                                     faro_aggregator_t **aggregator)
{
    faro_status_t status = check_creation(ctx, item_size, on_items, options, aggregator);
    if (status != FARO_OK) {
        return status;
    }
    faro_aggregator_options_t given = {0};
    if (options != NULL) {
        faro_copy_sized(&given, sizeof given, options);
    }
    faro_aggregator_t *self = malloc(sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("an aggregator");
    }
    *self = (faro_aggregator_t){.dependent.destroy = destroy_at_finalize,
                                .ctx = ctx,
                                .id = op_id,
                                .item_size = item_size,
                                .on_items = on_items,
                                .arg = arg};
    status = start(self, &given);
    if (status != FARO_OK) {
        free_aggregator(self);
        return status;
    }
    /* A mistake in it should not wait to show until the data has grown. It fails the aggregator,
     * and not this call, so that the other ranks hear of it. */
    status = ctx->config.spill_dir[0] != '\0' ? faro_disk_check(ctx->services.disk) : FARO_OK;
    if (status != FARO_OK) {
        (void)faro_aggregator_fail(self, status);
    }
    faro_context_track(ctx, &self->dependent);
    *aggregator = self;
    return FARO_OK;
}

faro_status_t faro_aggregator_destroy(faro_aggregator_t *aggregator)
{
    if (aggregator == NULL) {
        return FARO_OK;
    }
    if (faro_aggregator_is_delivering(aggregator) ||
        faro_loop_is_locked_by_me(aggregator->ctx->services.loop)) {
        return faro_fail(FARO_ERR_STATE, "%s cannot destroy aggregator %u",
                         faro_aggregator_is_delivering(aggregator) ? "on_items"
                                                                   : "a callback of the engine",
                         aggregator->id);
    }
    destroy(aggregator, "its aggregator was destroyed before the round had ended");
    return FARO_OK;
}
