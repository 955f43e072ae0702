/* Moving the external payloads of chunks between the device and the host. */
#include "mca/accelerator/base/base.h"
#include "shuffler/device/device.h"

/* How many of a peer's chunks are copied to the host while earlier ones travel. */
enum { STAGE_AHEAD = 4 };

faro_status_t faro_device_start(const faro_services_t *services, faro_memory_kind_t kind)
{
    return faro_accelerator_start_for(services->accelerator, kind);
}

bool faro_device_is_started(const faro_services_t *services)
{
    return faro_accelerator_is_started(services->accelerator);
}

faro_status_t faro_device_await(const faro_services_t *services, faro_buffer_t *buffer)
{
    return faro_accelerator_await(services->accelerator, buffer);
}

faro_status_t faro_device_copy_to_host(const faro_services_t *services, faro_meter_t *meter,
                                       void *target, const void *source, size_t size)
{
    faro_count_crossing(meter, FARO_MEMORY_HOST, size);
    return faro_accelerator_copy_now(services->accelerator, target, source, size);
}

/* Queues the copy, and releases `target` if that fails. */
static faro_status_t start_copy(const faro_store_t *store, faro_own_stream_t stream,
                                faro_buffer_t *target, faro_buffer_t *source, size_t size)
{
    faro_accelerator_t *accelerator = faro_store_services(store)->accelerator;
    const faro_status_t status = faro_accelerator_copy_buffer(
        accelerator, faro_accelerator_stream(accelerator, stream), target, source, size);
    if (status != FARO_OK) {
        faro_buffer_release(target);
        return status;
    }
    if (target->kind != source->kind) {
        faro_count_crossing(faro_store_meter(store), target->kind, size);
    }
    return FARO_OK;
}

static faro_status_t download(const faro_store_t *store, faro_own_stream_t stream, faro_need_t need,
                              faro_buffer_t *payload, size_t size, faro_buffer_t **copy)
{
    faro_buffer_t *target;
    faro_status_t status =
        faro_memory_allocate_staging(faro_store_services(store)->buffers, size, need, &target);
    if (status == FARO_OK &&
        (status = start_copy(store, stream, target, payload, size)) == FARO_OK) {
        *copy = target;
    }
    return status;
}

/* Spilling. */

static faro_status_t make_plain(const faro_store_t *store, faro_buffer_t *payload, size_t size,
                                faro_buffer_t **plain)
{
    faro_buffer_t *on_host = payload;
    faro_status_t status = FARO_OK;
    if (payload->kind == FARO_MEMORY_DEVICE) {
        status = download(store, FARO_STREAM_PATIENT, FARO_NEED_NOW, payload, size, &on_host);
    } else {
        faro_buffer_retain(payload);
    }
    if (status != FARO_OK) {
        return status;
    }
    status = faro_device_await(faro_store_services(store), on_host);
    if (status != FARO_OK) {
        faro_buffer_release(on_host);
        return status;
    }
    *plain = on_host;
    return FARO_OK;
}

/* The oldest go first, since they are the least likely to be waiting for the program's stream. */
static faro_status_t evict(faro_box_t *box, size_t amount, size_t *freed)
{
    const faro_store_t *store = faro_box_store(box);
    faro_buffer_t *last = NULL;
    faro_status_t status = FARO_OK;
    size_t done = 0;
    size_t size;
    for (faro_buffer_t *payload; status == FARO_OK && done < amount &&
                                 (payload = faro_box_oldest_on_device(box, &size)) != NULL;) {
        faro_buffer_t *copy;
        status = download(store, FARO_STREAM_PATIENT, FARO_NEED_TRANSIT, payload, size, &copy);
        if (status == FARO_OK) {
            done += faro_box_replace_on_device(box, payload, copy) ? payload->capacity : 0;
            faro_buffer_release(last);
            last = copy;
        }
        faro_buffer_release(payload);
    }
    if (last != NULL) {
        const faro_status_t copied = faro_device_await(faro_store_services(store), last);
        status = status == FARO_OK ? copied : status;
        faro_buffer_release(last);
    }
    *freed += done;
    return status;
}

const faro_device_ops_t faro_device_ops = {.make_plain = make_plain, .evict = evict};

/* Sending and receiving. */

