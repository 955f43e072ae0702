/*
 * A libfabric.so.1 that stands in front of the real one, and makes its provider as strict as an
 * RDMA adapter's: every local buffer must be registered with the right access (FI_MR_LOCAL), each
 * registration must be bound to the endpoint (FI_MR_ENDPOINT), and they run out. It aborts on a
 * breach. It serves one domain at a time.
 */
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))
#define REAL(name) (__extension__(__typeof__(name) *) find(#name))

enum { MOST_REGISTRATIONS = 12 };

typedef struct strict_mr {
    struct fid_mr mr;
    struct fid_mr *real;
    const char *start;
    size_t size;
    uint64_t access;
    bool is_bound;
    bool is_enabled;
} strict_mr_t;

/* The real tables, and the copies of them that have our functions. */
static struct {
    struct fi_ops_fabric fabric;
    struct fi_ops domain_fid;
    struct fi_ops_domain domain;
    struct fi_ops_mr mr;
    struct fi_ops_msg msg;
    struct fi_ops_rma rma;
} real, ours;

static int registrations;

static void demand(bool holds, const char *breach)
{
    if (!holds) {
        (void)fprintf(stderr, "strict provider: %s\n", breach);
        abort();
    }
}

static void *find(const char *name)
{
    void *library =
        dlopen(FARO_OFI_LIBDIR "/libfabric.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    demand(library != NULL, "cannot load libfabric");
    return dlsym(library, name);
}

static int close_mr(struct fid *fid)
{
    const int code = fi_close(&((strict_mr_t *)fid)->real->fid);
    free(fid);
    registrations--;
    return code;
}

static int bind_mr(struct fid *fid, struct fid *endpoint, uint64_t flags)
{
    ((strict_mr_t *)fid)->is_bound = endpoint->fclass == FI_CLASS_EP && flags == 0;
    return 0;
}

static int control_mr(struct fid *fid, int command, void *arg)
{
    (void)arg;
    strict_mr_t *mr = (strict_mr_t *)fid;
    mr->is_enabled = command == FI_ENABLE && mr->is_bound;
    return 0;
}

static int register_memory(struct fid *domain, const void *start, size_t size, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
                           void *context)
{
    static struct fi_ops ops = {
        .size = sizeof ops, .close = close_mr, .bind = bind_mr, .control = control_mr};
    if (registrations == MOST_REGISTRATIONS) {
        return -FI_ENOSPC;
    }
    struct fid_mr *made;
    const int code = real.mr.reg(domain, start, size, access, offset, key, flags, &made, context);
    if (code != 0) {
        return code;
    }
    strict_mr_t *mr = malloc(sizeof *mr);
    demand(mr != NULL, "out of memory");
    *mr = (strict_mr_t){
        .mr = {.fid = {.fclass = FI_CLASS_MR, .ops = &ops}, .mem_desc = mr, .key = made->key},
        .real = made,
        .start = start,
        .size = size,
        .access = access};
    registrations++;
    *result = &mr->mr;
    return 0;
}

static void check(void *descriptor, const char *start, size_t size, uint64_t access)
{
    const strict_mr_t *mr = descriptor;
    demand(mr != NULL && mr->is_enabled, "a local buffer has no enabled registration");
    demand(start >= mr->start && start + size <= mr->start + mr->size && (mr->access & access) != 0,
           "a local buffer's registration does not allow the operation");
}

static ssize_t receive(struct fid_ep *ep, void *start, size_t size, void *descriptor,
                       fi_addr_t source, void *context)
{
    check(descriptor, start, size, FI_RECV);
    return real.msg.recv(ep, start, size, NULL, source, context);
}

static ssize_t send_message(struct fid_ep *ep, const struct fi_msg *message, uint64_t flags)
{
    check(message->desc[0], message->msg_iov->iov_base, message->msg_iov->iov_len, FI_SEND);
    struct fi_msg plain = *message;
    plain.desc = NULL;
    return real.msg.sendmsg(ep, &plain, flags);
}

static struct fi_msg_rma checked(const struct fi_msg_rma *message, uint64_t access)
{
    check(message->desc[0], message->msg_iov->iov_base, message->msg_iov->iov_len, access);
    struct fi_msg_rma plain = *message;
    plain.desc = NULL;
    return plain;
}

static ssize_t read_message(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags)
{
    const struct fi_msg_rma plain = checked(message, FI_READ);
    return real.rma.readmsg(ep, &plain, flags);
}

static ssize_t write_message(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags)
{
    const struct fi_msg_rma plain = checked(message, FI_WRITE);
    return real.rma.writemsg(ep, &plain, flags);
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
                         void *context)
{
    const int code = real.domain.endpoint(domain, info, ep, context);
    if (code == 0) {
        ours.msg = real.msg = *(*ep)->msg;
        ours.rma = real.rma = *(*ep)->rma;
        ours.msg.recv = receive;
        ours.msg.sendmsg = send_message;
        ours.rma.readmsg = read_message;
        ours.rma.writemsg = write_message;
        (*ep)->msg = &ours.msg;
        (*ep)->rma = &ours.rma;
        /* Only now, so that the real provider does not see them. */
        info->domain_attr->mr_mode |= FI_MR_LOCAL | FI_MR_ENDPOINT;
    }
    return code;
}

static int close_domain(struct fid *domain)
{
    demand(registrations == 0, "a registration outlives its domain");
    return real.domain_fid.close(domain);
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                       void *context)
{
    const int code = real.fabric.domain(fabric, info, domain, context);
    if (code == 0) {
        ours.domain_fid = real.domain_fid = *(*domain)->fid.ops;
        ours.domain = real.domain = *(*domain)->ops;
        ours.mr = real.mr = *(*domain)->mr;
        ours.domain_fid.close = close_domain;
        ours.domain.endpoint = open_endpoint;
        ours.mr.reg = register_memory;
        (*domain)->fid.ops = &ours.domain_fid;
        (*domain)->ops = &ours.domain;
        (*domain)->mr = &ours.mr;
    }
    return code;
}

EXPORTED int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
    const int code = REAL(fi_fabric)(attr, fabric, context);
    if (code == 0) {
        ours.fabric = real.fabric = *(*fabric)->ops;
        ours.fabric.domain = open_domain;
        (*fabric)->ops = &ours.fabric;
    }
    return code;
}

EXPORTED int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                        const struct fi_info *hints, struct fi_info **info)
{
    const int modes = FI_MR_LOCAL | FI_MR_ENDPOINT;
    demand((hints->domain_attr->mr_mode & modes) == modes, "the hints rule out such a provider");
    (void)fputs("strict provider: in use\n", stderr);
    return REAL(fi_getinfo)(version, node, service, flags, hints, info);
}

EXPORTED struct fi_info *fi_dupinfo(const struct fi_info *info)
{
    return REAL(fi_dupinfo)(info);
}

EXPORTED void fi_freeinfo(struct fi_info *info)
{
    REAL(fi_freeinfo)(info);
}

EXPORTED const char *fi_strerror(int errnum)
{
    return REAL(fi_strerror)(errnum);
}
