/*
 * The thread that serves a ticket. It only helps the ranks to connect to each other:
 *
 *     rank --- HELLO: my rank, and where I listen ---> ticket
 *          <-- PARENT: where to connect -------------        once every rank has said hello
 *          --- LINKED ------------------------------>        once its children have connected
 *          <-- START --------------------------------        once every rank is linked
 *
 * Until START, a rank that fails, leaves or waits too long fails the job, and every rank gets the
 * same FAILURE. After it, they hang up.
 */
#include "tcp.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/random.h>
#include <unistd.h>

enum { MOST_RANKS_NAMED = 16 };

typedef enum stage { ABSENT, WAITING, LINKED } stage_t;

typedef struct worker {
    stage_t stage;
    faro_tcp_connection_t *connection;
    faro_tcp_address_t listener;
} worker_t;

typedef struct server {
    faro_tcp_ticket_t ticket;
    char text[FARO_TCP_TICKET_SIZE];
    pid_t maker;
    pthread_t thread;
    atomic_bool is_stopping;

    /* The rest is the thread's. */
    faro_tcp_hub_t hub;
    int num_present;
    int num_linked;
    /* When the first rank runs out of patience, and how much it had. */
    int64_t deadline_ms;
    int timeout_s;
    faro_failure_t failure;
    worker_t workers[];
} server_t;

static void dismiss_all(server_t *server)
{
    for (int rank = 0; rank < server->ticket.size; rank++) {
        faro_tcp_connection_t *connection = server->workers[rank].connection;
        if (server->failure.status != FARO_OK) {
            faro_tcp_send_failure(connection, &server->failure);
        } else {
            faro_tcp_send(connection, FARO_TCP_START, NULL, 0);
        }
        faro_tcp_hang_up(connection);
        server->workers[rank].connection = NULL;
    }
    server->deadline_ms = INT64_MAX;
}

static void fail_job(server_t *server, faro_status_t status)
{
    faro_failure_keep_first(&server->failure, status);
    dismiss_all(server);
}

static faro_status_t describe_timeout(const server_t *server)
{
    const bool have_all_come = server->num_present == server->ticket.size;
    const stage_t late = have_all_come ? WAITING : ABSENT;
    char names[16 * MOST_RANKS_NAMED] = "";
    size_t used = 0;
    int count = 0;
    for (int rank = 0; rank < server->ticket.size; rank++) {
        if (server->workers[rank].stage == late && ++count <= MOST_RANKS_NAMED) {
            used += (size_t)snprintf(names + used, sizeof names - used, "%s%d",
                                     count > 1 ? ", " : "", rank);
        }
    }
    if (count > MOST_RANKS_NAMED) {
        (void)snprintf(names + used, sizeof names - used, " and %d more", count - MOST_RANKS_NAMED);
    }
    return faro_fail(FARO_ERR_TIMEOUT,
                     "gave up after %d s (bootstrap_base_timeout): rank%s %s of %d %s",
                     server->timeout_s, count > 1 ? "s" : "", names, server->ticket.size,
                     have_all_come ? "came, but got no connections from the others" : "never came");
}

static void introduce_parents(const server_t *server)
{
    for (int rank = 0; rank < server->ticket.size; rank++) {
        const worker_t *parent = &server->workers[faro_tcp_parent_of(rank)];
        faro_tcp_send(server->workers[rank].connection, FARO_TCP_PARENT, &parent->listener,
                      sizeof parent->listener);
    }
}

static faro_status_t admit(void *owner, faro_tcp_connection_t *connection,
                           const faro_tcp_hello_t *hello)
{
    server_t *server = owner;
    worker_t *worker = &server->workers[hello->rank];
    if (server->failure.status != FARO_OK) {
        return faro_fail_while(faro_failure_raise(&server->failure),
                               "the ticket's job has already failed");
    }
    if (worker->stage != ABSENT) {
        return faro_fail(FARO_ERR_EXISTS, "another worker has taken rank %d of the ticket's job",
                         hello->rank);
    }
    *worker = (worker_t){WAITING, connection, hello->listener};
    const int64_t deadline_ms = faro_tcp_now_ms() + (int64_t)hello->timeout_s * 1000;
    if (deadline_ms < server->deadline_ms) {
        server->deadline_ms = deadline_ms;
        server->timeout_s = hello->timeout_s;
    }
    if (++server->num_present == server->ticket.size) {
        introduce_parents(server);
    }
    return FARO_OK;
}

