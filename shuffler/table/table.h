/*
 * The table shuffler, which is built on the shuffler's public calls.
 *
 *     batch -> rule/ -> send/ -> format/ -> the shuffler -> receive/ -> stream of batches
 *
 * arrow/ has what all of them need to read, check and copy Arrow's arrays.
 */
#ifndef FARO_SHUFFLER_TABLE_TABLE_H
#define FARO_SHUFFLER_TABLE_TABLE_H

#include "shuffler/table/agreement.h"
#include "shuffler/table/receive/assembler.h"
#include "shuffler/table/send/sender.h"

#include <pthread.h>

struct faro_table_writer {
    faro_table_shuffler_t *table;
    faro_writer_t *writer;
    uint32_t serial;
    /* NULL until the first insert, and again after a flush. */
    faro_sender_t *sender;
    faro_table_writer_t *next;
};

struct faro_table_shuffler {
    faro_context_t *ctx;
    faro_shuffler_t *rows;
    faro_agreement_t agreement;
    uint32_t num_partitions;
    /* Both are NULL on a rank that gave no schema. */
    faro_schema_t *schema;
    faro_rule_t *rule;

    /* For each partition. */
    _Atomic uint64_t *rows_sent;
    atomic_bool is_closed;
    atomic_size_t num_senders;
    /* Guards the list, whose newest writer is first. */
    pthread_mutex_t lock;
    faro_table_writer_t *writers;

    /* The assembler is made by the first take. The reader has what has arrived, or is NULL. */
    bool is_streaming;
    faro_assembler_t *assembler;
    faro_reader_t *arrivals;
};

static inline faro_status_t faro_table_check(const faro_table_shuffler_t *shuffler)
{
    return shuffler != NULL ? FARO_OK : faro_fail(FARO_ERR_INVALID, "the table shuffler is NULL");
}

/* FARO_OK unless the shuffle has failed. It runs the progress loop once. */
static inline faro_status_t faro_table_check_failure(faro_table_shuffler_t *shuffler)
{
    return faro_shuffler_finished(shuffler->rows) ? faro_shuffler_wait(shuffler->rows, FARO_FOREVER)
                                                  : FARO_OK;
}

/* What is left of a timeout that faro_deadline_ns was given. */
static inline int64_t faro_table_ms_until(int64_t deadline)
{
    const int64_t left = deadline - faro_now_ns();
    return deadline == INT64_MAX ? FARO_FOREVER : left > 0 ? left / FARO_NS_PER_MS : 0;
}

/* The schema of what this rank reads. FARO_ERR_STATE until the ranks are known to agree. */
faro_status_t faro_table_agreed_schema(faro_table_shuffler_t *shuffler, faro_schema_t **schema);

void faro_table_writers_destroy(faro_table_shuffler_t *shuffler);

#endif
