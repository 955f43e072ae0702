/* The messages of one run, on their way into the kind of memory that a reader wants. */
#ifndef FARO_SHUFFLER_DELIVERY_H
#define FARO_SHUFFLER_DELIVERY_H

#include "opal/stats/meter.h"
#include "opal/util/services.h"

#include <faro/reader.h>

/* It starts as zeros, but for the first four fields. */
typedef struct faro_delivery {
    faro_memory_kind_t kind;
    faro_stream_t stream;
    const faro_services_t *services;
    faro_meter_t *meter;

    /* Where the payloads lie. The reader keeps both; the second may be NULL. */
    faro_buffer_t *body;
    faro_buffer_t *external;

    faro_message_t *messages;
    size_t capacity;
    size_t count;
    size_t given;
    /* The payloads of the messages before this one are in place; some of the latest in `copy`. */
    size_t placed;
    faro_buffer_t *copy;
    bool is_lent; /* the stream may be using the copy and the external payloads */
} faro_delivery_t;

static inline bool faro_delivery_has_more(const faro_delivery_t *delivery)
{
    return delivery->given < delivery->count;
}

/* Makes room in `messages`. The reader fills them in, and then sets `count`, `body` and `external`.
 */
faro_status_t faro_delivery_reserve(faro_delivery_t *delivery, size_t count);
/* After a failure it may be tried again. */
faro_status_t faro_delivery_next(faro_delivery_t *delivery, faro_message_t *message);
/* Before the reader lets go of the run: its memory stays until the stream has passed. */
faro_status_t faro_delivery_end(faro_delivery_t *delivery);
void faro_delivery_cleanup(faro_delivery_t *delivery);

#endif
