/* Handles: a region packed for a peer, and a peer's region unpacked here. */
#include "mca/comm/base/message.h"
#include "mca/comm/base/rma/registration.h"

#include <assert.h>

typedef struct packed {
    faro_handle_t handle;
    uint64_t key[FARO_COMM_MAX_KEY / sizeof(uint64_t)];
} packed_t;

static_assert(sizeof(packed_t) <= FARO_COMM_MAX_HANDLE, "programs rely on this");

static size_t packed_size(const faro_handle_t *handle)
{
    return sizeof *handle + faro_align_up(handle->key_size, sizeof(uint64_t));
}

static uint64_t check_of(const void *packed, size_t size)
{
    const size_t skipped = sizeof(uint64_t);
    return faro_wire_hash(size, (const char *)packed + skipped, size - skipped);
}

size_t faro_handle_max_size(const faro_comm_base_t *base)
{
    size_t key_size = base->ops.mem_pack != NULL ? FARO_COMM_MAX_KEY : 0;
    if (base->ops.max_key_size > 0) {
        key_size = faro_min(key_size, base->ops.max_key_size);
    }
    return packed_size(&(faro_handle_t){.key_size = (uint16_t)key_size});
}

/* With no key, peers reach the region by packets. */
static faro_status_t add_key(faro_comm_base_t *base, faro_region_t *region, packed_t *packed)
{
    if (faro_registration_acquire(base, region) != FARO_OK) {
        return FARO_OK;
    }
    const size_t room = base->attributes.max_handle_size - sizeof packed->handle;
    size_t key_size = room;
    const faro_status_t status =
        base->ops.mem_pack(base->module, region->registration, packed->key, &key_size);
    if (status != FARO_OK) {
        return status == FARO_ERR_NOT_SUPPORTED ? FARO_OK : status;
    }
    if (key_size > room) {
        return faro_fail(FARO_ERR_PLUGIN, "%s packed a key of %zu bytes; the most is %zu",
                         base->attributes.component, key_size, room);
    }
    memset((char *)packed->key + key_size, 0, faro_align_up(key_size, sizeof(uint64_t)) - key_size);
    packed->handle.key_size = (uint16_t)key_size;
    packed->handle.has_key = region->has_given_key = true;
    return FARO_OK;
}

static faro_status_t pack(faro_comm_base_t *base, const faro_region_t *region, packed_t *packed)
{
    const faro_status_t status = faro_region_check(base, region);
    if (status != FARO_OK) {
        return status;
    }
    packed->handle = (faro_handle_t){.region = region->entry.id,
                                     .address = (uintptr_t)region->address,
                                     .size = region->size,
                                     .owner = base->rank,
                                     .flags = (uint8_t)faro_region_flags(region)};
    if (!base->turn.may_enter) {
        return FARO_OK;
    }
    return add_key(base, faro_entries_find(&base->rma.regions, region->entry.id), packed);
}

static faro_status_t mem_pack(comm_engine_t *engine, const faro_region_t *region, size_t capacity,
                              void *handle, size_t *handle_size)
{
    if ((handle == NULL && capacity > 0) || handle_size == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the place for the handle or its size is NULL");
    }
    packed_t packed;
    faro_comm_base_t *base = faro_comm_enter(engine);
    const faro_status_t status = faro_comm_leave(base, pack(base, region, &packed));
    if (status != FARO_OK) {
        return status;
    }
    const size_t size = packed_size(&packed.handle);
    if (handle == NULL) {
        *handle_size = size;
        return FARO_OK;
    }
    if (size > capacity) {
        return faro_fail(FARO_ERR_INVALID, "a handle of %zu bytes does not fit in %zu", size,
                         capacity);
    }
    packed.handle.check = check_of(&packed, size);
    memcpy(handle, &packed, size);
    *handle_size = size;
    return FARO_OK;
}

static faro_status_t decode(const void *packed, size_t size, int peer, faro_handle_t *handle)
{
    if (packed == NULL || size < sizeof *handle || size > sizeof(packed_t)) {
        return faro_fail(FARO_ERR_CORRUPT, "%zu bytes from rank %d are no handle", size, peer);
    }
    memcpy(handle, packed, sizeof *handle);
    if (size != packed_size(handle) || handle->check != check_of(packed, size) ||
        handle->size > FARO_WIRE_MAX_SIZE) {
        return faro_fail(FARO_ERR_CORRUPT, "the handle from rank %d is damaged", peer);
    }
    if (handle->owner != peer) {
        return faro_fail(FARO_ERR_INVALID, "the handle is for a region of rank %d, not of rank %d",
                         handle->owner, peer);
    }
    return FARO_OK;
}

/* The component unpacks its key later, if a transfer needs it. */
static faro_status_t unpack(faro_comm_base_t *base, int peer, const void *packed, size_t size,
                            faro_remote_t **remote)
{
    faro_handle_t handle;
    faro_status_t status = faro_message_check_peer(base, peer);
    if (status == FARO_OK) {
        status = decode(packed, size, peer, &handle);
    }
    if (status != FARO_OK) {
        return status;
    }
    faro_remote_t *added = faro_entries_take(&base->rma.remotes);
    if (added == NULL) {
        return faro_fail_no_memory("a remote region");
    }
    added->handle = handle;
    added->handle.flags &= FARO_WIRE_STAGED | FARO_WIRE_DEVICE;
    added->held = true;
    added->unpacked = false;
    added->users = 1;
    faro_copy(added->key, (const char *)packed + sizeof handle, handle.key_size);
    *remote = added;
    return FARO_OK;
}

static faro_status_t mem_unpack(comm_engine_t *engine, int peer, const void *handle,
                                size_t handle_size, faro_remote_t **remote)
{
    if (remote == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the place for the remote region is NULL");
    }
    faro_comm_base_t *base = faro_comm_enter(engine);
    return faro_comm_leave(base, unpack(base, peer, handle, handle_size, remote));
}

static size_t remote_size(comm_engine_t *engine, const faro_remote_t *remote)
{
    (void)engine;
    return remote != NULL ? remote->handle.size : 0;
}

void faro_remote_free(faro_comm_base_t *base, faro_remote_t *remote)
{
    if (remote->unpacked) {
        base->ops.remote_release(base->module, remote->remote_key);
    }
    faro_entries_give(&base->rma.remotes, &remote->entry);
}

void faro_remote_release(faro_comm_base_t *base, faro_remote_t *remote)
{
    if (--remote->users > 0) {
        return;
    }
    if (base->turn.may_enter || !remote->unpacked) {
        faro_remote_free(base, remote);
    } else {
        faro_list_push_back(&base->rma.retired_remotes, &remote->entry.link);
        base->turn.wake_on_leave = true;
    }
}

static void remote_release(comm_engine_t *engine, faro_remote_t *remote)
{
    faro_comm_base_t *base = faro_comm_enter(engine);
    if (remote != NULL && remote->held) {
        remote->held = false;
        faro_remote_release(base, remote);
    }
    (void)faro_comm_leave(base, FARO_OK);
}

void faro_handle_slots(comm_engine_t *table)
{
    table->mem_pack = mem_pack;
    table->mem_unpack = mem_unpack;
    table->remote_size = remote_size;
    table->remote_release = remote_release;
}
