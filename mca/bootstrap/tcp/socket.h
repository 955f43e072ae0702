/* Sockets that never block, and that a child process does not inherit, even without an exec. If it
 * did, the others would not see this process die, and a ticket's port would outlive the ticket. */
#ifndef FARO_BOOTSTRAP_TCP_SOCKET_H
#define FARO_BOOTSTRAP_TCP_SOCKET_H

#include "wire.h"

/* It must stay at its address while it is open. */
typedef struct faro_tcp_socket {
    int fd; /* -1 if it is closed */
    struct faro_tcp_socket *previous;
    struct faro_tcp_socket *next;
} faro_tcp_socket_t;

/* Listens on `*address`, at a port that the system picks and that is written there. */
faro_status_t faro_tcp_socket_listen(faro_tcp_socket_t *self, faro_tcp_address_t *address);
/* The same, on the first address of the name `host` that belongs to this host. */
faro_status_t faro_tcp_socket_listen_by_name(faro_tcp_socket_t *self, const char *host,
                                             faro_tcp_address_t *address);

/* Starts to connect. Most failures show only in a later send or receive. */
faro_status_t faro_tcp_socket_connect(faro_tcp_socket_t *self, const faro_tcp_address_t *address);

/* FARO_ERR_AGAIN if nobody is there, and FARO_ERR_LIMIT if there is no descriptor for them. */
faro_status_t faro_tcp_socket_accept(faro_tcp_socket_t *self, const faro_tcp_socket_t *listener);

/* The address of this end. */
faro_status_t faro_tcp_socket_address(const faro_tcp_socket_t *self, faro_tcp_address_t *address);

/* Closing twice is harmless. */
void faro_tcp_socket_close(faro_tcp_socket_t *self);

#endif
