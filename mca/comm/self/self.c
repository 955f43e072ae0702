/*
 * The transport of comm/self. Each rank has one mailbox, to which every peer posts letters.
 *
 *     small data    sender: copy into a letter ---> receiver: deliver
 *     large data    sender: lend it ---> receiver: land it, with one copy ---> sender: complete
 *
 * The mailboxes last until the last rank has finalized, so each rank may go when it likes.
 */
#include "self.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    CACHE_LINE = 64,
    EAGER_SIZE = 8192,
    /* Beyond so many unread letters, senders keep their packets. */
    MAX_LETTERS = 4096
};

typedef struct letter {
    struct letter *next;
    int source;
    bool returned;      /* to its source, which may have its data back */
    faro_comm_op_t *op; /* the source's, if the data is lent */
    const void *data;
    size_t data_size;
    size_t header_size;
    uint64_t bytes[]; /* the header, then the data unless it is lent */
} letter_t;

typedef enum presence { PRESENT = 0, FINALIZED, DESERTED } presence_t;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): ranks do not share cache lines */
typedef struct mailbox {
    _Alignas(CACHE_LINE) pthread_mutex_t lock;
    letter_t *first;
    letter_t *last;
    atomic_uint count;      /* also read without the lock */
    faro_comm_base_t *base; /* while its rank may be woken */
    /* Held for reading by peers that copy lent data. `presence` changes under both locks. */
    pthread_rwlock_t lending;
    presence_t presence;
} mailbox_t;

typedef struct job {
    int size;
    mailbox_t *mailboxes;
    pthread_mutex_t lock;
    int members;
    /* The ranks that did not finalize in an orderly way. The list only grows. */
    atomic_int num_deserters;
    int deserters[];
} job_t;

typedef struct module {
    job_t *job;
    faro_comm_base_t *base;
    int rank;
    int deserters_seen;
} module_t;

static job_t *job_create(int size)
{
    job_t *job = calloc(1, sizeof *job + (size_t)size * sizeof *job->deserters);
    mailbox_t *mailboxes = aligned_alloc(CACHE_LINE, (size_t)size * sizeof *mailboxes);
    if (job == NULL || mailboxes == NULL) {
        free(job);
        free(mailboxes);
        return NULL;
    }
    job->size = size;
    job->mailboxes = mailboxes;
    job->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    for (int rank = 0; rank < size; rank++) {
        mailboxes[rank] =
            (mailbox_t){.lock = PTHREAD_MUTEX_INITIALIZER, .lending = PTHREAD_RWLOCK_INITIALIZER};
    }
    return job;
}

static faro_status_t self_init(faro_plugin_t *plugin, faro_comm_base_t *base,
                               faro_comm_info_t *info, void **module)
{
    void *unshared = NULL;
    const faro_adopt_threads_t alone = {.size = 1, .shared = &unshared};
    const faro_adopt_threads_t *threads = faro_comm_adopted(plugin, FARO_ADOPT_THREADS);
    threads = threads != NULL ? threads : &alone;
    if (threads->rank < 0 || threads->rank >= threads->size || threads->shared == NULL) {
        return faro_fail(FARO_ERR_INVALID, "cannot be rank %d of %d threads", threads->rank,
                         threads->size);
    }
    module_t *self = malloc(sizeof *self);
    if (self != NULL && *threads->shared == NULL) {
        *threads->shared = job_create(threads->size);
    }
    job_t *job = *threads->shared;
    if (self == NULL || job == NULL) {
        free(self);
        return faro_fail_no_memory("the ranks' mailboxes");
    }
    *self = (module_t){.job = job, .base = base, .rank = threads->rank};

    pthread_mutex_lock(&job->lock);
    job->members++;
    pthread_mutex_unlock(&job->lock);
    mailbox_t *mailbox = &job->mailboxes[self->rank];
    pthread_mutex_lock(&mailbox->lock);
    mailbox->base = base;
    pthread_mutex_unlock(&mailbox->lock);

    info->rank = self->rank;
    info->size = job->size;
    info->max_packet_data = SIZE_MAX;
    info->eager_size = EAGER_SIZE;
    info->capabilities = FARO_COMM_CAP_ONE_PROCESS | FARO_COMM_CAP_SURVIVES;
    info->transports = "threads";
    *module = self;
    return FARO_OK;
}

/* Takes the letter, if any, only where the rank is PRESENT, and wakes that rank. */
static presence_t post(mailbox_t *mailbox, letter_t *letter)
{
    pthread_mutex_lock(&mailbox->lock);
    const presence_t presence = mailbox->presence;
    if (presence == PRESENT && letter != NULL) {
        letter->next = NULL;
        *(mailbox->first == NULL ? &mailbox->first : &mailbox->last->next) = letter;
        mailbox->last = letter;
        atomic_fetch_add(&mailbox->count, 1);
    }
    /* Whoever posted an earlier letter has woken it, and it cannot sleep before it reads that. */
    if (mailbox->base != NULL && (letter == NULL || mailbox->first == letter)) {
        faro_comm_wake(mailbox->base);
    }
    pthread_mutex_unlock(&mailbox->lock);
    return presence;
}

static letter_t *take_all(mailbox_t *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    letter_t *letters = mailbox->first;
    mailbox->first = NULL;
    atomic_store(&mailbox->count, 0);
    pthread_mutex_unlock(&mailbox->lock);
    return letters;
}

