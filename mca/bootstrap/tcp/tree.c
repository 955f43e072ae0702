/*
 * Fences and deaths among ranks that have joined. A thread in each rank serves its connections, so
 * news passes through a rank whose program is busy.
 *
 *     child --- ARRIVE: the entries of its subtree ---> parent   once the whole subtree has fenced
 *           <-- RELEASE: the entries of all ranks -----          once the root has heard from all
 *           <-- LOST: a rank -------------------------->         to every neighbour but its source
 *
 * A rank whose connection ends is lost. Each of its neighbours tells its own part of the tree, so
 * every rank hears of the first loss. A rank passes a release on before its program sees it, so the
 * news of one that has left after the last fence never overtakes that fence.
 */
#include "tcp.h"

/* The rank's place among the node's children, or -1. */
static int child_index(const faro_tcp_node_t *node, int rank)
{
    return rank > 0 && faro_tcp_parent_of(rank) == node->rank ? (rank - 1) % FARO_TCP_FANOUT : -1;
}

static faro_tcp_connection_t **connection_to(faro_tcp_node_t *node, int neighbour)
{
    const int index = child_index(node, neighbour);
    return index >= 0 ? &node->children[index] : &node->parent;
}

static void record_failure(faro_tcp_node_t *node, faro_status_t status)
{
    (void)pthread_mutex_lock(&node->lock);
    faro_failure_keep_first(&node->shared.failure, status);
    (void)pthread_mutex_unlock(&node->lock);
}

static void spread_loss(faro_tcp_node_t *node, int32_t lost, int source)
{
    const faro_tcp_connection_t *from = *connection_to(node, source);
    for (int i = -1; i < node->num_children; i++) {
        faro_tcp_connection_t *to = i < 0 ? node->parent : node->children[i];
        if (to != from) {
            faro_tcp_send(to, FARO_TCP_LOST, &lost, sizeof lost);
        }
    }
    faro_bootstrap_report_lost(node->bootstrap, lost);
}

static void add_entries(faro_tcp_node_t *node, faro_text_t entries)
{
    const faro_status_t status =
        entries.size <= FARO_TCP_MAX_ENTRIES - node->entries.size
            ? faro_tcp_bytes_reserve(&node->entries, entries.size)
            : faro_fail(FARO_ERR_LIMIT, "the ranks have put more than %d MiB before one fence",
                        FARO_TCP_MAX_ENTRIES >> 20);
    if (status == FARO_OK) {
        faro_tcp_bytes_add(&node->entries, entries.data, entries.size);
    } else {
        record_failure(node, status);
    }
}

/* The node has the entries of all ranks. */
static void release(faro_tcp_node_t *node)
{
    (void)pthread_mutex_lock(&node->lock);
    if (node->shared.failure.status == FARO_OK) {
        for (int i = 0; i < node->num_children; i++) {
            faro_tcp_send(node->children[i], FARO_TCP_RELEASE, node->entries.data,
                          node->entries.size);
        }
        node->shared.fence = FARO_TCP_FENCE_DONE;
        faro_tcp_bytes_clear(&node->shared.entries);
        node->shared.entries = node->entries;
        node->entries = (faro_tcp_bytes_t){0};
    }
    (void)pthread_mutex_unlock(&node->lock);
    node->arrived = 0;
    node->has_arrived_itself = node->awaits_release = false;
}

static void advance_fence(faro_tcp_node_t *node)
{
    if (!node->has_arrived_itself || node->awaits_release ||
        node->arrived != (1U << node->num_children) - 1) {
        return;
    }
    if (node->rank == 0) {
        release(node);
        return;
    }
    faro_tcp_send(node->parent, FARO_TCP_ARRIVE, node->entries.data, node->entries.size);
    node->entries.size = 0;
    node->awaits_release = true;
}

static faro_status_t admit(void *owner, faro_tcp_connection_t *connection,
                           const faro_tcp_hello_t *hello)
{
    faro_tcp_node_t *node = owner;
    const int index = child_index(node, hello->rank);
    if (index < 0 || node->children[index] != NULL || node->hub.listener.fd < 0) {
        return faro_fail(FARO_ERR_EXISTS, "rank %d expects no connection from rank %d", node->rank,
                         hello->rank);
    }
    node->children[index] = connection;
    return FARO_OK;
}

