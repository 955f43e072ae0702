/* What the loader knows of the accelerator framework. */
#include "mca/accelerator/base/base.h"

static const char *missing_slot(const void *table)
{
    const faro_accelerator_ops_t *ops = table;
    return ops->init == NULL             ? "init"
           : ops->finalize == NULL       ? "finalize"
           : ops->allocate == NULL       ? "allocate"
           : ops->free == NULL           ? "free"
           : ops->stream_create == NULL  ? "stream_create"
           : ops->stream_destroy == NULL ? "stream_destroy"
           : ops->copy == NULL           ? "copy"
           : ops->event_create == NULL   ? "event_create"
           : ops->event_destroy == NULL  ? "event_destroy"
           : ops->event_record == NULL   ? "event_record"
           : ops->event_query == NULL    ? "event_query"
           : ops->stream_wait == NULL    ? "stream_wait"
                                         : NULL;
}

const faro_framework_t faro_accelerator_framework = {
    .name = "accelerator",
    .description = "Device and pinned memory, streams and events",
    .major = FARO_ACCELERATOR_MAJOR,
    .minor = FARO_ACCELERATOR_MINOR,
    .ops_size = sizeof(faro_accelerator_ops_t),
    .min_ops_size = offsetof(faro_accelerator_ops_t, bind_thread),
    .missing_slot = missing_slot,
    .is_of_the_host = true,
};
