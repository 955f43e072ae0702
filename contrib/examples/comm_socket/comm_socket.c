/*
 * comm/socket: a whole transport for Faro, on Unix-domain sockets, for the ranks of one Linux host.
 *
 * Each pair of ranks shares a SOCK_SEQPACKET connection, which carries a packet as one record:
 *
 *     | size of the header, 8 bytes | header | data |
 *
 * No call on a socket blocks. When one is full, `send` says "try again" and the base queues the
 * packet while `progress` goes on reading, so ranks that flood each other cannot deadlock.
 */
#include <faro/comm_plugin.h>

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    MAX_DATA = 64 * 1024, /* a record must fit in a socket's buffer, which is 208 KiB by default */
    BATCH = 64,           /* the most packets in one `progress` */
    SOCKET_TYPE = SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC
};

typedef struct module {
    faro_comm_base_t *base;
    faro_bootstrap_t *bootstrap;
    int rank;
    int size;
    int epoll;
    struct {
        uint64_t header_size;
        char bytes[FARO_COMM_MAX_PACKET_HEADER + MAX_DATA];
    } record;
    int sockets[]; /* by rank, or -1 */
} module_t;

/* Moving packets */

/* An iovec has no const form. */
static struct iovec part(const void *bytes, size_t size)
{
    return (struct iovec){(void *)(uintptr_t)bytes, size};
}

static faro_status_t socket_send(void *module, const faro_packet_t *packet, faro_comm_op_t *op)
{
    module_t *self = module;
    uint64_t header_size = packet->header_size;
    struct iovec parts[] = {part(&header_size, sizeof header_size),
                            part(packet->header, packet->header_size),
                            part(packet->data, packet->data_size)};
    struct msghdr record = {.msg_iov = parts, .msg_iovlen = 3};

    if (sendmsg(self->sockets[packet->peer], &record, MSG_NOSIGNAL) < 0) {
        return errno == EAGAIN || errno == ENOBUFS
                   ? FARO_ERR_AGAIN
                   : faro_fail_errno(errno, "comm/socket cannot send to rank %d", packet->peer);
    }
    if (op != NULL) {
        faro_comm_complete(op, FARO_OK); /* the kernel has its own copy */
    }
    return FARO_OK;
}

static void receive_from(module_t *self, int peer)
{
    ssize_t length = recv(self->sockets[peer], &self->record, sizeof self->record, 0);
    if (length < 0 && errno == EAGAIN) {
        return;
    }

    ssize_t body_size = length - (ssize_t)sizeof self->record.header_size;
    size_t header_size = self->record.header_size;
    if (body_size < 0 || header_size > (size_t)body_size) {
        epoll_ctl(self->epoll, EPOLL_CTL_DEL, self->sockets[peer], NULL);
        faro_comm_peer_lost(self->base, peer,
                            length <= 0 ? "its socket was closed" : "it sent a damaged record");
        return;
    }
    faro_comm_deliver(self->base, peer, self->record.bytes, header_size,
                      self->record.bytes + header_size, (size_t)body_size - header_size);
}

static unsigned socket_progress(void *module)
{
    module_t *self = module;
    struct epoll_event ready[BATCH];
    int count = epoll_wait(self->epoll, ready, BATCH, 0);

    for (int i = 0; i < count; i++) {
        receive_from(self, (int)ready[i].data.u32);
    }
    return count > 0 ? (unsigned)count : 0;
}

/* Wiring up */

/* Anyone on the host can dial an abstract address, so both ends ask the kernel who is there. */
static bool is_same_user(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

/* An address that starts with a zero byte is abstract: it is no file, and goes with its socket. */
static faro_status_t listen_and_publish(module_t *self, int listener)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "\0faro-"};

    if (getrandom(address.sun_path + 6, 16, 0) != 16 ||
        bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, SOMAXCONN) != 0) {
        return faro_fail_errno(errno, "comm/socket cannot listen");
    }
    faro_status_t status = faro_bootstrap_put(self->bootstrap, "socket", &address, sizeof address);
    return status == FARO_OK ? faro_bootstrap_fence(self->bootstrap) : status;
}

static faro_status_t dial(module_t *self, int peer)
{
    const void *address;
    size_t size;
    faro_status_t status = faro_bootstrap_get(self->bootstrap, peer, "socket", &address, &size);
    if (status != FARO_OK) {
        return status;
    }

    int fd = self->sockets[peer] = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *)address, (socklen_t)size) != 0) {
        return faro_fail_errno(errno, "comm/socket cannot reach rank %d on this host", peer);
    }
    if (!is_same_user(fd)) {
        return faro_fail(FARO_ERR_TRANSPORT, "comm/socket: rank %d is another user's", peer);
    }
    if (send(fd, &self->rank, sizeof self->rank, MSG_NOSIGNAL) < 0) {
        return faro_fail_errno(errno, "comm/socket cannot greet rank %d", peer);
    }
    return FARO_OK;
}