static bool receive(void *owner, int rank, const faro_tcp_frame_t *frame)
{
    faro_tcp_node_t *node = owner;
    const int index = child_index(node, rank);
    if (frame->type == FARO_TCP_ARRIVE && index >= 0 && (node->arrived >> index & 1) == 0) {
        node->arrived |= 1U << index;
        add_entries(node, frame->body);
        return true;
    }
    if (frame->type == FARO_TCP_RELEASE && index < 0 && node->awaits_release) {
        add_entries(node, frame->body);
        release(node);
        return true;
    }
    int32_t lost = -1;
    if (frame->type == FARO_TCP_LOST) {
        memcpy(&lost, frame->body.data, sizeof lost);
    }
    if (lost < 0 || lost >= node->ticket.size || lost == node->rank) {
        return false;
    }
    spread_loss(node, lost, rank);
    return true;
}

static void lose(void *owner, int rank)
{
    faro_tcp_node_t *node = owner;
    *connection_to(node, rank) = NULL;
    spread_loss(node, rank, rank);
}

const faro_tcp_handlers_t faro_tcp_tree_handlers = {admit, receive, lose};

/* Takes the rank's own entries if it has come to a fence. False if the thread is to end. */
static bool take_request(faro_tcp_node_t *node)
{
    faro_tcp_bytes_t own = {0};
    (void)pthread_mutex_lock(&node->lock);
    if (node->shared.fence == FARO_TCP_FENCE_REQUESTED) {
        node->shared.fence = FARO_TCP_FENCE_NONE;
        own = node->shared.entries;
        node->shared.entries = (faro_tcp_bytes_t){0};
        node->has_arrived_itself = true;
    }
    (void)pthread_mutex_unlock(&node->lock);
    if (own.size > 0) {
        add_entries(node, faro_tcp_bytes_view(&own));
    }
    faro_tcp_bytes_clear(&own);

    (void)pthread_mutex_lock(&node->lock);
    const bool goes_on = !node->shared.is_stopping && node->shared.failure.status == FARO_OK;
    (void)pthread_mutex_unlock(&node->lock);
    return goes_on;
}

static void *serve(void *arg)
{
    faro_tcp_node_t *node = arg;
    while (take_request(node)) {
        advance_fence(node);
        record_failure(node, faro_tcp_hub_turn(&node->hub, INT64_MAX));
    }
    faro_tcp_hub_drain(&node->hub);
    return NULL;
}

faro_status_t faro_tcp_tree_start(faro_tcp_node_t *node)
{
    return faro_tcp_start_thread(serve, node, &node->thread);
}

void faro_tcp_tree_stop(faro_tcp_node_t *node)
{
    (void)pthread_mutex_lock(&node->lock);
    node->shared.is_stopping = true;
    (void)pthread_mutex_unlock(&node->lock);
    faro_tcp_hub_wake(&node->hub);
    (void)pthread_join(node->thread, NULL); /* fails only for a thread that is not ours */
}

void faro_tcp_fence_start(faro_tcp_node_t *node, faro_tcp_bytes_t *entries)
{
    (void)pthread_mutex_lock(&node->lock);
    faro_tcp_bytes_clear(&node->shared.entries); /* those of a fence that was given up */
    node->shared.fence = FARO_TCP_FENCE_REQUESTED;
    node->shared.entries = *entries;
    (void)pthread_mutex_unlock(&node->lock);
    *entries = (faro_tcp_bytes_t){0};
    faro_tcp_hub_wake(&node->hub);
}

faro_status_t faro_tcp_fence_test(faro_tcp_node_t *node, faro_tcp_bytes_t *entries)
{
    faro_status_t status = FARO_ERR_AGAIN;
    (void)pthread_mutex_lock(&node->lock);
    if (node->shared.fence == FARO_TCP_FENCE_DONE) {
        node->shared.fence = FARO_TCP_FENCE_NONE;
        *entries = node->shared.entries;
        node->shared.entries = (faro_tcp_bytes_t){0};
        status = FARO_OK;
    } else if (node->shared.failure.status != FARO_OK) {
        status = faro_failure_raise(&node->shared.failure);
    }
    (void)pthread_mutex_unlock(&node->lock);
    return status;
}
