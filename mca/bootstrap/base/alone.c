/* Rank 0 of 1: keys are kept in a list, and a fence has nobody to wait for. */
#include "mca/bootstrap/base/alone.h"

#include "opal/util/util.h"

#include <stdlib.h>

typedef struct entry {
    struct entry *older;
    char key[FARO_BOOTSTRAP_MAX_KEY + 1];
    size_t size;
    char value[];
} entry_t;

typedef struct store {
    entry_t *newest;
} store_t;

static faro_status_t alone_init(faro_plugin_t *plugin, faro_bootstrap_t *bootstrap,
                                faro_bootstrap_info_t *info, void **module)
{
    (void)plugin;
    (void)bootstrap;
    store_t *store = calloc(1, sizeof *store);
    if (store == NULL) {
        return faro_fail_no_memory("a bootstrap");
    }
    info->size = 1;
    *module = store;
    return FARO_OK;
}

static void alone_finalize(void *module)
{
    store_t *store = module;
    while (store->newest != NULL) {
        entry_t *entry = store->newest;
        store->newest = entry->older;
        free(entry);
    }
    free(store);
}

static faro_status_t alone_put(void *module, const char *key, const void *value, size_t size)
{
    store_t *store = module;
    entry_t *entry = size <= SIZE_MAX - sizeof *entry ? malloc(sizeof *entry + size) : NULL;
    if (entry == NULL) {
        return faro_fail_no_memory("a bootstrap value");
    }
    entry->older = store->newest;
    entry->size = size;
    memcpy(entry->key, key, strlen(key) + 1);
    faro_copy(entry->value, value, size);
    store->newest = entry;
    return FARO_OK;
}

static faro_status_t alone_get(void *module, int peer, const char *key, const void **value,
                               size_t *size)
{
    (void)peer;
    const store_t *store = module;
    for (const entry_t *entry = store->newest; entry != NULL; entry = entry->older) {
        if (strcmp(entry->key, key) == 0) {
            *value = entry->value;
            *size = entry->size;
            return FARO_OK;
        }
    }
    return FARO_ERR_NOT_FOUND;
}

static faro_status_t alone_fence(void *module)
{
    (void)module;
    return FARO_OK;
}

const faro_bootstrap_ops_t faro_bootstrap_alone_ops = {
    .struct_size = sizeof(faro_bootstrap_ops_t),
    .init = alone_init,
    .finalize = alone_finalize,
    .put = alone_put,
    .get = alone_get,
    .fence_start = alone_fence,
    .fence_test = alone_fence,
};
