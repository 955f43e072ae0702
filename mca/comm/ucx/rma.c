/*
 * Registration, keys, get and put, where they are really one-sided.
 *
 * With no RDMA device, UCX reaches only memory that it has allocated, and only on this host. It
 * would emulate the rest with small copies and no check of the address, so that is declined, and
 * the base sends it as rendezvous packets. So is a GPU's memory, which UCX supports fully only in
 * active messages, and read-only memory, which it cannot register.
 */
#include "request.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_IDLE_KEYS = 64 };

/* It comes before UCX's key, to recognise a registration that we have unpacked before. */
typedef struct key_prefix {
    uint64_t serial;
    uint64_t address;
    uint64_t size;
} key_prefix_t;

typedef struct registration {
    ucp_mem_h handle;
    key_prefix_t prefix;
    void *packed;
    size_t packed_size;
} registration_t;

struct faro_ucx_key {
    faro_ucx_key_t *older;
    ucp_rkey_h handle;
    unsigned users;
    int peer;
    key_prefix_t prefix;
    char *mapping; /* of the whole region into this process, or NULL */
};

bool faro_ucx_may_use_rma(const faro_ucx_t *ucx)
{
    return ucx->config.rma != FARO_UCX_RMA_NEVER && (ucx->features & UCP_FEATURE_RMA) != 0;
}

void faro_ucx_mem_unregister(void *module, void *handle)
{
    faro_ucx_t *ucx = module;
    registration_t *registration = handle;
    if (registration->packed != NULL) {
        ucp_rkey_buffer_release(registration->packed);
    }
    const ucs_status_t code = ucp_mem_unmap(ucx->context, registration->handle);
    if (code != UCS_OK) {
        faro_plugin_log(ucx->plugin, FARO_LOG_WARNING, "ucp_mem_unmap failed: %s",
                        ucs_status_string(code));
    }
    ucx->num_registrations--;
    free(registration);
}

static faro_status_t make_key(faro_ucx_t *ucx, registration_t *registration, void **address)
{
    ucp_mem_attr_t attributes = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    ucs_status_t code = ucp_mem_query(registration->handle, &attributes);
    if (code != UCS_OK) {
        return faro_ucx_fail(code, "ucp_mem_query");
    }
    code = ucp_rkey_pack(ucx->context, registration->handle, &registration->packed,
                         &registration->packed_size);
    if (code != UCS_OK) {
        registration->packed = NULL;
        return faro_ucx_fail(code, "ucp_rkey_pack");
    }
    if (registration->packed_size > FARO_COMM_MAX_KEY - sizeof(key_prefix_t)) {
        return FARO_ERR_NOT_SUPPORTED;
    }
    if (*address == NULL) {
        *address = attributes.address;
    }
    registration->prefix.serial = ucx->next_serial++;
    registration->prefix.address = (uintptr_t)*address;
    return FARO_OK;
}

/* Allocates, if `*address` is NULL. */
static faro_status_t map(faro_ucx_t *ucx, void **address, size_t size, void **result)
{
    registration_t *registration = calloc(1, sizeof *registration);
    if (registration == NULL) {
        return faro_fail_no_memory("a registration");
    }
    const ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                       UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                       UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                         .address = *address,
                                         .length = size,
                                         .flags = *address == NULL ? UCP_MEM_MAP_ALLOCATE : 0};
    const ucs_status_t code = ucp_mem_map(ucx->context, &params, &registration->handle);
    if (code != UCS_OK) {
        free(registration);
        const faro_status_t status = faro_ucx_fail(code, "ucp_mem_map");
        return faro_fail_while(status, "cannot register %zu bytes", size);
    }
    ucx->num_registrations++;
    registration->prefix.size = size;
    const faro_status_t status = make_key(ucx, registration, address);
    if (status != FARO_OK) {
        faro_ucx_mem_unregister(ucx, registration);
        return status;
    }
    *result = registration;
    return FARO_OK;
}

faro_status_t faro_ucx_mem_register(void *module, void *address, size_t size,
                                    faro_memory_kind_t kind, void **registration)
{
    faro_ucx_t *ucx = module;
    const bool is_wanted = ucx->has_rdma || ucx->config.rma == FARO_UCX_RMA_ALWAYS;
    if (!is_wanted || !faro_ucx_may_use_rma(ucx) || size == 0 || kind == FARO_MEMORY_DEVICE ||
        !faro_ucx_is_writable(address, size)) {
        return FARO_ERR_NOT_SUPPORTED;
    }
    return map(ucx, &address, size, registration);
}

