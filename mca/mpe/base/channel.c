/* The slots of the exchange that begin and end a channel. */
#include "mca/mpe/base/exchange.h"

#include <stdio.h>

static faro_status_t channel_open(faro_exchange_t *exchange, const faro_channel_config_t *given,
                                  faro_channel_t **channel)
{
    faro_mpe_t *mpe = faro_mpe_of(exchange);
    faro_channel_config_t config;
    faro_copy_sized(&config, sizeof config, given);
    const char *signature = config.signature != NULL ? config.signature : "";
    if (config.notify == NULL || strlen(signature) >= FARO_MPE_MAX_SIGNATURE) {
        return faro_fail(FARO_ERR_INVALID,
                         "a channel needs `notify`, and a signature of under %d "
                         "bytes",
                         FARO_MPE_MAX_SIGNATURE);
    }

    faro_loop_lock(mpe->services->loop);
    faro_channel_t *self;
    const faro_status_t status = faro_mpe_next_channel(mpe, config.id, &self);
    if (status == FARO_OK) {
        self->is_open = true;
        self->notify = config.notify;
        self->notify_arg = config.arg;
        *channel = self;
        (void)snprintf(self->noun, sizeof self->noun, "%s",
                       config.noun != NULL ? config.noun : "shuffle");
        faro_channel_check_signature(self, mpe->rank, signature);
        faro_channel_check_exchange(self);
        faro_channel_grant_first_credits(self);
        faro_channel_changed(self);
    }
    faro_loop_unlock(mpe->services->loop);
    return status;
}

static faro_status_t channel_finish(faro_exchange_t *exchange, faro_channel_t *channel)
{
    faro_loop_t *loop = faro_mpe_of(exchange)->services->loop;
    faro_loop_lock(loop);
    if (!channel->finish.has_begun) {
        faro_channel_begin_finish(channel);
    }
    const faro_status_t status = faro_failure_raise(&channel->failure);
    faro_loop_unlock(loop);
    return status;
}

static void channel_cancel(faro_exchange_t *exchange, faro_channel_t *channel, faro_status_t status,
                           const char *reason)
{
    faro_loop_t *loop = faro_mpe_of(exchange)->services->loop;
    status = status < 0 ? status : FARO_ERR_CANCELLED;
    faro_loop_lock(loop);
    faro_error_set("%s", reason != NULL ? reason : faro_status_string(status));
    faro_channel_fail(channel, status);
    faro_loop_unlock(loop);
}

static bool is_idle(const faro_channel_t *channel)
{
    return channel->finish.has_begun && faro_channel_has_all_chunks(channel) &&
           channel->pending == 0 && faro_list_is_empty(&channel->arrived) &&
           !faro_channel_has_failed(channel);
}

static bool channel_is_idle(faro_exchange_t *exchange, faro_channel_t *channel)
{
    faro_loop_t *loop = faro_mpe_of(exchange)->services->loop;
    faro_loop_lock(loop);
    const bool idle = is_idle(channel);
    faro_loop_unlock(loop);
    return idle;
}

static void channel_close(faro_exchange_t *exchange, faro_channel_t *channel)
{
    const faro_mpe_t *mpe = faro_mpe_of(exchange);
    faro_loop_t *loop = mpe->services->loop;
    faro_loop_lock(loop);
    channel->is_open = false;
    if (!is_idle(channel) && !faro_channel_has_failed(channel)) {
        faro_error_set("its channel was closed before it had finished");
        faro_channel_fail(channel, FARO_ERR_CANCELLED);
    }
    faro_mpe_free_op(channel->current);
    channel->current = NULL;
    faro_channel_stop_waiting(channel);
    faro_channel_unregister(channel);
    faro_channel_changed(channel);
    for (size_t i = 0; i < mpe->num_carriers; i++) {
        if (mpe->carriers[i].ops->channel_closed != NULL) {
            mpe->carriers[i].ops->channel_closed(mpe->carriers[i].module);
        }
    }
    faro_loop_unlock(loop);
}

void faro_channel_fill_table(faro_exchange_t *table)
{
    table->open = channel_open;
    table->finish = channel_finish;
    table->cancel = channel_cancel;
    table->is_idle = channel_is_idle;
    table->describe = faro_channel_describe;
    table->close = channel_close;
}
