/* The command line. */
#ifndef FARO_SHUFFLE_OPTIONS_H
#define FARO_SHUFFLE_OPTIONS_H

#include "tools/common/cli.h"
#include "tools/faro_shuffle/csv/head.h"

typedef struct options {
    faro_cli_t cli;
    head_hints_t hints;
    uint32_t partitions;
    const char *output;
    /* NULL: bytes are passed through. */
    const char *encoding;
    /* What the average rank reads in a round; 0 leaves that to us. */
    size_t round_size;
    int threads;
    bool overwrite;
    bool sync;
    bool quiet;
    bool raw;
    char *const *inputs;
    size_t num_inputs;
} options_t;

/* Returns true if there is a job to run. Otherwise it has printed what was asked for or what was
 * wrong, and set `exit_status`. Release options->cli in either case. */
bool options_parse(int argc, char **argv, options_t *options, int *exit_status);

#endif
