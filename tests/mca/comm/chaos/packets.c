/* What comm/chaos does to packets. Any that it meddles with become parcels, which leave later. */
#include "chaos.h"

#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { LONGEST_DELAY = 24 /* calls of progress */ };

typedef struct parcel {
    struct parcel *next;
    faro_packet_t packet;
    faro_comm_op_t *op;    /* the base's, or NULL */
    faro_comm_op_t *own;   /* under which the next component sends it */
    const void *read_late; /* data that the base believes to be its own again */
    enum { HELD, SENT, DONE } state;
    uint64_t turns_left;
    uint64_t bytes[]; /* the header, then the data */
} parcel_t;

static uint64_t draw(chaos_t *chaos)
{
    /* SplitMix64 */
    uint64_t z = chaos->random += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

bool faro_chaos_happens(chaos_t *chaos, int64_t per_thousand)
{
    return per_thousand > 0 && (int64_t)(draw(chaos) % 1000) < per_thousand;
}

static char *data_of(parcel_t *parcel)
{
    return (char *)parcel->bytes + parcel->packet.header_size;
}

static void parcel_done(void *arg, faro_status_t status)
{
    parcel_t *parcel = arg;
    parcel->state = DONE;
    if (parcel->op != NULL) {
        faro_comm_complete(parcel->op, status);
    }
}

static parcel_t *hold(chaos_t *chaos, const faro_packet_t *packet)
{
    parcel_t *parcel = malloc(sizeof *parcel + packet->header_size + packet->data_size);
    if (parcel == NULL) {
        return NULL;
    }
    *parcel = (parcel_t){
        .next = chaos->parcels, .packet = *packet, .turns_left = draw(chaos) % LONGEST_DELAY};
    if (faro_comm_op_create(chaos->base, packet->peer, parcel_done, parcel, &parcel->own) !=
        FARO_OK) {
        free(parcel);
        return NULL;
    }
    parcel->packet.struct_size = sizeof parcel->packet;
    parcel->packet.header = memcpy(parcel->bytes, packet->header, packet->header_size);
    if (packet->data_size > 0) {
        parcel->packet.data = memcpy(data_of(parcel), packet->data, packet->data_size);
    }
    chaos->parcels = parcel;
    return parcel;
}

static void flip_a_bit(chaos_t *chaos, void *bytes, size_t size)
{
    const uint64_t bit = draw(chaos) % (8 * size);
    ((unsigned char *)bytes)[bit / 8] ^= (unsigned char)(1U << bit % 8);
}

static faro_status_t meddle(chaos_t *chaos, const faro_packet_t *packet, faro_comm_op_t *op,
                            bool harmful)
{
    const chaos_config_t *config = chaos->config;
    const bool has_data = harmful && packet->data_size > 0;
    const bool corrupt_header = harmful && faro_chaos_happens(chaos, config->corrupt_header);
    const bool corrupt_data = has_data && faro_chaos_happens(chaos, config->corrupt_data);
    const bool duplicate = harmful && faro_chaos_happens(chaos, config->duplicate);
    const bool early = has_data && op != NULL && faro_chaos_happens(chaos, config->early);
    if (!corrupt_header && !corrupt_data && !duplicate && !early &&
        !faro_chaos_happens(chaos, config->delay)) {
        return chaos->next.send(chaos->next_module, packet, op);
    }

    parcel_t *parcel = duplicate && hold(chaos, packet) == NULL ? NULL : hold(chaos, packet);
    if (parcel == NULL) {
        return faro_fail_no_memory("a packet that comm/chaos holds back");
    }
    if (corrupt_header) {
        flip_a_bit(chaos, parcel->bytes, packet->header_size);
    }
    if (corrupt_data) {
        flip_a_bit(chaos, data_of(parcel), packet->data_size);
    }
    if (early) {
        parcel->read_late = packet->data;
        parcel->turns_left += LONGEST_DELAY;
        faro_comm_complete(op, FARO_OK);
    } else {
        parcel->op = op;
    }
    return FARO_OK;
}

faro_status_t faro_chaos_send(void *module, const faro_packet_t *packet, faro_comm_op_t *op)
{
    chaos_t *chaos = module;
    faro_chaos_write_late_puts(chaos);
    const chaos_config_t *config = chaos->config;
    if (packet->struct_size != sizeof *packet) {
        return faro_fail(FARO_ERR_INVALID, "comm/chaos was given a packet without its size");
    }
    if (packet->data_size > chaos->info.max_packet_data) {
        return faro_fail(FARO_ERR_LIMIT, "comm/chaos was given a packet of %zu bytes",
                         packet->data_size);
    }
    if (faro_chaos_happens(chaos, config->again)) {
        return FARO_ERR_AGAIN;
    }
    const bool harmful = chaos->packets++ >= config->after &&
                         packet->data_size >= config->min_data &&
                         (config->rank < 0 || config->rank == chaos->info.rank);
    if (harmful && faro_chaos_happens(chaos, config->fail)) {
        return faro_fail(FARO_ERR_TRANSPORT, "comm/chaos failed a send (seed %lld)",
                         (long long)config->seed);
    }
    if (harmful && faro_chaos_happens(chaos, config->drop)) {
        if (op != NULL) {
            faro_comm_complete(op, FARO_OK);
        }
        return FARO_OK;
    }
    return meddle(chaos, packet, op, harmful);
}

/* The memory may have been unmapped since, which the kernel survives. Then the old bytes go. */
static void read_late(parcel_t *parcel)
{
    const struct iovec ours = {data_of(parcel), parcel->packet.data_size};
    struct iovec theirs = {.iov_len = ours.iov_len};
    memcpy(&theirs.iov_base, &parcel->read_late, sizeof theirs.iov_base);
    (void)process_vm_readv(getpid(), &ours, 1, &theirs, 1, 0);
    parcel->read_late = NULL;
}

static unsigned release(chaos_t *chaos, parcel_t *parcel)
{
    if (parcel->turns_left > 0) {
        parcel->turns_left--;
        return 1;
    }
    if (parcel->read_late != NULL) {
        read_late(parcel);
    }
    const faro_status_t status =
        faro_comm_is_unreachable(chaos->base, parcel->packet.peer)
            ? faro_fail(FARO_ERR_PEER_LOST, "it went while comm/chaos held a packet for it")
            : chaos->next.send(chaos->next_module, &parcel->packet, parcel->own);
    if (status == FARO_ERR_AGAIN) {
        return 0;
    }
    parcel->state = SENT;
    if (status != FARO_OK) {
        faro_comm_complete(parcel->own, status);
    }
    return 1;
}

unsigned faro_chaos_progress(void *module)
{
    chaos_t *chaos = module;
    unsigned count = chaos->next.progress(chaos->next_module);
    for (parcel_t **place = &chaos->parcels, *parcel; (parcel = *place) != NULL;) {
        if (parcel->state == DONE) {
            *place = parcel->next;
            free(parcel);
            continue;
        }
        count += parcel->state == HELD ? release(chaos, parcel) : 0;
        place = &parcel->next;
    }
    return count;
}

bool faro_chaos_holds_packets(const chaos_t *chaos)
{
    const parcel_t *parcel = chaos->parcels;
    while (parcel != NULL && parcel->state != HELD) {
        parcel = parcel->next;
    }
    return parcel != NULL;
}

void faro_chaos_drop_parcels(chaos_t *chaos)
{
    for (parcel_t *parcel = chaos->parcels, *next; parcel != NULL; parcel = next) {
        next = parcel->next;
        free(parcel);
    }
}
