/* faro_conform's command line. */
#include "probe.h"
#include "run.h"

#include "tools/common/cli.h"

#include <stdio.h>
#include <stdlib.h>

#define TOOL "faro_conform"

enum { DEFAULT_THREADS = 3, MAX_THREADS = 1024, DEFAULT_TIMEOUT_S = 20, MAX_TIMEOUT_S = 86400 };
enum { OPTION_HUGE = FARO_CLI_FIRST_FREE };
enum { GO_ON = -1 };

static const char usage[] =
    "Usage: [mpirun -n N] " TOOL " [OPTION]...\n"
    "Holds the selected comm and mpe components to the promises in Faro's headers.\n"
    "\n"
    "  -j, --threads N       the number of ranks, where they are threads (default 3)\n"
    "  -t, --timeout SECONDS how long nothing may happen before that is a breach (default 20)\n"
    "      --huge            also get and put more than 4 GiB; it needs little memory\n"
    "      --mca NAME VALUE  set a parameter\n"
    "  -h, --help            print this help\n"
    "      --version         print the version\n"
    "\n"
    "Exit status: 0 if no promise was breached, 1 if one was, 2 if the checks could not run.\n"
    "\n"
    "Examples:\n"
    "  mpirun -n 3 " TOOL " --mca comm ucx\n"
    "  mpirun -n 3 " TOOL " --mca mca_base_component_path \"$PWD:SYSTEM_DEFAULT\" \\\n"
    "      --mca comm socket\n";

static faro_status_t take_number(const char *option, uint64_t most, int *number)
{
    uint64_t value = 0;
    const faro_status_t status = faro_cli_number(option, optarg, 1, most, &value);
    *number = (int)value;
    return status;
}

/* Returns GO_ON, or the exit status. */
static int parse(int argc, char **argv, faro_cli_t *cli, run_config_t *config)
{
    static const struct option options[] = {
        FARO_CLI_OPTIONS,
        {"threads", required_argument, NULL, 'j'},
        {"timeout", required_argument, NULL, 't'},
        {"huge", no_argument, NULL, OPTION_HUGE},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    faro_status_t status = FARO_OK;
    int option;

    while (status == FARO_OK && (option = getopt_long(argc, argv, ":j:t:h", options, NULL)) != -1) {
        switch (option) {
        case 'j':
            status = take_number("--threads", MAX_THREADS, &config->threads);
            break;
        case 't':
            status = take_number("--timeout", MAX_TIMEOUT_S, &config->timeout_s);
            break;
        case OPTION_HUGE:
            config->huge = true;
            break;
        case FARO_CLI_MCA:
            status = faro_cli_take_mca(cli, argc, argv);
            break;
        case FARO_CLI_VERSION:
            return faro_cli_print_version(TOOL);
        case 'h':
            fputs(usage, stdout);
            return faro_cli_flush_output(TOOL);
        default:
            status = faro_cli_mistake(option, argv, options);
        }
    }
    if (status == FARO_OK && optind < argc) {
        status = faro_fail(FARO_ERR_INVALID, "unexpected argument '%s'", argv[optind]);
    }
    return status == FARO_OK ? GO_ON : faro_cli_refuse(TOOL);
}

int main(int argc, char **argv)
{
    faro_cli_t cli = FARO_CLI_INIT;
    run_config_t config = {
        .options = &cli.options, .threads = DEFAULT_THREADS, .timeout_s = DEFAULT_TIMEOUT_S};

    int exit_status = parse(argc, argv, &cli, &config);
    if (exit_status == GO_ON) {
        exit_status = run_checks(&config);
        if (faro_cli_flush_output(TOOL) != EXIT_SUCCESS && exit_status == EXIT_SUCCESS) {
            exit_status = EXIT_TROUBLE;
        }
    }
    faro_cli_release(&cli);
    return exit_status;
}
