/*
 * The dictionaries of a writer's latest batch. A whole one goes to a partition once, before the
 * first rows that need it. A pruned one goes before each message, with only the values that it
 * uses.
 */
#ifndef FARO_SHUFFLER_TABLE_SEND_DICTIONARIES_H
#define FARO_SHUFFLER_TABLE_SEND_DICTIONARIES_H

#include "shuffler/table/arrow/builder.h"
#include "shuffler/table/send/outlet.h"

typedef struct faro_dictionaries faro_dictionaries_t;

/* For a schema that has some. The outlet must outlive them. */
faro_status_t faro_dictionaries_create(const faro_outlet_t *outlet,
                                       faro_dictionaries_t **dictionaries);
/* NULL is ignored. */
void faro_dictionaries_destroy(faro_dictionaries_t *dictionaries);

/* Checks the dictionaries of a batch whose shape is sound, and tells whether any differs from the
 * current one. If so, rows that use the current ones must be sent before the next call. */
faro_status_t faro_dictionaries_examine(faro_dictionaries_t *dictionaries,
                                        const struct ArrowArray *batch, bool *differ);

/* Makes those of the batch that was just examined current. It takes the batch, by leaving the
 * caller a copy without its `release`, and keeps it until the next. */
void faro_dictionaries_adopt(faro_dictionaries_t *dictionaries, struct ArrowArray *batch);

bool faro_dictionaries_are_pruned(const faro_dictionaries_t *dictionaries);

/* Sends the whole dictionaries that the partition lacks. */
faro_status_t faro_dictionaries_send_whole(faro_dictionaries_t *dictionaries, uint32_t partition);

/* Sends the pruned dictionaries for the builder's rows, and renumbers its indices to match. */
faro_status_t faro_dictionaries_send_pruned(faro_dictionaries_t *dictionaries, uint32_t partition,
                                            faro_builder_t *rows);

#endif
