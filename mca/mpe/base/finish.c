/*
 * Finishing a channel: each rank learns how many chunks all others have sent it.
 *
 * It is a sparse reduce-scatter among the partners of partners.h. A rank starts with a count for
 * each peer that it has written to, labelled with that peer's distance. Each round takes a count
 * over one digit of its distance, and counts for the same rank are added up as they meet.
 *
 *     rank 0 has sent 5 chunks to rank 9, which is 1 + 8 ranks away:
 *     rank 0 --- step 0: (8 to go, 5) ---> rank 1 --- step 4: (0 to go, 5) ---> rank 9
 *
 * Every step is sent, with no counts too, and only once this rank has finished and has heard all
 * earlier rounds. So a rank that has heard every step knows that every rank has finished.
 */
#include "mca/mpe/base/exchange.h"

#include <stdlib.h>

/* A step that the engine is sending. */
typedef struct outgoing_step {
    faro_link_t link;
    faro_channel_t *channel;
    faro_mpe_count_t counts[];
} outgoing_step_t;

static bool has_heard_steps_before(const faro_channel_t *channel, unsigned step)
{
    const uint64_t steps = (UINT64_C(1) << step) - 1;
    return (channel->finish.steps_heard & steps) == steps;
}

bool faro_channel_knows_count(const faro_channel_t *channel)
{
    return has_heard_steps_before(channel, channel->mpe->ring.num_steps);
}

bool faro_channel_has_all_chunks(const faro_channel_t *channel)
{
    return faro_channel_knows_count(channel) && channel->num_arrived == channel->finish.expected;
}

void faro_channel_check_count(faro_channel_t *channel)
{
    if (faro_channel_knows_count(channel) && channel->num_arrived > channel->finish.expected) {
        faro_error_set("more chunks came than the other ranks sent");
        faro_channel_fail(channel, FARO_ERR_CORRUPT);
    }
}

/* Fails the channel if it cannot. */
static bool make_room_for_counts(faro_channel_t *channel, size_t more)
{
    faro_mpe_finish_t *finish = &channel->finish;
    faro_mpe_count_t *counts =
        realloc(finish->counts, (finish->num_counts + more + 1) * sizeof *counts);
    if (counts == NULL) {
        faro_channel_fail(channel, faro_fail_no_memory("a channel's counts of chunks"));
        return false;
    }
    finish->counts = counts;
    return true;
}

static int compare_distances(const void *a, const void *b)
{
    const uint64_t left = ((const faro_mpe_count_t *)a)->distance;
    const uint64_t right = ((const faro_mpe_count_t *)b)->distance;
    return (left > right) - (left < right);
}

/* Adds up the counts that are for the same rank. */
static void merge_counts(faro_mpe_finish_t *finish)
{
    faro_mpe_count_t *counts = finish->counts;
    size_t kept = 0;
    qsort(counts, finish->num_counts, sizeof *counts, compare_distances);
    for (size_t i = 0; i < finish->num_counts; i++) {
        if (kept > 0 && counts[kept - 1].distance == counts[i].distance) {
            counts[kept - 1].chunks += counts[i].chunks;
        } else {
            counts[kept++] = counts[i];
        }
    }
    finish->num_counts = kept;
}

/* Moves the counts that go with this step behind the others, and returns how many they are. */
static size_t take_counts(faro_mpe_finish_t *finish, const faro_mpe_ring_t *ring, unsigned step)
{
    const uint64_t distance = faro_mpe_step_distance(ring, step);
    const uint64_t next_stride = faro_mpe_stride(ring, step) * ring->radix;
    const size_t before = finish->num_counts;
    for (size_t i = before; i > 0; i--) {
        faro_mpe_count_t count = finish->counts[i - 1];
        if (count.distance % next_stride == distance) {
            count.distance -= distance;
            finish->counts[i - 1] = finish->counts[--finish->num_counts];
            finish->counts[finish->num_counts] = count;
        }
    }
    return before - finish->num_counts;
}

static void on_step_sent(comm_engine_t *engine, faro_status_t status, void *arg)
{
    (void)engine;
    outgoing_step_t *step = arg;
    faro_channel_t *channel = step->channel;
    if (status != FARO_OK && channel->is_open) {
        faro_channel_fail(channel, status);
    }
    faro_list_remove(&step->link);
    free(step);
    if (--channel->pending == 0) {
        faro_channel_changed(channel);
    }
}

/* A step counts as pending until it has left, since a rank that has finished may stop making
 * progress. */