faro_status_t faro_ucx_mem_allocate(void *module, size_t size, void **address, void **registration)
{
    faro_ucx_t *ucx = module;
    if (!faro_ucx_may_use_rma(ucx) || size == 0) {
        return FARO_ERR_NOT_SUPPORTED;
    }
    void *allocated = NULL;
    const faro_status_t status = map(ucx, &allocated, size, registration);
    if (status == FARO_OK) {
        *address = allocated;
    }
    return status;
}

faro_status_t faro_ucx_mem_pack(void *module, void *handle, void *key, size_t *key_size)
{
    (void)module;
    const registration_t *registration = handle;
    memcpy(key, &registration->prefix, sizeof(key_prefix_t));
    memcpy((char *)key + sizeof(key_prefix_t), registration->packed, registration->packed_size);
    *key_size = sizeof(key_prefix_t) + registration->packed_size;
    return FARO_OK;
}

static void destroy_keys(faro_ucx_key_t *key)
{
    while (key != NULL) {
        faro_ucx_key_t *older = key->older;
        ucp_rkey_destroy(key->handle);
        free(key);
        key = older;
    }
}

static faro_ucx_key_t *take_idle_key(faro_ucx_t *ucx, int peer, uint64_t serial)
{
    for (faro_ucx_key_t **link = &ucx->idle_keys; *link != NULL; link = &(*link)->older) {
        faro_ucx_key_t *key = *link;
        if (key->peer == peer && key->prefix.serial == serial) {
            *link = key->older;
            key->older = NULL;
            key->users = 1;
            return key;
        }
    }
    return NULL;
}

static faro_status_t unpack(faro_ucx_t *ucx, int peer, const key_prefix_t *prefix,
                            const void *packed, void **result)
{
    faro_ucx_key_t *key = malloc(sizeof *key);
    if (key == NULL) {
        return faro_fail_no_memory("a remote key");
    }
    *key = (faro_ucx_key_t){.users = 1, .peer = peer, .prefix = *prefix};
    const ucs_status_t code = ucp_ep_rkey_unpack(ucx->peers[peer].ep, packed, &key->handle);
    if (code != UCS_OK) {
        free(key);
        faro_plugin_log(ucx->plugin, FARO_LOG_DETAIL, "cannot unpack a key of rank %d: %s", peer,
                        ucs_status_string(code));
        return FARO_ERR_NOT_SUPPORTED;
    }
    void *mapping;
    if (ucp_rkey_ptr(key->handle, prefix->address, &mapping) == UCS_OK) {
        key->mapping = mapping;
    }
    if (key->mapping == NULL && !faro_ucx_has(&ucx->peers[peer], FARO_UCX_RDMA) &&
        ucx->config.rma != FARO_UCX_RMA_ALWAYS) {
        destroy_keys(key);
        return FARO_ERR_NOT_SUPPORTED;
    }
    *result = key;
    return FARO_OK;
}

faro_status_t faro_ucx_mem_unpack(void *module, int peer, const void *key, size_t key_size,
                                  void **remote_key)
{
    faro_ucx_t *ucx = module;
    if (!faro_ucx_may_use_rma(ucx) || ucx->peers[peer].is_lost) {
        return FARO_ERR_NOT_SUPPORTED;
    }
    const faro_status_t status =
        ucx->peers[peer].is_open ? FARO_OK : faro_ucx_open(&ucx->peers[peer]);
    if (status != FARO_OK) {
        return status;
    }
    key_prefix_t prefix;
    if (key_size <= sizeof prefix) {
        return faro_fail(FARO_ERR_CORRUPT, "a key of rank %d has only %zu bytes", peer, key_size);
    }
    memcpy(&prefix, key, sizeof prefix);
    faro_ucx_key_t *known = take_idle_key(ucx, peer, prefix.serial);
    if (known != NULL) {
        *remote_key = known;
        return FARO_OK;
    }
    return unpack(ucx, peer, &prefix, (const char *)key + sizeof prefix, remote_key);
}

/* Mapping a peer's segment again would cost system calls and page faults, so the latest mappings
 * are kept. They are bounded, since they keep alive memory that the peer may have freed. */
