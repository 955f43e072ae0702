/* The types of one engine: how long they live, and their twins in the component's own module. */
#include "mca/comm/base/datatype/tree.h"
#include "opal/progress/loop.h"
#include "opal/util/util.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>

struct faro_datatypes {
    faro_loop_t *loop;
    faro_datatype_ops_t ops; /* all zero if the component has none */
    void *module;

    pthread_mutex_t lock; /* for the lists; no other lock is taken under it */
    faro_link_t live;
    /* Freed, but with a handle that waits for a thread that may enter the module. */
    faro_link_t retired;
};

faro_status_t faro_datatypes_create(faro_loop_t *loop, const faro_datatype_ops_t *ops, void *module,
                                    faro_datatypes_t **datatypes)
{
    faro_datatype_ops_t full = {0};
    if (ops != NULL) {
        faro_copy_sized(&full, sizeof full, ops);
        if (full.create == NULL || full.destroy == NULL || full.pack == NULL ||
            full.unpack == NULL) {
            return faro_fail(FARO_ERR_PLUGIN,
                             "its datatype module lacks one of create, destroy, pack and unpack");
        }
    }
    faro_datatypes_t *store = malloc(sizeof *store);
    if (store == NULL) {
        return faro_fail_no_memory("the datatypes");
    }
    *store = (faro_datatypes_t){
        .loop = loop, .ops = full, .module = module, .lock = PTHREAD_MUTEX_INITIALIZER};
    faro_list_init(&store->live);
    faro_list_init(&store->retired);
    *datatypes = store;
    return FARO_OK;
}

static faro_datatype_t *take_first(faro_datatypes_t *store, faro_link_t *list)
{
    pthread_mutex_lock(&store->lock);
    faro_link_t *link = faro_list_pop_front(list);
    pthread_mutex_unlock(&store->lock);
    return link != NULL ? FARO_CONTAINER_OF(link, faro_datatype_t, link) : NULL;
}

static void free_all(faro_datatypes_t *store, faro_link_t *list)
{
    for (faro_datatype_t *type; (type = take_first(store, list)) != NULL;) {
        if (type->handle != NULL) {
            store->ops.destroy(store->module, type->handle);
        }
        free(type);
    }
}

void faro_datatypes_destroy(faro_datatypes_t *datatypes)
{
    if (datatypes != NULL) {
        free_all(datatypes, &datatypes->retired);
        free_all(datatypes, &datatypes->live);
        pthread_mutex_destroy(&datatypes->lock);
        free(datatypes);
    }
}

void faro_datatypes_add(faro_datatypes_t *datatypes, faro_datatype_t *type)
{
    type->owner = datatypes;
    atomic_init(&type->references, 1);
    for (size_t i = 0; i < type->num_blocks; i++) {
        faro_datatype_retain(type->blocks[i].element);
    }
    pthread_mutex_lock(&datatypes->lock);
    faro_list_push_back(&datatypes->live, &type->link);
    pthread_mutex_unlock(&datatypes->lock);
}

bool faro_datatype_is_of(const faro_datatype_t *type, const faro_datatypes_t *datatypes)
{
    return type->owner == NULL || type->owner == datatypes;
}

void faro_datatype_retain(faro_datatype_t *type)
{
    if (type->owner != NULL) {
        atomic_fetch_add_explicit(&type->references, 1, memory_order_relaxed);
    }
}

void faro_datatype_release(faro_datatype_t *type)
{
    if (type == NULL || type->owner == NULL ||
        atomic_fetch_sub_explicit(&type->references, 1, memory_order_acq_rel) > 1) {
        return;
    }
    for (size_t i = 0; i < type->num_blocks; i++) {
        faro_datatype_release(type->blocks[i].element);
    }
    faro_datatypes_t *store = type->owner;
    pthread_mutex_lock(&store->lock);
    faro_list_remove(&type->link);
    if (type->handle != NULL) {
        faro_list_push_back(&store->retired, &type->link);
    } else {
        free(type);
    }
    pthread_mutex_unlock(&store->lock);
}

static faro_status_t create_handle(faro_datatype_t *type)
{
    assert(type->num_blocks > 0); /* a type with no data is never packed, nor kept in a block */
    faro_layout_block_t *blocks = calloc(type->num_blocks, sizeof *blocks);
    if (blocks == NULL) {
        return faro_fail_no_memory("a datatype's layout");
    }
    for (size_t i = 0; i < type->num_blocks; i++) {
        const faro_type_block_t *block = &type->blocks[i];
        blocks[i] = (faro_layout_block_t){.displacement = block->displacement,
                                          .length = block->length,
                                          .element = block->element->handle,
                                          .scalar = block->element->scalar};
    }
    const faro_layout_t layout = {.struct_size = sizeof layout,
                                  .blocks = blocks,
                                  .num_blocks = type->num_blocks,
                                  .repeats = type->repeats,
                                  .stride = type->stride,
                                  .lower_bound = type->lower_bound,
                                  .extent = type->extent,
                                  .size = type->size};
    const faro_status_t status =
        type->owner->ops.create(type->owner->module, &layout, &type->handle);
    free(blocks);
    return status;
}

static faro_status_t ensure_handle(faro_datatype_t *type)
{
    if (type->owner == NULL || type->handle != NULL) {
        return FARO_OK;
    }
    faro_status_t status = type->is_declined ? FARO_ERR_NOT_SUPPORTED : FARO_OK;
    for (size_t i = 0; i < type->num_blocks && status == FARO_OK; i++) {
        status = ensure_handle(type->blocks[i].element);
    }
    if (status == FARO_OK) {
        status = create_handle(type);
    }
    type->is_declined = status == FARO_ERR_NOT_SUPPORTED;
    return status;
}

/* On FARO_OK the type has a handle, and the caller holds the loop's lock. */
static faro_status_t enter_module(const faro_datatype_t *type)
{
    faro_datatypes_t *store = type->owner;
    if (store == NULL || store->ops.create == NULL || faro_datatype_is_run(type) ||
        !faro_loop_may_enter(store->loop)) {
        return FARO_ERR_NOT_SUPPORTED;
    }
    faro_loop_lock(store->loop);
    free_all(store, &store->retired);
    /* The handle is a cache: the type stays what the caller knows it as. */
    const faro_status_t status = ensure_handle((faro_datatype_t *)(uintptr_t)type);
    if (status != FARO_OK) {
        faro_loop_unlock(store->loop);
    }
    return status;
}

faro_status_t faro_datatype_module_pack(const faro_datatype_t *type, const void *source,
                                        size_t count, void *packed)
{
    faro_status_t status = enter_module(type);
    if (status == FARO_OK) {
        const faro_datatypes_t *store = type->owner;
        status =
            store->ops.pack(store->module, type->handle, source, count, packed, count * type->size);
        faro_loop_unlock(store->loop);
    }
    return status;
}

faro_status_t faro_datatype_module_unpack(const faro_datatype_t *type, const void *packed,
                                          void *target, size_t count)
{
    faro_status_t status = enter_module(type);
    if (status == FARO_OK) {
        const faro_datatypes_t *store = type->owner;
        status = store->ops.unpack(store->module, type->handle, packed, count * type->size, target,
                                   count);
        faro_loop_unlock(store->loop);
    }
    return status;
}
