/* A search tree of origins. */
#include "shuffler/table/receive/origins.h"

#include <search.h>
#include <stdlib.h>

typedef struct origin_entry {
    faro_origin_t origin;
    size_t count;
    faro_table_batch_t *dictionaries[];
} entry_t;

static int compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(faro_origin_t));
}

faro_status_t faro_origins_find(faro_origins_t *origins, faro_origin_t origin, size_t count,
                                faro_table_batch_t ***dictionaries)
{
    entry_t *const *found = tfind(&origin, &origins->tree, compare);
    if (found != NULL) {
        *dictionaries = (*found)->dictionaries;
        return FARO_OK;
    }
    entry_t *entry = calloc(1, sizeof *entry + count * sizeof entry->dictionaries[0]);
    if (entry == NULL) {
        return faro_fail_no_memory("a table's dictionaries");
    }
    entry->origin = origin;
    entry->count = count;
    if (tsearch(entry, &origins->tree, compare) == NULL) {
        free(entry);
        return faro_fail_no_memory("a table's dictionaries");
    }
    *dictionaries = entry->dictionaries;
    return FARO_OK;
}

static void free_entry(void *node)
{
    entry_t *entry = node;
    for (size_t i = 0; i < entry->count; i++) {
        faro_table_batch_release(entry->dictionaries[i]);
    }
    free(entry);
}

void faro_origins_cleanup(faro_origins_t *origins)
{
    tdestroy(origins->tree, free_entry);
}
