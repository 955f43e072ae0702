/* What every tool's command line has. */
#include "tools/common/cli.h"

#include <faro/version.h>

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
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

faro_status_t faro_cli_number(const char *option, const char *text, uint64_t least, uint64_t most,
                              uint64_t *number)
{
    char *end;
    errno = 0;
    const unsigned long long value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)text[0]) || *end != '\0' || errno != 0 || value < least ||
        value > most) {
        return faro_fail(FARO_ERR_INVALID,
                         "%s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'", option,
                         least, most, text);
    }
    *number = value;
    return FARO_OK;
}

faro_status_t faro_cli_mistake(int code, char *const *argv, const struct option *options)
{
    const char *word = argv[optind - 1];
    if (code == ':') {
        return faro_fail(FARO_ERR_INVALID, "%s needs a value", word);
    }
    if (optopt == 0) {
        return faro_fail(FARO_ERR_INVALID, "unknown option %s", word);
    }
    /* Only a value can be wrong with an option that getopt_long knows. */
    for (; options->name != NULL; options++) {
        if (options->val == optopt) {
            return faro_fail(FARO_ERR_INVALID, "--%s takes no value", options->name);
        }
    }
    return faro_fail(FARO_ERR_INVALID, "unknown option -%c", optopt);
}

int faro_cli_refuse(const char *tool)
{
    (void)fprintf(stderr, "%s: %s\nSee %s --help.\n", tool, faro_error_message(), tool);
    return FARO_EXIT_USAGE;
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
