/*
 * Events, which tie buffers to the work that streams have yet to do.
 *
 *     buffer --ready--> event --references--> every buffer that the work uses
 *
 * Both links go when the event is seen to have fired. So a buffer with no `ready` is ready, and one
 * that is back in its pool is free of every stream. The loop polls while any event is pending.
 */
#include "mca/accelerator/base/state.h"

#include <limits.h>
#include <sched.h>
#include <stdlib.h>

enum { MOST_STALLED_STREAMS = 16 };

#define SPIN_NS (50 * FARO_NS_PER_US)
#define LONGEST_NAP_NS FARO_NS_PER_MS

typedef struct faro_event {
    faro_link_t link;
    void *handle; /* the component's */
    uint64_t serial;
    /* A handle may stand for another stream on each thread. */
    faro_stream_t stream;
    pthread_t thread;

    faro_buffer_t **buffers;
    size_t num_buffers;
    size_t capacity;
} faro_event_t;

static faro_event_t *event_at(faro_link_t *link)
{
    return FARO_CONTAINER_OF(link, faro_event_t, link);
}

faro_status_t faro_accelerator_check(faro_accelerator_t *accelerator)
{
    return accelerator->has_failed ? faro_failure_raise(&accelerator->failure) : FARO_OK;
}

/* The functions from here to faro_events_reap are called with the lock held. */

/* A stream that was refused says nothing of the device. */
static faro_status_t keep_failure(faro_accelerator_t *self, faro_status_t status)
{
    if (status != FARO_OK && status != FARO_ERR_INVALID && !self->has_failed) {
        faro_error_prefix("%s failed", self->name);
        faro_failure_keep_first(&self->failure, status);
        self->has_failed = true;
    }
    return status;
}

/* Puts an event with room for `count` buffers first among the spares. */
static faro_status_t prepare_spare(faro_accelerator_t *self, size_t count)
{
    if (faro_list_is_empty(&self->spare)) {
        faro_event_t *event = calloc(1, sizeof *event);
        if (event == NULL) {
            return faro_fail_no_memory("an event");
        }
        const faro_status_t status = self->ops->event_create(self->module, &event->handle);
        if (status != FARO_OK) {
            free(event);
            return status;
        }
        faro_list_push_back(&self->spare, &event->link);
    }
    faro_event_t *event = event_at(self->spare.next);
    if (event->capacity < count) {
        faro_buffer_t **buffers = realloc(event->buffers, count * sizeof buffers[0]);
        if (buffers == NULL) {
            return faro_fail_no_memory("an event");
        }
        event->buffers = buffers;
        event->capacity = count;
    }
    return FARO_OK;
}

static bool share_a_stream(const faro_event_t *one, const faro_event_t *other)
{
    return one->stream == other->stream && pthread_equal(one->thread, other->thread);
}

static faro_status_t order(faro_accelerator_t *self, const faro_buffer_t *buffer,
                           faro_stream_t stream)
{
    const faro_event_t *event = buffer->ready;
    return event != NULL ? self->ops->stream_wait(self->module, stream, event->handle) : FARO_OK;
}

static faro_status_t record(faro_accelerator_t *self, faro_event_t *event, faro_stream_t stream,
                            faro_uses_t uses)
{
    faro_status_t status = FARO_OK;
    /* A buffer has one event, which must then stand for the writes of other streams too. */
    for (size_t i = 0; i < uses.num_written && status == FARO_OK; i++) {
        status = order(self, uses.buffers[i], stream);
    }
    if (status == FARO_OK) {
        status = self->ops->event_record(self->module, event->handle, stream);
    }
    if (status != FARO_OK) {
        return status;
    }
    event->serial = ++self->last_serial;
    event->stream = stream;
    event->thread = pthread_self();
    for (size_t i = 0; i < uses.count; i++) {
        if (uses.buffers[i] != NULL) {
            event->buffers[event->num_buffers++] = faro_buffer_retain(uses.buffers[i]);
        }
    }
    for (size_t i = 0; i < uses.num_written; i++) {
        uses.buffers[i]->ready = event;
    }
    return FARO_OK;
}

static void retire(faro_accelerator_t *self, faro_event_t *event)
{
    while (event->num_buffers > 0) {
        faro_buffer_t *buffer = event->buffers[--event->num_buffers];
        if (buffer->ready == event) {
            buffer->ready = NULL;
        }
        faro_buffer_release(buffer);
    }
    faro_list_push_back(&self->spare, &event->link);
}

