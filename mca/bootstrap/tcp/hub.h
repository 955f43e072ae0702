/*
 * A listener and a set of connections that carry frames. A ticket has one, and so has each rank.
 *
 * Whoever connects is a stranger until its hello shows the ticket's secret. The owner hears nothing
 * of strangers. They are dropped if they say anything else or stay silent, and the oldest goes when
 * there are too many.
 *
 * One thread uses a hub at a time, but any may call faro_tcp_hub_wake.
 */
#ifndef FARO_BOOTSTRAP_TCP_HUB_H
#define FARO_BOOTSTRAP_TCP_HUB_H

#include "socket.h"

#include <poll.h>
#include <pthread.h>

typedef struct faro_tcp_connection faro_tcp_connection_t;

/* They run only inside faro_tcp_hub_turn. A connection goes by the rank at its other end. */
typedef struct faro_tcp_handlers {
    /* A hello has the secret. On a failure the caller is told the reason, and turned away. */
    faro_status_t (*admit)(void *owner, faro_tcp_connection_t *connection,
                           const faro_tcp_hello_t *hello);
    /* The frame is valid during the call. False if it is out of place, which ends the connection.
     */
    bool (*receive)(void *owner, int rank, const faro_tcp_frame_t *frame);
    /* The connection has ended, and must not be used again. This thread's message says how. */
    void (*lose)(void *owner, int rank);
} faro_tcp_handlers_t;

typedef struct faro_tcp_hub {
    const faro_tcp_ticket_t *ticket;
    const faro_tcp_handlers_t *handlers;
    void *owner;
    /* The owner opens it, and may close it. */
    faro_tcp_socket_t listener;

    int wake_fd;
    int64_t accept_after_ms;
    faro_tcp_connection_t **connections; /* oldest first */
    struct pollfd *polled;
    size_t count;
    size_t capacity;
} faro_tcp_hub_t;

/* Clean up after a failure too. */
faro_status_t faro_tcp_hub_init(faro_tcp_hub_t *hub, const faro_tcp_ticket_t *ticket,
                                const faro_tcp_handlers_t *handlers, void *owner);
void faro_tcp_hub_cleanup(faro_tcp_hub_t *hub);

int64_t faro_tcp_now_ms(void);

/* Waits for something to do, at most until `deadline_ms`, and does it. */
faro_status_t faro_tcp_hub_turn(faro_tcp_hub_t *hub, int64_t deadline_ms);
/* Ends the wait of this turn, or of the next. */
void faro_tcp_hub_wake(const faro_tcp_hub_t *hub);
/* Hangs up on everyone, and waits briefly until they have what was sent. */
void faro_tcp_hub_drain(faro_tcp_hub_t *hub);

/* `local`, unless it is NULL, gets the address of this end. */
faro_status_t faro_tcp_hub_connect(faro_tcp_hub_t *hub, const faro_tcp_address_t *address, int rank,
                                   faro_tcp_address_t *local, faro_tcp_connection_t **connection);

/* These three ignore NULL. A send copies the body; if it fails, the connection is lost. */
void faro_tcp_send(faro_tcp_connection_t *connection, faro_tcp_frame_type_t type, const void *body,
                   size_t size);
void faro_tcp_send_failure(faro_tcp_connection_t *connection, const faro_failure_t *failure);
/* What was sent still leaves. The owner hears no more of the connection, and must not use it. */
void faro_tcp_hang_up(faro_tcp_connection_t *connection);

/* Starts a thread that takes none of the program's signals. */
faro_status_t faro_tcp_start_thread(void *(*run)(void *arg), void *arg, pthread_t *thread);

#endif
