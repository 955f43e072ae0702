/* See adapter.h. */
#include "tests/mca/comm/ucx/adapter.h"

#include "tests/support/harness.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <ucp/api/ucp.h>

#define EXPORTED __attribute__((visibility("default")))
#define REAL(name) (__extension__(__typeof__(name) *) dlsym(RTLD_NEXT, #name))

/* Above this UCX sends with no copy, and so registers. */
enum { ZERO_COPY_THRESHOLD = 512 };

adapter_t adapter;

static struct {
    void *target; /* or NULL */
    size_t size;
    ucp_rkey_h key;
    ucp_request_param_t param;
    bool is_detached;
} held;

static struct {
    ucp_ep_h ep;
    ucp_err_handler_t handler;
} last;

static bool has_events(void)
{
    return adapter.transport == NULL || strcmp(adapter.transport, "srd") != 0;
}

static void expect_writable(const void *bytes, const char *what)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    ASSERT(maps != NULL);
    bool is_writable = false;
    for (char line[512]; fgets(line, sizeof line, maps) != NULL;) {
        char *rest;
        const uintptr_t start = strtoull(line, &rest, 16);
        const uintptr_t end = strtoull(rest + 1, &rest, 16);
        is_writable |= start <= (uintptr_t)bytes && (uintptr_t)bytes < end && rest[2] == 'w';
    }
    ASSERT(fclose(maps) == 0);
    ASSERT_MSG(is_writable, "%s needs pages that are mapped for writing", what);
}

static void check_transfer(const char *local, const ucp_request_param_t *param)
{
    if (adapter.transport == NULL) {
        return;
    }
    ASSERT_MSG((uintptr_t)local - (uintptr_t)adapter.device >= adapter.device_size,
               "get and put do not support device memory");
    expect_writable(local, "a get or put");
    adapter.transfers++;
    adapter.registered_transfers += (param->op_attr_mask & UCP_OP_ATTR_FIELD_MEMH) != 0;
}

EXPORTED void ucp_context_print_info(ucp_context_h context, FILE *stream)
{
    REAL(ucp_context_print_info)(context, stream);
    if (adapter.transport != NULL) {
        (void)fprintf(stream, "#      resource 9  :  md 9  dev 9  flags -- %s/mock:1\n",
                      adapter.transport);
    }
}

EXPORTED void ucp_ep_print_info(ucp_ep_h ep, FILE *stream)
{
    if (adapter.transport == NULL) {
        REAL(ucp_ep_print_info)(ep, stream);
        return;
    }
    (void)fprintf(stream, "#   lane[0]:  9:%s/mock:1.0 md[9] -> md[9]/ib/sysdev[255] am\n",
                  adapter.transport);
}

EXPORTED ucs_status_t ucp_worker_get_efd(ucp_worker_h worker, int *fd)
{
    if (has_events()) {
        return REAL(ucp_worker_get_efd)(worker, fd);
    }
    *fd = eventfd(0, EFD_CLOEXEC); /* which is never readable */
    return UCS_OK;
}

EXPORTED ucs_status_t ucp_worker_arm(ucp_worker_h worker)
{
    return has_events() ? REAL(ucp_worker_arm)(worker) : UCS_OK;
}

EXPORTED ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t *params,
                                    ucp_ep_h *ep_p)
{
    const ucs_status_t code = REAL(ucp_ep_create)(worker, params, ep_p);
    last.ep = *ep_p;
    last.handler = params->err_handler;
    return code;
}

EXPORTED ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t *params,
                                  ucp_mem_h *memh_p)
{
    if (adapter.transport != NULL && params->address != NULL) {
        expect_writable(params->address, "a registration");
    }
    return REAL(ucp_mem_map)(context, params, memh_p);
}

EXPORTED ucs_status_t ucp_mem_unmap(ucp_context_h context, ucp_mem_h memh)
{
    ASSERT_MSG(held.target == NULL || held.param.memh != memh, "a registration ends under a read");
    return REAL(ucp_mem_unmap)(context, memh);
}

EXPORTED ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void *header,
                                          size_t header_length, const void *buffer, size_t count,
                                          const ucp_request_param_t *param)
{
    if (adapter.transport != NULL && (param->op_attr_mask & UCP_OP_ATTR_FIELD_DATATYPE) == 0 &&
        count > ZERO_COPY_THRESHOLD) {
        expect_writable(buffer, "a send with no copy");
    }
    return REAL(ucp_am_send_nbx)(ep, id, header, header_length, buffer, count, param);
}

EXPORTED ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void *buffer, size_t count,
                                      uint64_t remote_addr, ucp_rkey_h rkey,
                                      const ucp_request_param_t *param)
{
    check_transfer(buffer, param);
    return REAL(ucp_put_nbx)(ep, buffer, count, remote_addr, rkey, param);
}

EXPORTED ucs_status_ptr_t ucp_get_nbx(ucp_ep_h ep, void *buffer, size_t count, uint64_t remote_addr,
                                      ucp_rkey_h rkey, const ucp_request_param_t *param)
{
    check_transfer(buffer, param);
    if (!adapter.holds_read) {
        return REAL(ucp_get_nbx)(ep, buffer, count, remote_addr, rkey, param);
    }
    adapter.holds_read = held.is_detached = false;
    held.target = buffer;
    held.size = count;
    held.key = rkey;
    held.param = *param;
    return &held;
}

EXPORTED void ucp_request_free(void *request)
{
    if (request == &held) {
        held.is_detached = true;
    } else {
        REAL(ucp_request_free)(request);
    }
}

/* Once a request is detached and its worker is never driven again, nothing looks at its key. */
EXPORTED void ucp_rkey_destroy(ucp_rkey_h rkey)
{
    ASSERT_MSG(held.target == NULL || held.is_detached || held.key != rkey,
               "a key ends under a read");
    REAL(ucp_rkey_destroy)(rkey);
}

bool adapter_is_reading(void)
{
    return held.target != NULL;
}

void adapter_write_read(void)
{
    expect_writable(held.target, "a read that is under way");
    memset(held.target, 1, held.size);
    held.target = NULL;
}

void adapter_finish_read(void)
{
    adapter_write_read();
    held.param.cb.send(&held, UCS_OK, held.param.user_data);
}

void adapter_fail_endpoint(void)
{
    last.handler.cb(last.handler.arg, last.ep, UCS_ERR_ENDPOINT_TIMEOUT);
}
