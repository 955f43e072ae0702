/* Polling a hub's sockets, moving frames through them, and keeping strangers out. */
#include "hub.h"

#include "bytes.h"

#include <errno.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum {
    /* How long a stranger has for its hello, and a peer to take our last bytes. */
    HELLO_MS = 30 * 1000,
    LINGER_MS = 2000,
    /* Beyond one for each rank. It is more than one turn accepts, so each gets a turn to speak. */
    SPARE_STRANGERS = 64,
    ACCEPTS_PER_TURN = 16,
    ACCEPT_PAUSE_MS = 100,
    LEAST_READ = 256,
    /* The first places in `polled`. */
    WAKE_PLACE = 0,
    LISTENER_PLACE = 1,
    OWN_PLACES = 2,
    /* Beside the values of errno. */
    CLOSED_BY_PEER = -1
};

typedef enum state { STRANGER, MEMBER, LEAVING, CLOSED } state_t;

struct faro_tcp_connection {
    faro_tcp_socket_t socket;
    state_t state;
    int rank;
    int64_t deadline_ms; /* unless it is a member */
    int error;           /* why it is to be closed, or 0 */
    faro_tcp_bytes_t input;
    faro_tcp_bytes_t output;
    size_t sent; /* of `output` */
};

int64_t faro_tcp_now_ms(void)
{
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &now); /* fails only for an unknown clock */
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

faro_status_t faro_tcp_start_thread(void *(*run)(void *arg), void *arg, pthread_t *thread)
{
    sigset_t all;
    sigset_t before;
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &before); /* fails only for a bad first argument */
    const int error = pthread_create(thread, NULL, run, arg);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error == 0 ? FARO_OK : faro_fail_errno(error, "cannot start a thread");
}

/* Sending. */

/* Closing a socket that has unread bytes would throw away the unsent ones, so one that is leaving
 * is only shut, and is read until the peer closes it. */
static void flush(faro_tcp_connection_t *connection)
{
    faro_tcp_bytes_t *output = &connection->output;
    while (connection->sent < output->size) {
        const ssize_t sent = send(connection->socket.fd, output->data + connection->sent,
                                  output->size - connection->sent, MSG_NOSIGNAL);
        if (sent < 0) {
            connection->error = errno == EAGAIN || errno == EINTR ? connection->error : errno;
            return;
        }
        connection->sent += (size_t)sent;
    }
    faro_tcp_bytes_clear(output);
    connection->sent = 0;
    if (connection->state == LEAVING) {
        (void)shutdown(connection->socket.fd, SHUT_WR); /* if it has ended, a read says so */
    }
}

void faro_tcp_send(faro_tcp_connection_t *connection, faro_tcp_frame_type_t type, const void *body,
                   size_t size)
{
    if (connection == NULL || connection->error != 0) {
        return;
    }
    const faro_tcp_frame_header_t header = {type, (uint32_t)size};
    if (faro_tcp_bytes_reserve(&connection->output, sizeof header + size) != FARO_OK) {
        connection->error = ENOMEM;
        return;
    }
    faro_tcp_bytes_add(&connection->output, &header, sizeof header);
    faro_tcp_bytes_add(&connection->output, body, size);
    flush(connection);
}

void faro_tcp_send_failure(faro_tcp_connection_t *connection, const faro_failure_t *failure)
{
    struct {
        int32_t status;
        char reason[FARO_TCP_MAX_REASON];
    } body = {.status = failure->status};
    const size_t length = strnlen(failure->message, sizeof body.reason);
    memcpy(body.reason, failure->message, length);
    faro_tcp_send(connection, FARO_TCP_FAILURE, &body, sizeof body.status + length);
}

void faro_tcp_hang_up(faro_tcp_connection_t *connection)
{
    if (connection != NULL) {
        connection->state = LEAVING;
        connection->deadline_ms = faro_tcp_now_ms() + LINGER_MS;
        flush(connection);
    }
}

/* Receiving. */

