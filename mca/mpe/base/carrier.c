/* What the components share: one tag of the engine, and the progress loop. */
#include "mca/comm/base/base.h"
#include "mca/mpe/base/exchange.h"

comm_engine_t *faro_mpe_engine(const faro_mpe_base_t *base)
{
    return base->mpe->engine;
}

void faro_mpe_schedule(faro_mpe_base_t *base)
{
    faro_loop_schedule(base->mpe->services->loop, &base->task);
}

static faro_status_t check_header_size(size_t size)
{
    return size <= FARO_MPE_MAX_HEADER
               ? FARO_OK
               : faro_fail(FARO_ERR_INVALID, "a header of %zu bytes is longer than %d", size,
                           FARO_MPE_MAX_HEADER);
}

faro_status_t faro_mpe_send_framed(faro_mpe_t *mpe, int peer, uint32_t route, const void *header,
                                   size_t header_size, const void *data, size_t data_size,
                                   faro_done_fn done, void *arg)
{
    const faro_status_t status = check_header_size(header_size);
    if (status != FARO_OK) {
        return status;
    }
    faro_mpe_frame_t frame;
    const size_t size = faro_mpe_frame_encode(route, header, header_size, &frame);
    return mpe->engine->send(mpe->engine, peer, mpe->tag, &frame, size, data, data_size, done, arg);
}

faro_status_t faro_mpe_post(faro_mpe_base_t *base, int peer, const void *header, size_t header_size,
                            const void *data, size_t data_size, faro_done_fn done, void *arg)
{
    return faro_mpe_send_framed(base->mpe, peer, base->route, header, header_size, data, data_size,
                                done, arg);
}

faro_status_t faro_mpe_get(faro_mpe_base_t *base, const faro_transfer_t *transfer,
                           const void *notice, size_t notice_size)
{
    const faro_status_t status = check_header_size(notice_size);
    if (status != FARO_OK) {
        return status;
    }
    faro_mpe_frame_t frame;
    faro_transfer_t noticed;
    faro_copy_sized(&noticed, sizeof noticed, transfer);
    noticed.struct_size = sizeof noticed;
    noticed.notify = true;
    noticed.notice_tag = base->mpe->tag;
    noticed.notice = &frame;
    noticed.notice_size = faro_mpe_frame_encode(base->route, notice, notice_size, &frame);
    return base->mpe->engine->get(base->mpe->engine, &noticed);
}

faro_status_t faro_mpe_register(faro_mpe_base_t *base, faro_buffer_t *buffer, size_t size,
                                unsigned access, faro_region_t **region)
{
    return faro_comm_register_buffer(base->mpe->engine, buffer, size, access, region);
}

static void release_buffer(void *data, size_t size, void *buffer)
{
    (void)data;
    (void)size;
    faro_buffer_release(buffer);
}

void faro_mpe_unregister(faro_mpe_base_t *base, faro_region_t *region, faro_buffer_t *buffer)
{
    if (faro_comm_unregister_then(base->mpe->engine, region, release_buffer,
                                  faro_buffer_retain(buffer)) != FARO_OK) {
        faro_buffer_release(buffer); /* it was not registered */
    }
}

void faro_mpe_on_message(comm_engine_t *engine, const faro_am_t *message, void *arg)
{
    (void)engine;
    faro_mpe_t *mpe = arg;
    faro_mpe_frame_t frame;
    if (!faro_mpe_frame_decode(message->header, message->header_size, &frame)) {
        /* There is no telling which channel now lacks a message, so none can go on. */
        faro_error_set("a message from rank %d was damaged on its way", message->source);
        faro_mpe_fail(mpe, FARO_ERR_CORRUPT);
        return;
    }
    faro_am_t inner = *message;
    inner.header = frame.body;
    inner.header_size = frame.size;

    if (frame.route == FARO_MPE_ROUTE_CONTROL) {
        faro_mpe_on_control(mpe, &inner);
        return;
    }
    for (size_t i = 0; i < mpe->num_carriers; i++) {
        const faro_mpe_base_t *carrier = &mpe->carriers[i];
        if (carrier->route == frame.route && carrier->ops->message != NULL) {
            carrier->ops->message(carrier->module, &inner);
            return;
        }
    }
}
