/* Pools of recycled records with checked ids. */
#include "mca/comm/base/pool.h"

#include <stdlib.h>

#define GENERATION (UINT64_C(1) << 32)

void faro_records_init(faro_record_pool_t *pool, size_t record_size)
{
    *pool = (faro_record_pool_t){.record_size = record_size};
    faro_list_init(&pool->spare);
}

void faro_records_destroy(faro_record_pool_t *pool)
{
    for (size_t i = 0; i < pool->count; i++) {
        free(pool->records[i]);
    }
    free(pool->records);
}

FARO_SLOW_PATH static faro_record_t *grow(faro_record_pool_t *pool)
{
    if (pool->count == pool->capacity) {
        const size_t capacity = faro_max(16, 2 * pool->capacity);
        faro_record_t **records =
            capacity <= GENERATION ? realloc(pool->records, capacity * sizeof *records) : NULL;
        if (records == NULL) {
            return NULL;
        }
        pool->records = records;
        pool->capacity = capacity;
    }
    faro_record_t *record = calloc(1, pool->record_size);
    if (record != NULL) {
        faro_list_init(&record->link);
        record->id = pool->count;
        pool->records[pool->count++] = record;
    }
    return record;
}

void *faro_records_take(faro_record_pool_t *pool)
{
    faro_link_t *link = faro_list_pop_front(&pool->spare);
    faro_record_t *record =
        link != NULL ? FARO_CONTAINER_OF(link, faro_record_t, link) : grow(pool);
    if (record != NULL) {
        record->id += GENERATION;
        record->taken = true;
        pool->taken++;
    }
    return record;
}

void faro_records_give(faro_record_pool_t *pool, faro_record_t *record)
{
    record->taken = false;
    pool->taken--;
    faro_list_remove(&record->link);
    faro_list_insert_after(&pool->spare, &record->link); /* the warmest is taken first */
}

void *faro_records_find(const faro_record_pool_t *pool, uint64_t id)
{
    const uint64_t index = id % GENERATION;
    if (index >= pool->count) {
        return NULL;
    }
    faro_record_t *record = pool->records[index];
    return record->taken && record->id == id ? record : NULL;
}

void *faro_records_next(const faro_record_pool_t *pool, size_t *cursor)
{
    while (*cursor < pool->count) {
        faro_record_t *record = pool->records[(*cursor)++];
        if (record->taken) {
            return record;
        }
    }
    return NULL;
}
