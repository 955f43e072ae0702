/* Lending device payloads to a rank of the same process. See the picture in loan.h. */
#include "shuffler/device/loan.h"

#include "mca/accelerator/base/base.h"
#include "shuffler/device/device.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct rank {
    /* A leaf. Guards the rank's ports, and their arrivals. */
    pthread_mutex_t lock;
    faro_link_t ports;
    atomic_bool takes_loans;
    atomic_size_t lent; /* by this rank, and still counting for it */
} rank_t;

struct faro_loans {
    atomic_size_t references;
    int size;
    rank_t ranks[];
};

typedef struct loan {
    faro_link_t link;
    faro_loans_t *loans;
    /* The chunk. */
    uint32_t source;
    uint32_t writer;
    uint64_t id;

    faro_buffer_t *buffer;
    /* Of the ranks that may keep the buffer as it is. NULL if none may. */
    const void *address_space;
    bool is_in_transit;
    bool is_kept;
} loan_t;

faro_status_t faro_loans_create(int size, faro_loans_t **loans)
{
    faro_loans_t *self = malloc(sizeof *self + (size_t)size * sizeof self->ranks[0]);
    if (self == NULL) {
        return faro_fail_no_memory("the ranks' table of loans");
    }
    *self = (faro_loans_t){.references = 1, .size = size};
    for (int rank = 0; rank < size; rank++) {
        self->ranks[rank] = (rank_t){.lock = PTHREAD_MUTEX_INITIALIZER};
        faro_list_init(&self->ranks[rank].ports);
    }
    *loans = self;
    return FARO_OK;
}

faro_loans_t *faro_loans_retain(faro_loans_t *loans)
{
    loans->references++;
    return loans;
}

void faro_loans_release(faro_loans_t *loans)
{
    if (loans != NULL && --loans->references == 0) {
        free(loans);
    }
}

void faro_loans_admit(faro_loans_t *loans, int rank)
{
    if (loans != NULL) {
        loans->ranks[rank].takes_loans = true;
    }
}

/* A loan's end. */

static void end_transit(loan_t *loan)
{
    if (loan->is_in_transit) {
        loan->is_in_transit = false;
        loan->loans->ranks[loan->source].lent -= loan->buffer->capacity;
        faro_memory_transit_end_and_wake(loan->buffer->manager, loan->buffer->capacity);
    }
}

/* The sender may have finalized: its buffer keeps all that this needs. */
static void give_back(loan_t *loan)
{
    faro_buffer_t *buffer = loan->buffer;
    faro_buffer_manager_t *manager = buffer->manager;
    const size_t capacity = buffer->capacity;
    if (loan->is_kept) {
        faro_buffer_remove_keeper(buffer);
    }
    /* Whoever waits for the transit to end must find the room free. */
    faro_memory_hold(manager);
    faro_buffer_release(buffer);
    if (loan->is_in_transit) {
        loan->loans->ranks[loan->source].lent -= capacity;
        faro_memory_transit_end_and_wake(manager, capacity);
    }
    faro_memory_drop(manager);
    faro_loans_release(loan->loans);
    free(loan);
}

static loan_t *loan_at(faro_link_t *link)
{
    return FARO_CONTAINER_OF(link, loan_t, link);
}

static void give_all_back(faro_link_t *loans)
{
    for (faro_link_t *link; (link = faro_list_pop_front(loans)) != NULL;) {
        give_back(loan_at(link));
    }
}

/* Ports. */

/* Locks the rank, and gives its port for the same shuffle, or NULL. */
static faro_loan_port_t *lock_port(const faro_loan_port_t *own, int rank)
{
    rank_t *other = &own->loans->ranks[rank];
    pthread_mutex_lock(&other->lock);
    FARO_LIST_FOR_EACH (link, &other->ports) {
        faro_loan_port_t *port = FARO_CONTAINER_OF(link, faro_loan_port_t, link);
        if (port->op_id == own->op_id) {
            return port;
        }
    }
    return NULL;
}

static void unlock_port(const faro_loan_port_t *own, int rank)
{
    pthread_mutex_unlock(&own->loans->ranks[rank].lock);
}

/* Moves the loans from `source` out of the rank's port: that of one chunk, or with NULL all. */
static void take_out(const faro_loan_port_t *own, int rank, uint32_t source,
                     const faro_chunk_header_t *chunk, faro_link_t *taken)
{
    faro_list_init(taken);
    faro_loan_port_t *port = lock_port(own, rank);
    if (port != NULL) {
        FARO_LIST_FOR_EACH (link, &port->arrivals) {
            const loan_t *loan = loan_at(link);
            if (loan->source == source &&
                (chunk == NULL || (loan->writer == chunk->writer && loan->id == chunk->id))) {
                faro_list_remove(link);
                faro_list_push_back(taken, link);
            }
        }
    }
    unlock_port(own, rank);
}

void faro_loan_withdraw(const faro_loan_port_t *port, int peer, const faro_chunk_header_t *chunk)
{
    faro_link_t taken;
    take_out(port, peer, (uint32_t)port->services->rank, chunk, &taken);
    give_all_back(&taken);
}

void faro_loan_port_open(faro_loan_port_t *port, faro_loans_t *loans,
                         const faro_services_t *services, uint32_t op_id)
{
    if (loans == NULL) {
        return;
    }
    *port = (faro_loan_port_t){.loans = loans, .services = services, .op_id = op_id};
    faro_list_init(&port->arrivals);
    rank_t *own = &loans->ranks[services->rank];
    pthread_mutex_lock(&own->lock);
    faro_list_push_back(&own->ports, &port->link);
    pthread_mutex_unlock(&own->lock);
}

