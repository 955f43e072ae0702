/* A queue with no lock, into which any thread posts, and from which one takes all at once. */
#ifndef FARO_COMM_UCX_MAILBOX_H
#define FARO_COMM_UCX_MAILBOX_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* The first member of whatever is posted. */
typedef struct faro_ucx_letter {
    struct faro_ucx_letter *next;
} faro_ucx_letter_t;

typedef struct faro_ucx_mailbox {
    _Atomic(faro_ucx_letter_t *) newest;
} faro_ucx_mailbox_t;

static inline bool faro_ucx_mailbox_has_mail(const faro_ucx_mailbox_t *mailbox)
{
    return atomic_load(&mailbox->newest) != NULL;
}

static inline void faro_ucx_mailbox_post(faro_ucx_mailbox_t *mailbox, faro_ucx_letter_t *letter)
{
    faro_ucx_letter_t *newest = atomic_load(&mailbox->newest);
    do {
        letter->next = newest;
    } while (!atomic_compare_exchange_weak(&mailbox->newest, &newest, letter));
}

/* The letters, oldest first. */
static inline faro_ucx_letter_t *faro_ucx_mailbox_take(faro_ucx_mailbox_t *mailbox)
{
    faro_ucx_letter_t *oldest = NULL;
    faro_ucx_letter_t *letter = atomic_exchange(&mailbox->newest, NULL);
    while (letter != NULL) {
        faro_ucx_letter_t *older = letter->next;
        letter->next = oldest;
        oldest = letter;
        letter = older;
    }
    return oldest;
}

#endif
