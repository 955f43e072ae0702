/* The life of a channel's pipes, the size of their records, and waiting for them. */
#include "mca/mpe/base/exchange.h"
#include "mca/mpe/base/pipe/state.h"

#include <stdlib.h>

/* The blocks of all the rings that a rank writes should stay in cache together. */
#define RING_BLOCK_SIZE (32 * FARO_KIB)
#define SMALLEST_RING_BLOCK (2 * FARO_KIB)
#define ALL_RINGS_SIZE (8 * FARO_MIB)
/* A chunk costs microseconds, so it is larger. */
#define CHUNK_SIZE FARO_MIB
#define SMALLEST_CHUNK (4 * FARO_KIB)
#define ALL_CHUNKS_SIZE (16 * FARO_MIB)

enum {
    /* Ranks that are threads have the rings of every pair in one address space. */
    MOST_THREADS_WITH_RINGS = 16,
    /* A few microseconds of looking at the rings alone, before the loop is turned as well. */
    LOOKS_BEFORE_WAITING = 256
};

void faro_pipes_on_news(void *arg)
{
    faro_pipes_t *pipes = arg;
    atomic_store(&pipes->has_news, true);
    faro_loop_wake(pipes->services->loop);
}

static size_t within_bounds(const faro_pipes_config_t *config, size_t size)
{
    return faro_max(config->least_capacity, faro_min(size, config->most_capacity));
}

static void choose_capacities(faro_pipes_t *pipes, const comm_engine_t *engine)
{
    const size_t limit = pipes->services->least_memory_limit;
    const size_t neighbours = faro_max(1, (size_t)pipes->services->hosts->local_size - 1);
    const size_t share = faro_min(ALL_RINGS_SIZE, limit / 16) / neighbours / FARO_RING_SLOTS;
    const size_t ring_block = within_bounds(&pipes->config, faro_min(share, RING_BLOCK_SIZE));
    const bool are_threads =
        (engine->attributes(engine)->capabilities & FARO_COMM_CAP_ONE_PROCESS) != 0;

    pipes->uses_rings = faro_mpe_shares_memory(pipes->exchange) && share >= SMALLEST_RING_BLOCK &&
                        ring_block <= share &&
                        (!are_threads || pipes->size <= MOST_THREADS_WITH_RINGS);
    const size_t chunk = faro_max(SMALLEST_CHUNK, ALL_CHUNKS_SIZE / (size_t)pipes->size);
    pipes->remote_capacity = within_bounds(&pipes->config, faro_min(chunk, CHUNK_SIZE));
    pipes->local_capacity = pipes->uses_rings ? ring_block : pipes->remote_capacity;
}

size_t faro_pipes_capacity(const faro_pipes_t *pipes, int rank)
{
    if (rank == pipes->services->rank) {
        return within_bounds(&pipes->config, faro_min(pipes->local_capacity, RING_BLOCK_SIZE));
    }
    return faro_pipes_is_local(pipes, rank) ? pipes->local_capacity : pipes->remote_capacity;
}

faro_status_t faro_pipes_open(faro_exchange_t *exchange, const faro_pipes_config_t *config,
                              faro_pipes_t **pipes)
{
    const faro_mpe_t *mpe = faro_mpe_of(exchange);
    faro_pipes_t *self = calloc(1, sizeof *self + (size_t)mpe->size * sizeof self->of[0]);
    int *ring_writers = calloc((size_t)mpe->services->hosts->local_size, sizeof *ring_writers);
    faro_status_t status = FARO_OK;
    if (self == NULL || ring_writers == NULL) {
        status = faro_fail_no_memory("the pipes of a channel");
        goto free_pipes;
    }
    *self = (faro_pipes_t){.exchange = exchange,
                           .services = mpe->services,
                           .config = *config,
                           .size = mpe->size,
                           .has_news = true,
                           .ring_writers = ring_writers};
    choose_capacities(self, mpe->engine);

    const faro_channel_config_t channel = {.struct_size = sizeof channel,
                                           .id = config->id,
                                           .signature = config->signature,
                                           .notify = faro_pipes_on_news,
                                           .arg = self,
                                           .noun = config->noun};
    status = exchange->open(exchange, &channel, &self->channel);
    if (status != FARO_OK) {
        goto free_pipes;
    }
    faro_loop_lock(self->services->loop);
    self->channel->has_own_reserve = true;
    faro_loop_unlock(self->services->loop);
    *pipes = self;
    return FARO_OK;

free_pipes:
    free(ring_writers);
    free(self);
    return status;
}

faro_status_t faro_pipes_fail(faro_pipes_t *pipes, faro_status_t status, uint32_t label)
{
    faro_exchange_t *exchange = pipes->exchange;
    faro_loop_lock(pipes->services->loop);
    if (!faro_channel_has_failed(pipes->channel)) {
        pipes->channel->failure_label = label;
        exchange->cancel(exchange, pipes->channel, status, faro_error_message());
    }
    faro_loop_unlock(pipes->services->loop);
    /* With no progress thread, this may be the last chance to tell the other ranks soon. */
    faro_loop_poll(pipes->services->loop);
    return exchange->progress(exchange, pipes->channel);
}

uint32_t faro_pipes_failure_label(const faro_pipes_t *pipes)
{
    return pipes->channel->failure_label;
}

void faro_pipes_close(faro_pipes_t *pipes)
{
    pipes->exchange->close(pipes->exchange, pipes->channel);
    for (faro_pipe_t *pipe = pipes->of; pipe < pipes->of + pipes->size; pipe++) {
        faro_ring_close(pipes->services->buffers, &pipe->outgoing);
        faro_ring_close(pipes->services->buffers, &pipe->incoming);
    }
    free(pipes->ring_writers);
    free(pipes);
}

faro_status_t faro_pipes_wait(faro_pipes_t *pipes, faro_pipes_waiter_t waiter,
                              bool (*done)(void *arg), void *arg, int64_t timeout_ms)
{
    faro_loop_t *loop = pipes->services->loop;
    const bool has_rings = pipes->has_rings;
    if (has_rings && pipes->services->hosts->num_hosts == 1) {
        for (int look = 0; look < LOOKS_BEFORE_WAITING; look++) {
            if (done(arg)) {
                return FARO_OK;
            }
        }
    }
    if (has_rings) {
        faro_loop_begin_naps(loop);
    }
    const faro_status_t status = waiter == FARO_PIPES_EXPLICIT
                                     ? faro_loop_wait(loop, done, arg, timeout_ms)
                                     : faro_loop_wait_in_passing(loop, done, arg, timeout_ms);
    if (has_rings) {
        faro_loop_end_naps(loop);
    }
    return status;
}
