/*
 * Pools of the engine's records. A record is recycled, and freed only with its pool, so it can be
 * named to a peer by an id that is checked when it comes back. The caller serialises.
 */
#ifndef FARO_MCA_COMM_POOL_H
#define FARO_MCA_COMM_POOL_H

#include "opal/util/list.h"

/* The first member of every record. */
typedef struct faro_record {
    faro_link_t link; /* the taker's to use */
    uint64_t id;      /* how often it has been taken, above its index */
    bool taken;
} faro_record_t;

typedef struct faro_record_pool {
    size_t record_size;
    faro_record_t **records;
    size_t count;
    size_t capacity;
    size_t taken;
    faro_link_t spare;
} faro_record_pool_t;

void faro_records_init(faro_record_pool_t *pool, size_t record_size);
void faro_records_destroy(faro_record_pool_t *pool);

/* NULL if there is no memory. All but the faro_record_t is left as it was. */
void *faro_records_take(faro_record_pool_t *pool);
/* Takes the record off whatever list it is on. */
void faro_records_give(faro_record_pool_t *pool, faro_record_t *record);

/* NULL unless the record with this id, which may be any number, is still taken. */
void *faro_records_find(const faro_record_pool_t *pool, uint64_t id);
/* The first taken record from `*cursor` on, which starts at 0, or NULL. */
void *faro_records_next(const faro_record_pool_t *pool, size_t *cursor);

#endif
