/* A reader's state, shared by the files that implement it. */
#ifndef FARO_SHUFFLER_READER_STATE_H
#define FARO_SHUFFLER_READER_STATE_H

#include "shuffler/device/delivery.h"
#include "shuffler/read/join.h"
#include "shuffler/store/cursor.h"

struct faro_reader {
    faro_reader_head_t head;
    /* A scattered run is two stretches, since its last records have no later ones to prefetch. */
    size_t left_in_tail;

    const faro_services_t *services;
    faro_cursor_t *cursor;
    faro_held_run_t held; /* it has no body between runs */
    /* Whether there is a last message, which lies in `join` or else in `held`. */
    bool has_message;
    faro_join_t join;

    /* A run whose payloads cannot be given as they lie is read to its end first, into this. */
    faro_delivery_t delivery;
};

#endif
