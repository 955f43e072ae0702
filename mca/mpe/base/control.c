/*
 * The exchange's control protocol. It needs no credits, no barrier and no order of arrival.
 *
 *     each rank, to each peer
 *       OPEN(credits) ........ chunks may come now, this many at a time
 *       CREDIT(n) ............ n of them have been taken
 *       FINISH(count) ........ I have sent you `count` chunks in all
 *       CANCEL(cause) ........ at any time: the channel has failed, here or elsewhere
 *     and once for the context
 *       LEAVE(count) ......... I open no more; it takes effect when the `count` control messages
 *                              before it have arrived, so it cannot overtake a FINISH
 */
#include "mca/comm/base/base.h"
#include "mca/mpe/base/exchange.h"
#include "opal/util/log.h"

#include <stdio.h>
#include <stdlib.h>

/* A peer that is not told of a failure would wait for ever, so a passing lack of memory is not
 * allowed to stop the telling. */
enum { ATTEMPTS_TO_TELL = 8 };

static faro_status_t send_control(faro_mpe_t *mpe, int peer, const faro_mpe_control_t *control,
                                  const char *text, faro_done_fn done, void *arg)
{
    const faro_status_t status =
        faro_mpe_send_framed(mpe, peer, FARO_MPE_ROUTE_CONTROL, control, sizeof *control, text,
                             text != NULL ? strnlen(text, FARO_FAILURE_SIZE) : 0, done, arg);
    if (status == FARO_OK) {
        mpe->peers[peer].controls_sent++;
    }
    return status;
}

static void tell(faro_mpe_t *mpe, int peer, const faro_mpe_control_t *control, const char *text)
{
    for (int attempt = 0; attempt < ATTEMPTS_TO_TELL; attempt++) {
        if (send_control(mpe, peer, control, text, NULL, NULL) != FARO_ERR_NO_MEMORY) {
            return;
        }
    }
    if (!faro_comm_has_withdrawn(mpe->engine)) {
        faro_log(mpe->services, "mpe", "cannot tell rank %d that a shuffle is over: %s", peer,
                 faro_error_message());
    }
}

static faro_mpe_control_t control_for(const faro_channel_t *channel, faro_mpe_control_kind_t kind)
{
    const faro_mpe_t *mpe = channel->mpe;
    return (faro_mpe_control_t){.kind = kind,
                                .id = channel->id,
                                .use = channel->use,
                                .last_route = mpe->carriers[mpe->num_carriers - 1].route};
}

/* Fails the channel, and tells every peer. Ranks that were only told do so too: otherwise their
 * LEAVE could reach a third rank before the cause does, and be taken for it. */
static void spread_failure(faro_channel_t *channel, faro_status_t status)
{
    faro_mpe_t *mpe = channel->mpe;
    faro_failure_keep_first(&channel->failure, status);

    faro_mpe_control_t control = control_for(channel, FARO_MPE_CANCEL);
    control.status = status;
    for (int i = 0; i < mpe->size - 1; i++) {
        tell(mpe, mpe->order[i], &control, channel->failure.message);
    }
    /* Only now: to its sender a refusal looks like a delivery, with which it might finish. */
    faro_channel_drop_chunks(channel);
    if (channel->is_open) {
        faro_channel_changed(channel);
    }
}

void faro_channel_fail(faro_channel_t *channel, faro_status_t status)
{
    faro_mpe_t *mpe = channel->mpe;
    if (channel->failure.status != FARO_OK) {
        return;
    }
    faro_error_prefix("shuffle %u failed on rank %d", channel->id, mpe->rank);
    spread_failure(channel, status);
}

static void on_announced(comm_engine_t *engine, faro_status_t status, void *arg)
{
    (void)engine;
    faro_channel_t *channel = arg;
    if (status != FARO_OK && channel->is_open) {
        faro_channel_fail(channel, status);
    }
    if (--channel->pending == 0) {
        faro_channel_changed(channel);
    }
}

/* These two count as pending until they have left, since a rank that has finished may stop making
 * progress. */
void faro_channel_announce(faro_channel_t *channel, faro_mpe_control_kind_t kind)
{
    faro_mpe_t *mpe = channel->mpe;
    faro_mpe_control_t control = control_for(channel, kind);
    memcpy(control.signature, channel->signature, sizeof control.signature);
    for (int i = 0; i < mpe->size - 1 && channel->failure.status == FARO_OK; i++) {
        const int peer = mpe->order[i];
        control.count = kind == FARO_MPE_OPEN ? mpe->credits : channel->links[peer].sent;
        const faro_status_t status = send_control(mpe, peer, &control, NULL, on_announced, channel);
        if (status == FARO_OK) {
            channel->pending++;
        } else {
            faro_channel_fail(channel, status);
        }
    }
}

void faro_channel_return_credit(faro_channel_t *channel, int peer)
{
    faro_mpe_link_t *link = &channel->links[peer];
    if (2 * ++link->owed < channel->mpe->credits || link->finished) {
        return;
    }
    faro_mpe_control_t control = control_for(channel, FARO_MPE_CREDIT);
    control.count = link->owed;
    link->owed = 0;
    const faro_status_t status = send_control(channel->mpe, peer, &control, NULL, NULL, NULL);
    if (status != FARO_OK) {
        faro_channel_fail(channel, status);
    }
}

