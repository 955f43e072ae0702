/* The slots of the exchange that begin, end and describe a channel. */
#include "mca/mpe/base/exchange.h"

enum { MOST_RANKS_NAMED = 8 };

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
        faro_channel_check_signature(self, mpe->rank, signature);
        faro_channel_check_peers(self);
        faro_channel_announce(self, FARO_MPE_OPEN);
        faro_channel_changed(self);
    }
    faro_loop_unlock(mpe->services->loop);
    return status;
}

static faro_status_t channel_finish(faro_exchange_t *exchange, faro_channel_t *channel)
{
    faro_loop_t *loop = faro_mpe_of(exchange)->services->loop;
    faro_loop_lock(loop);
    if (!channel->finishing) {
        channel->finishing = true;
        faro_channel_announce(channel, FARO_MPE_FINISH);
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
    return channel->finishing && channel->awaited == 0 && channel->pending == 0 &&
           faro_list_is_empty(&channel->arrived) && channel->failure.status == FARO_OK;
}

static bool channel_is_idle(faro_exchange_t *exchange, faro_channel_t *channel)
{
    faro_loop_t *loop = faro_mpe_of(exchange)->services->loop;
    faro_loop_lock(loop);
    const bool idle = is_idle(channel);
    faro_loop_unlock(loop);
    return idle;
}

/* What a peer is awaited for, or NULL. */
static const char *awaited_for(const faro_mpe_link_t *link)
{
    if (!link->opened) {
        return "to create its shuffler";
    }
    if (link->sending > 0) {
        return "to take the chunks sent to it";
    }
    if (!link->finished) {
        return "to finish inserting and sending";
    }
    return faro_mpe_link_is_complete(link) ? NULL : "to deliver its last chunks";
}

static void channel_describe(faro_exchange_t *exchange, faro_channel_t *channel, size_t size,
                             char *text)
{
    const faro_mpe_t *mpe = faro_mpe_of(exchange);
    int count = 0;
    if (size == 0) {
        return;
    }
    text[0] = '\0';
    faro_loop_lock(mpe->services->loop);
    for (int rank = 0; rank < mpe->size; rank++) {
        const char *purpose = rank != mpe->rank ? awaited_for(&channel->links[rank]) : NULL;
        if (purpose != NULL && count++ < MOST_RANKS_NAMED) {
            faro_text_append(text, size, "%s rank %d %s", count == 1 ? "awaiting" : ",", rank,
                             purpose);
        }
    }
    faro_loop_unlock(mpe->services->loop);
    if (count > MOST_RANKS_NAMED) {
        faro_text_append(text, size, ", and %d more ranks", count - MOST_RANKS_NAMED);
    } else if (count == 0) {
        faro_text_append(text, size, "awaiting no other rank");
    }
}

static void channel_close(faro_exchange_t *exchange, faro_channel_t *channel)
{
    const faro_mpe_t *mpe = faro_mpe_of(exchange);
    faro_loop_t *loop = mpe->services->loop;
    faro_loop_lock(loop);
    channel->is_open = false;
    if (!is_idle(channel) && channel->failure.status == FARO_OK) {
        faro_error_set("its channel was closed before it had finished");
        faro_channel_fail(channel, FARO_ERR_CANCELLED);
    }
    faro_mpe_free_op(channel->lent);
    channel->lent = NULL;
    faro_list_remove(&channel->of_id);
    faro_list_remove(&channel->stalled);
    channel->is_closed = true;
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
    table->describe = channel_describe;
    table->close = channel_close;
}