/* The peer may come to collect before the exchange has told it of the failure. */
static void withdraw_all(const faro_loan_port_t *own, int peer, const faro_failure_t *failure)
{
    faro_loan_port_t *port = lock_port(own, peer);
    if (port != NULL && port->failure.status == FARO_OK) {
        port->failure = *failure;
    }
    unlock_port(own, peer);
    faro_loan_withdraw(own, peer, NULL);
}

void faro_loan_port_close(faro_loan_port_t *port, const faro_failure_t *failure)
{
    if (port->loans == NULL) {
        return;
    }
    rank_t *own = &port->loans->ranks[port->services->rank];
    pthread_mutex_lock(&own->lock);
    faro_list_remove(&port->link);
    pthread_mutex_unlock(&own->lock);
    give_all_back(&port->arrivals);

    for (int peer = 0; failure != NULL && own->lent > 0 && peer < port->loans->size; peer++) {
        withdraw_all(port, peer, failure);
    }
    port->loans = NULL;
}

/* Lending. */

/* Its port need not be open yet: it will be, by the time that it grants credit. */
static bool takes_loans(const faro_loan_port_t *own, int peer)
{
    return own->loans->ranks[peer].takes_loans;
}

bool faro_loan_is_possible(const faro_loan_port_t *port, int peer, size_t size)
{
    if (port->loans == NULL) {
        return false;
    }
    /* What is lent cannot spill. */
    const size_t lent = port->loans->ranks[port->services->rank].lent;
    if (lent > 0 &&
        lent + size > faro_memory_limit(port->services->buffers, FARO_MEMORY_DEVICE) / 4) {
        return false;
    }
    if (peer != FARO_ALL_RANKS) {
        return takes_loans(port, peer);
    }
    int rank = 0;
    while (rank < port->loans->size && takes_loans(port, rank)) {
        rank++;
    }
    return rank == port->loans->size;
}

faro_status_t faro_loan_lend(const faro_loan_port_t *port, int peer, const faro_sealed_t *chunk)
{
    loan_t *loan = malloc(sizeof *loan);
    if (loan == NULL) {
        return faro_fail_no_memory("a loan of device memory");
    }
    const faro_services_t *services = port->services;
    *loan = (loan_t){.loans = faro_loans_retain(port->loans),
                     .source = (uint32_t)services->rank,
                     .writer = chunk->header.writer,
                     .id = chunk->header.id,
                     .buffer = faro_buffer_retain(chunk->external),
                     .is_in_transit = true};
    /* The program's own memory must not stay with another rank, which it cannot see. */
    if (faro_accelerator_has_allocated(services->accelerator, chunk->external)) {
        loan->address_space = faro_accelerator_address_space(services->accelerator);
    }
    port->loans->ranks[services->rank].lent += loan->buffer->capacity;
    faro_memory_transit_begin(services->buffers, loan->buffer->capacity);

    /* An earlier use of the shuffle's id may have left a loan under the same name. */
    faro_loan_withdraw(port, peer, &chunk->header);
    faro_loan_port_t *other = lock_port(port, peer);
    if (other != NULL) {
        faro_list_push_back(&other->arrivals, &loan->link);
    }
    unlock_port(port, peer);
    if (other == NULL) {
        give_back(loan);
    }
    return FARO_OK;
}

/* Collecting. */

static void on_view_released(void *data, size_t size, void *loan)
{
    (void)data;
    (void)size;
    give_back(loan);
}

static bool can_keep(const faro_services_t *services, const loan_t *loan)
{
    return loan->address_space != NULL &&
           loan->address_space == faro_accelerator_address_space(services->accelerator) &&
           faro_memory_has_room_in(services->buffers, FARO_MEMORY_DEVICE, loan->buffer->capacity);
}

static faro_status_t explain_missing(const faro_loan_port_t *port)
{
    const faro_status_t status = faro_fail(FARO_ERR_CORRUPT, "its payloads are missing");
    if (port->loans == NULL) {
        return status;
    }
    (void)lock_port(port, port->services->rank);
    const faro_status_t of_sender = faro_failure_raise(&port->failure);
    unlock_port(port, port->services->rank);
    return of_sender != FARO_OK ? of_sender : status;
}

faro_status_t faro_loan_collect(const faro_loan_port_t *port, const faro_store_t *store,
                                faro_sealed_t *chunk)
{
    faro_link_t taken;
    faro_list_init(&taken);
    if (port->loans != NULL) {
        take_out(port, port->services->rank, chunk->header.source, &chunk->header, &taken);
    }
    if (faro_list_is_empty(&taken)) {
        return explain_missing(port);
    }
    loan_t *loan = loan_at(faro_list_pop_front(&taken));
    const bool keeps = can_keep(port->services, loan);
    faro_buffer_t *view;
    faro_status_t status = faro_buffer_borrow(port->services->buffers, loan->buffer, keeps,
                                              on_view_released, loan, &view);
    if (status != FARO_OK) {
        give_back(loan);
        return status;
    }
    if (keeps) {
        loan->is_kept = true;
        faro_buffer_add_keeper(loan->buffer);
        end_transit(loan);
        chunk->external = view;
        return FARO_OK;
    }
    status = faro_device_fetch(store, faro_memory_supplier(loan->buffer->manager), view,
                               chunk->header.external_size, &chunk->external);
    faro_buffer_release(view);
    return status;
}
