/*
 * Pools of the engine's entries. An entry is recycled, and freed only with its pool, so it can be
 * named to a peer by an id that is checked when it comes back. The caller serialises.
 */
#ifndef FARO_MCA_COMM_POOL_H
#define FARO_MCA_COMM_POOL_H

#include "opal/util/list.h"

/* The first member of every entry. */
typedef struct faro_record {
    faro_link_t link; /* the taker's to use */
    uint64_t id;      /* how often it has been taken, above its index */
    bool taken;
} faro_entry_t;

typedef struct faro_record_pool {
    size_t entry_size;
    faro_entry_t **entries;
    size_t count;
    size_t capacity;
    size_t taken;
    faro_link_t spare;
} faro_entry_pool_t;

void faro_entries_init(faro_entry_pool_t *pool, size_t entry_size);
void faro_entries_destroy(faro_entry_pool_t *pool);

/* NULL if there is no memory. All but the faro_entry_t is left as it was. */
void *faro_entries_take(faro_entry_pool_t *pool);
/* Takes the entry off whatever list it is on. */
void faro_entries_give(faro_entry_pool_t *pool, faro_entry_t *entry);

/* NULL unless the entry with this id, which may be any number, is still taken. */
void *faro_entries_find(const faro_entry_pool_t *pool, uint64_t id);
/* The first taken entry from `*cursor` on, which starts at 0, or NULL. */
void *faro_entries_next(const faro_entry_pool_t *pool, size_t *cursor);

#endif
