/* The options that all tools share. */
#include "tools/common/cli.h"

#include <faro/version.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

faro_status_t faro_cli_set(faro_cli_t *cli, const char *name, const char *value)
{
    const size_t count = cli->options.num_settings;
    faro_setting_t *settings = reallocarray(cli->settings, count + 1, sizeof *settings);
    if (settings == NULL) {
        return faro_fail_no_memory("the command line");
    }
    settings[count] = (faro_setting_t){name, value};
    cli->settings = settings;
    cli->options.settings = settings;
    cli->options.num_settings = count + 1;
    return FARO_OK;
}

faro_status_t faro_cli_take_mca(faro_cli_t *cli, int argc, char **argv)
{
    /* Taking the next argument after NAME=VALUE would swallow an option or an input file. */
    if (strchr(optarg, '=') != NULL || optind >= argc || strncmp(argv[optind], "--", 2) == 0) {
        return faro_fail(FARO_ERR_INVALID,
                         "--mca %s: it takes a name and a value, as in --mca comm ucx", optarg);
    }
    return faro_cli_set(cli, optarg, argv[optind++]);
}

void faro_cli_release(faro_cli_t *cli)
{
    free(cli->settings);
    *cli = (faro_cli_t)FARO_CLI_INIT;
}

int faro_cli_flush_output(const char *tool)
{
    if (fflush(stdout) != 0 || ferror(stdout)) {
        (void)fprintf(stderr, "%s: cannot write to standard output: %s\n", tool, strerror(errno));
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

int faro_cli_print_version(const char *tool)
{
    printf("%s (Faro) %s\n", tool, faro_version());
    return faro_cli_flush_output(tool);
}
