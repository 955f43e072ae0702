/*
 * Joining a job that no launcher started, such as the workers of Dask, Ray or a plain fork.
 *
 *     one process                          each of `size` workers
 *     faro_ticket_create(host, size)
 *     faro_ticket_text ---- by any means ----> faro_init_ticket(text, rank)
 *     faro_ticket_destroy                      ... faro_finalize
 *
 * The text holds an address and a random secret: whoever has it can take a rank. No message or log
 * shows the secret.
 */
#ifndef FARO_TICKET_H
#define FARO_TICKET_H

#include <faro/context.h>

FARO_BEGIN_DECLS

typedef struct faro_ticket faro_ticket_t;

/* Serves one job of `size` ranks, on a thread of its own, until it is destroyed. `host` is the name
 * or address of this host at which the workers can reach it; NULL is loopback. The caller need not
 * be a rank. */
FARO_API faro_status_t faro_ticket_create(const char *host, int size, faro_ticket_t **ticket);

/* One line of printable ASCII with no spaces, valid until the ticket is destroyed. "" for NULL. */
FARO_API const char *faro_ticket_text(const faro_ticket_t *ticket);

/* Workers that are still waiting for the others fail with FARO_ERR_PEER_LOST. Once faro_init_ticket
 * has succeeded on any rank, the job needs neither the ticket nor its maker. A child that was
 * forked after the ticket was made may call this too, which leaves the job alone. NULL is ignored.
 */
FARO_API void faro_ticket_destroy(faro_ticket_t *ticket);

/* As faro_init, but joins the ticket's job as `rank`, whatever launcher started this process. It
 * waits for the other ranks for at most `bootstrap_base_timeout`; the options' `is_cancelled` can
 * end the wait sooner. A ticket serves one attempt: if that fails, make a new one. These failures
 * turn away only the caller:
 *   FARO_ERR_INVALID   the text is no ticket's, its secret is wrong, or the job has no such rank
 *   FARO_ERR_EXISTS    another worker has taken the rank
 * When a rank dies the others are not ended: they get FARO_ERR_PEER_LOST. */
FARO_API faro_status_t faro_init_ticket(const char *text, int rank, const faro_options_t *options,
                                        faro_context_t **ctx);

FARO_END_DECLS

#endif
