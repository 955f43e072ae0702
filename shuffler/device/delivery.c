/* Bringing payloads into the kind of memory that a reader wants, many with each copy. What is there
 * already is read in place. */
#include "shuffler/device/delivery.h"

#include "mca/accelerator/base/base.h"
#include "shuffler/format/record.h"

#include <stdlib.h>

enum { MOST_STRETCHES = 256 };

/* Payloads that lie this close are copied as one stretch, with what is between them. */
#define LARGEST_GAP ((size_t)256)

/* The copies for the messages from `given` to `end`. A stretch keeps its alignment. */
typedef struct plan {
    size_t end;
    size_t size;
    size_t crossing; /* the bytes that go to the device, or leave it */
    size_t count;
    size_t offsets[MOST_STRETCHES];
    const void *sources[MOST_STRETCHES];
    size_t sizes[MOST_STRETCHES];
    size_t ends[MOST_STRETCHES]; /* the message after the last of each */
} plan_t;

faro_status_t faro_delivery_reserve(faro_delivery_t *delivery, size_t count)
{
    if (count > delivery->capacity) {
        faro_message_t *messages = realloc(delivery->messages, count * sizeof messages[0]);
        if (messages == NULL) {
            return faro_fail_no_memory("a reader's messages");
        }
        memset(messages, 0, count * sizeof messages[0]);
        delivery->messages = messages;
        delivery->capacity = count;
    }
    return FARO_OK;
}

/* The buffer that the payload must be copied out of, or NULL. */
static const faro_buffer_t *source_of(const faro_delivery_t *delivery,
                                      const faro_message_t *message)
{
    const faro_buffer_t *external = delivery->external;
    const faro_buffer_t *source =
        external != NULL && (uintptr_t)message->payload - (uintptr_t)external->data < external->size
            ? external
            : delivery->body;
    const bool will_do = source->kind == delivery->kind ||
                         (source->kind == FARO_MEMORY_PINNED && delivery->kind == FARO_MEMORY_HOST);
    return will_do || message->payload_size == 0 ? NULL : source;
}

/* Plans at least one message, and then as many as fit in `most` bytes. */
static void plan_copies(const faro_delivery_t *delivery, size_t most, plan_t *plan)
{
    const faro_buffer_t *last_source = NULL;
    uintptr_t last_end = 0;
    plan->size = 0;
    plan->crossing = 0;
    plan->count = 0;
    for (plan->end = delivery->given; plan->end < delivery->count; plan->end++) {
        const faro_message_t *message = &delivery->messages[plan->end];
        const faro_buffer_t *source = source_of(delivery, message);
        if (source == NULL) {
            continue;
        }
        const uintptr_t start = (uintptr_t)message->payload;
        const bool joins = source == last_source && start - last_end <= LARGEST_GAP;
        const size_t offset =
            plan->size + (joins ? start - last_end : (start - plan->size) % FARO_LARGE_ALIGNMENT);
        if ((plan->count > 0 && offset + message->payload_size > most) ||
            (!joins && plan->count == MOST_STRETCHES)) {
            return;
        }
        if (!joins) {
            plan->offsets[plan->count] = offset;
            plan->sources[plan->count++] = message->payload;
        }
        if (source->kind == FARO_MEMORY_DEVICE || delivery->kind == FARO_MEMORY_DEVICE) {
            plan->crossing += offset + message->payload_size - (joins ? plan->size : offset);
        }
        plan->size = offset + message->payload_size;
        plan->sizes[plan->count - 1] = plan->size - plan->offsets[plan->count - 1];
        plan->ends[plan->count - 1] = plan->end + 1;
        last_source = source;
        last_end = start + message->payload_size;
    }
}

static void point_into_copy(faro_delivery_t *delivery, const plan_t *plan, void *const *targets)
{
    size_t number = delivery->given;
    for (size_t i = 0; i < plan->count; i++) {
        for (; number < plan->ends[i]; number++) {
            faro_message_t *message = &delivery->messages[number];
            if (source_of(delivery, message) != NULL) {
                message->payload = (char *)targets[i] +
                                   ((uintptr_t)message->payload - (uintptr_t)plan->sources[i]);
            }
        }
    }
}

