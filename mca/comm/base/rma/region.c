/* This rank's regions. Registering one only takes an entry: the component hears of it later. */
#include "mca/comm/base/rma/region.h"

#include "mca/comm/base/rma/registration.h"

#include <stdlib.h>

enum { ALLOCATION_ALIGNMENT = 64 };

faro_status_t faro_region_add(faro_comm_base_t *base, faro_region_t model, faro_region_t **region)
{
    const faro_status_t status = faro_comm_check_open(base);
    if (status != FARO_OK) {
        return status;
    }
    faro_region_t *added = faro_entries_take(&base->rma.regions);
    if (added == NULL) {
        return faro_fail_no_memory("a region");
    }
    model.entry = added->entry;
    model.type = model.type != NULL ? model.type : faro_datatype_table.scalar(NULL, FARO_BYTE);
    model.access = model.access != 0 ? model.access : FARO_ACCESS_ALL;
    model.registered = true;
    model.users = 1;
    *added = model;
    *region = added;
    return FARO_OK;
}

static faro_status_t check_memory(const void *address, size_t size, faro_region_t *const *region)
{
    if (region == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the place for the region is NULL");
    }
    if ((address == NULL && size > 0) || size > FARO_WIRE_MAX_SIZE) {
        return faro_fail(FARO_ERR_INVALID, "there cannot be a region of %zu bytes at %p", size,
                         address);
    }
    return FARO_OK;
}

static faro_status_t register_bytes(comm_engine_t *engine, faro_region_t model,
                                    faro_region_t **region)
{
    const faro_comm_attributes_t *attributes = &faro_comm_base(engine)->attributes;
    const faro_status_t status = check_memory(model.address, model.size, region);
    if (status != FARO_OK) {
        return status;
    }
    if ((unsigned)model.kind > FARO_MEMORY_DEVICE) {
        return faro_fail(FARO_ERR_INVALID, "%d is no kind of memory", (int)model.kind);
    }
    if (model.kind == FARO_MEMORY_DEVICE &&
        !(attributes->capabilities & FARO_COMM_CAP_DEVICE_MEMORY)) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED, "%s cannot reach device memory",
                         attributes->component);
    }
    model.count = model.size;
    model.contiguous = true;
    faro_comm_base_t *base = faro_comm_enter(engine);
    return faro_comm_leave(base, faro_region_add(base, model, region));
}

static faro_status_t mem_register(comm_engine_t *engine, void *address, size_t size,
                                  faro_memory_kind_t kind, faro_region_t **region)
{
    return register_bytes(engine, (faro_region_t){.address = address, .size = size, .kind = kind},
                          region);
}

faro_status_t faro_comm_register_buffer(comm_engine_t *engine, faro_buffer_t *buffer, size_t size,
                                        unsigned access, faro_region_t **region)
{
    if (buffer == NULL || size > faro_buffer_size(buffer)) {
        return faro_fail(FARO_ERR_INVALID, "the buffer is NULL, or has fewer than %zu bytes", size);
    }
    const faro_region_t model = {.address = faro_buffer_data(buffer),
                                 .size = size,
                                 .kind = faro_buffer_kind(buffer),
                                 .access = access & FARO_ACCESS_ALL,
                                 .buffer = buffer};
    return register_bytes(engine, model, region);
}

static faro_status_t mem_register_typed(comm_engine_t *engine, void *address, size_t count,
                                        faro_datatype_t *type, faro_region_t **region)
{
    faro_region_t model = {.address = address, .count = count, .type = type};
    faro_status_t status = engine->datatypes->packed_size(engine, count, type, &model.size);
    if (status == FARO_OK) {
        status = check_memory(address, model.size, region);
    }
    if (status == FARO_OK && !faro_datatype_is_of(type, faro_comm_datatypes(engine))) {
        status = faro_fail(FARO_ERR_INVALID, "the region's datatype belongs to another engine");
    }
    if (status != FARO_OK) {
        return status;
    }
    model.contiguous = engine->datatypes->is_contiguous(engine, type);

    faro_comm_base_t *base = faro_comm_enter(engine);
    status = faro_region_add(base, model, region);
    if (status == FARO_OK) {
        faro_datatype_retain(type);
    }
    return faro_comm_leave(base, status);
}

