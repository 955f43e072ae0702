/*
 * The exchange's control messages. They need no credits, no barrier and no order of arrival.
 *
 *     ASK ............... I have chunks for you                                  credit.c
 *     GRANT(n) .......... you may send n more                                    credit.c
 *     FINISH(step) ...... how many chunks have been sent, and to which ranks     finish.c
 *     CANCEL(cause) ..... the channel has failed, here or elsewhere              failure.c
 *
 * All but CANCEL carry the channel's signature. Every rank hears from its partners (partners.h)
 * before it finishes, so none finishes unless all agree.
 */
#include "mca/mpe/base/exchange.h"

#include <stdio.h>

static const faro_mpe_base_t *last_carrier(const faro_mpe_t *mpe)
{
    return &mpe->carriers[mpe->num_carriers - 1];
}

faro_mpe_control_t faro_channel_control(const faro_channel_t *channel, faro_mpe_control_kind_t kind)
{
    faro_mpe_control_t control = {
        .kind = kind, .key = channel->key, .last_route = last_carrier(channel->mpe)->route};
    memcpy(control.signature, channel->signature, sizeof control.signature);
    memcpy(control.noun, channel->noun, sizeof control.noun);
    return control;
}

faro_status_t faro_mpe_send_control(faro_mpe_t *mpe, int rank, const faro_mpe_control_t *control,
                                    const void *data, size_t data_size, faro_done_fn done,
                                    void *arg)
{
    return faro_mpe_send_framed(mpe, rank, FARO_MPE_ROUTE_CONTROL, control, sizeof *control, data,
                                data_size, done, arg);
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

static void check_agreement(faro_channel_t *channel, int rank, const faro_mpe_control_t *control)
{
    const faro_mpe_base_t *last = last_carrier(channel->mpe);
    if (control->last_route != last->route) {
        faro_error_set("ranks disagree: rank %d ends its exchange with %s, and rank %d does not",
                       channel->mpe->rank, faro_plugin_name(last->plugin), rank);
        faro_channel_fail(channel, FARO_ERR_MISMATCH);
        return;
    }
    faro_channel_check_signature(channel, rank, control->signature);
}

static void on_channel_control(faro_channel_t *channel, const faro_mpe_control_t *control,
                               const faro_am_t *message)
{
    if (control->kind == FARO_MPE_CANCEL) {
        faro_channel_on_cancel(channel, control, message);
        return;
    }
    if (channel->noun[0] == '\0') {
        memcpy(channel->noun, control->noun, sizeof channel->noun);
    }
    faro_channel_check_exchange(channel);
    check_agreement(channel, message->source, control);
    if (faro_channel_has_failed(channel)) {
        return;
    }
    if (control->kind == FARO_MPE_ASK) {
        faro_channel_on_ask(channel, message->source);
    } else if (control->kind == FARO_MPE_GRANT) {
        faro_channel_on_grant(channel, message->source, control->number);
    } else {
        faro_channel_on_finish(channel, control, message);
    }
}

void faro_mpe_on_control(faro_mpe_t *mpe, const faro_am_t *message)
{
    faro_mpe_control_t control;
    if (!faro_mpe_control_decode(message->header, message->header_size, &control)) {
        faro_error_set("a control message from rank %d is damaged", message->source);
        faro_mpe_fail(mpe, FARO_ERR_CORRUPT);
        return;
    }
    faro_channel_t *channel;
    const faro_status_t status = faro_mpe_need_channel(mpe, control.key, &channel);
    if (status == FARO_OK) {
        on_channel_control(channel, &control, message);
    } else if (status != FARO_END) {
        faro_error_prefix("rank %d lost a control message from rank %d", mpe->rank,
                          message->source);
        faro_mpe_fail_and_answer(mpe, status, message->source, &control);
    }
}