void faro_channel_check_signature(faro_channel_t *channel, int rank, const char *signature)
{
    if (channel->signer < 0) {
        channel->signer = rank;
        (void)snprintf(channel->signature, sizeof channel->signature, "%s", signature);
    } else if (strcmp(channel->signature, signature) != 0) {
        faro_error_set("ranks disagree: rank %d has %s, but rank %d has %s", channel->signer,
                       channel->signature, rank, signature);
        faro_channel_fail(channel, FARO_ERR_MISMATCH);
    }
}

static void check_peer(faro_channel_t *channel, int rank)
{
    const faro_mpe_peer_t *peer = &channel->mpe->peers[rank];
    const faro_mpe_link_t *link = &channel->links[rank];
    /* A peer that left had either cancelled or finished, and then its chunks are on their way. */
    const bool is_needed =
        peer->fate == FARO_ERR_CANCELLED
            ? !link->finished
            : !faro_mpe_link_is_complete(link) || !channel->finishing || link->sending > 0;
    if (peer->fate != FARO_OK && is_needed && channel->is_open) {
        if (peer->reason != NULL) {
            faro_error_set("%s", peer->reason);
        } else {
            faro_error_set("rank %d: %s", rank, faro_status_string(peer->fate));
        }
        faro_channel_fail(channel, peer->fate);
    }
}

void faro_channel_check_peers(faro_channel_t *channel)
{
    for (int rank = 0; rank < channel->mpe->size; rank++) {
        check_peer(channel, rank);
    }
}

void faro_mpe_give_up(faro_mpe_t *mpe, int peer, faro_status_t status)
{
    faro_mpe_peer_t *self = &mpe->peers[peer];
    if (self->fate == FARO_OK || self->fate == FARO_ERR_CANCELLED) {
        self->fate = status;
        free(self->reason);
        self->reason = strdup(faro_error_message());
    }
    FARO_LIST_FOR_EACH (link, &mpe->channels) {
        check_peer(FARO_CONTAINER_OF(link, faro_channel_t, of_mpe), peer);
    }
}

void faro_mpe_leave(faro_exchange_t *exchange)
{
    faro_mpe_t *mpe = faro_mpe_of(exchange);
    faro_loop_lock(mpe->services->loop);
    mpe->left = true;
    for (int i = 0; i < mpe->size - 1; i++) {
        const int peer = mpe->order[i];
        const faro_mpe_control_t control = {.kind = FARO_MPE_LEAVE,
                                            .count = mpe->peers[peer].controls_sent};
        tell(mpe, peer, &control, NULL);
    }
    faro_loop_unlock(mpe->services->loop);
}

static void on_cancel(faro_channel_t *channel, const faro_mpe_control_t *control,
                      const faro_am_t *message)
{
    const int length = (int)faro_min(message->data_size, FARO_FAILURE_SIZE);
    if (channel->failure.status == FARO_OK) {
        faro_error_set("%.*s", length, length > 0 ? (const char *)message->data : "");
        spread_failure(channel, (faro_status_t)control->status);
    }
}

static void on_channel_control(faro_channel_t *channel, const faro_mpe_control_t *control,
                               const faro_am_t *message)
{
    const faro_mpe_t *mpe = channel->mpe;
    const faro_mpe_base_t *last = &mpe->carriers[mpe->num_carriers - 1];
    faro_mpe_link_t *link = &channel->links[message->source];

    if (control->kind == FARO_MPE_CANCEL) {
        on_cancel(channel, control, message);
        return;
    }
    if (control->last_route != last->route) {
        faro_error_set("ranks disagree: rank %d ends its exchange with %s, and rank %d does not",
                       mpe->rank, faro_plugin_name(last->plugin), message->source);
        faro_channel_fail(channel, FARO_ERR_MISMATCH);
    } else if (control->kind != FARO_MPE_CREDIT) {
        faro_channel_check_signature(channel, message->source, control->signature);
    }
    link->opened = true;
    if (control->kind != FARO_MPE_FINISH) {
        link->credits += (uint32_t)control->count;
    } else if (!link->finished) {
        link->finished = true;
        link->expected = control->count;
        faro_channel_check_link(channel, message->source);
    }
    faro_channel_changed(channel);
}

void faro_mpe_on_control(faro_mpe_t *mpe, const faro_am_t *message)
{
    const int source = message->source;
    faro_mpe_peer_t *peer = &mpe->peers[source];
    faro_mpe_control_t control;
    if (!faro_mpe_control_decode(message->header, message->header_size, &control)) {
        faro_error_set("a control message from rank %d is damaged", source);
        faro_mpe_give_up(mpe, source, FARO_ERR_CORRUPT);
        return;
    }

    if (control.kind == FARO_MPE_LEAVE) {
        peer->leaving = true;
        peer->controls_in_all = control.count;
    } else if (!mpe->left) {
        peer->controls_received++;
        faro_channel_t *channel;
        const faro_status_t status = faro_mpe_find_channel(mpe, control.id, control.use, &channel);
        if (status == FARO_OK) {
            on_channel_control(channel, &control, message);
        } else if (status != FARO_END) {
            faro_error_prefix("a control message from rank %d was lost", source);
            faro_mpe_give_up(mpe, source, status);
        }
    }

    if (peer->leaving && peer->controls_received == peer->controls_in_all &&
        peer->fate == FARO_OK) {
        faro_error_set("rank %d called faro_finalize without creating this shuffler", source);
        faro_mpe_give_up(mpe, source, FARO_ERR_CANCELLED);
    }
}
