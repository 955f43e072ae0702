/*
 * Whether the ranks mean the same table. Each proposes its schema, rule and keys to rank 0, which
 * sends its verdict to all. These two small shuffles run beside that of the rows. They end as soon
 * as every rank has created its table shuffler, so a mistake shows early, and yet no insert waits.
 */
#ifndef FARO_SHUFFLER_TABLE_AGREEMENT_H
#define FARO_SHUFFLER_TABLE_AGREEMENT_H

#include "shuffler/table/arrow/schema.h"

#include <faro/table.h>

typedef struct faro_agreement {
    faro_shuffler_t *proposals;
    faro_shuffler_t *verdict;
    bool is_judge;
    /* Is failed if the ranks differ. */
    faro_shuffler_t *rows;

    /* Once this is set, the two below never change. */
    atomic_bool is_over;
    faro_failure_t failure;
    /* That of the lowest rank which has one, or else one with no columns. */
    faro_schema_t *schema;
} faro_agreement_t;

/* Takes the ids' uses, whether or not this rank will go on to propose. The struct is zeroed, and
 * must not move. */
faro_status_t faro_agreement_init(faro_agreement_t *agreement, faro_context_t *ctx, uint32_t op_id,
                                  faro_shuffler_t *rows);

/* `schema` may be NULL. */
faro_status_t faro_agreement_propose(faro_agreement_t *agreement, const faro_schema_t *schema,
                                     const faro_table_options_t *options);

/* FARO_OK once the ranks are known to agree. */
faro_status_t faro_agreement_wait(faro_agreement_t *agreement, int64_t timeout_ms);

/* It comes before the rows' shuffler is destroyed. */
faro_status_t faro_agreement_cleanup(faro_agreement_t *agreement);

#endif