/* A stream's events fire in order, so only its oldest is worth a query. */
static void take_fired(faro_accelerator_t *self, faro_link_t *fired)
{
    const faro_event_t *stalled[MOST_STALLED_STREAMS];
    size_t num_stalled = 0;
    FARO_LIST_FOR_EACH (link, &self->pending) {
        const faro_event_t *event = event_at(link);
        bool is_behind = false;
        for (size_t i = 0; i < num_stalled && !is_behind; i++) {
            is_behind = share_a_stream(event, stalled[i]);
        }
        const faro_status_t status =
            is_behind ? FARO_ERR_AGAIN : self->ops->event_query(self->module, event->handle);
        if (status != FARO_ERR_AGAIN) {
            (void)keep_failure(self, status);
            faro_list_remove(link);
            faro_list_push_back(fired, link);
        } else if (!is_behind && num_stalled < MOST_STALLED_STREAMS) {
            stalled[num_stalled++] = event;
        }
    }
}

unsigned faro_events_reap(faro_accelerator_t *accelerator)
{
    unsigned count = 0;
    faro_link_t fired;
    faro_list_init(&fired);

    pthread_mutex_lock(&accelerator->lock);
    take_fired(accelerator, &fired);
    for (faro_link_t *link; (link = faro_list_pop_front(&fired)) != NULL; count++) {
        retire(accelerator, event_at(link));
    }
    if (count > 0 && faro_list_is_empty(&accelerator->pending)) {
        faro_loop_poll_device(accelerator->services->loop, false);
    }
    pthread_mutex_unlock(&accelerator->lock);

    if (count > 0) {
        accelerator->config.on_fired(accelerator->config.arg);
    }
    return count;
}

/* The copies are queued with no lock held, since they may block. The event is had first, because
 * nothing would keep their buffers without it. */
static faro_status_t submit(faro_accelerator_t *self, faro_stream_t stream,
                            const faro_copies_t *copies, faro_uses_t uses, uint64_t *serial)
{
    pthread_mutex_lock(&self->lock);
    faro_status_t status =
        self->has_failed ? faro_failure_raise(&self->failure) : prepare_spare(self, uses.count);
    faro_event_t *event = status == FARO_OK ? event_at(faro_list_pop_front(&self->spare)) : NULL;
    pthread_mutex_unlock(&self->lock);
    if (event == NULL) {
        return status;
    }
    if (copies != NULL && copies->count > 0) {
        status = self->ops->copy(self->module, stream, copies);
    }

    pthread_mutex_lock(&self->lock);
    (void)keep_failure(self, status);
    /* Even after a failure: some of the copies may be queued. */
    const faro_status_t recorded = keep_failure(self, record(self, event, stream, uses));
    faro_list_push_back(recorded == FARO_OK ? &self->pending : &self->spare, &event->link);
    faro_loop_poll_device(self->services->loop, !faro_list_is_empty(&self->pending));
    *serial = recorded == FARO_OK ? event->serial : 0;
    pthread_mutex_unlock(&self->lock);
    return self->has_failed ? faro_accelerator_check(self) : status != FARO_OK ? status : recorded;
}

faro_status_t faro_events_order(faro_accelerator_t *accelerator, const faro_buffer_t *buffer,
                                faro_stream_t stream)
{
    pthread_mutex_lock(&accelerator->lock);
    const faro_status_t status = keep_failure(accelerator, order(accelerator, buffer, stream));
    pthread_mutex_unlock(&accelerator->lock);
    return accelerator->has_failed ? faro_accelerator_check(accelerator) : status;
}

/* Waiting. */

static bool is_pending(faro_accelerator_t *self, uint64_t serial)
{
    bool found = false;
    pthread_mutex_lock(&self->lock);
    FARO_LIST_FOR_EACH (link, &self->pending) {
        found = found || event_at(link)->serial == serial;
    }
    pthread_mutex_unlock(&self->lock);
    return found;
}

/* A nap adds an eighth to the wait. No event has the serial number 0. */
static void await_event(faro_accelerator_t *self, uint64_t serial)
{
    const int64_t start_ns = faro_now_ns();
    for (faro_events_reap(self); is_pending(self, serial); faro_events_reap(self)) {
        const int64_t waited_ns = faro_now_ns() - start_ns;
        if (waited_ns < SPIN_NS) {
            (void)sched_yield();
        } else {
            const struct timespec nap = {
                .tv_nsec = waited_ns / 8 < LONGEST_NAP_NS ? waited_ns / 8 : LONGEST_NAP_NS};
            (void)nanosleep(&nap, NULL); /* a signal only ends it early */
        }
    }
}

