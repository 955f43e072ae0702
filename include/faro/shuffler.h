/*
 * The shuffler: every rank inserts messages into partitions, and reads back those that it owns.
 *
 *     create -> insert ... (<faro/writer.h>) -> insert_finished -> wait
 *            -> extract (<faro/reader.h>) -> destroy
 *
 * Every message arrives exactly once. A partition reads back by source rank, then writer, then
 * commit order. Any thread may insert, wait or read. A call that is refused for its arguments or
 * for the shuffler's state changes nothing. A shuffle that fails on one rank fails on every rank
 * that has not finished, with that rank and the cause in the message; the context stays usable.
 */
#ifndef FARO_SHUFFLER_H
#define FARO_SHUFFLER_H

#include <faro/context.h>
#include <faro/mpe.h>

FARO_BEGIN_DECLS

typedef struct faro_shuffler faro_shuffler_t;

/* In place of a rank: every rank owns the partition, and gets each of its messages. */
enum { FARO_ALL_RANKS = -2 };

/* The rank that owns a partition, or FARO_ALL_RANKS. It must give the same answers on every rank.
 */
typedef int (*faro_owner_fn)(uint32_t partition, uint32_t num_partitions, int num_ranks, void *arg);

/* partition % num_ranks. These owner functions ignore `arg`, and give -1 for arguments out of
 * range. */
FARO_API int faro_owner_round_robin(uint32_t partition, uint32_t num_partitions, int num_ranks,
                                    void *arg);
/* partition * num_ranks / num_partitions: consecutive ranges, equal to within one. */
FARO_API int faro_owner_contiguous(uint32_t partition, uint32_t num_partitions, int num_ranks,
                                   void *arg);
/* FARO_ALL_RANKS: a broadcast. */
FARO_API int faro_owner_all(uint32_t partition, uint32_t num_partitions, int num_ranks, void *arg);

/* Lists the partitions of `rank` in ascending order, without a shuffler. Writes at most `capacity`
 * and returns how many there are. A NULL `owner` is round robin. */
FARO_API size_t faro_owned_partitions(faro_owner_fn owner, void *arg, uint32_t num_partitions,
                                      int num_ranks, int rank, size_t capacity,
                                      uint32_t *partitions);

/* Runs once, outside any lock, when the shuffle has finished on this rank or failed. It may
 * extract, and may destroy the shuffler if the program is in no call on it but insert_finished. A
 * `wait` returns after it. It may run inside an insert or a read of another shuffler, so it counts
 * as a thread of its own: it has its own writers, and must not use a numbered one, or a reader,
 * that is in use. */
typedef void (*faro_finished_fn)(faro_shuffler_t *shuffler, faro_status_t status, void *arg);

/* Start from FARO_SHUFFLER_OPTIONS_INIT. */
typedef struct faro_shuffler_options {
    size_t struct_size;

    /* NULL is faro_owner_round_robin. Called only during faro_shuffler_create. */
    faro_owner_fn owner;
    void *owner_arg;

    faro_finished_fn on_finished;
    void *finished_arg;

    /* NULL is the context's. See <faro/mpe.h>. It must outlive the shuffler. */
    faro_exchange_t *exchange;

    /* Messages can be taken as they arrive, with faro_shuffler_take. The same on every rank. */
    bool streaming;
} faro_shuffler_options_t;

#define FARO_SHUFFLER_OPTIONS_INIT FARO_STRUCT_INIT(faro_shuffler_options_t)

/* Every rank creates the shuffler with the same id, partition count and owners; creation waits for
 * nobody. An id may be reused once this rank has destroyed the shuffler that had it: the nth use on
 * each rank is one shuffle. `options` may be NULL. */
FARO_API faro_status_t faro_shuffler_create(faro_context_t *ctx, uint32_t op_id,
                                            uint32_t num_partitions,
                                            const faro_shuffler_options_t *options,
                                            faro_shuffler_t **shuffler);

/* This rank will insert no more. It follows all commits, on all threads. */
FARO_API faro_status_t faro_shuffler_insert_finished(faro_shuffler_t *shuffler);

/* Waits until this rank has finished: it holds all its messages, and no peer needs anything more
 * from it. After FARO_ERR_TIMEOUT, whose message says which ranks are awaited and for what, the
 * shuffle goes on. `timeout_ms` may be FARO_FOREVER. */
FARO_API faro_status_t faro_shuffler_wait(faro_shuffler_t *shuffler, int64_t timeout_ms);

/* Whether the shuffle is over on this rank; `wait` then tells how it went. It runs the progress
 * loop once, so it may be polled. */
FARO_API bool faro_shuffler_finished(const faro_shuffler_t *shuffler);

/* The partitions that this rank owns, ascending. The array lasts as long as the shuffler;
 * `partitions` may be NULL. */
FARO_API size_t faro_shuffler_local_partitions(const faro_shuffler_t *shuffler,
                                               const uint32_t **partitions);

/* A local partition's message count, and its bytes of metadata and payload, after the finish.
 * Either output may be NULL. */
FARO_API faro_status_t faro_shuffler_partition_size(faro_shuffler_t *shuffler, uint32_t partition,
                                                    uint64_t *messages, uint64_t *bytes);

/* The same for every partition, on every rank. Each array has room for all partitions, or is NULL.
 * Collective, as faro_barrier is, once the shuffle is over on this rank. */
FARO_API faro_status_t faro_shuffler_partition_sizes(faro_shuffler_t *shuffler, uint64_t *messages,
                                                     uint64_t *bytes);

/* Frees about `amount` bytes of memory, or as many as it can, by moving chunks to disk. Of open
 * blocks it takes only those of the calling thread's own writer, as a flush does, and none if a
 * spill function calls it. `spilled` may be NULL. */
FARO_API faro_status_t faro_shuffler_spill(faro_shuffler_t *shuffler, size_t amount,
                                           size_t *spilled);

/* Writes one line about the shuffler's state, cut to fit `size`, and returns `text`. */
FARO_API const char *faro_shuffler_describe(faro_shuffler_t *shuffler, size_t size, char *text);

/* Fails an unfinished shuffle on every rank, with `reason` (or NULL) in their messages. It does
 * nothing to one that is over, so it can be called twice. The shuffler must still be destroyed. */
FARO_API faro_status_t faro_shuffler_shutdown(faro_shuffler_t *shuffler, const char *reason);

/* As faro_shuffler_shutdown, but every rank gets `status`, which is an error, with this thread's
 * message. Returns the shuffle's failure, or `status` if it had finished. */
FARO_API faro_status_t faro_shuffler_fail(faro_shuffler_t *shuffler, faro_status_t status);

/* Cancels the shuffle if it is unfinished, and frees the shuffler, its writers and the partitions
 * that were not extracted. Never waits for a peer. Readers and kept messages live on. No other
 * thread may be using the shuffler. NULL is ignored. */
FARO_API faro_status_t faro_shuffler_destroy(faro_shuffler_t *shuffler);

FARO_END_DECLS

#endif
