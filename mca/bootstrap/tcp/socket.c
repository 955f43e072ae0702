/* Opening and closing sockets, and the list of them that a forked child closes. */
#include "socket.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

/* A host that has lost its power or its network closes no connection. The kernels probe each other,
 * so a process that is only busy or stopped is not taken for dead. */
enum { PROBE_AFTER_S = 2, PROBE_INTERVAL_S = 1, SILENCE_MS = 7000 };

typedef union system_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
} system_address_t;

/* Held across a fork, and from the making of a descriptor until it is listed. */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static faro_tcp_socket_t open_sockets = {-1, &open_sockets, &open_sockets};
static pthread_once_t fork_once = PTHREAD_ONCE_INIT;
static int fork_error;

static void lock_list(void)
{
    (void)pthread_mutex_lock(&list_lock);
}

static void unlock_list(void)
{
    (void)pthread_mutex_unlock(&list_lock);
}

static void close_listed(faro_tcp_socket_t *self)
{
    self->previous->next = self->next;
    self->next->previous = self->previous;
    (void)close(self->fd); /* the descriptor is gone whatever it returns */
    self->fd = -1;
}

static void close_all_in_child(void)
{
    while (open_sockets.next != &open_sockets) {
        close_listed(open_sockets.next);
    }
    unlock_list();
}

static void watch_forks(void)
{
    fork_error = pthread_atfork(lock_list, unlock_list, close_all_in_child);
}

/* Takes what socket() or accept4() has returned under the lock. Returns 0, or their errno. */
static int list_and_unlock(faro_tcp_socket_t *self, int fd)
{
    const int error = fd < 0 ? errno : 0;
    self->fd = fd;
    if (fd >= 0) {
        self->previous = &open_sockets;
        self->next = open_sockets.next;
        self->next->previous = open_sockets.next = self;
    }
    unlock_list();
    return error;
}

void faro_tcp_socket_close(faro_tcp_socket_t *self)
{
    if (self->fd >= 0) {
        lock_list();
        close_listed(self);
        unlock_list();
    }
}

static faro_status_t fail_to_open(int error)
{
    if (error == EMFILE || error == ENFILE) {
        return faro_fail(FARO_ERR_LIMIT, "there is no file descriptor left for a socket: raise "
                                         "`ulimit -n`");
    }
    return faro_fail_errno(error, "cannot open a socket");
}

/* A socket from accept() has the options of its listener. */
static bool set_options(int fd)
{
    static const struct {
        int level, name, value;
    } options[] = {{IPPROTO_TCP, TCP_NODELAY, 1},
                   {SOL_SOCKET, SO_KEEPALIVE, 1},
                   {IPPROTO_TCP, TCP_KEEPIDLE, PROBE_AFTER_S},
                   {IPPROTO_TCP, TCP_KEEPINTVL, PROBE_INTERVAL_S},
                   {IPPROTO_TCP, TCP_USER_TIMEOUT, SILENCE_MS}};
    for (size_t i = 0; i < sizeof options / sizeof options[0]; i++) {
        if (setsockopt(fd, options[i].level, options[i].name, &options[i].value, sizeof(int)) !=
            0) {
            return false;
        }
    }
    return true;
}

static faro_status_t open_socket(faro_tcp_socket_t *self, int family)
{
    (void)pthread_once(&fork_once, watch_forks);
    if (fork_error != 0) {
        return faro_fail_errno(fork_error, "cannot register a handler for fork");
    }
    lock_list();
    int error =
        list_and_unlock(self, socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (error == 0 && !set_options(self->fd)) {
        error = errno;
        faro_tcp_socket_close(self);
    }
    return error == 0 ? FARO_OK : fail_to_open(error);
}

static socklen_t to_system(const faro_tcp_address_t *address, system_address_t *system)
{
    if (address->is_ipv6) {
        system->ipv6 =
            (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(address->port)};
        memcpy(&system->ipv6.sin6_addr, address->bytes, sizeof system->ipv6.sin6_addr);
        return sizeof system->ipv6;
    }
    system->ipv4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(address->port)};
    memcpy(&system->ipv4.sin_addr, address->bytes, sizeof system->ipv4.sin_addr);
    return sizeof system->ipv4;
}

