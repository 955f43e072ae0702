/* faro_shuffle: repartitions files by key. This file has what belongs to the process. */
#include "tools/faro_shuffle/plan/job.h"
#include "tools/faro_shuffle/runtime/signals.h"

#include <locale.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>

/* What the ranks of this process share. */
typedef struct process {
    const options_t *options;
    destination_t destination;
    /* The job has failed, and has said why. */
    atomic_bool failed;
} process_t;

static faro_status_t rank_main(faro_context_t *ctx, void *argument)
{
    process_t *process = argument;
    if (job_run(ctx, process->options, &process->destination) != FARO_OK) {
        atomic_store(&process->failed, true);
    }
    return FARO_OK;
}

/* Each rank needs a few descriptors, and there may be hundreds of ranks in this process. */
static void allow_more_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static int run(const options_t *options)
{
    process_t process = {.options = options, .destination = {.mutex = PTHREAD_MUTEX_INITIALIZER}};
    faro_status_t status = signals_start(destination_close, &process.destination);
    const bool watching = status == FARO_OK;
    if (watching) {
        status = faro_run(&options->cli.options, options->threads, rank_main, &process);
    }
    const bool reported = atomic_load(&process.failed);
    if (status != FARO_OK && !reported) {
        (void)fprintf(stderr, "faro_shuffle: %s\n", faro_error_message());
    }
    const bool failed = reported || status != FARO_OK;
    if (watching) {
        signals_finish(failed);
    }
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    /* Column names compare the same way whatever the user's locale. */
    (void)setlocale(LC_CTYPE, "C.UTF-8");
    options_t options;
    int exit_status;
    if (options_parse(argc, argv, &options, &exit_status)) {
        allow_more_descriptors();
        exit_status = run(&options);
    }
    faro_cli_release(&options.cli);
    return exit_status;
}
