/*
 * An exchange of the program's own. It wraps the one that the context selected, counts the chunks
 * that pass, and reaches a shuffler through its options.
 */
#include <faro/faro.h>
#include <faro/mpe.h>

#include <stdatomic.h>
#include <stdio.h>

/* Atomic, because several shufflers may share an exchange, and the progress thread calls it too. */
typedef struct tally {
    atomic_size_t chunks;
    atomic_size_t bytes;
} tally_t;

typedef struct counting {
    faro_exchange_t table; /* first, so that a pointer to it is a pointer to the whole */
    faro_exchange_t *inner;
    tally_t sent;
    tally_t received;
} counting_t;

static faro_exchange_t *inner(faro_exchange_t *self)
{
    return ((counting_t *)self)->inner;
}

static faro_status_t count(tally_t *tally, faro_status_t status, const faro_chunk_t *chunk)
{
    if (status == FARO_OK) {
        tally->chunks++;
        tally->bytes += chunk->metadata_size + chunk->payload_size;
    }
    return status;
}

static faro_status_t count_send(faro_exchange_t *self, faro_channel_t *channel, faro_chunk_t *chunk)
{
    faro_status_t status = inner(self)->send(inner(self), channel, chunk);
    return count(&((counting_t *)self)->sent, status, chunk);
}

static faro_status_t count_receive(faro_exchange_t *self, faro_channel_t *channel,
                                   faro_chunk_t *chunk)
{
    faro_status_t status = inner(self)->receive(inner(self), channel, chunk);
    return count(&((counting_t *)self)->received, status, chunk);
}

/* The other slots pass straight through, each with the inner exchange as its first argument. This
 * one keeps nothing for a channel, so it hands out the inner exchange's. */

static faro_status_t pass_open(faro_exchange_t *self, const faro_channel_config_t *config,
                               faro_channel_t **channel)
{
    return inner(self)->open(inner(self), config, channel);
}

static faro_status_t pass_allocate(faro_exchange_t *self, faro_channel_t *channel, int peer,
                                   size_t size, faro_buffer_t **block)
{
    return inner(self)->allocate(inner(self), channel, peer, size, block);
}

static bool pass_can_send(faro_exchange_t *self, faro_channel_t *channel, int peer, size_t size)
{
    return inner(self)->can_send(inner(self), channel, peer, size);
}

static faro_status_t pass_progress(faro_exchange_t *self, faro_channel_t *channel)
{
    return inner(self)->progress(inner(self), channel);
}

static faro_status_t pass_finish(faro_exchange_t *self, faro_channel_t *channel)
{
    return inner(self)->finish(inner(self), channel);
}

static void pass_cancel(faro_exchange_t *self, faro_channel_t *channel, faro_status_t status,
                        const char *reason)
{
    inner(self)->cancel(inner(self), channel, status, reason);
}

static bool pass_is_idle(faro_exchange_t *self, faro_channel_t *channel)
{
    return inner(self)->is_idle(inner(self), channel);
}

static void pass_describe(faro_exchange_t *self, faro_channel_t *channel, size_t size, char *text)
{
    inner(self)->describe(inner(self), channel, size, text);
}

static void pass_close(faro_exchange_t *self, faro_channel_t *channel)
{
    inner(self)->close(inner(self), channel);
}

static const faro_exchange_t counting_table = {
    .struct_size = sizeof(faro_exchange_t),
    .open = pass_open,
    .allocate = pass_allocate,
    .can_send = pass_can_send,
    .send = count_send,
    .progress = pass_progress,
    .receive = count_receive,
    .finish = pass_finish,
    .cancel = pass_cancel,
    .is_idle = pass_is_idle,
    .describe = pass_describe,
    .close = pass_close,
};

/* Sends 1 MiB to each rank's partition. What stays on this rank never meets the exchange. */
static faro_status_t shuffle(faro_shuffler_t *shuffler, uint32_t partitions)
{
    static const char payload[1024];
    faro_status_t status = FARO_OK;

    for (uint32_t i = 0; i < 1024 * partitions && status == FARO_OK; i++) {
        status = faro_shuffler_insert(shuffler, i % partitions, NULL, 0, payload, sizeof payload);
    }
    if (status == FARO_OK) {
        status = faro_shuffler_insert_finished(shuffler);
    }
    return status == FARO_OK ? faro_shuffler_wait(shuffler, FARO_FOREVER) : status;
}

static faro_status_t rank_main(faro_context_t *ctx, void *arg)
{
    counting_t counting = {.table = counting_table, .inner = faro_exchange(ctx)};
    faro_shuffler_options_t options = FARO_SHUFFLER_OPTIONS_INIT;
    uint32_t partitions = (uint32_t)faro_size(ctx);
    faro_shuffler_t *shuffler;
    (void)arg;

    options.exchange = &counting.table;
    faro_status_t status = faro_shuffler_create(ctx, 0, partitions, &options, &shuffler);
    if (status != FARO_OK) {
        return status;
    }
    status = shuffle(shuffler, partitions);
    faro_shuffler_destroy(shuffler);
    if (status == FARO_OK) {
        printf("rank %d sent %zu bytes in %zu chunks, received %zu bytes in %zu chunks\n",
               faro_rank(ctx), (size_t)counting.sent.bytes, (size_t)counting.sent.chunks,
               (size_t)counting.received.bytes, (size_t)counting.received.chunks);
    }
    return status;
}

int main(void)
{
    /* With no launcher the ranks are three threads. */
    if (faro_run(NULL, 3, rank_main, NULL) != FARO_OK) {
        fprintf(stderr, "%s\n", faro_error_message());
        return 1;
    }
    return 0;
}
