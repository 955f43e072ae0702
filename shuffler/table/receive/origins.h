/* The dictionaries that hold for each origin of a streaming shuffle's messages. */
#ifndef FARO_SHUFFLER_TABLE_RECEIVE_ORIGINS_H
#define FARO_SHUFFLER_TABLE_RECEIVE_ORIGINS_H

#include "shuffler/table/receive/batch.h"

/* Messages of one origin keep their order. */
typedef struct faro_origin {
    uint32_t partition;
    int source;
    uint32_t writer;
} faro_origin_t;

/* Zeroed, it is empty. */
typedef struct faro_origins {
    void *tree;
} faro_origins_t;

/* Gives the origin's `count` dictionaries, which are NULL at first. Each holds a reference. */
faro_status_t faro_origins_find(faro_origins_t *origins, faro_origin_t origin, size_t count,
                                faro_table_batch_t ***dictionaries);

void faro_origins_cleanup(faro_origins_t *origins);

#endif