void faro_ucx_remote_release(void *module, void *remote_key)
{
    faro_ucx_t *ucx = module;
    faro_ucx_key_t *key = remote_key;
    if (--key->users > 0) {
        return;
    }
    size_t room = ucx->config.key_cache_size;
    if (key->mapping == NULL || key->prefix.size > room) {
        destroy_keys(key);
        return;
    }
    key->older = ucx->idle_keys;
    ucx->idle_keys = key;

    faro_ucx_key_t **link = &ucx->idle_keys;
    for (int kept = 0; kept < MAX_IDLE_KEYS && *link != NULL && (*link)->prefix.size <= room;
         kept++) {
        room -= (*link)->prefix.size;
        link = &(*link)->older;
    }
    destroy_keys(*link);
    *link = NULL;
}

void faro_ucx_drop_idle_keys(faro_ucx_t *ucx)
{
    destroy_keys(ucx->idle_keys);
    ucx->idle_keys = NULL;
}

/* It saves UCX a look into its own cache. */
void faro_ucx_use_registration(const faro_ucx_peer_t *peer, const void *registration,
                               ucp_request_param_t *param)
{
#if UCP_API_VERSION >= UCP_VERSION(1, 13)
    if (registration != NULL && faro_ucx_has(peer, FARO_UCX_PINS)) {
        param->op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
        param->memh = ((const registration_t *)registration)->handle;
    }
#else
    (void)peer, (void)registration, (void)param;
#endif
}

/* ucp_put_nbx ends when its source may be reused; the data is at the target only after a flush. */
static ucs_status_ptr_t put_and_flush(const faro_ucx_peer_t *peer, const faro_rma_t *rma,
                                      ucp_rkey_h key, const ucp_request_param_t *param)
{
    ucp_request_param_t no_callback = {.op_attr_mask = 0};
    faro_ucx_use_registration(peer, rma->local_registration, &no_callback);
    ucs_status_ptr_t result = ucp_put_nbx(peer->ep, rma->local_address, rma->size,
                                          rma->remote_address, key, &no_callback);
    if (UCS_PTR_IS_ERR(result)) {
        return result;
    }
    if (result != NULL) {
        ucp_request_free(result);
    }
    return ucp_ep_flush_nbx(peer->ep, param);
}

/* UCX would make the same copy, but in pieces of one segment. */
static void copy_in_place(faro_ucx_request_kind_t kind, const faro_rma_t *rma)
{
    const faro_ucx_key_t *key = rma->remote_key;
    char *remote = key->mapping + (rma->remote_address - key->prefix.address);
    if (kind == FARO_UCX_PUT) {
        memcpy(remote, rma->local_address, rma->size);
    } else {
        memcpy(rma->local_address, remote, rma->size);
    }
}

static faro_status_t transfer(faro_ucx_t *ucx, faro_ucx_request_kind_t kind, const faro_rma_t *rma,
                              faro_comm_op_t *op)
{
    faro_ucx_peer_t *peer = &ucx->peers[rma->peer];
    faro_ucx_key_t *key = rma->remote_key;
    /* UCX would register what we have declined to. */
    const bool is_unfit = key->mapping == NULL && faro_ucx_has(peer, FARO_UCX_PINS) &&
                          rma->local_registration == NULL;
    if (is_unfit || rma->local_kind == FARO_MEMORY_DEVICE) {
        return FARO_ERR_NOT_SUPPORTED;
    }
    faro_ucx_request_t *request;
    const faro_status_t status = faro_ucx_request_get(peer, kind, op, &request);
    if (status != FARO_OK) {
        return status;
    }
    if (key->mapping != NULL) {
        copy_in_place(kind, rma);
        return faro_ucx_request_track(request, NULL);
    }
    request->key = key;
    key->users++;
    ucp_request_param_t param = faro_ucx_request_param(request);
    if (kind == FARO_UCX_PUT) {
        return faro_ucx_request_track(request, put_and_flush(peer, rma, key->handle, &param));
    }
    faro_ucx_use_registration(peer, rma->local_registration, &param);
    return faro_ucx_request_track(request, ucp_get_nbx(peer->ep, rma->local_address, rma->size,
                                                       rma->remote_address, key->handle, &param));
}

faro_status_t faro_ucx_get(void *module, const faro_rma_t *rma, faro_comm_op_t *op)
{
    return transfer(module, FARO_UCX_GET, rma, op);
}

faro_status_t faro_ucx_put(void *module, const faro_rma_t *rma, faro_comm_op_t *op)
{
    return transfer(module, FARO_UCX_PUT, rma, op);
}
