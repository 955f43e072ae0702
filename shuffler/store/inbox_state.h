/* An inbox's state, shared by the files that implement it. The box's lock guards all of it. */
#ifndef FARO_SHUFFLER_INBOX_STATE_H
#define FARO_SHUFFLER_INBOX_STATE_H

#include "shuffler/store/inbox.h"
#include "shuffler/store/run_index.h"
#include "shuffler/store/spill.h"

/* Chunks in memory are binned by their partitions, so that a spill covers few partitions with long
 * runs. The last bin is for logs. */
enum { FARO_NUM_BINS = 17 };

struct faro_inbox {
    faro_box_t box;
    uint32_t num_local;
    uint32_t num_partitions;

    faro_link_t bins[FARO_NUM_BINS];
    /* The logs that take records: of this rank's own partitions, and of those of all ranks. */
    faro_stored_t *logs[2];
    size_t last_log_size;
    faro_spills_t spills;

    bool is_spilling;
    pthread_cond_t spill_ended;
    /* Once merging has failed, runs are missing. */
    faro_status_t loss;

    bool is_sealed;
    bool is_closed;
    bool is_released;
    faro_run_index_t index; /* once it is sealed, while it has chunks in memory */
    void *users;            /* a search tree of the open cursors */
    uint32_t num_read;      /* partitions whose cursors have been closed */
};

/* The partitions of an open cursor. */
typedef struct faro_inbox_user {
    uint32_t first;
    uint32_t last;
} faro_inbox_user_t;

/* Ranges that overlap count as equal. */
static inline int faro_inbox_compare_users(const void *a, const void *b)
{
    const faro_inbox_user_t *left = a;
    const faro_inbox_user_t *right = b;
    return (left->first > right->last) - (left->last < right->first);
}

static inline faro_link_t *faro_inbox_bin(faro_inbox_t *inbox, const faro_chunk_header_t *header)
{
    const size_t last = FARO_NUM_BINS - 1;
    return &inbox->bins[faro_chunk_is(header, FARO_CHUNK_LOG)
                            ? last
                            : header->first * last / inbox->num_partitions];
}

/* Marks the index's entry `at` as read, and frees its chunk with its last run. */
void faro_inbox_drop_run(faro_inbox_t *inbox, size_t at);
void faro_inbox_drop_runs(faro_inbox_t *inbox, size_t begin, size_t end);
/* Frees the index, the spills or all, as far as nothing will read them any more. */
void faro_inbox_tidy(faro_inbox_t *inbox);
/* Lets go of the lock, and frees the inbox if it has been released and has no cursor. */
void faro_inbox_leave(faro_inbox_t *inbox);

/* How an inbox spills. */
extern const faro_box_ops_t faro_inbox_ops;

#endif
