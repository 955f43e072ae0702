/* faro_bench: measures Faro beside what a program would use without it. */
#include "tools/faro_bench/mpi_world.h"

#include <stdio.h>
#include <stdlib.h>

#define TOOL "faro_bench"

static const char usage[] =
    "Usage: [mpirun -n N] faro_bench COMMAND [OPTION]...\n"
    "Measure Faro, and in the same run what a program would use without it.\n"
    "\n"
    "Commands:\n"
    "  shuffle   write, shuffle and read messages, beside MPI_Alltoallv and others\n"
    "  items     rounds of 8-byte items through the aggregator, beside MPI by hand\n"
    "  engine    active messages, get and put on two ranks, beside bare MPI and UCP\n"
    "  scale     what each rank costs at many ranks; they are threads, so no launcher\n"
    "  spill     time and peak memory over the memory limit, beside a plain file\n"
    "  writers   many writers, threads, shufflers or flushes, beside one writer\n"
    "\n"
    "A LIST has commas between its numbers. A number may end in K, M or G.\n"
    "  --json             print one JSON object instead of a table\n"
    "  --mca NAME VALUE   set a parameter of Faro\n"
    "  --repetitions N    timed rounds, of which the best counts\n"
    "                     (shuffle 5, engine 100, scale 20, spill and writers 3)\n"
    "  --spoil METHOD     have METHOD move wrong data, to show that the check fails\n"
    "  -h, --help, --version\n"
    "shuffle, engine and spill:\n"
    "  --sizes LIST       bytes in a message, or in a get or put; multiples of 8\n"
    "                     (shuffle 64,4K,1M; engine 1M; spill 4K)\n"
    "  -j, --threads N    ranks when there is no launcher (one for each core; engine 2)\n"
    "shuffle and engine:\n"
    "  --warmups N        rounds that come first and do not count (2)\n"
    "  --single-thread    start MPI at MPI_THREAD_SINGLE, not MPI_THREAD_MULTIPLE\n"
    "shuffle and spill:\n"
    "  --partitions LIST  partition counts (one partition for each rank)\n"
    "  --skew SHARE       from 0 to 1: what goes to partition 0 before the rest is dealt\n"
    "  --writer WHICH     thread: the thread's own (the default); explicit: a numbered one\n"
    "shuffle:\n"
    "  --bytes N          that each rank writes (128M)\n"
    "  --memory KIND      host (the default), or device: beside bare copies on the GPU\n"
    "  --baselines NAMES  all (the default), none, or some of\n"
    "                     stream,local,alltoallv,steps,packed,pairs\n"
    "  --baselines-first  begin with the baselines instead of Faro\n"
    "  --cold             time only the first run, with fresh memory for every method\n"
    "  --sequence N       time each of Faro's first N shuffles, with no baselines\n"
    "writers:\n"
    "  --bytes N          the most that a pattern writes (all that it has)\n"
    "items, which also takes -j, --warmups and --single-thread, and gives medians of 7:\n"
    "  --items LIST       that each rank pushes in a round (16M,1000,16)\n"
    "  --rounds N         in one run (as many as make 16M items, and at most 20000)\n"
    "scale:\n"
    "  --ranks LIST       rank counts (16,64,256)\n"
    "  --peers N          how many ranks each sends a message to (all)\n"
    "spill:\n"
    "  --limit N          each rank's memory_limit (64M)\n"
    "  --factors LIST     each rank's data, in multiples of the limit (1,8,10)\n"
    "  --spill-dir DIR    for Faro's files and the plain one ($TMPDIR, or else /var/tmp)\n"
    "\n"
    "Examples:\n"
    "  mpirun -n 2 faro_bench shuffle\n"
    "  mpirun -n 2 faro_bench shuffle --sizes 256 --partitions 2,4096 --baselines none\n"
    "  mpirun -n 2 faro_bench engine --mca comm ucx --json > engine.json\n";

static faro_status_t (*const commands[NUM_COMMANDS])(const options_t *, report_t *) = {
    [COMMAND_SHUFFLE] = bench_shuffle, [COMMAND_ENGINE] = bench_engine,
    [COMMAND_SCALE] = bench_scale,     [COMMAND_SPILL] = bench_spill,
    [COMMAND_ITEMS] = bench_items,     [COMMAND_WRITERS] = bench_writers,
};

static faro_status_t run_command(const options_t *options, report_t *report)
{
    mpi_world_start(options);
    faro_status_t status = commands[options->command](options, report);
    if (status == FARO_OK) {
        /* After a failure other ranks may never get here; the launcher ends them when we exit. */
        mpi_world_stop();
    }
    return status;
}

static int measure(const options_t *options)
{
    report_t *report = NULL;
    faro_status_t status = report_create(command_names[options->command], options->json, &report);
    if (status == FARO_OK) {
        status = run_command(options, report);
    }
    if (status == FARO_OK) {
        status = report_finish(report);
    }
    report_destroy(report);
    if (status != FARO_OK) {
        fprintf(stderr, TOOL ": %s\n", faro_error_message());
        return EXIT_FAILURE;
    }
    return faro_cli_flush_output(TOOL);
}

int main(int argc, char **argv)
{
    options_t options;
    int exit_code;
    if (options_parse(argc, argv, &options) != FARO_OK) {
        exit_code = faro_cli_refuse(TOOL);
    } else if (options.help) {
        fputs(usage, stdout);
        exit_code = faro_cli_flush_output(TOOL);
    } else if (options.version) {
        exit_code = faro_cli_print_version(TOOL);
    } else {
        exit_code = measure(&options);
    }
    faro_cli_release(&options.cli);
    return exit_code;
}