static faro_status_t send_step(faro_channel_t *channel, unsigned number)
{
    faro_mpe_t *mpe = channel->mpe;
    faro_mpe_finish_t *finish = &channel->finish;
    const size_t size = take_counts(finish, &mpe->ring, number) * sizeof finish->counts[0];
    outgoing_step_t *step = malloc(sizeof *step + size);
    if (step == NULL) {
        return faro_fail_no_memory("a channel's counts of chunks");
    }
    step->channel = channel;
    memcpy(step->counts, &finish->counts[finish->num_counts], size);

    faro_mpe_control_t control = faro_channel_control(channel, FARO_MPE_FINISH);
    control.number = number;
    control.data_checksum = faro_mpe_checksum(step->counts, size);
    const faro_status_t status =
        faro_mpe_send_control(mpe, faro_mpe_partner_after(&mpe->ring, number), &control,
                              step->counts, size, on_step_sent, step);
    if (status != FARO_OK) {
        free(step);
        return status;
    }
    faro_list_push_back(&finish->in_flight, &step->link);
    channel->pending++;
    return FARO_OK;
}

static void send_due_steps(faro_channel_t *channel)
{
    faro_mpe_finish_t *finish = &channel->finish;
    const faro_mpe_ring_t *ring = &channel->mpe->ring;
    while (finish->has_begun && finish->steps_sent < ring->num_steps &&
           !faro_channel_has_failed(channel)) {
        const unsigned first = faro_mpe_round_first(ring, finish->steps_sent);
        if (!has_heard_steps_before(channel, first)) {
            return;
        }
        if (finish->steps_sent == first) {
            merge_counts(finish);
        }
        const faro_status_t status = send_step(channel, finish->steps_sent++);
        if (status != FARO_OK) {
            faro_channel_fail(channel, status);
        }
    }
}

void faro_channel_begin_finish(faro_channel_t *channel)
{
    const faro_mpe_t *mpe = channel->mpe;
    faro_mpe_finish_t *finish = &channel->finish;
    finish->has_begun = true;
    size_t num_peers = 0;
    FARO_LIST_FOR_EACH (link, &channel->peers) {
        num_peers++;
    }
    if (!make_room_for_counts(channel, num_peers)) {
        return;
    }
    FARO_LIST_FOR_EACH (link, &channel->peers) {
        const faro_mpe_peer_t *peer = faro_mpe_peer_at(link);
        if (peer->sent > 0) {
            finish->counts[finish->num_counts++] =
                (faro_mpe_count_t){faro_mpe_distance(&mpe->ring, peer->rank), peer->sent};
        }
    }
    send_due_steps(channel);
}

static bool is_sound_step(const faro_channel_t *channel, const faro_mpe_control_t *control,
                          const faro_am_t *message)
{
    const faro_mpe_t *mpe = channel->mpe;
    return control->number < mpe->ring.num_steps &&
           message->source == faro_mpe_partner_before(&mpe->ring, control->number) &&
           (channel->finish.steps_heard >> control->number & 1) == 0 &&
           message->data_size % sizeof(faro_mpe_count_t) == 0 &&
           control->data_checksum == faro_mpe_checksum(message->data, message->data_size);
}

void faro_channel_on_finish(faro_channel_t *channel, const faro_mpe_control_t *control,
                            const faro_am_t *message)
{
    faro_mpe_finish_t *finish = &channel->finish;
    const faro_mpe_count_t *counts = message->data;
    const size_t num_counts = message->data_size / sizeof *counts;
    if (!is_sound_step(channel, control, message)) {
        faro_error_set("the counts of chunks from rank %d were damaged on their way",
                       message->source);
        faro_channel_fail(channel, FARO_ERR_CORRUPT);
        return;
    }
    if (!make_room_for_counts(channel, num_counts)) {
        return;
    }
    for (size_t i = 0; i < num_counts; i++) {
        if (counts[i].distance == 0) {
            finish->expected += counts[i].chunks;
        } else {
            finish->counts[finish->num_counts++] = counts[i];
        }
    }
    finish->steps_heard |= UINT64_C(1) << control->number;
    send_due_steps(channel);
    if (faro_channel_knows_count(channel)) {
        faro_channel_check_count(channel);
        faro_channel_changed(channel);
    }
}

void faro_channel_cleanup_finish(faro_channel_t *channel)
{
    FARO_LIST_FOR_EACH (link, &channel->finish.in_flight) {
        free(FARO_CONTAINER_OF(link, outgoing_step_t, link));
    }
    free(channel->finish.counts);
}