static faro_status_t allocate_memory(faro_comm_base_t *base, faro_region_t *region)
{
    void *address = NULL;
    faro_status_t status = FARO_ERR_NOT_SUPPORTED;
    if (base->ops.mem_allocate != NULL && base->turn.may_enter && region->size > 0) {
        status =
            base->ops.mem_allocate(base->module, region->size, &address, &region->registration);
        region->has_registration = status == FARO_OK;
    }
    if (status == FARO_ERR_NOT_SUPPORTED || status == FARO_ERR_AGAIN) {
        const size_t size = faro_align_up(faro_max(region->size, 1), ALLOCATION_ALIGNMENT);
        address = aligned_alloc(ALLOCATION_ALIGNMENT, size);
        region->owns_memory = true;
        status = address != NULL ? FARO_OK : faro_fail_no_memory("a region");
    }
    region->address = address;
    return status;
}

static faro_status_t mem_allocate(comm_engine_t *engine, size_t size, faro_region_t **region)
{
    if (region == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the place for the region is NULL");
    }
    if (size > FARO_WIRE_MAX_SIZE) {
        return faro_fail(FARO_ERR_NO_MEMORY, "out of memory for a region of %zu bytes", size);
    }
    faro_comm_base_t *base = faro_comm_enter(engine);
    faro_region_t *added = NULL;
    faro_status_t status = faro_region_add(
        base, (faro_region_t){.size = size, .count = size, .contiguous = true}, &added);
    if (status != FARO_OK) {
        return faro_comm_leave(base, status);
    }
    status = allocate_memory(base, added);
    if (status == FARO_OK) {
        *region = added;
    } else {
        faro_region_release(base, added);
    }
    return faro_comm_leave(base, status);
}

faro_status_t faro_region_check(const faro_comm_base_t *base, const faro_region_t *region)
{
    if (region == NULL || faro_entries_find(&base->rma.regions, region->entry.id) != region ||
        !region->registered) {
        return faro_fail(FARO_ERR_INVALID, "the region is not registered with this engine");
    }
    return FARO_OK;
}

static void deregister(faro_comm_base_t *base, faro_region_t *region)
{
    if (region->has_registration) {
        faro_registration_release(base, region);
    }
    faro_datatype_release(region->type);
    region->type = NULL;
}

static void region_free(faro_comm_base_t *base, faro_region_t *region)
{
    deregister(base, region);
    if (region->owns_memory) {
        free(region->address);
    }
    if (region->release != NULL) {
        region->release(region->address, region->size, region->release_arg);
    }
    faro_entries_give(&base->rma.regions, &region->entry);
}

void faro_region_release(faro_comm_base_t *base, faro_region_t *region)
{
    if (--region->users > 0) {
        return;
    }
    /* A peer that was given up may live, and be in the middle of a read. It must not get other
     * bytes, so such a buffer is released only at the engine's end. */
    if (region->has_given_key && region->release != NULL && base->losses.count > 0) {
        return;
    }
    if (base->turn.may_enter || !region->has_registration) {
        region_free(base, region);
    } else {
        faro_list_push_back(&base->rma.retired_regions, &region->entry.link);
        base->turn.wake_on_leave = true;
    }
}

faro_status_t faro_comm_unregister_then(comm_engine_t *engine, faro_region_t *region,
                                        faro_release_fn release, void *arg)
{
    faro_comm_base_t *base = faro_comm_enter(engine);
    const faro_status_t status = faro_region_check(base, region);
    if (status == FARO_OK) {
        region->registered = false;
        region->release = release;
        region->release_arg = arg;
        faro_region_release(base, region);
    }
    return faro_comm_leave(base, status);
}

