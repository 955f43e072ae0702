/* One writer's way from batches to messages. A large batch is cut into rounds that fit the memory
 * limit; small ones are first staged, that is, copied together until they make a round. */
#ifndef FARO_SHUFFLER_TABLE_SEND_SENDER_H
#define FARO_SHUFFLER_TABLE_SEND_SENDER_H

#include "shuffler/table/rule/rule.h"
#include "shuffler/table/send/outlet.h"

typedef struct faro_sender faro_sender_t;

/* The outlet is copied. `num_senders` counts those of the shuffler, which share its memory; it and
 * the rule must outlive the sender. */
faro_status_t faro_sender_create(const faro_outlet_t *outlet, const faro_rule_t *rule,
                                 atomic_size_t *num_senders, faro_sender_t **sender);
/* Drops what is staged. NULL is ignored. */
void faro_sender_destroy(faro_sender_t *sender);

/* It may take the batch, by clearing its `release`. After a failure the shuffle must be failed. */
faro_status_t faro_sender_insert(faro_sender_t *sender, struct ArrowArray *batch,
                                 const uint32_t *supplied);

/* Sends what is staged. */
faro_status_t faro_sender_flush(faro_sender_t *sender);

#endif