static void greet(const faro_tcp_hub_t *hub, faro_tcp_connection_t *connection,
                  const faro_tcp_frame_t *frame)
{
    faro_tcp_hello_t hello;
    faro_status_t status = faro_tcp_hello_check(frame, hub->ticket, &hello);
    if (status == FARO_OK) {
        connection->state = MEMBER;
        connection->rank = hello.rank;
        status = hub->handlers->admit(hub->owner, connection, &hello);
    }
    if (status != FARO_OK) {
        faro_failure_t refusal = {0};
        faro_failure_keep_first(&refusal, status);
        faro_tcp_send_failure(connection, &refusal);
        faro_tcp_hang_up(connection);
    }
}

/* False if the peer has broken the protocol. */
static bool take_frames(const faro_tcp_hub_t *hub, faro_tcp_connection_t *connection)
{
    faro_text_t rest = faro_tcp_bytes_view(&connection->input);
    while (connection->state != LEAVING) {
        faro_tcp_frame_t frame;
        const bool is_stranger = connection->state == STRANGER;
        const faro_status_t status = faro_tcp_frame_take(&rest, is_stranger, &frame);
        if (status == FARO_ERR_AGAIN) {
            break;
        }
        if (status != FARO_OK) {
            return false;
        }
        if (is_stranger) {
            greet(hub, connection, &frame);
        } else if (!hub->handlers->receive(hub->owner, connection->rank, &frame)) {
            return false;
        }
    }
    if (connection->state == LEAVING || rest.size == 0) {
        faro_tcp_bytes_clear(&connection->input);
    } else if (rest.size < connection->input.size) {
        memmove(connection->input.data, rest.data, rest.size);
        connection->input.size = rest.size;
    }
    return true;
}

/* The room grows with what has come, never with what a header claims. Returns whether a member has
 * sent something, and so may have sent more. */
static bool receive(const faro_tcp_hub_t *hub, faro_tcp_connection_t *connection)
{
    faro_tcp_bytes_t *input = &connection->input;
    if (faro_tcp_bytes_reserve(input, LEAST_READ) != FARO_OK) {
        connection->error = ENOMEM;
        return false;
    }
    const ssize_t size =
        recv(connection->socket.fd, input->data + input->size, input->capacity - input->size, 0);
    if (size <= 0) {
        const int error = size == 0 ? CLOSED_BY_PEER : errno;
        if (connection->error == 0 && error != EAGAIN && error != EINTR) {
            connection->error = error;
        }
        return false;
    }
    input->size += (size_t)size;
    if (!take_frames(hub, connection)) {
        connection->error = EPROTO;
        return false;
    }
    return connection->state == MEMBER;
}

/* The set of connections. */

static faro_status_t make_room(faro_tcp_hub_t *hub)
{
    if (hub->count < hub->capacity) {
        return FARO_OK;
    }
    const size_t capacity = 2 * hub->capacity + 16;
    faro_tcp_connection_t **connections =
        realloc(hub->connections, capacity * sizeof(faro_tcp_connection_t *));
    if (connections == NULL) {
        return faro_fail_no_memory("a list of connections");
    }
    hub->connections = connections;
    struct pollfd *polled = realloc(hub->polled, (OWN_PLACES + capacity) * sizeof *polled);
    if (polled == NULL) {
        return faro_fail_no_memory("a list of connections");
    }
    hub->polled = polled;
    hub->capacity = capacity;
    return FARO_OK;
}

/* It is closed, and so goes again at the end of a turn, unless the caller opens it. */
static faro_status_t add_connection(faro_tcp_hub_t *hub, faro_tcp_connection_t **added)
{
    const faro_status_t status = make_room(hub);
    if (status != FARO_OK) {
        return status;
    }
    faro_tcp_connection_t *connection = malloc(sizeof *connection);
    if (connection == NULL) {
        return faro_fail_no_memory("a connection");
    }
    *connection = (faro_tcp_connection_t){.socket.fd = -1, .state = CLOSED};
    *added = hub->connections[hub->count++] = connection;
    return FARO_OK;
}