static bool receive(void *owner, int rank, const faro_tcp_frame_t *frame)
{
    server_t *server = owner;
    if (frame->type == FARO_TCP_FAILURE) {
        fail_job(server, faro_tcp_failure_raise(frame));
        return true;
    }
    if (frame->type != FARO_TCP_LINKED || server->workers[rank].stage != WAITING ||
        server->num_present < server->ticket.size) {
        return false;
    }
    server->workers[rank].stage = LINKED;
    if (++server->num_linked == server->ticket.size) {
        dismiss_all(server);
    }
    return true;
}

static void lose(void *owner, int rank)
{
    server_t *server = owner;
    server->workers[rank].connection = NULL;
    fail_job(server, faro_fail_while(FARO_ERR_PEER_LOST,
                                     "rank %d has died or left before the job began", rank));
}

static void *serve(void *arg)
{
    server_t *server = arg;
    while (!atomic_load(&server->is_stopping)) {
        const faro_status_t status = faro_tcp_hub_turn(&server->hub, server->deadline_ms);
        if (status != FARO_OK) {
            fail_job(server, faro_fail_while(status, "the ticket's maker cannot go on"));
            faro_tcp_hub_drain(&server->hub);
            break;
        }
        if (faro_tcp_now_ms() >= server->deadline_ms) {
            fail_job(server, describe_timeout(server));
        }
    }
    return NULL;
}

static faro_status_t start_server(server_t *server, const char *host)
{
    static const faro_tcp_handlers_t handlers = {admit, receive, lose};
    faro_tcp_ticket_t *ticket = &server->ticket;
    faro_status_t status = faro_tcp_hub_init(&server->hub, ticket, &handlers, server);
    if (status != FARO_OK) {
        return status;
    }
    if (getentropy(ticket->secret, sizeof ticket->secret) != 0) {
        return faro_fail_errno(errno, "cannot make a secret");
    }
    status = faro_tcp_socket_listen_by_name(&server->hub.listener, host, &ticket->address);
    if (status != FARO_OK) {
        return faro_fail_while(status, "cannot serve it at \"%s\", which must be this host", host);
    }
    faro_tcp_ticket_format(ticket, server->text);
    return faro_tcp_start_thread(serve, server, &server->thread);
}

faro_status_t faro_tcp_ticket_create(faro_plugin_t *plugin, const char *host, int size,
                                     void **ticket, const char **text)
{
    server_t *server = calloc(1, sizeof *server + (size_t)size * sizeof server->workers[0]);
    if (server == NULL) {
        return faro_fail_no_memory("a ticket");
    }
    server->ticket.size = size;
    server->maker = getpid();
    server->deadline_ms = INT64_MAX;
    const faro_status_t status = start_server(server, host != NULL ? host : "127.0.0.1");
    if (status != FARO_OK) {
        faro_tcp_hub_cleanup(&server->hub);
        free(server);
        return status;
    }
    char address[FARO_TCP_ADDRESS_SIZE];
    faro_plugin_log(plugin, FARO_LOG_STEP, "serving a ticket for %d ranks at %s", size,
                    faro_tcp_address_format(&server->ticket.address, address));
    *ticket = server;
    *text = server->text;
    return FARO_OK;
}

void faro_tcp_ticket_destroy(void *ticket)
{
    server_t *server = ticket;
    /* A forked child lacks the thread, which may have been in the middle of changing the hub. */
    if (getpid() == server->maker) {
        atomic_store(&server->is_stopping, true);
        faro_tcp_hub_wake(&server->hub);
        (void)pthread_join(server->thread, NULL); /* fails only for a thread that is not ours */
        faro_tcp_hub_cleanup(&server->hub);
    }
    free(server);
}