/* Every higher rank has dialled and said its number by now. Other callers are hung up on. */
static faro_status_t answer_higher_ranks(module_t *self, int listener)
{
    for (int missing = self->size - 1 - self->rank; missing > 0;) {
        int peer;
        int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            return faro_fail_errno(errno, "comm/socket lacks %d of its connections", missing);
        }
        if (is_same_user(fd) && recv(fd, &peer, sizeof peer, 0) == sizeof peer &&
            peer > self->rank && peer < self->size && self->sockets[peer] < 0) {
            self->sockets[peer] = fd;
            missing--;
        } else {
            close(fd);
        }
    }
    return FARO_OK;
}

static faro_status_t connect_all(module_t *self)
{
    int listener = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (listener < 0) {
        return faro_fail_errno(errno, "comm/socket cannot make a socket");
    }

    faro_status_t status = listen_and_publish(self, listener);
    /* Each rank starts with a different peer. */
    for (int peer = self->rank - 1; peer >= 0 && status == FARO_OK; peer--) {
        status = dial(self, peer);
    }
    if (status == FARO_OK) {
        status = faro_bootstrap_fence(self->bootstrap);
    }
    if (status == FARO_OK) {
        status = answer_higher_ranks(self, listener);
    }
    close(listener);
    return status;
}

static faro_status_t watch_all(module_t *self)
{
    self->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (self->epoll < 0) {
        return faro_fail_errno(errno, "comm/socket cannot make an epoll instance");
    }
    for (int peer = 0; peer < self->size; peer++) {
        struct epoll_event event = {.events = EPOLLIN, .data.u32 = (uint32_t)peer};
        if (peer != self->rank &&
            epoll_ctl(self->epoll, EPOLL_CTL_ADD, self->sockets[peer], &event) != 0) {
            return faro_fail_errno(errno, "comm/socket cannot watch rank %d", peer);
        }
    }
    return FARO_OK;
}

/* Life */

static faro_status_t socket_finalize(void *module, bool orderly)
{
    module_t *self = module;
    /* A peer that is still in `progress` would take a closed socket for a lost rank. */
    faro_status_t status = orderly ? faro_bootstrap_fence(self->bootstrap) : FARO_OK;

    for (int peer = 0; peer < self->size; peer++) {
        if (self->sockets[peer] >= 0) {
            close(self->sockets[peer]);
        }
    }
    if (self->epoll >= 0) {
        close(self->epoll);
    }
    faro_bootstrap_close(self->bootstrap);
    free(self);
    return status;
}

static faro_status_t socket_init(faro_plugin_t *plugin, faro_comm_base_t *base,
                                 faro_comm_info_t *info, void **module)
{
    faro_bootstrap_t *bootstrap;
    faro_status_t status = faro_bootstrap_open(plugin, &bootstrap);
    if (status != FARO_OK) {
        return status;
    }

    int size = faro_bootstrap_size(bootstrap);
    module_t *self = calloc(1, sizeof *self + (size_t)size * sizeof *self->sockets);
    if (self == NULL) {
        faro_bootstrap_close(bootstrap);
        return faro_fail_no_memory("comm/socket");
    }
    self->base = base;
    self->bootstrap = bootstrap;
    self->rank = faro_bootstrap_rank(bootstrap);
    self->size = size;
    self->epoll = -1;
    for (int peer = 0; peer < size; peer++) {
        self->sockets[peer] = -1;
    }

    status = connect_all(self);
    if (status == FARO_OK) {
        status = watch_all(self);
    }
    if (status != FARO_OK) {
        socket_finalize(self, false);
        return status;
    }

    info->rank = self->rank;
    info->size = size;
    info->max_packet_data = MAX_DATA;
    info->capabilities = FARO_COMM_CAP_SURVIVES;
    info->transports = "unix";
    *module = self;
    return FARO_OK;
}

static faro_status_t socket_query(faro_plugin_t *plugin, int *priority)
{
    (void)priority;
    return faro_bootstrap_query(plugin);
}

static const faro_comm_ops_t socket_ops = {
    .struct_size = sizeof(faro_comm_ops_t),
    .init = socket_init,
    .finalize = socket_finalize,
    .send = socket_send,
    .progress = socket_progress,
};

FARO_API const faro_component_t faro_mca_comm_socket_component = {
    FARO_COMM_COMPONENT, .name = "socket",
    .version = "1.0",    .description = "an example: Unix-domain sockets, on one host",
    .priority = 5, /* below Faro's own, so that having it on the path changes nothing */
    .ops = &socket_ops,  .query = socket_query,
};