/* Only the first may push others out of the host's memory. */
static faro_status_t stage_one(faro_box_t *box, faro_buffer_t *payload, size_t size, bool is_first)
{
    const faro_store_t *store = faro_box_store(box);
    if (payload->ready != NULL ||
        (!is_first && !faro_memory_has_room(faro_store_services(store)->buffers, size))) {
        return FARO_OK;
    }
    faro_buffer_t *copy;
    const faro_status_t status =
        download(store, FARO_STREAM_PROMPT, FARO_NEED_TRANSIT, payload, size, &copy);
    if (status == FARO_OK) {
        faro_box_replace_on_device(box, payload, copy);
        faro_buffer_release(copy);
    }
    return status;
}

faro_status_t faro_device_stage(faro_outbox_t *outbox, int key)
{
    faro_status_t status = FARO_OK;
    for (size_t place = 0; place < STAGE_AHEAD && status == FARO_OK; place++) {
        size_t size;
        faro_buffer_t *payload = faro_outbox_on_device(outbox, key, place, &size);
        if (payload != NULL) {
            status = stage_one(faro_outbox_box(outbox), payload, size, place == 0);
            faro_buffer_release(payload);
        }
    }
    return status;
}

faro_status_t faro_device_check_outgoing(const faro_services_t *services,
                                         const faro_buffer_t *payload, bool may_be_on_device)
{
    const bool can_leave =
        faro_buffer_is_plain(payload) || (payload->ready == NULL && may_be_on_device);
    const faro_status_t status = faro_accelerator_check(services->accelerator);
    return status == FARO_OK && !can_leave ? FARO_ERR_AGAIN : status;
}

faro_status_t faro_device_upload(const faro_store_t *store, faro_sealed_t *chunk)
{
    const faro_services_t *services = faro_store_services(store);
    faro_buffer_manager_t *buffers = services->buffers;
    const size_t size = chunk->header.external_size;
    /* What writers would soon push out again is better left for the reader to fetch. */
    const size_t spare = faro_memory_limit(buffers, FARO_MEMORY_DEVICE) / 2;
    faro_buffer_t *copy;
    if (chunk->external == NULL || chunk->external->kind == FARO_MEMORY_DEVICE ||
        !faro_device_is_started(services) ||
        !faro_memory_has_room_in(buffers, FARO_MEMORY_DEVICE, size + spare) ||
        faro_memory_allocate(buffers, FARO_MEMORY_DEVICE, size, FARO_NEED_NOW, &copy) != FARO_OK) {
        return FARO_OK;
    }
    const faro_status_t status =
        start_copy(store, FARO_STREAM_INCOMING, copy, chunk->external, size);
    if (status == FARO_OK) {
        faro_buffer_release(chunk->external);
        chunk->external = copy;
    }
    return status;
}

/* This rank's device may not reach the source, nor the owner's this rank's pinned memory. So the
 * owner's copies it to ordinary memory, while this thread waits. */
static faro_status_t download_by(const faro_store_t *store, faro_accelerator_t *owner,
                                 const faro_buffer_t *source, size_t size, faro_buffer_t **copy)
{
    faro_buffer_t *target;
    faro_status_t status = faro_memory_allocate(faro_store_services(store)->buffers,
                                                FARO_MEMORY_HOST, size, FARO_NEED_TRANSIT, &target);
    if (status != FARO_OK) {
        return status;
    }
    status = faro_accelerator_copy_now(owner, target->data, source->data, size);
    if (status != FARO_OK) {
        faro_buffer_release(target);
        return status;
    }
    faro_count_crossing(faro_store_meter(store), FARO_MEMORY_HOST, size);
    *copy = target;
    return FARO_OK;
}

faro_status_t faro_device_fetch(const faro_store_t *store, faro_accelerator_t *owner,
                                faro_buffer_t *source, size_t size, faro_buffer_t **copy)
{
    const faro_services_t *services = faro_store_services(store);
    faro_buffer_manager_t *buffers = services->buffers;
    faro_buffer_t *target;
    if (!faro_memory_has_room_in(buffers, FARO_MEMORY_DEVICE, size) ||
        faro_memory_allocate(buffers, FARO_MEMORY_DEVICE, size, FARO_NEED_NOW, &target) !=
            FARO_OK) {
        return faro_accelerator_device(owner) == faro_accelerator_device(services->accelerator)
                   ? download(store, FARO_STREAM_PROMPT, FARO_NEED_TRANSIT, source, size, copy)
                   : download_by(store, owner, source, size, copy);
    }
    const faro_status_t status = start_copy(store, FARO_STREAM_INCOMING, target, source, size);
    if (status == FARO_OK) {
        *copy = target;
    }
    return status;
}
