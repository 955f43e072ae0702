/*
 * The job whose reports test_reports.py reads: reported_job ENDING [SHUFFLES]
 *
 * In each shuffle rank r sends every rank 100 * (r + 1) messages of 8 + 1000 bytes. Then:
 *     well       nothing more
 *     cancel     the last rank cancels another shuffle
 *     barrier    the last rank calls a barrier that the others never do
 *     die        the last rank is killed
 *     endless    they shuffle until that fails
 */
#include <faro/faro.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct script {
    const char *ending;
    long shuffles;
} script_t;

static faro_status_t shuffle(faro_context_t *ctx, bool cancels)
{
    static const char bytes[1000];
    const uint32_t size = (uint32_t)faro_size(ctx);
    faro_shuffler_t *shuffler;
    faro_status_t status = faro_shuffler_create(ctx, 7, size, NULL, &shuffler);
    if (status != FARO_OK) {
        return status;
    }
    const uint32_t count = 100 * (uint32_t)(faro_rank(ctx) + 1) * size;
    for (uint32_t i = 0; i < count && status == FARO_OK; i++) {
        status = faro_shuffler_insert(shuffler, i % size, bytes, 8, bytes, sizeof bytes);
    }
    if (status == FARO_OK) {
        status = cancels ? faro_shuffler_shutdown(shuffler, "as the script says")
                         : faro_shuffler_insert_finished(shuffler);
    }
    if (status == FARO_OK) {
        status = faro_shuffler_wait(shuffler, FARO_FOREVER);
    }
    const faro_status_t destroyed = faro_shuffler_destroy(shuffler);
    return status != FARO_OK ? status : destroyed;
}

static faro_status_t rank_main(faro_context_t *ctx, void *arg)
{
    const script_t *script = arg;
    const bool is_last = faro_rank(ctx) == faro_size(ctx) - 1;
    const bool is_endless = strcmp(script->ending, "endless") == 0;
    faro_status_t status = FARO_OK;
    for (long i = 0; (i < script->shuffles || is_endless) && status == FARO_OK; i++) {
        status = shuffle(ctx, false);
    }
    if (status != FARO_OK || strcmp(script->ending, "well") == 0) {
        return status;
    }
    if (strcmp(script->ending, "barrier") == 0) {
        return is_last ? faro_barrier(ctx) : FARO_OK;
    }
    if (strcmp(script->ending, "die") == 0 && is_last) {
        (void)raise(SIGKILL);
    }
    return shuffle(ctx, is_last);
}

int main(int argc, char **argv)
{
    const char *ranks = getenv("FARO_TEST_RANKS");
    script_t script = {argc > 1 ? argv[1] : "well", argc > 2 ? strtol(argv[2], NULL, 10) : 1};
    const faro_status_t status =
        faro_run(NULL, ranks != NULL ? (int)strtol(ranks, NULL, 10) : 1, rank_main, &script);
    /* A failing exit would have the launcher end the other ranks before they have reported. */
    printf("outcome: %s\n", status == FARO_OK ? "success" : faro_error_message());
    return 0;
}