static faro_tcp_address_t from_system(const system_address_t *system)
{
    faro_tcp_address_t address = {.is_ipv6 = system->any.sa_family == AF_INET6};
    if (address.is_ipv6) {
        memcpy(address.bytes, &system->ipv6.sin6_addr, sizeof system->ipv6.sin6_addr);
        address.port = ntohs(system->ipv6.sin6_port);
    } else {
        memcpy(address.bytes, &system->ipv4.sin_addr, sizeof system->ipv4.sin_addr);
        address.port = ntohs(system->ipv4.sin_port);
    }
    return address;
}

faro_status_t faro_tcp_socket_address(const faro_tcp_socket_t *self, faro_tcp_address_t *address)
{
    system_address_t system = {0};
    socklen_t size = sizeof system;
    if (getsockname(self->fd, &system.any, &size) != 0) {
        return faro_fail_errno(errno, "cannot read the address of a socket");
    }
    *address = from_system(&system);
    return FARO_OK;
}

faro_status_t faro_tcp_socket_listen(faro_tcp_socket_t *self, faro_tcp_address_t *address)
{
    system_address_t system;
    address->port = 0;
    const socklen_t size = to_system(address, &system);
    faro_status_t status = open_socket(self, system.any.sa_family);
    if (status != FARO_OK) {
        return status;
    }
    status = bind(self->fd, &system.any, size) == 0 && listen(self->fd, SOMAXCONN) == 0
                 ? faro_tcp_socket_address(self, address)
                 : faro_fail_errno(errno, "cannot listen");
    if (status != FARO_OK) {
        faro_tcp_socket_close(self);
    }
    return status;
}

static faro_status_t listen_on_found(faro_tcp_socket_t *self, const struct addrinfo *found,
                                     faro_tcp_address_t *address)
{
    static const faro_tcp_address_t wildcard;
    system_address_t system = {0};
    memcpy(&system, found->ai_addr,
           found->ai_addrlen < sizeof system ? found->ai_addrlen : sizeof system);
    *address = from_system(&system);
    if (memcmp(address->bytes, wildcard.bytes, sizeof wildcard.bytes) == 0) {
        return faro_fail(FARO_ERR_INVALID, "it stands for every address, and the workers need one");
    }
    return faro_tcp_socket_listen(self, address);
}

faro_status_t faro_tcp_socket_listen_by_name(faro_tcp_socket_t *self, const char *host,
                                             faro_tcp_address_t *address)
{
    struct addrinfo *list;
    const int code = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &list);
    if (code != 0) {
        return faro_fail(FARO_ERR_INVALID, "%s", gai_strerror(code));
    }
    faro_status_t status = listen_on_found(self, list, address);
    for (const struct addrinfo *found = list->ai_next; found != NULL && status != FARO_OK;
         found = found->ai_next) {
        status = listen_on_found(self, found, address);
    }
    freeaddrinfo(list);
    return status;
}

faro_status_t faro_tcp_socket_connect(faro_tcp_socket_t *self, const faro_tcp_address_t *address)
{
    system_address_t system;
    const socklen_t size = to_system(address, &system);
    const faro_status_t status = open_socket(self, system.any.sa_family);
    if (status != FARO_OK || connect(self->fd, &system.any, size) == 0 || errno == EINPROGRESS) {
        return status;
    }
    const int error = errno;
    faro_tcp_socket_close(self);
    return faro_fail_errno(error, "cannot connect");
}

faro_status_t faro_tcp_socket_accept(faro_tcp_socket_t *self, const faro_tcp_socket_t *listener)
{
    lock_list();
    const int error =
        list_and_unlock(self, accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM) {
        return fail_to_open(error);
    }
    /* The other errors are those of a connection that has ended while it waited. */
    return error == 0 ? FARO_OK : FARO_ERR_AGAIN;
}