/* A reader of host memory has no stream, so it waits here. */
static faro_status_t make_copy(faro_delivery_t *delivery, const plan_t *plan)
{
    faro_accelerator_t *accelerator = delivery->services->accelerator;
    const bool waits = delivery->kind == FARO_MEMORY_HOST;
    const bool is_on_device = delivery->kind == FARO_MEMORY_DEVICE;
    faro_status_t status = faro_memory_allocate(
        delivery->services->buffers, is_on_device ? FARO_MEMORY_DEVICE : FARO_MEMORY_PINNED,
        plan->size, is_on_device ? FARO_NEED_ORDINARY : FARO_NEED_TRANSIT, &delivery->copy);
    if (status != FARO_OK) {
        return status;
    }
    void *targets[MOST_STRETCHES];
    for (size_t i = 0; i < plan->count; i++) {
        targets[i] = (char *)delivery->copy->data + plan->offsets[i];
    }
    const faro_copies_t copies = {sizeof copies, plan->count, targets, plan->sources, plan->sizes};
    faro_buffer_t *const buffers[] = {delivery->copy, delivery->body, delivery->external};
    status = faro_accelerator_submit(
        accelerator,
        waits ? faro_accelerator_stream(accelerator, FARO_STREAM_PROMPT) : delivery->stream,
        &copies, (faro_uses_t){buffers, FARO_ARRAY_SIZE(buffers), 1});
    if (status == FARO_OK && waits) {
        status = faro_accelerator_await(accelerator, delivery->copy);
    }
    if (status == FARO_OK) {
        faro_count_crossing(delivery->meter, delivery->kind, plan->crossing);
        point_into_copy(delivery, plan, targets);
    }
    return status;
}

static faro_status_t take_back(faro_delivery_t *delivery)
{
    faro_buffer_t *const buffers[] = {delivery->copy, delivery->external};
    const faro_status_t status =
        delivery->is_lent
            ? faro_accelerator_submit(delivery->services->accelerator, delivery->stream, NULL,
                                      (faro_uses_t){buffers, FARO_ARRAY_SIZE(buffers), 0})
            : FARO_OK;
    if (status == FARO_OK) {
        faro_buffer_release(delivery->copy);
        delivery->copy = NULL;
        delivery->is_lent = false;
    }
    return status;
}

static faro_status_t place_more(faro_delivery_t *delivery)
{
    faro_status_t status = take_back(delivery);
    if (status == FARO_OK && delivery->external != NULL) {
        status = delivery->kind == FARO_MEMORY_HOST
                     ? faro_accelerator_await(delivery->services->accelerator, delivery->external)
                     : faro_buffer_order(delivery->external, delivery->stream);
    }
    plan_t plan;
    plan_copies(delivery, faro_memory_limit(delivery->services->buffers, delivery->kind) / 16,
                &plan);
    if (status == FARO_OK && plan.count > 0) {
        status = make_copy(delivery, &plan);
    }
    if (status == FARO_OK) {
        delivery->placed = plan.end;
        delivery->is_lent = delivery->kind != FARO_MEMORY_HOST;
    }
    return status;
}

faro_status_t faro_delivery_next(faro_delivery_t *delivery, faro_message_t *message)
{
    const faro_status_t status =
        delivery->given == delivery->placed ? place_more(delivery) : FARO_OK;
    if (status == FARO_OK) {
        *message = delivery->messages[delivery->given++];
    }
    return status;
}

faro_status_t faro_delivery_end(faro_delivery_t *delivery)
{
    const faro_status_t status = take_back(delivery);
    if (status == FARO_OK) {
        delivery->count = delivery->given = delivery->placed = 0;
        delivery->body = delivery->external = NULL;
    }
    return status;
}

void faro_delivery_cleanup(faro_delivery_t *delivery)
{
    /* With no event to be had, nothing better can be done with the memory than to free it. */
    (void)take_back(delivery);
    faro_buffer_release(delivery->copy);
    free(delivery->messages);
}