static void free_connection(faro_tcp_connection_t *connection)
{
    faro_tcp_socket_close(&connection->socket);
    faro_tcp_bytes_clear(&connection->input);
    faro_tcp_bytes_clear(&connection->output);
    free(connection);
}

faro_status_t faro_tcp_hub_connect(faro_tcp_hub_t *hub, const faro_tcp_address_t *address, int rank,
                                   faro_tcp_address_t *local, faro_tcp_connection_t **connection)
{
    faro_tcp_connection_t *self;
    faro_status_t status = add_connection(hub, &self);
    if (status != FARO_OK) {
        return status;
    }
    status = faro_tcp_socket_connect(&self->socket, address);
    if (status == FARO_OK && local != NULL) {
        status = faro_tcp_socket_address(&self->socket, local);
    }
    if (status != FARO_OK) {
        return status;
    }
    self->state = MEMBER;
    self->rank = rank;
    *connection = self;
    return FARO_OK;
}

static size_t count_outsiders(const faro_tcp_hub_t *hub)
{
    size_t count = 0;
    for (size_t i = 0; i < hub->count; i++) {
        count += hub->connections[i]->state == STRANGER || hub->connections[i]->state == LEAVING;
    }
    return count;
}

static faro_status_t accept_strangers(faro_tcp_hub_t *hub)
{
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        faro_tcp_connection_t *connection;
        faro_status_t status = add_connection(hub, &connection);
        if (status != FARO_OK) {
            return status;
        }
        status = faro_tcp_socket_accept(&connection->socket, &hub->listener);
        if (status == FARO_ERR_LIMIT && count_outsiders(hub) > 0) {
            /* They will soon speak, or be dropped, so they must not fail the job. */
            hub->accept_after_ms = faro_tcp_now_ms() + ACCEPT_PAUSE_MS;
            return FARO_OK;
        }
        if (status != FARO_OK) {
            return status == FARO_ERR_AGAIN ? FARO_OK : status;
        }
        connection->state = STRANGER;
        connection->deadline_ms = faro_tcp_now_ms() + HELLO_MS;
    }
    return FARO_OK;
}

static void lose_member(const faro_tcp_hub_t *hub, faro_tcp_connection_t *connection)
{
    /* A send may have failed before the peer's last frames were read. */
    while (connection->error != EPROTO && receive(hub, connection)) {
    }
    if (connection->state != MEMBER) {
        return;
    }
    if (connection->error == CLOSED_BY_PEER) {
        faro_error_set("the other end has closed the connection");
    } else {
        faro_error_set_errno(connection->error, "the connection has failed");
    }
    hub->handlers->lose(hub->owner, connection->rank);
}

static void close_ended(faro_tcp_hub_t *hub)
{
    const int64_t now_ms = faro_tcp_now_ms();
    const size_t most_outsiders = (size_t)hub->ticket->size + SPARE_STRANGERS;
    size_t outsiders = count_outsiders(hub);
    for (size_t i = 0; i < hub->count; i++) {
        faro_tcp_connection_t *connection = hub->connections[i];
        if (connection->state == MEMBER && connection->error != 0) {
            lose_member(hub, connection);
            connection->state = CLOSED;
        } else if ((connection->state == STRANGER || connection->state == LEAVING) &&
                   (connection->error != 0 || now_ms >= connection->deadline_ms ||
                    outsiders > most_outsiders)) {
            connection->state = CLOSED;
            outsiders -= outsiders > 0;
        }
    }
    size_t kept = 0;
    for (size_t i = 0; i < hub->count; i++) {
        if (hub->connections[i]->state == CLOSED) {
            free_connection(hub->connections[i]);
        } else {
            hub->connections[kept++] = hub->connections[i];
        }
    }
    hub->count = kept;
}

/* Turning. */

