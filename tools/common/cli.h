/*
 * What every tool's command line has: --mca NAME VALUE, --version, numbers and mistakes.
 *
 *     static const struct option long_options[] = {FARO_CLI_OPTIONS, {"key", ...}, {0}};
 *     faro_cli_t cli = FARO_CLI_INIT;
 *     ...
 *     case FARO_CLI_MCA:      status = faro_cli_take_mca(&cli, argc, argv); break;
 *     case FARO_CLI_VERSION:  return faro_cli_print_version("faro_shuffle");
 *     ...
 *     faro_init(&cli.options, &ctx);
 *     faro_cli_release(&cli);
 */
#ifndef FARO_TOOLS_CLI_H
#define FARO_TOOLS_CLI_H

#include <faro/options.h>

#include <getopt.h>

/* The exit status for a mistake on the command line. */
enum { FARO_EXIT_USAGE = 2 };

/* Values for getopt_long. A tool numbers its own long options from FARO_CLI_FIRST_FREE. */
enum { FARO_CLI_MCA = 0x1000, FARO_CLI_VERSION, FARO_CLI_FIRST_FREE };

/* clang-format off */
#define FARO_CLI_OPTIONS \
    {"mca", required_argument, NULL, FARO_CLI_MCA}, {"version", no_argument, NULL, FARO_CLI_VERSION}
#define FARO_CLI_INIT {.options = FARO_OPTIONS_INIT}
/* clang-format on */

typedef struct faro_cli {
    /* Ready for faro_init at any time. */
    faro_options_t options;
    faro_setting_t *settings;
} faro_cli_t;

/* Adds a setting, which outranks earlier ones. The strings are not copied. */
faro_status_t faro_cli_set(faro_cli_t *cli, const char *name, const char *value);

/* For FARO_CLI_MCA: takes the name from `optarg`, and the value from the next argument. */
faro_status_t faro_cli_take_mca(faro_cli_t *cli, int argc, char **argv);

/* Reads the value of `option`, which is digits and nothing else. */
faro_status_t faro_cli_number(const char *option, const char *text, uint64_t least, uint64_t most,
                              uint64_t *number);

/* The failure for getopt_long's '?' or ':'. Its short options start with a colon, and include every
 * letter that `options` uses. */
faro_status_t faro_cli_mistake(int code, char *const *argv, const struct option *options);

/* Prints this thread's failure as a mistake on the command line, and returns FARO_EXIT_USAGE. */
int faro_cli_refuse(const char *tool);

void faro_cli_release(faro_cli_t *cli);

/* Both return the tool's exit status: a failure, with a message, if standard output took less than
 * it was given. */
int faro_cli_print_version(const char *tool);
int faro_cli_flush_output(const char *tool);

#endif
