/* A rank's side of the protocol in server.c. It runs on the thread that calls faro_init_ticket. */
#include "tcp.h"

enum {
    /* The ticket's server, in the place of a rank. */
    SERVER = -1,
    CANCEL_INTERVAL_MS = 100,
    /* The server knows who is missing, so it gets this much longer to say that time is up. */
    SERVER_GRACE_MS = 5000
};

typedef struct joiner {
    faro_tcp_node_t *node;
    faro_tcp_hello_t hello;
    faro_tcp_connection_t *server;
    faro_tcp_address_t parent_address;
    bool is_introduced;
    int num_admitted;
    bool has_started;
    faro_failure_t failure;
} joiner_t;

static faro_status_t fail_at_server(const joiner_t *joiner, faro_status_t status, const char *what)
{
    char address[FARO_TCP_ADDRESS_SIZE];
    return faro_fail_while(status, "the ticket at %s %s",
                           faro_tcp_address_format(&joiner->node->ticket.address, address), what);
}

/* The server tells every rank, this one too. So all get the first cause, and not its effects. */
static void report_link_failure(const joiner_t *joiner, faro_status_t status, int peer)
{
    const int rank = joiner->node->rank;
    char address[FARO_TCP_ADDRESS_SIZE];
    if (peer < rank) {
        faro_error_prefix("rank %d cannot reach rank %d at %s", rank, peer,
                          faro_tcp_address_format(&joiner->parent_address, address));
    } else {
        faro_error_prefix("rank %d has lost rank %d before the job began", rank, peer);
    }
    faro_failure_t failure = {0};
    faro_failure_keep_first(&failure, status);
    faro_tcp_send_failure(joiner->server, &failure);
}

static void report_if_linked(const joiner_t *joiner)
{
    if (joiner->is_introduced && joiner->num_admitted == joiner->node->num_children) {
        faro_tcp_send(joiner->server, FARO_TCP_LINKED, NULL, 0);
    }
}

static void connect_to_parent(joiner_t *joiner)
{
    faro_tcp_node_t *node = joiner->node;
    const int parent = faro_tcp_parent_of(node->rank);
    const faro_status_t status =
        faro_tcp_hub_connect(&node->hub, &joiner->parent_address, parent, NULL, &node->parent);
    if (status != FARO_OK) {
        report_link_failure(joiner, status, parent);
    }
    faro_tcp_send(node->parent, FARO_TCP_HELLO, &joiner->hello, sizeof joiner->hello);
}

static faro_status_t admit(void *owner, faro_tcp_connection_t *connection,
                           const faro_tcp_hello_t *hello)
{
    joiner_t *joiner = owner;
    const faro_status_t status = faro_tcp_tree_handlers.admit(joiner->node, connection, hello);
    if (status == FARO_OK) {
        joiner->num_admitted++;
        report_if_linked(joiner);
    }
    return status;
}

static void leave_server(joiner_t *joiner)
{
    faro_tcp_hang_up(joiner->server);
    joiner->server = NULL;
}

static bool receive(void *owner, int rank, const faro_tcp_frame_t *frame)
{
    joiner_t *joiner = owner;
    if (rank != SERVER) {
        /* A neighbour may have started already. */
        return faro_tcp_tree_handlers.receive(joiner->node, rank, frame);
    }
    if (frame->type == FARO_TCP_PARENT && !joiner->is_introduced) {
        memcpy(&joiner->parent_address, frame->body.data, sizeof joiner->parent_address);
        joiner->is_introduced = true;
        if (joiner->node->rank > 0) {
            connect_to_parent(joiner);
        }
        report_if_linked(joiner);
    } else if (frame->type == FARO_TCP_START && joiner->is_introduced) {
        joiner->has_started = true;
        leave_server(joiner);
    } else if (frame->type == FARO_TCP_FAILURE) {
        faro_failure_keep_first(&joiner->failure, faro_tcp_failure_raise(frame));
        leave_server(joiner);
    } else {
        return false;
    }
    return true;
}

static void lose(void *owner, int rank)
{
    joiner_t *joiner = owner;
    if (rank != SERVER) {
        report_link_failure(joiner, FARO_ERR_PEER_LOST, rank);
        faro_tcp_tree_handlers.lose(joiner->node, rank);
        return;
    }
    joiner->server = NULL;
    faro_failure_keep_first(
        &joiner->failure,
        fail_at_server(joiner, FARO_ERR_PEER_LOST,
                       "has been destroyed, or its maker has ended or cannot be reached"));
}

/* A rank listens at the address from which it reaches the ticket, and only if it has children. */
static faro_status_t say_hello(joiner_t *joiner)
{
    faro_tcp_node_t *node = joiner->node;
    faro_status_t status = faro_tcp_hub_connect(&node->hub, &node->ticket.address, SERVER,
                                                &joiner->hello.listener, &joiner->server);
    if (status != FARO_OK) {
        return fail_at_server(joiner, status, "cannot be reached");
    }
    if (node->num_children > 0) {
        status = faro_tcp_socket_listen(&node->hub.listener, &joiner->hello.listener);
    }
    if (status == FARO_OK) {
        faro_tcp_send(joiner->server, FARO_TCP_HELLO, &joiner->hello, sizeof joiner->hello);
    }
    return status;
}

static faro_status_t await_start(joiner_t *joiner, const faro_plugin_t *plugin)
{
    const int64_t deadline_ms =
        faro_tcp_now_ms() + (int64_t)joiner->hello.timeout_s * 1000 + SERVER_GRACE_MS;
    for (;;) {
        faro_status_t status =
            faro_tcp_hub_turn(&joiner->node->hub, faro_tcp_now_ms() + CANCEL_INTERVAL_MS);
        if (status != FARO_OK || joiner->has_started) {
            return status;
        }
        if (joiner->failure.status != FARO_OK) {
            return faro_failure_raise(&joiner->failure);
        }
        status = faro_bootstrap_check_cancelled(plugin);
        if (status != FARO_OK) {
            return status;
        }
        if (faro_tcp_now_ms() >= deadline_ms) {
            faro_error_set("gave up after %d s (bootstrap_base_timeout)", joiner->hello.timeout_s);
            return fail_at_server(joiner, FARO_ERR_TIMEOUT, "does not answer");
        }
    }
}

faro_status_t faro_tcp_join(faro_tcp_node_t *node, const faro_plugin_t *plugin)
{
    static const faro_tcp_handlers_t handlers = {admit, receive, lose};
    joiner_t joiner = {.node = node,
                       .hello = {.version = FARO_VERSION,
                                 .rank = node->rank,
                                 .size = node->ticket.size,
                                 .timeout_s = (int32_t)faro_bootstrap_timeout_s(plugin)}};
    memcpy(joiner.hello.secret, node->ticket.secret, sizeof joiner.hello.secret);
    faro_status_t status = faro_tcp_hub_init(&node->hub, &node->ticket, &handlers, &joiner);
    if (status == FARO_OK) {
        status = say_hello(&joiner);
    }
    if (status == FARO_OK) {
        status = await_start(&joiner, plugin);
    }
    faro_tcp_socket_close(&node->hub.listener);
    node->hub.handlers = &faro_tcp_tree_handlers;
    node->hub.owner = node;
    return status;
}