static int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* Fills `polled`, and returns how long to wait. */
static int prepare_poll(faro_tcp_hub_t *hub, int64_t deadline_ms)
{
    const int64_t now_ms = faro_tcp_now_ms();
    const bool is_paused = now_ms < hub->accept_after_ms;
    deadline_ms = is_paused ? earlier(deadline_ms, hub->accept_after_ms) : deadline_ms;
    hub->polled[WAKE_PLACE] = (struct pollfd){hub->wake_fd, POLLIN, 0};
    hub->polled[LISTENER_PLACE] = (struct pollfd){is_paused ? -1 : hub->listener.fd, POLLIN, 0};
    for (size_t i = 0; i < hub->count; i++) {
        const faro_tcp_connection_t *connection = hub->connections[i];
        const short events = connection->output.size > 0 ? POLLIN | POLLOUT : POLLIN;
        hub->polled[OWN_PLACES + i] = (struct pollfd){connection->socket.fd, events, 0};
        if (connection->error != 0) {
            deadline_ms = now_ms;
        } else if (connection->state != MEMBER) {
            deadline_ms = earlier(deadline_ms, connection->deadline_ms);
        }
    }
    return deadline_ms > now_ms ? (int)earlier(deadline_ms - now_ms, INT32_MAX) : 0;
}

faro_status_t faro_tcp_hub_turn(faro_tcp_hub_t *hub, int64_t deadline_ms)
{
    const size_t count = hub->count; /* a handler may add more */
    const int timeout_ms = prepare_poll(hub, deadline_ms);
    if (poll(hub->polled, OWN_PLACES + count, timeout_ms) < 0) {
        return errno == EINTR ? FARO_OK : faro_fail_errno(errno, "cannot poll the connections");
    }
    if (hub->polled[WAKE_PLACE].revents != 0) {
        eventfd_t wakes;
        (void)eventfd_read(hub->wake_fd, &wakes); /* fails only if there is none to clear */
    }
    for (size_t i = 0; i < count; i++) {
        faro_tcp_connection_t *connection = hub->connections[i];
        const int events = hub->polled[OWN_PLACES + i].revents;
        if ((events & POLLOUT) != 0 && connection->error == 0) {
            flush(connection);
        }
        while ((events & ~POLLOUT) != 0 && receive(hub, connection)) {
        }
    }
    const bool has_callers = hub->polled[LISTENER_PLACE].revents != 0 && hub->listener.fd >= 0;
    close_ended(hub);
    return has_callers ? accept_strangers(hub) : FARO_OK;
}

void faro_tcp_hub_wake(const faro_tcp_hub_t *hub)
{
    (void)eventfd_write(hub->wake_fd, 1); /* fails only if the hub is long overdue to wake */
}

void faro_tcp_hub_drain(faro_tcp_hub_t *hub)
{
    faro_tcp_socket_close(&hub->listener);
    for (size_t i = 0; i < hub->count; i++) {
        if (hub->connections[i]->state == MEMBER) {
            faro_tcp_hang_up(hub->connections[i]);
        } else if (hub->connections[i]->state == STRANGER) {
            hub->connections[i]->error = ECANCELED;
        }
    }
    while (hub->count > 0 && faro_tcp_hub_turn(hub, INT64_MAX) == FARO_OK) {
    }
}

faro_status_t faro_tcp_hub_init(faro_tcp_hub_t *hub, const faro_tcp_ticket_t *ticket,
                                const faro_tcp_handlers_t *handlers, void *owner)
{
    *hub = (faro_tcp_hub_t){.ticket = ticket,
                            .handlers = handlers,
                            .owner = owner,
                            .listener.fd = -1,
                            .wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
    return hub->wake_fd >= 0 ? make_room(hub) : faro_fail_errno(errno, "cannot open an eventfd");
}

void faro_tcp_hub_cleanup(faro_tcp_hub_t *hub)
{
    faro_tcp_socket_close(&hub->listener);
    for (size_t i = 0; i < hub->count; i++) {
        free_connection(hub->connections[i]);
    }
    free(hub->connections);
    free(hub->polled);
    if (hub->wake_fd >= 0) {
        (void)close(hub->wake_fd);
    }
}
