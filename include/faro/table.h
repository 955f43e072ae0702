/*
 * Shuffling tables: every rank inserts Arrow record batches, and reads back the partitions that it
 * owns as Arrow streams. No Arrow library is needed.
 *
 *     create -> insert ... -> insert_finished -> wait -> extract ... -> destroy
 *
 * A record batch is a struct array with a child for each column. A partition's rows read back by
 * source rank, then writer, then input order. A shuffle that fails on one rank fails on every rank
 * that has not finished, with the cause in the message; the context stays usable.
 */
#ifndef FARO_TABLE_H
#define FARO_TABLE_H

#include <faro/arrow.h>
#include <faro/shuffler.h>

FARO_BEGIN_DECLS

/* A table shuffler takes three of the context's shuffle ids: its own, that plus 2^30, and that plus
 * 2^31. */
#define FARO_MAX_TABLE_ID ((UINT32_C(1) << 30) - 1)

typedef struct faro_table_shuffler faro_table_shuffler_t;
typedef struct faro_table_writer faro_table_writer_t;

/* How a row finds its partition. The first two are stored formats, which the manual defines. */
typedef enum faro_table_rule {
    /* XXH3 of the keys' values, modulo the count. With one partition it needs no key. */
    FARO_TABLE_RULE_FARO = 0,
    /* Apache Iceberg's bucket transform of the one key. */
    FARO_TABLE_RULE_ICEBERG = 1,
    /* The one key is an integer column that holds the partition. */
    FARO_TABLE_RULE_COLUMN = 2,
    /* There is no key: the caller gives faro_table_writer_insert each row's partition. */
    FARO_TABLE_RULE_SUPPLIED = 3
} faro_table_rule_t;

/* Start from FARO_TABLE_OPTIONS_INIT. Nothing in it is used after the call that takes it. */
typedef struct faro_table_options {
    size_t struct_size;

    /* The names of the key columns. */
    const char *const *keys;
    size_t num_keys;
    faro_table_rule_t rule;

    /* As in faro_shuffler_options_t. NULL is faro_owner_round_robin. One partition with
     * faro_owner_all is a broadcast: every rank reads all ranks' rows, by rank. */
    faro_owner_fn owner;
    void *owner_arg;

    /* Batches can be taken as they arrive, with faro_table_shuffler_take. */
    bool streaming;
} faro_table_options_t;

#define FARO_TABLE_OPTIONS_INIT FARO_STRUCT_INIT(faro_table_options_t)

/*
 * Every rank creates the shuffler with the same id, partition count and options; creation waits for
 * nobody. The schema is copied, and stays the caller's. A rank that will insert nothing may give
 * NULL, and then takes the schema of the lowest rank that has one.
 *
 * A schema or key that is refused here fails the shuffle on the other ranks too. If the ranks'
 * schemas, keys or rules differ, a later call fails on every rank, and names the column.
 */
FARO_API faro_status_t faro_table_shuffler_create(faro_context_t *ctx, uint32_t op_id,
                                                  uint32_t num_partitions,
                                                  const struct ArrowSchema *schema,
                                                  const faro_table_options_t *options,
                                                  faro_table_shuffler_t **shuffler);

/* Inserts a batch through the calling thread's own writer. The batch is taken even on failure: it
 * is marked as released, and its `release` runs now or in a later call on the shuffler. A failure
 * fails the shuffle, since some of the rows may have gone. */
FARO_API faro_status_t faro_table_shuffler_insert(faro_table_shuffler_t *shuffler,
                                                  struct ArrowArray *batch);

/* Inserts every batch of a stream that has the shuffler's schema, and releases the stream, even on
 * failure. An error of the stream fails the shuffle with the stream's text. */
FARO_API faro_status_t faro_table_shuffler_insert_stream(faro_table_shuffler_t *shuffler,
                                                         struct ArrowArrayStream *stream);

/* The writer with this number, or the calling thread's own, as in <faro/writer.h>. One thread uses
 * a writer at a time. The shuffler owns its writers. */
FARO_API faro_status_t faro_table_shuffler_writer(faro_table_shuffler_t *shuffler, uint32_t number,
                                                  faro_table_writer_t **writer);
FARO_API faro_status_t faro_table_shuffler_thread_writer(faro_table_shuffler_t *shuffler,
                                                         faro_table_writer_t **writer);

