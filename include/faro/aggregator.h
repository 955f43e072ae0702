/*
 * The aggregator: ranks push small items of one size to each other, and consume them as they come.
 *
 *     create -> push ... -> end_round -> push ... -> end_round -> ... -> destroy
 *
 * Every item arrives exactly once, in its round, and those of one source in order. One thread uses
 * an aggregator at a time. A call that is refused for its arguments or for the aggregator's state
 * changes nothing. Any other failure fails the aggregator on every rank, with the rank and the
 * cause in the message; the context stays usable.
 */
#ifndef FARO_AGGREGATOR_H
#define FARO_AGGREGATOR_H

#include <faro/context.h>

FARO_BEGIN_DECLS

typedef struct faro_aggregator faro_aggregator_t;

/* Takes `count` items, at least one, that `source` pushed to this rank. They lie back to back from
 * a 16-byte boundary, and are valid during the call only.
 *
 * It runs on the thread that uses the aggregator, only inside `push` and `end_round`. It may push:
 * such items belong to the next round. Any result but FARO_OK fails the aggregator; describe it
 * with faro_fail. */
typedef faro_status_t (*faro_items_fn)(int source, const void *items, size_t count, void *arg);

/* Start from FARO_AGGREGATOR_OPTIONS_INIT. */
typedef struct faro_aggregator_options {
    size_t struct_size;

    /* Items for one rank leave once they fill a block, or when the round ends. This bounds the
     * blocks, which always hold at least one item. 0 leaves their size to the library. */
    size_t max_block_size;
} faro_aggregator_options_t;

#define FARO_AGGREGATOR_OPTIONS_INIT FARO_STRUCT_INIT(faro_aggregator_options_t)

/* Every rank creates the aggregator with the same id and item size; creation waits for nobody.
 * Aggregators share their ids with shufflers, and reuse them in the same way. `options` may be
 * NULL. FARO_ERR_LIMIT if an item for each rank would take more than an eighth of memory_limit. */
FARO_API faro_status_t faro_aggregator_create(faro_context_t *ctx, uint32_t op_id, size_t item_size,
                                              faro_items_fn on_items, void *arg,
                                              const faro_aggregator_options_t *options,
                                              faro_aggregator_t **aggregator);

/* Copies item i to ranks[i]. It delivers what has arrived from time to time, and always if `count`
 * is 0; `on_items` must not change the two arrays meanwhile. It waits for a slow rank for as long
 * as that keeps consuming, and otherwise spills. Inside `on_items` it neither waits nor delivers.
 */
FARO_API faro_status_t faro_aggregator_push(faro_aggregator_t *aggregator, const void *items,
                                            const int *ranks, size_t count);

/* Collective. Returns once every rank has been given all its items of the round, and begins the
 * next. `total` (or NULL) is how many items all ranks pushed in the round. */
FARO_API faro_status_t faro_aggregator_end_round(faro_aggregator_t *aggregator, uint64_t *total);

/* Frees the aggregator, and never waits for a peer. Rounds that have ended on this rank end on all.
 * The round that has begun is cancelled, with what was pushed into it. NULL is ignored. */
FARO_API faro_status_t faro_aggregator_destroy(faro_aggregator_t *aggregator);

FARO_END_DECLS

#endif
