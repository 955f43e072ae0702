/*
 * A job for test_jobs.sh:  job [kill | exit | abort [again]]
 *
 * It shuffles, and prints how each step went. With an argument, the last rank ends that way in the
 * middle of a second shuffle. With `again`, the others then try to make a new context.
 */
#include "workload.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ABORT_CODE = 42 };

/* Returns whether the step went as expected. */
static bool report(int rank, const char *step, faro_status_t status, faro_status_t expected)
{
    printf("rank %d: %s: %s: %s\n", rank, step, faro_status_string(status),
           status == FARO_OK ? "" : faro_error_message());
    return fflush(stdout) == 0 && status == expected;
}

static void die(faro_context_t *ctx, const char *how)
{
    if (strcmp(how, "abort") == 0) {
        faro_abort(ctx, ABORT_CODE, "the test says so");
    }
    if (strcmp(how, "kill") == 0) {
        (void)raise(SIGKILL);
    }
    _exit(0);
}

static bool lose_last_rank(faro_context_t *ctx, const char *how)
{
    const int rank = faro_rank(ctx);
    faro_shuffler_t *shuffler;
    faro_status_t status = workload_start(ctx, &shuffler);
    if (rank == faro_size(ctx) - 1) {
        die(ctx, how);
    }
    if (status == FARO_OK) {
        status = workload_finish(ctx, shuffler);
    }
    const bool has_failed = report(rank, "second shuffle", status, FARO_ERR_PEER_LOST);
    return report(rank, "barrier", faro_barrier(ctx), FARO_ERR_PEER_LOST) && has_failed;
}

int main(int argc, char **argv)
{
    faro_context_t *ctx;
    if (faro_init(NULL, &ctx) != FARO_OK) {
        (void)fprintf(stderr, "job: %s\n", faro_error_message());
        return 1;
    }
    const int rank = faro_rank(ctx);
    comm_engine_t *engine = faro_comm_engine(ctx);
    const faro_comm_attributes_t *attributes = engine->attributes(engine);
    printf("rank %d: %s over %s\n", rank, attributes->component, attributes->transports);

    bool is_right = report(rank, "shuffle", workload_run(ctx), FARO_OK);
    if (argc > 1) {
        /* The victim leaves the barrier only once all have entered it, but may die in another's. */
        const faro_status_t status = faro_barrier(ctx);
        is_right &= (status == FARO_OK || status == FARO_ERR_PEER_LOST);
        is_right &= lose_last_rank(ctx, argv[1]);
    }
    is_right &=
        report(rank, "finalize", faro_finalize(ctx), argc > 1 ? FARO_ERR_PEER_LOST : FARO_OK);
    if (argc > 2) {
        is_right &= report(rank, "next context", faro_init(NULL, &ctx), FARO_ERR_PEER_LOST);
    }
    return is_right ? 0 : 1;
}