/* As faro_table_shuffler_insert. `partitions` has an entry for each row under
 * FARO_TABLE_RULE_SUPPLIED, and is NULL under the other rules. */
FARO_API faro_status_t faro_table_writer_insert(faro_table_writer_t *writer,
                                                struct ArrowArray *batch,
                                                const uint32_t *partitions);

/* Sends the rows that the writer has held back to combine small batches, and frees its memory.
 * Flush a writer that is done while others go on, or whose rows should be taken now. */
FARO_API faro_status_t faro_table_writer_flush(faro_table_writer_t *writer);

/* This rank will insert no more. It follows all inserts, on all threads, and flushes every
 * writer. */
FARO_API faro_status_t faro_table_shuffler_insert_finished(faro_table_shuffler_t *shuffler);

/* Waits until this rank has finished. After FARO_ERR_TIMEOUT the shuffle goes on, and the call may
 * be repeated. `timeout_ms` may be FARO_FOREVER. */
FARO_API faro_status_t faro_table_shuffler_wait(faro_table_shuffler_t *shuffler,
                                                int64_t timeout_ms);

/* The partitions that this rank owns, ascending. The array lasts as long as the shuffler;
 * `partitions` may be NULL. */
FARO_API size_t faro_table_shuffler_local_partitions(const faro_table_shuffler_t *shuffler,
                                                     const uint32_t **partitions);

/* Every partition's rows, and the bytes that it takes, on every rank. Each array has room for all
 * partitions, or is NULL on all ranks. Collective, as faro_barrier is, after `wait`. */
FARO_API faro_status_t faro_table_shuffler_partition_sizes(faro_table_shuffler_t *shuffler,
                                                           uint64_t *rows, uint64_t *bytes);

/* A copy of the schema of the batches that this rank reads; the caller releases it. A rank that
 * gave none gets FARO_ERR_STATE until it has heard from all ranks, as it has after `wait`. If no
 * rank gave one, it has no columns. */
FARO_API faro_status_t faro_table_shuffler_schema(faro_table_shuffler_t *shuffler,
                                                  struct ArrowSchema *schema);

/*
 * Gives a local partition as a stream, which the caller releases. It works once for each partition,
 * after `wait`. Streams outlive the shuffler and the context, and may be read side by side on any
 * threads. Reading frees memory and spill space as it goes. A stream gives no empty batch.
 *
 * Each array that it gives is the caller's own memory, outside the limit, and stays valid until it
 * is released, past faro_finalize too.
 */
FARO_API faro_status_t faro_table_shuffler_extract(faro_table_shuffler_t *shuffler,
                                                   uint32_t partition,
                                                   struct ArrowArrayStream *stream);

/*
 * With the option `streaming`: gives a batch that has arrived, of any local partition, and waits up
 * to `timeout_ms` for one. FARO_ERR_TIMEOUT if none came, and FARO_END once the shuffle has
 * finished on this rank and all has been taken. `partition` and `source` may be NULL. The batch is
 * the caller's, as a stream's is.
 *
 * Rows of one source, writer and partition keep their order. None is given before every rank has
 * created its shuffler. One thread takes at a time, while others may insert. A shuffler that has
 * been taken from cannot be extracted from.
 */
FARO_API faro_status_t faro_table_shuffler_take(faro_table_shuffler_t *shuffler, int64_t timeout_ms,
                                                uint32_t *partition, int *source,
                                                struct ArrowArray *batch);

/* Fails an unfinished shuffle on every rank, with `reason` (or NULL) in their messages. Any thread
 * may call it, at any time. The shuffler must still be destroyed. */
FARO_API faro_status_t faro_table_shuffler_shutdown(faro_table_shuffler_t *shuffler,
                                                    const char *reason);

/* Cancels the shuffle if it is unfinished, and frees the shuffler, its writers and the partitions
 * that were not extracted. It never waits for a peer, and must come before faro_finalize. No other
 * thread may be using the shuffler. NULL is ignored. */
FARO_API faro_status_t faro_table_shuffler_destroy(faro_table_shuffler_t *shuffler);

/* Writes the partition of each of a batch's rows, by the options' keys and rule, without shuffling
 * anything. The schema and the batch stay the caller's. */
FARO_API faro_status_t faro_table_partition(const struct ArrowSchema *schema,
                                            const struct ArrowArray *batch,
                                            const faro_table_options_t *options,
                                            uint32_t num_partitions, uint32_t *partitions);

FARO_END_DECLS

#endif