faro_status_t faro_accelerator_submit(faro_accelerator_t *accelerator, faro_stream_t stream,
                                      const faro_copies_t *copies, faro_uses_t uses)
{
    uint64_t serial = 0;
    const faro_status_t status = submit(accelerator, stream, copies, uses, &serial);
    if (accelerator->is_drained) {
        await_event(accelerator, serial);
    }
    return status;
}

faro_status_t faro_accelerator_await(faro_accelerator_t *accelerator, faro_buffer_t *buffer)
{
    if (buffer->ready != NULL) {
        pthread_mutex_lock(&accelerator->lock);
        const faro_event_t *event = buffer->ready;
        const uint64_t serial = event != NULL ? event->serial : 0;
        pthread_mutex_unlock(&accelerator->lock);
        await_event(accelerator, serial);
    }
    return faro_accelerator_check(accelerator);
}

faro_status_t faro_events_await_stream(faro_accelerator_t *accelerator, faro_stream_t stream)
{
    uint64_t serial = 0;
    const faro_status_t status = submit(accelerator, stream, NULL, (faro_uses_t){0}, &serial);
    await_event(accelerator, serial);
    return status == FARO_OK ? faro_accelerator_check(accelerator) : status;
}

/* The serial number of the first pending event after `serial` that holds memory of the device, or
 * of the host; or 0. */
static uint64_t next_holder(faro_accelerator_t *self, uint64_t serial, bool of_device)
{
    uint64_t found = 0;
    pthread_mutex_lock(&self->lock);
    FARO_LIST_FOR_EACH (link, &self->pending) {
        const faro_event_t *event = event_at(link);
        for (size_t i = 0; i < event->num_buffers && found == 0 && event->serial > serial; i++) {
            const faro_buffer_t *buffer = event->buffers[i];
            /* A hold on a message has no size, and may stand for either. */
            if (buffer->size == 0 || (buffer->kind == FARO_MEMORY_DEVICE) == of_device) {
                found = event->serial;
            }
        }
    }
    pthread_mutex_unlock(&self->lock);
    return found;
}

static size_t freed_since(const faro_accelerator_t *self, faro_memory_kind_t kind, size_t used)
{
    return used - faro_min(used, faro_memory_used(self->services->buffers, kind));
}

static size_t give_up_fired(faro_memory_kind_t kind, size_t amount, void *arg)
{
    (void)amount;
    faro_accelerator_t *self = arg;
    const size_t used = faro_memory_used(self->services->buffers, kind);
    return faro_events_reap(self) > 0 ? freed_since(self, kind, used) : 0;
}

/* The last resort, so it waits for no more streams than it takes to free something. */
static size_t give_up_pending(faro_memory_kind_t kind, size_t amount, void *arg)
{
    (void)amount;
    faro_accelerator_t *self = arg;
    const size_t used = faro_memory_used(self->services->buffers, kind);
    size_t freed = 0;
    for (uint64_t serial = 0;
         freed == 0 && (serial = next_holder(self, serial, kind == FARO_MEMORY_DEVICE)) != 0;) {
        await_event(self, serial);
        freed = freed_since(self, kind, used);
    }
    return freed;
}

faro_status_t faro_events_add_spill_functions(faro_accelerator_t *accelerator)
{
    faro_buffer_manager_t *buffers = accelerator->services->buffers;
    const faro_status_t status =
        faro_memory_add_spill_function(buffers, INT_MAX, give_up_fired, accelerator);
    return status == FARO_OK
               ? faro_memory_add_spill_function(buffers, INT_MIN, give_up_pending, accelerator)
               : status;
}

/* Its serial number, or 0. */
static uint64_t oldest_pending(faro_accelerator_t *self)
{
    pthread_mutex_lock(&self->lock);
    const uint64_t serial =
        faro_list_is_empty(&self->pending) ? 0 : event_at(self->pending.next)->serial;
    pthread_mutex_unlock(&self->lock);
    return serial;
}

void faro_accelerator_drain(faro_accelerator_t *accelerator)
{
    if (accelerator == NULL) {
        return;
    }
    /* A reader on another thread may be queueing more. */
    accelerator->is_drained = true;
    for (uint64_t serial; (serial = oldest_pending(accelerator)) != 0;) {
        await_event(accelerator, serial);
    }
}

void faro_events_destroy(faro_accelerator_t *accelerator)
{
    for (faro_link_t *link; (link = faro_list_pop_front(&accelerator->spare)) != NULL;) {
        faro_event_t *event = event_at(link);
        accelerator->ops->event_destroy(accelerator->module, event->handle);
        free(event->buffers);
        free(event);
    }
}