static faro_status_t self_send(void *module, const faro_packet_t *packet, faro_comm_op_t *op)
{
    const module_t *self = module;
    mailbox_t *mailbox = &self->job->mailboxes[packet->peer];
    if (atomic_load_explicit(&mailbox->count, memory_order_relaxed) >= MAX_LETTERS) {
        return FARO_ERR_AGAIN;
    }
    const bool lend = op != NULL && packet->data_size > EAGER_SIZE;
    const size_t copied = lend ? 0 : packet->data_size;
    letter_t *letter = malloc(sizeof *letter + packet->header_size + copied);
    if (letter == NULL) {
        return faro_fail_no_memory("a packet");
    }
    *letter = (letter_t){.source = self->rank,
                         .op = lend ? op : NULL,
                         .data = packet->data,
                         .data_size = packet->data_size,
                         .header_size = packet->header_size};
    memcpy(letter->bytes, packet->header, packet->header_size);
    if (copied > 0) {
        letter->data = memcpy((char *)letter->bytes + packet->header_size, packet->data, copied);
    }

    const presence_t presence = post(mailbox, letter);
    if (presence != PRESENT) {
        free(letter);
        /* Progress reports a deserter, after its last letters, which may say why it went. */
        return presence == DESERTED ? FARO_ERR_AGAIN
                                    : faro_fail(FARO_ERR_PEER_LOST, "it has finalized");
    }
    if (op != NULL && !lend) {
        faro_comm_complete(op, FARO_OK);
    }
    return FARO_OK;
}

/* Gives lent data back, and frees any other letter. */
static void dispose(const job_t *job, letter_t *letter)
{
    if (letter->op != NULL && !letter->returned) {
        letter->returned = true;
        if (post(&job->mailboxes[letter->source], letter) == PRESENT) {
            return;
        }
    }
    free(letter);
}

static void land(const module_t *self, const letter_t *letter)
{
    void *target = NULL;
    faro_comm_op_t *op = NULL;
    if (faro_comm_land(self->base, letter->source, letter->bytes, letter->header_size,
                       letter->data_size, &target, &op) != FARO_OK) {
        return;
    }
    mailbox_t *lender = &self->job->mailboxes[letter->source];
    pthread_rwlock_rdlock(&lender->lending);
    const bool present = lender->presence == PRESENT;
    if (present) {
        memcpy(target, letter->data, letter->data_size);
    }
    pthread_rwlock_unlock(&lender->lending);
    faro_comm_complete(op, present ? FARO_OK
                                   : faro_fail(FARO_ERR_PEER_LOST, "it left while it was sending"));
}

static unsigned read_letters(const module_t *self, letter_t *letters)
{
    unsigned count = 0;
    for (letter_t *next; letters != NULL; letters = next, count++) {
        next = letters->next;
        if (letters->returned) {
            faro_comm_complete(letters->op, FARO_OK);
        } else if (letters->op != NULL) {
            land(self, letters);
        } else {
            faro_comm_deliver(self->base, letters->source, letters->bytes, letters->header_size,
                              letters->data, letters->data_size);
        }
        dispose(self->job, letters);
    }
    return count;
}

static unsigned self_progress(void *module)
{
    module_t *self = module;
    mailbox_t *mailbox = &self->job->mailboxes[self->rank];
    /* Read first, so that a deserter's last letters come before the news of it. */
    const int num_deserters = atomic_load(&self->job->num_deserters);
    unsigned count = atomic_load(&mailbox->count) > 0 ? read_letters(self, take_all(mailbox)) : 0;
    for (; self->deserters_seen < num_deserters; self->deserters_seen++, count++) {
        faro_comm_peer_lost(self->base, self->job->deserters[self->deserters_seen],
                            "it left the job without finalizing in order");
    }
    return count;
}

static faro_status_t self_arm(void *module, int *fd)
{
    const module_t *self = module;
    *fd = -1;
    const bool has_work = atomic_load(&self->job->mailboxes[self->rank].count) > 0 ||
                          atomic_load(&self->job->num_deserters) > self->deserters_seen;
    return has_work ? FARO_ERR_AGAIN : FARO_OK;
}

static void close_mailbox(const job_t *job, mailbox_t *mailbox, presence_t presence)
{
    pthread_rwlock_wrlock(&mailbox->lending);
    pthread_mutex_lock(&mailbox->lock);
    mailbox->presence = presence;
    mailbox->base = NULL;
    pthread_mutex_unlock(&mailbox->lock);
    pthread_rwlock_unlock(&mailbox->lending);
    for (letter_t *letter = take_all(mailbox), *next; letter != NULL; letter = next) {
        next = letter->next;
        dispose(job, letter);
    }
}

static void announce_desertion(job_t *job, int rank)
{
    pthread_mutex_lock(&job->lock);
    job->deserters[atomic_load(&job->num_deserters)] = rank;
    atomic_fetch_add(&job->num_deserters, 1);
    pthread_mutex_unlock(&job->lock);
    for (int peer = 0; peer < job->size; peer++) {
        (void)post(&job->mailboxes[peer], NULL);
    }
}

static faro_status_t self_finalize(void *module, bool orderly)
{
    module_t *self = module;
    job_t *job = self->job;
    close_mailbox(job, &job->mailboxes[self->rank], orderly ? FINALIZED : DESERTED);
    if (!orderly) {
        announce_desertion(job, self->rank);
    }
    free(self);

    pthread_mutex_lock(&job->lock);
    const bool last = --job->members == 0;
    pthread_mutex_unlock(&job->lock);
    if (last) {
        /* Ranks that were never initialised may have been written to. */
        for (int rank = 0; rank < job->size; rank++) {
            close_mailbox(job, &job->mailboxes[rank], DESERTED);
        }
        free(job->mailboxes);
        free(job);
    }
    return FARO_OK;
}

const faro_comm_ops_t faro_comm_self_ops = {
    .struct_size = sizeof(faro_comm_ops_t),
    .init = self_init,
    .finalize = self_finalize,
    .send = self_send,
    .progress = self_progress,
    .arm = self_arm,
    .adopts = FARO_ADOPT_THREADS,
};
