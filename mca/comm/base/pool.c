/* Pools of recycled entries with checked ids. */
#include "mca/comm/base/pool.h"

#include <stdlib.h>

#define GENERATION (UINT64_C(1) << 32)

void faro_entries_init(faro_entry_pool_t *pool, size_t entry_size)
{
    *pool = (faro_entry_pool_t){.entry_size = entry_size};
    faro_list_init(&pool->spare);
}

void faro_entries_destroy(faro_entry_pool_t *pool)
{
    for (size_t i = 0; i < pool->count; i++) {
        free(pool->entries[i]);
    }
    free(pool->entries);
}

FARO_SLOW_PATH static faro_entry_t *grow(faro_entry_pool_t *pool)
{
    if (pool->count == pool->capacity) {
        const size_t capacity = faro_max(16, 2 * pool->capacity);
        faro_entry_t **entries =
            capacity <= GENERATION ? realloc(pool->entries, capacity * sizeof *entries) : NULL;
        if (entries == NULL) {
            return NULL;
        }
        pool->entries = entries;
        pool->capacity = capacity;
    }
    faro_entry_t *entry = calloc(1, pool->entry_size);
    if (entry != NULL) {
        faro_list_init(&entry->link);
        entry->id = pool->count;
        pool->entries[pool->count++] = entry;
    }
    return entry;
}

void *faro_entries_take(faro_entry_pool_t *pool)
{
    faro_link_t *link = faro_list_pop_front(&pool->spare);
    faro_entry_t *entry = link != NULL ? FARO_CONTAINER_OF(link, faro_entry_t, link) : grow(pool);
    if (entry != NULL) {
        entry->id += GENERATION;
        entry->taken = true;
        pool->taken++;
    }
    return entry;
}

void faro_entries_give(faro_entry_pool_t *pool, faro_entry_t *entry)
{
    entry->taken = false;
    pool->taken--;
    faro_list_remove(&entry->link);
    faro_list_insert_after(&pool->spare, &entry->link); /* the warmest is taken first */
}

void *faro_entries_find(const faro_entry_pool_t *pool, uint64_t id)
{
    const uint64_t index = id % GENERATION;
    if (index >= pool->count) {
        return NULL;
    }
    faro_entry_t *entry = pool->entries[index];
    return entry->taken && entry->id == id ? entry : NULL;
}

void *faro_entries_next(const faro_entry_pool_t *pool, size_t *cursor)
{
    while (*cursor < pool->count) {
        faro_entry_t *entry = pool->entries[(*cursor)++];
        if (entry->taken) {
            return entry;
        }
    }
    return NULL;
}
