/* Waiting until every rank has heard which devices the others have taken. */
#ifndef FARO_TESTS_NOTICES_H
#define FARO_TESTS_NOTICES_H

#include "tests/support/harness.h"

enum { NOTICES_TAG = 1 };

static inline void count_message(comm_engine_t *engine, const faro_am_t *message, void *count)
{
    (void)engine;
    (void)message;
    ++*(int *)count;
}

/* Collective. A turn of the loop sends this rank's notices, and a message to each rank follows
 * them. */
static inline void hear_all_notices(faro_context_t *ctx)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    int count = 0;
    ASSERT_OK(engine->tag_register(engine, NOTICES_TAG, count_message, &count));
    (void)faro_progress(ctx);
    for (int rank = 0; rank < faro_size(ctx); rank++) {
        ASSERT_OK(engine->send(engine, rank, NOTICES_TAG, NULL, 0, NULL, 0, NULL, NULL));
    }
    while (count < faro_size(ctx)) {
        (void)faro_progress(ctx);
        test_sleep_ms(1);
    }
    ASSERT_OK(engine->tag_unregister(engine, NOTICES_TAG));
}

#endif