static faro_status_t mem_unregister(comm_engine_t *engine, faro_region_t *region)
{
    return faro_comm_unregister_then(engine, region, NULL, NULL);
}

static faro_status_t mem_query(comm_engine_t *engine, const faro_region_t *region, void **address,
                               size_t *size, size_t *count, faro_datatype_t **type)
{
    faro_comm_base_t *base = faro_comm_enter(engine);
    const faro_status_t status = faro_region_check(base, region);
    if (status != FARO_OK) {
        return faro_comm_leave(base, status);
    }
    if (address != NULL) {
        *address = region->address;
    }
    if (size != NULL) {
        *size = region->size;
    }
    if (count != NULL) {
        *count = region->count;
    }
    if (type != NULL) {
        *type = region->type;
    }
    return faro_comm_leave(base, FARO_OK);
}

faro_refusal_t faro_region_find(const faro_comm_base_t *base, uint64_t id, uint64_t offset,
                                uint64_t size, faro_region_t **region)
{
    faro_region_t *found = faro_entries_find(&base->rma.regions, id);
    if (found == NULL || !found->registered) {
        return FARO_REFUSAL_NO_REGION;
    }
    if (offset > found->size || size > found->size - offset) {
        return FARO_REFUSAL_OUT_OF_BOUNDS;
    }
    *region = found;
    return FARO_REFUSAL_NONE;
}

unsigned faro_region_flags(const faro_region_t *region)
{
    return (region->contiguous ? 0U : FARO_WIRE_STAGED) |
           (region->kind == FARO_MEMORY_DEVICE ? FARO_WIRE_DEVICE : 0U);
}

void faro_region_copy(const faro_region_t *target, size_t target_offset,
                      const faro_region_t *source, size_t source_offset, size_t size)
{
    if (size > 0 && source->contiguous && target->contiguous) {
        memmove(target->address + target_offset, source->address + source_offset, size);
    } else {
        faro_datatype_copy(target->type, target->address, target_offset, source->type,
                           source->address, source_offset, size);
    }
}

void faro_regions_free_retired(faro_comm_base_t *base)
{
    FARO_LIST_FOR_EACH (link, &base->rma.retired_regions) {
        region_free(base, FARO_CONTAINER_OF(link, faro_region_t, entry.link));
    }
    FARO_LIST_FOR_EACH (link, &base->rma.retired_remotes) {
        faro_remote_free(base, FARO_CONTAINER_OF(link, faro_remote_t, entry.link));
    }
}

void faro_regions_deregister(faro_comm_base_t *base, bool has_let_go)
{
    size_t cursor = 0;
    for (faro_remote_t *remote; (remote = faro_entries_next(&base->rma.remotes, &cursor));) {
        if (has_let_go || remote->users <= remote->held) {
            faro_remote_free(base, remote);
        }
    }
    cursor = 0;
    for (faro_region_t *region; (region = faro_entries_next(&base->rma.regions, &cursor));) {
        if (has_let_go || region->users <= region->registered) {
            deregister(base, region);
        }
    }
}

void faro_regions_cleanup(faro_comm_base_t *base)
{
    size_t cursor = 0;
    for (faro_region_t *region; (region = faro_entries_next(&base->rma.regions, &cursor));) {
        region_free(base, region);
    }
    faro_entries_destroy(&base->rma.regions);
    faro_entries_destroy(&base->rma.remotes);
}

void faro_regions_init(faro_comm_rma_t *rma)
{
    faro_entries_init(&rma->regions, sizeof(faro_region_t));
    faro_entries_init(&rma->remotes, sizeof(faro_remote_t));
    faro_list_init(&rma->retired_regions);
    faro_list_init(&rma->retired_remotes);
}

void faro_region_slots(comm_engine_t *table)
{
    table->mem_allocate = mem_allocate;
    table->mem_register = mem_register;
    table->mem_register_typed = mem_register_typed;
    table->mem_unregister = mem_unregister;
    table->mem_query = mem_query;
}
