/*
 * Failing a channel on every rank.
 *
 * Each rank passes the first failure that it learns of to its partners (partners.h), whether or not
 * it has opened the channel. That reaches all ranks, unless some have finished and closed it. Those
 * have sent all their steps, so a rank behind them can wait only for chunks. The rank on which a
 * failure arises therefore also tells the peers that it has written to or heard from.
 *
 * faro_finalize sends nothing. The rank stays until all have finalized, and fails each new channel
 * that it hears of meanwhile.
 */
#include "mca/comm/base/base.h"
#include "mca/mpe/base/exchange.h"
#include "opal/util/log.h"

/* A peer that is not told of a failure would wait for ever, so a passing lack of memory is not
 * allowed to stop the telling. */
enum { ATTEMPTS_TO_TELL = 8 };

static void send_cancel(faro_mpe_t *mpe, int rank, faro_mpe_channel_key_t key,
                        const faro_failure_t *failure, uint32_t label)
{
    const size_t length = strlen(failure->message);
    const faro_mpe_control_t control = {
        .kind = FARO_MPE_CANCEL,
        .status = failure->status,
        .key = key,
        .number = label,
        .data_checksum = faro_mpe_checksum(failure->message, length),
    };
    for (int attempt = 0; attempt < ATTEMPTS_TO_TELL; attempt++) {
        if (faro_mpe_send_control(mpe, rank, &control, failure->message, length, NULL, NULL) !=
            FARO_ERR_NO_MEMORY) {
            return;
        }
    }
    if (!faro_comm_has_withdrawn(mpe->engine)) {
        faro_log(mpe->services, "mpe", "cannot tell rank %d that a shuffle is over: %s", rank,
                 faro_error_message());
    }
}

void faro_channel_tell_failure(faro_channel_t *channel, int rank)
{
    send_cancel(channel->mpe, rank, channel->key, &channel->failure, channel->failure_label);
}

static void spread_failure(faro_channel_t *channel, faro_status_t status, bool arose_here)
{
    const faro_mpe_t *mpe = channel->mpe;
    faro_failure_keep_first(&channel->failure, status);
    for (unsigned step = 0; step < mpe->ring.num_steps; step++) {
        faro_channel_tell_failure(channel, faro_mpe_partner_after(&mpe->ring, step));
    }
    FARO_LIST_FOR_EACH (link, &channel->peers) {
        const int rank = faro_mpe_peer_at(link)->rank;
        if (arose_here && !faro_mpe_is_partner_after(&mpe->ring, rank)) {
            faro_channel_tell_failure(channel, rank);
        }
    }
    /* Only now: to its sender a refusal looks like a delivery, with which it might finish. */
    faro_channel_drop_chunks(channel);
    faro_channel_stop_waiting(channel);
    if (channel->is_open) {
        faro_channel_changed(channel);
    }
}

void faro_channel_fail(faro_channel_t *channel, faro_status_t status)
{
    if (!faro_channel_has_failed(channel)) {
        faro_error_prefix("%s %u failed on rank %d",
                          channel->noun[0] != '\0' ? channel->noun : "channel", channel->key.id,
                          channel->mpe->rank);
        spread_failure(channel, status, true);
    }
}

void faro_channel_on_cancel(faro_channel_t *channel, const faro_mpe_control_t *control,
                            const faro_am_t *message)
{
    const int length = (int)faro_min(message->data_size, sizeof channel->failure.message);
    if (faro_channel_has_failed(channel)) {
        return;
    }
    channel->failure_label = control->number;
    if (control->data_checksum != faro_mpe_checksum(message->data, message->data_size)) {
        faro_error_set("the reason for a failure, from rank %d, was damaged on its way",
                       message->source);
        faro_channel_fail(channel, FARO_ERR_CORRUPT);
        return;
    }
    faro_error_set("%.*s", length, length > 0 ? (const char *)message->data : "");
    spread_failure(channel, (faro_status_t)control->status, false);
}

void faro_channel_check_exchange(faro_channel_t *channel)
{
    const faro_failure_t *failure = &channel->mpe->failure;
    const bool needs_others =
        !channel->finish.has_begun || !faro_channel_has_all_chunks(channel) || channel->pending > 0;
    if (failure->status != FARO_OK && needs_others && !faro_channel_has_failed(channel)) {
        faro_channel_fail(channel, faro_failure_raise(failure));
    }
}

void faro_mpe_fail(faro_mpe_t *mpe, faro_status_t status)
{
    faro_failure_keep_first(&mpe->failure, status);
    FARO_LIST_FOR_EACH (link, &mpe->channels) {
        faro_channel_check_exchange(FARO_CONTAINER_OF(link, faro_channel_t, of_mpe));
    }
}

void faro_mpe_fail_and_answer(faro_mpe_t *mpe, faro_status_t status, int rank,
                              const faro_mpe_control_t *dropped)
{
    faro_mpe_fail(mpe, status);
    if (dropped->kind != FARO_MPE_CANCEL) {
        send_cancel(mpe, rank, dropped->key, &mpe->failure, 0);
    }
}

void faro_mpe_leave(faro_exchange_t *exchange)
{
    faro_mpe_t *mpe = faro_mpe_of(exchange);
    faro_loop_lock(mpe->services->loop);
    faro_error_set("rank %d called faro_finalize without taking part in it", mpe->rank);
    faro_mpe_fail(mpe, FARO_ERR_CANCELLED);
    faro_loop_unlock(mpe->services->loop);
}
