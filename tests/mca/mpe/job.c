/* Jobs that test_shm_jobs.sh runs under conditions of its own making. Rank 0 lends to rank 1. */
#include "tests/mca/mpe/support.h"

#include <faro/collective.h>

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static const workload_t workload = {
    .partitions = 2, .messages = 2000, .max_payload = 4000, .shape = from_0_to_1};

static faro_shuffler_t *shuffle(faro_context_t *ctx, bool in_place)
{
    static _Thread_local wrapper_t wrapper;
    faro_shuffler_t *shuffler = shuffle_counted(ctx, &workload, &wrapper);
    ASSERT((wrapper.sent[FARO_PATH_IN_PLACE] + wrapper.received[FARO_PATH_IN_PLACE] > 0) ==
           in_place);
    return shuffler;
}

static pid_t writers_pid(faro_context_t *ctx)
{
    int64_t pid = faro_rank(ctx) == 0 ? getpid() : 0;
    ASSERT_OK(
        faro_comm_allreduce(faro_comm_engine(ctx), &pid, &pid, 1, FARO_INT64, FARO_REDUCE_MAX));
    return (pid_t)pid;
}

RANK_TEST(in_place)
{
    verify_and_destroy(ctx, &workload, shuffle(ctx, true));
}

RANK_TEST(copied)
{
    verify_and_destroy(ctx, &workload, shuffle(ctx, false));
}

/* Names the writer's process in the file `writer`, and waits to be killed. */
RANK_TEST(lingering)
{
    (void)shuffle(ctx, true);
    if (faro_rank(ctx) == 0) {
        FILE *file = fopen("writer", "w");
        ASSERT(file != NULL && fprintf(file, "%d\n", getpid()) > 0 && fclose(file) == 0);
    }
    for (;;) {
        pause();
    }
}

/* With no progress thread, the reader makes no use of the transport once the writer has gone. */
RANK_TEST_WITH(orphaned, {"progress_thread", "0"})
{
    const pid_t writer = writers_pid(ctx);
    faro_shuffler_t *shuffler = shuffle(ctx, true);
    ASSERT_OK(faro_barrier(ctx));
    if (faro_rank(ctx) == 1) {
        ASSERT(kill(writer, SIGUSR1) == 0);
        while (kill(writer, 0) == 0) {
            test_sleep_ms(1);
        }
        ck_assert_int_eq(errno, ESRCH);
        ASSERT_OK(workload_verify(ctx, &workload, shuffler));
        ASSERT(puts("all was read") >= 0 && fflush(stdout) == 0);
        _exit(0);
    }
    for (;;) {
        test_sleep_ms(faro_progress(ctx) == 0);
    }
}
