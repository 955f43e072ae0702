/* The slots of an exchange that wraps another. */
#include "tests/shuffler/wrapper.h"

static wrapper_t *wrapper_of(faro_exchange_t *exchange)
{
    return FARO_CONTAINER_OF(exchange, wrapper_t, table);
}

#define INNER(slot, ...) wrapper_of(self)->inner->slot(wrapper_of(self)->inner, __VA_ARGS__)

static faro_status_t pass_open(faro_exchange_t *self, const faro_channel_config_t *config,
                               faro_channel_t **channel)
{
    return INNER(open, config, channel);
}

static faro_status_t pass_allocate(faro_exchange_t *self, faro_channel_t *channel, int peer,
                                   size_t size, faro_buffer_t **block)
{
    return INNER(allocate, channel, peer, size, block);
}

static faro_status_t pass_progress(faro_exchange_t *self, faro_channel_t *channel)
{
    return INNER(progress, channel);
}

static faro_status_t pass_finish(faro_exchange_t *self, faro_channel_t *channel)
{
    return INNER(finish, channel);
}

static void pass_cancel(faro_exchange_t *self, faro_channel_t *channel, faro_status_t status,
                        const char *reason)
{
    INNER(cancel, channel, status, reason);
}

static bool pass_is_idle(faro_exchange_t *self, faro_channel_t *channel)
{
    return INNER(is_idle, channel);
}

static void pass_describe(faro_exchange_t *self, faro_channel_t *channel, size_t size, char *text)
{
    INNER(describe, channel, size, text);
}

static void pass_close(faro_exchange_t *self, faro_channel_t *channel)
{
    INNER(close, channel);
}

static bool pass_can_send(faro_exchange_t *self, faro_channel_t *channel, int peer, size_t size)
{
    return INNER(can_send, channel, peer, size);
}

static faro_status_t count_send(faro_exchange_t *self, faro_channel_t *channel, faro_chunk_t *chunk)
{
    const faro_status_t status = INNER(send, channel, chunk);
    if (status == FARO_OK) {
        wrapper_of(self)->sent[chunk->path]++;
    }
    return status;
}

static faro_status_t count_receive(faro_exchange_t *self, faro_channel_t *channel,
                                   faro_chunk_t *chunk)
{
    const faro_status_t status = INNER(receive, channel, chunk);
    if (status == FARO_OK) {
        wrapper_of(self)->received[chunk->path]++;
    }
    return status;
}

void wrapper_init(faro_context_t *ctx, wrapper_t *wrapper)
{
    *wrapper = (wrapper_t){.table = {.struct_size = sizeof wrapper->table,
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
                                     .close = pass_close},
                           .inner = faro_exchange(ctx)};
}

faro_shuffler_t *wrapper_shuffler(faro_context_t *ctx, const workload_t *workload,
                                  wrapper_t *wrapper)
{
    faro_shuffler_options_t options = FARO_SHUFFLER_OPTIONS_INIT;
    options.owner = workload->owner;
    options.exchange = &wrapper->table;
    faro_shuffler_t *shuffler;
    ASSERT_OK(faro_shuffler_create(ctx, workload->id, workload->partitions, &options, &shuffler));
    return shuffler;
}
